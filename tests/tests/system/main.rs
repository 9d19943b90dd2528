//! The real binary, in a real browser, with real clients.

mod access;
mod answers;
mod bench;
mod downloads;
mod mistakes;
mod page_port;
mod sdks;
mod shaders;
mod tabs;
mod terminal;
