use pooled_protocol::request::*;
use serde_json::{Value, json};

use crate::apis::Api::Messages;
use crate::harness::*;
use crate::script::*;

fn said(role: &str, content: Value) -> Value {
    json!({"role": role, "content": content})
}

fn block(text: &str) -> Value {
    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}})
}

fn tool_use(id: &str, name: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": name, "input": {"z": 1, "a": 2}})
}

fn tool_result(id: &str, content: Value) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": content})
}

fn deferred(name: &str) -> Value {
    json!({
        "name": name, "description": "Does \"it\".", "input_schema": {"type": "object"},
        "defer_loading": true,
    })
}

fn reference(name: &str) -> Value {
    json!({"type": "tool_reference", "tool_name": name})
}

const INPUT: &str = r#"{"z":1,"a":2}"#;

#[tokio::test]
async fn nulls_and_unknown_fields_change_nothing() {
    let mut fields =
        json!({"metadata": {"user_id": "x"}, "context_management": {}, "mcp_servers": []});
    let optional = "system tools tool_choice thinking output_config output_format \
                    stop_sequences stream temperature";
    optional.split(' ').for_each(|key| fields[key] = Value::Null);
    assert_eq!(
        Site::of(Messages).await.read(fields).await.unwrap(),
        Request::new(vec![user("Hi")])
    );
}

#[tokio::test]
async fn every_setting_reaches_the_room() {
    let schema = || Schema { json: "{\"type\":\"object\"}".into(), strict: false };
    let fields = json!({
        "max_tokens": 7, "temperature": 1, "top_k": 3, "stop_sequences": ["END"],
        "output_format": {"type": "json_schema", "schema": {"type": "object"}},
        "tools": [{"type": "custom", "name": "f", "description": "Does.", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": true},
    });
    let input = ToolInput::Json(schema());
    let expected = Request {
        max_tokens: 7,
        sampling: Sampling { temperature: Some(1.0), top_k: Some(3), ..Sampling::default() },
        stops: vec!["END".into()],
        format: Format::JsonSchema(schema()),
        tools: vec![Tool { name: "f".into(), description: "Does.".into(), input, deferred: false }],
        max_calls: 1,
        ..Request::new(vec![user("Hi")])
    };
    assert_eq!(Site::of(Messages).await.read(fields).await.unwrap(), expected);
}

#[tokio::test]
async fn thinking_is_off_unless_asked_for() {
    let mut site = Site::of(Messages).await;
    let on = |effort, budget| Some(Reasoning { effort, budget });
    let cases = [
        (json!(null), json!("high"), None),
        (json!({"type": "disabled"}), json!("high"), None),
        (json!({"type": "novel"}), json!(null), None),
        (json!({"type": "adaptive"}), json!("none"), None),
        (json!({"type": "adaptive"}), json!(null), on(None, None)),
        (
            json!({"type": "enabled", "budget_tokens": 64}),
            json!("low"),
            on(Some(Effort::Low), Some(64)),
        ),
    ];
    for (thinking, effort, expected) in cases {
        let fields = json!({"thinking": thinking, "output_config": {"effort": effort}});
        assert_eq!(site.read(fields).await.unwrap().reasoning, expected);
    }
}

#[tokio::test]
async fn a_history_of_every_block() {
    let thinking =
        |text, signature| json!({"type": "thinking", "thinking": text, "signature": signature});
    let failure =
        json!({"type": "tool_result", "tool_use_id": "b", "content": "No.", "is_error": true});
    let parts = json!([block("Seen"), {"type": "image"}, {"type": "search_result"}]);
    let messages = json!([
        said("user", json!([block("Look"), {"type": "document"}])),
        said("system", json!([block("Hurry.")])),
        said(
            "assistant",
            json!([
                thinking("", SIGNATURE),
                block("Well."),
                tool_use("a", "f"),
                tool_use("b", "g")
            ])
        ),
        said("user", json!([block("And?"), failure, tool_result("a", parts)])),
        said(
            "assistant",
            json!([
                thinking("Visible.", "foreign"), {"type": "redacted_thinking"}, tool_use("c", "f"),
            ])
        ),
        said("user", json!([{"type": "tool_result", "tool_use_id": "c"}])),
    ]);
    let expected = [
        user("Look\n[file not shown: text-only model]\n\nHurry."),
        assistant(Some("Hm?"), "Well.", &[["a", "f", INPUT], ["b", "g", INPUT]]),
        result("b", "Error: No."),
        result(
            "a",
            "Seen\n[image not shown: text-only model]\n[content not shown: text-only model]",
        ),
        user("And?"),
        assistant(Some("Visible."), "", &[["c", "f", INPUT]]),
        result("c", ""),
    ];
    assert_eq!(
        Site::of(Messages).await.read(json!({"messages": messages})).await.unwrap().messages,
        expected
    );
}

#[tokio::test]
async fn the_billing_header_stays_out_of_the_prompt() {
    let mut site = Site::of(Messages).await;
    let header = "x-anthropic-billing-header: cc_version=2.a1b;";
    let forms = [
        json!([block(header), block("One."), block("Two.")]),
        json!(format!("{header}\r\n\r\nOne.\nTwo.")),
        json!("One.\nTwo."),
    ];
    for system in forms {
        assert_eq!(
            site.read(json!({"system": system})).await.unwrap().system.unwrap(),
            "One.\nTwo."
        );
    }
    assert_eq!(site.read(Messages.saying(header)).await.unwrap().messages, [user(header)]);
}

#[tokio::test]
async fn a_last_assistant_message_is_continued_without_thinking() {
    let mut site = Site::of(Messages).await;
    let prefilled = |mut fields: Value| {
        fields["messages"] = json!([said("user", json!("Hi")), said("assistant", json!("Once "))]);
        fields
    };
    let request = site.read(prefilled(json!({"thinking": {"type": "adaptive"}}))).await.unwrap();
    assert_eq!(
        (request.messages, request.reasoning),
        (vec![user("Hi"), assistant(None, "Once ", &[])], None)
    );
    let forced = json!({"tools": [{"name": "f"}], "tool_choice": {"type": "any"}});
    site.refuses([
        (prefilled(forced), "messages"),
        (prefilled(Messages.format(json!({}))), "messages"),
    ])
    .await;
}

#[tokio::test]
async fn every_tool_choice_is_read() {
    let mut site = Site::of(Messages).await;
    let required =
        |names: &[&str]| ToolChoice::Required(names.iter().map(|&name| name.into()).collect());
    let cases = [
        (json!({"type": "auto"}), vec!["a", "b"], ToolChoice::Free),
        (json!({"type": "none"}), vec![], ToolChoice::Free),
        (json!({"type": "any"}), vec!["a", "b"], required(&["a", "b"])),
        (json!({"type": "tool", "name": "b"}), vec!["a", "b"], required(&["b"])),
        (json!({"type": "tool", "name": "c"}), vec!["a", "b", "c"], required(&["c"])),
    ];
    for (choice, names, expected) in cases {
        let fields =
            json!({"tools": [{"name": "a"}, {"name": "b"}, deferred("c")], "tool_choice": choice});
        let request = site.read(fields).await.unwrap();
        assert_eq!((tool_names(&request), &request.tool_choice), (names, &expected));
        assert!(request.tools.iter().all(|tool| !tool.deferred));
    }
}

#[tokio::test]
async fn a_deferred_tool_is_described_where_it_is_first_referenced() {
    let mut site = Site::of(Messages).await;
    let references =
        json!([reference("edit"), reference("edit"), reference("find"), reference("gone")]);
    let mut fields = json!({
        "tools": [deferred("edit"), {"name": "find"}, deferred("spare")],
        "messages": [said("user", json!([tool_result("a", references)]))],
    });
    let request = site.read(fields.clone()).await.unwrap();
    let tools: Vec<_> = request.tools.iter().map(|tool| (&*tool.name, tool.deferred)).collect();
    assert_eq!(tools, [("edit", true), ("find", false)]);
    let lines = [
        "You can now call this tool:",
        r#"{"name":"edit","description":"Does \"it\".","parameters":{"type":"object"}}"#,
        "You can call the tool edit.",
        "You can call the tool find.",
        "The tool gone is not available.",
    ];
    assert_eq!(request.messages, [result("a", &lines.join("\n"))]);

    fields["tools"][1] = json!({"type": "tool_search_tool_regex_20251119", "name": "find"});
    let request = site.read(fields).await.unwrap();
    assert_eq!(tool_names(&request), ["edit", "spare"]);
    assert!(request.tools.iter().all(|tool| !tool.deferred));
}

#[tokio::test]
async fn a_history_can_add_and_remove_tools() {
    let change =
        |kind, name| json!({"type": kind, "tool": {"type": "tool_reference", "name": name}});
    let defined = json!({
        "type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "c"}},
    });
    let changes = json!([change("tool_removal", "a"), change("tool_addition", "b"), defined]);
    let fields = json!({
        "tools": [{"name": "a"}, deferred("b")],
        "messages": [said("user", json!("Hi")), said("system", changes)],
    });
    let request = Site::of(Messages).await.read(fields).await.unwrap();
    assert_eq!(tool_names(&request), ["b", "c"]);
    let [Message::User(text)] = &request.messages[..] else { panic!("{request:?}") };
    assert!(
        ["a is not available", "{\"name\":\"b\"", "{\"name\":\"c\""]
            .iter()
            .all(|part| text.contains(part))
    );
}

#[tokio::test]
async fn a_vendors_tools_are_dropped_with_their_calls() {
    let searched = [json!({"type": "server_tool_use"}), json!({"type": "web_search_tool_result"})];
    let fields = json!({
        "tools": [{"type": "bash_20250124", "name": "bash"}, {"name": "f"}],
        "mcp_servers": [{"name": "m"}],
        "messages": [
            said("user", json!("Hi")),
            said("assistant", json!([searched[0], searched[1], tool_use("a", "bash")])),
            said("user", json!([tool_result("a", json!("Ran.")), block("Go on.")])),
        ],
    });
    let request = Site::of(Messages).await.read(fields).await.unwrap();
    assert_eq!(
        (tool_names(&request), &request.messages[..]),
        (vec!["f"], &[user("Hi\n\nGo on.")][..])
    );
}

#[tokio::test]
async fn a_bad_field_is_named() {
    let bash = json!([{"type": "bash_20250124", "name": "bash"}]);
    let cases = [
        (json!({"max_tokens": null}), "max_tokens"),
        (json!({"max_tokens": -1}), "max_tokens"),
        (json!({"messages": null}), "messages"),
        (json!({"messages": [], "system": "Alone."}), "messages"),
        (json!({"messages": [said("tool", json!(""))]}), "messages[0].role"),
        (Messages.saying(json!(null)), "messages[0].content"),
        (Messages.saying(json!([{"type": "search_result"}])), "messages[0].content[0].type"),
        (Messages.saying(json!([{"type": "container_upload"}])), "messages[0].content[0].type"),
        (json!({"system": 7}), "system"),
        (json!({"temperature": 1.01}), "temperature"),
        (json!({"thinking": true}), "thinking"),
        (json!({"thinking": {"type": "enabled", "budget_tokens": -1}}), "thinking.budget_tokens"),
        (json!({"output_config": {"effort": "vast"}}), "output_config.effort"),
        (json!({"output_format": {"type": "json_schema"}}), "output_format.schema"),
        (json!({"tools": [{"name": "a"}, deferred("a")]}), "tools[1].name"),
        (json!({"tools": [{"name": "a", "input_schema": []}]}), "tools[0].input_schema"),
        (json!({"tool_choice": {"type": "some"}}), "tool_choice.type"),
        (json!({"tools": bash, "tool_choice": {"type": "any"}}), "tool_choice"),
        (json!({"tools": bash, "tool_choice": {"type": "tool", "name": "bash"}}), "tool_choice"),
    ];
    Site::of(Messages).await.refuses(cases).await;
}
