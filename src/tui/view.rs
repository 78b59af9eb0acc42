//! The views, their panes, and the targets that a link may have among them.

use crate::finding::Cause;
use crate::trace::{AllocationId, StackId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Diagnosis,
    Launches,
    Parameters,
    Memory,
    Code,
    WhatIf,
}

impl View {
    pub const ALL: [Self; 6] =
        [Self::Diagnosis, Self::Launches, Self::Parameters, Self::Memory, Self::Code, Self::WhatIf];

    pub fn name(self) -> &'static str {
        ["Diagnosis", "Launches", "Parameters", "Memory", "Code", "What if"][self as usize]
    }

    pub fn panes(self) -> &'static [Pane] {
        match self {
            Self::Diagnosis => &[Pane::Chain],
            Self::Launches => &[Pane::Calls],
            Self::Parameters => &[Pane::Bytes],
            Self::Memory => &[Pane::Buffers, Pane::History, Pane::Contents],
            Self::Code => &[Pane::Source, Pane::Ptx, Pane::Stack],
            Self::WhatIf => &[Pane::Fields, Pane::Replays],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pane {
    Chain,
    Calls,
    /// Its cursor counts bytes, and every other pane's counts rows.
    Bytes,
    Buffers,
    History,
    Contents,
    Source,
    Ptx,
    Stack,
    Fields,
    Replays,
    Page,
}

/// Text that is shown in place of a view.
#[derive(Clone, Copy, PartialEq)]
pub enum Page {
    Help,
    Manual(Cause),
}

/// Where a link leads. All but an entry are within the selected call.
#[derive(Clone, Copy)]
pub enum Target {
    Entry(usize),
    Byte(u32),
    /// The picture of the bad access.
    Fault,
    Cell(AllocationId, u64),
    Kernel,
    Stack(StackId),
    Replays,
    Page(Page),
}
