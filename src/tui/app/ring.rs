//! Steps through a list, going round at its ends.

/// The item next to `current` in a ring; the first if `current` is not in it.
pub fn around<T: Copy + PartialEq>(ring: &[T], current: &T, by: isize) -> T {
    let at = ring.iter().rposition(|item| item == current).map_or(0, |at| at as isize + by);
    ring[at.rem_euclid(ring.len() as isize) as usize]
}

/// The nearest of `sorted` on one side of `from`, going round at the ends.
pub fn beyond<T: Copy + Ord>(sorted: &[T], from: T, by: isize) -> Option<T> {
    let before = &sorted[..sorted.partition_point(|item| *item < from)];
    let after = &sorted[sorted.partition_point(|item| *item <= from)..];
    if by > 0 { after.first().or(sorted.first()) } else { before.last().or(sorted.last()) }.copied()
}
