//! A runner that has another server generate.

use std::collections::HashMap;
use std::pin::pin;

use futures::future::{AbortHandle, LocalBoxFuture, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, Stream, StreamExt};
use pooled_protocol::event::Event;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{TurnId, UpstreamView};
use pooled_room::runner::{Order, UpstreamOrder, UpstreamReport};
use pooled_upstream::Upstream;

/// Ends when the orders do.
pub async fn serve(
    upstream: &Upstream,
    orders: impl Stream<Item = Order>,
    report: impl Fn(UpstreamReport),
) {
    let (report, view) = (&report, UpstreamView { parallel: upstream.parallel() });
    let mut watching = pin!(upstream.watch(|model| report(UpstreamReport::Model(view, model))));
    let mut orders = pin!(orders);
    // Each gives the turn that it has ended, if any.
    let mut work = FuturesUnordered::<LocalBoxFuture<Option<TurnId>>>::new();
    let mut running = HashMap::<TurnId, AbortHandle>::new();
    loop {
        let order = tokio::select! {
            biased;
            () = &mut watching => return,
            Some(ended) = work.next() => {
                ended.and_then(|turn| running.remove(&turn));
                continue;
            }
            order = orders.next() => order,
        };
        match order {
            Some(Order::Upstream(UpstreamOrder::Count { ticket, request })) => {
                work.push(Box::pin(async move {
                    let outcome = upstream.count(&request).await;
                    report(UpstreamReport::Counted { ticket, outcome });
                    None
                }));
            }
            Some(Order::Upstream(UpstreamOrder::Generate { turn, owner, request, is_patient })) => {
                let emit = move |event| report(UpstreamReport::Event(turn, event));
                let (answer, stop) = abortable(async move {
                    upstream.generate(owner, &request, is_patient, emit).await;
                });
                running.insert(turn, stop);
                work.push(Box::pin(answer.map(move |outcome| {
                    if outcome.is_err() {
                        emit(Event::Failed(Problem::new(Code::Stopped, "The answer was stopped.")));
                    }
                    Some(turn)
                })));
            }
            Some(Order::Upstream(UpstreamOrder::Stop(turn))) => {
                running.get(&turn).into_iter().for_each(AbortHandle::abort);
            }
            Some(_) => {}
            None => return,
        }
    }
}
