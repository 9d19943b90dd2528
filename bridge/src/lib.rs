//! The `pooled` binary: commands, the embedded page, downloads, and the room on a native machine.

mod cli;
mod commands;
mod console;
mod home;
mod native;
mod ports;
mod screen;
mod signals;
mod site;

use std::process::ExitCode;

use clap::Parser;
use pooled_protocol::problem::{Code, Problem};
use pooled_room::loading::Machine;

use crate::cli::{Cli, Command};
use crate::console::Console;
use crate::native::LocalFiles;
pub use crate::native::{Computer, direct_channel};

/// `machine` runs the models that this process hosts or lends to.
pub fn main(machine: impl Machine<Files = LocalFiles> + Send + 'static) -> ExitCode {
    let cli = Cli::parse();
    let console = Console::start(&cli.output);
    let runtime = tokio::runtime::Runtime::new().expect("the system has threads");
    let outcome = runtime.block_on(async {
        match cli.command {
            Command::Up(args) => commands::up::run(args, machine, &console).await,
            Command::Serve(args) => commands::serve::run(args, &console).await,
            Command::Relay(args) => commands::relay::run(args, &console).await,
            Command::Host(args) => commands::host::run(args, machine, &console).await,
            Command::Join(args) => commands::join::run(args, machine, &console).await,
            Command::Pull(args) => commands::pull::run(args, &console).await,
            Command::Cache(args) => commands::cache::run(args, &console).await,
            Command::Keys(args) => commands::keys::run(args, &console),
            Command::Bench(args) => commands::bench::run(args, &console).await,
        }
    });
    // A read or a name lookup that still blocks must not hold up the exit.
    runtime.shutdown_background();
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    console.fail(&error);
    let is_bad_option = error.downcast_ref().is_some_and(|p: &Problem| p.code == Code::BadOption);
    ExitCode::from(if is_bad_option || error.is::<cli::Misuse>() { 2 } else { 1 })
}
