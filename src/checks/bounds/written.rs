//! Which bytes a launch wrote, from a map with a bit for each.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// What a launch wrote inside one buffer, in offsets from its start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Written {
    /// From the lowest byte to just past the highest.
    pub range: Range<u64>,
    /// A byte counts once, however often it was written.
    pub bytes: u64,
}

impl Written {
    /// Takes in a piece of a map that starts `at` bytes into it. Pieces must come in order.
    pub fn add(&mut self, at: u64, piece: &[u8]) {
        let is_set = |bits: &u8| *bits != 0;
        let ends = piece.iter().position(is_set).zip(piece.iter().rposition(is_set));
        let Some((first, last)) = ends else { return };
        if self.bytes == 0 {
            self.range.start = 8 * (at + first as u64) + u64::from(piece[first].trailing_zeros());
        }
        self.range.end = 8 * (at + last as u64 + 1) - u64::from(piece[last].leading_zeros());
        self.bytes += piece.iter().map(|bits| u64::from(bits.count_ones())).sum::<u64>();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_a_map_add_up() {
        let mut written = Written::default();
        written.add(0, &[0, 0]);
        assert_eq!(written, Written::default());
        written.add(2, &[0, 0b1111_0000]);
        written.add(4, &[0xff, 0b0000_0101, 0]);
        written.add(7, &[0]);
        assert_eq!(written, Written { range: 28..43, bytes: 14 });
    }
}
