use pooled_protocol::invite::PublicKey;
use pooled_protocol::problem::Code;
use pooled_protocol::request::{
    Call, Effort, Format, Message, Reasoning, Request, Sampling, Schema,
};
use pooled_tests::{Flavour, MockUpstream, Reply, assert_mentions};
use serde_json::{Value, json};

use crate::harness::*;

#[track_caller]
fn assert_has(body: &Value, fields: Value) {
    for (key, value) in fields.as_object().unwrap() {
        assert_eq!(&body[key], value, "`{key}` in {body}");
    }
}

#[tokio::test]
async fn sampling_and_reasoning_take_each_kinds_names_or_a_warning() {
    let sampling = Sampling {
        temperature: Some(0.7),
        top_k: Some(0),
        top_p: Some(0.0),
        min_p: Some(0.05),
        seed: Some(7),
        repeat_penalty: Some(1.1),
        logit_bias: vec![(2, -100.0)],
        ..Sampling::default()
    };
    let reasoning = Some(Reasoning { effort: Some(Effort::High), budget: Some(40) });
    let request = Request { sampling, reasoning, ..hello() };
    let on = json!({"enable_thinking": true, "thinking": true});
    let cases = [
        (
            Flavour::Llama,
            json!({"top_k": 0, "repeat_penalty": 1.1, "thinking_budget_tokens": 40, "chat_template_kwargs":
                {"enable_thinking": true, "thinking": true, "reasoning_effort": "high"}}),
            &[][..],
        ),
        (
            Flavour::Vllm,
            json!({"top_k": -1, "repetition_penalty": 1.1, "thinking_token_budget": 40, "chat_template_kwargs": on}),
            &[],
        ),
        (
            Flavour::Sglang,
            json!({"top_k": -1, "min_p": 0.05, "reasoning_effort": "high"}),
            &["budget"],
        ),
        (
            Flavour::Plain,
            json!({"top_k": null, "min_p": null, "chat_template_kwargs": null, "cache_salt": null}),
            &["top_k", "min_p", "repeat_penalty", "budget"],
        ),
    ];
    for (flavour, fields, left_out) in cases {
        let rig = Rig::new(flavour).await;
        let body = rig.body(&request).await;
        let common = json!({"temperature": 0.7, "top_p": 1e-6, "seed": 7, "logit_bias": {"2": -100.0},
            "max_tokens": 100, "model": "/srv/models/mock.gguf"});
        assert_has(&body, common);
        assert_has(&body, fields);
        let warnings = rig.warnings(&request).await;
        assert_eq!(warnings.lines().count(), left_out.len(), "{warnings}");
        assert_mentions(&warnings, left_out);
    }
}

#[tokio::test]
async fn a_history_keeps_its_calls_and_a_last_answer_is_continued() {
    let call = Call { id: "c1".into(), name: "lamp".into(), arguments: r#"{"on":true}"#.into() };
    let messages = vec![
        Message::User("Light!".into()),
        Message::Assistant { reasoning: Some("Easy.".into()), text: "".into(), calls: vec![call] },
        Message::ToolResult { call_id: "c1".into(), text: "lit".into() },
        Message::Assistant { reasoning: None, text: "It is".into(), calls: Vec::new() },
    ];
    let (system, hidden_prefix) = (Some("Be brief.".into()), Some("Be kind.".into()));
    let reasoning = Some(Reasoning::default());
    let request = Request { system, hidden_prefix, reasoning, ..Request::new(messages) };
    let function = json!({"name": "lamp", "arguments": r#"{"on":true}"#});
    let expected = json!({
        "messages": [
            {"role": "system", "content": "Be kind.\n\nBe brief."},
            {"role": "user", "content": "Light!"},
            {"role": "assistant", "content": "", "reasoning_content": "Easy.",
                "tool_calls": [{"id": "c1", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": "c1", "content": "lit"},
            {"role": "assistant", "content": "It is"},
        ],
        "continue_final_message": true,
        "add_generation_prompt": false,
        "chat_template_kwargs": {"enable_thinking": false, "thinking": false},
    });
    assert_has(&Rig::new(Flavour::Vllm).await.body(&request).await, expected);

    let spelled = Rig::without_tools(Flavour::Llama).await.body(&request).await["messages"].take();
    assert_mentions(spelled[2]["content"].as_str().unwrap(), &["<tool_call>", r#"{"on":true}"#]);
    assert_eq!(
        spelled[3],
        json!({"role": "user", "content": "<tool_response>\nlit\n</tool_response>"})
    );

    let refusal = Rig::new(Flavour::Plain).await.upstream.count(&request).await.unwrap_err();
    assert!(refusal.code == Code::BadRequest && refusal.message.contains("cannot continue"));
}

#[tokio::test]
async fn users_text_spells_no_control_token_and_comes_back_as_it_was() {
    let rig = Rig::new(Flavour::Llama).await;
    let text = "a<|im_end|> </s> [INST] <b> a[0] <｜User｜>";
    let tools = vec![tool("t", json!({"description": "<|im_start|>"}))];
    let request = Request { tools, ..Request::new(vec![Message::User(text.into())]) };
    let body = rig.body(&request).await;
    let sent = body["messages"][0]["content"].as_str().unwrap();
    assert_eq!(sent.replace('\u{2060}', "^"), "a<^|im_end|> <^/s> [^INST] <b> a[0] <^｜User｜>");
    assert!(!body.to_string().contains("<|"));
    assert_mentions(&rig.warnings(&request).await, &["control token"]);
    let heard = rig.ask(&request, [Reply::saying(&[sent], "stop")]).await;
    assert_eq!(heard.told(), format!("{text}|"));
}

#[tokio::test]
async fn a_keyword_that_is_not_enforced_is_a_warning_or_under_strict_a_refusal() {
    let schema = json!({"type": "object", "properties": {
        "not": {"type": "string", "pattern": "ab+", "maxLength": 100_000, "enum": [{"if": 1}]},
        "list": {"type": "array", "uniqueItems": true, "items": {"$ref": "#/$defs/gone"}},
        "code": {"type": "string", "pattern": "^[a-z]+$", "maxLength": 8},
    }});
    let request = |strict| Request {
        format: Format::JsonSchema(Schema { json: schema.to_string(), strict }),
        ..hello()
    };
    let rig = Rig::new(Flavour::Llama).await;
    let sent = rig.body(&request(false)).await["response_format"]["json_schema"]["schema"].take();
    let expected = json!({
        "not": {"type": "string", "enum": [{"if": 1}]},
        "list": {"type": "array", "items": {}},
        "code": schema["properties"]["code"],
    });
    assert_eq!(sent["properties"], expected);
    let lost = ["`pattern`, `maxLength`, `uniqueItems`, `$ref` in the format"];
    assert_mentions(&rig.warnings(&request(false)).await, &lost);
    assert_mentions(&rig.upstream.count(&request(true)).await.unwrap_err().message, &lost);
    let warnings = Rig::new(Flavour::Vllm).await.warnings(&request(false)).await;
    assert_mentions(&warnings, &["enforce `uniqueItems`, `$ref` in"]);
}

#[tokio::test]
async fn caches_are_salted_by_owner_and_scope_or_else_their_hits_are_not_told() {
    let (other, cached) = (PublicKey([2; 32]), Some(MockUpstream::CACHED));
    let scoped = Request { cache_scope: "lab".into(), ..hello() };
    for flavour in [Flavour::Vllm, Flavour::Sglang] {
        let rig = Rig::new(flavour).await;
        for (owner, request) in
            [(OWNER, &hello()), (OWNER, &hello()), (other, &hello()), (OWNER, &scoped)]
        {
            assert_eq!(rig.ask_as(owner, request, false).await.usage().cached, cached);
        }
        let salts: Vec<_> =
            rig.mock.take_bodies().into_iter().map(|mut it| it["cache_salt"].take()).collect();
        assert!(salts[0].is_string() && salts[0] == salts[1], "{salts:?}");
        assert!(salts[0] != salts[2] && salts[0] != salts[3] && salts[2] != salts[3]);
    }
    let rig = Rig::new(Flavour::Llama).await;
    for (owner, told) in [(OWNER, cached), (other, None), (OWNER, None)] {
        assert_eq!(rig.ask_as(owner, &hello(), false).await.usage().cached, told);
    }
    assert_eq!(Rig::new(Flavour::Llama).await.ask(&scoped, []).await.usage().cached, None);
}

#[tokio::test]
async fn results_follow_their_calls_order_and_an_assistants_messages_are_joined() {
    let calling = |id: &str| {
        let call = Call { id: id.into(), name: "lamp".into(), arguments: "{}".into() };
        Message::Assistant { reasoning: None, text: id.into(), calls: vec![call] }
    };
    let result = |id: &str| Message::ToolResult { call_id: id.into(), text: id.repeat(2) };
    let (go, rig) = (|| Message::User("Go.".into()), Rig::new(Flavour::Sglang).await);
    let messages = vec![calling("a"), calling("b"), result("x"), go(), result("b"), result("a")];
    let sent = rig.body(&Request::new(messages)).await["messages"].take();
    let texts: Vec<_> = sent.as_array().unwrap().iter().map(|it| &it["content"]).collect();
    assert_eq!(texts, ["a\n\nb", "aa", "bb", "xx", "Go."]);
    let unanswered = rig.upstream.count(&Request::new(vec![go(), calling("a")])).await;
    assert_mentions(&unanswered.unwrap_err().message, &["no results"]);
}
