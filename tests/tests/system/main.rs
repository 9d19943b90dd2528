//! The real binary, in a real browser, with real clients.

mod access;
mod answers;
mod bench;
mod cache;
mod direct;
mod downloads;
mod lending_tabs;
mod mistakes;
#[cfg(target_os = "linux")]
mod networks;
mod page_port;
mod parts;
mod picker;
mod pool;
mod sdks;
mod shaders;
mod tabs;
mod terminal;
mod weights;
mod workers;
