//! `cufault completions`: prints a shell's completion script.

use std::process::ExitCode;

use anyhow::Result;

use super::output::print;

#[derive(clap::Args)]
#[command(after_help = "For example, in ~/.bashrc: source <(cufault completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args, all: &clap::Command) -> Result<ExitCode> {
    // The generator would offer the hidden commands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command =
        clap::Command::new("cufault").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "cufault", &mut script);
    print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
