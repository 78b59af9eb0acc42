//! The capsule that a command works on: a file, or the first failure in a trace.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::traces::or_latest;
use crate::capsule::Capsule;
use crate::record::Report;
use crate::regress::quoted_path;

#[derive(clap::Args)]
pub struct CapsuleArg {
    /// A capsule's file, or a trace for its first failure [default: the latest trace]
    #[arg(value_name = "CAPSULE|TRACE")]
    path: Option<PathBuf>,
}

impl CapsuleArg {
    /// With the capsule's path. A trace with no failure gives its first captured launch.
    pub fn open(self) -> Result<(PathBuf, Capsule)> {
        let mut path = or_latest(self.path)?;
        if path.is_dir() {
            let Report { failures, captures, .. } = Report::open(&path)?;
            let trace = path.display();
            path = match failures.into_iter().next() {
                Some(failure) => failure.path.with_context(|| {
                    let command = format!("cufault diagnose {}", quoted_path(&path));
                    format!("the failure in {trace} has no capsule yet: run `{command}`")
                })?,
                None => captures.into_iter().next().map(|it| it.path).with_context(|| {
                    format!("{trace} has no failure, and no launch saved by --capture")
                })?,
            };
        }
        Capsule::open(&path).map(|capsule| (path, capsule))
    }
}
