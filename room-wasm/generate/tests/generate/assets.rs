//! Tokenizers from both kinds of file, and files that are refused.

use pooled_generate::{Prompter, fixtures};
use pooled_protocol::model::{TextAssets, TokenizerAssets};
use pooled_protocol::problem::Code;
use serde_json::{Map, Value, json};

use crate::harness::*;

const BARE: &str = "{{ messages[0].content }}";

/// The fixture as `tokenizer.json`, with one merge.
fn from_json(change: impl FnOnce(&mut Value), config: &str) -> TextAssets {
    let spellings = fixtures::tokenizer().tokens;
    let mut vocab: Map<_, _> = (0..256).map(|id| (spellings[id].clone(), id.into())).collect();
    vocab.insert("ab".into(), fixtures::TOKENS.into());
    let added =
        (256..261).map(|id| json!({"id": id, "content": spellings[id], "special": id < 259}));
    let mut tokenizer = json!({
        "added_tokens": added.collect::<Value>(),
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
        "model": {"type": "BPE", "vocab": vocab, "merges": ["a b"]},
    });
    change(&mut tokenizer);
    let (tokenizer, config) = (format!("\u{feff}{tokenizer}"), config.into());
    TextAssets {
        tokenizer: TokenizerAssets::Json { tokenizer, config },
        chat_template: None,
        rows: 288,
    }
}

fn changed_json(change: impl FnOnce(&mut Value)) -> TextAssets {
    TextAssets { chat_template: Some(BARE.into()), ..from_json(change, "") }
}

#[test]
fn configs_are_read_as_people_write_them() {
    let template = format!("{BARE}{{{{ eos_token }}}}");
    let named = |name, template| json!({"name": name, "template": template});
    let configs = [
        json!({"eos_token": "<|im_end|>", "bos_token": null, "chat_template": template}),
        json!({"eos_token": {"content": "<|im_end|>"}, "chat_template": [named("only", &*template)]}),
        json!({
            "eos_token": "<|im_end|>",
            "chat_template": [named("tool_use", "no"), named("default", &template)],
        }),
    ];
    for config in configs {
        let assets = from_json(|_| {}, &format!("\u{feff}{config:#}\n").replace('\n', "\r\n"));
        assert_eq!(prompt_tokens(&assets, &ask("ab")), [fixtures::TOKENS, fixtures::IM_END]);
    }
    let paired = changed_json(|file| file["model"]["merges"] = json!([["a", "b"]]));
    assert_eq!(prompt_tokens(&paired, &ask("ab")), [fixtures::TOKENS]);
}

#[test]
fn odd_tables_still_tokenize() {
    let unsplit = changed_json(|file| file["pre_tokenizer"]["use_regex"] = false.into());
    let repeating = with_tokenizer(|keys| {
        add_words(keys, &["ab", "", "zz", "zz"]);
        keys.merges = vec!["a b".into(), "a b".into()];
    });
    for assets in [unsplit, repeating] {
        let assets = TextAssets { chat_template: Some(BARE.into()), ..assets };
        assert_eq!(prompt_tokens(&assets, &ask("ab c")), [fixtures::TOKENS, 32, 99]);
    }
}

#[test]
fn a_bos_is_added_once_and_only_where_asked() {
    for (add_bos, start, expected) in
        [(false, "", "a"), (true, "", "∎a"), (true, "{{ bos_token }}", "∎a")]
    {
        let chat_template = Some(format!("{start}{BARE}"));
        let config = json!({"add_bos_token": add_bos, "bos_token": "<|endoftext|>"}).to_string();
        for assets in [with_tokenizer(|keys| keys.add_bos = add_bos), from_json(|_| {}, &config)] {
            let assets = TextAssets { chat_template: chat_template.clone(), ..assets };
            assert_eq!(prompt(&assets, &ask("a")), expected);
        }
    }
}

/// Each merge shows whether the pre-tokenizer left its two bytes in one piece.
#[test]
fn each_pre_tokenizer_splits_in_its_own_way() {
    let texts = ["12", "0012", "aB", "x\u{301}", "e\u{301}", "zz"];
    let cases = [
        ("gpt-2", [1, 3, 1, 3, 3, 2]),
        ("smollm", [2, 4, 1, 3, 3, 2]),
        ("qwen2", [2, 4, 1, 3, 2, 2]),
        ("qwen35", [2, 4, 1, 2, 2, 2]),
        ("llama-bpe", [1, 4, 1, 3, 3, 1]),
        ("dbrx", [1, 4, 1, 3, 3, 2]),
        ("tekken", [2, 4, 2, 2, 3, 1]),
    ];
    for (pre, counts) in cases {
        let mut assets = with_tokenizer(|keys| {
            add_words(keys, &["12", "aB", "xÌ", "zz"]);
            (keys.pre, keys.merges) = (pre.into(), ["1 2", "a B", "x Ì"].map(String::from).into());
        });
        assets.chat_template = Some(BARE.into());
        assert_eq!(texts.map(|text| prompt_tokens(&assets, &ask(text)).len()), counts, "{pre}");
    }
}

#[test]
fn what_is_unsupported_is_refused_by_name_before_loading() {
    let byte_level = json!({"type": "ByteLevel", "use_regex": false});
    let split = json!({"type": "Split", "pattern": {"Regex": "x+y"}, "behavior": "Isolated"});
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    let cases = [
        (with_tokenizer(|keys| keys.model = "llama".into()), "tokenizer model `llama`"),
        (with_tokenizer(|keys| keys.pre = "falcon".into()), "pre-tokenizer `falcon`"),
        (changed_json(|file| file["model"]["type"] = "Unigram".into()), "`Unigram`"),
        (changed_json(|file| file["normalizer"] = json!({"type": "NFKC"})), "`NFKC`"),
        (changed_json(|file| file["pre_tokenizer"]["type"] = "Metaspace".into()), "`Metaspace`"),
        (
            changed_json(|file| {
                file["pre_tokenizer"]["pretokenizers"] = json!([split, byte_level])
            }),
            "`x+y`",
        ),
        (from_json(|_| {}, "{}"), "template is missing"),
        (with_template("{% if %}"), "template is broken (syntax error"),
        (with_template("{{ nothing() }}"), "template is broken (unknown function"),
        (with_template(endless), "fuel"),
        (with_template("hello"), "leaves out the user's message"),
    ];
    for (assets, words) in cases {
        let problem = Prompter::check_assets(&assets).unwrap_err();
        assert_eq!(problem.code, Code::ModelUnsupported);
        assert!(problem.message.contains(words), "{problem}");
        assert_eq!(Prompter::new(&assets, Default::default(), CONTEXT).err(), Some(problem));
    }
}

#[test]
fn damaged_tokenizers_are_refused() {
    let cases = [
        (with_tokenizer(|keys| keys.token_types.truncate(3)), "3 token types"),
        (with_tokenizer(|keys| keys.token_types.fill(5)), "no ordinary tokens"),
        (with_tokenizer(|keys| keys.merges = vec!["ab".into()]), "`ab` is no pair"),
        (with_tokenizer(|keys| keys.merges = vec!["a zz".into()]), "zz"),
        (TextAssets { rows: 100, ..fixtures::assets() }, "more tokens than the model's 100"),
        (changed_json(|file| file["model"]["vocab"]["ab"] = u32::MAX.into()), "far past"),
        (from_json(|_| {}, "{\"eos_token\":"), "tokenizer_config.json: EOF"),
    ];
    for (assets, words) in cases {
        let problem = Prompter::new(&assets, Default::default(), CONTEXT).err().unwrap();
        assert!(problem.code == Code::ModelDamaged && problem.message.contains(words), "{problem}");
    }
}
