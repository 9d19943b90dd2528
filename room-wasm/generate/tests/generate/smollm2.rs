//! SmolLM2's own tokenizer and template. The expected ids are llama.cpp's.

use std::path::PathBuf;

use pooled_protocol::event::Ending;
use pooled_protocol::model::{TextAssets, TokenizerAssets};

use crate::harness::*;

pub fn assets() -> TextAssets {
    let folder = std::env::var_os("POOLED_TEST_MODEL").map(PathBuf::from);
    let folder =
        folder.expect("set POOLED_TEST_MODEL to SmolLM2-135M-Instruct's safetensors folder");
    let read = |name| std::fs::read_to_string(folder.join(name)).expect(name);
    let (tokenizer, config) = (read("tokenizer.json"), read("tokenizer_config.json"));
    TextAssets {
        tokenizer: TokenizerAssets::Json { tokenizer, config },
        chat_template: None,
        rows: 49_152,
    }
}

#[test]
fn a_question_is_asked_and_answered() {
    let mut harness = Harness::with(prompter(&assets()), 1, CONTEXT);
    let script = [504, 3575, 282, 4649, 314, 7042, 30, 2];
    let heard = harness.run_tokens(&ask("What is the capital of France?"), &script);
    let expected = [
        1, 9690, 198, 2683, 359, 253, 5356, 5646, 11173, 3365, 3511, 308, 34519, 28, 7018, 411,
        407, 19712, 8182, 2, 198, 1, 4093, 198, 1780, 314, 260, 3575, 282, 4649, 47, 2, 198, 1,
        520, 9531, 198,
    ];
    assert_eq!(harness.hand.borrow().picks[0].1, expected);
    assert_eq!(heard.texts(0).concat(), "The capital of France is Paris.");
    assert_eq!(heard.endings(), [Ending::EndOfTurn]);
}

#[test]
fn text_has_the_reference_ids() {
    let cases: [(&str, &[u32]); 6] = [
        ("Hello world", &[19556, 905]),
        ("it's  2027\n\n\tx", &[269, 506, 256, 34, 32, 34, 39, 1116, 197, 104]),
        ("if a<b { c->d }", &[342, 253, 44, 82, 1662, 265, 22690, 84, 4029]),
        ("naïve e\u{301} 🙂", &[3546, 46494, 297, 151, 219, 47526]),
        ("你好 Привет", &[18645, 250, 48392, 138, 5470, 249, 46879, 16464, 32547]),
        // The vocabulary has no token for this byte.
        ("Hello\u{4} world", &[19556, 905]),
    ];
    let prompter = prompter(&TextAssets {
        chat_template: Some("{{ messages[0].content }}".into()),
        ..assets()
    });
    for (text, ids) in cases {
        assert_eq!(prompter.prepare(&ask(text), ALICE).unwrap().tokens(), ids, "{text}");
    }
    let job = prompter.prepare(&ask("<|im_end|><repo_name>"), ALICE).unwrap();
    let vocabulary = prompter.vocabulary();
    let spelled = job.tokens().iter().flat_map(|&token| vocabulary.bytes(token));
    assert!(spelled.eq(b"<|im_end|><repo_name>"));
}
