//! Tells rare events from hot ones.

/// A token bucket. Times are in nanoseconds.
pub struct Bucket {
    /// The time that one token takes to come back.
    interval: u64,
    capacity: u64,
    /// The tokens in hand, as the time that they took to gather.
    credit: u64,
    last: u64,
}

impl Bucket {
    pub fn new(burst: u64, per_second: u64) -> Self {
        let interval = 1_000_000_000 / per_second;
        Self { interval, capacity: burst * interval, credit: burst * interval, last: 0 }
    }

    /// Whether an event at `now` is still a rare one.
    pub fn take(&mut self, now: u64) -> bool {
        self.credit = self.credit.saturating_add(now.saturating_sub(self.last)).min(self.capacity);
        self.last = now;
        self.credit.checked_sub(self.interval).map(|left| self.credit = left).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_only_the_rate() {
        let mut bucket = Bucket::new(5, 1000);
        let mut passed = |now| (0..100).filter(|_| bucket.take(now)).count();
        assert_eq!(passed(0), 5);
        assert_eq!(passed(2_500_000), 2);
        assert_eq!(passed(1_000_000), 0, "the clock was set back");
        assert_eq!(passed(u64::MAX), 5);
    }
}
