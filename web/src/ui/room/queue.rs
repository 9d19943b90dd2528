//! The running turn, and those that wait.

use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::view::{TurnState, TurnView};

use super::{Room, composer};
use crate::wording;

pub fn view(room: Room) -> AnyView {
    let turns = room.view(|room| room.turns.clone());
    // Rows are keyed, so that progress never replaces a button under the pointer.
    let queue = view! {
        <ol class="queue" aria-label="Queue" tabindex="0">
            <For each=move || turns.get() key=|turn| turn.id let:turn>
                {row(room, turns, turn)}
            </For>
        </ol>
    };
    queue.into_any()
}

fn row(room: Room, turns: Memo<Vec<TurnView>>, turn: TurnView) -> AnyView {
    let id = turn.id;
    let (name, may_stop) = room.session.with_untracked(|session| {
        (session.name_of(turn.asker).unwrap_or("Someone").to_owned(), session.may_stop(&turn))
    });
    let is_bridge = room.session.read_untracked().is_bridge(turn.asker);
    let now = Memo::new(move |_| {
        let turns = turns.read();
        let mut states = turns.iter().zip(wording::turn_states(&turns));
        states.find_map(|(turn, words)| (turn.id == id).then_some((turn.state, words)))
    });
    let state = move || Some(now.read().as_ref()?.0);
    let waiting = move || state() == Some(TurnState::Waiting);
    let stop = may_stop.then(|| stop_button(room, &turn, &name, waiting));
    let via = is_bridge.then_some("API · ");
    let row = view! {
        <li class="turn" class:waiting=waiting>
            <span class="place">{move || now.get().map(|(_, words)| words)}</span>
            <span class="what">
                <b>{name}</b>
                {turn.client.map(|client| view! { <span class="tag">{via} {client}</span> })}
                <span dir="auto">{turn.excerpt}</span>
            </span>
            {move || state().and_then(prefill)}
            {stop}
        </li>
    };
    row.into_any()
}

fn stop_button(
    room: Room,
    &TurnView { id: turn, asker, ref client, .. }: &TurnView,
    name: &str,
    waiting: impl Fn() -> bool + Copy + Send + 'static,
) -> AnyView {
    let is_chat = client.is_none();
    let click = move |click| {
        if waiting() && is_chat && room.session.read().you() == Some(asker) {
            room.draft.write().cancel();
        }
        room.send(ToHost::Stop { turn });
        composer::take_focus_from(room, &click);
    };
    let button = view! {
        <button class="stop small" on:click=click>
            {move || if waiting() { "Cancel" } else { "Stop" }}
            <span class="unseen">{format!(" the turn of {name}")}</span>
        </button>
    };
    button.into_any()
}

fn prefill(state: TurnState) -> Option<AnyView> {
    let TurnState::Reading { done, total } = state else { return None };
    let figures = format!("{} of {}", wording::grouped(done), wording::count(total, "token"));
    let progress = view! {
        <span class="figures">{figures}</span>
        <progress aria-label="Prompt read" max=total.max(1) value=done />
    };
    Some(progress.into_any())
}
