//! The command line: one file a command.

mod capsule_arg;
mod completions;
mod demo;
mod demo_program;
mod diagnose;
mod doctor;
mod explain;
mod export;
mod find_driver;
mod inspect;
mod lift;
mod options;
mod output;
mod private;
mod progress;
mod replay;
mod report;
mod run;
mod shrink;
mod signature;
mod test;
mod traces;
mod worker;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use output::{OWN_FAILURE, complain, tell};

use crate::record::NotStarted;
use crate::report::{printable, printable_lines};

/// Finds out why a CUDA launch failed, and proves it by replay.
#[derive(Parser)]
#[command(version, after_help = "Start with `cufault demo`, or `cufault run -- ./your-program`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, and say why its launch failed
    Run(run::Args),
    /// Do the same on a built-in faulty program; needs no GPU
    Demo(demo::Args),
    /// Follow a failure back to its cause, in a terminal UI
    Inspect(inspect::Args),
    /// Print the findings of a trace or a capsule
    Report(report::Args),
    /// Replay the launch in a capsule, and say how much of each buffer it covers
    Replay(replay::Args),
    /// Replay and diagnose the failures that `run --no-replay` saved
    Diagnose(diagnose::Args),
    /// Run a project's regression tests, or a folder of capsules
    Test(test::Args),
    /// Cut a capsule down to what its failure depends on
    Shrink(shrink::Args),
    /// Write a capsule's launch as a standalone CUDA program
    Export(export::Args),
    /// List the kernels in a file, and where their parameters lie
    Signature(signature::Args),
    /// Say what a cause or a CUDA error means, and how to fix it
    Explain(explain::Args),
    /// Check the driver, the GPU and the shim on this machine
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    #[command(hide = true, name = crate::demo::COMMAND)]
    DemoProgram(demo_program::Args),
    #[command(hide = true)]
    Worker(worker::Args),
    #[command(hide = true)]
    FindDriver,
    /// Print the PTX that a kernel's machine code is lifted to
    #[command(hide = true)]
    Lift(lift::Args),
}

/// Runs the `cufault` command with this process's arguments.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            refuse(&error);
            return ExitCode::from(if error.use_stderr() { OWN_FAILURE } else { 0 });
        }
    };
    let outcome = match cli.command {
        Command::Run(args) => run::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Report(args) => report::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Diagnose(args) => diagnose::run(args),
        Command::Test(args) => test::run(args),
        Command::Shrink(args) => shrink::run(args),
        Command::Export(args) => export::run(args),
        Command::Signature(args) => signature::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => completions::run(args, &Cli::command()),
        Command::DemoProgram(args) => demo_program::run(args),
        Command::Worker(args) => worker::run(args),
        Command::FindDriver => Ok(find_driver::run()),
        Command::Lift(args) => lift::run(args),
    };
    outcome.unwrap_or_else(|error| {
        complain(&error);
        ExitCode::from(error.downcast_ref().map_or(OWN_FAILURE, NotStarted::status))
    })
}

/// clap quotes a wrong argument as it is, so it is given the arguments again, spelled out.
fn refuse(error: &clap::Error) {
    let spelled_out = |word: OsString| printable(&word.to_string_lossy());
    match Cli::try_parse_from(std::env::args_os().map(spelled_out)) {
        Err(again) if again.kind() == error.kind() => _ = again.print(),
        _ => tell(&(printable_lines(&error.to_string()) + "\n")),
    }
}
