//! One module for each command, and the parts that two of them share.

pub mod bench;
mod bridge;
pub mod cache;
pub mod host;
pub mod pull;
pub mod relay;
pub mod serve;
mod sharing;
pub mod up;
