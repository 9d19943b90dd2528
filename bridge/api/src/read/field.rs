//! A place in a request's JSON, which can name itself in an error.

use std::fmt;

use serde_json::{Map, Value};

use crate::error::{ApiError, Cause};
use crate::text::printable;

/// A missing field and a `null` are the same, and a field that nobody asks for is ignored.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub value: &'a Value,
    parent: Option<(&'a Field<'a>, Step<'a>)>,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, parent: None }
    }

    pub fn get(&'a self, key: &'a str) -> Self {
        Self { value: &self.value[key], parent: Some((self, Step::Key(key))) }
    }

    pub fn require(&self, what: &str) -> Result<&Self, ApiError> {
        if self.is_set() { Ok(self) } else { Err(self.expected(what)) }
    }

    /// This field if it is set, else the other.
    pub fn or(self, other: Self) -> Self {
        if self.is_set() || !other.is_set() { self } else { other }
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// Whether it holds more than the empty list that typed clients write for nothing.
    pub fn is_used(&self) -> bool {
        self.is_set() && !self.value.as_array().is_some_and(Vec::is_empty)
    }

    pub fn text(&self) -> Result<Option<&'a str>, ApiError> {
        self.read("a string", Value::as_str)
    }

    pub fn required_text(&self) -> Result<&'a str, ApiError> {
        self.text()?.ok_or_else(|| self.expected("a string"))
    }

    pub fn flag(&self) -> Result<Option<bool>, ApiError> {
        self.read("true or false", Value::as_bool)
    }

    pub fn number(&self) -> Result<Option<f32>, ApiError> {
        self.read("a number", |value| Some(value.as_f64()? as f32))
    }

    /// Takes `12.0` too, which is how some languages write every number.
    pub fn integer(&self, least: i128, most: i128) -> Result<Option<i128>, ApiError> {
        let integer = self.read("a whole number", |value| {
            let whole = || value.as_f64().filter(|x| x.fract() == 0.0).map(|x| x as i128);
            value.as_number()?.as_i128().or_else(whole)
        })?;
        match integer {
            Some(n) if n < least => Err(self.error(format!("must be at least {least}, not {n}"))),
            Some(n) if n > most => Err(self.error(format!("must be at most {most}, not {n}"))),
            _ => Ok(integer),
        }
    }

    pub fn object(&self) -> Result<Option<&'a Map<String, Value>>, ApiError> {
        self.read("an object", Value::as_object)
    }

    pub fn require_object(&self) -> Result<(), ApiError> {
        self.object()?.map(drop).ok_or_else(|| self.expected("an object"))
    }

    /// None for a field that is not set.
    pub fn items(&'a self) -> Result<impl Iterator<Item = Self>, ApiError> {
        let items = self.read("a list", Value::as_array)?.into_iter().flatten().enumerate();
        Ok(items.map(move |(at, value)| Self { value, parent: Some((self, Step::Index(at))) }))
    }

    /// A list's items, or a lone value as the only one.
    pub fn one_or_many(&'a self) -> Vec<Self> {
        self.items().map_or_else(|_| vec![*self], Iterator::collect)
    }

    /// An error that says what would have been right. It quotes no more than a word.
    pub fn expected(&self, what: &str) -> ApiError {
        let found = match self.value {
            Value::Null => return self.error(format!("is missing: give {what}")),
            Value::String(text) => format!("\"{}\"", printable(text, 40)),
            Value::Array(_) => "a list".into(),
            Value::Object(_) => "an object".into(),
            scalar => scalar.to_string(),
        };
        self.error(format!("must be {what}, not {found}"))
    }

    /// `complaint` continues a sentence that begins with the field's path.
    pub fn error(&self, complaint: impl fmt::Display) -> ApiError {
        let param = self.parent.map(|_| self.to_string());
        let subject = param.as_ref().map_or("The body".into(), |path| format!("`{path}`"));
        ApiError { cause: Cause::BadRequest, message: format!("{subject} {complaint}."), param }
    }

    fn read<T>(
        &self,
        kind: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, ApiError> {
        self.is_set().then(|| convert(self.value).ok_or_else(|| self.expected(kind))).transpose()
    }
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.parent {
            None => Ok(()),
            Some((Field { parent: None, .. }, Step::Key(key))) => f.write_str(key),
            Some((parent, Step::Key(key))) => write!(f, "{parent}.{key}"),
            Some((parent, Step::Index(at))) => write!(f, "{parent}[{at}]"),
        }
    }
}
