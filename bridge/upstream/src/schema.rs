//! Schemas as a server takes them. One keyword that it chokes on must not fail an agent's request,
//! and one that it skips must not go unmentioned.

use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::Schema;
use serde_json::{Map, Value, json};

use crate::listing::Kind;

/// No grammar engine of the three servers enforces these.
const BEYOND_ALL: [&str; 11] = [
    "uniqueItems",
    "contains",
    "not",
    "if",
    "propertyNames",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "unevaluatedProperties",
    "unevaluatedItems",
    "$dynamicRef",
];
const BEYOND_LLAMA: [&str; 4] =
    ["patternProperties", "minProperties", "maxProperties", "multipleOf"];
const LLAMA_FORMATS: [&str; 4] = ["date", "time", "date-time", "uuid"];
/// From here on `llama-server` cannot build its grammar, and then goes on without any.
const LLAMA_REPETITIONS: f64 = 2_000.0;

const SCHEMA_MAPS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const SCHEMA_HOLDERS: [&str; 6] =
    ["items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"];

enum Treatment {
    Enforced,
    /// It stays, since the model may read it.
    Skipped,
    Removed,
}

pub fn parse(schema: &Schema, owner: &str) -> Result<Value, Problem> {
    serde_json::from_str(schema.json.trim_start_matches('\u{feff}'))
        .map_err(|_| Problem::new(Code::BadRequest, format!("The schema of {owner} is not JSON.")))
}

/// `owner` names the tool or the format in warnings.
pub fn adapt(
    schema: &Schema,
    owner: &str,
    kind: Kind,
    warnings: &mut Vec<String>,
) -> Result<Value, Problem> {
    let whole = parse(schema, owner)?;
    let (mut adapted, mut lost) = (whole.clone(), Vec::new());
    visit(&mut adapted, &mut |node| {
        let is_integer = node.get("type").is_some_and(|kind| kind == "integer");
        node.retain(|keyword, value| {
            let treatment = treat(keyword, value, is_integer, &whole, kind);
            if !matches!(treatment, Treatment::Enforced) && !lost.contains(keyword) {
                lost.push(keyword.clone());
            }
            !matches!(treatment, Treatment::Removed)
        });
    });
    if !lost.is_empty() {
        let fault =
            format!("The upstream server cannot enforce `{}` in {owner}", lost.join("`, `"));
        if schema.strict {
            let message = format!("{fault}: remove that, or turn `strict` off.");
            return Err(Problem::new(Code::BadRequest, message));
        }
        warnings.push(format!("{fault}."));
    }
    Ok(adapted)
}

fn treat(keyword: &str, value: &Value, is_integer: bool, whole: &Value, kind: Kind) -> Treatment {
    let text = value.as_str().unwrap_or_default();
    match keyword {
        _ if BEYOND_ALL.contains(&keyword) => Treatment::Removed,
        // `llama-server` would fetch one that is not local.
        "$ref" if text.strip_prefix('#').and_then(|to| whole.pointer(to)).is_none() => {
            Treatment::Removed
        }
        _ if kind != Kind::Llama => Treatment::Enforced,
        "$ref" if text == "#" => Treatment::Removed,
        "pattern" if !is_llama_pattern(text) => Treatment::Removed,
        "minLength" | "maxLength" | "minItems" | "maxItems"
            if value.as_f64().is_none_or(|count| count >= LLAMA_REPETITIONS) =>
        {
            Treatment::Removed
        }
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" if !is_integer => {
            Treatment::Skipped
        }
        "format" if !LLAMA_FORMATS.contains(&text) => Treatment::Skipped,
        _ if BEYOND_LLAMA.contains(&keyword) => Treatment::Skipped,
        _ => Treatment::Enforced,
    }
}

/// Anchored, with no class such as `\d` and no look-around.
fn is_llama_pattern(pattern: &str) -> bool {
    let is_class = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphanumeric());
    pattern.starts_with('^')
        && pattern.ends_with('$')
        && !pattern.contains("(?")
        && !pattern.split('\\').skip(1).any(is_class)
}

/// A value that satisfies one of `choices`. Each keeps its own references.
pub fn any_of(choices: impl Iterator<Item = (Value, impl FnOnce(Value) -> Value)>) -> Value {
    let (mut definitions, mut branches) = (Map::new(), Vec::new());
    for (index, (mut schema, wrap)) in choices.enumerate() {
        let home = format!("#/$defs/choice{index}");
        visit(&mut schema, &mut |node| {
            node.shift_remove("$id");
            if let Some(Value::String(pointer)) = node.get_mut("$ref") {
                *pointer = pointer.replacen('#', &home, 1);
            }
        });
        definitions.insert(format!("choice{index}"), schema);
        branches.push(wrap(json!({"$ref": home})));
    }
    json!({"$defs": definitions, "anyOf": branches})
}

/// Every schema within `schema`, and no `enum`, `const` or name of a property.
fn visit(schema: &mut Value, act: &mut impl FnMut(&mut Map<String, Value>)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| visit(schema, act)),
        Value::Object(node) => {
            act(node);
            for (keyword, value) in node {
                match value {
                    Value::Object(map) if SCHEMA_MAPS.contains(&keyword.as_str()) => {
                        map.values_mut().for_each(|schema| visit(schema, act));
                    }
                    _ if SCHEMA_HOLDERS.contains(&keyword.as_str()) => visit(value, act),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}
