//! A device that lends. Like the host it has two loops, since a pass can block for seconds while
//! heartbeats must go on: [`lend`] keeps the links, and [`serve`] runs the layers.

mod links;
mod seat;

use std::pin::pin;

use futures::channel::mpsc::unbounded;
use futures::future::join;
use futures::{Stream, StreamExt, select_biased};
use pooled_protocol::direct::{DirectCommand, DirectEvent};
use pooled_protocol::frame::{Introduction, Kind};
use pooled_protocol::invite::{DeviceKey, Invite};
use pooled_protocol::link::{self, LinkEvent, MemberEnd, Network};
use pooled_protocol::pool::{DeviceId, PeerFrame, Pledge};
use serde::{Deserialize, Serialize};

use self::links::{Action, Links};
pub use self::seat::serve;
use crate::Channel;
use crate::alarm::Alarm;

pub struct Lending {
    pub invite: Invite,
    pub key: DeviceKey,
    pub name: String,
    pub pledge: Pledge,
    pub takes_calls: bool,
}

/// From [`lend`] to [`serve`], which answers with frames and whom they are for.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToSeat {
    Frame(DeviceId, PeerFrame),
    /// That device has sent what no sound one does.
    Malformed(DeviceId),
    /// The devices that this one now has direct links to.
    Direct(Vec<DeviceId>),
}

/// Lends until `seat` ends or the room turns this device away for good. `show` gets the events of
/// its link, which has `Lending` with its id in the room's views.
pub async fn lend(
    lending: Lending,
    network: &impl Network,
    show: impl Fn(LinkEvent),
    seat: Channel<impl Stream<Item = (DeviceId, PeerFrame)>, impl Fn(ToSeat)>,
    direct: Channel<impl Stream<Item = DirectEvent>, impl Fn(DirectCommand)>,
) {
    let Lending { invite, key, name, pledge, takes_calls } = lending;
    let ((commands, to_link), (heard, mut events)) = (unbounded(), unbounded());
    let introduction = Introduction { name, kind: Kind::Person, pledge: Some(pledge.bytes) };
    let url = invite.relay_url();
    let end = MemberEnd::new(invite.ticket, key, introduction);
    let link = link::run(end, network, &url, to_link, move |event| _ = heard.unbounded_send(event));

    let rules = async move {
        let (mut links, mut alarm) = (Links::new(pledge, takes_calls), Alarm::new(network));
        let (mut frames, mut calls) = (pin!(seat.incoming.fuse()), pin!(direct.incoming.fuse()));
        loop {
            select_biased! {
                frame = frames.next() => match frame {
                    Some((to, frame)) => links.on_seat(network.now(), to, frame),
                    None => break,
                },
                event = calls.select_next_some() => links.on_direct(network.now(), event),
                event = events.next() => match event {
                    Some(event) => links.on_link(network.now(), event),
                    None => break,
                },
                () = alarm.ring_at(links.deadline()) => {}
            }
            for action in links.advance(network.now()) {
                match action {
                    Action::Host(frame) => _ = commands.unbounded_send(frame),
                    Action::Direct(command) => (direct.send)(command),
                    Action::Seat(message) => (seat.send)(message),
                    Action::Show(event) => show(event),
                }
            }
        }
    };
    join(rules, link).await;
}
