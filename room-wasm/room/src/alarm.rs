//! The timer of a loop whose deadline moves with every input.

use futures::FutureExt;
use futures::future::{FusedFuture, LocalBoxFuture};
use pooled_protocol::Millis;
use pooled_protocol::link::Network;

pub struct Alarm<'a, N> {
    network: &'a N,
    set: Option<(Millis, LocalBoxFuture<'a, ()>)>,
}

impl<'a, N: Network> Alarm<'a, N> {
    pub fn new(network: &'a N) -> Self {
        Self { network, set: None }
    }

    /// It may ring early, since it is set anew only for a deadline that is sooner.
    pub fn ring_at(&mut self, deadline: Option<Millis>) -> impl FusedFuture<Output = ()> + Unpin {
        if let Some(at) = deadline.filter(|&at| self.set.as_ref().is_none_or(|set| at < set.0)) {
            let sleep = self.network.sleep(at.saturating_sub(self.network.now()));
            self.set = Some((at, sleep.boxed_local()));
        }
        std::future::poll_fn(|context| {
            let Some((_, sleep)) = &mut self.set else { return std::task::Poll::Pending };
            sleep.poll_unpin(context).map(|()| self.set = None)
        })
        .fuse()
    }
}
