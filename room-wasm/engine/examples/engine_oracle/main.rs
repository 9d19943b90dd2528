//! Checks the answers that the tests keep, and both executors, against llama.cpp; or rewrites
//! those answers.
//!
//! `engine_oracle SCRIPTS PYTHON [--rewrite]`, where `SCRIPTS` is a folder of `make_tiny.py`,
//! `smollm.py` and `logits.py`, and `PYTHON` runs them.

#[path = "../../tests/engine_model/cases.rs"]
mod cases;
mod oracle;
#[path = "../../tests/engine_model/ring.rs"]
mod ring;

use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files};
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::{ExecutorChoice, Quant};

use self::cases::*;
use self::oracle::Oracle;
use self::ring::{Ring, largest_difference, prompt};

fn main() -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [scripts, python] => {
            let oracle = Oracle::new(scripts, python)?;
            check_kept(&oracle)?;
            compare(&oracle)
        }
        [scripts, python, flag] if flag == "--rewrite" => rewrite(&Oracle::new(scripts, python)?),
        _ => bail!("usage: engine_oracle SCRIPTS PYTHON [--rewrite]"),
    }
}

/// Every logit of several positions, on files that this project did not write.
fn compare(oracle: &Oracle) -> Result<()> {
    let devices = [Device::Cpu, block_on(Device::choose(ExecutorChoice::Gpu))?.0];
    println!("| Model | llama.cpp | CPU | {} |\n|---|---|---|---|", devices[1].describe());
    let mut agrees = true;
    let short = Probe { stride: 1, ..Probe::tiny() };
    let long = Probe { tokens: prompt(600), positions: vec![255, 256, 598, 599], stride: 1 };
    let long_cases = Arch::ALL.map(|arch| ((arch, WeightType::F32), &long));
    for ((arch, weight_type), probe) in tiny_cases().map(|case| (case, &short)).chain(long_cases) {
        let file = oracle.random(arch, weight_type, &[])?;
        let row =
            Row { devices: &devices, probe, weight_type, expected: oracle.expected(&file, probe)? };
        let model = format!("Random `{}`, {} tokens,", arch.name(), probe.tokens.len());
        agrees &= row.print(&model, &file, Quant::None)?;
    }
    let probe = Probe { stride: 1, positions: vec![0, 4, 5, 6], ..Probe::smollm2() };
    for (quant, weight_type) in SMOLLM2_TYPES {
        let (file, folder) = oracle.smollm2(weight_type)?;
        let row = Row {
            devices: &devices,
            probe: &probe,
            weight_type,
            expected: oracle.expected(&file, &probe)?,
        };
        agrees &= row.print("SmolLM2-135M GGUF", &file, Quant::None)?;
        agrees &= row.print("SmolLM2-135M safetensors", &folder, quant)?;
    }
    let (weight_type, real) = (WeightType::Q8_0, ["--size", "real", "--tokenizer", "real"]);
    let file = oracle.random(Arch::Qwen3, weight_type, &real)?;
    let probe = Probe { tokens: vec![151_644, 872, 198, 9_707, 1_879, 0, 151_935], ..probe };
    let expected = oracle.expected(&file, &probe)?;
    let row = Row { devices: &devices, probe: &probe, weight_type, expected };
    agrees &= row.print("Random `qwen3` of real widths,", &file, Quant::None)?;
    ensure!(agrees, "some logits are beyond their tolerance");
    Ok(())
}

struct Row<'a> {
    devices: &'a [Device],
    probe: &'a Probe,
    weight_type: WeightType,
    expected: Expected,
}

impl Row<'_> {
    /// Returns whether every device is within its tolerance.
    fn print(&self, model: &str, path: &Path, quant: Quant) -> Result<bool> {
        let Self { probe, weight_type, expected, .. } = self;
        let (files, mut agrees) = (Files::copy_of(path)?, true);
        print!("| {} | {:.4} |", case_name(model, *weight_type), expected.own_error);
        for device in self.devices {
            let logits =
                Ring::whole(&files, quant, device).logits_at(&probe.tokens, &probe.positions);
            let error = largest_difference(&probe.extract(&logits), &expected.logits);
            let within = error <= tolerance(device, *weight_type, expected.own_error);
            print!(" {error:.4}{} |", if within { "" } else { " (too far)" });
            agrees &= within;
        }
        println!();
        Ok(agrees)
    }
}

fn check_kept(oracle: &Oracle) -> Result<()> {
    /// The kept logits are rounded, and another processor sums in another order.
    const TOLERANCE: f32 = 2e-3;
    /// The same for llama.cpp's own error, where one rounding that differs moves many others.
    const OWN_ERROR_FACTOR: f32 = 1.5;

    let (kept, fresh) = (Answers::kept()?, answers(oracle)?);
    ensure!(kept.quantized == fresh.quantized, "the kept hashes of quantized bytes are not ggml's");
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

fn rewrite(oracle: &Oracle) -> Result<()> {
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
    for (arch, weight_type) in tiny_cases() {
        let file = oracle.scratch("generated.gguf");
        fs::write(&file, fixtures::gguf(arch, weight_type, SEED))?;
        answers
            .models
            .insert(case_name(arch.name(), weight_type), oracle.expected(&file, &Probe::tiny())?);
    }
    for (_, weight_type) in SMOLLM2_TYPES {
        let expected = oracle.expected(&oracle.smollm2(weight_type)?.0, &Probe::smollm2())?;
        answers.models.insert(case_name("smollm2-135m", weight_type), expected);
    }
    for weight_type in WeightType::ALL {
        let bytes = oracle.quantize(&hard_values(), weight_type)?;
        answers.quantized.insert(format!("{weight_type:?}"), sha256(&bytes));
    }
    Ok(answers)
}
