//! A model's Markdown as HTML that is safe to put in the page.
//!
//! Raw HTML shows as text, a link leads only to the web or to mail, and an image becomes a link.

mod growing;
mod highlight;
mod languages;
mod tame;

pub use growing::{Growing, Patch};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// The longest name of a language that is shown over its code.
const LABEL_CHARS: usize = 24;

/// A top-level block. One that can be long comes in parts, so that only the last is drawn again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Block {
    pub shell: String,
    /// They go into the shell's first match of [`Block::CONTAINER`].
    pub parts: Vec<String>,
}

impl Block {
    pub const CONTAINER: &str = "code, ol, ul";

    pub fn html(&self) -> String {
        let (open, close) =
            self.shell.split_at(self.shell.rfind(CODE_END).or(self.shell.rfind("</")).unwrap_or(0));
        [open, &self.parts.concat(), close].concat()
    }
}

/// All of a text at once.
pub fn html(text: &str) -> String {
    blocks(text).iter().map(|(_, block)| block.html()).collect()
}

/// For the inside of a `pre`. A language that is not known gets no colours.
pub fn highlighted(code: &str, language: &str) -> String {
    highlight::parts(language, code).concat()
}

/// Appends `text` as the content of an element.
fn push_escaped(html: &mut String, text: &str) {
    for char in text.chars() {
        match char {
            '<' => html.push_str("&lt;"),
            '>' => html.push_str("&gt;"),
            '&' => html.push_str("&amp;"),
            char => html.push(char),
        }
    }
}

/// Each with the offset at which it starts.
fn blocks(text: &str) -> Vec<(usize, Block)> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut links = tame::Links::default();
    let events = Parser::new_ext(text, options).into_offset_iter();
    let (mut blocks, mut block, mut depth) = (Vec::new(), Vec::new(), 0);
    for (event, range) in events {
        let Some(event) = links.admit(tame::event(event)) else { continue };
        depth += step(&event);
        block.extend(tame::missing_label(block.last(), &event));
        block.push(event);
        if depth == 0 {
            blocks.push((range.start, top_level(&std::mem::take(&mut block))));
        }
    }
    blocks
}

fn step(event: &Event) -> i32 {
    match event {
        Event::Start(_) => 1,
        Event::End(_) => -1,
        _ => 0,
    }
}

fn top_level(events: &[Event]) -> Block {
    match events {
        [Event::Start(Tag::CodeBlock(kind)), lines @ .., _] => {
            let (head, parts) = code(kind, lines);
            Block { shell: head + CODE_END, parts }
        }
        [start @ Event::Start(Tag::List(_)), items @ .., end] => {
            let mut depth = 0;
            let items = items.split_inclusive(|event| {
                depth += step(event);
                depth == 0
            });
            Block {
                shell: render(&[start.clone(), end.clone()]),
                parts: items.map(render).collect(),
            }
        }
        _ => Block { shell: render(events), parts: Vec::new() },
    }
}

const CODE_END: &str = "</code></pre></div>";

/// The HTML before the lines, and the lines in parts.
fn code(kind: &CodeBlockKind, lines: &[Event]) -> (String, Vec<String>) {
    let info = if let CodeBlockKind::Fenced(info) = kind { &**info } else { "" };
    let language = info.split([' ', '\t', ',', ':', '{']).next().unwrap_or_default();
    let mut label = String::new();
    push_escaped(&mut label, &language.chars().take(LABEL_CHARS).collect::<String>());
    let head = format!(
        "<div class=\"fence\"><p><span>{label}</span><button type=\"button\" \
         class=\"quiet copy-code\">Copy</button></p>\
         <pre tabindex=\"0\"><code>"
    );
    let text = lines.iter().map(|line| if let Event::Text(text) = line { &**text } else { "" });
    (head, highlight::parts(language, &text.collect::<String>()))
}

fn render(mut events: &[Event]) -> String {
    let mut drawn = Vec::new();
    while let [event, rest @ ..] = events {
        events = rest;
        drawn.push(match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                let end = rest.iter().position(|it| *it == Event::End(TagEnd::CodeBlock));
                let (lines, after) = rest.split_at(end.expect("a block that starts also ends"));
                events = &after[1..];
                let (head, parts) = code(kind, lines);
                Event::Html((head + &parts.concat() + CODE_END).into())
            }
            event => event.clone(),
        });
    }
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, drawn.into_iter());
    // Text has its `<` escaped, so these match only real tags. Following a link in a host's own
    // tab would end the room, and the content security policy forbids `style`.
    [
        ("<a href=", r#"<a target="_blank" rel="noopener noreferrer" href="#),
        ("<table>", r#"<table tabindex="0">"#),
        (r#"<th style="text-align: "#, r#"<th class=""#),
        (r#"<td style="text-align: "#, r#"<td class=""#),
    ]
    .into_iter()
    .fold(html, |html, (tag, better)| html.replace(tag, better))
}
