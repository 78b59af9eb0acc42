//! Regression runs: replays with today's kernel, shrinking, export, and the test runner.

mod add;
mod changes;
mod command;
mod export;
mod manifest;
mod outputs;
mod rebuilt;
mod redact;
mod rerun;
mod runner;
mod shrink;
mod suite;
mod tested;
mod words;
mod writes;

pub use add::{Addition, Kind};
pub use changes::Changes;
pub use command::TRACE_PREFIX;
pub use export::export;
pub use manifest::{Expect, MANIFEST, Manifest, Subject, tests_in};
pub use rebuilt::Mismatch;
pub use rerun::{Rerun, reads_missing, rerun};
pub use runner::Runner;
pub use shrink::shrink;
#[cfg(any(test, fuzzing))]
pub use shrink::smallest;
pub use tested::{Seen, Tested};
pub use words::{is_control, quoted_path};
pub use writes::{Baseline, BufferCovered, Covered};
