//! The files of a log. Each opens with a header; then come records, each after its length.
//!
//! A new file is all zeros, and a record's own length is written last. So wherever the writers die,
//! the file reads as complete records, unfinished ones that can be stepped over, and a zero length.

pub const EXTENSION: &str = "events";
pub const MAGIC: &[u8; 12] = b"cufault log\n";
/// The magic and the format version.
pub const HEADER: usize = MAGIC.len() + 4;
pub const LENGTH: usize = 4;

/// Set in the length of a record that a thread is still writing.
pub const UNFINISHED: u32 = 1 << 31;
/// The bits of such a length that count bytes. No file is longer.
pub const LONGEST: u32 = (1 << 30) - 1;

/// The size of a busy log's files.
pub const FULL_SIZE: u64 = 8 << 20;

/// What a file counts for in a log's bound. Under `ulimit -f` files are small, and a reader maps
/// them all, so their number needs a bound too.
pub fn weight(size: u64) -> u64 {
    size.max(128 << 10)
}
