//! Finds the words in some bytes that may be pointers.

/// Each 8-byte word of `bytes` that starts at a multiple of `step`, with its offset.
pub fn words(bytes: &[u8], step: usize) -> impl Iterator<Item = (usize, u64)> {
    let word = |(offset, bytes): (usize, &[u8])| {
        (offset, u64::from_le_bytes(bytes.try_into().expect("the window has 8 bytes")))
    };
    bytes.windows(8).enumerate().step_by(step).map(word)
}
