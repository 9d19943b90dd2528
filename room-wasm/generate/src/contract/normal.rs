//! Rewrites a JSON Schema so that it holds only well-formed keywords that `llguidance` enforces.
//!
//! The library can panic on a malformed keyword, which in a browser ends the room. In a normal
//! schema every `$ref` is `#/$defs/N`, and the root is `{"allOf": [schema], "$defs": […]}`.

use std::collections::{BTreeSet, HashMap};

use percent_encoding::percent_decode_str;
use pooled_protocol::limits::{MAX_ANSWER_TOKENS, MAX_CHARS_PER_TOKEN};
use serde_json::{Map, Value, json};

use super::{overlap, patterns, weight};

pub const TYPES: [&str; 7] = ["string", "null", "boolean", "integer", "number", "array", "object"];
pub const APPLICATORS: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];

/// Keywords that describe a value's members.
const MEMBERS: &[&str] = &[
    "properties",
    "patternProperties",
    "additionalProperties",
    "required",
    "minProperties",
    "maxProperties",
    "items",
    "prefixItems",
    "const",
    "enum",
];
/// The others that narrow the value which a reference beside them describes.
const NARROWING: &[&str] = &["type", "minItems", "maxItems", "minLength", "maxLength", "pattern"];
const UNENFORCEABLE: &[&str] = &[
    "$dynamicRef",
    "$recursiveRef",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "if",
    "not",
];

/// These two bound the library's recursion, which goes through references and along properties.
const MAX_DEPTH: usize = 128;
const MAX_MEMBERS: usize = 2_048;
/// No answer is longer. Counting up to such a bound would make every token a new state.
const BEYOND_ANY_ANSWER: f64 = MAX_ANSWER_TOKENS as f64 * MAX_CHARS_PER_TOKEN as f64;
/// The library counts in `i64`, and a larger number can round to beyond it.
const MAX_NUMBER: f64 = 9.223_372e18;

#[derive(Default)]
pub struct Keywords {
    /// Left out wherever they stand.
    pub banned: BTreeSet<&'static str>,
    pub dropped: BTreeSet<String>,
    /// A reference that is merged inside its own target stands for the target's `type` alone.
    pub cuts_circles: bool,
    /// Integers get no bounds but their own.
    pub spares_integers: bool,
    /// The nodes and the bytes of patterns in all that has been rewritten.
    pub work: usize,
}

struct Rewrite<'a> {
    document: &'a Value,
    keywords: &'a mut Keywords,
    definitions: Vec<Value>,
    /// The index of each target of a reference, by its address and how it is combined.
    indices: HashMap<(*const Value, bool, bool), usize>,
}

#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    /// Another schema may add properties to the same object, so this one must not be closed.
    is_merged: bool,
    /// Other keywords speak of this very value. Only kept while circles are cut.
    is_narrowed: bool,
    /// Empty `properties` mean that a tool takes no arguments, but elsewhere any object.
    is_arguments: bool,
}

/// Rewrites `schema`, whose references point into `document`.
pub fn normalize(
    document: &Value,
    schema: &Value,
    is_arguments: bool,
    keywords: &mut Keywords,
) -> Result<Value, String> {
    if !is_schema(schema) {
        return Err("is no JSON object".into());
    }
    let mut rewrite =
        Rewrite { document, keywords, definitions: Vec::new(), indices: HashMap::new() };
    let schema = rewrite
        .schema(schema, Place { depth: 0, is_merged: false, is_narrowed: false, is_arguments })?;
    let normal = json!({"allOf": [schema], "$defs": rewrite.definitions});
    keywords.work += weight::check(&normal)?;
    Ok(normal)
}

/// The index of the definition that a normal schema refers to.
pub fn reference(schema: &Value) -> Option<usize> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")?.parse().ok()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl<'a> Rewrite<'a> {
    fn schema(&mut self, schema: &Value, place: Place) -> Result<Value, String> {
        let Some(object) = schema.as_object() else { return Ok(schema.clone()) };
        if place.depth > MAX_DEPTH {
            return Err(format!("is nested more than {MAX_DEPTH} deep"));
        }
        if ["properties", "required"].iter().any(|key| members(&schema[key]) > MAX_MEMBERS) {
            return Err(format!("has more than {MAX_MEMBERS} properties in one object"));
        }
        let is_disjoint = overlap::has_disjoint_branches(self.document, schema);
        let branches = list(&schema["oneOf"]);
        let is_any_of = (is_disjoint || self.keywords.banned.contains("oneOf"))
            && !branches.is_empty()
            && branches.iter().all(is_schema);
        // Closing the branches of a `oneOf` would hide from the library that they overlap.
        let is_merged = place.is_merged || merges(object) || !branches.is_empty() && !is_any_of;
        let is_narrowed = place.is_narrowed
            || self.keywords.cuts_circles && NARROWING.iter().any(|key| object.contains_key(*key));
        let inner = Place { depth: place.depth + 1, is_merged, is_narrowed, is_arguments: false };
        let mut normal = Map::new();
        for (key, value) in object {
            if key == "oneOf" && is_any_of && is_disjoint {
                continue;
            }
            if self.keywords.banned.contains(key.as_str()) {
                self.keywords.dropped.insert(key.clone());
            } else if !value.is_null() || key == "const" {
                match self.keyword(key, value, schema, inner)? {
                    Outcome::Keep(value) => drop(normal.insert(key.clone(), value)),
                    Outcome::Skip => {}
                    Outcome::Drop => drop(self.keywords.dropped.insert(key.clone())),
                }
            }
        }
        self.mend(schema, &mut normal);
        self.bound_integer(&mut normal);
        if is_any_of {
            let union = json!({"anyOf": self.schemas(&schema["oneOf"], inner)?});
            let parts = normal.entry("allOf").or_insert(json!([]));
            parts.as_array_mut().expect("only lists are kept").push(union);
        }
        if !is_merged && lists_all_properties(&normal, place.is_arguments) {
            normal.insert("additionalProperties".into(), false.into());
        }
        let is_nullable = schema["nullable"] == true;
        Ok(if is_nullable { json!({"anyOf": [normal, {"type": "null"}]}) } else { normal.into() })
    }

    fn keyword(
        &mut self,
        key: &str,
        value: &Value,
        schema: &Value,
        place: Place,
    ) -> Result<Outcome, String> {
        let is_list = value.as_array().is_some_and(|items| items.iter().all(is_schema));
        let place = Place { is_narrowed: place.is_narrowed && APPLICATORS.contains(&key), ..place };
        self.keywords.work += match (key, value) {
            ("pattern", Value::String(pattern)) => pattern.len(),
            ("patternProperties", Value::Object(map)) => map.keys().map(String::len).sum(),
            _ => 0,
        };
        Ok(match (key, value) {
            ("$ref", Value::String(uri)) => self.reference(uri, place)?.into(),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", _) if is_list => {
                Outcome::Keep(self.schemas(value, place)?)
            }
            ("items" | "additionalItems" | "additionalProperties", _) if is_schema(value) => {
                Outcome::Keep(self.schema(value, place)?)
            }
            ("properties", Value::Object(map)) => Outcome::Keep(self.properties(key, map, place)?),
            ("patternProperties", Value::Object(map))
                if map.keys().all(|p| patterns::compiles(p)) =>
            {
                Outcome::Keep(self.properties(key, map, place)?)
            }
            ("$ref" | "allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", _)
            | ("additionalProperties" | "properties" | "patternProperties", _) => Outcome::Drop,
            _ => assertion(key, value, schema),
        })
    }

    fn schemas(&mut self, schemas: &Value, place: Place) -> Result<Value, String> {
        list(schemas).iter().map(|schema| self.schema(schema, place)).collect()
    }

    fn properties(
        &mut self,
        key: &str,
        properties: &Map<String, Value>,
        place: Place,
    ) -> Result<Value, String> {
        let mut normal = Map::new();
        for (name, schema) in properties {
            if !is_schema(schema) {
                self.keywords.dropped.insert(key.into());
            }
            let schema = if is_schema(schema) { self.schema(schema, place)? } else { true.into() };
            normal.insert(name.clone(), schema);
        }
        Ok(normal.into())
    }

    fn reference(&mut self, uri: &str, place: Place) -> Result<Option<Value>, String> {
        let Some(target) = resolve(self.document, uri) else { return Ok(None) };
        let next = self.definitions.len();
        let Place { is_merged, is_narrowed, .. } = place;
        let mut index = *self.indices.entry((target, is_merged, is_narrowed)).or_insert(next);
        if index == next {
            self.definitions.push(Value::Null);
            self.definitions[index] = self.schema(target, place)?;
        } else if self.keywords.cuts_circles
            && (is_merged || is_narrowed)
            && self.definitions[index].is_null()
        {
            self.keywords.dropped.insert("$ref".into());
            let types = types(&target["type"]).filter(|_| target["nullable"] != true);
            self.definitions.push(types.map_or(true.into(), |types| json!({"type": types})));
            index = next;
        }
        Ok(Some(format!("#/$defs/{index}").into()))
    }

    /// Settles what depends on two keywords.
    fn mend(&self, schema: &Value, normal: &mut Map<String, Value>) {
        // Older drafts spell a tuple as a list of `items`.
        let rest = normal.shift_remove("additionalItems");
        if normal.get("items").is_some_and(Value::is_array) {
            let tuple = normal.insert("items".into(), rest.unwrap_or(true.into()));
            normal.extend(tuple.map(|tuple| ("prefixItems".into(), tuple)));
        }
        if schema["patternProperties"].is_object() && !normal.contains_key("patternProperties") {
            normal.insert("additionalProperties".into(), true.into());
        }
        // The library cannot merge even a `type` into a reference that is recursive.
        let target = schema["$ref"].as_str().and_then(|uri| resolve(self.document, uri));
        if normal.contains_key("$ref")
            && target.is_some_and(|to| to["type"] == schema["type"] && to["nullable"] != true)
        {
            normal.shift_remove("type");
        }
    }

    /// Or its digits could run on. Bounds would take the exponent from a `number`.
    fn bound_integer(&self, normal: &mut Map<String, Value>) {
        let takes = |name: &str| normal.get("type").is_some_and(|t| list(t).contains(&name.into()));
        let is_free = !["const", "enum", "multipleOf"].iter().any(|key| normal.contains_key(*key));
        let is_spared = self.keywords.spares_integers || self.keywords.banned.contains("minimum");
        if takes("integer") && !takes("number") && is_free && !is_spared {
            normal.entry("minimum").or_insert((-MAX_NUMBER).into());
            normal.entry("maximum").or_insert(MAX_NUMBER.into());
        }
    }
}

enum Outcome {
    Keep(Value),
    /// It asks for nothing.
    Skip,
    Drop,
}

impl From<Option<Value>> for Outcome {
    fn from(value: Option<Value>) -> Self {
        value.map_or(Self::Drop, Self::Keep)
    }
}

/// A keyword that holds no schema to rewrite.
fn assertion(key: &str, value: &Value, schema: &Value) -> Outcome {
    let keep_if = |holds: bool| Outcome::from(holds.then(|| value.clone()));
    let skip_if = |holds: bool| if holds { Outcome::Skip } else { Outcome::Drop };
    let number = value.as_f64();
    let count = number.filter(|n| *n >= 0.0 && n.fract() == 0.0);
    match key {
        "type" => types(value).into(),
        "const" => keep_if(fits(value)),
        "enum" => keep_if(value.is_array() && fits(value)),
        "required" => keep_if(value.as_array().is_some_and(|v| v.iter().all(Value::is_string))),
        "maxLength" | "maxItems" | "maxProperties" if count >= Some(BEYOND_ANY_ANSWER) => {
            Outcome::Skip
        }
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            count.filter(|n| *n < BEYOND_ANY_ANSWER).map(|n| (n as u64).into()).into()
        }
        "exclusiveMinimum" | "exclusiveMaximum" if value.is_boolean() => keep_if(true),
        "minimum" | "exclusiveMinimum" => {
            number.filter(|n| *n <= MAX_NUMBER).map(|n| n.max(-MAX_NUMBER).into()).into()
        }
        "maximum" | "exclusiveMaximum" => {
            number.filter(|n| *n >= -MAX_NUMBER).map(|n| n.min(MAX_NUMBER).into()).into()
        }
        "multipleOf" => keep_if(number.is_some_and(is_small_decimal)),
        "pattern" => keep_if(value.as_str().is_some_and(patterns::compiles)),
        "format" if value.as_str().and_then(patterns::format).is_some() => keep_if(true),
        // `int32` and its like describe numbers.
        "format" => {
            skip_if(types(&schema["type"]).is_some_and(|t| !list(&t).contains(&"string".into())))
        }
        "uniqueItems" => skip_if(value == false),
        "propertyNames" => skip_if(value == true || *value == json!({"type": "string"})),
        "unevaluatedProperties" | "unevaluatedItems" => skip_if(value == true),
        _ => skip_if(!UNENFORCEABLE.contains(&key)),
    }
}

/// Always a list. Some generators write the names in capitals.
pub fn types(value: &Value) -> Option<Value> {
    let known = |name: &Value| {
        let name = name.as_str()?;
        TYPES.into_iter().find(|known| known.eq_ignore_ascii_case(name))
    };
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(known).collect()
}

fn fits(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_some_and(|n| n.abs() <= MAX_NUMBER),
        Value::Array(items) => items.iter().all(fits),
        Value::Object(object) => object.values().all(fits),
        Value::Null | Value::Bool(_) | Value::String(_) => true,
    }
}

/// The library scales it by ten until it is whole, and then counts in `u32`.
fn is_small_decimal(number: f64) -> bool {
    let mut scaled = std::iter::successors(Some(number), |n| Some(n * 10.0)).take(9);
    number > 0.0 && scaled.find(|n| n.fract() == 0.0).is_some_and(|n| n < 1e8)
}

fn is_schema(value: &Value) -> bool {
    value.is_object() || value.is_boolean()
}

fn members(value: &Value) -> usize {
    value.as_object().map_or(list(value).len(), Map::len)
}

/// Whether several schemas speak of the members of one value.
fn merges(schema: &Map<String, Value>) -> bool {
    let has = |key: &&&str| schema.contains_key(**key);
    let applicators = APPLICATORS.iter().filter(has).count();
    applicators + usize::from(MEMBERS.iter().any(|key| has(&key))) > 1
        || schema.contains_key("patternProperties")
        || schema.get("allOf").is_some_and(|parts| list(parts).len() > 1)
}

/// Such an object is closed, or a weak model would invent properties without end.
fn lists_all_properties(schema: &Map<String, Value>, may_be_empty: bool) -> bool {
    let Some(Value::Object(properties)) = schema.get("properties") else { return false };
    let is_listed = |name: &Value| name.as_str().is_some_and(|name| properties.contains_key(name));
    let open = ["additionalProperties", "minProperties", "const", "enum"];
    (may_be_empty || !properties.is_empty())
        && !open.iter().any(|key| schema.contains_key(*key))
        && schema.get("required").is_none_or(|names| list(names).iter().all(is_listed))
}

/// Follows a pointer, an `$anchor` or an `$id` within the document. Nothing is fetched.
pub fn resolve<'a>(document: &'a Value, uri: &str) -> Option<&'a Value> {
    let (base, fragment) = uri.split_once('#').unwrap_or((uri, ""));
    let resource = if base.is_empty() { document } else { find(document, "$id", base)? };
    let target = match &*percent_decode_str(fragment).decode_utf8().ok()? {
        "" | "/" => resource,
        pointer if pointer.starts_with('/') => resource.pointer(pointer)?,
        anchor => find(resource, "$anchor", anchor).or_else(|| find(resource, "$id", uri))?,
    };
    Some(target).filter(|target| is_schema(target))
}

fn find<'a>(value: &'a Value, key: &str, name: &str) -> Option<&'a Value> {
    match value {
        Value::Object(_) if value[key] == name => Some(value),
        Value::Object(object) => object.values().find_map(|inner| find(inner, key, name)),
        _ => list(value).iter().find_map(|inner| find(inner, key, name)),
    }
}
