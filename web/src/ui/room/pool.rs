//! The devices that run the model together, as everyone sees them.

use leptos::prelude::*;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::Code;

use super::{Host, Room};
use crate::pool::{self, ACTIVATIONS, DeviceRow, TimeShare};
use crate::ui::parts::{bar, coded_hint, hint, meter, problem};
use crate::wording;

/// The style sheet's colours for devices.
const TINTS: [&str; 5] = ["tint-0", "tint-1", "tint-2", "tint-3", "tint-4"];

const LOST: &str = "It is silent: wake it, and it returns by itself.";

pub fn view(room: Room, host: Option<Host>) -> AnyView {
    let pool = room.view(|room| room.pool.clone());
    let ids = room.view(|room| room.pool.devices.iter().map(|it| it.id).collect::<Vec<_>>());
    let devices = move || ids.get().into_iter().map(|id| device(room, host, id)).collect_view();
    let layers = move || {
        let pool = pool.read();
        let ring = pool::ring(&pool).enumerate();
        split(ring.map(|(seat, device)| (Some(seat), device.layers.len() as u32)).collect())
    };
    let count = move || Some(pool.read().layers).filter(|&layers| layers > 0);
    let section = view! {
        <section id="pool" hidden=move || !pool::has_lenders(&pool.read())>
            <div class="heading">
                <h2>"Pool"</h2>
                <span class="figures">{move || count().map(|it| wording::count(it, "layer"))}</span>
            </div>
            {layers}
            <ul class="devices">{devices}</ul>
            {times(room)}
            {host.map(|host| (host.dealing(room), hint(ACTIVATIONS)).into_any())}
        </section>
    };
    section.into_any()
}

fn device(room: Room, host: Option<Host>, id: DeviceId) -> AnyView {
    let row = room.view_with(move |room| pool::row(room, id));
    let state = move || row.read().as_ref().map_or("", |row| row.state.0);
    let device = view! {
        <li class="device" data-state=state>
            {move || row.get().map(facts)}
            {host.filter(|_| id != DeviceId::HOST).map(|host| host.verdict(room, id))}
        </li>
    };
    device.into_any()
}

fn facts(row: DeviceRow) -> AnyView {
    let DeviceRow { name, seat, state: (kind, state), work, memory, link, loading, reason } = row;
    let lines = [("work hint", Some(work)), ("memory hint", memory), ("link hint", link)];
    let line = |(class, text): (&'static str, Option<String>)| {
        Some(view! { <p class=class>{text?}</p> }.into_any())
    };
    let mut facts = vec![legend(seat, name, state.into())];
    facts.extend((kind == "lost").then(|| coded_hint(Code::DeviceLost, LOST)));
    facts.extend(lines.into_iter().filter_map(line));
    facts.extend(loading.map(|progress| bar(Some(progress))));
    facts.extend(reason.map(|reason| problem(&reason, None)));
    facts.into_any()
}

fn times(room: Room) -> AnyView {
    let shares = room.view(pool::time_shares);
    let line = |TimeShare { name, seat, micros, is_slowest }: &TimeShare| {
        let time = wording::millis(u64::from(*micros));
        legend(*seat, name.clone(), if *is_slowest { format!("slowest · {time}") } else { time })
    };
    let table = move || {
        let shares = shares.read();
        let table = view! {
            <div id="times" hidden=shares.is_empty()>
                <div class="heading">
                    <h3>"A token's time"</h3>
                    <span class="figures">{pool::token_time(&shares)}</span>
                </div>
                {split(shares.iter().map(|share| (share.seat, share.micros)).collect())}
                {shares.iter().map(line).collect_view()}
            </div>
        };
        table.into_any()
    };
    table.into_any()
}

/// A name with its device's colour, and a figure or a word at the line's end.
fn legend(seat: Option<usize>, name: String, value: String) -> AnyView {
    let line = view! {
        <p class="legend">
            <i class=tint(seat)></i> <b>{name}</b> <span class="figures">{value}</span>
        </p>
    };
    line.into_any()
}

/// A bar in parts of these sizes. The lines beside it say the same in words.
fn split(parts: Vec<(Option<usize>, u32)>) -> AnyView {
    let part = |(seat, size): (Option<usize>, u32)| {
        view! { <i class=tint(seat) style:flex-grow=size.to_string()></i> }.into_any()
    };
    let parts: Vec<_> = parts.into_iter().filter(|&(_, size)| size > 0).map(part).collect();
    view! { <div class="split" aria-hidden="true">{parts}</div> }.into_any()
}

fn tint(seat: Option<usize>) -> &'static str {
    seat.map_or("", |seat| TINTS[seat % TINTS.len()])
}

/// Over the queue, while answers wait for the pool.
pub fn pause(room: Room) -> AnyView {
    let pause = room.view(pool::pause);
    let progress = Memo::new(move |_| pause.read().as_ref()?.progress);
    let card = view! {
        <div id="pause" hidden=move || pause.read().is_none()>
            <p role="status">{move || pause.get().map(|pause| pause.title)}</p>
            {meter(progress)}
        </div>
    };
    card.into_any()
}
