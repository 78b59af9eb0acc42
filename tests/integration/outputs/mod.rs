//! What cufault leaves behind and tells its user: statuses, traces, report files and text.

mod evidence;
mod text;
mod unchecked;

use std::process::Command;

use crate::common::{Ran, Scratch, binary};

const FAULTY: &str = "$0 sample null-pointer";
const CORRECT: &str = "$0 sample null-pointer --fixed";

impl Scratch {
    /// `cufault run` on a shell script, in which `$0` is cufault.
    fn script(&self, options: &[&str], script: &str) -> Command {
        let mut command = self.command(&["run", "--device", "cpu"]);
        command.args(options).args(["--", "sh", "-c", script]).arg(binary());
        command
    }

    fn run(&self, options: &[&str], script: &str) -> Ran {
        finish(&mut self.script(options, script))
    }

    fn report(&self, trace: &str, format: &str) -> serde_json::Value {
        let printed = self.cufault(&["report", trace, "--format", format]).exits(0).stdout;
        serde_json::from_str(&printed).unwrap()
    }

    /// Writes a manifest in which each of these scripts is expected to be clean.
    fn manifest(&self, scripts: &[(&str, &str)]) {
        let entry = |(name, script): &(&str, &str)| {
            let command = format!("['sh', '-c', '{script}', '{}']", binary().display());
            format!("[[test]]\nname = \"{name}\"\ncommand = {command}\nexpect = 'clean'\n")
        };
        let tests: String = scripts.iter().map(entry).collect();
        self.write("cufault.toml", &format!("version = 1\n{tests}"));
    }
}

fn finish(command: &mut Command) -> Ran {
    command.output().unwrap().into()
}
