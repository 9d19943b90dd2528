//! GGUF files that are right, unsupported, damaged or missing.

use gguf_rs_lib::format::metadata::MetadataValue as Value;
use pooled_engine::fixtures::{self, Arch, Files, Gguf, GgufTensor};
use pooled_engine::{Model, WeightType};
use pooled_protocol::model::TokenizerAssets;
use pooled_protocol::problem::{Code, Problem};

use crate::{assert_refused, open};

fn bytes() -> Vec<u8> {
    fixtures::gguf(Arch::Qwen3, WeightType::Q4_0, 0)
}

fn open_edited(edit: impl FnOnce(&mut Gguf)) -> Result<Model, Problem> {
    let mut file = Gguf::new(Arch::Qwen3, WeightType::Q4_0, 0);
    edit(&mut file);
    open(&Files::gguf(file.to_bytes()))
}

#[test]
fn the_header_gives_the_sizes_and_the_text() {
    let mut model = open(&Files::new(vec![("sha256-1f".into(), bytes())])).unwrap();
    assert_eq!((model.layers(), model.vocabulary(), model.max_context()), (3, 384, 262_144));
    let text = model.take_text().unwrap();
    assert_eq!((text.rows, text.chat_template.as_deref()), (384, Some(fixtures::CHAT_TEMPLATE)));
    let TokenizerAssets::Gguf(tokenizer) = text.tokenizer else { panic!("not GGUF's tokenizer") };
    assert_eq!(
        (tokenizer.pre.as_str(), tokenizer.eos, tokenizer.add_bos),
        ("qwen2", Some(258), false)
    );
    assert_eq!([32, 258].map(|id| tokenizer.tokens[id].as_str()), ["Ġ", "<|im_end|>"]);
    assert_eq!([32, 258, 259, 383].map(|id| tokenizer.token_types[id]), [1, 3, 4, 5]);
    assert_eq!(tokenizer.merges[0], "s y");
    assert!(model.take_text().is_none());
}

#[test]
fn harmless_variations_are_accepted() {
    let model = open_edited(|file| {
        file.set("general.description", Value::String("long ".repeat(1 << 20)));
        file.set("qwen3.rope.scaling.type", Value::String("none".into()));
        file.set("qwen3.context_length", Value::U64(4_096));
        file.set("qwen3.block_count", Value::I32(3));
        file.set("qwen3.expert_count", Value::U32(0));
        file.tensors.reverse();
    });
    assert_eq!(model.unwrap().max_context(), 4_096);
}

#[test]
fn what_is_unsupported_is_named() {
    let text = |text: &str| Value::String(text.into());
    let keys = [
        ("general.architecture", text("gemma3"), "architecture `gemma3`"),
        ("qwen3.rope.scaling.type", text("yarn"), "`yarn` RoPE scaling"),
        ("qwen3.rope.scaling.factor", Value::F32(4.0), "`linear` RoPE scaling"),
        ("qwen3.attention.sliding_window", Value::U32(512), "sliding_window"),
        ("qwen3.attention.key_length", Value::U32(80), "head size of 80"),
        ("qwen3.attention.head_count_kv", Value::U32(0), "KV head count of 0"),
        ("qwen3.attention.head_count_kv", Value::U32(4), "head count of 6"),
        ("qwen3.block_count", Value::U32(u32::MAX), "layer count"),
        ("qwen3.rope.freq_base", Value::F32(-1.0), "RoPE base"),
        ("qwen3.embedding_length", text("wide"), "embedding_length"),
    ];
    for (key, value, name) in keys {
        assert_refused(
            open_edited(|file| file.set(key, value)),
            Code::ModelUnsupported,
            &[name, "choose"],
        );
    }
    let other_type = open_edited(|file| file.tensors[0].ggml_id = 7);
    assert_refused(other_type, Code::ModelUnsupported, &["Q5_1", "token_embd.weight", "Q4_K"]);
    let extra = open_edited(|file| {
        file.tensors
            .push(GgufTensor { name: "rope_freqs.weight".into(), ..file.tensors[1].clone() });
    });
    assert_refused(extra, Code::ModelUnsupported, &["rope_freqs.weight"]);
    let mut future = bytes();
    future[4] = 4;
    assert_refused(open(&Files::gguf(future)), Code::ModelUnsupported, &["version 4"]);
}

#[test]
fn what_is_damaged_is_named() {
    let cases = [
        (open_edited(|file| drop(file.tensors.pop())), "lacks the tensor `blk.2.ffn_down.weight`"),
        (open_edited(|file| file.tensors.push(file.tensors[1].clone())), "two tensors"),
        (open_edited(|file| file.tensors[1].shape = vec![128]), "[128]"),
        (open_edited(|file| drop(file.keys.remove(1))), "lacks the key `qwen3.block_count`"),
        (open(&Files::gguf(b"<!DOCTYPE html>".to_vec())), "web page"),
        (open(&Files::gguf(b"version https://git-lfs.github.com/spec/v1".to_vec())), "LFS pointer"),
        (open(&Files::gguf(vec![7; 100])), "tiny.gguf is not a GGUF file"),
    ];
    for (result, fault) in cases {
        assert_refused(result, Code::ModelDamaged, &[fault, "download"]);
    }
}

#[test]
fn rows_must_be_whole_blocks() {
    let (mut bytes, name) = (bytes(), b"token_embd.weight");
    let at = bytes.windows(name.len()).position(|window| window == name).unwrap();
    // The type follows the rank and two dimensions.
    bytes[at + name.len() + 4 + 2 * 8] = WeightType::Q4_K.ggml_id() as u8;
    assert_refused(open(&Files::gguf(bytes)), Code::ModelDamaged, &["160", "256", "Q4_K"]);
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let bytes = bytes();
    for length in (0..12_000).step_by(37).chain([bytes.len() / 2, bytes.len() - 1]) {
        let cut = open(&Files::gguf(bytes[..length].to_vec()));
        assert_refused(cut, Code::ModelDamaged, &["tiny.gguf is truncated", "download it again"]);
    }
}

#[test]
fn no_damage_to_a_header_panics() {
    let (bytes, mut rng) = (bytes(), fastrand::Rng::with_seed(5));
    let refusals = (0..1_500).filter(|_| {
        let mut bytes = bytes.clone();
        let (at, length) = (rng.usize(..12_000), rng.usize(1..=8));
        bytes[at..][..length].fill([0, 0x7f, 0xff, rng.u8(..)][rng.usize(..4)]);
        open(&Files::gguf(bytes)).is_err()
    });
    assert!(refusals.count() > 500);
}

#[test]
fn there_must_be_one_file() {
    assert_refused(open(&Files::new(Vec::new())), Code::ModelMissing, &["no weights", "GGUF"]);
    let two = Files::new(["a.gguf", "b.GGUF"].map(|name| (name.into(), bytes())).into());
    assert_refused(open(&two), Code::BadOption, &["a.gguf and b.GGUF", "name one"]);
}
