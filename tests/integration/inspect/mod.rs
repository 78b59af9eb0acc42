//! The terminal UI: the real binary in a pseudo-terminal, on traces that it has just recorded.

mod lifecycle;
mod navigation;
mod terminal;
mod views;
mod what_if;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::common::{Scratch, compile_with_driver};
use terminal::Terminal;

const SMALL: (u16, u16) = (80, 24);
const LARGE: (u16, u16) = (200, 60);

static STREAMS: LazyLock<PathBuf> = LazyLock::new(|| compile_with_driver("streams", &["-g"]));

/// A scratch folder with a trace in it.
struct Recorded(Scratch);

impl Recorded {
    fn demo(arguments: &[&str]) -> Self {
        let scratch = Scratch::new();
        scratch
            .cufault(&[&["demo", "--device", "cpu", "-o", "trace"], arguments].concat())
            .exits(0);
        Self(scratch)
    }

    /// Guard pages keep the addresses the same from run to run.
    fn guarded(options: &[&str], program: &[&str]) -> Self {
        let scratch = Scratch::new();
        let run = ["run", "--device", "cpu", "--guard", "-o", "trace"];
        scratch.cufault(&[&run, options, &["--"], program].concat());
        Self(scratch)
    }

    fn sample(cause: &str) -> Self {
        Self::guarded(&[], &[crate::common::binary().to_str().unwrap(), "sample", cause])
    }

    fn streams(options: &[&str]) -> Self {
        Self::guarded(options, &[STREAMS.to_str().unwrap()])
    }

    fn open(&self, size: (u16, u16)) -> Terminal {
        Terminal::open(self.0.command(&["inspect", "--device", "cpu", "trace"]), size)
    }
}

/// Capsules of the core cases, recorded on a GPU and shrunk.
fn recorded() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded/core")
}

fn open_recorded(capsule: &Path, size: (u16, u16)) -> Terminal {
    let mut command = Command::new(crate::common::binary());
    command.args(["inspect", "--device", "cpu"]).arg(capsule);
    Terminal::open(command, size)
}
