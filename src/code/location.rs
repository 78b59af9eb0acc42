//! A place in a kernel's code.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "u32", into = "u32")]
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

impl From<u32> for CodeLoc {
    fn from(line: u32) -> Self {
        Self::PtxLine(line)
    }
}

impl From<CodeLoc> for u32 {
    fn from(at: CodeLoc) -> Self {
        at.ptx_line().unwrap_or(0)
    }
}
