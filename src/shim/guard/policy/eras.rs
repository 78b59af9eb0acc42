//! Which graphs may use a buffer that was allocated or freed during a capture.
//!
//! A framework's own pool would keep such memory for its graph, and that pool is switched off. Each
//! capture begins an era, and a freed buffer is kept while it shares an era with a living graph.

#[derive(Clone, Copy)]
pub struct Eras {
    first: u64,
    last: u64,
}

impl Eras {
    pub fn of(era: u64) -> Self {
        Self { first: era, last: era }
    }

    /// These, the others, and all between.
    pub fn with(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn meet(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_meets_each_capture_from_its_allocation_to_its_free() {
        let buffer = Eras::of(4).with(Eras::of(2));
        let met = (0..7).filter(|&capture| buffer.meet(Eras::of(capture)));
        assert_eq!(met.collect::<Vec<_>>(), [2, 3, 4]);
    }
}
