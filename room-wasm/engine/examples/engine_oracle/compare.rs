//! Every logit of several positions, on files that this project did not write.

use std::path::Path;

use anyhow::{Result, ensure};
use futures::executor::block_on;
use pooled_engine::Device;
use pooled_engine::fixtures::{Arch, Files};
use pooled_engine::gpu::Gpu;
use pooled_protocol::options::Quant;

use crate::cases::*;
use crate::guesses::draft_error;
use crate::oracle::Reference::{Exact, NumPy};
use crate::oracle::{Layer, Oracle};
use crate::ring::{Ring, prompt};

pub fn tiny(oracle: &Oracle) -> Result<()> {
    let mut table = Table::new("llama.cpp")?;
    let short = Probe { stride: 1, ..Probe::tiny() };
    let long = Probe { tokens: prompt(600), positions: vec![255, 256, 598, 599], stride: 1 };
    // `mixed` has nine types in rotation, and `catalogue` those of the published files.
    let cases = [("mixed", true, &short), ("catalogue", true, &short), ("f32", false, &long)];
    for (quant, quantized, probe) in cases {
        for arch in Arch::ALL.into_iter().rev() {
            let file = oracle.random(arch, quant, "tiny")?;
            let expected = oracle.expected(&file, probe, Exact)?;
            let model = format!("Random `{}`, {} tokens, {quant}", arch.name(), probe.tokens.len());
            table.compare(&model, (&file, Quant::None), quantized, probe, &expected)?;
        }
    }
    table.finish()
}

pub fn draft_layers(oracle: &Oracle) -> Result<()> {
    let mut table = Table::new("llama.cpp")?;
    let probe = Probe { stride: 1, ..Probe::tiny() };
    for (quant, quantized) in [("mixed", true), ("catalogue", true), ("f32", false)] {
        for arch in [Arch::Qwen35Moe, Arch::Qwen35] {
            let file = oracle.random(arch, quant, "tiny")?;
            let expected = oracle.expected_of(Layer::Draft, &file, &probe, Exact)?;
            let files = Files::copy_of(&file)?;
            let errors = table.devices.each_ref().map(|device| {
                let error =
                    draft_error(&mut Ring::drafting(&files, device), &probe, &expected.logits);
                [error, tolerance(device, quantized, expected.own_error)]
            });
            let model = format!("Draft layer of a random `{}`, 31 tokens, {quant}", arch.name());
            table.print(&model, expected.own_error, errors);
        }
    }
    table.finish()
}

pub fn smollm2(oracle: &Oracle) -> Result<()> {
    let mut table = Table::new("llama.cpp")?;
    let probe = Probe { stride: 1, positions: vec![0, 4, 5, 6], ..Probe::smollm2() };
    for (quant, weight_type) in SMOLLM2_TYPES {
        let (file, folder) = oracle.smollm2(weight_type)?;
        let expected = oracle.expected(&file, &probe, Exact)?;
        for (format, source) in [("GGUF", (&*file, Quant::None)), ("safetensors", (&folder, quant))]
        {
            let model = case_name(&format!("SmolLM2-135M {format}"), weight_type);
            table.compare(&model, source, weight_type.is_quantized(), &probe, &expected)?;
        }
    }
    for mix in ["Q4_1", "Q4_K_M", "Q6_K"] {
        let (file, model) = (oracle.smollm2_in_mix(mix)?, format!("SmolLM2-135M GGUF {mix}"));
        let expected = oracle.expected(&file, &probe, Exact)?;
        table.compare(&model, (&file, Quant::None), true, &probe, &expected)?;
    }
    table.finish()
}

/// Four layers of the catalogue's widths, vocabularies and types. An F32 copy of a hybrid would take
/// 12 to 16 GB.
pub fn real_widths(oracle: &Oracle) -> Result<()> {
    let mut table = Table::new("llama.cpp")?;
    for arch in [Arch::Qwen3, Arch::Qwen35Moe, Arch::Qwen35] {
        let (reference, tokens) = match arch.is_hybrid() {
            false => (Exact, [151_644, 872, 198, 9_707, 1_879, 0, 151_935, 13]),
            true => (NumPy, [248_045, 846, 198, 9_419, 1_814, 0, 248_319, 13]),
        };
        let probe = Probe { tokens: tokens.into(), positions: vec![5, 6, 7], stride: 1 };
        let file = oracle.random(arch, "catalogue", "real")?;
        let expected = oracle.expected(&file, &probe, reference)?;
        let model = format!("Random `{}` of real widths, 8 tokens", arch.name());
        table.compare(&model, (&file, Quant::None), true, &probe, &expected)?;
    }
    table.finish()
}

/// A row for each model: a figure to judge by, then each executor's error.
pub struct Table {
    pub devices: [Device; 2],
    agrees: bool,
}

impl Table {
    pub fn new(figure: &str) -> Result<Self> {
        let devices = [Device::Cpu, Device::Gpu(block_on(Gpu::open())?.in_floats())];
        println!("| Model | {figure} | CPU | {} |\n|---|---|---|---|", devices[1].describe());
        Ok(Self { devices, agrees: true })
    }

    fn compare(
        &mut self,
        model: &str,
        (path, quant): (&Path, Quant),
        quantized: bool,
        probe: &Probe,
        expected: &Expected,
    ) -> Result<()> {
        let files = Files::copy_of(path)?;
        let errors = self.devices.each_ref().map(|device| {
            let error = probe.error(&mut Ring::whole(&files, quant, device), &expected.logits);
            [error, tolerance(device, quantized, expected.own_error)]
        });
        self.print(model, expected.own_error, errors);
        Ok(())
    }

    /// Each error comes with its tolerance.
    pub fn print(&mut self, model: &str, figure: f32, errors: [[f32; 2]; 2]) {
        print!("| {model} | {figure:.4} |");
        for [error, most] in errors {
            let within = error <= most;
            print!(" {error:.4}{} |", if within { "" } else { " (too far)" });
            self.agrees &= within;
        }
        println!();
    }

    pub fn finish(self) -> Result<()> {
        println!();
        ensure!(self.agrees, "some logits are beyond their tolerance");
        Ok(())
    }
}
