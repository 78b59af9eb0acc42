//! Runs several replays at once.

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

/// Each replay has a process and a context of its own, so the device limits this and not the CPU.
const MOST_AT_ONCE: usize = 6;

/// Maps `items` in order, several at a time.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], each: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let threads = items.len().min(MOST_AT_ONCE);
    match (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads).build()) {
        Some(Ok(pool)) => pool.install(|| items.par_iter().with_max_len(1).map(&each).collect()),
        _ => items.iter().map(each).collect(),
    }
}
