//! Keeps users' text from becoming control tokens. A server tokenizes the rendered prompt as a
//! whole, so the only way is to spell what looks like one differently: with an invisible character
//! after its first.

use std::borrow::Cow;

use regex_lite::{Regex, escape};
use serde_json::Value;

const WORD_JOINER: char = '\u{2060}';

/// No server lists its model's control tokens. These are the spellings of the common families.
const SPELLINGS: [&str; 4] = [
    r"<[|｜][^\s<>]{1,40}>",
    r"<\w{1,20}\|>",
    r"<(?:/?think|/?tool_call|/?tool_response|start_of_turn|end_of_turn|bos|eos)>",
    r"\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|THINK)\]",
];

pub struct Shield(Regex);

impl Shield {
    /// `reported` are the control tokens that the server has named.
    pub fn new<'a>(reported: impl Iterator<Item = &'a str>) -> Self {
        let reported = reported.filter(|token| (2..64).contains(&token.chars().count()));
        let all: Vec<_> =
            SPELLINGS.map(String::from).into_iter().chain(reported.map(escape)).collect();
        Self(
            Regex::new(&format!("^(?:{})", all.join("|")))
                .expect("the spellings are short and escaped"),
        )
    }

    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (mut hidden, mut copied) = (String::new(), 0);
        // A search of the whole text by the expression would take many times as long.
        for (at, _) in
            text.match_indices(['<', '[']).filter(|(at, _)| self.0.is_match(&text[*at..]))
        {
            hidden.push_str(&text[copied..=at]);
            hidden.push(WORD_JOINER);
            copied = at + 1;
        }
        if copied == 0 { text.into() } else { (hidden + &text[copied..]).into() }
    }

    /// In its strings and its keys.
    pub fn hide_value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.hide(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.hide_value(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, field)| (self.hide(&key).into_owned(), self.hide_value(field)))
                .collect(),
            plain => plain,
        }
    }
}

pub fn has_hidden(text: &str) -> bool {
    text.contains(WORD_JOINER)
}

/// A model that quotes its prompt may copy the joiners.
pub fn reveal(text: &mut String) {
    text.retain(|character| character != WORD_JOINER);
}
