//! An allocation that the program has asked for.

use std::sync::atomic::Ordering::Relaxed;

use crate::shim::session::call::Call;
use crate::shim::tables::contexts::Context;
use crate::trace::MemoryKind;

pub struct AllocationRequest<'a> {
    pub context: &'a Context,
    pub size: u64,
    /// What the buffer needs beyond the alignment that the user chose.
    pub alignment: u64,
    pub kind: MemoryKind,
}

impl AllocationRequest<'_> {
    /// The frees that filled a pool would each have waited; stream-ordered ones would not.
    pub fn may_wait(&self, call: &Call) -> bool {
        !call.session.capturing.load(Relaxed) && !matches!(self.kind, MemoryKind::StreamOrdered(_))
    }
}
