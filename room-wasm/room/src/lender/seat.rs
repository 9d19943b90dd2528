//! The lender's side that runs its layers.

use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::future::join3;
use futures::lock::Mutex;
use futures::{Stream, StreamExt};
use pooled_engine::{Device, LoadedStage, Model};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::Outcome;
use pooled_protocol::pool::{Assignment, Culprit, DeviceId, Lap, PeerFrame};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::weights::WeightsFrame;
use web_time::Instant;

use super::ToSeat;
use crate::budget::Limit;
use crate::layers::{self, Layers};
use crate::loading::Machine;
use crate::runner::yield_now;
use crate::weights::{Borrower, Supplies};

/// What a lender keeps from deal to deal: a model, by its manifest and type, and layers of it.
type Held = ((u64, Quant), Layers, Option<LoadedStage>);

/// A lap and its sender, or `None` for a frame that could not be read.
type Arrival = (DeviceId, Option<Lap>);

/// Runs what the host deals to `device`, within `pledge` bytes, until `messages` end.
pub async fn serve(
    machine: &impl Machine,
    supplies: &impl Supplies,
    (device, pledge): (Device, u64),
    messages: impl Stream<Item = ToSeat>,
    send: impl Fn(DeviceId, PeerFrame),
) {
    let ((assign, assignments), (arrive, arrivals), (ask, asked)) =
        (unbounded(), unbounded(), unbounded());
    let borrower = Borrower::new(supplies, |to, frame| send(to, PeerFrame::Weights(frame)));
    let sorting = messages.for_each(|message| {
        match message {
            ToSeat::Frame(_, PeerFrame::Assign(assignment)) => {
                _ = assign.unbounded_send(Some(assignment))
            }
            ToSeat::Frame(_, PeerFrame::Release) => _ = assign.unbounded_send(None),
            ToSeat::Frame(from, PeerFrame::Lap(lap)) => {
                _ = arrive.unbounded_send((from, Some(lap)))
            }
            ToSeat::Frame(from, PeerFrame::Weights(frame)) => _ = ask.unbounded_send((from, frame)),
            ToSeat::Frame(..) => {}
            ToSeat::Malformed(from) => _ = arrive.unbounded_send((from, None)),
            ToSeat::Direct(devices) => borrower.set_direct(devices),
        }
        std::future::ready(())
    });
    let sorting = async {
        sorting.await;
        assign.close_channel();
        ask.close_channel();
    };
    let limit = Limit::of_pledge(pledge, device.is_cpu());
    let (held, arrivals) = (Mutex::new(None), Mutex::new(arrivals));
    let seat = Seat { machine, device, limit, borrower: &borrower, held, arrivals, send: &send };
    let sitting = layers::follow_latest(assignments, async |assignment| match assignment {
        Some(assignment) => seat.take(&assignment).await,
        None => *seat.held.lock().await = None,
    });
    join3(sorting, sitting, borrower.listen(asked)).await;
}

struct Seat<'a, 'b, M, P: Supplies, B, S> {
    machine: &'a M,
    device: Device,
    limit: Limit,
    borrower: &'a Borrower<'b, P, B>,
    held: Mutex<Option<Held>>,
    arrivals: Mutex<UnboundedReceiver<Arrival>>,
    send: &'a S,
}

impl<'b, M, P, B, S> Seat<'_, 'b, M, P, B, S>
where
    M: Machine,
    P: Supplies,
    B: Fn(DeviceId, WeightsFrame) + 'b,
    S: Fn(DeviceId, PeerFrame),
{
    /// Loads, and then runs laps until it is dropped for the next deal or something fails.
    async fn take(&self, assignment: &Assignment) {
        let (epoch, tell) = (assignment.epoch, |frame| (self.send)(DeviceId::HOST, frame));
        // No lap of this deal comes before it has loaded.
        while self.arrivals.lock().await.try_recv().is_ok() {}
        let files = match self.borrower.files(assignment).await {
            Ok(files) => files,
            Err(problem) => return tell(layers::fault(epoch, problem)),
        };
        let model = (assignment.manifest.id, assignment.quant);
        let mut held = self.held.lock().await;
        held.take_if(|(kept, ..)| *kept != model);
        let (_, layers, stage) = match &mut *held {
            Some(held) => held,
            None => match Model::open(&files, assignment.quant).await {
                Ok(opened) => held.insert((model, self.layers(opened), None)),
                Err(problem) => return tell(layers::fault(epoch, problem)),
            },
        };
        *stage = layers.take_seat(&files, stage.take(), assignment, &tell).await;
        if stage.is_some()
            && let Some((culprit, problem)) = self.run_laps(stage, assignment).await
        {
            tell(PeerFrame::Fault { epoch, culprit, problem });
        }
    }

    fn layers(&self, mut model: Model) -> Layers {
        drop(model.take_text());
        Layers {
            model,
            device: self.device.clone(),
            limit: self.limit,
            ends: false,
            wants_draft: false,
        }
    }

    /// Returns the fault that ends them.
    async fn run_laps(
        &self,
        stage: &mut Option<LoadedStage>,
        assignment: &Assignment,
    ) -> Option<(Culprit, Problem)> {
        let (&Assignment { epoch, previous, next, .. }, mut due) = (assignment, 0..);
        let refuse = |what| Some((Culprit::Previous, Problem::new(Code::BadRequest, what)));
        let mut arrivals = self.arrivals.lock().await;
        while let Some((from, lap)) = arrivals.next().await {
            if from != previous || lap.as_ref().is_some_and(|lap| lap.epoch != epoch) {
                continue;
            }
            let start = Instant::now();
            let Some(Lap { seq, pass: Some(pass), mut micros, .. }) = lap else {
                return refuse("It sent a malformed lap.");
            };
            if Some(seq) != due.next() {
                return refuse("It sent a lap out of turn.");
            }
            if let Err(problem) = stage.as_ref()?.vet(&pass) {
                return Some((Culprit::Previous, problem));
            }
            // A stage that fails, or is left in the middle of a step, is not kept.
            let mut running = stage.take()?;
            let pass = match self.machine.run(&mut running, pass).await {
                Ok(Outcome::Forward(pass)) => Some(pass),
                Ok(_) => None,
                Err(problem) => return Some((Culprit::Itself, problem)),
            };
            *stage = Some(running);
            micros.push(self.machine.micros_since(start));
            (self.send)(next, PeerFrame::Lap(Lap { epoch, seq, pass, micros }));
            // A new deal must not wait behind the laps of the last.
            self.machine.breathe().await;
            yield_now().await;
        }
        None
    }
}
