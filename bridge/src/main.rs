//! The `pooled` binary: commands, the embedded page, downloads, and the room on a native machine.

mod cli;
mod commands;
mod console;
mod home;
mod native;
mod ports;
mod signals;
mod site;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};
use crate::console::Console;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = Console::start(&cli.output);
    let outcome = match cli.command {
        Command::Up(args) => commands::up::run(args, &console).await,
        Command::Serve(args) => commands::serve::run(args, &console).await,
        Command::Relay(args) => commands::relay::run(args, &console).await,
        Command::Host(args) => commands::host::run(args, &console).await,
        Command::Pull(args) => commands::pull::run(args, &console).await,
        Command::Bench(args) => commands::bench::run(args, &console).await,
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    console.fail(&error);
    ExitCode::from(if error.is::<cli::Misuse>() { 2 } else { 1 })
}
