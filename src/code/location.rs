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

    pub fn offset(self) -> Option<u32> {
        match self {
            Self::PtxLine(_) => None,
            Self::SassOffset(offset) => Some(offset),
        }
    }

    /// As it stands in the margin of a listing.
    pub fn label(self) -> String {
        match self {
            Self::PtxLine(line) => line.to_string(),
            Self::SassOffset(offset) => format!("{offset:04x}"),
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
