//! The `pooled` binary, with a home of its own.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{Api, MockHub, patiently};

/// One machine's folders and variables. It knows no hub but a mock.
pub struct Home {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

/// A command that keeps running, until it is dropped.
pub struct Pooled {
    child: Child,
    events: UnboundedReceiver<Value>,
    /// The `listening` event.
    listening: Value,
}

pub struct Exit {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Home {
    pub fn offline() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: Vec::new() }.with("HF_HUB_OFFLINE", "1")
    }

    pub fn with_hub(hub: &MockHub) -> Self {
        Self::offline().with("HF_HUB_OFFLINE", "0").with("HF_ENDPOINT", &hub.origin)
    }

    /// Its hub cache holds the catalogue's `smollm2-135m`.
    pub fn with_smollm2() -> Self {
        let remedy = "POOLED_TEST_MODEL names the folder that `pooled pull smollm2-135m` prints";
        let snapshot = PathBuf::from(env::var_os("POOLED_TEST_MODEL").expect(remedy));
        let cache = snapshot.ancestors().nth(3).expect(remedy);
        Self::offline().with("HF_HUB_CACHE", cache.to_str().unwrap())
    }

    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = self.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path.display().to_string()
    }

    pub async fn run(&self, args: &[&str]) -> Exit {
        let output = patiently("pooled to end", self.command(args).output()).await;
        let output = output.expect("`./dev build` has built the binary");
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        Exit { code: output.status.code(), stdout: stdout.unwrap(), stderr: stderr.unwrap() }
    }

    /// Returns once the command listens.
    pub async fn start(&self, args: &[&str]) -> Pooled {
        let child = self.command(args).arg("--json-log").stdout(Stdio::piped()).spawn();
        let mut child = child.expect("`./dev build` has built the binary");
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, events) = unbounded_channel();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                _ = sender.send(serde_json::from_str(&line).expect("each line is JSON"));
            }
        });
        let mut pooled = Pooled { child, events, listening: Value::Null };
        pooled.listening = pooled.event("listening").await;
        pooled
    }

    /// `pooled up` on free ports.
    pub async fn up(&self, run_in: &str, args: &[&str]) -> Pooled {
        let up = ["up", "--port", "0", "--web-port", "0", "--no-open", "--run-in", run_in];
        self.start(&[&up, args].concat()).await
    }

    pub async fn serve(&self, invite: &str) -> Pooled {
        self.start(&["serve", invite, "--port", "0"]).await
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary());
        let is_setting = |name: &OsStr| {
            ["HF_", "POOLED_"].iter().any(|start| name.to_string_lossy().starts_with(start))
        };
        command.env_clear().envs(env::vars_os().filter(|(name, _)| !is_setting(name)));
        command
            .env("POOLED_HOME", self.path().join("pooled"))
            .env("HF_HOME", self.path().join("hf"));
        command.envs(self.variables.clone()).args(args).stdin(Stdio::null()).kill_on_drop(true);
        command
    }
}

impl Pooled {
    /// The next event of this name.
    pub async fn event(&mut self, name: &str) -> Value {
        let mut others = Vec::new();
        while let Some(event) = patiently(name, self.events.recv()).await {
            if event["event"] == name {
                return event;
            }
            others.push(event);
        }
        panic!("pooled ended without `{name}`, after {others:#?}");
    }

    /// A field of the `listening` event.
    pub fn url(&self, key: &str) -> &str {
        self.listening[key].as_str().unwrap_or_else(|| panic!("no {key} in {}", self.listening))
    }

    pub fn api(&self) -> Api {
        Api::at(self.url("api"))
    }

    /// Presses Ctrl-C, and returns the exit status.
    pub async fn interrupt(mut self) -> Option<i32> {
        let id = self.child.id().unwrap().to_string();
        Command::new("kill").args(["-INT", &id]).status().await.unwrap();
        patiently("pooled to end", self.child.wait()).await.unwrap().code()
    }
}

impl Exit {
    /// The message of a command that failed with `code`.
    #[track_caller]
    pub fn error(&self, code: i32) -> &str {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        &self.stderr
    }

    /// The last line of a command that succeeded.
    #[track_caller]
    pub fn result(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout.lines().last().unwrap_or_default()
    }
}

/// Cargo puts a test in `deps`, beside the binaries.
fn binary() -> PathBuf {
    let test = env::current_exe().unwrap();
    test.parent().unwrap().with_file_name("pooled").with_extension(env::consts::EXE_EXTENSION)
}
