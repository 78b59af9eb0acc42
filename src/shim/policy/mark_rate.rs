//! Which of a thread's launches get a progress mark of their own.
//!
//! A mark costs the host about half as much as a launch. So a short program is marked throughout, and
//! so is one that launches seldom. A long burst, such as a request to a server that was idle, is not.

use super::bucket::TokenBucket;
use crate::trace::LaunchId;

/// The process's launches up to this one are all marked.
const EARLY: LaunchId = LaunchId(4096);

const PER_SECOND: i64 = 1000;
const BURST: i64 = 16;

pub struct MarkRate {
    is_early: bool,
    later: TokenBucket,
}

impl Default for MarkRate {
    fn default() -> Self {
        Self { is_early: true, later: TokenBucket::new(BURST, PER_SECOND) }
    }
}

impl MarkRate {
    /// `last` gives the process's launch before this one, from memory that all threads write to. `now` is
    /// in nanoseconds.
    pub fn allows(&mut self, last: impl FnOnce() -> LaunchId, now: u64) -> bool {
        self.is_early = self.is_early && last() < EARLY;
        self.is_early || self.later.take(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many launches of each burst are marked. The bursts are a second apart.
    fn marked<const N: usize>(bursts: [u64; N], microseconds_apart: u64) -> [usize; N] {
        let (mut rate, mut last, mut now) = (MarkRate::default(), 0, 0);
        bursts.map(|launches| {
            now += 1_000_000_000;
            let launch = |_: &u64| {
                (last, now) = (last + 1, now + 1000 * microseconds_apart);
                rate.allows(|| LaunchId(last - 1), now)
            };
            (0..launches).filter(launch).count()
        })
    }

    #[test]
    fn after_the_early_launches_a_pause_buys_only_a_few_marks() {
        assert_eq!(marked([4000, 96, 600, 600, 10], 10), [4000, 96, 16, 16, 10]);
    }

    #[test]
    fn slow_launches_are_always_marked() {
        assert_eq!(marked([10_000], 1000), [10_000]);
    }
}
