//! Replaces parts of PTX text.

use std::ops::Range;

/// Text to put in the place of a part of the original.
pub type Edit = (Range<usize>, String);

pub fn apply(original: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let mut text = String::new();
    let mut copied = 0;
    for (span, replacement) in edits {
        text += &original[copied..span.start];
        text += &replacement;
        copied = span.end;
    }
    text += &original[copied..];
    // The driver takes a C string, and refuses a byte order mark.
    text.replace(['\0', '\u{feff}'], "")
}
