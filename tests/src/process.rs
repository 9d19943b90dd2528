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
    program: &'static str,
    folder: TempDir,
    variables: Vec<(String, String)>,
}

/// A command that keeps running, until it is dropped.
pub struct Pooled {
    child: Child,
    events: UnboundedReceiver<Value>,
    passed_over: Vec<Value>,
    /// The event that its start waited for: `listening`, or a lender's `pledged`.
    pub first: Value,
}

pub struct Exit {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Home {
    pub fn offline() -> Self {
        Self { program: "pooled", folder: TempDir::new().unwrap(), variables: Vec::new() }
            .with("HF_HUB_OFFLINE", "1")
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

    /// Its commands run `tests/scripted`, which explains `script`.
    pub fn scripted(script: Option<Value>) -> Self {
        let home = Self { program: "scripted-pooled", ..Self::offline() };
        script
            .into_iter()
            .fold(home, |home, script| home.with("POOLED_SCRIPT", &script.to_string()))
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
        patiently("pooled to end", self.run_however_long(args)).await
    }

    pub async fn run_however_long(&self, args: &[&str]) -> Exit {
        let output = self.command(binary(self.program), args).output().await;
        let output = output.expect("`./dev test` has built the binary");
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        Exit { code: output.status.code(), stdout: stdout.unwrap(), stderr: stderr.unwrap() }
    }

    /// Returns once the command listens.
    pub async fn start(&self, args: &[&str]) -> Pooled {
        self.start_until("listening", args).await
    }

    pub async fn start_until(&self, event: &str, args: &[&str]) -> Pooled {
        let child = self
            .command(binary(self.program), args)
            .arg("--json-log")
            .stdout(Stdio::piped())
            .spawn();
        let mut child = child.expect("`./dev test` has built the binary");
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, events) = unbounded_channel();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                _ = sender.send(serde_json::from_str(&line).expect("each line is JSON"));
            }
        });
        let mut pooled = Pooled { child, events, passed_over: Vec::new(), first: Value::Null };
        pooled.first = pooled.event(event).await;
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

    /// Has a shell with job control run `pooled` and then `rest`, in a terminal of util-linux's.
    pub fn in_terminal(&self, rest: &str) -> Command {
        let line = format!("set -m; '{}' {rest}", binary(self.program).display());
        let mut command = self.command("script", &["--quiet", "--command", &line, "/dev/null"]);
        command.env("SHELL", "/bin/sh");
        command
    }

    fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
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
    /// The first unread event of this name, or log line with this message.
    pub async fn event(&mut self, name: &str) -> Value {
        loop {
            let is_it = |event: &Value| event["event"] == name || event["message"] == name;
            if let Some(at) = self.passed_over.iter().position(is_it) {
                return self.passed_over.remove(at);
            }
            let Some(event) = patiently(name, self.events.recv()).await else {
                panic!("pooled ended without `{name}`, after {:#?}", self.passed_over);
            };
            self.passed_over.push(event);
        }
    }

    /// The events and log lines that have come and are not yet read.
    pub fn drain(&mut self) -> Vec<Value> {
        std::iter::from_fn(|| self.events.try_recv().ok()).collect()
    }

    /// A field of the `listening` event.
    pub fn url(&self, key: &str) -> &str {
        self.first[key].as_str().unwrap_or_else(|| panic!("no {key} in {}", self.first))
    }

    pub fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn api(&self) -> Api {
        Api::at(self.url("api"))
    }

    /// Returns the exit status.
    pub async fn signal(mut self, name: &str) -> Option<i32> {
        self.send_signal(name).await;
        self.ended().await
    }

    /// For one that it outlives, such as `STOP`.
    pub async fn send_signal(&self, name: &str) {
        let id = self.id().to_string();
        Command::new("kill").args(["-s", name, &id]).status().await.unwrap();
    }

    /// Returns the exit status.
    pub async fn ended(&mut self) -> Option<i32> {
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

/// Cargo puts a test in a folder, beside the binaries.
fn binary(name: &str) -> PathBuf {
    let test = env::current_exe().unwrap();
    test.parent().unwrap().with_file_name(name).with_extension(env::consts::EXE_EXTENSION)
}
