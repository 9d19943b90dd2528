//! Before a room opens on a public relay: this device, the host's name, and the saved rooms.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use leptos::task::spawn_local;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::limits::MAX_NAME_CHARS;
use pooled_protocol::problem::Problem;

use super::opening::DEFAULT_NAME;
use super::{SavedRooms, Secret, warning};
use crate::browser::{address, gpu, stored};
use crate::ui::parts::{focused, gate};

pub fn view(
    saved: SavedRooms,
    open: impl Fn(HostSecret, Secret, Option<String>) + Copy + Send + Sync + 'static,
) -> AnyView {
    let (gpu, input) = (RwSignal::new(None), focused::<leptos::html::Input>());
    spawn_local(async move { _ = gpu.try_set(Some(gpu::check().await)) });
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        let typed = input.get_untracked().map(|input| input.value().trim().to_owned());
        let name =
            typed.filter(|name| !name.is_empty()).inspect(|name| stored::keep_own_name(name));
        open(HostSecret::generate(), Secret::Generated, name);
    };
    let content = view! {
        <p class="muted">"This tab runs the model, and guests join it by link."</p>
        <div id="device">{move || device(gpu.get())}</div>
        <form class="stack" on:submit=submit>
            <label class="field">
                "Your name"
                <input
                    id="name"
                    node_ref=input
                    value=address::query().0.get("name").map(String::from).or_else(stored::name)
                    placeholder=DEFAULT_NAME
                    maxlength=MAX_NAME_CHARS
                    autocomplete="nickname"
                />
            </label>
            <button id="open" class="primary large">"Open a new room"</button>
        </form>
        {saved.to_reopen(move |secret| open(secret, Secret::Kept, None))}
    };
    gate("Open a room", content.into_any())
}

fn device(gpu: Option<Result<String, Problem>>) -> AnyView {
    let name = match gpu {
        None => {
            return view! { <p class="busy" role="status">"Checking this device"</p> }.into_any();
        }
        Some(Err(why)) => return warning(&why),
        Some(Ok(name)) if name.is_empty() => name,
        Some(Ok(name)) => format!(" ({name})"),
    };
    view! { <p class="able" role="status">"This device's GPU can run a model" {name} "."</p> }
        .into_any()
}
