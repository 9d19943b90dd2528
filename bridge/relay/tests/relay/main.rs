//! The real router behind real websockets, over in-memory pipes so that the clock can be paused.

mod caps;
mod flow;
mod harness;
mod metrics;
mod proxies;
mod rooms;
