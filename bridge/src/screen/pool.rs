//! What the host's terminal says of its lenders and their layers.

use std::collections::BTreeMap;
use std::ops::Range;

use pooled_api::pool::{Pool, link_name};
use pooled_protocol::pool::DeviceId;
use pooled_protocol::view::{DeviceState, DeviceView, LinkKind};
use serde_json::{Value, json};

use super::{gigabytes, layers, warn};
use crate::console::Console;

const WARNING: &str = "A lender sees activations, from which much of the room's text can be \
    recovered, and it can alter answers: let only devices that you trust lend.";

#[derive(Default)]
pub struct PoolNews {
    pub pool: Pool,
    has_warned: bool,
    /// The deal last told, while it runs.
    deal: Vec<(DeviceId, Range<u32>)>,
    links: BTreeMap<[DeviceId; 2], LinkKind>,
}

impl PoolNews {
    /// Tells what has changed.
    pub fn update(&mut self, pool: Pool, console: &Console) {
        let before = std::mem::replace(&mut self.pool, pool);
        if self.pool.lenders().next().is_some() && !std::mem::replace(&mut self.has_warned, true) {
            warn(console, WARNING);
        }
        for gone in before.lenders().filter(|device| self.pool.device(device.id).is_none()) {
            let text = format!("{} has left.", label(&before, gone));
            console.tell(named("lender_left", before.device_json(gone)), &text);
        }
        for lender in self.pool.lenders() {
            self.tell_lender(before.device(lender.id).map(|was| &was.state), lender, console);
        }
        // A host that has only ever run alone has no deal to speak of.
        if self.has_warned {
            self.tell_deal(console);
            self.tell_links(console);
        }
    }

    fn tell_lender(&self, was: Option<&DeviceState>, lender: &DeviceView, console: &Console) {
        use DeviceState::{Asking, Lost, Out, Stalled};
        let (who, mut fields) = (label(&self.pool, lender), self.pool.device_json(lender));
        let pledge = || format!("{} ({})", gigabytes(lender.pledge.unwrap_or(0)), lender.adapter);
        let (event, text) = match (was, &lender.state) {
            (Some(was), now) if was == now => return,
            (_, Asking) => ("lender_asking", format!("{who} offers {}.", pledge())),
            (_, Stalled) => ("lender_stalled", format!("{who} is silent.")),
            (_, Lost) => ("lender_lost", format!("{who} is lost, until it is heard again.")),
            (_, Out(problem)) => {
                (fields["code"], fields["message"]) =
                    (json!(problem.code.name()), json!(problem.message));
                ("lender_out", format!("{who} is out. {problem}"))
            }
            (Some(Lost | Stalled), _) => ("lender_back", format!("{who} is back.")),
            (None | Some(Asking | Out(_)), _) => {
                ("lender_joined", format!("{who} lends {}.", pledge()))
            }
            _ => return,
        };
        console.tell(named(event, fields), &text);
    }

    fn tell_deal(&mut self, console: &Console) {
        let pool = &self.pool;
        let deal: Vec<_> = pool.ring().map(|device| (device.id, device.layers.clone())).collect();
        if deal.is_empty() || pool.ring().any(|d| matches!(d.state, DeviceState::Loading(_))) {
            return self.deal.clear();
        }
        if deal != self.deal {
            self.deal = deal;
            let row = |device: &DeviceView| {
                let DeviceView { memory, adapter, .. } = device;
                let (who, layers) = (label(pool, device), layers(device));
                format!("\n  {who}: {layers}, {} ({adapter})", gigabytes(*memory))
            };
            let rows: String = pool.ring().map(row).collect();
            let text = format!("The {} layers are dealt:{rows}", pool.view.layers);
            console.tell(named("deal", pool.json()), &text);
        }
    }

    fn tell_links(&mut self, console: &Console) {
        let (pool, ring) = (&self.pool, Vec::from_iter(self.pool.ring()));
        self.links.retain(|ends, _| ends.iter().all(|&id| pool.device(id).is_some()));
        for (from, to) in ring.iter().zip(ring.iter().cycle().skip(1)) {
            let Some(link) = from.link else { continue };
            if self.links.insert([from.id, to.id], link.kind) != Some(link.kind) {
                let (kind, millis) = (link_name(link), link.round_trip);
                let [from_name, to_name] = [from, to].map(|end| label(pool, end));
                let event = json!({"event": "link", "from": from.id.0, "to": to.id.0, "link": kind, "round_trip_ms": millis});
                console.tell(
                    event,
                    &format!("{from_name} to {to_name}: {kind}, {millis} ms there and back."),
                );
            }
        }
    }
}

/// With the number that `allow` and `deny` take, since names need not differ.
pub fn label(pool: &Pool, device: &DeviceView) -> String {
    match device.id {
        DeviceId::HOST => pool.name(device).into(),
        DeviceId(number) => format!("{} (#{number})", pool.name(device)),
    }
}

fn named(event: &str, mut fields: Value) -> Value {
    fields["event"] = json!(event);
    fields
}
