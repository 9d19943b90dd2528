//! The real binary, in a real browser, with real clients.

mod access;
mod answers;
mod bench;
mod cache;
mod chat;
mod code_mode;
mod direct;
mod downloads;
mod hosting;
mod lending_tabs;
mod llama;
mod mistakes;
#[cfg(target_os = "linux")]
mod networks;
mod page_port;
mod parts;
mod picker;
mod plans;
mod pool;
mod previews;
mod relays;
mod sdks;
mod shaders;
mod tabs;
mod terminal;
mod upstream;
mod weights;
mod workers;
