//! llama.cpp, through the scripts that drive it.

use std::fs;
use std::path::{Path, PathBuf, absolute};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use pooled_engine::WeightType;
use pooled_engine::fixtures::Arch;
use tempfile::TempDir;

use crate::cases::{Expected, Probe, sha256};
use crate::ring::largest_difference;

pub struct Oracle {
    scripts: PathBuf,
    python: PathBuf,
    scratch: TempDir,
}

impl Oracle {
    pub fn new(scripts: &str, python: &str) -> Result<Self> {
        Ok(Self { scripts: scripts.into(), python: absolute(python)?, scratch: TempDir::new()? })
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// A model with random weights: a tiny one, unless `flags` say otherwise.
    pub fn random(&self, arch: Arch, weight_type: WeightType, flags: &[&str]) -> Result<PathBuf> {
        let file = self.scratch("random.gguf");
        let script = ["make_tiny.py", "--arch", arch.name(), "--quant", &flag(weight_type)];
        self.run(&[&script, flags].concat(), &[&file])?;
        Ok(file)
    }

    /// The GGUF file, and the folder of safetensors that it was made from.
    pub fn smollm2(&self, weight_type: WeightType) -> Result<(PathBuf, PathBuf)> {
        let file = self.scratch("smollm2.gguf");
        let printed = self.run(&["smollm.py", "--quant", &flag(weight_type)], &[&file])?;
        let (_, folder) = printed.split_once("folder:").context("smollm.py named no folder")?;
        Ok((file, folder.trim().into()))
    }

    pub fn expected(&self, file: &Path, probe: &Probe) -> Result<Expected> {
        let logits = self.logits(file, probe, "--dequant")?;
        let own_error = largest_difference(&self.logits(file, probe, "--kv=f16")?, &logits);
        Ok(Expected { sha256: sha256(&fs::read(file)?), own_error, logits })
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

    fn logits(&self, file: &Path, probe: &Probe, mode: &str) -> Result<Vec<f32>> {
        #[derive(serde::Deserialize)]
        struct Printed {
            logits: Vec<Vec<f32>>,
        }
        let (tokens, out) = (format!("{:?}", probe.tokens), self.scratch("logits.json"));
        self.run(&["logits.py", mode, "--tokens", &tokens, "-o"], &[&out, file])?;
        let Printed { logits } = serde_json::from_slice(&fs::read(out)?)?;
        Ok(probe.extract(&probe.positions.iter().map(|&at| logits[at].clone()).collect::<Vec<_>>()))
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
