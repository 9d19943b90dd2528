//! As much of JSON Schema as the walks use.

use llguidance::derivre::Regex;
use serde_json::Value;

pub fn satisfies(value: &Value, schema: &Value, root: &Value) -> bool {
    let Some(keywords) = schema.as_object() else { return schema == true };
    if value.is_null() && schema["nullable"] == true {
        return true;
    }
    keywords.iter().all(|(key, rule)| holds(key, rule, value, schema, root))
}

/// The whole of `text`.
pub fn matches(pattern: &Value, text: &str) -> bool {
    Regex::new(pattern.as_str().unwrap()).unwrap().is_match(text)
}

fn holds(key: &str, rule: &Value, value: &Value, schema: &Value, root: &Value) -> bool {
    let rules = || rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice).iter();
    let fits = |value: &Value, schema: &Value| satisfies(value, schema, root);
    let members = || value.as_object().into_iter().flatten();
    let items = || value.as_array().into_iter().flatten();
    let measure = match (key, value) {
        ("minLength" | "maxLength", Value::String(text)) => Some(text.chars().count() as f64),
        ("minItems" | "maxItems", Value::Array(items)) => Some(items.len() as f64),
        ("minimum" | "maximum" | "multipleOf", _) => value.as_f64(),
        _ => None,
    };
    let patterns = || schema["patternProperties"].as_object().into_iter().flatten();
    let by_pattern = |name| patterns().find(|(pattern, _)| matches(&pattern.as_str().into(), name));
    match key {
        "type" => rules().any(|name| is_of_type(value, name.as_str().unwrap())),
        "const" => value == rule,
        "enum" => rules().any(|listed| listed == value),
        "$ref" => fits(value, root.pointer(&rule.as_str().unwrap()[1..]).unwrap()),
        "allOf" => rules().all(|part| fits(value, part)),
        "anyOf" => rules().any(|branch| fits(value, branch)),
        "oneOf" => rules().filter(|branch| fits(value, branch)).count() == 1,
        "required" => rules().all(|name| !value.is_object() || members().any(|m| name == m.0)),
        "properties" => {
            members().all(|(name, member)| rule.get(name).is_none_or(|s| fits(member, s)))
        }
        "patternProperties" => {
            members().all(|(name, v)| by_pattern(name).is_none_or(|p| fits(v, p.1)))
        }
        "additionalProperties" => members().all(|(name, member)| {
            schema["properties"].get(name).is_some()
                || by_pattern(name).is_some()
                || fits(member, rule)
        }),
        "items" => items().all(|item| fits(item, rule)),
        "pattern" => value.as_str().is_none_or(|text| matches(rule, text)),
        "format" if rule == "date" => {
            value.as_str().is_none_or(|text| matches(&r"\d{4}-[01]\d-[0-3]\d".into(), text))
        }
        "minLength" | "minItems" | "minimum" => measure.is_none_or(|n| Some(n) >= rule.as_f64()),
        "maxLength" | "maxItems" | "maximum" => measure.is_none_or(|n| Some(n) <= rule.as_f64()),
        "multipleOf" => measure.is_none_or(|n| n % rule.as_f64().unwrap() == 0.0),
        "$defs" | "nullable" => true,
        _ => panic!("the validator lacks `{key}`"),
    }
}

fn is_of_type(value: &Value, name: &str) -> bool {
    match name {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "number" => value.is_number(),
        "string" => value.is_string(),
        "array" => value.is_array(),
        _ => value.is_object(),
    }
}
