//! Pools of real hosts, lenders and links, with a tiny model, in a world whose clock jumps.

pub mod clock;
mod dealing;
mod drafts;
mod failures;
mod lending;
mod net;
mod schedules;
mod world;
