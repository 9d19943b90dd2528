//! When the layers are dealt, and to whom.

use pooled_protocol::Millis;
use pooled_protocol::limits::WAIT_FOR_PLEDGES;
use pooled_protocol::link::LinkId;
use pooled_protocol::options::{ModelOptions, Split};
use pooled_protocol::pool::{Assignment, DeviceId, PeerFrame};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::MemberId;

use super::Pool;
use super::devices::{Device, History, Standing};
use super::ring::{Ring, Seat};
use super::watch::Laps;
use crate::dealer::{self, Deal, Goal, Player};
use crate::rules::Room;
use crate::runner::{Opened, Order, RingOrder};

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

#[derive(Clone, Copy, PartialEq)]
enum Wish {
    Newcomer,
    Host,
}

impl Table {
    pub fn gives_up_at(&self) -> Option<Millis> {
        self.short_since.map(|since| since + WAIT_FOR_PLEDGES)
    }

    fn best_deal(&self, players: &[Player]) -> Option<Deal> {
        let deal = dealer::deal(&self.model.needs, players, &self.goal)?;
        let comforts = if self.goal == Goal::Speed { &self.model.comforts[..] } else { &[] };
        Some(dealer::with_room_to_spare(comforts, players, deal))
    }
}

impl Room {
    pub(in crate::rules) fn open_table(&mut self, model: Opened, options: ModelOptions) {
        let mut host = Device::new(LinkId::LOCAL, MemberId(0), model.pledge.clone());
        (host.standing, host.history.held) = (Standing::Able, model.held.clone());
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
        let present = self.pool.devices.values_mut().map(|device| &mut device.history);
        let kept = self.pool.records.values_mut().map(|record| &mut record.history);
        present.chain(kept).for_each(|history| *history = History::default());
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
        if let Some(table) = &mut self.pool.table {
            table.wish.get_or_insert(Wish::Newcomer);
        }
    }

    pub(super) fn tend_deal(&mut self) {
        let Some(table) = &self.pool.table else { return self.retry_model() };
        let is_between_turns = self.queue.running.is_empty() && self.pool.is_loaded();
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
        let is_urgent = table.has_begun && !self.queue.running.is_empty();
        let alone = &players[..if table.goal == Goal::Speed { 1 } else { players.len() }];
        let best = || table.best_deal(alone).or_else(|| table.best_deal(&players));
        let first_choice = if is_urgent { None } else { best() };
        match first_choice.or_else(|| dealer::deal(needs, &players, &Goal::FewestMoves)) {
            Some(deal) => self.begin_deal(deal),
            None => {
                let (id, missing) = (table.options.model.id(), dealer::missing(needs, &players));
                let mut problem = Problem::pledges_short(&id, table.model.context, missing);
                if let Some(cause) = &table.model.out_of_memory {
                    let gb = missing.div_ceil(10_000_000) as f64 / 100.0;
                    problem.message = format!("{cause} Or have a member lend {gb:.2} GB.");
                }
                self.wait_for_pledges(problem);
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
        // A newcomer is weighed again once its link has been timed.
        let is_timed = players[1..].iter().all(|player| self.pool.mesh.link(player.id).is_some());
        if is_timed || table.wish == Some(Wish::Host) {
            let new = table.best_deal(&players).filter(|new| new != now && is_better(new));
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
            (device.history.held, device.is_seated) = (layers.clone(), true);
        }
        let seats =
            deal.ring().map(|id| (id, Seat { moved_at: self.now, ..Seat::default() })).collect();
        let table = self.pool.table.as_mut().expect("a model is open");
        table.ring = Some(Ring { deal, seats, laps: Laps::default(), timing: None });
        (table.has_begun, table.short_since) = (true, None);
        self.prepare_model(None);
    }

    fn assignment(&self, deal: &Deal, id: DeviceId) -> Box<Assignment> {
        let Table { model, options, .. } = self.pool.table.as_ref().expect("a model is open");
        let (layers, [previous, next]) = deal.layers(id).zip(deal.neighbours(id)).expect("dealt");
        let holders = self.pool.able().filter(|&(other, device)| {
            let held = &device.history.held;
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

    pub(super) fn break_ring(&mut self) {
        if self.pool.table.as_mut().and_then(|table| table.ring.take()).is_some() {
            self.order(Order::Ring(RingOrder::Break));
            self.changed = true;
        }
    }
}
