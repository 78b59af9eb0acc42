//! What the settings of `--guard` mean for one device and for one buffer.

use crate::trace::link::GuardSettings;

/// The bytes that guarding may waste on a device with this much memory.
pub fn budget(settings: GuardSettings, memory: u64) -> u64 {
    settings.budget.map_or(memory / 4, u64::from)
}

/// Where `size` bytes start in a slot of `room` bytes, if they need at least `alignment`.
pub fn offset(settings: GuardSettings, room: u64, size: u64, alignment: u64) -> u64 {
    if settings.before { 0 } else { (room - size) & !(settings.alignment.max(alignment) - 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT: GuardSettings =
        GuardSettings { before: false, alignment: 16, budget: None, check: None };

    #[test]
    fn a_buffer_is_as_near_its_guard_as_alignment_allows() {
        assert_eq!(offset(DEFAULT, 4096, 1024, 1), 3072);
        assert_eq!(offset(DEFAULT, 4096, 1000, 1), 3088);
        assert_eq!(offset(GuardSettings { alignment: 256, ..DEFAULT }, 4096, 1000, 1), 3072);
        assert_eq!(offset(DEFAULT, 4096, 100, 512), 3584);
        assert_eq!(offset(GuardSettings { before: true, ..DEFAULT }, 4096, 1000, 1), 0);
    }

    #[test]
    fn the_default_budget_is_a_quarter_of_the_device() {
        assert_eq!(budget(DEFAULT, 400), 100);
        assert_eq!(budget(GuardSettings { budget: 7.try_into().ok(), ..DEFAULT }, 400), 7);
    }
}
