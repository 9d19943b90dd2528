//! The devices that run the model: who lends, who has which layers, and who is lost.
//!
//! The host is device 0. Its runner is dealt layers and answers with the same frames as a lender.

mod dealing;
mod devices;
mod lending;
mod losses;
mod ring;
mod view;
mod watch;

use std::collections::BTreeMap;

use pooled_protocol::Millis;
use pooled_protocol::direct::DirectEvent;
use pooled_protocol::frame::ToMember;
use pooled_protocol::pool::{Culprit, DeviceId, Lap, PeerFrame};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::MemberId;
use pooled_protocol::weights::WeightsFrame;

use self::dealing::Table;
use self::devices::{Device, Record};
use super::{Action, Room};
use crate::mesh::{Mesh, Output};
use crate::runner::{Order, RingOrder};

pub struct Pool {
    mesh: Mesh,
    /// The host's own once a model is open, and every offer to lend.
    devices: BTreeMap<DeviceId, Device>,
    last_id: u32,
    /// Kept by member, so that a device that returns is known.
    records: BTreeMap<MemberId, Record>,
    pub open_lending: bool,
    /// Once the runner has opened the model.
    table: Option<Table>,
    epoch: u32,
    /// Silence counts from here, which is later than now while the relay is down.
    relay_excuse: Millis,
    next_view: Millis,
}

impl Pool {
    pub fn new(open_lending: bool, takes_calls: bool) -> Self {
        let (devices, last_id, records, table, epoch, relay_excuse, next_view) = Default::default();
        let mesh = Mesh::new(DeviceId::HOST, takes_calls);
        Self {
            mesh,
            devices,
            last_id,
            records,
            open_lending,
            table,
            epoch,
            relay_excuse,
            next_view,
        }
    }

    /// When it next needs the time. While it has lenders, that is within a heartbeat.
    pub fn deadline(&self) -> Option<Millis> {
        let gives_up = self.table.as_ref().and_then(Table::gives_up_at);
        self.mesh.deadline().into_iter().chain(gives_up).min()
    }

    pub fn on_direct(&mut self, now: Millis, event: DirectEvent) {
        self.mesh.on_direct(now, event);
    }
}

impl Room {
    /// After every input.
    pub(super) fn tend_pool(&mut self) {
        self.run_mesh();
        self.watch_lenders();
        self.tend_deal();
        self.refresh_figures();
        self.run_mesh();
    }

    /// From the host's runner, which addresses the rules as `HOST`.
    pub(super) fn on_runner_frame(&mut self, to: DeviceId, frame: PeerFrame) {
        match frame {
            frame if to == DeviceId::HOST => self.on_peer_frame(to, frame),
            PeerFrame::Lap(lap) => {
                if let Some(ring) = self.pool.ring_of(lap.epoch) {
                    ring.laps.leave(self.now, &lap);
                    self.tell(to, PeerFrame::Lap(lap));
                }
            }
            frame => self.tell(to, frame),
        }
    }

    fn run_mesh(&mut self) {
        for output in self.pool.mesh.advance(self.now) {
            match output {
                Output::Tunnel(to, bytes) => self.tunnel(DeviceId::HOST, to, bytes),
                Output::Direct(command) => self.actions.push(Action::Direct(command)),
                Output::Frame(from, frame) => self.on_peer_frame(from, frame),
                Output::Malformed(from) => self.bar(from, &malformed("a malformed frame")),
            }
        }
    }

    fn on_peer_frame(&mut self, from: DeviceId, frame: PeerFrame) {
        match frame {
            PeerFrame::Loading { epoch, progress } => self.on_loading(from, epoch, progress),
            PeerFrame::Loaded { epoch, shape } => self.on_loaded(from, epoch, shape),
            PeerFrame::Fault { epoch, culprit, problem } => {
                let ring = self.pool.ring_of(epoch);
                let Some([previous, _]) = ring.and_then(|ring| ring.deal.neighbours(from)) else {
                    return;
                };
                let is_own = culprit == Culprit::Itself || previous == DeviceId::HOST;
                self.on_fault(if is_own { from } else { previous }, problem);
            }
            PeerFrame::Status { epoch, laps_done, to_next } => {
                if let Some(seat) = self.pool.ring_of(epoch).and_then(|r| r.seats.get_mut(&from)) {
                    (seat.laps_done, seat.to_next) = (laps_done, to_next);
                }
            }
            PeerFrame::Lap(lap) => self.on_lap(from, lap),
            PeerFrame::Weights(WeightsFrame::Ask(_)) if self.pool.table.is_none() => {}
            PeerFrame::Weights(ask @ WeightsFrame::Ask(_)) => {
                self.order(Order::Ring(RingOrder::Weights(from, ask)));
            }
            PeerFrame::Weights(_) => self.bar(from, &malformed("weights that nobody asked for")),
            PeerFrame::Assign(_) | PeerFrame::Release | PeerFrame::Gone(_) => {
                self.bar(from, &malformed("a frame that is the host's to send"));
            }
        }
    }

    fn on_lap(&mut self, from: DeviceId, lap: Lap) {
        let Some(ring) = self.pool.ring_of(lap.epoch) else { return };
        if ring.deal.ring().last() == Some(from) && ring.laps.arrive(self.now, lap.seq) {
            self.order(Order::Ring(RingOrder::Lap(lap)));
        } else {
            self.bar(from, &malformed("a lap out of turn"));
        }
    }

    fn tell(&mut self, to: DeviceId, frame: PeerFrame) {
        self.pool.mesh.send(self.now, to, frame);
    }

    fn tunnel(&mut self, from: DeviceId, to: DeviceId, bytes: Vec<u8>) {
        if let Some(device) = self.pool.devices.get(&to).filter(|device| device.is_trusted()) {
            self.send(device.link, ToMember::Tunnel { from, bytes });
        }
    }
}

fn malformed(what: &str) -> Problem {
    Problem::new(Code::BadRequest, format!("It sent {what}."))
}
