//! Makes a folder into one script that needs no server.
//!
//! Only the sandbox can make the `blob:` addresses of the files, so pages and style sheets go there
//! in pieces with a path between each two. Modules may import each other in a cycle, so they name
//! each other as `project:/path`, which an import map leads to those addresses.

mod css;
mod html;
mod script;
mod source;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Serialize;
use source::Source;

use super::Folder;
use crate::files::Files;
use crate::paths;

/// What runs in the sandbox before the app does.
const RUNTIME: &str = concat!(
    include_str!("../frame/console.js"),
    include_str!("../frame/storage.js"),
    include_str!("../frame/files.js"),
    include_str!("../frame/start.js"),
);

/// The module of `run_js`. No file's path has a colon.
pub const SNIPPET: &str = "run_js:0";

#[derive(Debug, Default, Serialize)]
pub struct Bundle {
    /// By path. A page's inline scripts are `index.html:0` and so on.
    pub files: BTreeMap<String, Resource>,
    /// What the pages' own import maps call a file, such as `utils` for `js/utils.js`.
    aliases: BTreeMap<String, String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Resource {
    mime: &'static str,
    /// The file as it is, in Base64.
    data: String,
    /// Of a page, style sheet or script: text, a path, text and so on.
    pub pieces: Vec<String>,
    /// What an inline script is to be preceded by, to have its page's line numbers.
    pub blank_lines: usize,
    /// The files that are loaded with it.
    pub needs: Vec<String>,
    /// The console's errors once it is loaded.
    pub problems: Vec<String>,
}

impl Bundle {
    pub fn of(folder: &Folder) -> Self {
        let files = folder.files();
        let mut bundle = Self::default();
        // Pages come first, because scripts need their import maps.
        let (pages, others): (Vec<_>, Vec<_>) = files.keys().partition(|path| is_page(path));
        for path in pages.into_iter().chain(others) {
            let resource = bundle.prepare(path, files);
            let data = BASE64.encode(&files[path]);
            bundle.files.insert(path.clone(), Resource { mime: mime(path), data, ..resource });
        }
        bundle
    }

    pub fn with_snippet(folder: &Folder, code: &str) -> Self {
        let mut bundle = Self::of(folder);
        bundle.add_script(SNIPPET, 1, code, folder.files());
        bundle
    }

    /// The body of a function of the port to the page, which `sandbox.rs` ends with its `Launch`.
    pub fn script(&self) -> String {
        let json = serde_json::to_string(self).expect("its keys are strings");
        // An object literal would take a file named `__proto__` for its prototype.
        format!("{RUNTIME}\nconst bundle = JSON.parse({});\n", quoted(&json))
    }

    fn prepare(&mut self, path: &str, files: &Files) -> Resource {
        let rewrite: fn(&mut Source, &mut Self) = match mime(path) {
            "text/html" => html::rewrite,
            "text/css" => |source, _| css::rewrite(source),
            "text/javascript" => |source, bundle| script::rewrite(source, &bundle.aliases),
            _ => return Resource::default(),
        };
        let text = String::from_utf8_lossy(&files[path]);
        let mut source = Source::new(path, text.trim_start_matches('\u{feff}'), files);
        rewrite(&mut source, self);
        source.finish()
    }

    fn add_script(&mut self, key: &str, line: usize, code: &str, files: &Files) {
        let path = key.split(':').next().unwrap_or(key);
        let mut source = Source::new(path, code, files).starting_at(line);
        script::rewrite(&mut source, &self.aliases);
        self.files.insert(
            key.into(),
            Resource { mime: "text/javascript", blank_lines: line - 1, ..source.finish() },
        );
    }
}

pub(super) fn is_page(path: &str) -> bool {
    mime(path) == "text/html"
}

fn mime(path: &str) -> &'static str {
    match mime_guess::from_ext(paths::extension(path)).first_raw() {
        Some("application/javascript") => "text/javascript",
        known => known.unwrap_or("application/octet-stream"),
    }
}

/// As a string of JavaScript.
fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("a string is JSON")
}
