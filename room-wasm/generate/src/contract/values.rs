//! Which values of a normal schema are strings, since XML writes those raw.

use serde_json::Value;

use super::normal::{TYPES, list};
use super::patterns;
use crate::lark::{literal, regex};

/// The values of a schema, as far as writing them goes.
pub struct Values {
    pub strings: Strings,
    /// A bit for each of [`TYPES`] but the first.
    pub other_types: u8,
}

pub enum Strings {
    None,
    Listed(Vec<String>),
    /// Those of a Lark terminal.
    Some(String),
    All,
}

impl Values {
    pub const NONE: Self = Self { strings: Strings::None, other_types: 0 };

    /// By the schema's own keywords.
    pub fn new(schema: &Value) -> Self {
        let types = allowed_types(schema);
        let strings = if types & 1 == 0 { Strings::None } else { Strings::All };
        let mut values = Self { strings, other_types: types & !1 };
        let (least, most) = (schema["minLength"].as_u64(), schema["maxLength"].as_u64());
        let length = least.or(most).map(|_| {
            let most = most.map(|most| most.to_string()).unwrap_or_default();
            format!("(?s:.{{{},{most}}})", least.unwrap_or(0))
        });
        let pattern = schema["pattern"].as_str().and_then(patterns::containing);
        let format = schema["format"].as_str().and_then(patterns::format);
        for pattern in [length, pattern, format].into_iter().flatten() {
            values = values.and(Self { strings: Strings::Some(regex(&pattern)), other_types: !0 });
        }
        let constant = schema.get("const").map(std::slice::from_ref);
        for listed in constant.into_iter().chain(schema.get("enum").map(list)) {
            values = values.and(Self::listed(listed));
        }
        values
    }

    pub fn may_be_object(&self) -> bool {
        self.other_types & type_bits("object") != 0
    }

    fn listed(values: &[Value]) -> Self {
        let strings: Vec<_> = values.iter().filter_map(Value::as_str).map(String::from).collect();
        let type_of = |value: &Value| match value {
            Value::String(_) => 0,
            Value::Null => type_bits("null"),
            Value::Bool(_) => type_bits("boolean"),
            Value::Number(_) => type_bits("number"),
            Value::Array(_) => type_bits("array"),
            Value::Object(_) => type_bits("object"),
        };
        Self {
            other_types: values.iter().fold(0, |types, value| types | type_of(value)),
            strings: match strings.is_empty() {
                true => Strings::None,
                false => Strings::Listed(strings),
            },
        }
    }

    pub fn and(self, other: Self) -> Self {
        let strings = match (self.strings, other.strings) {
            (Strings::None, _) | (_, Strings::None) => Strings::None,
            (Strings::All, strings) | (strings, Strings::All) => strings,
            (a, b) => Strings::Some(format!("({}) & ({})", a.terminal(), b.terminal())),
        };
        Self { strings, other_types: self.other_types & other.other_types }
    }

    pub fn or(self, other: Self) -> Self {
        let strings = match (self.strings, other.strings) {
            (Strings::All, _) | (_, Strings::All) => Strings::All,
            (Strings::None, strings) | (strings, Strings::None) => strings,
            (Strings::Listed(mut a), Strings::Listed(b)) => {
                a.extend(b);
                Strings::Listed(a)
            }
            (a, b) => Strings::Some(format!("{} | {}", a.terminal(), b.terminal())),
        };
        Self { strings, other_types: self.other_types | other.other_types }
    }
}

impl Strings {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Listed(strings) => strings.iter().map(|text| text.len() + 1).sum(),
            Self::Some(terminal) => terminal.len(),
            Self::None | Self::All => 0,
        }
    }

    fn terminal(self) -> String {
        match self {
            Self::None => regex("[a&&b]"),
            Self::Listed(strings) => {
                strings.iter().map(|text| literal(text)).collect::<Vec<_>>().join(" | ")
            }
            Self::Some(terminal) => terminal,
            Self::All => regex("(?s:.*)"),
        }
    }
}

fn allowed_types(schema: &Value) -> u8 {
    match schema.get("type") {
        _ if schema == false => 0,
        None => !0,
        Some(Value::String(name)) => type_bits(name),
        Some(names) => {
            list(names).iter().filter_map(Value::as_str).fold(0, |b, n| b | type_bits(n))
        }
    }
}

fn type_bits(name: &str) -> u8 {
    let name = if name == "integer" { "number" } else { name };
    TYPES.iter().position(|known| *known == name).map_or(0, |index| 1 << index)
}
