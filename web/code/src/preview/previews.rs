//! A project's previews.

use leptos::prelude::*;

use super::{Ports, Served};
use crate::files::Files;

/// An `Err` is a message for the model.
#[derive(Clone, Copy)]
pub struct Previews;

#[allow(unused_variables)]
impl Previews {
    /// It lives as long as the current reactive owner.
    pub fn new() -> Self { Self }
    /// Turns to another project, and runs the first of its ports.
    pub fn open(self, files: &Files, ports: Ports) {}
    /// Reactive; to be kept with the project.
    pub fn ports(self) -> Ports { Ports::new() }
    /// After any write, undo or hand edit. A new revision follows 250 ms after the last.
    pub fn changed(self, files: &Files) {}
    pub async fn serve(self, files: &Files, folder: &str, port: u16) -> Result<Served, String> { todo!() }
    /// The tool's whole result, with the next cursor. It waits for a revision that is on its way.
    pub async fn logs(self, since: u64) -> Result<String, String> { todo!() }
    /// The errors of the newest revision once it has settled; `None` while nothing is served.
    pub async fn errors(self) -> Option<Vec<String>> { None }
    /// What the module prints; an `Err` if it throws or takes too long.
    pub async fn run_js(self, files: &Files, code: &str) -> Result<String, String> { todo!() }
}

/// Fills its parent. Mount it once, and hide it with CSS: the app keeps running.
#[component]
#[allow(unused_variables)]
pub fn PreviewPane(previews: Previews, #[prop(optional, into)] on_send: Option<Callback<String>>) -> impl IntoView {}
