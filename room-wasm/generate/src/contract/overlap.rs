//! Finds the `oneOf` that no value can satisfy twice, which is then just an `anyOf`.
//!
//! The library proves that only of branches that stay open and are no references.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::normal::{list, resolve, types};

/// Beyond these the question is left to the library.
const MAX_BRANCHES: usize = 256;
const MAX_TAGS: usize = 64;
const MAX_HOPS: usize = 8;

/// Of `schema` as a client sent it, with references into `document`.
pub fn has_disjoint_branches(document: &Value, schema: &Value) -> bool {
    let branches = list(&schema["oneOf"]);
    if !(1..=MAX_BRANCHES).contains(&branches.len()) {
        return false;
    }
    let shared = Outline::new(schema).types;
    let outline = |branch| {
        let branch = follow(document, branch);
        let mut outline = Outline::new(branch);
        outline.types = outline.types.or_else(|| shared.clone());
        for name in list(&branch["required"]).iter().filter_map(Value::as_str).take(MAX_TAGS) {
            outline.tags.insert(name, Outline::new(follow(document, &branch["properties"][name])));
        }
        outline
    };
    let outlines: Vec<_> = branches.iter().map(outline).collect();
    outlines.iter().enumerate().all(|(at, a)| outlines[..at].iter().all(|b| a.excludes(b)))
}

/// Some of what a schema asks of a value.
struct Outline<'a> {
    types: Option<HashSet<Value>>,
    values: Option<HashSet<Value>>,
    /// The properties that an object must have.
    tags: HashMap<&'a str, Self>,
}

impl Outline<'_> {
    fn new(schema: &Value) -> Self {
        let widen = |name: &Value| if name == "integer" { "number".into() } else { name.clone() };
        let types = types(&schema["type"]).map(|names| list(&names).iter().map(widen).collect());
        let constant = schema.get("const").map(std::slice::from_ref);
        let listed = constant.or(schema["enum"].as_array().map(Vec::as_slice));
        // 1 and 1.0 are one value, which is not worth finding inside another.
        let scalar = |value: &Value| match value {
            Value::Array(_) | Value::Object(_) => None,
            _ => Some(value.as_f64().map_or_else(|| value.clone(), Value::from)),
        };
        let values = listed.and_then(|values| values.iter().map(scalar).collect());
        Self { types, values, tags: HashMap::new() }
    }

    fn excludes(&self, other: &Self) -> bool {
        let is_tagged_apart =
            |(name, tag): (&&str, &Self)| other.tags.get(name).is_some_and(|it| tag.excludes(it));
        let values = self.values.as_ref().zip(other.values.as_ref());
        let types = self.types.as_ref().zip(other.types.as_ref());
        values.is_some_and(|(a, b)| a.is_disjoint(b))
            || types.is_some_and(|(a, b)| {
                a.intersection(b)
                    .all(|name| name == "object" && self.tags.iter().any(is_tagged_apart))
            })
    }
}

/// A schema that takes at least the values of `schema`, and is no reference.
fn follow<'a>(document: &'a Value, schema: &'a Value) -> &'a Value {
    let target = |schema: &&Value| resolve(document, schema["$ref"].as_str()?);
    let chain = std::iter::successors(Some(schema), target).take(MAX_HOPS);
    let mut strict = chain.take_while(|schema| schema["nullable"] != true);
    strict.find(|schema| schema.get("$ref").is_none()).unwrap_or(&Value::Bool(true))
}
