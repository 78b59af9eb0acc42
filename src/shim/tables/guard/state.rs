//! All that `--guard` keeps. What it does is in `shim/guard`.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::fast::FixedState;

use super::slot::PeerGrant;
use super::slots::SlotTable;
use crate::shim::policy::sampler::Sampler;
use crate::shim::policy::vacant::VacantBlocks;
use crate::shim::sys::sync::lock;
use crate::shim::sys::vmm;
use crate::trace::link::GuardSettings;

pub struct Guard {
    pub settings: GuardSettings,
    /// The alignment that a framework in this process needs.
    pub least_alignment: AtomicU64,
    pub most_slots: usize,
    pub table: Mutex<SlotTable>,
    /// The part of the table that is read without its lock.
    pub vacant: Arc<OnceLock<VacantBlocks>>,
    /// How many buffers have been guarded or padded.
    pub allocations: AtomicU64,
    pub sampler: Mutex<Sampler<FixedState>>,
    /// Whether any buffer has been padded, and whether any has been left to the driver.
    pub has_padded: AtomicBool,
    pub has_unguarded: AtomicBool,
    /// Held while padding is read, and while cells are recycled.
    pub checking: Mutex<()>,
    /// Whether damaged padding has been reported.
    pub is_damaged: AtomicBool,
}

impl Guard {
    /// Peer access covers the driver's allocations, but each mapping needs a grant of its own.
    pub fn grant_peers(&self, owner: u32, user: u32) {
        if owner != user {
            let grants = lock(&self.table).grant_peers(owner, user);
            grants.into_iter().for_each(PeerGrant::apply);
        }
    }

    pub fn new(settings: GuardSettings) -> Self {
        let vacant = Arc::default();
        Self {
            settings,
            least_alignment: AtomicU64::new(1),
            most_slots: vmm::most_slots(),
            table: Mutex::new(SlotTable::new(Arc::clone(&vacant))),
            vacant,
            allocations: AtomicU64::new(0),
            sampler: Mutex::new(Sampler::new(settings.check)),
            has_padded: AtomicBool::new(false),
            has_unguarded: AtomicBool::new(false),
            checking: Mutex::new(()),
            is_damaged: AtomicBool::new(false),
        }
    }
}
