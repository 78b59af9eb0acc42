//! The command line: one file a command.

mod signature;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Finds out why a CUDA launch failed, and proves it by replay.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the kernels in a file, and where their parameters lie
    Signature(signature::Args),
}

/// Runs the `cufault` command with this process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Signature(args) => signature::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("cufault: {error:#}");
        ExitCode::from(125)
    })
}
