//! A model's Markdown as HTML that is safe to put in the page.
//!
//! Raw HTML shows as text, a link leads only to the web or to mail, and an image becomes a link.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

/// One piece of HTML for each top-level block, so that a growing answer replaces only its last.
pub fn blocks(text: &str) -> Vec<String> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut links = Links::default();
    let events = Parser::new_ext(text, options).map(tame).filter_map(|event| links.admit(event));
    let (mut blocks, mut block, mut depth) = (Vec::new(), Vec::new(), 0);
    for event in events {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        block.push(event);
        if depth == 0 {
            blocks.push(html(block.drain(..)));
        }
    }
    blocks
}

fn html<'a>(events: impl Iterator<Item = Event<'a>>) -> String {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    // Text has its `<` escaped, so these match only real tags. Following a link in a host's own
    // tab would end the room, and the content security policy forbids `style`.
    html.replace("<a href=", r#"<a target="_blank" rel="noopener noreferrer" href="#)
        .replace(r#"<th style="text-align: "#, r#"<th class=""#)
        .replace(r#"<td style="text-align: "#, r#"<td class=""#)
}

fn tame(event: Event) -> Event {
    match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        // Without its language, which would become a class of the model's choosing.
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Heading { level, id, classes, attrs }) => {
            Event::Start(Tag::Heading { level: demote(level), id, classes, attrs })
        }
        Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(demote(level))),
        Event::Start(Tag::Image { link_type, dest_url, title, id }) => {
            Event::Start(Tag::Link { link_type, dest_url, title, id })
        }
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        // In a chat, a new line is meant as one.
        Event::SoftBreak => Event::HardBreak,
        other => other,
    }
}

/// The first two levels belong to the page's own outline.
fn demote(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
}

/// Strips a link down to its text when it is unsafe or inside another.
#[derive(Default)]
struct Links {
    /// For each open link, whether it was kept.
    open: Vec<bool>,
}

impl Links {
    fn admit<'a>(&mut self, event: Event<'a>) -> Option<Event<'a>> {
        let kept = match &event {
            Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                let safe = *link_type == LinkType::Email || has_safe_scheme(dest_url);
                let kept = safe && self.open.is_empty();
                self.open.push(kept);
                kept
            }
            Event::End(TagEnd::Link) => self.open.pop() == Some(true),
            _ => true,
        };
        kept.then_some(event)
    }
}

fn has_safe_scheme(url: &str) -> bool {
    let opens_with = |scheme: &str| {
        url.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    ["https://", "http://", "mailto:"].into_iter().any(opens_with)
}
