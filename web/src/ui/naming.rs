//! The form in which host or guest gives its name.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use pooled_protocol::limits::MAX_NAME_CHARS;

use super::parts::focused;

/// A name is required, unless there is a `default` to show. `named` gets what was typed, trimmed.
pub fn form(
    offered: Option<String>,
    default: Option<&'static str>,
    (button_id, button): (&'static str, &'static str),
    named: Box<dyn Fn(String)>,
) -> AnyView {
    let input = focused::<leptos::html::Input>();
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        input.get_untracked().inspect(|input| named(input.value().trim().into()));
    };
    let form = view! {
        <form class="stack" on:submit=submit>
            <label class="field">
                "Your name"
                <input
                    id="name"
                    node_ref=input
                    value=offered
                    placeholder=default
                    required=default.is_none()
                    pattern=default.is_none().then_some(r".*\S.*")
                    maxlength=MAX_NAME_CHARS
                    autocomplete="nickname"
                />
            </label>
            <button id=button_id class="primary large">{button}</button>
        </form>
    };
    form.into_any()
}
