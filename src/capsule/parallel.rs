//! Spreads the packing and unpacking of memory over several threads.

use std::sync::LazyLock;
use std::thread;

/// The program, or the other ranks of its job, may still need the rest of the machine.
const MOST_THREADS: usize = 8;

/// Found once, since that reads the control group's files, and a replay may load thousands of buffers.
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS));

/// Gives the results in the order of the items, which should each take about as long.
pub fn map_in_parallel<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let mut shares = items.chunks(items.len().div_ceil(*THREADS).max(1));
    let map = &|share: &[T]| Vec::from_iter(share.iter().map(&work));
    thread::scope(|scope| {
        let own = shares.next().unwrap_or_default();
        let others = Vec::from_iter(shares.map(|share| scope.spawn(move || map(share))));
        let others = others.into_iter().flat_map(|it| it.join().expect("no work panics"));
        map(own).into_iter().chain(others).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_comes_in_its_place() {
        for count in 0..40 {
            let items = Vec::from_iter(0..count);
            let doubled = Vec::from_iter((0..2 * count).step_by(2));
            assert_eq!(map_in_parallel(&items, |item| 2 * item), doubled);
        }
    }
}
