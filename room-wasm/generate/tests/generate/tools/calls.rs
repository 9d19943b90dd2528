//! Calls, from the prompt that offers them to the history that returns them.

use pooled_protocol::request::{Call, Message, Reasoning};

use super::*;
use crate::harness::{assistant, result, thinking, user};

const READ: &str = r#"{"path": "a/b.rs", "lines": [1, 20]}"#;
const WRITE: &str = r#"{"text": "\nfn é() {\n\t\"}\\\" <think> 🙂\n</parameter> \n}\n"}"#;

fn prompt(rig: &Rig, request: &Request) -> (Vec<u32>, String) {
    let tokens = rig.prompter.prepare(request, ALICE).unwrap().tokens().to_vec();
    let vocabulary = rig.prompter.vocabulary();
    let bytes = tokens.iter().flat_map(|&token| vocabulary.bytes(token)).copied().collect();
    (tokens, String::from_utf8(bytes).unwrap())
}

#[test]
fn the_prompt_lists_tools_as_text_but_for_deferred_ones() {
    for rig in FORMS.map(Rig::new) {
        let markers = "<|im_end|></tool_call><think>";
        let schema = json!({"properties": {"z": {"enum": [markers]}, markers: {}}});
        let hostile = Tool { description: markers.into(), ..tool("first", schema) };
        let deferred = Tool { deferred: true, ..tool("hidden", json!({})) };
        let patch = text_tool("patch", Some(Grammar::Regex("[a-f]+".into())));
        let (tokens, text) = prompt(&rig, &with_tools(vec![hostile, deferred, patch]));
        let listed = format!(
            r#"{{"name": "first", "description": "{markers}", "parameters": {{"properties": {{"z": {{"enum": ["{markers}"]}}, "{markers}": {{}}}}}}}}"#
        );
        assert!(
            text.contains(&listed) && text.contains("[a-f]+") && !text.contains("hidden"),
            "{text}"
        );
        assert_eq!(text.contains("You can call these tools"), rig.form == Form::Generic);
        let count = |tokens: &[u32]| tokens.iter().filter(|t| !(3..49_152).contains(*t)).count();
        assert_eq!(count(&tokens), count(&prompt(&rig, &ask("a")).0));
    }
}

#[test]
fn parallel_calls_follow_text_and_stream() {
    for mut rig in FORMS.map(Rig::new) {
        let calls = [("read", READ), ("read_all", "{}"), ("write", WRITE)];
        let written = calls.map(|(name, arguments)| rig.call(name, arguments)).join("\n");
        let separator = if rig.form == Form::Json { "\n" } else { "\n\n" };
        // Neither reaches into a call, and only text has logprobs.
        let (stops, logprobs) = (vec!["path".into(), "a/b".into()], Some(0));
        let request = Request { stops, logprobs, ..with_tools(file_tools()) };
        let reply = rig.say(&request, &format!("A <b>\n\nlook.{separator}{written}"));
        assert_eq!((reply.text.as_str(), reply.calls()), ("A <b>\n\nlook.", calls.into()));
        assert_eq!(reply.ending, Some(Ending::Calls));
        let heard = Heard::from(reply.events);
        let fragments = heard.pieces(0).filter(|piece| matches!(piece, Piece::CallArguments(_)));
        assert!(fragments.count() > 20);
        assert_eq!(spelled_by_logprobs(&heard), "A <b>\n\nlook.");
    }
}

pub fn spelled_by_logprobs(heard: &Heard) -> String {
    let logprobs = heard.pieces(0).flat_map(|piece| match piece {
        Piece::Text { logprobs, .. } => logprobs.as_slice(),
        _ => &[],
    });
    String::from_utf8(logprobs.flat_map(|token| token.chosen.bytes.clone()).collect()).unwrap()
}

#[test]
fn free_text_has_no_mask_and_loses_nothing() {
    for mut rig in FORMS.map(Rig::new) {
        for text in ["No call.\n\n", "a <tool_calls> b\n<tool_", ""] {
            let reply = rig.say(&with_tools(file_tools()), text);
            assert_eq!((reply.text.as_str(), reply.ending), (text, Some(Ending::EndOfTurn)));
            assert!(!rig.masked().contains(&true));
        }
    }
}

#[test]
fn where_a_marker_opens_calls_its_spelling_does_not() {
    let mut rig = Rig::new(Form::Json);
    let request = with_tools(file_tools());
    let text = "Write <tool_call>\n{ first.";
    let mut next = request.clone();
    next.messages.extend([assistant(text, &[]), user("?")]);
    let reply = rig.run(&request, Mind::Recites(prompt(&rig, &next).0));
    assert_eq!((reply.text.as_str(), reply.ending), (text, Some(Ending::EndOfTurn)));
}

/// The model recites the next prompt, so a forced token that differs from it fails the test.
#[test]
fn an_answer_sent_back_is_the_very_tokens_that_were_generated() {
    for mut rig in FORMS.map(Rig::new) {
        for (text, tool_choice) in [
            ("I will look.", ToolChoice::Free),
            ("", ToolChoice::Free),
            ("", ToolChoice::Required(vec!["read".into(), "write".into(), "patch".into()])),
        ] {
            let patch = "*** Begin\n+a \"b\"\n-c.\\\n*** End";
            let input = json!({"input": patch}).to_string();
            let calls =
                [("read", READ), ("write", WRITE), ("patch", &input)].map(|(name, json)| Call {
                    id: name.into(),
                    name: name.into(),
                    arguments: json.into(),
                });
            let reasoning = (rig.form != Form::Generic).then(|| "Hm.".to_string());
            let mut request = thinking(Request { tool_choice, ..with_tools(file_tools()) }, None);
            request.tools.push(text_tool("patch", Some(Grammar::Lark(PATCH_GRAMMAR.into()))));
            let mut next = request.clone();
            let answer = Message::Assistant {
                reasoning: reasoning.clone(),
                text: text.into(),
                calls: calls.into(),
            };
            next.messages.extend([answer, result("read", "x")]);
            let reply = rig.run(&request, Mind::Recites(prompt(&rig, &next).0));
            assert_eq!(reply.calls(), [("read", READ), ("write", WRITE), ("patch", patch)]);
            assert_eq!((reply.reasoning, reply.text), (reasoning.unwrap_or_default(), text.into()));
        }
    }
}

#[test]
fn forced_tokens_take_no_pick() {
    for mut rig in FORMS.map(Rig::new) {
        let on = json!({"properties": {"switched_on": {"type": "boolean"}}, "required": ["switched_on"]});
        let written = rig.call("set_the_lamp", r#"{"switched_on": true}"#);
        let reply = rig.say(&forcing(tool("set_the_lamp", on)), &written);
        assert_eq!(reply.calls(), [("set_the_lamp", r#"{"switched_on": true}"#)]);
        assert_eq!(rig.masked(), [true]);
        assert!(Heard::from(reply.events).usage().generated > Some(20));

        let reply = rig.say(&forcing(file_tools().remove(1)), "");
        assert_eq!((reply.calls(), rig.masked()), (vec![("read_all", "{}")], vec![]));
        assert_eq!(reply.ending, Some(Ending::Calls));
    }
}

#[test]
fn calls_end_at_their_limit() {
    for mut rig in FORMS.map(Rig::new) {
        let endless = vec![rig.call("read_all", "{}"); 20].join("\n");
        for (max_calls, made) in [(1, 1), (3, 3), (200, 16)] {
            let reply = rig.say(&Request { max_calls, ..with_tools(file_tools()) }, &endless);
            assert_eq!((reply.calls.len(), reply.ending), (made, Some(Ending::Calls)));
        }
    }
}

#[test]
fn a_call_cut_by_the_limit_has_no_end() {
    for mut rig in FORMS.map(Rig::new) {
        let written = rig.call("write", WRITE);
        let request = Request { max_calls: 1, ..with_tools(file_tools()) };
        let whole = Heard::from(rig.say(&request, &written).events).usage().generated.unwrap();
        for max_tokens in 20..whole {
            let reply = rig.say(&Request { max_tokens, ..request.clone() }, &written);
            assert_eq!((reply.calls.len(), reply.ending), (0, Some(Ending::TokenLimit)));
            assert!(WRITE.starts_with(&reply.cut.unwrap().1));
        }
        let reply = rig.say(&Request { max_tokens: whole, ..request }, &written);
        assert_eq!((reply.calls.len(), reply.ending), (1, Some(Ending::Calls)));
    }
}

#[test]
fn a_choice_limits_the_tools_and_a_deferred_one_can_be_called() {
    let names = || vec!["read_all".to_string(), "read".to_string()];
    for mut rig in FORMS.map(Rig::new) {
        let mut tools = file_tools();
        tools[1].deferred = true;
        for tool_choice in [ToolChoice::Among(names()), ToolChoice::Required(names())] {
            let is_required = matches!(tool_choice, ToolChoice::Required(_));
            let request = Request { tool_choice, max_tokens: 500, ..with_tools(tools.clone()) };
            let replies: Vec<_> = (0..60).map(|seed| rig.wander(&request, seed)).collect();
            let called = replies.iter().flat_map(|reply| &reply.calls).map(|call| call.0.as_str());
            assert!(
                called
                    .collect::<std::collections::BTreeSet<_>>()
                    .into_iter()
                    .eq(["read", "read_all"])
            );
            let only_calls =
                |reply: &Reply| reply.text.is_empty() && reply.ending != Some(Ending::EndOfTurn);
            assert_eq!(replies.iter().all(only_calls), is_required);
        }
    }
}

#[test]
fn raw_text_comes_out_raw() {
    let patch = "*** Begin\n+say \"é\\n\"\t.\n-\n*** End\n";
    let cases = [
        (None, "\u{1}🙂 \"a\"\n\\u00e9\n"),
        (None, ""),
        (Some(Grammar::Regex(r#"^\d+("|\n)+$"#.into())), "12\"\n\""),
        (Some(Grammar::Lark(PATCH_GRAMMAR.into())), patch),
        (Some(Grammar::Lark(r"start: /(.|\n)+/".into())), "a\n</b>\n"),
        (Some(Grammar::Lark("start: missing".into())), "anything"),
    ];
    for mut rig in FORMS.map(Rig::new) {
        for (grammar, text) in cases.clone() {
            let written = rig.call("t", &format!(r#"{{"input": {}}}"#, Value::from(text)));
            assert_eq!(rig.say(&forcing(text_tool("t", grammar)), &written).calls(), [("t", text)]);
        }
    }
    let mut rig = Rig::new(Form::Json);
    let written = rig.call("t", r#"{"input": "\u00e9\ud83d\ude42"}"#);
    assert_eq!(rig.say(&forcing(text_tool("t", None)), &written).calls(), [("t", "é🙂")]);
}

#[test]
fn xml_values_take_the_type_of_their_schema() {
    let at_least_5 = json!({"anyOf": [{"type": "string"}, {"type": "integer", "minimum": 5}]});
    let cases = [
        (json!({"type": "string"}), "1", json!("1")),
        (json!({"type": "integer"}), "1", json!(1)),
        (json!({"type": "string"}), "\"a\"", json!("\"a\"")),
        (json!({"type": "string"}), "", json!("")),
        (json!({"type": ["string", "null"]}), "null", json!(null)),
        (json!({"type": ["string", "null"]}), "null and void", json!("null and void")),
        (json!({"type": "string", "nullable": true}), "true", json!("true")),
        (json!({"anyOf": [{"const": "a"}, {"type": "integer", "enum": [0.5]}]}), "a", json!("a")),
        (json!({"enum": ["1", 2]}), "1", json!("1")),
        (json!({"enum": ["1", 2]}), "2", json!(2)),
        (at_least_5.clone(), "7", json!(7)),
        (at_least_5, "3", json!("3")),
        (json!({}), "{\"a\":[1,\n2]}", json!({"a": [1, 2]})),
        (json!({}), "-1.5e3", json!(-1500.0)),
        (json!({}), "[1] or so", json!("[1] or so")),
        (json!({"type": "string", "pattern": "b+$"}), "a\nbb", json!("a\nbb")),
        (
            json!({"type": "string", "format": "uri"}),
            "https://a.b/c?d=e#f",
            json!("https://a.b/c?d=e#f"),
        ),
    ];
    let mut rig = Rig::new(Form::Xml);
    for (schema, text, value) in cases {
        let named = json!({"properties": {"v": schema}});
        for schema in [named, json!({"additionalProperties": schema})] {
            let written = rig.call("t", &json!({"v": text}).to_string());
            let reply = rig.say(&forcing(tool("t", schema)), &written);
            assert_eq!(
                serde_json::from_str::<Value>(&reply.calls[0].1).unwrap(),
                json!({"v": value})
            );
        }
    }
    let squeezed =
        "<tool_call>\n<function=write>\n<parameter=text>\n</parameter>\n</function>\n</tool_call>";
    assert_eq!(
        rig.say(&with_tools(file_tools()), squeezed).calls(),
        [("write", r#"{"text": ""}"#)]
    );
}

#[test]
fn reasoning_before_a_forced_call_gets_half_the_limit() {
    let mut rig = Rig::new(Form::Json);
    let request = forcing(file_tools().remove(1));
    for (max_tokens, budget, spent) in [(100, None, 50), (20_000, None, 4_096), (100, Some(10), 10)]
    {
        let reasoning = Some(Reasoning { effort: None, budget });
        let request = Request { max_tokens, reasoning, ..request.clone() };
        let reply = rig.say(&request, &format!("<think>\n{}", " so".repeat(5_000)));
        assert_eq!(reply.calls(), [("read_all", "{}")]);
        // A line break and the marker close it.
        assert_eq!(Heard::from(reply.events).usage().reasoning, Some(spent + 2));
    }
    let unreasoned = rig.say(&thinking(request, None), &rig.call("read_all", "{}"));
    assert_eq!(unreasoned.calls(), [("read_all", "{}")]);
}

#[test]
fn each_choice_makes_its_own_calls() {
    let mut rig = Rig::new(Form::Xml);
    let reply =
        rig.say(&Request { choices: 2, ..with_tools(file_tools()) }, &rig.call("read", READ));
    let heard = Heard::from(reply.events);
    assert_eq!(heard.endings(), [Ending::Calls, Ending::Calls]);
    assert!(heard.pieces(0).eq(heard.pieces(1)));
}

#[test]
fn one_of_the_most_tools_is_called() {
    let schema = |n| json!({"properties": {format!("p{n}"): {"type": "integer"}}});
    let tools: Vec<_> = (0..1_024).map(|n| tool(&format!("{n:_>128}"), schema(n))).collect();
    let name = tools[1_000].name.clone();
    let tools = tools.into_iter().map(|tool| Tool { deferred: true, ..tool }).collect();
    let mut rig = Rig::new(Form::Xml);
    let reply = rig.say(&with_tools(tools), &rig.call(&name, r#"{"p1000": 1}"#));
    assert_eq!(reply.calls(), [(name.as_str(), r#"{"p1000": 1}"#)]);
}
