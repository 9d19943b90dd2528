//! JSON as Python's `json.dumps` writes it, which is how models saw it in training.

use minijinja::value::{Kwargs, Serde, Value, ValueKind};
use minijinja::{Error, ErrorKind};
use serde::Serialize;

use crate::shield::is_stand_in;

/// Beyond the 128 levels that `serde_json` parses, and an end to a value that holds itself.
const MAX_DEPTH: usize = 160;
const MAX_INDENT: usize = 16;

struct Style {
    indent: Option<usize>,
    comma: String,
    colon: String,
    sort_keys: bool,
    ensure_ascii: bool,
}

/// The `tojson` filter.
pub fn filter(value: &Value, options: Kwargs) -> Result<String, Error> {
    let flag = |name| Ok::<_, Error>(options.get::<Option<bool>>(name)? == Some(true));
    let mut style = Style {
        indent: options.get::<Option<usize>>("indent")?.map(|width| width.min(MAX_INDENT)),
        sort_keys: flag("sort_keys")?,
        ensure_ascii: flag("ensure_ascii")?,
        ..Style::default()
    };
    if let Some(separators) = options.get::<Option<Value>>("separators")? {
        style.comma = separators.get_item_by_index(0)?.to_string();
        style.colon = separators.get_item_by_index(1)?.to_string();
    } else if style.indent.is_some() {
        style.comma = ",".into();
    }
    options.assert_all_used()?;
    style.write(value)
}

/// As `tojson` writes it by default.
pub fn write(json: &impl Serialize) -> String {
    let text = Style::default().write(&Value::from(Serde(json)));
    text.expect("parsed JSON is shallow enough to write")
}

impl Default for Style {
    fn default() -> Self {
        let (comma, colon) = (", ".into(), ": ".into());
        Self { indent: None, comma, colon, sort_keys: false, ensure_ascii: false }
    }
}

impl Style {
    fn write(&self, value: &Value) -> Result<String, Error> {
        let mut json = String::new();
        self.value(value, 0, &mut json)?;
        Ok(json)
    }

    fn value(&self, value: &Value, depth: usize, json: &mut String) -> Result<(), Error> {
        match value.kind() {
            ValueKind::Undefined | ValueKind::None => json.push_str("null"),
            ValueKind::Bool => json.push_str(if value.is_true() { "true" } else { "false" }),
            ValueKind::Number if value.is_integer() => json.push_str(&value.to_string()),
            ValueKind::Number => json.push_str(&float(value.clone().try_into()?)),
            ValueKind::Map | ValueKind::Seq | ValueKind::Iterable => {
                self.collection(value, depth, json)?;
            }
            _ => self.string(&value.to_string(), json),
        }
        Ok(())
    }

    fn collection(&self, value: &Value, depth: usize, json: &mut String) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(Error::new(ErrorKind::InvalidOperation, "a value is nested too deeply"));
        }
        let is_map = value.kind() == ValueKind::Map;
        let mut items: Vec<_> = value.try_iter()?.collect();
        if is_map && self.sort_keys {
            items.sort();
        }
        json.push(if is_map { '{' } else { '[' });
        for (index, item) in items.iter().enumerate() {
            json.push_str(if index == 0 { "" } else { &self.comma });
            self.new_line(depth + 1, json);
            if is_map {
                self.string(&item.to_string(), json);
                json.push_str(&self.colon);
                self.value(&value.get_item(item)?, depth + 1, json)?;
            } else {
                self.value(item, depth + 1, json)?;
            }
        }
        if !items.is_empty() {
            self.new_line(depth, json);
        }
        json.push(if is_map { '}' } else { ']' });
        Ok(())
    }

    fn string(&self, text: &str, json: &mut String) {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.ensure_ascii {
            return json.push_str(&quoted);
        }
        for character in quoted.chars() {
            if character > '~' && !is_stand_in(character) {
                let mut units = [0; 2];
                let units = character.encode_utf16(&mut units).iter();
                json.extend(units.map(|unit| format!("\\u{unit:04x}")));
            } else {
                json.push(character);
            }
        }
    }

    fn new_line(&self, depth: usize, json: &mut String) {
        if let Some(width) = self.indent {
            json.push('\n');
            json.extend(std::iter::repeat_n(' ', width * depth));
        }
    }
}

/// Python gives an exponent its sign and at least two digits.
fn float(number: f64) -> String {
    let shortest = format!("{number:?}");
    let Some((digits, exponent)) = shortest.split_once('e') else { return shortest };
    match exponent.strip_prefix('-') {
        Some(exponent) => format!("{digits}e-{exponent:0>2}"),
        None => format!("{digits}e+{exponent:0>2}"),
    }
}
