//! The tool `run_js`.

use std::pin::pin;

use futures::future::{Either, select};
use gloo_timers::future::TimeoutFuture;

use super::Folder;
use super::bundle::{Bundle, SNIPPET};
use super::console::{Console, Level};
use super::pulse::Failure;
use super::sandbox::{Address, FromApp, Launch, Sandbox};
use crate::files::Files;

const PATIENCE_MILLIS: u32 = 3_000;

pub struct Outcome {
    /// What it printed; an `Err` if there is an error among it.
    pub result: Result<String, String>,
    pub has_ended: bool,
}

pub async fn run(files: &Files, code: &str) -> Outcome {
    let mut console = Console::default();
    let folder = Folder::of(files, "").unwrap_or_else(|cause| {
        console.push(Level::Warn, &format!("The project's files cannot be imported. {cause}"));
        Folder::default()
    });
    let script = Bundle::with_snippet(&folder, code).script().into();
    let address = Address { path: SNIPPET.into(), ..Address::default() };
    let sandbox = Sandbox::start(script, Launch { address, stored: String::new() }, None);
    let ending = listen(sandbox, &mut console).await;
    match ending {
        Ok(()) => {}
        Err(Failure::Hung) => {
            console.push(Level::Error, "It did not end within 3 s, and was stopped.")
        }
        Err(failure) => console.push(Level::Error, &failure.to_string()),
    }
    let printed = console.since(0).join("\n");
    let result = match console.errors() {
        [] if printed.is_empty() => {
            Ok("It printed nothing: use console.log to see a value.".into())
        }
        [] => Ok(printed),
        _ => Err(printed),
    };
    Outcome { result, has_ended: ending.is_ok() }
}

async fn listen(mut sandbox: Sandbox, console: &mut Console) -> Result<(), Failure> {
    // The time that the sandbox takes to start is not the module's.
    sandbox.next().await?;
    let lines = pin!(async {
        loop {
            match sandbox.next().await? {
                FromApp::Log(level, text) => console.push(level, &text),
                FromApp::Settled => return Ok(()),
                _ => {}
            }
        }
    });
    match select(lines, TimeoutFuture::new(PATIENCE_MILLIS)).await {
        Either::Left((ending, _)) => ending,
        Either::Right(_) => Err(Failure::Hung),
    }
}
