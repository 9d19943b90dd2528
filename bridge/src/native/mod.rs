//! What the room needs of a native machine.

mod cache;
mod direct;
mod files;
mod http;
mod lender;
mod lent;
mod machine;
mod network;
mod room;
mod supplies;
mod upstream;

pub use cache::HubCache;
pub use direct::direct_channel;
pub use files::LocalFiles;
pub use http::hub_endpoint;
pub use lender::NativeLender;
pub use lent::LentFolder;
pub use machine::{Computer, inspect, repaired, total_memory};
pub use network::TokioNetwork;
pub use room::{Generator, NativeRoom};

/// Runs a future that may block, and need not be `Send`, on a thread of its own. The result is
/// `None` if it panics.
pub fn on_thread<F: Future<Output: Send + 'static>>(
    name: &str,
    make: impl FnOnce() -> F + Send + 'static,
) -> futures::future::BoxFuture<'static, Option<F::Output>> {
    let runtime = tokio::runtime::Handle::current();
    let (done, outcome) = tokio::sync::oneshot::channel();
    let work = move || _ = done.send(runtime.block_on(async { make().await }));
    std::thread::Builder::new().name(name.into()).spawn(work).expect("the system has a thread");
    Box::pin(async { outcome.await.ok() })
}
