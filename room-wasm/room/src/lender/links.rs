//! A lender's links, as a state machine with no I/O.

use pooled_protocol::Millis;
use pooled_protocol::direct::{DirectCommand, DirectEvent};
use pooled_protocol::frame::{ToHost, ToMember};
use pooled_protocol::limits::MAX_LINKS;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::pool::{Assignment, DeviceId, PeerFrame, Pledge};
use pooled_protocol::view::{DeviceState, LinkKind};

use super::ToSeat;
use crate::mesh::{Mesh, Output, PULSE};

pub struct Links {
    pledge: Pledge,
    takes_calls: bool,
    me: Option<DeviceId>,
    /// From when the host has given this device its id, until it is out.
    mesh: Option<Mesh>,
    place: Option<Place>,
    direct: Vec<DeviceId>,
    actions: Vec<Action>,
}

pub enum Action {
    Host(ToHost),
    Direct(DirectCommand),
    Seat(ToSeat),
    Show(LinkEvent),
}

/// In the ring.
#[derive(Clone, Copy)]
struct Place {
    epoch: u32,
    previous: DeviceId,
    next: DeviceId,
    laps_taken: u32,
    laps_done: u32,
    next_status: Millis,
}

impl Links {
    pub fn new(pledge: Pledge, takes_calls: bool) -> Self {
        let (me, mesh, place, direct, actions) = Default::default();
        Self { pledge, takes_calls, me, mesh, place, direct, actions }
    }

    pub fn on_link(&mut self, now: Millis, event: LinkEvent) {
        match &event {
            LinkEvent::Frame(ToMember::Tunnel { from, bytes }) => {
                return self.mesh.iter_mut().for_each(|mesh| mesh.tunnelled(now, *from, bytes));
            }
            LinkEvent::Frame(ToMember::Admitted { .. }) => {
                self.actions.push(Action::Host(ToHost::Lend(self.pledge.clone())));
            }
            &LinkEvent::Frame(ToMember::Lending(me)) => {
                self.withdraw(now);
                (self.me, self.mesh) = (Some(me), Some(Mesh::new(me, self.takes_calls)));
            }
            // On a new link it is another device, which starts with nothing.
            LinkEvent::Lost(_) | LinkEvent::Ended(_) => self.withdraw(now),
            LinkEvent::Frame(ToMember::Room(view)) => {
                let own = view.pool.devices.iter().find(|device| Some(device.id) == self.me);
                if own.is_some_and(|own| matches!(own.state, DeviceState::Out(_))) {
                    self.withdraw(now);
                }
            }
            _ => {}
        }
        self.actions.push(Action::Show(event));
    }

    pub fn on_direct(&mut self, now: Millis, event: DirectEvent) {
        if let Some(mesh) = &mut self.mesh {
            mesh.on_direct(now, event);
        }
    }

    pub fn on_seat(&mut self, now: Millis, to: DeviceId, frame: PeerFrame) {
        if let (PeerFrame::Lap(lap), Some(place)) = (&frame, &mut self.place) {
            place.laps_done += u32::from(lap.epoch == place.epoch);
        }
        if let Some(mesh) = &mut self.mesh {
            mesh.send(now, to, frame);
        }
    }

    pub fn advance(&mut self, now: Millis) -> Vec<Action> {
        if let Some(mesh) = &mut self.mesh {
            if let Some(place) = self.place.as_mut().filter(|place| now >= place.next_status) {
                place.next_status = now + PULSE;
                let (to_next, Place { epoch, laps_done, .. }) = (mesh.link(place.next), *place);
                mesh.send(now, DeviceId::HOST, PeerFrame::Status { epoch, laps_done, to_next });
            }
            let outputs = mesh.advance(now);
            let direct = mesh.links().filter(|(_, link)| link.kind == LinkKind::Direct);
            let direct: Vec<_> = direct.map(|(id, _)| id).collect();
            if direct != self.direct {
                self.direct.clone_from(&direct);
                self.actions.push(Action::Seat(ToSeat::Direct(direct)));
            }
            outputs.into_iter().for_each(|output| self.on_output(now, output));
        }
        std::mem::take(&mut self.actions)
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.mesh.as_ref()?.deadline()
    }

    fn withdraw(&mut self, now: Millis) {
        let Some(mesh) = self.mesh.take() else { return };
        mesh.close(now).into_iter().for_each(|output| self.on_output(now, output));
        self.on_frame(now, DeviceId::HOST, PeerFrame::Release);
    }

    fn on_output(&mut self, now: Millis, output: Output) {
        match output {
            Output::Tunnel(to, bytes) => {
                self.actions.push(Action::Host(ToHost::Tunnel { to, bytes }))
            }
            Output::Direct(command) => self.actions.push(Action::Direct(command)),
            Output::Frame(from, frame) => self.on_frame(now, from, frame),
            Output::Malformed(from) => {
                if self.takes_lap(from, None) {
                    self.actions.push(Action::Seat(ToSeat::Malformed(from)));
                }
            }
        }
    }

    /// Only the device before it may queue laps here, and no more than a ring ever has out.
    fn takes_lap(&mut self, from: DeviceId, epoch: Option<u32>) -> bool {
        let Some(place) = &mut self.place else { return false };
        let is_due = from == place.previous && epoch.is_none_or(|epoch| epoch == place.epoch);
        let takes =
            is_due && place.laps_taken.saturating_sub(place.laps_done) <= 2 * MAX_LINKS as u32;
        place.laps_taken += u32::from(takes);
        takes
    }

    fn on_frame(&mut self, now: Millis, from: DeviceId, frame: PeerFrame) {
        match (&frame, from) {
            (PeerFrame::Assign(assignment), DeviceId::HOST) => {
                let Assignment { epoch, previous, next, .. } = **assignment;
                self.place = Some(Place {
                    epoch,
                    previous,
                    next,
                    laps_taken: 0,
                    laps_done: 0,
                    next_status: now,
                });
                let others = assignment.holders.iter().copied().chain([next]);
                others.for_each(|id| self.mesh.iter_mut().for_each(|mesh| mesh.connect(id)));
            }
            (PeerFrame::Release, DeviceId::HOST) => self.place = None,
            (&PeerFrame::Gone(id), DeviceId::HOST) => {
                return self.mesh.iter_mut().for_each(|mesh| mesh.forget(now, id));
            }
            (PeerFrame::Lap(lap), _) if self.takes_lap(from, Some(lap.epoch)) => {}
            (PeerFrame::Weights(_), _) => {}
            // Only the host gives orders.
            _ => return,
        }
        self.actions.push(Action::Seat(ToSeat::Frame(from, frame)));
    }
}
