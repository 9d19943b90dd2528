//! The form for the room's settings.

use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::limits::{CHAT_ANSWER_TOKENS, MAX_STYLE_CHARS};
use pooled_protocol::settings::{Audience, Settings, Style, Temper};

use super::invite::switch;
use crate::ui::dialog;
use crate::ui::room::Room;

const AUDIENCES: &[(Audience, &str)] = &[
    (Audience::Everyone, "Everyone"),
    (Audience::AskerAndHost, "The asker and the host"),
    (Audience::Host, "The host only"),
];
const LENGTHS: &[(Option<u32>, &str)] = &[
    (Some(150), "150 tokens"),
    (Some(400), "400 tokens"),
    (Some(CHAT_ANSWER_TOKENS), "1,200 tokens"),
    (None, "No cap"),
];
const TEMPERS: &[(Temper, &str)] = &[
    (Temper::ModelsOwn, "The model's own"),
    (Temper::Creative, "Creative"),
    (Temper::Focused, "Focused"),
    (Temper::Exact, "Exact"),
];
const STYLES: &[(Style, &str)] = &[
    (Style::Plain, "Plain"),
    (Style::Brief, "Brief"),
    (Style::Tutor, "Tutor"),
    (Style::Programmer, "Programmer"),
    (Style::Typed(String::new()), "Your own system prompt"),
];

pub fn menu_item(room: Room) -> AnyView {
    dialog::menu_item("settings", "Settings", ().into_any(), Box::new(move || form(room)))
}

fn form(room: Room) -> AnyView {
    let mut settings = room.view(|room| room.settings.clone()).get_untracked();
    // The text is kept apart, so that a look at another style does not lose it.
    let prompt = RwSignal::new(match &mut settings.style {
        Style::Typed(prompt) => std::mem::take(prompt),
        _ => String::new(),
    });
    let draft = RwSignal::new(settings);
    let submit = move |_| {
        let mut settings = draft.get_untracked();
        if let Style::Typed(typed) = &mut settings.style {
            *typed = prompt.get_untracked();
        }
        room.send(ToHost::Configure(settings));
    };
    let audience = move || match draft.read().audience {
        Audience::Everyone => "All share one conversation. What was private stays so.",
        Audience::AskerAndHost => "Each member has a history of its own.",
        Audience::Host => "Each member has a history of its own, and only you read the answers.",
    };
    let toggle = move |id, label, hint: &'static str, field: fn(&mut Settings) -> &mut bool| {
        let is_on = Memo::new(move |_| *field(&mut draft.get()));
        switch(id, label, [hint; 2], is_on, move |on| *field(&mut draft.write()) = on)
    };
    let form = view! {
        <form method="dialog" class="settings stack" on:submit=submit>
            <div>
                {select(draft, "audience", "Who sees the chat", AUDIENCES, |it| &mut it.audience)}
                <p class="hint" role="status">{audience}</p>
            </div>
            <div class="fields">
                {select(draft, "answer-length", "Answer length", LENGTHS, |it| &mut it.answer_tokens)}
                {select(draft, "sampling", "Sampling", TEMPERS, |it| &mut it.temper)}
            </div>
            {select(draft, "style", "Style", STYLES, |it| &mut it.style)}
            <textarea
                id="system-prompt"
                aria-label="System prompt"
                rows="4"
                maxlength=MAX_STYLE_CHARS
                placeholder="The model reads it before the chat. Guests are not shown it."
                hidden=move || !matches!(draft.read().style, Style::Typed(_))
                prop:value=prompt.get_untracked()
                on:input=move |event| prompt.set(event_target_value(&event))
            />
            {toggle("thinking", "Thinking", "A model that can reason does so first.", |it| &mut it.thinking)}
            {toggle("show-api-text", "Show API text", "Those who see the chat read API requests too.", |it| &mut it.show_api_text)}
            {toggle("api-clients", "API clients", "Turning this off disconnects them.", |it| &mut it.api_clients)}
            <div class="actions">
                <button id="save-settings" class="primary">"Save"</button>
            </div>
        </form>
    };
    form.into_any()
}

fn select<T: Clone + PartialEq>(
    draft: RwSignal<Settings>,
    id: &'static str,
    label: &'static str,
    choices: &'static [(T, &str)],
    field: fn(&mut Settings) -> &mut T,
) -> AnyView {
    let now = field(&mut draft.get_untracked()).clone();
    let option = |(value, text): &(T, &'static str)| {
        view! { <option selected=*value == now>{*text}</option> }
    };
    let choose = move |event| {
        let chosen = choices.iter().find(|(_, text)| *text == event_target_value(&event));
        chosen.inspect(|(value, _)| field(&mut draft.write()).clone_from(value));
    };
    let field = view! {
        <label class="field">
            {label} <select id=id on:change=choose>{choices.iter().map(option).collect_view()}</select>
        </label>
    };
    field.into_any()
}
