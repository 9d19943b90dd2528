//! The loop that joins the rules to the links, the host's own page and the runner.

use std::pin::pin;

use futures::channel::mpsc::unbounded;
use futures::future::join;
use futures::{Stream, StreamExt, select_biased};
use pooled_protocol::direct::{DirectCommand, DirectEvent};
use pooled_protocol::frame::{Introduction, Kind, ToHost, ToMember};
use pooled_protocol::invite::HostSecret;
use pooled_protocol::link::{self, HostCommand, HostEnd, HostEvent, LinkEvent, LinkId, Network};
use pooled_protocol::saved::SavedRoom;

use crate::alarm::Alarm;
use crate::runner::{Order, Report};
use crate::{Action, Input, Room};

pub struct Hosting {
    pub secret: HostSecret,
    /// Of the relay.
    pub origin: String,
    pub name: String,
    pub open_door: bool,
    pub open_lending: bool,
    /// Whether it makes direct links to lenders.
    pub takes_calls: bool,
    /// The room as it was before a reload.
    pub saved: Option<Box<SavedRoom>>,
}

/// Both directions of a connection to another thread or Worker.
pub struct Channel<S, F> {
    pub incoming: S,
    pub send: F,
}

/// Hosts a room until `page` ends, the host ends it, or the relay refuses it for good.
///
/// `page` is the host's own page or terminal. It is a member with the host's role, admitted once
/// the room is claimed, and its link's events are those of the room's socket to the relay.
pub async fn host(
    hosting: Hosting,
    network: &impl Network,
    page: Channel<impl Stream<Item = ToHost>, impl Fn(LinkEvent)>,
    runner: Channel<impl Stream<Item = Report>, impl Fn(Order)>,
    direct: Channel<impl Stream<Item = DirectEvent>, impl Fn(DirectCommand)>,
) {
    let (commands, to_links) = unbounded();
    let (heard, mut link_events) = unbounded();
    let url = hosting.secret.invite(&hosting.origin).relay_url();
    let on_event = move |event| _ = heard.unbounded_send(event);
    let links = link::run(HostEnd::new(&hosting.secret), network, &url, to_links, on_event);

    let rules = async move {
        let (mut room, mut alarm) = (Room::new(&hosting), Alarm::new(network));
        let hosting = Hosting { saved: None, ..hosting };
        let mut relay = RelayWatch { hosting: &hosting, tell: &page.send, joined: false };
        let mut frames = pin!(page.incoming.fuse());
        let mut reports = pin!(runner.incoming.fuse());
        let mut calls = pin!(direct.incoming.fuse());
        let mut is_over = false;
        while !is_over {
            // A member's cancel must not wait behind a fast model's tokens.
            let input = select_biased! {
                frame = frames.next() => match frame {
                    Some(frame) => Some(Input::Link(HostEvent::Frame(LinkId::LOCAL, frame))),
                    None => break,
                },
                event = link_events.next() => match event {
                    Some(event) => Some(Input::Link(relay.pass_on(event))),
                    None => break,
                },
                event = calls.select_next_some() => Some(Input::Direct(event)),
                report = reports.next() => report.map(Input::Runner),
                () = alarm.ring_at(room.deadline()) => Some(Input::Tick),
            };
            for action in input.into_iter().flat_map(|input| room.handle(network.now(), input)) {
                match action {
                    Action::Link(HostCommand::Send(LinkId::LOCAL, frame)) => relay.show(frame),
                    Action::Link(HostCommand::Dismiss(LinkId::LOCAL, why)) => {
                        is_over = true;
                        (page.send)(LinkEvent::Ended(why));
                    }
                    Action::Link(command) => _ = commands.unbounded_send(command),
                    Action::Runner(order) => (runner.send)(order),
                    Action::Direct(command) => (direct.send)(command),
                }
            }
        }
    };
    join(rules, links).await;
}

/// Tells the host's page how the relay fares.
struct RelayWatch<'a, F> {
    hosting: &'a Hosting,
    tell: &'a F,
    joined: bool,
}

impl<F: Fn(LinkEvent)> RelayWatch<'_, F> {
    /// The first `Online` reaches the rules as the page's joining.
    fn pass_on(&mut self, event: HostEvent) -> HostEvent {
        match &event {
            HostEvent::Online if self.joined => (self.tell)(LinkEvent::Resumed),
            HostEvent::Online => return self.join(),
            HostEvent::Offline(problem) => (self.tell)(LinkEvent::Interrupted(problem.clone())),
            HostEvent::Ended(problem) => (self.tell)(LinkEvent::Ended(problem.clone())),
            _ => {}
        }
        event
    }

    fn join(&mut self) -> HostEvent {
        self.joined = true;
        (self.tell)(LinkEvent::Opened);
        let Hosting { secret, name, .. } = self.hosting;
        HostEvent::Joined {
            link: LinkId::LOCAL,
            key: secret.owner_key().public(),
            secret: secret.ticket().secret,
            introduction: Introduction::new(name.clone(), Kind::Person),
        }
    }

    fn show(&self, frame: ToMember) {
        (self.tell)(LinkEvent::Frame(frame));
    }
}
