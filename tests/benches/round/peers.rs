//! The other engines. Their scripts and files are no part of the project.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio::process::Command;

pub struct Peers {
    script: PathBuf,
    cache: PathBuf,
}

impl Peers {
    /// `PEERS` holds `run.mjs`, and `PEERS_CACHE` what their set-up has installed.
    pub fn find() -> Option<Self> {
        let folder = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let script = folder("PEERS")?.join("run.mjs");
        assert!(script.is_file(), "PEERS should hold {}", script.display());
        let cache = folder("PEERS_CACHE").filter(|cache| cache.join("models").is_dir());
        if cache.is_none() {
            eprintln!("The other engines are not installed: PEERS_CACHE has no `models`.");
        }
        Some(Self { script, cache: cache? })
    }

    pub fn model(&self, name: &str) -> PathBuf {
        self.cache.join("models").join(name)
    }

    /// The quantized GGUF files, in the order of their names.
    pub fn models(&self) -> Vec<PathBuf> {
        let files = self.model("").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let is_wanted = |name: &str| name.ends_with(".gguf") && !name.ends_with("-f16.gguf");
        let mut files: Vec<_> = files.filter(|file| is_wanted(&file.to_string_lossy())).collect();
        files.sort();
        files
    }

    /// The peer's line of JSON. One that cannot run here says why, and the round goes on.
    pub async fn run(&self, peer: &str, model: &Path, options: &[(&str, u32)]) -> Option<Value> {
        let mut command = Command::new("node");
        command.arg(&self.script).arg(peer).arg(model).env("PEERS_CACHE", &self.cache);
        for (name, value) in options {
            command.args([format!("--{name}"), value.to_string()]);
        }
        let output = command.args(["--timeout", "3600"]).kill_on_drop(true).output().await;
        let output = output.expect("the peers need Node");
        if !output.status.success() {
            let reason = String::from_utf8_lossy(&output.stderr);
            eprintln!("{peer} did not run: {}", reason.lines().next().unwrap_or_default());
            return None;
        }
        Some(serde_json::from_slice(&output.stdout).expect("a peer prints JSON"))
    }
}
