//! What a search is asked to do, and what it finds.

use std::ops::Range;

use super::suspicion::Suspicion;
use crate::code::ptx::{AccessKind, FailedCheck};

#[derive(Clone)]
pub struct Search {
    /// By their linear indexes, the most telling first.
    pub blocks: Vec<u64>,
    /// How many of them are run whatever the earlier ones took.
    pub required: usize,
    /// The instructions that a block may run, and after which no further block is started.
    pub budget: u64,
    /// Otherwise only the bounds of global memory are checked.
    pub is_thorough: bool,
    /// The word that global memory holds until it is written.
    pub unwritten: Option<u32>,
}

#[derive(Default)]
pub struct Searched {
    /// The one that best explains the others comes first.
    pub suspicions: Vec<Suspicion>,
    pub overrun: Option<FailedCheck>,
    /// How many blocks ran to their ends.
    pub finished: u64,
    /// Why some block did not.
    pub doubt: Option<String>,
    pub ran_too_long: bool,
    /// Whether a loaded value went into a global address, so that other blocks may reach further.
    pub is_indirect: bool,
    /// Whether it waits for memory to change.
    pub polls: bool,
    /// The global memory that it used, unless it signals through memory and so may be meant to
    /// share that with other launches.
    pub footprint: Vec<(Range<u64>, AccessKind)>,
}
