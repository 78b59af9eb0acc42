//! `--guard`: looks through each launch's arguments for pointers into freed slots that are still
//! mapped, as they stay while frees are hot.
//!
//! A kernel may be given such a pointer and never use it. So finding one is no finding: the slot is
//! unmapped ahead of the launch, which then faults only if it does use it.
//!
//! The same search finds the padded buffers that a launch names, whose padding is then checked.

use std::sync::atomic::Ordering::Relaxed;

use super::slots;
use super::slots::Guard;
use crate::shim::entry::call::Call;
use crate::shim::hooks::contexts;
use crate::shim::hooks::kernels::Function;
use crate::shim::lock;

/// What was found, by its start.
#[derive(Default)]
pub struct Stale {
    slots: Vec<u64>,
    cells: Vec<u64>,
}

impl Stale {
    pub fn search(&mut self, guard: &Guard, function: &Function, buffer: &[u8]) {
        let books = &mut *lock(&guard.books);
        if !books.padded.is_empty() {
            self.cells.extend(books.find_cells(buffer.as_chunks().0));
        }
        for (span, index) in function.layout().iter().zip(0..) {
            // The unused part of a structure holds whatever was on the stack, launch after launch.
            let litter = if span.size > 8 { 1u64.rotate_left(index) } else { 0 };
            if function.littered.load(Relaxed) & litter != 0 {
                continue;
            }
            books.find_vacant(
                buffer.get(span.range()).unwrap_or_default().as_chunks().0,
                |start| {
                    function.littered.fetch_or(litter, Relaxed);
                    self.slots.push(start);
                },
            );
        }
    }

    /// Comes just ahead of each launch.
    pub fn unmap(self, call: &Call, guard: &Guard) {
        if !self.slots.is_empty()
            && !call.session.capturing.load(Relaxed)
            && lock(&guard.books).condemn(&self.slots)
        {
            // A fault is for the launch to return.
            let _ = slots::wait(call, &contexts::current(call));
        }
        guard.note_launch(call, self.cells);
    }
}
