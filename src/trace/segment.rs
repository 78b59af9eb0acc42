//! The files of a log. Each opens with a header; then come records, each after its length.
//!
//! A length is written after its record, and a new file is all zeros, so wherever the writer dies
//! the file reads as complete records followed by a zero length.

pub const EXTENSION: &str = "events";
pub const MAGIC: &[u8; 12] = b"cufault log\n";
/// The magic and the format version.
pub const HEADER: usize = MAGIC.len() + 4;
pub const LENGTH: usize = 4;

/// The size of a busy log's files.
pub const FULL_SIZE: u64 = 8 << 20;

/// What a file counts for in a log's bound. Under `ulimit -f` files are small, and a reader maps
/// them all, so their number needs a bound too.
pub fn weight(size: u64) -> u64 {
    size.max(128 << 10)
}
