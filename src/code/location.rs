//! A place in a kernel's code.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CodeLoc {
    /// In the module's own PTX, from 1.
    PtxLine(u32),
    /// In bytes from the start of the kernel's machine code.
    SassOffset(u32),
}

impl CodeLoc {
    pub fn ptx_line(self) -> Option<u32> {
        match self {
            Self::PtxLine(line) => Some(line),
            Self::SassOffset(_) => None,
        }
    }
}

impl fmt::Display for CodeLoc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PtxLine(line) => write!(f, "PTX line {line}"),
            Self::SassOffset(offset) => write!(f, "machine code offset {offset:#x}"),
        }
    }
}
