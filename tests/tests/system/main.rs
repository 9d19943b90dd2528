//! The real binary, in a real browser, with real clients.

mod access;
mod answers;
mod bench;
mod cache;
mod downloads;
mod mistakes;
mod page_port;
mod parts;
mod picker;
mod sdks;
mod shaders;
mod tabs;
mod terminal;
mod workers;
