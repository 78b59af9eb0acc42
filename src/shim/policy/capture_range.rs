//! Which graphs may use a buffer that was allocated or freed during a capture.
//!
//! A framework's own pool would keep such memory for its graph, and that pool is switched off. So
//! captures are numbered as they begin, and a freed buffer is retained while its range of numbers
//! overlaps that of a living graph.

#[derive(Clone, Copy)]
pub struct CaptureRange {
    first: u64,
    last: u64,
}

impl CaptureRange {
    pub fn of(number: u64) -> Self {
        Self { first: number, last: number }
    }

    /// The smallest range that covers both.
    pub fn with(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_overlaps_each_capture_from_its_allocation_to_its_free() {
        let buffer = CaptureRange::of(4).with(CaptureRange::of(2));
        let overlapped = (0..7).filter(|&capture| buffer.overlaps(CaptureRange::of(capture)));
        assert_eq!(overlapped.collect::<Vec<_>>(), [2, 3, 4]);
    }
}
