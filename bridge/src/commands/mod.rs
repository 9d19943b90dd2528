//! One module for each command, and the parts that two of them share.

pub mod bench;
mod bridge;
pub mod cache;
pub mod host;
pub mod join;
pub mod keys;
pub mod pull;
pub mod relay;
pub mod serve;
mod sharing;
pub mod up;
mod upstream;

use std::time::Duration;

use pooled_protocol::problem::{Code, Problem};

/// How long `serve` and `join` look for a room that they have never reached.
pub const FINDING_THE_ROOM: Duration = Duration::from_secs(15);

pub fn room_is_silent() -> Problem {
    Problem::new(Code::NoRoom, "The room does not answer: ask the host to open it.")
}

/// Tells two apart, and reveals nothing of the machine.
fn made_up_name(command: &str) -> String {
    let letters = pooled_protocol::random::<4>().map(|byte| char::from(b'a' + byte % 26));
    format!("{command} {}", String::from_iter(letters))
}
