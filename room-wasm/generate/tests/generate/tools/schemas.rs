//! What the prompter makes of a schema: enforced, dropped with a warning, or refused.

use pooled_protocol::problem::Code;

use super::*;
use crate::harness::{assistant, user};

fn strictly(mut request: Request) -> Request {
    let tools = request.tools.iter_mut().filter_map(|tool| match &mut tool.input {
        ToolInput::Json(schema) => Some(schema),
        ToolInput::Text(_) => None,
    });
    tools.for_each(|schema| schema.strict = true);
    if let Format::JsonSchema(schema) = &mut request.format {
        schema.strict = true;
    }
    request
}

fn holding(schema: Value) -> Value {
    json!({"type": "object", "properties": {"v": schema, "n": {"const": 7}}, "required": ["v", "n"]})
}

impl Rig {
    fn refusal(&self, request: &Request) -> String {
        let problem = self.prompter.prepare(request, ALICE).map(drop).expect_err("it was accepted");
        assert_eq!(problem.code, Code::BadRequest);
        assert_eq!(self.prompter.count(request), Err(problem.clone()));
        problem.message
    }

    fn warnings(&self, request: &Request) -> Vec<String> {
        self.prompter.prepare(request, ALICE).unwrap().warnings().into()
    }
}

#[test]
fn a_keyword_that_cannot_be_enforced_is_refused_if_strict_and_else_dropped_alone() {
    let optional = json!({"a": {}, "b": {}, "c": {}});
    let long = "é".repeat(80);
    let cases = [
        ("uniqueItems", json!({"type": "array", "uniqueItems": true})),
        ("contains", json!({"contains": {"const": 1}})),
        ("not", json!({"not": {"type": "null"}})),
        ("if", json!({"if": {"const": 1}, "then": false})),
        ("propertyNames", json!({"propertyNames": {"maxLength": 2}})),
        ("dependentRequired", json!({"dependentRequired": {"a": ["b"]}})),
        ("unevaluatedProperties", json!({"unevaluatedProperties": false})),
        ("format", json!({"type": "string", "format": "postcode"})),
        ("oneOf", json!({"oneOf": [{"type": "number"}, {"type": "integer"}]})),
        ("pattern", json!({"type": "string", "pattern": "^(?!x).+$"})),
        ("pattern", json!({"type": "string", "pattern": "\\bx"})),
        ("$ref", json!({"$ref": "https://example.invalid/a.json"})),
        ("$ref", json!({"$ref": "#/$defs/Tag", "$defs": {"Tag": {}}})),
        ("minProperties", json!({"properties": optional, "minProperties": 2})),
        ("patternProperties", json!({"patternProperties": {"a": {}, "b": {}}})),
        ("type", json!({"type": "text"})),
        ("required", json!({"required": true})),
        ("minimum", json!({"minimum": long})),
        ("multipleOf", json!({"multipleOf": 0})),
        ("const", json!({"const": i64::MIN})),
    ];
    for mut rig in [Form::Json, Form::Xml].map(Rig::new) {
        for (keyword, schema) in cases.clone() {
            let request = forcing(tool("my_tool", holding(schema.clone())));
            let named = |text: &str| {
                text.starts_with(&format!("`{keyword}` in the schema of the tool `my_tool`"))
            };
            let (refusal, warnings) =
                (rig.refusal(&strictly(request.clone())), rig.warnings(&request));
            assert!(named(&refusal), "{refusal}");
            assert!(matches!(&warnings[..], [warning] if named(warning)), "{warnings:?}");
            assert!(rig.refusal(&strictly(with_format(holding(schema)))).contains("output format"));
            let request = Request { max_tokens: 200, ..request };
            let call = (0..20).find_map(|seed| rig.wander(&request, seed).calls.pop()).unwrap();
            assert!(call.1.ends_with(r#", "n": 7}"#), "{call:?}");
        }
    }
}

#[test]
fn schemas_as_generators_write_them_hold_strictly() {
    let cases = [
        (
            json!({"type": "integer", "exclusiveMinimum": 0, "maximum": 9_007_199_254_740_991_u64}),
            "12",
        ),
        (
            json!({"type": "integer", "format": "int64", "minimum": i64::MIN, "maximum": u64::MAX}),
            "-1234567890123456789",
        ),
        (json!({"type": "number", "minimum": f64::MIN, "maximum": f64::MAX}), "-0.5"),
        (
            json!({"type": "number", "minimum": 0, "exclusiveMinimum": true, "multipleOf": 0.01}),
            "1.25",
        ),
        (
            json!({"type": "STRING", "maxLength": 524_288, "minLength": 1.0, "pattern": "\\S"}),
            r#"" a""#,
        ),
        (
            json!({"type": "string", "allOf": [{"pattern": "^a"}, {"pattern": "z$"}], "x-ui": 1}),
            r#""a/z""#,
        ),
        (
            json!({"type": "object", "propertyNames": {"type": "string"}, "properties": {}}),
            r#"{"k": 1}"#,
        ),
        (
            json!({"items": [{"const": 1}], "additionalItems": {"const": 2}, "type": "array"}),
            "[1, 2]",
        ),
        (
            json!({"type": "array", "uniqueItems": false, "items": {"$ref": "#/properties/n"}, "default": null}),
            "[7]",
        ),
        (json!({"$ref": "#/properties/v/$defs/a%20~1b", "$defs": {"a /b": {"const": 3}}}), "3"),
        (json!({"$ref": "#it", "$defs": {"a": {"$anchor": "it", "const": 4}}}), "4"),
        (
            json!({"type": "object", "properties": {"in": {"type": "object", "$ref": "#/properties/v"}}}),
            r#"{"in": {}}"#,
        ),
        (json!({"type": "boolean", "nullable": true, "description": null}), "null"),
        (
            json!({"properties": {"not": {"const": 1}, "$ref": {}}, "type": "object", "x-guidance": 1}),
            r#"{"not": 1}"#,
        ),
    ];
    let formats = [
        ("date-time", "2027-01-31T23:59:01.5+01:00"),
        ("duration", "P1DT2H"),
        ("email", "a.b@example.org"),
        ("hostname", "a-b.example"),
        ("ipv4", "192.0.2.255"),
        ("ipv6", "2001:db8::1"),
        ("time", "01:02:03Z"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000"),
    ];
    let formats = formats
        .map(|(name, text)| (json!({"type": "string", "format": name}), format!("{text:?}")));
    for mut rig in [Form::Json, Form::Xml].map(Rig::new) {
        for (schema, value) in
            cases.clone().map(|(s, v)| (s, v.into())).into_iter().chain(formats.clone())
        {
            let arguments = format!(r#"{{"v": {value}, "n": 7}}"#);
            let request = strictly(forcing(tool("t", holding(schema))));
            assert_eq!(
                rig.say(&request, &rig.call("t", &arguments)).calls(),
                [("t", arguments.as_str())]
            );
        }
    }
}

#[test]
fn the_stated_sizes_work() {
    let deep = (0..32).fold(
        json!({"const": 1}),
        |inner, _| json!({"properties": {"d": inner}, "required": ["d"], "type": "object"}),
    );
    let part = |n| json!({"properties": {format!("p{n}"): {"enum": [n, null, "a", "b"]}}, "required": [format!("p{n}")]});
    let branch = |n| json!({"type": "object", "properties": {"tag": {"const": n}, "x": {}}, "required": ["tag"]});
    let members: Vec<_> = (0..16).map(|n| format!(r#""p{n}": {n}"#)).collect();
    let optional: serde_json::Map<_, _> =
        (0..2_000).map(|n| (format!("k{n}"), json!({}))).collect();
    let cases = [
        (
            json!({"enum": (0..1_000).map(|n| format!("value {n}")).collect::<Vec<_>>()}),
            r#""value 999""#.into(),
        ),
        (
            json!({"anyOf": (0..64).map(branch).collect::<Vec<_>>()}),
            r#"{"tag": 63, "x": 1}"#.into(),
        ),
        (
            json!({"allOf": (0..16).map(part).collect::<Vec<_>>()}),
            format!("{{{}}}", members.join(", ")),
        ),
        (deep, format!("{}1{}", r#"{"d": "#.repeat(32), "}".repeat(32))),
        (json!({"type": "array", "prefixItems": vec![json!({}); 10_000]}), "[1, 2]".into()),
        (json!({"type": "object", "properties": optional}), r#"{"k7": 1, "k1999": 2}"#.into()),
    ];
    on_a_browsers_stack(move || {
        for mut rig in [Form::Json, Form::Xml].map(Rig::new) {
            for (schema, value) in &cases {
                let arguments = format!(r#"{{"v": {value}, "n": 7}}"#);
                let request = strictly(forcing(tool("t", holding(schema.clone()))));
                let reply = rig.say(&request, &rig.call("t", &arguments));
                assert_eq!(reply.calls(), [("t", arguments.as_str())]);
            }
        }
    });
}

#[test]
fn a_format_that_nothing_satisfies_is_refused() {
    let rig = Rig::new(Form::Json);
    for schema in [
        json!(false),
        json!({"enum": []}),
        json!({"type": "integer", "minimum": 2, "maximum": 1}),
        json!({"type": "string", "pattern": "^a$", "minLength": 2}),
        json!({"allOf": [{"type": "string"}, {"type": "null"}]}),
        json!({"$ref": "#"}),
        holding(json!({"$ref": "#"})),
        holding(json!(false)),
    ] {
        let refusal = rig.refusal(&with_format(schema));
        assert!(refusal.contains("the output format is satisfied by no value"), "{refusal}");
    }
}

fn hostile_schemas() -> Vec<Value> {
    let chain = |length: usize, link: &dyn Fn(Value) -> Value| {
        let links = (1..=length).map(|next| link(json!({"$ref": format!("#/d/{next}")})));
        json!({"$ref": "#/d/0", "d": links.chain([json!({"type": "object"})]).collect::<Vec<_>>()})
    };
    let doubled = |mut to: Value| {
        to["minProperties"] = 0.into();
        json!({"type": "object", "properties": {"a": to, "b": to}})
    };
    let wide = json!({"properties": {"x": {"anyOf": vec![json!({"type": "array"}); 200]}}});
    let large = json!({"properties": {"x": {"prefixItems": vec![json!({}); 5_000]}}});
    let union = json!({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]});
    vec![
        chain(1_200, &|to| to),
        chain(60, &doubled),
        chain(40, &|to| json!({"allOf": [to, to], "properties": {"a": to}})),
        json!({"allOf": vec![union; 60]}),
        json!({"allOf": [large, wide, wide]}),
        json!({"required": (0..4_000).map(|n| n.to_string()).collect::<Vec<_>>()}),
    ]
}

#[test]
fn a_hostile_schema_is_refused_or_set_aside() {
    on_a_browsers_stack(|| {
        for rig in [Form::Json, Form::Xml].map(Rig::new) {
            for schema in hostile_schemas() {
                let request = with_tools(vec![tool("t", schema.clone())]);
                assert!(rig.refusal(&strictly(request.clone())).contains("the tool `t`"));
                assert!(rig.warnings(&request).concat().contains("`t` is not enforced"));
                assert!(rig.refusal(&with_format(schema)).contains("the output format"));
            }
            let rules: String = (0..2_500).map(|n| format!("\nr{n}:r{}", n + 1)).collect();
            let json = format!(r#"start: %json {{"minimum": "{}"}}"#, "é".repeat(80));
            for lark in
                [format!("start: r0{rules}"), json, "start: \"a\" }".into(), "start: <[2]>".into()]
            {
                let request = with_tools(vec![text_tool("t", Some(Grammar::Lark(lark)))]);
                assert!(
                    rig.warnings(&request)[0].starts_with("The grammar of the tool `t` is not")
                );
            }
        }
    });
}

#[test]
fn a_schema_that_forces_text_without_end_meets_the_token_limit() {
    let many = |items| json!({"type": "array", "minItems": 500_000, "items": items});
    let tools = [
        tool("t", holding(json!({"type": "string", "pattern": "^((a{1000}){1000}){1000}$"}))),
        tool("t", holding(many(many(json!({"const": 1}))))),
        text_tool("t", Some(Grammar::Lark("start: \"a\" start".into()))),
    ];
    for mut rig in [Form::Json, Form::Xml].map(Rig::new) {
        for tool in tools.clone() {
            let request = Request { max_tokens: 500, ..forcing(tool) };
            let is_dropped = rig.warnings(&request).concat().contains("`pattern`");
            assert!(is_dropped || rig.wander(&request, 1).ending == Some(Ending::TokenLimit));
        }
    }
}

/// A WebAssembly module has 1 MiB.
fn on_a_browsers_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(1 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn contradictory_requests_are_refused() {
    let choosing = |tool_choice| Request { tool_choice, ..with_tools(file_tools()) };
    let messages = vec![user("a"), assistant("It is", &[])];
    let broken = Format::JsonSchema(Schema { json: "{".into(), strict: false });
    let cases = [
        (choosing(ToolChoice::Required(vec![])), "allows no tool"),
        (choosing(ToolChoice::Among(vec!["x".into()])), "names `x`"),
        (with_tools([file_tools(), file_tools()].concat()), "Two tools are named `read`"),
        (with_tools(vec![tool("a\"b", json!({}))]), "is no tool name"),
        (Request { format: broken, ..ask("a") }, "is no JSON"),
        (Request { messages: messages.clone(), ..with_format(json!({})) }, "cannot be continued"),
        (
            Request { messages: messages.clone(), ..forcing(tool("t", json!({}))) },
            "cannot be continued",
        ),
    ];
    let mut rig = Rig::new(Form::Json);
    for (request, words) in cases {
        assert!(rig.refusal(&request).contains(words), "{words}");
    }
    assert_eq!(rig.say(&Request { messages, ..with_tools(file_tools()) }, " so.").text, " so.");
}
