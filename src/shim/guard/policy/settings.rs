//! What `--guard` was asked to do, and so where in its slot a buffer lies.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Whether a buffer starts at a guard page, where otherwise it ends at one.
    before: bool,
    alignment: u64,
    budget: u64,
}

impl Settings {
    /// Reads `SIDE,ALIGNMENT,BUDGET`.
    pub fn parse(text: &str) -> Option<Self> {
        let (side, rest) = text.split_once(',')?;
        let (alignment, budget) = rest.split_once(',')?;
        let before = match side {
            "before" => true,
            "after" => false,
            _ => return None,
        };
        let alignment = alignment.parse().ok().filter(|bytes: &u64| bytes.is_power_of_two())?;
        Some(Self { before, alignment, budget: budget.parse().ok()? })
    }

    /// The bytes that guarding may waste on a device with this much memory.
    pub fn budget(self, memory: u64) -> u64 {
        if self.budget == 0 { memory / 4 } else { self.budget }
    }

    /// Where `size` bytes start in a slot of `room` bytes, if they need at least `alignment`.
    pub fn offset(self, room: u64, size: u64, alignment: u64) -> u64 {
        if self.before { 0 } else { (room - size) & !(self.alignment.max(alignment) - 1) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_as_near_its_guard_as_alignment_allows() {
        let offset = |text, size, least| Settings::parse(text).unwrap().offset(4096, size, least);
        assert_eq!(offset("after,16,0", 1024, 1), 3072);
        assert_eq!(offset("after,16,0", 1000, 1), 3088);
        assert_eq!(offset("after,256,0", 1000, 1), 3072);
        assert_eq!(offset("after,16,0", 100, 512), 3584);
        assert_eq!(offset("before,16,0", 1000, 1), 0);
    }

    #[test]
    fn the_default_budget_is_a_quarter_of_the_device() {
        assert_eq!(Settings::parse("after,16,0").unwrap().budget(400), 100);
        assert_eq!(Settings::parse("after,16,7").unwrap().budget(400), 7);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "after", "above,16,0", "after,24,0", "after,0,0", "after,16,-1"] {
            assert_eq!(Settings::parse(text), None, "{text}");
        }
    }
}
