//! What the host does for the ring beside generating: it loads its own layers, and shares the files.

use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::future::join3;
use futures::lock::Mutex;
use futures::{Stream, StreamExt};
use pooled_engine::{LoadedStage, Source};
use pooled_protocol::pool::{Assignment, DeviceId, PeerFrame};
use pooled_protocol::weights::Manifest;

use super::ring::{News, Ring};
use super::{Report, RingOrder};
use crate::layers::{self, Layers};
use crate::loading::Machine;
use crate::weights;

pub struct Session<'a, F, R> {
    files: &'a F,
    manifest: Manifest,
    layers: Layers,
    /// Empty while it loads.
    stage: Mutex<Option<LoadedStage>>,
    report: &'a R,
}

impl<'a, F: Source, R: Fn(Report)> Session<'a, F, R> {
    pub fn new(
        files: &'a F,
        manifest: Manifest,
        (layers, stage): (Layers, Option<LoadedStage>),
        report: &'a R,
    ) -> Self {
        Self { files, manifest, layers, stage: Mutex::new(stage), report }
    }

    /// The ring for the generator, and the work that must go on beside it.
    pub fn start<'s, M: Machine>(
        &'s self,
        machine: &'s M,
        orders: impl Stream<Item = RingOrder>,
    ) -> (Ring<'s, M, R>, impl Future<Output = ()>) {
        let ((news, heard), (assign, assignments), (ask, asked)) =
            (unbounded(), unbounded(), unbounded());
        let sorting = orders.for_each(move |order| {
            match order {
                RingOrder::Assign(assignment) => _ = assign.unbounded_send(assignment),
                RingOrder::Weights(from, frame) => _ = ask.unbounded_send((from, frame)),
                RingOrder::Open { epoch, shape, lenders } => {
                    _ = news.unbounded_send(News::Open { epoch, shape, lenders })
                }
                RingOrder::Break => _ = news.unbounded_send(News::Break),
                RingOrder::Lap(lap) => _ = news.unbounded_send(News::Lap(lap)),
            }
            std::future::ready(())
        });
        let send = |to, frame| (self.report)(Report::Frame(to, PeerFrame::Weights(frame)));
        let sharing = weights::share(self.files, &self.manifest, asked, send);
        let keeping = async { _ = join3(sorting, self.hold_layers(assignments), sharing).await };
        (Ring::new(machine, &self.stage, heard, self.report), keeping)
    }

    async fn hold_layers(&self, assignments: UnboundedReceiver<Box<Assignment>>) {
        let tell = |frame| (self.report)(Report::Frame(DeviceId::HOST, frame));
        layers::follow_latest(assignments, async |assignment| {
            let held = self.stage.lock().await.take();
            let loaded = self.layers.take_seat(self.files, held, &assignment, &tell).await;
            *self.stage.lock().await = loaded;
        })
        .await;
    }
}
