//! A page's scripts, styles and media.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use serde::Deserialize;

use super::source::{Source, scheme};
use super::{Bundle, css};

/// Each costs the sandbox a file. Further ones stay inline, where their errors have no line.
const MAX_INLINE_SCRIPTS: usize = 64;
/// Each import is compared with all of them.
const MAX_ALIASES: usize = 64;
const MAX_ALIAS_BYTES: usize = 1_024;
const MEDIA: [&str; 7] = ["script", "img", "audio", "video", "source", "track", "input"];

#[derive(Default)]
struct Tag {
    name: String,
    attributes: Vec<(String, String)>,
    is_self_closing: bool,
    range: Range<usize>,
    /// Where the first end tag after it starts, which is a script's or a style's own.
    content_end: Option<usize>,
}

#[derive(Deserialize)]
struct ImportMap {
    imports: BTreeMap<String, String>,
}

pub fn rewrite(source: &mut Source, bundle: &mut Bundle) {
    let mut scripts = 0;
    for mut tag in tags(source.text) {
        let content = tag.range.end..tag.content_end.unwrap_or(source.text.len());
        let text = &source.text[content.clone()];
        source.cut(tag.range.clone());
        match (tag.name.as_str(), tag.word("type").as_str()) {
            _ if tag.is_useless() => {}
            ("iframe" | "embed" | "object", _) => {
                source.report(&format!("A preview cannot show an <{}>.", tag.name));
                source.write(&format!("<{}>", tag.name));
            }
            ("style", _) => {
                tag.write(source);
                source.write_nested(text, css::rewrite, str::to_owned);
                source.cut(content);
            }
            ("script", "importmap") => {
                add_aliases(source, text, bundle);
                source.write("<script type=text/plain>");
            }
            ("script", kind @ ("" | "module" | "text/javascript" | "application/javascript"))
                if tag.value("src").is_none() && scripts < MAX_INLINE_SCRIPTS =>
            {
                // As a file of its own, with the page's line numbers, its errors can be placed.
                let key = format!("{}:{scripts}", source.path);
                bundle.add_script(&key, source.line(), text, source.files);
                scripts += 1;
                tag.attributes
                    .retain(|(name, _)| kind == "module" || name != "defer" && name != "async");
                tag.write_start(source);
                source.write(" src=\"");
                source.write_address(&key);
                source.write("\">");
                source.cut(content);
            }
            _ => tag.write(source),
        }
    }
}

fn add_aliases(source: &mut Source, json: &str, bundle: &mut Bundle) {
    let Ok(ImportMap { imports }) = serde_json::from_str(json) else {
        return source.report("The import map is not JSON with an object of \"imports\".");
    };
    let folder = source.path.rsplit_once('/').map_or("", |(folder, _)| folder);
    for (name, address) in imports {
        if bundle.aliases.len() == MAX_ALIASES || address.len() > MAX_ALIAS_BYTES {
            return source.report("The import map is too large for a preview.");
        }
        let is_relative = scheme(&address).is_none() && !address.starts_with('/');
        let address = match folder {
            _ if !is_relative => address,
            "" => format!("/{address}"),
            _ => format!("/{folder}/{address}"),
        };
        bundle.aliases.insert(name, address);
    }
}

impl Tag {
    fn value(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    fn word(&self, name: &str) -> String {
        self.value(name).unwrap_or_default().trim().to_ascii_lowercase()
    }

    /// Hints and icons are for a network, and a page's own policy knows nothing of `blob:`.
    fn is_useless(&self) -> bool {
        match self.name.as_str() {
            "base" => true,
            "link" => !self.word("rel").split_whitespace().any(|rel| rel == "stylesheet"),
            "meta" => self.word("http-equiv") == "content-security-policy",
            _ => false,
        }
    }

    fn write(&self, source: &mut Source) {
        self.write_start(source);
        source.write(if self.is_self_closing { "/>" } else { ">" });
    }

    fn write_start(&self, source: &mut Source) {
        source.write(&format!("<{}", self.name));
        for (name, value) in self.attributes.iter().filter(|(name, _)| name != "integrity") {
            source.write(&format!(" {name}=\""));
            match (self.name.as_str(), name.as_str()) {
                (_, "style") => source.write_nested(value, css::rewrite, escape),
                (_, "srcset") if !value.contains("data:") => write_candidates(source, value),
                ("link", "rel") => source.write("stylesheet"),
                ("link" | "image" | "use", "href" | "xlink:href") | ("video", "poster") => {
                    write_reference(source, value);
                }
                (tag, "src") if MEDIA.contains(&tag) => write_reference(source, value),
                _ => source.write(&escape(value)),
            }
            source.write("\"");
        }
    }
}

fn write_reference(source: &mut Source, reference: &str) {
    if !source.write_reference(reference) {
        source.write(&escape(reference));
    }
}

/// Such as `small.png 1x, large.png 2x`.
fn write_candidates(source: &mut Source, list: &str) {
    for candidate in list.split(',').map(str::trim) {
        let (reference, size) =
            candidate.split_once(char::is_whitespace).unwrap_or((candidate, ""));
        write_reference(source, reference);
        source.write(&format!(" {},", escape(size)));
    }
}

fn escape(value: &str) -> String {
    value.replace('&', "&amp;").replace('"', "&quot;")
}

/// The start tags that are whole.
fn tags(html: &str) -> Vec<Tag> {
    let (mut tags, mut open) = (Vec::<Tag>::new(), None::<Tag>);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, span: Span<usize>| {
        match (event, &mut open) {
            (CallbackEvent::OpenStartTag { name }, _) => {
                open =
                    Some(Tag { name: text(name), range: span.start..span.end, ..Tag::default() });
            }
            (CallbackEvent::AttributeName { name }, Some(tag)) => {
                tag.attributes.push((text(name), String::new()));
            }
            (CallbackEvent::AttributeValue { value }, Some(tag)) => {
                tag.attributes.last_mut()?.1 = text(value);
            }
            (CallbackEvent::CloseStartTag { self_closing }, Some(tag)) => {
                (tag.is_self_closing, tag.range.end) = (self_closing, span.end);
                tags.extend(open.take());
            }
            (CallbackEvent::EndTag { .. }, _) => {
                tags.last_mut()?.content_end.get_or_insert(span.start);
            }
            _ => {}
        }
        None::<Infallible>
    });
    emitter.naively_switch_states(true);
    let Ok(()) = Tokenizer::new_with_emitter(html, emitter).finish();
    tags
}
