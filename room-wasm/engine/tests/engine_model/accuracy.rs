//! Logits and quantized bytes against llama.cpp's.

use std::path::PathBuf;
use std::sync::LazyLock;

use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files};
use pooled_engine::gpu::{Gpu, Variant};
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::Quant;

use crate::cases::*;
use crate::ring::Ring;
use crate::{GPU, both_devices, open_gpu};

pub static ANSWERS: LazyLock<Answers> = LazyLock::new(|| Answers::kept().unwrap());

fn check(
    files: &Files,
    quant: Quant,
    device: &Device,
    probe: &Probe,
    model: &str,
    weight_type: WeightType,
) {
    let name = case_name(model, weight_type);
    let expected = &ANSWERS.models[&name];
    let error = probe.error(&mut Ring::whole(files, quant, device), &expected.logits);
    let most = tolerance(device, weight_type.is_quantized(), expected.own_error);
    println!("{name} on the {}: off by {error}", device.describe());
    assert!(error <= most, "{name} on the {}: off by {error}, over {most}", device.describe());
}

fn check_every_type(arch: Arch, device: &Device) {
    for &weight_type in types_of(arch) {
        let file = fixtures::gguf(arch, weight_type, SEED);
        let hash = &ANSWERS.models[&case_name(arch.name(), weight_type)].sha256;
        assert_eq!(
            &sha256(&file),
            hash,
            "the generator changed: run `just oracle` with `--rewrite`"
        );
        check(&Files::gguf(file), Quant::Q8_0, device, &Probe::tiny(), arch.name(), weight_type);
    }
}

#[test]
fn gguf_files_of_every_type_agree_with_llama_cpp_on_the_cpu() {
    Arch::ALL.into_iter().for_each(|arch| check_every_type(arch, &Device::Cpu));
}

#[test]
fn transformers_of_every_type_agree_with_llama_cpp_on_the_gpu() {
    [Arch::Llama, Arch::Qwen3].into_iter().for_each(|arch| check_every_type(arch, &GPU));
}

#[test]
fn qwen35_of_every_type_agrees_with_llama_cpp_on_the_gpu() {
    check_every_type(Arch::Qwen35, &GPU);
}

#[test]
fn qwen35moe_of_every_type_agrees_with_llama_cpp_on_the_gpu() {
    check_every_type(Arch::Qwen35Moe, &GPU);
}

/// A real GPU may round activations to bytes as the CPU does, and then has the CPU's tolerance.
fn check_rounding(gpu: Gpu, arch: Arch, weight_type: WeightType) {
    let files = Files::gguf(fixtures::gguf(arch, weight_type, SEED));
    let expected = &ANSWERS.models[&case_name(arch.name(), weight_type)];
    let mut ring = Ring::whole(&files, Quant::None, &Device::Gpu(gpu));
    let error = Probe::tiny().error(&mut ring, &expected.logits);
    println!("{arch:?} {weight_type:?}: off by {error}, llama.cpp by {}", expected.own_error);
    assert!(error <= tolerance(&Device::Cpu, true, expected.own_error));
}

#[test]
fn integer_products_agree_with_llama_cpp() {
    use WeightType::{Q4_0, Q4_K, Q8_0};
    for (arch, weight_type) in [(Arch::Qwen3, Q8_0), (Arch::Qwen35, Q4_K), (Arch::Qwen35Moe, Q4_0)]
    {
        check_rounding(open_gpu().with_variant(Variant::Integers), arch, weight_type);
    }
}

/// The probe's passes are of one row, of a few and of many, so each size's choice is used.
#[test]
fn the_variants_that_a_real_gpu_times_and_picks_agree_with_llama_cpp() {
    let gpu = block_on(Gpu::open()).expect("an adapter");
    check_rounding(gpu.as_if_hardware(), Arch::Qwen3, WeightType::Q8_0);
}

#[test]
fn safetensors_agree_with_llama_cpp_on_the_same_weights() {
    use WeightType::{BF16, F16, F32, Q8_0};
    let cases =
        [(BF16, 1, Quant::None, BF16), (F16, 3, Quant::None, F16), (F32, 2, Quant::Q8_0, Q8_0)];
    for arch in [Arch::Llama, Arch::Qwen3] {
        for (stored, shards, quant, running) in cases {
            let files = Files::new(fixtures::safetensors_of(arch, stored, shards, SEED));
            for device in both_devices() {
                check(&files, quant, &device, &Probe::tiny(), arch.name(), running);
            }
        }
    }
}

fn check_smollm2(device: &Device) {
    let folder = std::env::var_os("POOLED_TEST_MODEL").map(PathBuf::from);
    let folder = folder.expect(
        "POOLED_TEST_MODEL names the folder of SmolLM2-135M-Instruct; `./dev test` sets it",
    );
    let files = Files::copy_of(&folder).expect("POOLED_TEST_MODEL is a readable folder");
    let probe = Probe::smollm2();
    for (quant, weight_type) in SMOLLM2_TYPES {
        check(&files, quant, device, &probe, "smollm2-135m", weight_type);
    }
}

#[test]
fn smollm2_agrees_with_llama_cpp_on_the_cpu() {
    check_smollm2(&Device::Cpu);
}

#[test]
fn smollm2_agrees_with_llama_cpp_on_the_gpu() {
    check_smollm2(&GPU);
}

#[test]
fn quantizing_gives_the_bytes_of_ggml() {
    for weight_type in WeightType::AS_GGML_ROUNDS {
        let mut bytes = Vec::new();
        weight_type.quantize(&hard_values(), &mut bytes);
        assert_eq!(
            sha256(&bytes),
            ANSWERS.quantized[&format!("{weight_type:?}")],
            "{weight_type:?}"
        );
    }
}

#[test]
fn blocks_of_random_bits_give_the_floats_of_ggml() {
    for weight_type in fixtures::quantized_types() {
        let mut values = vec![0.0; HARD_WEIGHTS];
        weight_type.dequantize(&hard_blocks(weight_type), &mut values);
        let expected = &ANSWERS.dequantized[&format!("{weight_type:?}")];
        assert_eq!(&sha256_of_floats(&values), expected, "{weight_type:?}");
    }
}
