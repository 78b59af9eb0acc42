//! How far one stream has got, as its marks and the host's waits tell.
//!
//! Work is named by the sequence number of its record.

/// The most launches in a row that go without a mark.
const MARK_EVERY: u32 = 32;

/// For how many launches after a programmatically dependent one the next is expected to be too.
const DEPENDENT_MEMORY: u32 = 1024;

/// Where the mark that goes with a launch is queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    None,
    After,
    /// Ahead of the launch, for the work up to this number.
    Before(u64),
}

#[derive(Default)]
pub struct StreamProgress {
    queued: u64,
    marked: u64,
    finished: u64,
    unmarked_launches: u32,
    expect_dependent: u32,
}

impl StreamProgress {
    pub fn queue(&mut self, work: u64) {
        if !self.is_busy() {
            self.finished = self.finished.max(work - 1);
        }
        self.queued = self.queued.max(work);
    }

    /// Decides on the next launch's mark. A mark would part a programmatically `dependent` launch
    /// from the one before it, so a stream that has such launches marks ahead of its other ones.
    pub fn plan(&mut self, dependent: bool, within_rate: impl FnOnce() -> bool) -> Mark {
        self.unmarked_launches = self.unmarked_launches.saturating_add(1);
        self.expect_dependent =
            if dependent { DEPENDENT_MEMORY } else { self.expect_dependent.saturating_sub(1) };
        if dependent || !(self.unmarked_launches >= MARK_EVERY || within_rate()) {
            Mark::None
        } else if self.expect_dependent == 0 {
            Mark::After
        } else {
            self.unmarked_tail().map_or(Mark::None, Mark::Before)
        }
    }

    /// The last work, if it may be running and no mark follows it.
    pub fn unmarked_tail(&self) -> Option<u64> {
        (self.queued > self.marked.max(self.finished)).then_some(self.queued)
    }

    pub fn mark(&mut self, work: u64) {
        (self.marked, self.unmarked_launches) = (work, 0);
    }

    /// Takes in the stream's word, which holds the low half of the last mark that it passed.
    pub fn observe(&mut self, word: u32) {
        let behind = (self.marked as u32).wrapping_sub(word);
        self.finish(self.marked.saturating_sub(behind.into()));
    }

    pub fn finish(&mut self, work: u64) {
        self.finished = self.finished.max(work);
    }

    pub fn is_busy(&self) -> bool {
        self.queued > self.finished
    }

    /// No work of this stream with this number or a lower one can still run.
    pub fn horizon(&self) -> u64 {
        if self.is_busy() { self.finished } else { u64::MAX }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(stream: &mut StreamProgress, work: u64, dependent: bool, within_rate: bool) -> Mark {
        let plan = stream.plan(dependent, || within_rate);
        stream.queue(work);
        match plan {
            Mark::After => stream.mark(work),
            Mark::Before(earlier) => stream.mark(earlier),
            Mark::None => {}
        }
        plan
    }

    #[test]
    fn hot_launches_are_marked_now_and_then() {
        let mut stream = StreamProgress::default();
        let marked =
            (1..=70).filter(|&work| launch(&mut stream, work, false, false) == Mark::After);
        assert_eq!(marked.collect::<Vec<_>>(), [32, 64]);
        assert_eq!(launch(&mut stream, 71, false, true), Mark::After);
    }

    #[test]
    fn no_mark_parts_dependent_launches() {
        let mut stream = StreamProgress::default();
        let plans = [(1, true), (2, true), (3, false), (4, true)]
            .map(|(work, dependent)| launch(&mut stream, work, dependent, true));
        assert_eq!(plans, [Mark::None, Mark::None, Mark::Before(2), Mark::None]);
    }

    #[test]
    fn the_horizon_follows_marks_past_32_bits() {
        let (mut stream, first) = (StreamProgress::default(), (1 << 32) - 2);
        for work in first..first + 5 {
            launch(&mut stream, work, false, true);
        }
        assert_eq!(stream.horizon(), first - 1, "an idle stream holds no earlier work back");
        stream.observe(u32::MAX);
        assert_eq!(stream.horizon(), first + 1);
        stream.observe(2);
        assert_eq!(stream.horizon(), u64::MAX);
    }

    #[test]
    fn a_wait_does_not_cover_later_work() {
        let mut stream = StreamProgress::default();
        stream.queue(3);
        stream.queue(9);
        stream.finish(5);
        assert_eq!((stream.horizon(), stream.unmarked_tail()), (5, Some(9)));
    }
}
