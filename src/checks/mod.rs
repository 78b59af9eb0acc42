//! What a replay can check as a kernel runs. Each check has its instrumentation and reads its results.

pub mod bounds;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CheckKind {
    /// Each access is aligned, and inside a buffer or the block's shared memory.
    Bounds,
    /// With `Bounds`, notes which bytes of each buffer are written. That takes a bit for each byte.
    Writes,
}

/// The checks that a replay makes. With none it is a plain replay, of the program's own code.
pub type Checks = BTreeSet<CheckKind>;
