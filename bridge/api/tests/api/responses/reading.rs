use pooled_protocol::request::*;
use serde_json::{Value, json};

use crate::apis::Api::Responses;
use crate::harness::*;
use crate::script::*;

fn function(name: &str) -> Value {
    json!({"type": "function", "name": name})
}

fn namespace(name: &str, tools: Value) -> Value {
    json!({"type": "namespace", "name": name, "tools": tools})
}

#[tokio::test]
async fn nulls_and_unknown_fields_change_nothing() {
    let mut fields = json!({
        "input": "Hi", "truncation": "auto", "reasoning": {"summary": "auto"}, "background": false,
        "text": {"verbosity": "low"}, "include": ["file_search_call.results"],
        "client_metadata": {},
    });
    let optional = "instructions tools tool_choice previous_response_id conversation prompt store \
                    max_output_tokens max_tool_calls top_logprobs parallel_tool_calls stream";
    optional.split(' ').for_each(|key| fields[key] = Value::Null);
    assert_eq!(
        Site::of(Responses).await.read(fields).await.unwrap(),
        Request::new(vec![user("Hi")])
    );
}

#[tokio::test]
async fn every_setting_reaches_the_room() {
    let mut site = Site::of(Responses).await;
    let fields = json!({
        "instructions": "Be brief.", "max_output_tokens": 7, "max_tool_calls": 3, "temperature": 2,
        "reasoning": {"effort": "medium"}, "include": ["message.output_text.logprobs"],
        "text": {"format": {"type": "json_schema", "name": "n", "strict": true, "schema": {}}},
    });
    let expected = Request {
        system: Some("Be brief.".into()),
        max_tokens: 7,
        max_calls: 3,
        sampling: Sampling { temperature: Some(2.0), ..Sampling::default() },
        reasoning: Some(Reasoning { effort: Some(Effort::Medium), budget: None }),
        logprobs: Some(0),
        format: Format::JsonSchema(Schema { json: "{}".into(), strict: true }),
        ..Request::new(vec![user("Hi")])
    };
    assert_eq!(site.read(fields).await.unwrap(), expected);
    for (parallel, calls) in [(true, 16), (false, 1)] {
        let fields = json!({"max_tool_calls": 17, "parallel_tool_calls": parallel});
        assert_eq!(site.read(fields).await.unwrap().max_calls, calls);
    }
}

#[tokio::test]
async fn a_history_of_every_item() {
    let part = |kind, text| json!([{"type": kind, "text": text}]);
    let input = json!([
        {
            "type": "message", "id": "msg_1", "role": "developer",
            "content": part("input_text", "Be kind."),
        },
        {
            "role": "user",
            "content": [{"type": "input_text", "text": "Look"}, {"type": "input_image"}],
        },
        {"type": "reasoning", "summary": [], "encrypted_content": null},
        {"type": "web_search_call"},
        {"type": "mcp_list_tools"},
        {"role": "developer", "content": "Hurry."},
        {
            "type": "reasoning", "content": part("reasoning_text", "Stale"),
            "encrypted_content": SIGNATURE,
        },
        {"role": "assistant", "content": part("output_text", "Well.")},
        {
            "type": "function_call", "call_id": "a", "namespace": "fan", "name": "set",
            "arguments": "{\"z\": 1}",
        },
        {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "\"x\"\n"},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Patched."},
        {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_file"}]},
        {
            "type": "reasoning", "summary": part("summary_text", "Summed."),
            "encrypted_content": "b3BhcXVl",
        },
        {
            "type": "reasoning", "summary": part("summary_text", "Less"),
            "content": part("reasoning_text", "More."),
        },
        {"role": "user", "content": "So?"},
    ]);
    let fields = json!({"instructions": "Be brief.", "input": input});
    let request = Site::of(Responses).await.read(fields).await.unwrap();
    let calls = [["a", "fan.set", "{\"z\": 1}"], ["b", "patch", r#"{"input":"\"x\"\n"}"#]];
    let expected = [
        user("Look\n[image not shown: text-only model]\n\nHurry."),
        assistant(Some("Hm?"), "Well.", &calls),
        result("b", "Patched."),
        result("a", "[file not shown: text-only model]"),
        assistant(Some("Summed.\n\nMore."), "", &[]),
        user("So?"),
    ];
    assert_eq!(request.messages, expected);
    assert_eq!(request.system.unwrap(), "Be brief.\n\nBe kind.");
}

#[tokio::test]
async fn every_kind_of_tool() {
    let grammar = |name, syntax| {
        json!({
            "type": "custom", "name": name,
            "format": {"type": "grammar", "syntax": syntax, "definition": "x"},
        })
    };
    let mut fan = namespace("fan", json!([grammar("a", "lark"), grammar("b", "regex")]));
    fan["description"] = json!("The fan.");
    fan["tools"][0]["description"] = json!("Does.");
    let later = json!({
        "type": "function", "name": "f", "parameters": {}, "strict": true, "defer_loading": true,
    });
    let fields = json!({
        "tools": [function("f"), fan, {"type": "web_search"}, {"type": "tool_search"}],
        "input": ["Hi", {"type": "additional_tools", "tools": [later, {"type": "custom", "name": "free"}]}],
    });
    let tool = |name: &str, description: &str, input| Tool {
        name: name.into(),
        description: description.into(),
        input,
        deferred: false,
    };
    let expected = [
        tool("f", "", ToolInput::Json(Schema { json: "{}".into(), strict: true })),
        tool("fan.a", "fan: The fan.\n\nDoes.", ToolInput::Text(Some(Grammar::Lark("x".into())))),
        tool("fan.b", "", ToolInput::Text(Some(Grammar::Regex("x".into())))),
        tool("free", "", ToolInput::Text(None)),
    ];
    assert_eq!(Site::of(Responses).await.read(fields).await.unwrap().tools, expected);
}

#[tokio::test]
async fn every_tool_choice_is_read() {
    let mut site = Site::of(Responses).await;
    let tools = json!([
        function("a"), {"type": "custom", "name": "b"}, namespace("n", json!([function("c")])),
    ]);
    let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    let subset = |mode, tools| json!({"type": "allowed_tools", "mode": mode, "tools": tools});
    let cases = [
        (json!("auto"), 3, ToolChoice::Free),
        (json!("none"), 0, ToolChoice::Free),
        (json!("required"), 3, ToolChoice::Required(names(&["a", "b", "n.c"]))),
        (function("a"), 3, ToolChoice::Required(names(&["a"]))),
        (tools[1].clone(), 3, ToolChoice::Required(names(&["b"]))),
        (
            json!({"type": "function", "namespace": "n", "name": "c"}),
            3,
            ToolChoice::Required(names(&["n.c"])),
        ),
        (
            subset("auto", json!([tools[2], tools[0], {"type": "mcp"}])),
            3,
            ToolChoice::Among(names(&["a", "n.c"])),
        ),
        (subset("required", json!([tools[1]])), 3, ToolChoice::Required(names(&["b"]))),
    ];
    for (choice, count, expected) in cases {
        let request = site.read(json!({"tools": tools, "tool_choice": choice})).await.unwrap();
        assert_eq!((request.tools.len(), request.tool_choice), (count, expected));
    }
}

#[tokio::test]
async fn a_bad_field_is_named() {
    let after = |item: Value| json!({"input": ["Hi", item]});
    let custom =
        |format: Value| json!({"tools": [{"type": "custom", "name": "c", "format": format}]});
    let cases = [
        (json!({"input": null}), "input"),
        (json!({"input": [], "instructions": "Alone."}), "input"),
        (json!({"input": 7}), "input"),
        (after(json!({"role": "assistant", "content": "Last."})), "input"),
        (after(json!({"type": "function_call", "name": "f"})), "input"),
        (after(json!({"type": "function_call"})), "input[1].name"),
        (after(json!({"type": "novel"})), "input[1].type"),
        (after(json!({"role": "tool", "content": ""})), "input[1].role"),
        (after(json!({"type": "item_reference", "id": "msg_0"})), "input[1].id"),
        (Responses.saying(json!([{"type": "input_audio"}])), "input[0].content[0].type"),
        (json!({"background": true}), "background"),
        (json!({"conversation": "conv_1"}), "conversation"),
        (json!({"prompt": {"id": "p"}}), "prompt"),
        (json!({"max_tool_calls": 0}), "max_tool_calls"),
        (json!({"reasoning": "high"}), "reasoning"),
        (json!({"text": {"format": {"type": "json_schema"}}}), "text.format.schema"),
        (
            custom(json!({"type": "grammar", "syntax": "ebnf", "definition": ""})),
            "tools[0].format.syntax",
        ),
        (
            json!({"tools": [function("n.c"), namespace("n", json!([function("c")]))]}),
            "tools[1].tools[0].name",
        ),
        (
            json!({"tools": [namespace("n", json!([namespace("m", json!([]))]))]}),
            "tools[0].tools[0]",
        ),
        (
            json!({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}),
            "tool_choice",
        ),
    ];
    Site::of(Responses).await.refuses(cases).await;
}
