//! Tells rare events from hot ones.

/// A token bucket. Times are in nanoseconds.
pub struct Bucket {
    /// The time that one token takes to come back.
    interval: i64,
    capacity: i64,
    /// The tokens in hand, as the time that they took to gather.
    credit: i64,
    last: u64,
}

impl Bucket {
    pub fn new(burst: i64, per_second: i64) -> Self {
        let interval = 1_000_000_000 / per_second;
        Self { interval, capacity: burst * interval, credit: burst * interval, last: 0 }
    }

    /// Whether an event at `now` is still a rare one. Of hot events, so many a second are.
    pub fn take(&mut self, now: u64) -> bool {
        let passed = now.saturating_sub(self.last);
        self.credit = self.credit.saturating_add_unsigned(passed).min(self.capacity);
        self.last = now;
        let is_rare = self.credit >= self.interval;
        self.credit -= if is_rare { self.interval } else { 0 };
        is_rare
    }

    /// As `take`, but a hot event runs up a debt, so that none is rare until they have slowed.
    pub fn take_or_owe(&mut self, now: u64) -> bool {
        let is_rare = self.take(now);
        if !is_rare {
            self.credit = (self.credit - self.interval).max(-self.capacity);
        }
        is_rare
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

    #[test]
    fn a_debt_of_at_most_one_burst_is_paid_first() {
        let mut bucket = Bucket::new(5, 1000);
        let mut passed = |now| (0..100).filter(|_| bucket.take_or_owe(now)).count();
        assert_eq!([0, 5_000_000, 12_000_000].map(&mut passed), [5, 0, 2]);
    }
}
