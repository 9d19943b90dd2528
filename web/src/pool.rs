//! The pool in words: who holds what, where a token's time goes, and why answers wait.

use std::ops::Range;

use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::Problem;
use pooled_protocol::view::*;

use crate::wording::{self, bytes, dotted, millis};

/// For the host who approves, and for whoever lends or asks.
pub const ACTIVATIONS: &str =
    "A lender sees activations, from which much of the text can be recovered.";

#[derive(Debug, Clone, PartialEq)]
pub struct DeviceRow {
    pub name: String,
    /// Its place in the ring.
    pub seat: Option<usize>,
    /// The value of `data-state`, and its word.
    pub state: (&'static str, &'static str),
    /// Such as "Layers 11–20 · GPU: Apple M3".
    pub work: String,
    /// Such as "1.2 GB of 4.0 GB".
    pub memory: Option<String>,
    /// Such as "Direct to Bo, 2 ms round trip".
    pub link: Option<String>,
    pub loading: Option<Progress>,
    /// Why it is out.
    pub reason: Option<Problem>,
}

/// A part of a token's time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TimeShare {
    pub name: String,
    /// A device's place in the ring.
    pub seat: Option<usize>,
    pub micros: u32,
    pub is_slowest: bool,
}

/// Why a model that is ready answers nothing for now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pause {
    pub title: String,
    pub progress: Option<Progress>,
}

pub fn device(pool: &PoolView, id: DeviceId) -> Option<&DeviceView> {
    pool.devices.iter().find(|device| device.id == id)
}

/// In their order. A host with no layers is among them, for the embedding and the head.
pub fn ring(pool: &PoolView) -> impl Iterator<Item = &DeviceView> {
    use DeviceState::{Loading, Running, Stalled};
    pool.devices.iter().filter(|device| matches!(device.state, Loading(_) | Running | Stalled))
}

/// A host alone is no pool.
pub fn has_lenders(pool: &PoolView) -> bool {
    pool.devices.iter().any(|device| device.id != DeviceId::HOST)
}

/// The name of the member that a device belongs to.
pub fn owner(room: &RoomView, device: &DeviceView) -> String {
    let member = room.members.iter().find(|member| member.id == device.member);
    let stand_in = if device.id == DeviceId::HOST { "Host" } else { "Someone" };
    member.map_or(stand_in, |member| &member.name).into()
}

pub fn row(room: &RoomView, id: DeviceId) -> Option<DeviceRow> {
    let (pool, device) = (&room.pool, device(&room.pool, id)?);
    let seat = ring(pool).position(|seated| seated.id == id);
    let next = seat.and_then(|seat| ring(pool).nth(seat + 1));
    let to = next.map_or("the host".into(), |next| owner(room, next));
    let link = device.link.map(|view| link(view, &to));
    let memory = match (seat, device.pledge.map(bytes)) {
        (Some(_), Some(pledge)) => Some(format!("{} of {pledge}", bytes(device.memory))),
        (Some(_), None) => Some(bytes(device.memory)),
        (None, pledge) => pledge.map(|pledge| format!("{pledge} pledged")),
    };
    let (loading, reason) = match &device.state {
        DeviceState::Loading(progress) => (Some(progress.unwrap_or(NOT_BEGUN)), None),
        DeviceState::Out(problem) => (None, Some(problem.clone())),
        _ => (None, None),
    };
    let work = dotted([seat.map(|_| layers(&device.layers)), Some(device.adapter.clone())]);
    let (name, state) = (owner(room, device), state(&device.state));
    Some(DeviceRow { name, seat, state, work, memory, link, loading, reason })
}

pub fn link(LinkView { kind, round_trip }: LinkView, to: &str) -> String {
    let kind = if kind == LinkKind::Direct { "Direct" } else { "Relayed" };
    let delay = if round_trip == 0 { "<1".into() } else { round_trip.to_string() };
    format!("{kind} to {to}, {delay} ms round trip")
}

const NOT_BEGUN: Progress = Progress { phase: Phase::Loading, done: 0, total: 0 };

fn state(state: &DeviceState) -> (&'static str, &'static str) {
    match state {
        DeviceState::Asking => ("asking", "Asking"),
        DeviceState::Spare => ("spare", "Spare"),
        DeviceState::Loading(_) => ("loading", "Loading"),
        DeviceState::Running => ("running", "Running"),
        DeviceState::Stalled => ("stalled", "Stalled"),
        DeviceState::Lost => ("lost", "Lost"),
        DeviceState::Out(_) => ("out", "Out"),
    }
}

/// Counted from 1. Only the host is in the ring without any.
pub fn layers(layers: &Range<u32>) -> String {
    match layers.len() {
        0 => "Embedding and head".into(),
        1 => format!("Layer {}", layers.end),
        _ => format!("Layers {}–{}", layers.start + 1, layers.end),
    }
}

/// Each device, the head and the network; nothing until a token has gone round.
pub fn time_shares(room: &RoomView) -> Vec<TimeShare> {
    let Some(LapView { head_micros, network_micros }) = room.pool.lap else { return Vec::new() };
    let share = |name, seat, micros| TimeShare { name, seat, micros, is_slowest: false };
    let timed = ring(&room.pool).enumerate().filter(|(_, device)| !device.layers.is_empty());
    let mut shares: Vec<_> = timed
        .filter_map(|(seat, device)| Some(share(owner(room, device), Some(seat), device.micros?)))
        .collect();
    shares.push(share("Output head".into(), None, head_micros));
    shares.push(share("Network".into(), None, network_micros));
    if let Some(slowest) = shares.iter_mut().max_by_key(|share| share.micros) {
        slowest.is_slowest = true;
    }
    shares
}

pub fn token_time(shares: &[TimeShare]) -> String {
    millis(shares.iter().map(|share| u64::from(share.micros)).sum())
}

pub fn pause(room: &RoomView) -> Option<Pause> {
    let (ModelState::Ready(_), pool) = (&room.model, &room.pool) else { return None };
    let pause = |title, progress| Some(Pause { title, progress });
    if pool.missing > 0 {
        let missing = wording::at_least(pool.missing);
        return pause(format!("Waiting for a lender: {missing} is missing"), None);
    }
    if let Some(silent) = ring(pool).find(|device| device.state == DeviceState::Stalled) {
        return pause(format!("Waiting for {}, who is silent", owner(room, silent)), None);
    }
    let loads = ring(pool).filter_map(|device| match device.state {
        DeviceState::Loading(progress) => Some(progress.unwrap_or(NOT_BEGUN)),
        _ => None,
    });
    let together = loads.reduce(|sum, load| Progress {
        done: sum.done.saturating_add(load.done),
        total: sum.total.saturating_add(load.total),
        ..NOT_BEGUN
    });
    pause("Dealing the layers again".into(), Some(together?))
}

/// A deal by hand from what was typed for each device, or what is wrong with it. A blank is 0.
pub fn counts(typed: &[(DeviceId, String)], layers: u32) -> Result<Vec<(DeviceId, u32)>, String> {
    let count = |(id, text): &(DeviceId, String)| match text.trim() {
        "" => Ok((*id, 0)),
        text => match text.parse::<u32>() {
            Ok(count) if count <= layers => Ok((*id, count)),
            _ => Err(format!("\"{text}\" is no number from 0 to {layers}.")),
        },
    };
    let counts = typed.iter().map(count).collect::<Result<Vec<_>, _>>()?;
    let dealt: u32 = counts.iter().map(|(_, count)| count).sum();
    match dealt.abs_diff(layers) {
        0 => Ok(counts),
        off if dealt < layers => Err(format!("{} left to deal.", wording::count(off, "layer"))),
        off => Err(format!("{} too many.", wording::count(off, "layer"))),
    }
}
