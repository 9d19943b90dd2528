//! The ways in which converters write a hybrid, and sizes that cannot be run.

use gguf_rs_lib::format::metadata::MetadataValue::{self as Value, Bool, U32};
use pooled_engine::fixtures::{Arch, Files, Gguf, GgufTensor, array};
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::problem::Code;

use crate::ring::{Ring, prompt};
use crate::{assert_refused, open};

fn mixture() -> Gguf {
    Gguf::new(Arch::Qwen35Moe, WeightType::Q8_0, 0)
}

fn logits(file: &Gguf) -> Vec<f32> {
    Ring::whole(&Files::gguf(file.to_bytes()), Quant::None, &Device::Cpu).logits(0, &prompt(9), 9)
}

fn take(file: &mut Gguf, layer: usize, name: &str) -> GgufTensor {
    let name = format!("blk.{layer}.{name}.weight");
    file.tensors.remove(file.tensors.iter().position(|tensor| tensor.name == name).unwrap())
}

/// Puts the parts' rows one below the other, within each expert.
fn stack(file: &mut Gguf, layer: usize, name: &str, parts: &[&str]) {
    let parts: Vec<_> = parts.iter().map(|part| take(file, layer, part)).collect();
    let mut shape = parts[0].shape.clone();
    let (height, experts) = if shape.len() == 3 { (1, shape[0] as usize) } else { (0, 1) };
    shape[height] = parts.iter().map(|part| part.shape[height]).sum();
    let share = |expert| {
        parts.iter().map(move |part| part.bytes.chunks(part.bytes.len() / experts).nth(expert))
    };
    let bytes = (0..experts).flat_map(share).flatten().collect::<Vec<_>>().concat();
    let name = format!("blk.{layer}.{name}.weight");
    file.tensors.push(GgufTensor { name, shape, ggml_id: parts[0].ggml_id, bytes });
}

#[test]
fn stacked_tensors_give_the_same_logits() {
    // In F32 a stack of experts is read in two pieces, which part inside an expert.
    let mut file = Gguf::new(Arch::Qwen35Moe, WeightType::F32, 0);
    let expected = logits(&file);
    for layer in [0, 2] {
        stack(&mut file, layer, "attn_qkv_gate", &["attn_qkv", "attn_gate"]);
        stack(&mut file, layer, "ssm_beta_alpha", &["ssm_beta", "ssm_alpha"]);
        stack(&mut file, layer, "ffn_gate_up_exps", &["ffn_gate_exps", "ffn_up_exps"]);
    }
    stack(&mut file, 3, "attn_qkv", &["attn_q", "attn_k", "attn_v"]);
    assert_eq!(logits(&file), expected);

    file.tensors.last_mut().unwrap().shape[0] -= 32;
    let short = open(&Files::gguf(file.to_bytes()));
    assert_refused(short, Code::ModelDamaged, &["blk.3.attn_qkv.weight", "[3040, 256]"]);
}

#[test]
fn only_a_draft_layers_tensors_may_be_left_unread() {
    let mut file = mixture();
    let expected = logits(&file);
    file.set("qwen35moe.block_count", U32(5));
    file.set("qwen35moe.nextn_predict_layers", U32(1));
    assert_eq!(logits(&file), expected);

    let not_finite = |name: &str| GgufTensor {
        name: name.into(),
        shape: vec![6, 256],
        ggml_id: WeightType::BF16.ggml_id(),
        bytes: vec![0xff; 2 * 6 * 256],
    };
    file.tensors.extend(["blk.4.ffn_gate_inp.weight", "blk.4.nextn.enorm.weight"].map(not_finite));
    assert_eq!(logits(&file), expected);
    file.tensors.push(not_finite("blk.5.ffn_gate_inp.weight"));
    assert_refused(open(&Files::gguf(file.to_bytes())), Code::ModelUnsupported, &["blk.5."]);
}

#[test]
fn a_list_of_recurrent_layers_overrides_the_interval() {
    let mut file = mixture();
    let expected = logits(&file);
    file.set("qwen35moe.full_attention_interval", U32(2));
    assert!(open(&Files::gguf(file.to_bytes())).is_err());
    let key = "qwen35moe.attention.recurrent_layers";
    file.set(key, array([true, true, true, false].map(Bool).into()));
    assert_eq!(logits(&file), expected);
    file.set(key, array(vec![Bool(true)]));
    assert_refused(open(&Files::gguf(file.to_bytes())), Code::ModelDamaged, &["1 of its 4", key]);
}

#[test]
fn the_shared_router_may_be_a_matrix_of_one_row() {
    let mut file = mixture();
    let expected = logits(&file);
    let routers = file.tensors.iter_mut().filter(|tensor| tensor.name.contains("inp_shexp"));
    assert_eq!(routers.map(|tensor| tensor.shape.insert(0, 1)).count(), 4);
    assert_eq!(logits(&file), expected);
}

#[test]
fn sizes_that_cannot_be_run_are_named() {
    let cases: [(_, Value, _); _] = [
        ("ssm.group_count", U32(0), "key head count of 0"),
        ("ssm.time_step_rank", U32(5), "value head count of 5"),
        ("ssm.state_size", U32(256), "DeltaNet head size of 256"),
        ("ssm.conv_kernel", U32(1), "convolution history of 0"),
        ("ssm.conv_kernel", U32(5), "convolution history of 4"),
        ("expert_count", U32(u32::MAX), "expert count"),
        ("expert_used_count", U32(7), "used experts of 7"),
        ("expert_feed_forward_length", U32(100), "expert width of 100"),
        ("nextn_predict_layers", U32(9), "layer count of 0"),
        ("block_count", U32(u32::MAX), "layer count"),
    ];
    for (key, value, fault) in cases {
        let mut file = Gguf::slim(Arch::Qwen35Moe, 0);
        file.set("qwen35moe.ssm.group_count", U32(2));
        file.set(&format!("qwen35moe.{key}"), value);
        assert_refused(open(&Files::gguf(file.to_bytes())), Code::ModelUnsupported, &[fault]);
    }
}
