//! The side that runs the model.
//!
//! `Load` is answered with `Progress`, then `Loaded` or `LoadFailed`. The room builds the tokenizer
//! and sends `Begin`. Each `Generate` is then answered with `Event`s up to a last one. `Stop` ends
//! whatever is under way, and so does `Load`.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::time::Duration;

use futures::future::{Either, select};
use futures::stream::Peekable;
use futures::{FutureExt, Stream, StreamExt};
use pooled_generate::{Generator, Job, Listener, Ring, Vocabulary};
use pooled_protocol::event::Event;
use pooled_protocol::model::TextAssets;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::Problem;
use pooled_protocol::view::{ModelView, Progress};
use serde::{Deserialize, Serialize};
use web_time::Instant;

use crate::loading::{self, Loaded, Machine};

/// Each report of progress goes to every member.
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// `load` numbers the loads, so that a late report of an earlier one is known.
    Load {
        load: u32,
        options: ModelOptions,
    },
    Begin(Vocabulary),
    Generate(Box<Job>),
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Load {
        load: u32,
        news: LoadNews,
    },
    Event(Event),
    /// The runner is gone, and owes nothing more.
    Crashed(Problem),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum LoadNews {
    Progress(Progress),
    Loaded { view: ModelView, context: u32, text: Box<TextAssets> },
    Failed(Problem),
}

/// Obeys `orders` until they end.
pub async fn serve(
    machine: &impl Machine,
    orders: impl Stream<Item = Order>,
    report: impl Fn(Report),
) {
    let mut runner = Runner { machine, orders: pin!(orders.peekable()), report };
    let (mut loaded, mut generator, mut speculate) = (None, None, Default::default());
    while let Some(order) = runner.orders.next().await {
        match order {
            Order::Load { load, options } => {
                // The old model's memory is needed for the new one.
                drop((loaded.take(), generator.take()));
                loaded = runner.load(load, &options).await;
                speculate = options.speculate;
            }
            Order::Begin(vocabulary) => {
                generator = loaded.take().map(|(stage, context)| {
                    let ring = Ring::new(vec![machine.stage(stage, vocabulary.clone())]);
                    Generator::new(ring, vocabulary, context, speculate)
                });
            }
            Order::Generate(job) => {
                let generator = generator.as_mut().expect("the room begins before it generates");
                generator.generate(*job, &mut runner).await;
            }
            Order::Stop => {}
        }
    }
}

struct Runner<'a, M, O: Stream, R> {
    machine: &'a M,
    orders: Pin<&'a mut Peekable<O>>,
    report: R,
}

impl<M: Machine, O: Stream<Item = Order>, R: Fn(Report)> Runner<'_, M, O, R> {
    async fn load(
        &mut self,
        load: u32,
        options: &ModelOptions,
    ) -> Option<(pooled_engine::LoadedStage, u32)> {
        let tell = |news| (self.report)(Report::Load { load, news });
        let progress = throttled(|progress| tell(LoadNews::Progress(progress)));
        let loading = pin!(loading::load(self.machine, options, &progress));
        let Either::Right((result, _)) = select(self.orders.as_mut().peek(), loading).await else {
            return None;
        };
        let Loaded { stage, context, text, view } =
            result.map_err(|problem| tell(LoadNews::Failed(problem))).ok()?;
        tell(LoadNews::Loaded { view, context, text: Box::new(text) });
        Some((stage, context))
    }
}

impl<M: Machine, O: Stream<Item = Order>, R: Fn(Report)> Listener for Runner<'_, M, O, R> {
    fn emit(&mut self, event: Event) {
        (self.report)(Report::Event(event));
    }

    /// Any order ends a generation, as does the room's end.
    async fn is_cancelled(&mut self) -> bool {
        self.machine.breathe().await;
        self.orders.as_mut().peek().now_or_never().is_some()
    }
}

/// Passes on the start of each phase, its end, and little in between.
pub fn throttled(report: impl Fn(Progress)) -> impl Fn(Progress) {
    let last = Cell::new(None::<(Instant, Progress)>);
    move |now| {
        let is_news = last.get().is_none_or(|(at, before)| {
            let ends = now.done == now.total && now != before;
            ends || now.phase != before.phase || at.elapsed() >= PROGRESS_EVERY
        });
        if is_news {
            last.set(Some((Instant::now(), now)));
            report(now);
        }
    }
}
