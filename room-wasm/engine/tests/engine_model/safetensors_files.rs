//! Folders of safetensors that are right, unsupported, damaged or incomplete.

use pooled_engine::fixtures::{self, Arch, Files};
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::problem::Code;
use serde_json::{Value, json};

use crate::ring::{Ring, prompt};
use crate::{assert_refused, open};

type Folder = Vec<(String, Vec<u8>)>;

fn folder() -> Folder {
    fixtures::safetensors(Arch::Llama, 0)
}

fn edited(name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Files {
    let mut folder = folder();
    edit(&mut folder.iter_mut().find(|(file, _)| file == name).unwrap().1);
    Files::new(folder)
}

/// With the keys of `changes` set in a JSON file.
fn with(name: &str, changes: Value) -> Files {
    edited(name, |bytes| {
        let mut json: Value = serde_json::from_slice(bytes).unwrap();
        json.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        *bytes = json.to_string().into();
    })
}

fn with_header(from: &str, to: &str) -> Files {
    edited("model.safetensors", |bytes| {
        let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        bytes[at..][..from.len()].copy_from_slice(to.as_bytes());
    })
}

fn logits(files: &Files) -> Vec<f32> {
    Ring::whole(files, Quant::None, &Device::Cpu).logits(0, &prompt(6), 6)
}

#[test]
fn every_style_of_configuration_gives_the_same_model() {
    let expected = logits(&Files::new(folder()));
    let new_style = json!({ "rope_theta": null, "rope_parameters": { "rope_type": "default", "rope_theta": 1e5 } });
    let same = [
        with("config.json", new_style),
        with("config.json", json!({ "head_dim": null, "rope_scaling": { "type": "default" } })),
        with("config.json", json!({ "use_sliding_window": false, "sliding_window": 4096 })),
        edited("config.json", |bytes| *bytes = ["\u{feff}".as_bytes(), bytes, b"\r\n"].concat()),
    ];
    same.iter().for_each(|files| assert_eq!(logits(files), expected));
    for change in [json!({ "rope_theta": 500 }), json!({ "tie_word_embeddings": true })] {
        assert_ne!(logits(&with("config.json", change)), expected);
    }
}

#[test]
fn the_chat_template_is_found_wherever_it_is_kept() {
    let template = |files: Files| open(&files).unwrap().take_text().unwrap().chat_template;
    assert_eq!(template(Files::new(folder())).unwrap(), fixtures::CHAT_TEMPLATE);
    let named =
        json!([{ "name": "tool_use", "template": "a" }, { "name": "default", "template": "b" }]);
    assert_eq!(
        template(with("tokenizer_config.json", json!({ "chat_template": named }))).unwrap(),
        "b"
    );
    assert_eq!(template(with("tokenizer_config.json", json!({ "chat_template": null }))), None);
    let own_file = vec![("chat_template.jinja".into(), "\u{feff}c\r\nd".into())];
    assert_eq!(template(Files::new([folder(), own_file].concat())).unwrap(), "c\nd");
}

#[test]
fn what_is_unsupported_is_named() {
    let cases = [
        (json!({ "model_type": "mistral" }), "architecture `mistral`"),
        (
            json!({ "rope_scaling": { "rope_type": "llama3", "factor": 32 } }),
            "RoPE scaling \"llama3\"",
        ),
        (json!({ "rope_scaling": { "type": "linear" } }), "RoPE scaling \"linear\""),
        (json!({ "rope_parameters": { "rope_type": "yarn" } }), "RoPE scaling \"yarn\""),
        (json!({ "partial_rotary_factor": 0.5 }), "partial_rotary_factor"),
        (json!({ "hidden_act": "gelu" }), "gelu"),
        (json!({ "use_sliding_window": true }), "use_sliding_window"),
        (json!({ "layer_types": ["full_attention", "sliding_attention"] }), "sliding_attention"),
        (json!({ "quantization_config": { "quant_method": "awq" } }), "awq"),
        (json!({ "num_hidden_layers": 2 }), "model.layers.2."),
    ];
    for (change, name) in cases {
        assert_refused(
            open(&with("config.json", change)),
            Code::ModelUnsupported,
            &[name, "choose"],
        );
    }
    let integers = open(&with_header("\"BF16\"", "\"I16\" "));
    assert_refused(integers, Code::ModelUnsupported, &["I16", "model.embed_tokens.weight"]);
}

#[test]
fn what_is_damaged_is_named() {
    let cut = |name, length| edited(name, |bytes| bytes.truncate(length));
    let weights = "model.safetensors";
    let cases = [
        (cut(weights, 0), "model.safetensors is truncated"),
        (cut(weights, 100), "model.safetensors is truncated"),
        (
            edited(weights, |bytes| bytes.truncate(bytes.len() - 1)),
            "model.safetensors is truncated",
        ),
        (edited(weights, |bytes| bytes[..8].fill(0xff)), "not a safetensors file"),
        (edited(weights, |bytes| bytes[..8].fill(0)), "model.safetensors is malformed"),
        (edited(weights, |bytes| *bytes = b"version https://git-lfs.github".into()), "LFS pointer"),
        (with_header("[384,256]", "[384,255]"), "describes `model.embed_tokens.weight` wrongly"),
        (cut("config.json", 50), "config.json is malformed"),
        (cut("tokenizer.json", 50), "tokenizer.json is malformed"),
        (with("config.json", json!({ "hidden_size": "wide" })), "config.json is malformed"),
        (with("config.json", json!({ "intermediate_size": 64 })), "needs [64, 256]"),
        (with("config.json", json!({ "num_hidden_layers": 4 })), "lacks the tensor"),
    ];
    for (files, fault) in cases {
        assert_refused(open(&files), Code::ModelDamaged, &[fault, "download"]);
    }
}

#[test]
fn a_missing_file_is_named() {
    let folder = fixtures::safetensors_of(Arch::Qwen3, WeightType::BF16, 2, 0);
    for index in 0..folder.len() {
        let mut rest = folder.clone();
        let (name, _) = rest.remove(index);
        assert_refused(open(&Files::new(rest)), Code::ModelMissing, &[&format!("has no {name}")]);
    }
}
