//! Starts to bring memory into the cache, and does not wait for it.
#![allow(unsafe_code)]

use std::ops::Range;

const LINE: usize = 64;

/// How much of what is being filled is kept on its way into the cache.
const AHEAD: usize = 1024;

#[cfg(feature = "shim")]
pub fn prefetch<T>(items: &[T]) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    let Range { start, end } = items.as_ptr_range();
    // SAFETY: this is only a hint, and may be given any address.
    each_line(start as usize..end as usize, |at| unsafe { _mm_prefetch::<_MM_HINT_T1>(at as _) });
}

/// For memory that is filled from start to end, of which these items have just been written.
pub fn prefetch_after<T>(items: &[T]) {
    let Range { start, end } = items.as_ptr_range();
    // SAFETY: as above. Only assembly gives this instruction for every x86-64 processor.
    each_line((end as usize).max(start as usize + AHEAD)..end as usize + AHEAD, |at| unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) at, options(nostack, readonly, preserves_flags));
    });
}

fn each_line(Range { start, end }: Range<usize>, visit: impl Fn(usize)) {
    let mut line = start & !(LINE - 1);
    while line < end {
        visit(line);
        line += LINE;
    }
}
