//! All the devices of a deal as one stage: the host's layers, a lap round the lenders, the head.
//!
//! A pass that wants nothing is not waited for, so a prompt's passes follow each other round the
//! ring and every device works at once.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::lock::{MappedMutexGuard, Mutex, MutexGuard};
use pooled_engine::LoadedStage;
use pooled_protocol::pass::{CacheOp, Drafting, Outcome, Pass, Rows, Stage, Want};
use pooled_protocol::pool::{Culprit, DeviceId, Lap, PeerFrame, Shape};
use pooled_protocol::problem::{Code, Problem};
use web_time::Instant;

use super::{Report, Timing};
use crate::loading::Machine;

/// Laps that may be out beyond one for each device.
const SPARE_LAPS: usize = 2;
/// A prompt's last pass is cut up so that the devices share it, but into no fewer rows than this.
const LEAST_PIECE: usize = 32;

pub enum News {
    Open { epoch: u32, shape: Shape, lenders: Vec<DeviceId> },
    Break,
    Lap(Lap),
}

pub struct Ring<'a, M, R> {
    machine: &'a M,
    own: &'a Mutex<Option<LoadedStage>>,
    news: UnboundedReceiver<News>,
    report: &'a R,
    shape: Shape,
    /// None while the ring is broken.
    circuit: Option<Circuit>,
    /// Whether the generator has yet to learn that the caches are gone.
    has_changed: bool,
}

#[derive(Default)]
struct Circuit {
    epoch: u32,
    lenders: Vec<DeviceId>,
    next_seq: u32,
    out: VecDeque<Sent>,
    back: VecDeque<Lap>,
}

/// What the host keeps of a lap. The picks stay here: they would tell a lender of the text.
struct Sent {
    want: Want,
    /// The rows that are to come back, and where they end.
    returning: u32,
    end: u32,
    is_one_row: bool,
    own_micros: u32,
    left_at: Instant,
}

impl<'a, M: Machine, R: Fn(Report)> Ring<'a, M, R> {
    pub fn new(
        machine: &'a M,
        own: &'a Mutex<Option<LoadedStage>>,
        news: UnboundedReceiver<News>,
        report: &'a R,
    ) -> Self {
        Self {
            machine,
            own,
            news,
            report,
            shape: Shape::default(),
            circuit: None,
            has_changed: true,
        }
    }

    async fn send(&mut self, mut pass: Pass) -> Result<(), Problem> {
        let (rows, drafts) = (pass.rows.count(), pass.want.drafts() as u32);
        let returning = match pass.want {
            // The draft layer reads every row.
            _ if self.shape.can_draft => rows,
            Want::Nothing => 0,
            _ => drafts + 1,
        };
        let wanted =
            if returning == 0 { Want::Nothing } else { Want::Rows { count: returning, drafts } };
        let (want, end, start) =
            (std::mem::replace(&mut pass.want, wanted), pass.pos + rows, Instant::now());
        let Outcome::Forward(pass) = self.run_own(pass).await? else {
            unreachable!("a host with lenders does not hold the last layer");
        };
        let (own_micros, left_at) = (self.machine.micros_since(start), Instant::now());
        let (report, circuit) = (self.report, self.circuit()?);
        circuit.out.push_back(Sent {
            want,
            returning,
            end,
            is_one_row: rows == 1,
            own_micros,
            left_at,
        });
        let lap = Lap {
            epoch: circuit.epoch,
            seq: circuit.next_seq,
            pass: Some(pass),
            micros: Vec::new(),
        };
        circuit.next_seq += 1;
        report(Report::Frame(circuit.lenders[0], PeerFrame::Lap(lap)));
        Ok(())
    }

    async fn run_own(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        let mut own = self.own().await?;
        self.machine.run(&mut own, pass).await
    }

    /// Waits for the oldest lap, and gives its rows to the head.
    async fn finish_oldest(&mut self) -> Result<Outcome, Problem> {
        while self.circuit()?.back.is_empty() {
            self.wait_for_news().await?;
        }
        let Circuit { epoch, lenders, out, back, .. } = self.circuit()?;
        let (sent, lap) = out.pop_front().zip(back.pop_front()).expect("the rules count laps");
        let (epoch, lenders) = (*epoch, lenders.len());
        let away = self.machine.micros_since(sent.left_at);
        let shape = lap.pass.as_ref().map(|pass| (pass.rows.count(), pass.pos));
        let expected = (sent.returning > 0).then(|| (sent.returning, sent.end - sent.returning));
        let has_tokens = lap.pass.as_ref().is_some_and(|pass| matches!(pass.rows, Rows::Tokens(_)));
        if shape != expected || has_tokens || lap.micros.len() != lenders {
            return Err(
                self.blame(Problem::new(Code::BadRequest, "It sent a lap of another size."))
            );
        }
        let Some(pass) = lap.pass else { return Ok(Outcome::Cached) };
        let (pass, start) = (Pass { want: sent.want, ops: Vec::new(), ..pass }, Instant::now());
        let mut own = self.own().await?;
        let outcome = match own.vet(&pass) {
            Ok(()) => own.run(pass).await,
            Err(problem) => return Err(self.blame(problem)),
        };
        if sent.is_one_row {
            let network = lap.micros.iter().fold(away, |rest, &part| rest.saturating_sub(part));
            let devices = [sent.own_micros].into_iter().chain(lap.micros).collect();
            (self.report)(Report::Timed(Timing {
                epoch,
                devices,
                head: self.machine.micros_since(start),
                network,
            }));
        }
        outcome
    }

    /// Tells the rules of the last lender's fault, and takes the ring for broken.
    fn blame(&mut self, problem: Problem) -> Problem {
        if let Some(Circuit { epoch, .. }) = self.circuit.take() {
            let fault = PeerFrame::Fault { epoch, culprit: Culprit::Previous, problem };
            (self.report)(Report::Frame(DeviceId::HOST, fault));
        }
        self.has_changed = true;
        broken()
    }

    async fn own(
        &mut self,
    ) -> Result<MappedMutexGuard<'a, Option<LoadedStage>, LoadedStage>, Problem> {
        let own = self.own.lock().await;
        self.circuit()?;
        Ok(MutexGuard::map(own, |own| own.as_mut().expect("an open ring has loaded")))
    }

    /// The one that the generator knows of, if that still runs.
    fn circuit(&mut self) -> Result<&mut Circuit, Problem> {
        self.catch_up();
        self.circuit.as_mut().filter(|_| !self.has_changed).ok_or_else(broken)
    }

    fn catch_up(&mut self) {
        while let Ok(news) = self.news.try_recv() {
            self.hear(news);
        }
    }

    async fn wait_for_news(&mut self) -> Result<(), Problem> {
        let closed = || Problem::new(Code::Stopped, "The room has closed.");
        let news = self.news.next().await.ok_or_else(closed)?;
        self.hear(news);
        Ok(())
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Open { epoch, shape, lenders } => {
                (self.shape, self.has_changed) = (shape, true);
                self.circuit = Some(Circuit { epoch, lenders, ..Circuit::default() });
            }
            News::Break => (self.circuit, self.has_changed) = (None, true),
            News::Lap(lap) => {
                if let Some(circuit) = self.circuit.as_mut().filter(|open| open.epoch == lap.epoch)
                {
                    circuit.back.push_back(lap);
                }
            }
        }
    }
}

impl<M: Machine, R: Fn(Report)> Stage for Ring<'_, M, R> {
    fn max_rows(&self) -> u32 {
        self.shape.max_rows
    }

    fn slots(&self) -> u32 {
        self.shape.slots
    }

    fn checkpoints(&self) -> Option<u32> {
        self.shape.checkpoints
    }

    fn can_draft(&self) -> bool {
        self.shape.can_draft
    }

    async fn mend(&mut self) -> Result<bool, Problem> {
        self.catch_up();
        while self.circuit.is_none() {
            self.wait_for_news().await?;
            self.catch_up();
        }
        Ok(std::mem::take(&mut self.has_changed))
    }

    async fn draft(&mut self, drafting: Drafting) -> Result<Vec<u32>, Problem> {
        self.own().await?.draft(drafting).await
    }

    async fn run(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        let devices = 1 + self.circuit()?.lenders.len();
        if devices == 1 {
            return self.run_own(pass).await;
        }
        // The draft layer's cache lags by the laps that are out, such as a cancelled prompt's.
        while self.shape.can_draft
            && self.circuit()?.out.back().is_some_and(|last| !goes_on_from(last.end, &pass))
        {
            self.finish_oldest().await?;
        }
        let is_awaited = pass.want != Want::Nothing;
        for piece in cut(pass, if is_awaited { 2 * devices } else { 1 }) {
            while self.circuit()?.out.len() >= devices + SPARE_LAPS {
                self.finish_oldest().await?;
            }
            self.send(piece).await?;
        }
        let mut outcome = Outcome::Cached;
        while is_awaited && !self.circuit()?.out.is_empty() {
            outcome = self.finish_oldest().await?;
        }
        Ok(outcome)
    }
}

fn goes_on_from(end: u32, pass: &Pass) -> bool {
    let keeps_pages = |op: &CacheOp| matches!(op, CacheOp::RollBack(_) | CacheOp::Checkpoint(_));
    pass.pos == end && pass.ops.iter().all(keeps_pages)
}

/// At most `count` passes that do the same in turn.
fn cut(pass: Pass, count: usize) -> Vec<Pass> {
    let Pass { mut pos, mut ops, rows: Rows::Tokens(tokens), want } = pass else {
        unreachable!("the generator sends tokens");
    };
    let size = tokens.len().div_ceil(count).max(LEAST_PIECE);
    // From the end, so that the drafts stay together.
    let mut pieces = Vec::from_iter(tokens.rchunks(size).rev().map(|tokens| {
        pos += tokens.len() as u32;
        let (pos, rows) = (pos - tokens.len() as u32, Rows::Tokens(tokens.into()));
        Pass { pos, ops: std::mem::take(&mut ops), rows, want: Want::Nothing }
    }));
    pieces.last_mut().expect("a pass has rows").want = want;
    pieces
}

fn broken() -> Problem {
    Problem::new(Code::DeviceLost, "A device was lost: the layers are being dealt again.")
}
