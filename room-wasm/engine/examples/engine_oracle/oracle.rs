//! llama.cpp, through the scripts that drive it.

use std::fs;
use std::path::{Path, PathBuf, absolute};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use pooled_engine::WeightType;
use pooled_engine::fixtures::Arch;

use crate::cases::{Expected, Probe, sha256};
use crate::ring::largest_difference;

pub struct Oracle {
    scripts: PathBuf,
    python: PathBuf,
    /// Models, and logits under the hash of what they answer.
    folder: PathBuf,
}

/// Who computes the logits, and how.
#[derive(Clone, Copy)]
pub enum Reference {
    /// llama.cpp on an F32 copy of the file.
    Exact,
    /// llama.cpp on the file itself, with an f16 cache.
    AsStored,
    /// The maths in NumPy, which needs no F32 copy.
    NumPy,
}

/// Whose logits are asked for.
#[derive(Clone, Copy)]
pub enum Layer {
    Trunk,
    Draft,
}

impl Oracle {
    pub fn new(scripts: &str, python: &str, folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        Ok(Self { scripts: scripts.into(), python: absolute(python)?, folder: absolute(folder)? })
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// A model with random weights, and a hybrid with its draft layer. `size` is `tiny` or `real`.
    pub fn random(&self, arch: Arch, quant: &str, size: &str) -> Result<PathBuf> {
        let file = self.scratch(&format!("{}-{size}.gguf", arch.name()));
        let script = ["make_tiny.py", "--arch", arch.name(), "--quant", quant, "--size", size];
        let draft = if arch.is_hybrid() { &["--mtp"][..] } else { &[] };
        // With the first seed, two experts are so close that int8 activations swap them.
        let near_tie = (arch, quant, size) == (Arch::Qwen35Moe, "catalogue", "tiny");
        let seed = ["--seed", if near_tie { "1" } else { "0" }];
        self.run(&[&script, draft, &seed].concat(), &[&file])?;
        Ok(file)
    }

    /// The GGUF file, and the folder of safetensors that it was made from.
    pub fn smollm2(&self, weight_type: WeightType) -> Result<(PathBuf, PathBuf)> {
        let file = self.scratch("smollm2.gguf");
        let printed = self.run(&["smollm.py", "--quant", &flag(weight_type)], &[&file])?;
        let (_, folder) = printed.split_once("folder:").context("smollm.py named no folder")?;
        Ok((file, folder.trim().into()))
    }

    /// SmolLM2 as `llama-quantize` makes it, in a mix such as `Q4_K_M`.
    pub fn smollm2_in_mix(&self, mix: &str) -> Result<PathBuf> {
        let (floats, file) = (self.smollm2(WeightType::BF16)?.0, self.scratch("mix.gguf"));
        let call = format!(
            "import common, subprocess, sys; tool = common.CACHE / 'llama/bin/llama-quantize'; \
             subprocess.run([tool, *sys.argv[1:], '{mix}'], check=True, capture_output=True)"
        );
        self.run(&["-c", &call], &[&floats, &file])?;
        Ok(file)
    }

    pub fn expected(&self, file: &Path, probe: &Probe, exact: Reference) -> Result<Expected> {
        self.expected_of(Layer::Trunk, file, probe, exact)
    }

    pub fn expected_of(
        &self,
        layer: Layer,
        file: &Path,
        probe: &Probe,
        exact: Reference,
    ) -> Result<Expected> {
        let sha256 = sha256(&fs::read(file)?);
        let logits = self.logits(layer, (file, &sha256), probe, exact)?;
        let own = self.logits(layer, (file, &sha256), probe, Reference::AsStored)?;
        Ok(Expected { sha256, own_error: largest_difference(&own, &logits), logits })
    }

    pub fn quantize(&self, values: &[f32], weight_type: WeightType) -> Result<Vec<u8>> {
        let file = self.scratch("values");
        fs::write(&file, bytemuck::cast_slice(values))?;
        let call = format!(
            "import common, numpy, sys; path = sys.argv[1]; \
             common.quantize(numpy.fromfile(path, 'f4'), common.Type.{weight_type:?}).tofile(path)"
        );
        self.run(&["-c", &call], &[&file])?;
        Ok(fs::read(file)?)
    }

    pub fn dequantize(&self, blocks: &[u8], weight_type: WeightType) -> Result<Vec<f32>> {
        let file = self.scratch("blocks");
        fs::write(&file, blocks)?;
        let call = format!(
            "import common, gguf, numpy, sys; path = sys.argv[1]; \
             gguf.dequantize(numpy.fromfile(path, 'u1'), common.Type.{weight_type:?}).tofile(path)"
        );
        self.run(&["-c", &call], &[&file])?;
        Ok(fs::read(file)?.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    /// Of a file with its hash.
    pub fn logits(
        &self,
        layer: Layer,
        (file, hash): (&Path, &str),
        probe: &Probe,
        reference: Reference,
    ) -> Result<Vec<f32>> {
        #[derive(serde::Deserialize)]
        struct Printed {
            logits: Vec<Vec<f32>>,
            mtp_logits: Option<Vec<Vec<f32>>>,
        }
        let script = match reference {
            Reference::Exact => &["logits.py", "--dequant"][..],
            Reference::AsStored => &["logits.py", "--kv=f16"],
            Reference::NumPy => &["reference.py"],
        };
        let script = match layer {
            Layer::Trunk => script,
            Layer::Draft => &[script, &["--mtp"]].concat(),
        };
        let (tokens, first) = (format!("{:?}", probe.tokens), probe.positions[0]);
        let question = sha256(format!("{script:?} {hash} {tokens} {first}").as_bytes());
        let [prompt, out] =
            ["tokens", "json"].map(|end| self.scratch(&format!("{question}.{end}")));
        if !out.exists() {
            fs::write(&prompt, tokens)?;
            let last = format!("--last={}", probe.tokens.len() - first);
            let flags = [&last, &format!("--tokens=@{}", prompt.display()), "-o"];
            self.run(&[script, &flags].concat(), &[&out, file])?;
        }
        let Printed { logits, mtp_logits } = serde_json::from_slice(&fs::read(out)?)?;
        let logits = match layer {
            Layer::Trunk => logits,
            Layer::Draft => mtp_logits.context("the script gave no logits of the draft layer")?,
        };
        let rows: Vec<_> = probe.positions.iter().map(|at| logits[at - first].clone()).collect();
        Ok(probe.extract(&rows))
    }

    fn run(&self, arguments: &[&str], paths: &[&Path]) -> Result<String> {
        let mut command = Command::new(&self.python);
        command
            .current_dir(&self.scripts)
            .arg("-B")
            .args(arguments)
            .args(paths)
            .stderr(Stdio::inherit());
        let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
        ensure!(output.status.success(), "{} failed", arguments[0]);
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn flag(weight_type: WeightType) -> String {
    format!("{weight_type:?}").to_lowercase()
}
