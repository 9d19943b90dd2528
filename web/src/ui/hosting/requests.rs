//! Those who wait for the host's word: newcomers, and members who offer to lend.

use leptos::prelude::*;
use pooled_protocol::frame::{Kind, ToHost};
use pooled_protocol::pool::DeviceId;
use pooled_protocol::view::{DeviceState, DeviceView, MemberId, Newcomer, RoomView};

use crate::ui::room::{Room, composer};
use crate::{pool, wording};

#[derive(Clone, PartialEq)]
struct Request {
    asker: Asker,
    name: String,
    wish: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Asker {
    Newcomer { member: MemberId, digits: u32 },
    Lender(DeviceId),
}

pub fn view(room: Room) -> AnyView {
    let requests = room.view(requests);
    // The host's tab is often in the background.
    Effect::new(move || match requests.read().len() {
        0 => document().set_title("Pooled"),
        waiting => document().set_title(&format!("({waiting}) Pooled")),
    });
    let list = view! {
        <div class="lobby" aria-live="polite">
            <For each=move || requests.get() key=|request| request.asker let:request>
                {row(room, request)}
            </For>
        </div>
    };
    list.into_any()
}

fn requests(room: &RoomView) -> Vec<Request> {
    let newcomer = |&Newcomer { id, ref name, kind, digits, pledge }| {
        let wish = match (kind, pledge) {
            (Kind::Bridge, _) => "wants to connect as an API bridge".into(),
            (Kind::Person, None) => "wants to join".into(),
            (Kind::Person, Some(pledge)) => {
                format!("wants to join and lend {}", wording::bytes(pledge))
            }
        };
        Request { asker: Asker::Newcomer { member: id, digits }, name: name.clone(), wish }
    };
    let offer = |device: &DeviceView| {
        let pledge = device.pledge.map_or("its memory".into(), wording::bytes);
        let wish = format!("offers to lend {pledge} ({})", device.adapter);
        Request { asker: Asker::Lender(device.id), name: pool::owner(room, device), wish }
    };
    let asking = room.pool.devices.iter().filter(|device| device.state == DeviceState::Asking);
    room.lobby.iter().map(newcomer).chain(asking.map(offer)).collect()
}

fn row(room: Room, Request { asker, name, wish }: Request) -> AnyView {
    let answer = move |allow| {
        move |click| {
            room.send(match asker {
                Asker::Newcomer { member, .. } => ToHost::Admit { member, allow },
                Asker::Lender(device) => ToHost::Approve { device, allow },
            });
            composer::take_focus_from(room, &click);
        }
    };
    let (class, hint) = match asker {
        Asker::Newcomer { digits, .. } => {
            let digits = view! { <span class="digits">{wording::digits(digits)}</span> };
            ("request newcomer", ("Their screen should show ", digits).into_any())
        }
        Asker::Lender(_) => ("request offer", pool::ACTIVATIONS.into_any()),
    };
    let row = view! {
        <div class=class role="group" aria-label=name.clone()>
            <p><b>{name.clone()}</b> " " {wish} <span class="hint">{hint}</span></p>
            <div class="actions">
                <button class="deny" on:click=answer(false)>"Deny"</button>
                <button class="allow primary" on:click=answer(true)>"Allow"</button>
            </div>
        </div>
    };
    row.into_any()
}
