//! The answers that the tests keep.

use std::fs;

use anyhow::{Result, ensure};
use pooled_engine::WeightType;
use pooled_engine::fixtures::{self, Arch, Gguf};

use crate::cases::*;
use crate::guesses::{DRAFT_CASES, draft_case_name};
use crate::oracle::Reference::Exact;
use crate::oracle::{Layer, Oracle};
use crate::ring::largest_difference;

pub fn check(oracle: &Oracle) -> Result<()> {
    /// The kept logits are rounded, and another processor sums in another order.
    const TOLERANCE: f32 = 2e-3;
    /// The same for llama.cpp's own error, where one rounding that differs moves many others.
    const OWN_ERROR_FACTOR: f32 = 1.5;

    let (kept, fresh) = (Answers::kept()?, answers(oracle)?);
    ensure!(kept.quantized == fresh.quantized, "the kept hashes of quantized bytes are not ggml's");
    ensure!(kept.dequantized == fresh.dequantized, "the kept hashes of floats are not ggml's");
    ensure!(kept.models.keys().eq(fresh.models.keys()), "the kept answers are of other models");
    let mut largest = 0.0;
    for ((name, kept), fresh) in kept.models.iter().zip(fresh.models.values()) {
        ensure!(kept.sha256 == fresh.sha256, "{name}: the kept answers are of another file");
        let difference = largest_difference(&kept.logits, &fresh.logits);
        ensure!(difference <= TOLERANCE, "{name}: the kept logits are off by {difference}");
        let (claimed, own) = (kept.own_error, fresh.own_error);
        ensure!(claimed <= OWN_ERROR_FACTOR * own, "{name}: its own error is {own}, not {claimed}");
        largest = difference.max(largest);
    }
    println!("The kept logits are llama.cpp's, to within {largest:.5}.\n");
    Ok(())
}

pub fn rewrite(oracle: &Oracle) -> Result<()> {
    let mut answers = answers(oracle)?;
    for logit in answers.models.values_mut().flat_map(|expected| &mut expected.logits) {
        *logit = (*logit * 1e4).round() / 1e4;
    }
    // A line for each model.
    let json = serde_json::to_string(&answers)?.replace("},", "},\n");
    Ok(fs::write(Answers::path(), json + "\n")?)
}

fn answers(oracle: &Oracle) -> Result<Answers> {
    let mut answers = Answers::default();
    let cases = Arch::ALL.map(|arch| types_of(arch).iter().map(move |&kind| (arch, kind)));
    for (arch, weight_type) in cases.into_iter().flatten() {
        let file = oracle.scratch("generated.gguf");
        fs::write(&file, fixtures::gguf(arch, weight_type, SEED))?;
        answers.models.insert(
            case_name(arch.name(), weight_type),
            oracle.expected(&file, &Probe::tiny(), Exact)?,
        );
    }
    for (arch, weight_type) in DRAFT_CASES {
        let file = oracle.scratch("generated.gguf");
        fs::write(&file, Gguf::with_draft(arch, weight_type, SEED).to_bytes())?;
        answers.models.insert(
            draft_case_name(arch, weight_type),
            oracle.expected_of(Layer::Draft, &file, &Probe::draft(), Exact)?,
        );
    }
    for (_, weight_type) in SMOLLM2_TYPES {
        let expected =
            oracle.expected(&oracle.smollm2(weight_type)?.0, &Probe::smollm2(), Exact)?;
        answers.models.insert(case_name("smollm2-135m", weight_type), expected);
    }
    for weight_type in fixtures::quantized_types() {
        let values = oracle.dequantize(&hard_blocks(weight_type), weight_type)?;
        answers.dequantized.insert(format!("{weight_type:?}"), sha256_of_floats(&values));
    }
    for weight_type in WeightType::AS_GGML_ROUNDS {
        let bytes = oracle.quantize(&hard_values(), weight_type)?;
        answers.quantized.insert(format!("{weight_type:?}"), sha256(&bytes));
    }
    Ok(answers)
}
