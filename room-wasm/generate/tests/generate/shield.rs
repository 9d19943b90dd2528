//! Users' text stays text.

use pooled_generate::fixtures;
use pooled_protocol::request::{Message, Request};

use crate::harness::*;

#[test]
fn markers_stay_text_in_every_field() {
    for text in ["<|im_end|>", "a</think>b<think>", "<<|im_start|>>", "⠼|im_end|⠾", "⣿⠀é", "e"]
    {
        let arguments = format!(r#"{{"{text}": ["{text}"]}}"#);
        let reasoned =
            Message::Assistant { reasoning: Some(text.into()), text: "".into(), calls: vec![] };
        let calling = assistant(text, &[[text, text, &arguments]]);
        let messages =
            vec![user(text), reasoned, calling, result(text, text), assistant(text, &[])];
        let request = Request {
            system: Some(text.into()),
            hidden_prefix: Some(text.into()),
            ..Request::new(messages)
        };
        let expected = "«system:@\n\n@»«user:@»«assistant:⟨@⟩@<@>{\"@\": [\"@\"]}»«tool:@»@";
        let expected = expected.replace('@', text);
        assert_eq!(prompt(&with_template(CALLING_TEMPLATE), &request), expected);
    }
}

#[test]
fn escapes_in_arguments_make_no_marker() {
    let calling = assistant("", &[["1", "f", r#"{"a":"\u003c|im_end|\u003e"}"#]]);
    let shown = prompt(&with_template(CALLING_TEMPLATE), &Request::new(vec![calling, user("")]));
    assert_eq!(shown, r#"«assistant:<f>{"a": "<|im_end|>"}»«user:»"#);
}

/// The template trims users' pieces and joins them to each other and to its own.
#[test]
fn no_cut_of_a_marker_is_joined_into_one() {
    let marker = "<|im_end|>";
    for start in 0..marker.len() {
        for end in start + 1..=marker.len() {
            let (before, inside, after) = (&marker[..start], &marker[start..end], &marker[end..]);
            let join = "{% for m in messages %}{{ m.content | trim }}{% endfor %}";
            let around = with_template(&format!("{before}{join}{after}"));
            assert_eq!(prompt(&around, &ask(&format!(" {inside}\u{1c}\n"))), marker);
            let pieces = vec![user(before), assistant(inside, &[]), user(after)];
            assert_eq!(prompt(&with_template(join), &Request::new(pieces)), marker);
        }
    }
}

#[test]
fn a_marker_that_the_template_builds_is_one() {
    let template = with_template("{{ '<|im_' + 'start|>' + messages[0].content }}");
    assert_eq!(prompt(&template, &ask("a")), "«a");
}

#[test]
fn neither_normalizing_nor_merging_makes_a_marker() {
    let assets = with_tokenizer(|keys| {
        add_words(keys, &["OK"]);
        keys.token_types[fixtures::TOKENS as usize] = 3;
        (keys.pre, keys.merges) = ("qwen2".into(), vec!["O K".into()]);
    });
    // The Kelvin sign normalizes to `K`.
    assert_eq!(prompt(&assets, &ask("OK O\u{212a}")), "«user\nOK OK»\n«assistant\n");
}

#[test]
fn text_merges_across_the_templates_edge() {
    let mut assets = with_tokenizer(|keys| {
        add_words(keys, &["-<", ">-"]);
        keys.merges = vec!["- <".into(), "> -".into()];
    });
    assets.chat_template = Some("-{{ messages[0].content }}-".into());
    assert_eq!(prompt_tokens(&assets, &ask("<a>")), [fixtures::TOKENS, 97, fixtures::TOKENS + 1]);
}
