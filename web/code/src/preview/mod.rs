//! Previews: a folder of a project, running in a sandbox that has no network.

pub mod bundle;
pub mod console;
pub mod folder;
#[cfg(target_arch = "wasm32")]
mod pane;
#[cfg(target_arch = "wasm32")]
mod previews;
pub mod pulse;
#[cfg(target_arch = "wasm32")]
mod sandbox;
#[cfg(target_arch = "wasm32")]
mod snippet;
#[cfg(target_arch = "wasm32")]
mod stage;

pub use folder::{Folder, Unservable};
#[cfg(target_arch = "wasm32")]
pub use {pane::PreviewPane, previews::Previews};

pub const DEFAULT_PORT: u16 = 5173;

/// The folder that each virtual port serves; "" is the project's root.
pub type Ports = std::collections::BTreeMap<u16, String>;

/// What `serve` found.
pub struct Served {
    /// For the model, with at most 8 errors.
    pub report: String,
    /// Each as `js/game.js:12: message`. None means a clean preview.
    pub errors: Vec<String>,
}
