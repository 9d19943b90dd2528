//! However a prompt is cut into passes and a model into stages, the logits are the same.

use pooled_engine::fixtures::{self, Arch, Files};
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::{Outcome, Pick, Want, Wire};

use crate::both_devices;
use crate::ring::{Ring, largest_difference, prompt};

fn models() -> [Files; 2] {
    [(Arch::Llama, WeightType::F16), (Arch::Qwen3, WeightType::Q8_0)]
        .map(|(arch, weight_type)| Files::gguf(fixtures::gguf(arch, weight_type, 2)))
}

/// Has every kind of operation but SwiGLU.
fn hybrid() -> Files {
    Files::gguf(fixtures::gguf(Arch::Qwen35Moe, WeightType::Q4_0, 2))
}

#[test]
fn the_cpu_gives_the_same_bits_in_one_piece_in_chunks_and_token_by_token() {
    let tokens = prompt(600);
    for files in models().into_iter().chain([hybrid()]) {
        let mut ring = Ring::whole(&files, Quant::None, &Device::Cpu);
        let whole = ring.logits(0, &tokens, usize::MAX);
        for chunk in [1, 7, 50] {
            assert_eq!(ring.logits(0, &tokens, chunk), whole, "chunks of {chunk}");
        }
    }
}

#[test]
fn the_gpu_agrees_with_itself_in_one_piece_in_chunks_and_token_by_token() {
    let tokens = prompt(45);
    for files in models() {
        let mut ring = Ring::whole(&files, Quant::None, &crate::GPU);
        let whole = ring.logits(0, &tokens, usize::MAX);
        for chunk in [1, 7, 33] {
            let difference = largest_difference(&ring.logits(0, &tokens, chunk), &whole);
            assert!(difference < 0.02, "chunks of {chunk} differ by {difference}");
        }
    }
}

#[test]
fn several_stages_equal_one() {
    let (tokens, positions) = (prompt(21), [18, 19, 20]);
    for (files, device) in
        models().iter().flat_map(|files| both_devices().map(|device| (files, device)))
    {
        let mut one = Ring::whole(files, Quant::None, &device);
        let expected = one.logits_at(&tokens, &positions);
        let pick = Want::token(Pick {
            temperature: 1.0,
            random: 9,
            logprobs: Some(2),
            ..Pick::greedy(384)
        });
        let picked = one.run(21, &[4, 5], pick.clone());
        assert!(matches!(picked, Ok(Outcome::Tokens(_))));
        // The last ring's first stage holds no layer.
        for cuts in [&[2][..], &[1, 2], &[0]] {
            let mut ring = Ring::split(files, Quant::None, &device, cuts, Wire::F32);
            assert_eq!(ring.logits_at(&tokens, &positions), expected, "cut at {cuts:?}");
            assert_eq!(ring.run(21, &[4, 5], pick.clone()), picked);
        }
    }
}

#[test]
fn two_stages_of_a_hybrid_equal_one() {
    let (tokens, positions) = (prompt(12), [9, 10, 11]);
    let dense = Files::gguf(fixtures::gguf(Arch::Qwen35, WeightType::Q4_0, 2));
    for files in [dense, hybrid()] {
        for device in both_devices() {
            let [one, two] = [&[][..], &[2]].map(|cuts| {
                let mut ring = Ring::split(&files, Quant::None, &device, cuts, Wire::F32);
                ring.logits_at(&tokens, &positions)
            });
            assert_eq!(one, two);
        }
    }
}

#[test]
fn the_gpu_goes_on_from_the_caches_and_state_of_the_cpu() {
    let (files, tokens) =
        (Files::gguf(fixtures::gguf(Arch::Qwen35, WeightType::F16, 2)), prompt(301));
    let [mut cpu, mut gpu] = both_devices().map(|device| Ring::whole(&files, Quant::None, &device));
    cpu.logits(0, &tokens[..299], usize::MAX);
    gpu.0[0].take_over(&cpu.0[0]);
    let [expected, got] = [cpu, gpu].map(|mut ring| ring.logits(299, &tokens[299..], 1));
    let difference = largest_difference(&got, &expected);
    assert!(difference < 0.01, "{difference}");
}

#[test]
fn an_f16_wire_costs_little() {
    let ([files, _], tokens) = (models(), prompt(21));
    for device in both_devices() {
        let exact = Ring::whole(&files, Quant::None, &device).logits(0, &tokens, 8);
        let rounded =
            Ring::split(&files, Quant::None, &device, &[1, 2], Wire::F16).logits(0, &tokens, 8);
        let difference = largest_difference(&exact, &rounded);
        assert!(difference > 0.0 && difference < 0.05, "{difference}");
    }
}

#[test]
fn rolling_back_forgets_what_followed() {
    let ([_, files], tokens) = (models(), prompt(40));
    for device in both_devices() {
        let mut ring = Ring::split(&files, Quant::None, &device, &[1], Wire::F32);
        let expected = ring.logits_at(&tokens[..15], &[9, 14]).remove(1);
        assert_ne!(ring.logits(10, &tokens[15..], usize::MAX), expected);
        assert_eq!(ring.logits(10, &tokens[10..15], usize::MAX), expected);
    }
}
