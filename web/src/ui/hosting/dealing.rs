//! The host's hand in the pool: whose part ends, and how the layers are dealt.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::options::Split;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::view::DeviceState;

use crate::ui::room::Room;
use crate::{fit, pool};

/// Ends a lender's part, or brings back one that is out. An offer is answered among the requests.
pub fn verdict(room: Room, device: DeviceId) -> AnyView {
    let allows = room.view_with(move |room| match pool::device(&room.pool, device)?.state {
        DeviceState::Asking => None,
        DeviceState::Out(_) => Some(true),
        _ => Some(false),
    });
    let button = move |allow: bool| {
        let click = move |_| room.send(ToHost::Approve { device, allow });
        let label = if allow { "Allow" } else { "End" };
        view! { <button class="verdict small" on:click=click>{label}</button> }
    };
    (move || allows.get().map(button)).into_any()
}

pub fn view(room: Room) -> AnyView {
    let (split, layers) = (room.view(|room| room.pool.split), room.view(|room| room.pool.layers));
    let is_editing = RwSignal::new(false);
    let way = move |(way, id, label): (Option<Split>, &'static str, &'static str)| {
        let click = move |_| {
            is_editing.update(|is_editing| *is_editing = way.is_none() && !*is_editing);
            way.into_iter().for_each(|split| room.send(ToHost::Deal(split)));
        };
        let pressed = move || (split.get() == way).to_string();
        view! { <button id=id aria-pressed=pressed on:click=click>{label}</button> }
    };
    let ways = [
        (Some(Split::Speed), "deal-speed", "Speed"),
        (Some(Split::Memory), "deal-memory", "Memory"),
        (None, "deal-hand", "Hand"),
    ];
    let dealing = view! {
        <div class="dealing" hidden=move || layers.get() == 0>
            <div class="heading" role="group" aria-labelledby="deal-by">
                <h3 id="deal-by">"Deal by"</h3>
                <div class="segments">{ways.map(way)}</div>
            </div>
            {move || is_editing.get().then(|| by_hand(room, layers, is_editing))}
        </div>
    };
    dealing.into_any()
}

/// It starts over from the present deal when a device comes or goes.
fn by_hand(room: Room, layers: Memo<u32>, is_editing: RwSignal<bool>) -> AnyView {
    let players = room.view(|room| {
        let able = room.pool.devices.iter().filter(|device| fit::is_able(device));
        able.map(|it| (it.id, pool::owner(room, it), it.layers.len())).collect::<Vec<_>>()
    });
    let typed = RwSignal::new(Vec::<(DeviceId, String)>::new());
    let counts = move || pool::counts(&typed.read(), layers.get());
    let field = move |(at, (_, name, count)): (usize, (DeviceId, String, usize))| {
        let input = move |event| typed.write()[at].1 = event_target_value(&event);
        view! {
            <label>
                <span dir="auto">{name}</span>
                <input inputmode="numeric" autocomplete="off" prop:value=count.to_string() on:input=input />
            </label>
        }
    };
    let fields = move || {
        let players = players.get();
        typed.set(players.iter().map(|(id, _, count)| (*id, count.to_string())).collect());
        players.into_iter().enumerate().map(field).collect_view()
    };
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        if let Ok(counts) = counts() {
            room.send(ToHost::DealByHand(counts));
            is_editing.set(false);
        }
    };
    let form = view! {
        <form class="by-hand" on:submit=submit>
            {fields}
            <p class="hint" role="status">{move || counts().err()}</p>
            <button id="deal" class="primary" disabled=move || counts().is_err()>"Deal"</button>
        </form>
    };
    form.into_any()
}
