//! A text whose references to other files are being replaced, from its start to its end.

use std::ops::Range;

use percent_encoding::percent_decode_str;

use super::Resource;
use crate::files::Files;
use crate::text;

/// Stands for what cannot be had. The sandbox knows that it has been reported.
pub const NOWHERE: &str = "project:/";
/// Of one file. The console could show no more.
const MAX_PROBLEMS: usize = 20;
/// How much longer a text may get. Short references to long paths could otherwise fill the memory.
const MAX_GROWTH: usize = 8;
const MAX_GROWTH_BYTES: usize = 4_096;

pub struct Source<'a> {
    pub path: &'a str,
    pub text: &'a str,
    pub files: &'a Files,
    /// The bytes of `text` that have been dealt with.
    done: usize,
    /// Where they end, from 1.
    line: usize,
    /// The bytes that may still be written; `None` once that was too few.
    room: Option<usize>,
    resource: Resource,
}

pub enum Target {
    /// It needs no file, as a `data:` address does not.
    Itself,
    File(String),
    Nowhere,
}

impl<'a> Source<'a> {
    pub fn new(path: &'a str, text: &'a str, files: &'a Files) -> Self {
        let resource = Resource { pieces: vec![String::new()], ..Resource::default() };
        let room = Some(MAX_GROWTH * text.len() + MAX_GROWTH_BYTES);
        Self { path, text, files, done: 0, line: 1, room, resource }
    }

    /// Keeps the text up to `range` and drops that in it, so that what is written next replaces it.
    pub fn cut(&mut self, range: Range<usize>) {
        let start = range.start.max(self.done);
        self.write(&self.text[self.done..start]);
        let end = range.end.max(start);
        self.line += self.text[self.done..end].matches('\n').count();
        self.done = end;
    }

    pub fn write(&mut self, text: &str) {
        if self.has_room_for(text) {
            self.resource.pieces.last_mut().expect("there is always one").push_str(text);
        }
    }

    pub fn write_address(&mut self, path: &str) {
        if self.has_room_for(path) {
            self.need(path);
            self.resource.pieces.extend([path.into(), String::new()]);
        }
    }

    /// Writes where `reference` leads, or returns false if it may stay as it is.
    pub fn write_reference(&mut self, reference: &str) -> bool {
        match self.resolve(reference) {
            Target::Itself => return false,
            Target::Nowhere => self.write(NOWHERE),
            Target::File(path) => {
                self.write_address(&path);
                let fragment = reference.find('#').map_or("", |start| &reference[start..]);
                self.write(&fragment.replace(['"', '\\', '\n'], ""));
            }
        }
        true
    }

    /// Writes a text of another language that stands within this one, on the line of the last cut.
    pub fn write_nested(
        &mut self,
        text: &str,
        rewrite: fn(&mut Source),
        escape: fn(&str) -> String,
    ) {
        let mut nested = Source::new(self.path, text, self.files).starting_at(self.line);
        rewrite(&mut nested);
        let Resource { pieces, problems, .. } = nested.finish();
        self.resource.problems.extend(problems);
        self.resource.problems.truncate(MAX_PROBLEMS);
        for (index, piece) in pieces.iter().enumerate() {
            if index % 2 == 0 { self.write(&escape(piece)) } else { self.write_address(piece) }
        }
    }

    pub fn need(&mut self, path: &str) {
        if self.room.is_some() {
            self.resource.needs.push(path.into());
        }
    }

    /// Reports what is missing.
    pub fn resolve(&mut self, reference: &str) -> Target {
        let reference = reference.trim();
        let shown = text::start(reference, 200);
        match scheme(reference).map(str::to_ascii_lowercase).as_deref() {
            Some("data" | "blob" | "about") => return Target::Itself,
            None if reference.is_empty() || reference.starts_with('#') => return Target::Itself,
            None if !reference.starts_with("//") => match join(self.path, reference) {
                path if self.files.contains_key(&path) => return Target::File(path),
                path => self.report(&format!("{} does not exist.", text::start(&path, 200))),
            },
            _ => self.report(&format!("{shown} cannot be loaded: a preview has no network.")),
        }
        Target::Nowhere
    }

    pub fn report(&mut self, problem: &str) {
        if self.resource.problems.len() < MAX_PROBLEMS {
            self.resource.problems.push(format!("{}:{}: {problem}", self.path, self.line));
        }
    }

    pub fn line(&self) -> usize {
        self.line
    }

    pub fn finish(mut self) -> Resource {
        self.write(&self.text[self.done..]);
        if self.room.is_none() {
            self.report("The file is cut short: it has too many references to long paths.");
        }
        self.resource
    }

    pub fn starting_at(self, line: usize) -> Self {
        Self { line, ..self }
    }

    fn has_room_for(&mut self, text: &str) -> bool {
        self.room = self.room.and_then(|room| room.checked_sub(text.len()));
        self.room.is_some()
    }
}

pub fn scheme(reference: &str) -> Option<&str> {
    let (scheme, _) = reference.split_once(':')?;
    scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)).then_some(scheme)
}

/// As a server of the folder would read `reference` in the file at `path`.
fn join(path: &str, reference: &str) -> String {
    let reference = reference.split(['?', '#']).next().unwrap_or_default().replace('\\', "/");
    let reference = percent_decode_str(&reference).decode_utf8_lossy();
    let mut names: Vec<_> = path.split('/').collect();
    names.truncate(if reference.starts_with('/') { 0 } else { names.len() - 1 });
    for name in reference.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            _ => names.push(name),
        }
    }
    names.join("/")
}
