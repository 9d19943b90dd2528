//! Small helpers for ids, times, JSON and text that reaches a terminal.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::SystemTime;

use serde_json::Value;

/// Clients and the host word some of the warnings, so the memory of warnings needs an end.
const MAX_WARNINGS: usize = 1_024;
/// More than any honest name or message from the host.
pub const MAX_HOST_CHARS: usize = 500;

pub fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(pooled_protocol::random::<12>()))
}

pub fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// Leaves out an object's figures that are not known.
pub fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
    object
}

/// The start of someone else's text, without the characters that could steer a terminal.
pub fn printable(text: &str, most: usize) -> String {
    text.chars().filter(|c| !c.is_control()).take(most).collect()
}

/// Agents send their whole history with every turn, and would otherwise fill the log.
pub fn warn_once(warning: &str) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock().unwrap();
    if given.len() < MAX_WARNINGS && given.insert(warning.into()) {
        tracing::warn!("{warning}");
    }
}
