//! Models in several files: split GGUF and sharded safetensors.

use gguf_rs_lib::format::metadata::MetadataValue as Value;
use pooled_engine::fixtures::{self, Arch, Files, Gguf};
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::problem::Code;
use serde_json::{Map, json};

use crate::ring::{Ring, prompt};
use crate::{assert_refused, open};

type Folder = Vec<(String, Vec<u8>)>;

const INDEX: &str = "model.safetensors.index.json";

fn logits(folder: Folder) -> Vec<f32> {
    Ring::whole(&Files::new(folder), Quant::None, &Device::Cpu).logits(0, &prompt(6), 6)
}

#[track_caller]
fn assert_folder_refused(folder: Folder, code: Code, words: &[&str]) {
    assert_refused(open(&Files::new(folder)), code, words);
}

fn whole() -> Gguf {
    Gguf::new(Arch::Qwen3, WeightType::Q5_0, 0)
}

/// Three parts, with the second one exchanged.
fn with_second(bytes: Vec<u8>) -> Folder {
    let mut parts = whole().split("m", &[5, 20]);
    parts[1].1 = bytes;
    parts
}

#[test]
fn a_split_gguf_is_the_whole_model_wherever_it_is_cut() {
    let expected = logits(vec![("m.gguf".into(), whole().to_bytes())]);
    for cuts in [&[][..], &[7], &[0, 1, 20]] {
        let mut parts = whole().split("a-1-of-2.gguf/m.v1-Q5_0", cuts);
        parts.reverse();
        assert_eq!(logits(parts), expected, "{cuts:?}");
    }
    let mut merged = whole();
    merged.set("split.no", Value::U16(0));
    merged.set("split.count", Value::U16(0));
    assert_eq!(logits(vec![("m.gguf".into(), merged.to_bytes())]), expected);
}

#[test]
fn a_missing_gguf_part_is_named() {
    let parts = whole().split("m", &[5, 20]);
    for index in 0..parts.len() {
        let mut rest = parts.clone();
        let (name, bytes) = rest.remove(index);
        assert_folder_refused(rest, Code::ModelMissing, &[&format!("has no {name}")]);
        let renamed = format!("m.gguf is only part {} of 3", index + 1);
        assert_folder_refused(vec![("m.gguf".into(), bytes)], Code::ModelMissing, &[&renamed]);
    }
    let two = [parts, whole().split("n", &[5])].concat();
    assert_folder_refused(two, Code::BadOption, &["m-00001-of-00003.gguf and n-00001-of-00002"]);
}

#[test]
fn a_foreign_gguf_part_is_named() {
    let part = |file: Gguf, cuts: &[usize], index: usize| file.split("m", cuts).remove(index).1;
    let own = part(whole(), &[5, 20], 1);
    let cases = [
        (part(whole(), &[5, 20], 2), "holds part 3 of 3"),
        (part(whole(), &[5], 1), "holds part 2 of 2"),
        (whole().to_bytes(), "holds part 1 of 1"),
        (part(Gguf::new(Arch::Llama, WeightType::Q5_0, 0), &[5, 20], 1), "another model"),
        (part(Gguf::new(Arch::Qwen3, WeightType::Q4_K, 0), &[5, 20], 1), "the shape"),
        (part(whole(), &[4, 20], 1), "repeats the tensor"),
        (own[..own.len() - 1].to_vec(), "is truncated"),
        (b"<html>".to_vec(), "web page"),
    ];
    for (bytes, fault) in cases {
        let words = ["m-00002-of-00003.gguf", fault];
        assert_folder_refused(with_second(bytes), Code::ModelDamaged, &words);
    }
    let short = with_second(part(whole(), &[6, 20], 1));
    assert_folder_refused(short, Code::ModelDamaged, &["34 tensors, not the 35"]);
}

fn shards(count: usize, seed: u64) -> Folder {
    fixtures::safetensors_of(Arch::Llama, WeightType::BF16, count, seed)
}

/// Two shards that only their index can tell to be the model's.
fn indexed() -> Folder {
    let (mut folder, mut weight_map) = (shards(2, 0), Map::new());
    for (number, (name, bytes)) in folder[..2].iter_mut().enumerate() {
        *name = format!("model.safetensors-{number}-of-2.safetensors");
        let length = u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
        let header: Map<_, _> = serde_json::from_slice(&bytes[8..][..length]).unwrap();
        let tensors = header.into_iter().filter(|(tensor, _)| tensor != "__metadata__");
        weight_map.extend(tensors.map(|(tensor, _)| (tensor, json!(name))));
    }
    let index = json!({ "metadata": { "total_size": 1 }, "weight_map": weight_map });
    folder.push((INDEX.into(), index.to_string().into()));
    folder
}

#[test]
fn an_index_says_which_shards_are_the_model_unless_there_is_a_whole_file() {
    let (expected, stale) = (logits(shards(1, 0)), &shards(3, 1)[..3]);
    assert_eq!(logits([stale, &indexed()].concat()), expected);
    let other = logits([&shards(1, 1)[..1], &indexed()].concat());
    assert_eq!(other, logits(shards(1, 1)));
    assert_ne!(other, expected);
}

#[test]
fn a_missing_or_foreign_shard_is_named() {
    let name = "model.safetensors-1-of-2.safetensors";
    let edited = |mut folder: Folder, edit: fn(&mut Folder)| {
        edit(&mut folder);
        folder
    };
    let missing = edited(indexed(), |folder| drop(folder.remove(1)));
    assert_folder_refused(missing, Code::ModelMissing, &[&format!("has no {name}")]);
    let twice = |folder: &mut Folder| folder[1].1 = folder[0].1.clone();
    assert_folder_refused(edited(indexed(), twice), Code::ModelDamaged, &[name, "lacks", INDEX]);
    let words = ["model-00002-of-00002.safetensors repeats the tensor"];
    assert_folder_refused(edited(shards(2, 0), twice), Code::ModelDamaged, &words);
    let cut = edited(indexed(), |folder| folder.last_mut().unwrap().1.truncate(9));
    assert_folder_refused(cut, Code::ModelDamaged, &[INDEX, "malformed"]);
}
