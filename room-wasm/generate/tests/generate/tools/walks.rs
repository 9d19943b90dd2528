//! A model that picks at random must still give what the schema asks for.

use super::validator::{matches, satisfies};
use super::*;

const WALKS: u64 = 40;

fn schemas() -> Vec<Value> {
    let small = json!({"type": "integer", "minimum": -30, "maximum": 900, "multipleOf": 3});
    let object = |properties: Value| {
        let required: Vec<_> = properties.as_object().unwrap().keys().collect();
        json!({"type": "object", "properties": properties, "required": required})
    };
    let tree = json!({"type": "object", "properties": {
        "leaf": {"type": "boolean"},
        "kids": {"type": "array", "items": {"$ref": "#/$defs/a tree"}, "maxItems": 2},
    }});
    let tagged = |tag: &str, value: Value| object(json!({"tag": {"const": tag}, "v": value}));
    vec![
        object(json!({"text": {"type": "string", "maxLength": 524_288}, "n": small})),
        object(json!({
            "short": {"type": "string", "minLength": 2, "maxLength": 9},
            "code": {"type": "string", "pattern": "^[a-c]{2}\\d?(\"|\n)$"},
            "day": {"type": "string", "format": "date"},
            "real": {"type": "number", "minimum": 0.5, "maximum": 2.25},
        })),
        object(json!({
            "maybe": {"type": "string", "enum": ["a\"b", "e\u{301}", "null"], "nullable": true},
            "either": {"anyOf": [small, {"type": "string"}, {"type": "array", "items": small}]},
            "quote\"d <é>": {"enum": [1, "1x", null, {"a": [true]}]},
        })),
        json!({"$defs": {"a tree": tree}, "$ref": "#/$defs/a tree"}),
        json!({"allOf": [object(json!({"a": small})), object(json!({"b": {"type": "null"}}))],
               "properties": {"a": {"minimum": 600}, "b": {}}, "additionalProperties": false}),
        json!({"anyOf": [tagged("x", json!({"type": "boolean"})), tagged("y", small.clone())]}),
        json!({"anyOf": [tagged("x", json!({"type": "string", "maxLength": 3})), tagged("y", json!({"enum": ["long one"]}))]}),
        object(json!({
            "some": {"type": ["string", "null"], "minLength": 5, "maxLength": 10_000},
            "word": {"type": "string", "pattern": "^[^\\n]+$"},
        })),
        json!({"type": "object", "additionalProperties": small, "required": ["a"]}),
        object(json!({
            "map": {"type": "object", "patternProperties": {"^x[0-9]$": small}, "additionalProperties": false},
            "one": {"oneOf": [{"type": "boolean"}, {"type": "string", "maxLength": 1}]},
            "list": {"type": "array", "minItems": 2, "maxItems": 3, "items": {"type": "string"}},
        })),
    ]
}

/// Checks the values of the walks that end, which most must.
fn walk(rig: &mut Rig, request: Request, is_right: impl Fn(&str) -> bool) {
    let request = Request { max_tokens: 600, ..request };
    assert_eq!(rig.prompter.prepare(&request, ALICE).unwrap().warnings(), [""; 0]);
    let mut ended = 0;
    for seed in 0..WALKS {
        let reply = rig.wander(&request, seed);
        if reply.ending != Some(Ending::TokenLimit) {
            let value = reply.calls.first().map_or(&reply.text, |call| &call.1);
            assert!(is_right(value), "{:?} gave {value:?} for {request:?}", rig.form);
            ended += 1;
        }
    }
    assert!(ended > WALKS / 2, "{ended} walks of {:?} ended for {request:?}", rig.form);
}

fn is_valid(json: &str, schema: &Value) -> bool {
    serde_json::from_str(json).is_ok_and(|value| satisfies(&value, schema, schema))
}

#[test]
fn values_satisfy_their_schema() {
    let mut rig = Rig::new(Form::Json);
    for schema in schemas() {
        walk(&mut rig, with_format(schema.clone()), |json| is_valid(json, &schema));
    }
}

#[test]
fn arguments_satisfy_their_schema() {
    for mut rig in FORMS.map(Rig::new) {
        for schema in schemas() {
            walk(&mut rig, forcing(tool("t", schema.clone())), |json| is_valid(json, &schema));
        }
    }
}

#[test]
fn raw_text_follows_its_grammar() {
    let lark = r#"start: "Begin" LF line{1,2} "\"End\\"
line: ("+" | "\t") /(.*)/ LF
%import common.LF"#;
    let regex = r#"Begin\n([+\t].*\n){1,2}"End\\"#;
    for mut rig in FORMS.map(Rig::new) {
        for grammar in [Grammar::Lark(lark.into()), Grammar::Regex(regex.into())] {
            walk(&mut rig, forcing(text_tool("t", Some(grammar))), |text| {
                matches(&regex.into(), text)
            });
        }
    }
}
