//! An instrumented kernel.

use std::collections::BTreeSet;

use crate::code::CodeLoc;
use crate::code::ptx::AccessKind;

/// A module in which one kernel, and all that it calls, checks each access and its running time.
#[derive(Debug, Default)]
pub struct Checked {
    pub text: String,
    /// The kinds of instruction in it that have an address and no check, as in "`ld.local`".
    pub unchecked: BTreeSet<String>,
    /// Whether it notes each byte that it writes, in maps that follow the control block.
    pub maps_writes: bool,
    pub(super) sites: Vec<Site>,
}

impl Checked {
    /// The `.global .u64` that must hold the control block's address when the kernel starts.
    pub const SYMBOL: &str = "__cufault_control";
}

/// An instruction at which a thread can go wrong.
#[derive(Clone, Copy, Debug)]
pub(super) struct Site {
    pub at: CodeLoc,
    /// With the size of an element. `None` for a trap or an assertion.
    pub access: Option<(AccessKind, u32)>,
}
