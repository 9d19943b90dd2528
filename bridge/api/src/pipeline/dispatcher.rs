//! The task that owns the link: it queues requests, routes their events and times them out.
//!
//! One request is in the room at a time. One that must wait is counted by the host meanwhile, so
//! that it learns of an overflow or a bad schema before any header is sent. One that is only to be
//! counted takes no place.

use std::collections::VecDeque;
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

use super::open::Open;
use super::{Load, Outcome};
use crate::Status;
use crate::error::{ApiError, Cause};
use crate::text::{MAX_HOST_CHARS, printable, warn_once};

pub struct Dispatcher {
    frames: link::UnboundedSender<ToHost>,
    max_queue: usize,
    /// In order of arrival. Only the first with a place can be asked.
    open: VecDeque<Open>,
    pub status: watch::Sender<Status>,
    pub load: watch::Sender<Load>,
}

pub enum Command {
    Take(Open),
    Withdraw(RequestId),
    ShutDown,
}

impl Dispatcher {
    pub fn new(frames: link::UnboundedSender<ToHost>, max_queue: usize) -> Self {
        let (status, load) = Default::default();
        Self { frames, max_queue, open: VecDeque::new(), status, load }
    }

    pub async fn run(
        mut self,
        events: link::UnboundedReceiver<LinkEvent>,
        mut commands: UnboundedReceiver<Command>,
    ) {
        let gone = Problem::new(Code::LinkBroken, "Its link has ended: start the bridge again.");
        let mut events = events.chain(stream::iter([LinkEvent::Ended(gone)])).fuse();
        loop {
            tokio::select! {
                Some(event) = events.next() => self.hear(event),
                command = commands.recv() => match command {
                    Some(Command::Take(open)) => self.take(open),
                    Some(Command::Withdraw(id)) => drop(self.withdraw(id)),
                    Some(Command::ShutDown) | None => return self.shut_down(),
                },
                Some((id, patience)) = overdue(&self.open) => self.time_out(id, patience),
            }
            self.ask_next();
        }
    }

    fn hear(&mut self, event: LinkEvent) {
        if let LinkEvent::Frame(ToMember::Reply { id, event }) = event {
            return self.route(id, event);
        }
        let status = self.status.borrow().after(event);
        if let (false, Err(why)) = (status.admitted, status.ready_model()) {
            // The link that knew them is over, so there is nothing to cancel.
            self.open.drain(..).for_each(|open| open.tell(Err(why.clone())));
            self.publish_load();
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

    fn take(&mut self, mut open: Open) {
        if let Err(refusal) = self.check_place(&open) {
            return open.tell(Err(refusal));
        }
        let ahead = self.queue().count() as u32;
        if open.has_place {
            open.tell(Ok(Event::Queued { ahead }));
        }
        if (!open.has_place || ahead > 0)
            && let Some(count) = open.count()
        {
            self.send(count);
        }
        self.open.push_back(open);
        self.publish_load();
    }

    fn queue(&self) -> impl Iterator<Item = &Open> {
        self.open.iter().filter(|open| open.has_place)
    }

    fn check_place(&self, open: &Open) -> Result<(), ApiError> {
        self.status.borrow().ready_model()?;
        if !open.has_place || self.queue().count() <= self.max_queue {
            return Ok(());
        }
        let message = format!(
            "The bridge is busy and its {} places to wait are taken: \
             try again, or raise `--max-queue`.",
            self.max_queue
        );
        Err(ApiError::new(Cause::QueueFull, message))
    }

    fn ask_next(&mut self) {
        if let Some(ask) = self.open.iter_mut().find(|open| open.has_place).and_then(Open::ask) {
            self.send(ask);
        }
    }

    /// Events for a request that was just withdrawn may still arrive, and find nobody.
    fn route(&mut self, id: RequestId, event: Event) {
        if let Event::Warning(warning) = &event {
            return warn_once(&printable(warning, MAX_HOST_CHARS));
        }
        let context = self.status.borrow().context();
        let Some(open) = self.open.iter_mut().find(|open| open.id == id) else { return };
        match open.hear(event, context) {
            Ok(done @ Event::Done(_)) => {
                self.load.send_modify(|load| load.served += 1);
                self.end(id, Ok(done));
            }
            Ok(event) => open.tell(Ok(event)),
            Err(error) => self.end(id, Err(error)),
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
        while let Some(last) = self.open.back() {
            self.end(last.id, Err(ApiError::shutting_down()));
        }
    }

    fn end(&mut self, id: RequestId, outcome: Outcome) {
        if let Some(open) = self.withdraw(id) {
            open.tell(outcome);
        }
    }

    /// Takes a request out of the queue here and, if the room still has it, there too.
    fn withdraw(&mut self, id: RequestId) -> Option<Open> {
        let at = self.open.iter().position(|open| open.id == id)?;
        let withdrawn = self.open.remove(at)?;
        if withdrawn.owed.is_some() {
            self.send(ToHost::Cancel { id });
        }
        if withdrawn.has_place {
            let unmoved = self.open.range(..at).filter(|open| open.has_place).count();
            for (ahead, open) in self.queue().enumerate().skip(unmoved) {
                open.tell(Ok(Event::Queued { ahead: ahead as u32 }));
            }
        }
        self.publish_load();
        Some(withdrawn)
    }

    fn publish_load(&self) {
        self.load.send_modify(|load| load.open = self.queue().count());
    }

    fn send(&self, frame: ToHost) {
        // A link that is gone says so in its events.
        let _ = self.frames.unbounded_send(frame);
    }
}

/// Returns once the room has owed some request a frame for too long.
async fn overdue(open: &VecDeque<Open>) -> Option<(RequestId, Duration)> {
    let owed = open.iter().filter_map(|open| Some((open.owed?, open.id)));
    let (owed, id) = owed.min_by_key(|(owed, _)| owed.deadline)?;
    sleep_until(owed.deadline).await;
    Some((id, owed.patience))
}
