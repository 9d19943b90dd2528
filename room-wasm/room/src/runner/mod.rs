//! The host's side that runs the model.
//!
//! `Load` is answered with `Progress` and the `Text`, from which the room builds the tokenizer, then
//! `Opened` or `Failed`. The room sends `Begin`, and deals the layers by [`RingOrder`]s. Each
//! `Generate` is answered with `Event`s up to a last one. `Stop` ends a generation; `Load` and
//! `Unload` end whatever is under way.

mod messages;
mod ring;
mod session;

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::future::{Either, join, poll_fn, select};
use futures::stream::Peekable;
use futures::{FutureExt, Stream, StreamExt};
use pooled_generate::{Generator, Listener};
use pooled_protocol::event::Event;
use pooled_protocol::options::{ModelOptions, Speculate};
use pooled_protocol::pass::Stage;
use pooled_protocol::view::Progress;
use web_time::Instant;

pub use self::messages::{
    LoadNews, Opened, Order, Report, RingOrder, Timing, UpstreamOrder, UpstreamReport,
};
use self::session::Session;
use crate::loading::{self, Loaded, Machine};

/// Each report of progress goes to every member.
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

/// Obeys `orders` until they end.
pub async fn serve(
    machine: &impl Machine,
    orders: impl Stream<Item = Order>,
    report: impl Fn(Report),
) {
    // Orders about the ring must get through while a generation waits for it.
    let ((to_ring, mut ring_orders), (to_runner, others)) = (unbounded(), unbounded());
    let sorting = orders.for_each(move |order| {
        match order {
            Order::Ring(order) => _ = to_ring.unbounded_send(order),
            order => _ = to_runner.unbounded_send(order),
        }
        std::future::ready(())
    });
    let running = async {
        let mut runner = Runner { machine, orders: others.peekable(), report: &report };
        while let Some(order) = runner.orders.next().await {
            if let Order::Load { load, options, lent } = order {
                runner.run_model(load, &options, lent, &mut ring_orders).await;
            }
        }
    };
    join(sorting, running).await;
}

struct Runner<'a, M, R> {
    machine: &'a M,
    orders: Peekable<UnboundedReceiver<Order>>,
    report: &'a R,
}

impl<M: Machine, R: Fn(Report)> Runner<'_, M, R> {
    /// Returns, with the model's memory freed, when an order ends it.
    async fn run_model(
        &mut self,
        load: u32,
        options: &ModelOptions,
        lent: u64,
        ring_orders: &mut UnboundedReceiver<RingOrder>,
    ) {
        let report = self.report;
        let tell = |news| report(Report::Load { load, news });
        let progress = throttled(|progress| tell(LoadNews::Progress(progress)));
        let on_text = |text| tell(LoadNews::Text(Box::new(text)));
        let loading = pin!(loading::load(self.machine, options, lent, &progress, on_text));
        let Loaded { files, layers, stage, view, opened } =
            match select(Pin::new(&mut self.orders).peek(), loading).await {
                Either::Right((Ok(loaded), _)) => loaded,
                Either::Right((Err(problem), _)) => return tell(LoadNews::Failed(problem)),
                Either::Left(_) => return,
            };
        // Those are about the last model.
        while ring_orders.try_recv().is_ok() {}
        let context = opened.context;
        let session = Session::new(&files, opened.manifest.clone(), (layers, stage), report);
        tell(LoadNews::Opened { view, model: Box::new(opened) });
        let (ring, keeping) = session.start(self.machine, ring_orders);
        select(pin!(keeping), pin!(self.generate(ring, context, options.speculate))).await;
    }

    async fn generate(&mut self, ring: impl Stage, context: u32, speculate: Speculate) {
        let Some(Order::Begin(vocabulary)) = self.next_for_this_model().await else { return };
        let stage = self.machine.stage(ring, vocabulary.clone());
        let mut generator = Generator::new(stage, vocabulary, context, speculate);
        while let Some(order) = self.next_for_this_model().await {
            if let Order::Generate(job) = order {
                generator.generate(*job, self).await;
            }
        }
    }

    async fn next_for_this_model(&mut self) -> Option<Order> {
        let goes_on = |order: &Order| !matches!(order, Order::Load { .. } | Order::Unload);
        Pin::new(&mut self.orders).next_if(goes_on).await
    }
}

impl<M: Machine, R: Fn(Report)> Listener for Runner<'_, M, R> {
    fn emit(&mut self, event: Event) {
        (self.report)(Report::Event(event));
    }

    async fn is_cancelled(&mut self) -> bool {
        self.machine.breathe().await;
        yield_now().await;
        self.cancelled().now_or_never().is_some()
    }

    /// Any order ends a generation, as does the room's end.
    async fn cancelled(&mut self) {
        Pin::new(&mut self.orders).peek().await;
    }
}

/// Gives the futures beside this one their turn.
pub(crate) async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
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
