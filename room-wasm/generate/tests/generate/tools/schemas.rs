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

fn tagged(tag: Value) -> Value {
    json!({"type": "object", "properties": {"tag": {"const": tag}}, "required": ["tag"]})
}

impl Rig {
    /// The values that a model which picks at random brings to an end.
    fn values(&mut self, request: &Request) -> Vec<Value> {
        let request = Request { max_tokens: 300, ..request.clone() };
        let calls = (0..30).filter_map(|seed| self.wander(&request, seed).calls.pop());
        // An open object may hold a number beyond `f64`.
        let values: Vec<_> = calls.flat_map(|call| serde_json::from_str(&call.1)).collect();
        assert!(values.len() >= 10, "{} walks ended for {request:?}", values.len());
        values
    }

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
        ("oneOf", json!({"oneOf": [tagged(json!(1)), tagged(json!(1.0))]})),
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
fn a_recursion_that_cannot_be_merged_leaves_the_levels_above_it_enforced() {
    let base = "#/$defs/Base";
    let more = json!({"type": "object", "properties": {"n": {"type": "null"}}});
    let parents = [
        json!({"allOf": [{"$ref": base}, more]}),
        json!({"$ref": base, "required": ["id"]}),
        json!({"$ref": base, "properties": {"id": {}}, "additionalProperties": false}),
        json!({"$ref": base, "type": ["object", "array"]}),
    ];
    for mut rig in [Form::Json, Form::Xml].map(Rig::new) {
        for parent in &parents {
            let properties =
                json!({"id": {"$ref": "#/$defs/Id"}, "up": {"$ref": "#/$defs/Parent"}});
            let base_schema =
                json!({"type": "object", "properties": properties, "required": ["id"]});
            let definitions = json!({"Base": base_schema, "Parent": parent, "Id": {"const": 7}});
            let rooted = forcing(tool("t", json!({"$ref": base, "$defs": definitions})));
            for value in rig.values(&rooted) {
                let mut levels = [&value].into_iter().chain(value.get("up"));
                assert!(levels.all(|level| level["id"] == 7), "{value} for {parent}");
            }
            let mut schema = holding(json!({"$ref": "#/$defs/Parent"}));
            schema["properties"]["n"] = json!({"$ref": base});
            schema["$defs"] = definitions;
            let request = forcing(tool("t", schema));
            // A `type` is merged into a copy of the target, so nothing is lost.
            let is_cut = rig.warnings(&request).concat().starts_with("`$ref`");
            assert_eq!(is_cut, parent.get("type").is_none(), "{parent}");
            for value in rig.values(&request) {
                assert!(value["v"]["id"] == 7 && value["n"]["id"] == 7, "{value} for {parent}");
            }
        }
    }
}

#[test]
fn the_objects_of_a_one_of_are_closed() {
    let refer = |name| json!({"$ref": format!("#/properties/v/$defs/{name}")});
    let definitions =
        json!({"a": tagged("a".into()), "b": tagged("b".into()), "c": tagged("a".into())});
    let cases = [
        (json!([refer("a"), refer("b")]), true),
        (json!([tagged(1.into()), refer("b"), {"type": "null"}]), true),
        (json!([refer("a"), refer("c")]), false),
    ];
    for mut rig in [Form::Json, Form::Xml].map(Rig::new) {
        for (branches, is_disjoint) in &cases {
            let request =
                forcing(tool("t", holding(json!({"oneOf": branches, "$defs": definitions}))));
            assert_eq!(rig.warnings(&request).is_empty(), *is_disjoint, "{branches}");
            for value in rig.values(&request) {
                assert!(value["v"].as_object().is_none_or(|object| object.len() == 1), "{value}");
            }
        }
    }
}

#[test]
fn an_integer_without_a_bound_fits_64_bits() {
    for mut rig in [Form::Json, Form::Xml].map(Rig::new) {
        for bound in [
            json!({"type": "integer", "minimum": 1e18}),
            json!({"type": "integer", "maximum": -1e18}),
        ] {
            let values = rig.values(&forcing(tool("t", holding(bound))));
            assert!(values.iter().all(|value| value["v"].is_i64()), "{values:?}");
        }
    }
}

#[test]
fn a_requests_schemas_have_a_budget_of_work() {
    let rig = Rig::new(Form::Json);
    let many = |count: usize, like: Tool| -> Vec<_> {
        (0..count).map(|n| Tool { name: format!("t{n}"), deferred: true, ..like.clone() }).collect()
    };
    let regex = |bytes| text_tool("last", Some(Grammar::Regex("a".repeat(bytes))));
    let full = many(1_000, regex(1_000));
    let words: Vec<_> = (0..2_000).map(|n| n.to_string()).collect();
    let excessive = [
        [full.clone(), vec![regex(1)]].concat(),
        many(500, tool("t", holding(json!({"enum": words})))),
        many(1_000, tool("t", holding(json!({"pattern": format!("^{}$", "a".repeat(1_000))})))),
    ];
    for tools in excessive {
        assert!(rig.refusal(&with_tools(tools)).contains("more than 1000000 nodes"));
    }
    assert_eq!(rig.warnings(&with_tools(full)), [""; 0]);

    let kinds = [
        json!({"type": "string", "pattern": "^[a-z][a-z0-9_-]{2,30}$"}),
        json!({"type": "array", "items": {"enum": ["a", "b", "c", "d"]}}),
        json!({"type": "integer"}),
    ];
    let properties: serde_json::Map<_, _> =
        (0..15).map(|n| (format!("p{n}"), kinds[n % 3].clone())).collect();
    let ordinary = with_tools(many(1_024, tool("t", json!({"properties": properties}))));
    for rig in [rig, Rig::new(Form::Xml)] {
        assert_eq!(rig.warnings(&ordinary), [""; 0]);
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
    let integers: serde_json::Map<_, _> =
        (0..1_000).map(|n| (format!("k{n}"), json!({"type": "integer"}))).collect();
    let cases = [
        (json!({"type": "object", "properties": integers}), r#"{"k999": 2}"#.into()),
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
