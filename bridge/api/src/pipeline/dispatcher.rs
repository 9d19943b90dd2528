//! The task that owns the link: it queues requests, routes their events and times them out.
//!
//! The room has as many requests at a time as it can run. One that must wait is counted by the host
//! meanwhile, so that it learns of an overflow or a bad schema before any header is sent. One that
//! is only to be counted takes no place.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc as link;
use futures::{StreamExt, stream};
use pooled_protocol::event::Event;
use pooled_protocol::frame::{RequestId, ToHost, ToMember};
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use tokio::time::sleep_until;

use super::holds::Holds;
use super::open::Open;
use super::{Outcome, counts};
use crate::Status;
use crate::admission::Line;
use crate::error::{ApiError, Cause};
use crate::plans::Pass;
use crate::policy::Policy;
use crate::text::{MAX_HOST_CHARS, printable, warn_once};

pub struct Dispatcher {
    frames: link::UnboundedSender<ToHost>,
    max_queue: usize,
    has_policy: bool,
    /// In order of arrival.
    open: Vec<Open>,
    /// Those of them that have a place.
    line: Line,
    holds: Holds,
    pub status: watch::Sender<Status>,
}

pub enum Command {
    Take(Box<Open>),
    Withdraw(RequestId),
    ShutDown,
}

impl Dispatcher {
    pub fn new(frames: link::UnboundedSender<ToHost>, max_queue: usize, has_policy: bool) -> Self {
        let (open, line, holds, status) = Default::default();
        Self { frames, max_queue, has_policy, open, line, holds, status }
    }

    pub async fn run(
        mut self,
        events: link::UnboundedReceiver<LinkEvent>,
        mut commands: UnboundedReceiver<Command>,
        mut policy: Option<watch::Receiver<Arc<Policy>>>,
    ) {
        let gone = Problem::new(Code::LinkBroken, "Its link has ended: start the bridge again.");
        let mut events = events.chain(stream::iter([LinkEvent::Ended(gone)])).fuse();
        loop {
            tokio::select! {
                Some(event) = events.next() => self.hear(event),
                command = commands.recv() => match command {
                    Some(Command::Take(open)) => self.take(*open),
                    Some(Command::Withdraw(id)) => self.abandon(id),
                    Some(Command::ShutDown) | None => return self.shut_down(),
                },
                Some((id, patience)) = overdue(&self.open) => self.time_out(id, patience),
                Some(()) = self.holds.expired() => self.holds = Holds::default(),
                Some(()) = reloaded(&mut policy) => self.end_revoked(),
            }
            self.advance();
        }
    }

    fn hear(&mut self, event: LinkEvent) {
        if let LinkEvent::Frame(ToMember::Reply { id, event }) = event {
            return self.route(id, event);
        }
        if let LinkEvent::Frame(ToMember::Room(room)) = &event {
            self.holds.see(room);
        }
        let status = self.status.borrow().after(event);
        if let (false, Err(why)) = (status.admitted, status.ready_model()) {
            // The link that knew them is over, so there is nothing to cancel.
            self.open.drain(..).for_each(|open| open.end(Err(why.clone())));
            (self.line, self.holds) = Default::default();
        }
        // Loading the layers of a new deal may take longer than any silence.
        let loaded = |status: &Status| status.pool.as_ref()?.bytes_loaded();
        if loaded(&status) != loaded(&self.status.borrow()) {
            self.open.iter_mut().for_each(Open::wait_anew);
        }
        if *self.status.borrow() != status {
            self.status.send_replace(status);
        }
    }

    fn take(&mut self, open: Open) {
        if let Err(refusal) = self.check_place(&open) {
            return open.end(Err(refusal));
        }
        if open.has_place() {
            let priority = open.pass().map_or(0, |pass| pass.member.workspace.plan.priority);
            self.line.join(open.id, priority);
        }
        self.open.push(open);
    }

    fn check_place(&self, open: &Open) -> Result<(), ApiError> {
        self.status.borrow().ready_model()?;
        if open.pass().is_some_and(Pass::is_revoked) {
            return Err(ApiError::revoked());
        }
        if !open.has_place() || self.line.open() < self.parallel().saturating_add(self.max_queue) {
            return Ok(());
        }
        let message = format!(
            "The bridge is busy and its {} places to wait are taken: \
             try again, or raise `--max-queue`.",
            self.max_queue
        );
        Err(ApiError::new(Cause::QueueFull, message))
    }

    /// Asks for those whose turn it is, and has the rest counted and told where they stand.
    fn advance(&mut self) {
        while !self.holds.is_on()
            && self.line.sent() < self.parallel()
            && let Some(&next) = self.line.waiting().first()
            && let Some(ask) = self.find(next).and_then(Open::ask)
        {
            self.line.send(next);
            self.send(ask);
        }
        for (id, ahead) in self.line.waiting().into_iter().zip(self.line.sent() as u32..) {
            self.find(id).into_iter().for_each(|open| open.tell_ahead(ahead));
        }
        for at in 0..self.open.len() {
            if (!self.has_policy || counts::has_room(&self.open, &self.open[at]))
                && let Some(count) = self.open[at].count()
            {
                self.send(count);
            }
        }
    }

    fn parallel(&self) -> usize {
        self.status.borrow().parallel()
    }

    fn find(&mut self, id: RequestId) -> Option<&mut Open> {
        self.open.iter_mut().find(|open| open.id == id)
    }

    /// Events for a request that was just withdrawn may still arrive, and find nobody.
    fn route(&mut self, id: RequestId, event: Event) {
        if let Event::Warning(warning) = &event {
            return warn_once(&printable(warning, MAX_HOST_CHARS));
        }
        let context = self.status.borrow().context();
        let Some(open) = self.open.iter_mut().find(|open| open.id == id) else { return };
        match open.hear(event, context) {
            _ if open.is_abandoned => drop(self.withdraw(id)),
            Ok(done @ Event::Done(_)) => self.end(id, Ok(done)),
            Ok(event) => open.tell(Ok(event)),
            Err(error) => {
                if self.holds.begin(error.cause, open.pass().is_some()) && open.take_back() {
                    self.line.take_back(id);
                } else {
                    self.end(id, Err(error));
                }
            }
        }
    }

    fn end_revoked(&mut self) {
        let is_revoked = |open: &&Open| open.pass().is_some_and(Pass::is_revoked);
        while let Some(open) = self.open.iter().find(is_revoked) {
            self.end(open.id, Err(ApiError::revoked()));
        }
    }

    fn time_out(&mut self, id: RequestId, patience: Duration) {
        let message = format!(
            "The room said nothing of this request for {} minutes: \
             check that the host's device is awake, and try again.",
            patience.as_secs() / 60
        );
        self.end(id, Err(ApiError::new(Cause::Timeout, message)));
    }

    fn shut_down(mut self) {
        while let Some(last) = self.open.last() {
            self.end(last.id, Err(ApiError::shutting_down()));
        }
    }

    fn end(&mut self, id: RequestId, outcome: Outcome) {
        if let Some(open) = self.withdraw(id) {
            open.end(outcome);
        }
    }

    /// An upstream server goes on with a count that is cancelled, in a place of this bridge's. So
    /// it stays its key's until it is back, or leaving would be a way around every bound.
    fn abandon(&mut self, id: RequestId) {
        let must_stay = self.has_policy && self.status.borrow().upstream.is_some();
        match self.find(id) {
            Some(open) if must_stay && open.is_being_counted() => open.is_abandoned = true,
            _ => drop(self.withdraw(id)),
        }
    }

    /// Takes a request out of the queue here and, if the room still has it, there too.
    fn withdraw(&mut self, id: RequestId) -> Option<Open> {
        let at = self.open.iter().position(|open| open.id == id)?;
        let withdrawn = self.open.remove(at);
        self.line.leave(id);
        if withdrawn.owed.is_some() {
            self.send(ToHost::Cancel { id });
        }
        Some(withdrawn)
    }

    fn send(&self, frame: ToHost) {
        // A link that is gone says so in its events.
        let _ = self.frames.unbounded_send(frame);
    }
}

async fn reloaded(policy: &mut Option<watch::Receiver<Arc<Policy>>>) -> Option<()> {
    policy.as_mut()?.changed().await.ok()
}

/// Returns once the room has owed some request a frame for too long.
async fn overdue(open: &[Open]) -> Option<(RequestId, Duration)> {
    let owed = open.iter().filter_map(|open| Some((open.owed?, open.id)));
    let (owed, id) = owed.min_by_key(|(owed, _)| owed.deadline)?;
    sleep_until(owed.deadline).await;
    Some((id, owed.patience))
}
