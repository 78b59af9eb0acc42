//! What the supervisor asks of whoever checks a launch that has raised no error.

use std::ops::Range;

use crate::capsule::Capsule;
use crate::code::ptx::AccessKind;
use crate::trace::Checked;

pub trait Checker: Sync {
    /// The capsule has one launch, with its memory as it was just before that.
    fn check(&self, capsule: &Capsule) -> Screened;

    /// No launch is waiting, so whatever holds the GPU can let it go.
    fn rest(&self);
}

pub struct Screened {
    pub flag: Option<Flag>,
    pub checked: Checked,
    pub footprint: Footprint,
}

/// The global memory that a launch was seen to use.
pub type Footprint = Vec<(Range<u64>, AccessKind)>;

/// What is wrong with a launch, as far as the supervisor needs to know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    Overrun,
    Unwritten,
    Hang,
    Other,
}
