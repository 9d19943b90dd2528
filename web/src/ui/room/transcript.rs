//! The conversation: how it scrolls, and what its buttons do.

use leptos::ev::MouseEvent;
use leptos::html::Div;
use leptos::prelude::*;
use pooled_protocol::chat::{ExchangeId, Wish};
use web_sys::Element;

use super::{Room, composer, log};
use crate::browser;
use crate::ui::parts::{button, copy_from};

/// In pixels. A reader who is this near the end is at it.
const NEAR_END: i32 = 24;

/// `stage` comes after the last exchange.
pub fn view(room: Room, stage: AnyView) -> AnyView {
    let [scroller, content, log] = [(); 3].map(|()| NodeRef::<Div>::new());
    let follow = move || {
        let has_rows = !room.chat.read_untracked().exchanges().is_empty();
        if let Some(Some(scroller)) = scroller.try_get_untracked()
            && room.following.get_untracked()
            && has_rows
        {
            scroller.set_scroll_top(scroller.scroll_height());
        }
    };
    Effect::new(move || {
        if let [Some(scroller), Some(content), Some(log)] =
            [scroller, content, log].map(|it| it.get())
        {
            browser::on_resize(&[&scroller, &content], follow);
            log::draw_into(room, log.into());
        }
    });
    Effect::new(move || _ = room.following.get().then(follow));
    // Only scrolling up leaves the end: an answer that grows past the screen does not.
    let mut last_top = 0;
    let scrolled = move |event| {
        let (scroller, was_following): (Element, _) =
            (event_target(&event), room.following.get_untracked());
        let top = scroller.scroll_top();
        let at_end = scroller.scroll_height() - scroller.client_height() - top <= NEAR_END;
        if was_following != (at_end || was_following && top >= last_top) {
            room.following.set(!was_following);
        }
        last_top = top;
    };
    let latest = button("small", "↓ Latest", move |click| {
        room.following.set(true);
        composer::take_focus_from(room, &click);
    });
    let is_at_end = move || room.following.get() || room.chat.read().exchanges().is_empty();
    let transcript = view! {
        <div class="transcript" node_ref=scroller tabindex="0" on:scroll=scrolled>
            <div class="column" node_ref=content>
                <div role="log" aria-label="Conversation" node_ref=log on:click=move |click| _ = act(room, &click) />
                {stage}
            </div>
            <div id="latest" hidden=is_at_end>{latest}</div>
        </div>
    };
    transcript.into_any()
}

/// Serves the button of any block of code under its listener.
pub fn copy_code(click: &MouseEvent) -> Option<()> {
    let button = event_target::<Element>(click).closest(".copy-code").ok()??;
    let code = button.closest(".fence").ok()??.last_element_child()?.text_content()?;
    // In a shell, the last line break would run the command unread.
    copy_from(button, code.trim_end_matches('\n').into());
    Some(())
}

/// One listener serves the buttons of all rows.
fn act(room: Room, click: &MouseEvent) -> Option<()> {
    let button = event_target::<Element>(click).closest("[data-act]").ok()??;
    let id = ExchangeId(button.closest("article").ok()??.get_attribute("data-id")?.parse().ok()?);
    let exchange = room.chat.read_untracked().get(id)?.clone();
    let wish = |wish| {
        room.following.set(true);
        room.send(room.draft.write().wish(wish));
        composer::take_focus_from(room, click);
    };
    match button.get_attribute("data-act")?.as_str() {
        "copy" => copy_from(button, exchange.answer.trim().into()),
        // A second click can come before the buttons are gone.
        _ if room.draft.read_untracked().is_reopening(id) => {}
        "continue" => wish(Wish::Continue(id)),
        "regenerate" => wish(Wish::Regenerate(id)),
        _ => {
            room.draft.write().edit(id, &exchange.question);
            composer::focus(room);
        }
    }
    Some(())
}
