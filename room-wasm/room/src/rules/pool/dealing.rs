//! When the layers are dealt, and how a deal becomes a ring that runs.

use std::collections::BTreeMap;

use pooled_protocol::Millis;
use pooled_protocol::limits::{MAX_LOSSES, WAIT_FOR_PLEDGES};
use pooled_protocol::link::LinkId;
use pooled_protocol::options::{ModelOptions, Split};
use pooled_protocol::pool::{Assignment, DeviceId, PeerFrame, Shape};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{LinkView, MemberId, Progress};

use super::Pool;
use super::devices::{Device, Record, Standing};
use super::watch::Laps;
use crate::dealer::{self, Deal, Goal};
use crate::rules::Room;
use crate::rules::roster::reported;
use crate::runner::{Opened, Order, RingOrder, Timing};

/// A newcomer is dealt in where that leaves a lap at most this share of its time.
const WORTH_A_NEW_DEAL: f64 = 0.8;

/// A model that is open, and its deal.
pub struct Table {
    pub model: Opened,
    options: ModelOptions,
    pub goal: Goal,
    pub ring: Option<Ring>,
    /// Whether any deal has been made.
    has_begun: bool,
    /// To be weighed between two turns.
    wish: Option<Wish>,
    /// Since when turns have been waiting for pledges.
    short_since: Option<Millis>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Wish {
    Newcomer,
    Host,
}

pub struct Ring {
    pub deal: Deal,
    pub seats: BTreeMap<DeviceId, Seat>,
    pub laps: Laps,
    pub timing: Option<Timing>,
}

#[derive(Default)]
pub struct Seat {
    pub progress: Option<Progress>,
    /// Once it has loaded.
    pub shape: Option<Shape>,
    pub laps_done: u32,
    pub to_next: Option<LinkView>,
}

impl Table {
    pub fn gives_up_at(&self) -> Option<Millis> {
        self.short_since.map(|since| since + WAIT_FOR_PLEDGES)
    }
}

impl Pool {
    pub(super) fn ring(&self) -> Option<&Ring> {
        self.table.as_ref()?.ring.as_ref()
    }

    pub(super) fn ring_of(&mut self, epoch: u32) -> Option<&mut Ring> {
        self.table.as_mut()?.ring.as_mut().filter(|_| epoch == self.epoch)
    }
}

impl Room {
    pub(in crate::rules) fn open_table(&mut self, model: Opened, options: ModelOptions) {
        let record = Record { held: model.held.clone(), ..Record::default() };
        let host = Device {
            link: LinkId::LOCAL,
            member: MemberId(0),
            pledge: model.pledge.clone(),
            standing: Standing::Able,
            since: self.now,
            dropped_at: None,
            is_seated: false,
            record,
        };
        self.pool.devices.insert(DeviceId::HOST, host);
        let goal = if options.split == Split::Memory { Goal::Memory } else { Goal::Speed };
        let (ring, has_begun, wish, short_since) = Default::default();
        self.pool.table = Some(Table { model, options, goal, ring, has_begun, wish, short_since });
    }

    pub(in crate::rules) fn close_table(&mut self) {
        self.break_ring();
        self.release_all_but(None);
        self.pool.table = None;
        self.pool.devices.remove(&DeviceId::HOST);
        let records = self.pool.devices.values_mut().map(|device| &mut device.record);
        records.chain(self.pool.records.values_mut()).for_each(Record::forget_model);
    }

    /// The host's wish, which waits for the running turn.
    pub(in crate::rules) fn deal_again(&mut self, goal: Goal) -> Result<(), Problem> {
        let not_open = Problem::new(Code::NotReady, "There is no model to deal: start one.");
        let needs = &self.pool.table.as_ref().ok_or(not_open)?.model.needs;
        if dealer::deal(needs, &self.pool.players(needs), &goal).is_none() {
            let message = format!(
                "The pledges do not hold the layers that way: deal all {}, and each device no more \
                 than fits its pledge.",
                needs.layers.len()
            );
            return Err(Problem::new(Code::BadOption, message));
        }
        let table = self.pool.table.as_mut().expect("checked above");
        (table.goal, table.wish) = (goal, Some(Wish::Host));
        self.changed = true;
        Ok(())
    }

    pub(super) fn on_newcomer(&mut self) {
        match &mut self.pool.table {
            Some(table) => _ = table.wish.get_or_insert(Wish::Newcomer),
            None => self.retry_model(),
        }
    }

    pub(super) fn tend_deal(&mut self) {
        let Some(table) = &self.pool.table else { return };
        let is_between_turns = self.queue.running.is_none() && self.pool.is_loaded();
        if table.ring.is_none() {
            self.mend_ring();
        } else if table.wish.is_some() && is_between_turns {
            self.weigh_wish();
        }
    }

    fn mend_ring(&mut self) {
        let table = self.pool.table.as_ref().expect("a model is open");
        let (needs, wanted) = (&table.model.needs, table.options.devices as usize);
        let players = self.pool.players(needs);
        if !table.has_begun && players.len() < wanted {
            return self.wait_for_pledges(Problem::too_few_devices(players.len(), wanted));
        }
        // The running turn must not wait for more than it has to.
        let is_urgent = table.has_begun && self.queue.running.is_some();
        let alone = &players[..if table.goal == Goal::Speed { 1 } else { players.len() }];
        let best = || {
            dealer::deal(needs, alone, &table.goal)
                .or_else(|| dealer::deal(needs, &players, &table.goal))
        };
        let first_choice = if is_urgent { None } else { best() };
        match first_choice.or_else(|| dealer::deal(needs, &players, &Goal::FewestMoves)) {
            Some(deal) => self.begin_deal(deal),
            None => {
                let (id, missing) = (table.options.model.id(), dealer::missing(needs, &players));
                self.wait_for_pledges(Problem::pledges_short(&id, table.model.context, missing));
            }
        }
    }

    /// Turns wait a while, since a lender that is lost often comes back.
    fn wait_for_pledges(&mut self, problem: Problem) {
        let has_turns = self.queue.turns().next().is_some();
        let table = self.pool.table.as_mut().expect("a model is open");
        table.short_since.get_or_insert(self.now);
        if !has_turns || table.gives_up_at() <= Some(self.now) {
            table.short_since = None;
            self.fall_short(problem);
        }
    }

    fn weigh_wish(&mut self) {
        let table = self.pool.table.as_ref().expect("a model is open");
        let (needs, now) = (&table.model.needs, &table.ring.as_ref().expect("it runs").deal);
        let players = self.pool.players(needs);
        let is_better = |new: &Deal| match (table.wish, &table.goal) {
            (Some(Wish::Host), _) | (_, Goal::Memory) => true,
            // A model that fits the host stays there, and a deal by hand as it is.
            (_, Goal::Speed) if now.0.len() > 1 => {
                new.micros(&players) as f64 <= WORTH_A_NEW_DEAL * now.micros(&players) as f64
            }
            _ => false,
        };
        let new =
            dealer::deal(needs, &players, &table.goal).filter(|new| new != now && is_better(new));
        // A newcomer is weighed again once its link has been timed.
        let is_timed = players[1..].iter().all(|player| self.pool.mesh.link(player.id).is_some());
        if is_timed || table.wish == Some(Wish::Host) {
            self.pool.table.as_mut().expect("a model is open").wish = None;
            new.into_iter().for_each(|deal| self.begin_deal(deal));
        }
    }

    fn begin_deal(&mut self, deal: Deal) {
        self.break_ring();
        self.release_all_but(Some(&deal));
        self.pool.epoch += 1;
        for id in deal.ring() {
            let assignment = self.assignment(&deal, id);
            match id {
                DeviceId::HOST => self.order(Order::Ring(RingOrder::Assign(assignment))),
                lender => self.tell(lender, PeerFrame::Assign(assignment)),
            }
        }
        for (id, layers) in &deal.0 {
            let device = self.pool.devices.get_mut(id).expect("it was dealt to");
            (device.record.held, device.is_seated) = (layers.clone(), true);
        }
        let seats = deal.ring().map(|id| (id, Seat::default())).collect();
        let table = self.pool.table.as_mut().expect("a model is open");
        table.ring = Some(Ring { deal, seats, laps: Laps::default(), timing: None });
        (table.has_begun, table.short_since) = (true, None);
        self.prepare_model(None);
    }

    fn assignment(&self, deal: &Deal, id: DeviceId) -> Box<Assignment> {
        let Table { model, options, .. } = self.pool.table.as_ref().expect("a model is open");
        let (layers, [previous, next]) = deal.layers(id).zip(deal.neighbours(id)).expect("dealt");
        let holders = self.pool.able().filter(|&(other, device)| {
            let held = &device.record.held;
            ![id, DeviceId::HOST].contains(&other) && layers.clone().any(|at| held.contains(&at))
        });
        Box::new(Assignment {
            epoch: self.pool.epoch,
            manifest: model.manifest.clone(),
            quant: options.quant,
            context: model.context,
            wire: options.wire,
            holders: holders.map(|(other, _)| other).collect(),
            layers,
            previous,
            next,
        })
    }

    fn release_all_but(&mut self, deal: Option<&Deal>) {
        let stays = |id| deal.is_some_and(|deal| deal.layers(id).is_some());
        let Pool { devices, mesh, .. } = &mut self.pool;
        for (&id, device) in devices.iter_mut().filter(|(id, _)| !stays(**id)) {
            if std::mem::take(&mut device.is_seated) {
                mesh.send(self.now, id, PeerFrame::Release);
            }
        }
    }

    fn break_ring(&mut self) {
        if self.pool.table.as_mut().and_then(|table| table.ring.take()).is_some() {
            self.order(Order::Ring(RingOrder::Break));
            self.changed = true;
        }
    }

    pub(super) fn on_loading(&mut self, from: DeviceId, epoch: u32, progress: Progress) {
        let Some(ring) = self.pool.ring_of(epoch) else { return };
        let Some(seat) = ring.seats.get_mut(&from) else { return };
        seat.progress = Some(progress);
        let all = ring.seats.values().filter_map(|seat| seat.progress);
        let together = all.reduce(|sum, one| Progress {
            done: sum.done.saturating_add(one.done),
            total: sum.total.saturating_add(one.total),
            ..sum
        });
        self.prepare_model(together);
    }

    pub(super) fn on_loaded(&mut self, from: DeviceId, epoch: u32, shape: Shape) {
        let Some(ring) = self.pool.ring_of(epoch) else { return };
        let seat = ring.seats.get_mut(&from).filter(|seat| seat.shape.is_none());
        let Some(seat) = seat else { return };
        seat.shape = Some(shape);
        self.changed = true;
        let shapes: Option<Vec<_>> = ring.seats.values().map(|seat| seat.shape).collect();
        if let Some(shape) = shapes.and_then(|all| all.into_iter().reduce(Shape::followed_by)) {
            let lenders = ring.deal.ring().skip(1).collect();
            let devices = ring.seats.len();
            self.order(Order::Ring(RingOrder::Open { epoch, shape, lenders }));
            self.run_model(devices);
        }
    }

    pub(in crate::rules) fn on_timing(&mut self, timing: Timing) {
        let Some(ring) = self.pool.ring_of(timing.epoch) else { return };
        let timing = ring.timing.take().map_or(timing.clone(), |usual| usual.updated(&timing));
        let times: Vec<_> = ring.deal.0.iter().cloned().zip(timing.devices.clone()).collect();
        ring.timing = Some(timing);
        for ((id, layers), micros) in times {
            let each = u64::from(micros).checked_div(layers.len() as u64);
            self.pool.devices.entry(id).and_modify(|device| device.record.layer_micros = each);
        }
    }

    pub(super) fn on_fault(&mut self, id: DeviceId, problem: Problem) {
        let is_loading = self.pool.is_loading(id);
        let may_fit_less = is_loading && problem.code == Code::OutOfMemory;
        match (id, is_loading) {
            (DeviceId::HOST, _) if may_fit_less && self.halve(id) => self.break_ring(),
            (DeviceId::HOST, _) => self.fail_model(problem),
            (_, true) if self.pool.devices[&id].record.ceiling.is_none() => self.unseat(id),
            // It may come back with another GPU or a sounder line.
            (_, true) => self.put_out(id, reported(&problem)),
            _ if problem.code == Code::GpuLost => self.put_out(id, reported(&problem)),
            _ => self.bar(id, &problem),
        }
    }

    /// Until it is heard again.
    pub(super) fn lose(&mut self, id: DeviceId) {
        self.unseat(id);
        if let Some(device) = self.pool.devices.get_mut(&id) {
            device.standing = Standing::Lost(self.now);
            self.changed = true;
        }
    }

    /// Breaks the ring, if the device is in it.
    fn unseat(&mut self, id: DeviceId) {
        if self.pool.ring().is_none_or(|ring| ring.deal.layers(id).is_none()) {
            return;
        }
        if self.pool.is_loading(id) {
            self.halve(id);
        }
        self.break_ring();
        let Some(running) = &mut self.queue.running else { return };
        running.losses += 1;
        if running.losses > MAX_LOSSES {
            let (turn, losses) = (running.turn.id, running.losses);
            let message = format!(
                "Devices were lost {losses} times during this answer: \
                 ask again once the room's lenders are steady."
            );
            self.end_turns(|other| other.id == turn, &Problem::new(Code::DeviceLost, message));
        }
    }

    /// After a load that failed a device is dealt half as much, and after a second one nothing.
    /// Returns whether that leaves enough for its role.
    fn halve(&mut self, id: DeviceId) -> bool {
        let Table { model, ring, .. } = self.pool.table.as_ref().expect("a model is open");
        let layers = ring.as_ref().and_then(|ring| ring.deal.layers(id)).expect("it was loading");
        let (half, least) = (model.needs.with_half(id, layers), model.needs.of(id, 0..0));
        let ceiling = &mut self.pool.devices.get_mut(&id).expect("it was dealt to").record.ceiling;
        let is_first = ceiling.is_none();
        *ceiling = Some(if is_first { half } else { least });
        is_first
    }
}

impl Pool {
    pub(super) fn is_loading(&self, id: DeviceId) -> bool {
        self.ring().and_then(|ring| ring.seats.get(&id)).is_some_and(|seat| seat.shape.is_none())
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.ring().is_some_and(|ring| ring.seats.values().all(|seat| seat.shape.is_some()))
    }
}
