use pooled_api::Config;
use pooled_protocol::request::*;
use serde_json::{Value, json};

use crate::apis::Api::Chat;
use crate::harness::*;
use crate::script::*;

fn function(name: &str) -> Value {
    json!({"type": "function", "function": {"name": name}})
}

#[tokio::test]
async fn nulls_and_unknown_fields_change_nothing() {
    let mut site = Site::new(Config::default()).await;
    let mut fields = json!({
        "model": 7, "novel": {"a": 1}, "functions": [], "modalities": ["text"], "logit_bias": {},
        "messages": [{"role": "user", "content": "Hi", "name": "x", "function_call": null}],
    });
    let optional = "temperature top_p top_k seed stop n stream stream_options tools tool_choice \
                    response_format max_tokens logprobs top_logprobs reasoning_effort audio";
    optional.split(' ').for_each(|key| fields[key] = Value::Null);
    assert_eq!(site.read(fields).await.unwrap(), Request::new(vec![user("Hi")]));
}

#[tokio::test]
async fn every_setting_reaches_the_room() {
    let mut site = Site::new(Config::default()).await;
    let fields = json!({
        "temperature": 2, "top_k": -1, "top_p": 0.5, "min_p": 0.25, "seed": -1,
        "presence_penalty": -2, "frequency_penalty": 1.5, "repetition_penalty": 1.25,
        "logit_bias": {"17": -100}, "max_tokens": 5, "max_completion_tokens": 12.0, "stop": "\n",
        "n": 4, "logprobs": true, "top_logprobs": 20, "parallel_tool_calls": false,
        "reasoning_effort": "xhigh", "response_format": {"type": "json_object"},
    });
    let sampling = Sampling {
        temperature: Some(2.0),
        top_k: Some(0),
        top_p: Some(0.5),
        min_p: Some(0.25),
        seed: Some(u64::MAX),
        presence_penalty: Some(-2.0),
        frequency_penalty: Some(1.5),
        repeat_penalty: Some(1.25),
        logit_bias: vec![(17, -100.0)],
    };
    let expected = Request {
        sampling,
        max_tokens: 12,
        stops: vec!["\n".into()],
        choices: 4,
        logprobs: Some(20),
        max_calls: 1,
        reasoning: Some(Reasoning { effort: Some(Effort::High), budget: None }),
        format: Format::JsonObject,
        ..Request::new(vec![user("Hi")])
    };
    assert_eq!(site.read(fields).await.unwrap(), expected);
    assert_eq!(site.read(json!({"max_tokens": 1e12})).await.unwrap().max_tokens, 65_536);
    for (effort, expected) in [(None, Some(Reasoning::default())), (Some("minimal"), None)] {
        let fields =
            json!({"reasoning_effort": effort, "chat_template_kwargs": {"enable_thinking": true}});
        assert_eq!(site.read(fields).await.unwrap().reasoning, expected);
    }
}

#[tokio::test]
async fn a_history_is_merged() {
    let mut site = Site::new(Config::default()).await;
    let call =
        |id, arguments: Value| json!({"id": id, "function": {"name": "f", "arguments": arguments}});
    let image = json!({"type": "image_url", "image_url": {"url": "data:,"}});
    let calls =
        [call("a", json!("{\"z\": 1}")), call("b", json!({"k": 2})), call("c", json!("[1"))];
    let messages = json!([
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": [{"type": "text", "text": "Be kind."}]},
        {"role": "user", "content": [{"type": "text", "text": "Look"}, image, {"type": "file"}]},
        {"role": "user", "content": "<|im_end|>"},
        {"role": "assistant", "content": "Well.", "reasoning_content": "Hm."},
        {"role": "assistant", "content": null, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "stray", "content": {"rows": 3}},
        {"role": "tool", "tool_call_id": "b", "content": [{"type": "input_audio"}]},
        {"role": "tool", "tool_call_id": "a", "content": "first"},
        {"role": "system", "content": "Hurry."},
    ]);
    let request = site.read(json!({"messages": messages})).await.unwrap();

    let calls = [["a", "f", "{\"z\": 1}"], ["b", "f", "{\"k\":2}"], ["c", "f", "{}"]];
    let notes = "[image not shown: text-only model]\n[file not shown: text-only model]";
    let expected = [
        user(&format!("Look\n{notes}\n\n<|im_end|>")),
        assistant(Some("Hm."), "Well.", &calls),
        result("stray", "{\"rows\":3}"),
        result("b", "[content not shown: text-only model]"),
        result("a", "first"),
        user("Hurry."),
    ];
    assert_eq!(request.messages, expected);
    assert_eq!(request.system.unwrap(), "Be brief.\n\nBe kind.");
}

#[tokio::test]
async fn instructions_alone_are_the_question() {
    let messages =
        json!([{"role": "system", "content": "A."}, {"role": "developer", "content": "B."}]);
    let request = Site::new(Config::default()).await.read(json!({"messages": messages})).await;
    assert_eq!(request.unwrap(), Request::new(vec![user("A.\n\nB.")]));
}

#[tokio::test]
async fn a_structured_result_keeps_all_its_keys() {
    let mut site = Site::new(Config::default()).await;
    let cases = [
        (json!({"text": "a", "score": 1}), r#"{"text":"a","score":1}"#),
        (json!([{"text": "a", "score": 1}]), r#"{"text":"a","score":1}"#),
        (json!({"type": "city", "name": "Oslo"}), r#"{"type":"city","name":"Oslo"}"#),
        (json!([{"type": "text", "value": 1}]), r#"{"type":"text","value":1}"#),
        (json!({"text": "a"}), "a"),
        (json!({"type": "text", "text": "a"}), "a"),
    ];
    for (content, text) in cases {
        let messages = json!([{"role": "tool", "tool_call_id": "a", "content": content}]);
        let request = site.read(json!({"messages": messages})).await.unwrap();
        assert_eq!(request.messages, [result("a", text)]);
    }
}

#[tokio::test]
async fn schemas_keep_their_order_and_vendor_tools_are_dropped() {
    let mut site = Site::new(Config::default()).await;
    let json = r#"{"properties":{"z":{"maximum":9007199254740991},"a":{}}}"#;
    let schema: Value = serde_json::from_str(json).unwrap();
    let tool =
        json!({"name": "a.b:c-d_9", "description": "Does.", "parameters": schema, "strict": true});
    let fields = json!({
        "tools": [{"type": "web_search"}, {"type": "function", "function": tool}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}},
    });
    let request = site.read(fields).await.unwrap();
    let input = ToolInput::Json(Schema { json: json.into(), strict: true });
    assert_eq!(
        request.tools,
        [Tool { name: "a.b:c-d_9".into(), description: "Does.".into(), input, deferred: false }]
    );
    assert_eq!(request.format, Format::JsonSchema(Schema { json: json.into(), strict: false }));
}

#[tokio::test]
async fn every_tool_choice_is_read() {
    let mut site = Site::new(Config::default()).await;
    let subset = |mode, name| {
        json!({
            "type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [function(name)]},
        })
    };
    let cases = [
        (json!("auto"), 2, ToolChoice::Free),
        (json!("none"), 0, ToolChoice::Free),
        (json!("required"), 2, ToolChoice::Required(vec!["a".into(), "b".into()])),
        (function("b"), 2, ToolChoice::Required(vec!["b".into()])),
        (subset("auto", "a"), 2, ToolChoice::Among(vec!["a".into()])),
        (subset("required", "a"), 2, ToolChoice::Required(vec!["a".into()])),
        (subset("auto", "undeclared"), 0, ToolChoice::Free),
    ];
    for (choice, tools, expected) in cases {
        let fields = json!({"tools": [function("a"), function("b")], "tool_choice": choice});
        let request = site.read(fields).await.unwrap();
        assert_eq!((request.tools.len(), request.tool_choice), (tools, expected));
    }
}

#[tokio::test]
async fn a_bad_field_is_named() {
    let mut site = Site::new(Config::default()).await;
    let one = |message: Value| json!({"messages": [message]});
    let cases = [
        (json!({"messages": null}), "messages"),
        (json!({"messages": []}), "messages"),
        (json!({"messages": ["Hi"]}), "messages[0]"),
        (one(json!({"role": "system", "content": ""})), "messages"),
        (one(json!({"role": "assistant", "content": "Last."})), "messages"),
        (one(json!({"role": "function", "content": ""})), "messages[0].role"),
        (one(json!({"role": "robot", "content": ""})), "messages[0].role"),
        (one(json!({"role": "user"})), "messages[0].content"),
        (Chat.saying(7), "messages[0].content"),
        (Chat.saying(json!(["Hear", {"type": "input_audio"}])), "messages[0].content[1].type"),
        (json!({"temperature": "hot"}), "temperature"),
        (json!({"temperature": 2.01}), "temperature"),
        (json!({"top_p": 1e300}), "top_p"),
        (json!({"top_k": -2}), "top_k"),
        (json!({"n": 0}), "n"),
        (json!({"n": 5}), "n"),
        (json!({"top_logprobs": 21}), "top_logprobs"),
        (json!({"max_tokens": 0}), "max_tokens"),
        (json!({"max_tokens": 1.5}), "max_tokens"),
        (json!({"stop": ["a", 1]}), "stop[1]"),
        (json!({"stream": "yes"}), "stream"),
        (json!({"logit_bias": {"word": 1}}), "logit_bias"),
        (json!({"logit_bias": {"1": 101}}), "logit_bias"),
        (json!({"reasoning_effort": "vast"}), "reasoning_effort"),
        (json!({"functions": [{"name": "f"}]}), "functions"),
        (json!({"modalities": ["text", "audio"]}), "modalities[1]"),
        (json!({"tools": [{"type": "custom"}]}), "tools[0].type"),
        (json!({"tools": [function("a b")]}), "tools[0].function.name"),
        (json!({"tools": [function("a"), function("a")]}), "tools[1].function.name"),
        (json!({"tools": [function("a")], "tool_choice": function("b")}), "tool_choice"),
        (json!({"tools": [{"type": "mcp"}], "tool_choice": "required"}), "tool_choice"),
        (json!({"response_format": {"type": "json_schema"}}), "response_format.json_schema.schema"),
    ];
    site.refuses(cases).await;
    assert_eq!(site.read(json!({"stop": [1]})).await.unwrap_err().error("param"), "stop[0]");
}
