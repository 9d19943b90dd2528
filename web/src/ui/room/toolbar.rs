//! Under the composer: who sees the chat, how full the context is, export and New chat.

use leptos::prelude::*;
use pooled_protocol::chat::Thread;
use pooled_protocol::frame::ToHost;
use pooled_protocol::settings::Audience;
use pooled_protocol::view::ModelState;

use super::{Room, composer};
use crate::chat::{self, Fill};
use crate::ui::dialog::Confirmation;
use crate::ui::parts::live;
use crate::wording::{count, grouped};
use crate::{browser, export};

const CLEAR_ALL: Confirmation = Confirmation {
    title: "Begin a new chat?",
    consequence: "The whole chat is deleted, for every member. Export it first to keep a copy.",
    verb: "Delete the chat",
};

const CLEAR_OWN: Confirmation = Confirmation {
    consequence: "Your own chat is deleted, for the host too. Export it first to keep a copy.",
    ..CLEAR_ALL
};

pub fn view(room: Room, is_host: bool) -> AnyView {
    let confirming = RwSignal::new(false);
    let audience = room.select(|it| it.room.as_ref().map(|room| room.settings.audience));
    let own_thread = move || Some(Thread::of(room.session.read().you()?, audience.get()?));
    let has_chat = move || !room.chat.read().exchanges().is_empty();
    let may_clear = move || match own_thread() {
        Some(_) if is_host => has_chat(),
        Some(own @ Thread::Own(_, Audience::AskerAndHost)) => {
            room.chat.read().thread(own).next().is_some()
        }
        _ => false,
    };
    let export = move |_| {
        let file = export::markdown(&room.chat.read_untracked());
        browser::files::save_text("pooled-chat.md", &file);
    };
    let clear = move || {
        room.send(ToHost::NewChat);
        // The dialog gives the focus back to a button that is about to go.
        request_animation_frame(move || composer::focus(room));
    };
    let toolbar = view! {
        <div class="toolbar">
            <p>{move || audience.get().map(|it| chat::audience(it, is_host))}</p>
            {live(move || own_thread().and_then(|own| meter(room, own)).into_any())}
            <button id="export" class="quiet" hidden=move || !has_chat() on:click=export>"Export"</button>
            <button id="new-chat" class="quiet" hidden=move || !may_clear() on:click=move |_| confirming.set(true)>
                "New chat"
            </button>
            {if is_host { CLEAR_ALL } else { CLEAR_OWN }.view(confirming, clear)}
        </div>
    };
    toolbar.into_any()
}

fn meter(room: Room, thread: Thread) -> Option<AnyView> {
    let Fill { tokens, forgotten } = chat::fill(&room.chat.read(), thread)?;
    let Some(ModelState::Ready(model)) = &*room.model.read() else { return None };
    let context = model.context?.max(1);
    let tokens = tokens.min(context);
    let mut words = format!("{} of {}", grouped(tokens), count(context, "token"));
    if forgotten > 0 {
        words += &format!(" · {}", chat::left_out(forgotten));
    }
    let meter = view! {
        <p id="context"><progress aria-label="Context in use" max=context value=tokens /> {words}</p>
    };
    Some(meter.into_any())
}
