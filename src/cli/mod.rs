//! The command line: one file a command.

use std::process::ExitCode;

use clap::Parser;

/// Finds out why a CUDA launch failed, and proves it by replay.
#[derive(Parser)]
#[command(version)]
struct Cli {}

/// Runs the `cufault` command with this process's arguments.
pub fn main() -> ExitCode {
    Cli::parse();
    ExitCode::SUCCESS
}
