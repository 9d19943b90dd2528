//! Where a question is typed.

use leptos::ev::{self, KeyboardEvent, MouseEvent, SubmitEvent};
use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::view::ModelState;

use super::Room;
use crate::browser::stored;
use crate::ui::parts::{button, problem};

/// Safari ends a composition before it reports the Enter that ended it, and marks it by this.
const IME_KEY_CODE: u32 = 229;

pub fn view(room: Room) -> AnyView {
    keep_draft(room);
    focus_when_ready(room);
    escape(room);
    let admitted = room.select(|session| session.you().is_some() && !session.awaits_host());
    let send = move || {
        let frame = admitted.get_untracked().then(|| room.draft.write().submit());
        if let Some(frame) = frame.flatten() {
            room.following.set(true);
            room.send(frame);
        }
    };
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        send();
        focus(room);
    };
    let keydown = move |event: KeyboardEvent| {
        let composing = event.is_composing() || event.key_code() == IME_KEY_CODE;
        if event.key() == "Enter" && !event.shift_key() && !composing {
            event.prevent_default();
            send();
        }
    };
    let end_edit = button("quiet", "Cancel", move |_| {
        room.draft.write().end_edit();
        focus(room);
    });
    let composer = view! {
        {refusal(room)}
        <p id="editing" hidden=move || !room.draft.read().is_editing()>
            <span>"Editing your last question. Its answer will be replaced."</span> {end_edit}
        </p>
        <form class="composer" on:submit=submit>
            <textarea
                id="question"
                node_ref=room.question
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

/// For a button that its own click removes, which would leave a keyboard's focus nowhere.
pub fn take_focus_from(room: Room, click: &MouseEvent) {
    let by_keyboard = click.detail() == 0;
    if by_keyboard {
        focus(room);
    }
}

pub fn focus(room: Room) {
    room.question.get_untracked().inspect(|field| _ = field.focus());
}

fn focus_when_ready(room: Room) {
    let ready = Memo::new(move |_| matches!(*room.model.read(), Some(ModelState::Ready(_))));
    Effect::new(move || {
        let shown = room.question.get().is_some();
        let in_a_field = document().active_element().is_some_and(|it| it.tag_name() == "INPUT");
        if ready.get() && shown && !in_a_field {
            focus(room);
        }
    });
}

/// Esc ends an edit, or else stops one's own answer.
fn escape(room: Room) {
    let listener = window_event_listener(ev::keydown, move |event| {
        let in_a_dialog = || matches!(document().query_selector("dialog[open]"), Ok(Some(_)));
        if event.key() != "Escape"
            || event.is_composing()
            || room.coding.get_untracked()
            || in_a_dialog()
        {
            return;
        }
        if room.draft.read_untracked().is_editing() {
            room.draft.write().end_edit();
        } else if let Some(turn) = room.session.read_untracked().own_answer() {
            room.send(ToHost::Stop { turn });
        }
    });
    on_cleanup(move || listener.remove());
}

/// So that it outlives a reload.
fn keep_draft(room: Room) {
    let text = Memo::new(move |_| room.draft.read().unsaid());
    Effect::new(move || stored::keep_draft(&text.read()));
}

fn refusal(room: Room) -> AnyView {
    let refusal = Memo::new(move |_| room.draft.read().refusal.clone());
    let dismiss = move || room.draft.write().refusal = None;
    (move || refusal.get().map(|why| problem(&why, Some(Box::new(dismiss))))).into_any()
}
