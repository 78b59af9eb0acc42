//! What `--guard` and `--check` look for, and what they find in the log and not in one launch.

use serde::Deserialize;

use crate::code::ptx::AccessKind;
use crate::cuda::DeviceAddr;
use crate::finding::Cause;
use crate::trace::{LaunchId, Moment, StreamId};

/// What a launch that raised no error is checked for, in its diagnosis and in each replay.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checking {
    /// Otherwise only the bounds of global memory are checked.
    pub is_thorough: bool,
    /// The kernel came with an installed library, so the user cannot mend it.
    pub is_installed: bool,
    pub ignored: Vec<Ignored>,
}

/// Silences the findings that match all that it gives.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ignored {
    /// Its name, with or without namespaces and template arguments.
    pub kernel: Option<String>,
    pub cause: Option<Cause>,
    /// As in "solver.cu:31": the end of a path, and a line of the kernel or of the host.
    pub line: Option<String>,
}

/// Work in another stream that uses the same bytes as a launch, with no order between the two.
#[derive(Clone, Debug, PartialEq)]
pub struct Conflict {
    pub address: DeviceAddr,
    pub own: AccessKind,
    pub theirs: AccessKind,
    pub made: Moment,
    pub stream: StreamId,
    pub work: OtherWork,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OtherWork {
    Launch { id: LaunchId, symbol: String },
    Copy,
    Fill,
}

/// The allocations from one call that were never freed.
#[derive(Clone, Debug, PartialEq)]
pub struct Leak {
    pub count: u64,
    pub bytes: u64,
    /// How many of them were not used again once later ones had been made.
    pub abandoned: u64,
}

impl Ignored {
    /// The file and the number of `line`, if it has that form.
    pub fn place(&self) -> Option<(&str, u32)> {
        let (file, number) = self.line.as_ref()?.rsplit_once(':')?;
        Some((file, number.parse().ok()?)).filter(|_| !file.is_empty())
    }

    pub fn matches<'a>(
        &self,
        kernel: Option<&str>,
        cause: Cause,
        mut lines: impl Iterator<Item = (&'a str, u32)>,
    ) -> bool {
        let is_kernel = |wanted: &String| {
            kernel.is_some_and(|name| {
                let plain = name.split('<').next().unwrap_or(name);
                [name, plain, plain.rsplit("::").next().unwrap_or(plain)].contains(&wanted.as_str())
            })
        };
        let is_line = |(wanted, number)| {
            lines.any(|(file, line)| line == number && std::path::Path::new(file).ends_with(wanted))
        };
        self.kernel.as_ref().is_none_or(is_kernel)
            && self.cause.is_none_or(|wanted| wanted == cause)
            && self.place().is_none_or(is_line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_only_if_all_that_it_gives_does() {
        let matches = |rule: &str| {
            let rule: Ignored = toml::from_str(rule).unwrap();
            rule.matches(
                Some("bfs::visit<a::b>"),
                Cause::DataRace,
                [("/src/graph.cu", 31)].into_iter(),
            )
        };
        for rule in [
            "kernel = 'visit'",
            "kernel = 'bfs::visit'",
            "cause = 'data-race'",
            "line = 'graph.cu:31'",
        ] {
            assert!(matches(rule), "{rule}");
        }
        for rule in [
            "kernel = 'vis'",
            "line = 'raph.cu:31'",
            "line = 'graph.cu:3'",
            "kernel = 'visit'\ncause = 'memory-leak'",
        ] {
            assert!(!matches(rule), "{rule}");
        }
    }
}
