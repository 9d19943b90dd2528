//! The terminal as a host's or a lender's page.

mod host;
mod keys;
mod lender;
mod pool;

use pooled_protocol::view::DeviceView;
use serde_json::json;

pub use self::host::HostScreen;
pub use self::lender::LenderScreen;
use crate::console::Console;

/// About whom to trust, which `--quiet` does not silence.
pub fn warn(console: &Console, message: &str) {
    console.conclude(json!({"event": "warning", "message": message}), message);
}

pub fn gigabytes(bytes: u64) -> String {
    format!("{:.2} GB", bytes as f64 / 1e9)
}

/// Counted from 1.
fn layers(device: &DeviceView) -> String {
    match device.layers.len() {
        0 => "no layers".into(),
        1 => format!("layer {}", device.layers.end),
        _ => format!("layers {}–{}", device.layers.start + 1, device.layers.end),
    }
}
