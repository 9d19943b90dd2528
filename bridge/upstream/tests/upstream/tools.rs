use pooled_protocol::request::{Format, Grammar, Request, Tool, ToolChoice, ToolInput};
use pooled_tests::{Flavour, Reply, assert_mentions};
use serde_json::{Value, json};

use crate::harness::*;

fn start(index: u8, id: &str, name: &str) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": ""}}]})
}

fn more(index: u8, arguments: &str) -> Value {
    json!({"tool_calls": [{"index": index, "id": null, "function": {"name": null, "arguments": arguments}}]})
}

fn with_tools() -> Request {
    let patch = Tool {
        name: "patch".into(),
        input: ToolInput::Text(Some(Grammar::Regex(".*".into()))),
        ..lamp()
    };
    Request { tools: vec![lamp(), patch], ..hello() }
}

#[tokio::test]
async fn a_servers_calls_come_one_at_a_time_and_only_when_valid() {
    let on = || vec![start(0, "a", "lamp"), more(0, r#"{"on":"#), more(0, "true}")];
    let patch = vec![start(1, "b", "patch"), more(1, r#"{"input": "a\"#), more(1, r#"nb"}"#)];
    let said = |text: &str| vec![json!({"content": text})];
    let cases = [
        (
            [said("Yes."), on(), patch.clone(), said("\n")].concat(),
            "tool_calls",
            16,
            "Yes.[lamp {\"on\":true}][patch a\nb]|Calls",
        ),
        ([on(), patch].concat(), "tool_calls", 1, r#"[lamp {"on":true}]|Calls"#),
        (
            [on(), vec![start(0, "b", "lamp")]].concat(),
            "stop",
            16,
            r#"[lamp {"on":true}][lamp {}]|Calls"#,
        ),
        (on()[..2].to_vec(), "length", 16, r#"[lamp {"on":|TokenLimit"#),
        (on()[..2].to_vec(), "tool_calls", 16, r#"[lamp {"on":!upstream_failed"#),
        (vec![start(0, "a", "shell")], "tool_calls", 16, "!upstream_failed"),
    ];
    let rig = Rig::new(Flavour::Vllm).await;
    for (deltas, finish, max_calls, told) in cases {
        let request = Request { max_calls, ..with_tools() };
        assert_eq!(rig.ask(&request, [Reply::Deltas(deltas, finish)]).await.told(), told);
    }
    assert_mentions(&rig.warnings(&with_tools()).await, &["grammar"]);
}

#[tokio::test]
async fn a_required_call_narrows_the_list_and_must_come() {
    let request = Request {
        tool_choice: ToolChoice::Required(vec!["lamp".into()]),
        max_calls: 1,
        ..with_tools()
    };
    for flavour in KNOWN {
        let rig = Rig::new(flavour).await;
        assert_mentions(&rig.ask(&request, []).await.problem().message, &["required call"]);
        let body = rig.mock.take_bodies().remove(0);
        assert_eq!(
            (&body["tool_choice"], &body["parallel_tool_calls"]),
            (&json!("required"), &json!(false))
        );
        assert_eq!(body["tools"].as_array().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn where_a_server_offers_no_tools_the_prompt_does_and_calls_are_read_from_the_text() {
    let call = "<tool_call>\n{\"name\": \"lamp\", \"arguments\": {\"on\": true}}\n</tool_call>";
    let made = r#"[lamp {"on":true}]"#;
    let cases = [
        (format!("So é{call}\n{call}"), format!("So é{made}{made}|Calls")),
        (call.replace("</tool_call>", ""), format!("{made}|Calls")),
        ("a <tool_call>no</tool_call> <tool".into(), "a <tool_call>no</tool_call> <tool|".into()),
    ];
    for flavour in KNOWN {
        let rig = Rig::without_tools(flavour).await;
        let body = rig.body(&with_tools()).await;
        assert!(body["tools"].is_null());
        assert_mentions(body["messages"][0]["content"].as_str().unwrap(), &["lamp", "<tool_call>"]);
        assert_mentions(&rig.warnings(&with_tools()).await, &["not held to its schema"]);
        for (text, told) in &cases {
            let letters: Vec<_> = text.split_inclusive(|_| true).collect();
            for pieces in [letters, vec![text]] {
                let heard = rig.ask(&with_tools(), [Reply::saying(&pieces, "stop")]).await;
                assert_eq!(heard.told(), *told);
            }
        }
    }
}

#[tokio::test]
async fn a_call_that_the_server_cannot_force_or_offer_beside_a_format_is_held_to_a_schema() {
    let tree =
        json!({"$defs": {"n": {"type": "null"}}, "properties": {"on": {"$ref": "#/$defs/n"}}});
    let tool_choice = ToolChoice::Required(vec!["lamp".into()]);
    let forced = Request { tools: vec![tool("lamp", tree)], tool_choice, ..hello() };
    let call = || Reply::saying(&[r#"{"name": "lamp", "#, r#""arguments": {"on": null}}"#], "stop");
    let rig = Rig::without_tools(Flavour::Llama).await;
    assert_eq!(rig.ask(&forced, [call()]).await.told(), r#"[lamp {"on":null}]|Calls"#);
    let schema = rig.mock.take_bodies()[0]["response_format"]["json_schema"]["schema"].take();
    let follow = |from: &Value| schema.pointer(&from["$ref"].as_str().unwrap()[1..]).unwrap();
    let arguments = follow(&schema["anyOf"][0]["properties"]["arguments"]);
    assert_eq!(follow(&arguments["properties"]["on"])["type"], "null");

    let (rig, either) =
        (Rig::new(Flavour::Vllm).await, Request { format: Format::JsonObject, ..with_tools() });
    assert_eq!(rig.ask(&either, [call()]).await.told(), r#"[lamp {"on":null}]|Calls"#);
    let value = Reply::saying(&[r#"{"name": "lamp"}"#], "stop");
    assert_eq!(rig.ask(&either, [value]).await.told(), r#"{"name": "lamp"}|"#);
}
