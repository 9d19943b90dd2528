//! Keeps users' text from becoming markers, the control and user-defined tokens.
//!
//! A marker that overlaps a piece of users' text starts in it, ends in it, or contains it. So
//! before the template sees a piece, the characters that start or end any marker are swapped for
//! stand-ins, as is one character of a piece that fits inside a marker. However the template then
//! trims, joins or searches, it meets only its own markers. Once those are cut out of the rendered
//! prompt the stand-ins are swapped back, and the text between markers is tokenized as a whole.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// A byte's stand-in is the Braille pattern of its number. These 256 characters are printable,
/// caseless and no white space, so no filter of a template changes them.
const FIRST_STAND_IN: u32 = 0x2800;

/// What a template trims: Python's white space, which is Unicode's and four separators.
pub const SPACES: &str = " \t\n\u{b}\u{c}\r\u{1c}\u{1d}\u{1e}\u{1f}\u{85}\u{a0}\u{1680}\u{2000}\
    \u{2001}\u{2002}\u{2003}\u{2004}\u{2005}\u{2006}\u{2007}\u{2008}\u{2009}\u{200a}\u{2028}\
    \u{2029}\u{202f}\u{205f}\u{3000}";

pub struct Shield {
    /// The characters that start or end a marker, in order.
    edges: Vec<char>,
    /// Every marker, one a line.
    markers: String,
    longest: usize,
}

impl Shield {
    pub fn new<'a>(markers: impl Iterator<Item = &'a str>) -> Self {
        let markers: Vec<_> = markers.map(str::trim).collect();
        let ends = markers.iter().flat_map(|text| [text.chars().next(), text.chars().next_back()]);
        // Templates look for tags such as `</think>` even where those are no tokens.
        let edges: BTreeSet<_> = ends.flatten().chain(['<', '>']).collect();
        Self {
            edges: edges.into_iter().collect(),
            longest: markers.iter().map(|text| text.len()).max().unwrap_or(0),
            markers: markers.join("\n"),
        }
    }

    pub fn hide(&self, text: &str) -> String {
        let core = text.trim_matches(|c| SPACES.contains(c));
        let fits_inside = core.len() <= self.longest && self.markers.contains(core);
        let last = core.chars().next_back().filter(|_| fits_inside);
        let must_hide = |c| is_stand_in(c) || Some(c) == last || self.is_edge(c);
        let mut hidden = String::with_capacity(text.len());
        let mut copied = 0;
        for (at, character) in text.match_indices(must_hide) {
            hidden.push_str(&text[copied..at]);
            hidden.extend(character.bytes().map(stand_in));
            copied = at + character.len();
        }
        hidden + &text[copied..]
    }

    /// Hides every key and string. Escapes such as `\u003c` are decoded by now.
    pub fn hide_object(&self, object: Map<String, Value>) -> Map<String, Value> {
        object.into_iter().map(|(key, value)| (self.hide(&key), self.hide_value(value))).collect()
    }

    pub fn hide_value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.hide(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.hide_value(item)).collect(),
            Value::Object(object) => self.hide_object(object).into(),
            Value::Null | Value::Bool(_) | Value::Number(_) => value,
        }
    }

    fn is_edge(&self, character: char) -> bool {
        self.edges.binary_search(&character).is_ok()
    }
}

/// The inverse of [`Shield::hide`].
pub fn reveal(text: &str) -> Cow<'_, str> {
    let mut bytes = Vec::new();
    let mut copied = 0;
    for (at, character) in text.char_indices().filter(|&(_, c)| is_stand_in(c)) {
        bytes.extend(&text.as_bytes()[copied..at]);
        bytes.push((u32::from(character) - FIRST_STAND_IN) as u8);
        copied = at + character.len_utf8();
    }
    if copied == 0 {
        return text.into();
    }
    bytes.extend(&text.as_bytes()[copied..]);
    String::from_utf8_lossy(&bytes).into_owned().into()
}

pub fn is_stand_in(character: char) -> bool {
    u32::from(character) & !0xff == FIRST_STAND_IN
}

fn stand_in(byte: u8) -> char {
    char::from_u32(FIRST_STAND_IN + u32::from(byte)).expect("the Braille block has 256 characters")
}
