//! Looks through each launch's arguments for pointers into freed slots that are still mapped. Slots
//! stay mapped while frees come too fast to unmap each.
//!
//! A kernel may be given such a pointer and never use it. So one is not reported: the slot is
//! unmapped ahead of the launch, which then faults only if it does use it.
//!
//! The same search finds the padded buffers that a launch names, whose padding is then checked.

use std::sync::atomic::Ordering::Relaxed;

use super::sweep;
use crate::cuda::DeviceAddr;
use crate::shim::session::call::Call;
use crate::shim::sys::sync::lock;
use crate::shim::tables::guard::slots::SlotEntry;
use crate::shim::tables::guard::state::Guard;
use crate::shim::tables::kernels::Function;

/// The starts of the freed slots and of the cells that the arguments point into.
#[derive(Default)]
pub struct ArgumentScan {
    slots: Vec<DeviceAddr>,
    cells: Vec<DeviceAddr>,
}

impl ArgumentScan {
    pub fn search(&mut self, guard: &Guard, function: &Function, buffer: &[u8]) {
        let Some(vacant) = guard.vacant.get() else { return };
        if guard.has_padded.load(Relaxed) {
            self.cells.extend(lock(&guard.table).find_cells(buffer.as_chunks().0));
        }
        for (span, index) in function.layout().iter().zip(0..) {
            // The unused part of a structure holds whatever was on the stack, launch after launch.
            let bit = if span.size > 8 { 1u64.rotate_left(index) } else { 0 };
            if function.skipped_structs.load(Relaxed) & bit != 0 {
                continue;
            }
            let words = buffer.get(span.range()).unwrap_or_default().as_chunks().0;
            for word in words.iter().map(|&word| DeviceAddr(u64::from_le_bytes(word))) {
                if vacant.contains(word)
                    && let Some(SlotEntry { slot, buffer: None }) =
                        lock(&guard.table).entry_at(word)
                {
                    function.skipped_structs.fetch_or(bit, Relaxed);
                    self.slots.push(slot.start);
                }
            }
        }
    }

    /// Comes just ahead of each launch.
    pub fn unmap(self, call: &Call, guard: &Guard) {
        if !self.slots.is_empty()
            && !call.session.capturing.load(Relaxed)
            && lock(&guard.table).schedule_unmap(&self.slots)
        {
            // A fault is for the launch to return.
            let _ = sweep::wait(call, &call.context());
        }
        guard.note_launch(call, self.cells);
    }
}

impl Guard {
    /// Notes a launch whose arguments point into these cells.
    fn note_launch(&self, call: &Call, cells: Vec<DeviceAddr>) {
        if self.has_padded.load(Relaxed) || self.has_unguarded.load(Relaxed) {
            let reasons = {
                let table = &mut *lock(&self.table);
                table.schedule.launch(cells);
                table.unchecked()
            };
            reasons.into_iter().flatten().for_each(|why| call.unchecked(why));
        }
    }
}
