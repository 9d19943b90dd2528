//! Where a question is typed.

use leptos::ev::{KeyboardEvent, SubmitEvent};
use leptos::html::Textarea;
use leptos::prelude::*;

use super::Room;
use crate::ui::parts::problem;

/// Safari ends a composition before it reports the Enter that ended it, and marks it by this.
const IME_KEY_CODE: u32 = 229;

pub fn view(room: Room) -> AnyView {
    let field = NodeRef::<Textarea>::new();
    let admitted = room.select(|session| session.you().is_some());
    let send = move || {
        let frame = admitted.get_untracked().then(|| room.draft.write().submit());
        if let Some(frame) = frame.flatten() {
            room.following.set_value(true);
            room.send(frame);
        }
    };
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        send();
        field.get_untracked().inspect(|field| _ = field.focus());
    };
    let keydown = move |event: KeyboardEvent| {
        let composing = event.is_composing() || event.key_code() == IME_KEY_CODE;
        if event.key() == "Enter" && !event.shift_key() && !composing {
            event.prevent_default();
            send();
        }
    };
    let composer = view! {
        {refusal(room)}
        <form class="composer" on:submit=submit>
            <textarea
                id="question"
                node_ref=field
                rows="1"
                dir="auto"
                aria-label="Your question"
                placeholder="Ask the model"
                enterkeyhint="send"
                prop:value=move || room.draft.read().text.clone()
                on:input=move |event| room.draft.write().text = event_target_value(&event)
                on:keydown=keydown
            />
            <button id="send" class="primary" disabled=move || !admitted.get()>"Send"</button>
        </form>
    };
    composer.into_any()
}

fn refusal(room: Room) -> AnyView {
    let refusal = Memo::new(move |_| room.draft.read().refusal.clone());
    let dismiss = move || room.draft.write().refusal = None;
    (move || refusal.get().map(|why| problem(&why, Some(Box::new(dismiss))))).into_any()
}
