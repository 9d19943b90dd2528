//! Code mode: an agent that builds static web apps on the room's model. The page loads it when its
//! tab is first opened.
//!
//! `ui` draws it and reaches the browser. The other modules are tested natively.

pub mod agent;
pub mod archive;
pub mod diff;
pub mod files;
pub mod history;
pub mod paths;
pub mod preview;
pub mod project;
pub mod saved;
pub mod sharing;
pub mod templates;
pub mod text;
pub mod timeline;
pub mod tools;
pub mod typed;

#[cfg(target_arch = "wasm32")]
pub mod ui;
