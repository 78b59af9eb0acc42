//! A rate limit.

/// The longest pause that is needed after the limit has been exceeded.
const MOST_DEBT: i64 = 2_000_000_000;

/// A token bucket. Times are in nanoseconds.
pub struct TokenBucket {
    /// The time that one token takes to come back.
    interval: i64,
    capacity: i64,
    /// The tokens in hand, as the time that they took to gather.
    credit: i64,
    last: u64,
}

impl TokenBucket {
    pub fn new(burst: i64, per_second: i64) -> Self {
        let interval = 1_000_000_000 / per_second;
        Self { interval, capacity: burst * interval, credit: burst * interval, last: 0 }
    }

    /// Whether an event at `now` is within the limit. One that is not runs up a debt, so that none
    /// passes until they have slowed.
    pub fn take(&mut self, now: u64) -> bool {
        let passed = now.saturating_sub(self.last);
        let credit = self.credit.saturating_add_unsigned(passed).min(self.capacity) - self.interval;
        (self.credit, self.last) = (credit.max(-MOST_DEBT), now);
        credit >= 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_nothing_until_the_debt_is_paid() {
        let mut bucket = TokenBucket::new(5, 10);
        let mut passed =
            |tenths: u64| (0..100).filter(|_| bucket.take(tenths * 100_000_000)).count();
        assert_eq!([0, 20, 42].map(&mut passed), [5, 0, 2]);
        assert_eq!(passed(10), 0, "the clock was set back");
        assert_eq!(passed(1000), 5);
    }

    #[test]
    fn events_at_the_rate_all_pass() {
        let mut bucket = TokenBucket::new(1, 10);
        assert!((0..1000).all(|tenths| bucket.take(tenths * 100_000_000)));
    }
}
