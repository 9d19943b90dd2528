//! Code mode: an agent that builds static web apps on the room's model. The page loads it when its
//! tab is first opened.

pub mod files;
pub mod archive;
pub mod preview;
pub mod sharing;
pub mod templates;
