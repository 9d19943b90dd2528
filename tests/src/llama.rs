//! A real `llama-server`, with SmolLM2-135M-Instruct.

use std::env;
use std::process::Stdio;

use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::relays::free_port;
use crate::{Api, eventually};

pub struct LlamaServer {
    pub api: Api,
    _child: Child,
}

impl LlamaServer {
    /// `POOLED_TEST_GGUF` names the model, and `llama-server` is on the PATH.
    pub async fn start(args: &[&str]) -> Self {
        let remedy = "`./dev upstream` installs llama-server and names the model";
        let (model, port) = (env::var("POOLED_TEST_GGUF").expect(remedy), free_port());
        let mut command = Command::new("llama-server");
        command.args(["--model", &model, "--ctx-size", "8192", "--host", "127.0.0.1"]);
        command.args(["--port", &port.to_string()]).args(args);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn().expect(remedy);
        let api = Api::at(&format!("http://127.0.0.1:{port}"));
        let is_loaded = async || {
            assert_eq!(child.try_wait().unwrap(), None, "llama-server cannot run {model}");
            TcpStream::connect(("127.0.0.1", port)).await.ok()?;
            (api.get("/health").await["status"] == "ok").then_some(())
        };
        eventually("llama-server", is_loaded).await;
        Self { api, _child: child }
    }
}
