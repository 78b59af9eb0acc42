//! `--guard`: looks through each launch's arguments for pointers into freed slots that are still
//! mapped, as they stay while frees are hot.
//!
//! A kernel may be given such a pointer and never use it. So finding one is no finding: the slot is
//! unmapped ahead of the launch, which then faults only if it does use it.

use std::sync::atomic::Ordering::Relaxed;

use super::call::Call;
use super::kernels::Function;
use super::slots::Guard;
use super::{contexts, lock, slots};

/// The slots that were found, by their starts.
#[derive(Default)]
pub struct Stale(Vec<u64>);

impl Stale {
    pub fn search(&mut self, guard: &Guard, function: &Function, buffer: &[u8]) {
        let books = &mut *lock(&guard.books);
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
                    self.0.push(start);
                },
            );
        }
    }

    pub fn unmap(self, call: &Call, guard: &Guard) {
        if !self.0.is_empty()
            && !call.session.capturing.load(Relaxed)
            && lock(&guard.books).condemn(&self.0)
        {
            // A fault is for the launch to return.
            let _ = slots::wait(call, &contexts::current(call));
        }
    }
}
