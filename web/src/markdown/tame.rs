//! Takes from Markdown all that could run, load or mislead.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, LinkType, Tag, TagEnd};

pub fn event(event: Event) -> Event {
    match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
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

/// A link with no text, as from an image with none, shows its address.
pub fn missing_label<'a>(last: Option<&Event<'a>>, next: &Event) -> Option<Event<'a>> {
    match (last?, next) {
        (Event::Start(Tag::Link { dest_url, .. }), Event::End(TagEnd::Link)) => {
            Some(Event::Text(dest_url.clone()))
        }
        _ => None,
    }
}

/// The first two levels belong to the page's own outline.
fn demote(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
}

/// Strips a link down to its text when it is unsafe or inside another.
#[derive(Default)]
pub struct Links {
    /// For each open link, whether it was kept.
    open: Vec<bool>,
}

impl Links {
    pub fn admit<'a>(&mut self, event: Event<'a>) -> Option<Event<'a>> {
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
