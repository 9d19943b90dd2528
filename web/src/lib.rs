//! The page. It draws the room's state and sends intents, and holds none of the room's rules.
//!
//! The public modules are plain data and text, and are tested natively. `ui` draws them, and
//! `browser` is all that they need of the platform. `bin` has the two bundles.

pub mod agents;
pub mod chat;
pub mod draft;
pub mod export;
pub mod fit;
pub mod loan;
pub mod markdown;
pub mod pace;
pub mod picked;
pub mod pool;
pub mod qr;
pub mod query;
pub mod report;
pub mod saved;
pub mod session;
pub mod wording;

#[cfg(target_arch = "wasm32")]
mod browser;
#[cfg(target_arch = "wasm32")]
pub mod ui;
