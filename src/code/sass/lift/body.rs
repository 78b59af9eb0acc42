//! The lines of the lifted kernel's body, and the pass that removes needless temporaries.

use std::collections::HashMap;
use std::fmt::{self, Display};

pub enum Line {
    /// A label, a comment or a directive.
    Note(String),
    /// A statement that stays as it is.
    Effect(String),
    /// A statement that does nothing but give its results a value.
    Pure(Pure),
}

pub struct Pure {
    /// Empty, or as in `@%p0 `.
    pub guard: String,
    pub opcode: String,
    pub results: Vec<String>,
    pub operands: String,
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Note(text) => write!(f, "{text}"),
            Self::Effect(text) => write!(f, "    {text};"),
            Self::Pure(Pure { guard, opcode, results, operands }) => match &results[..] {
                [result] => write!(f, "    {guard}{opcode} {result}, {operands};"),
                _ => write!(f, "    {guard}{opcode} {{{}}}, {operands};", results.join(", ")),
            },
        }
    }
}

/// The prefixes of temporaries of 1, 16, 32 and 64 bits.
pub const TEMPORARIES: [&str; 4] = ["%q", "%h", "%t", "%rd"];

pub fn is_temporary(name: &str) -> bool {
    TEMPORARIES.contains(&name.trim_end_matches(|found: char| found.is_ascii_digit()))
}

/// Drops the temporaries that nothing reads, and has a statement write straight to the register that
/// its result would be moved to. A temporary is read only below the statement that sets it.
pub fn tidy(lines: Vec<Line>) -> Vec<Line> {
    let mut reads: HashMap<String, usize> = HashMap::new();
    let mut kept: Vec<Line> = Vec::with_capacity(lines.len());
    for mut line in lines.into_iter().rev() {
        if let Line::Pure(pure) = &mut line {
            let count = |name: &String| match is_temporary(name) {
                true => reads.get(name).copied().unwrap_or(0),
                false => usize::MAX,
            };
            match pure.results.iter().map(count).fold(0, usize::saturating_add) {
                0 => continue,
                reads @ (1 | 2) => absorb_moves(pure, reads, &mut kept),
                _ => {}
            }
        }
        let texts = match &line {
            Line::Note(_) => ["", ""],
            Line::Effect(text) => [text, ""],
            Line::Pure(pure) => [pure.guard.as_str(), &pure.operands],
        };
        let is_separator = |found: char| found != '%' && !found.is_ascii_alphanumeric();
        for word in texts.iter().flat_map(|text| text.split(is_separator)) {
            if is_temporary(word) {
                *reads.entry(word.to_owned()).or_default() += 1;
            }
        }
        kept.push(line);
    }
    kept.reverse();
    kept
}

/// `below` has the lines that follow, nearest last. Each result that is read must be read only by one of
/// the moves at their start.
fn absorb_moves(pure: &mut Pure, reads: usize, below: &mut Vec<Line>) {
    let Some(first) = below.len().checked_sub(reads) else { return };
    let (mut results, mut guard) = (pure.results.clone(), None);
    for line in &below[first..] {
        if let Line::Pure(next) = line
            && next.opcode.starts_with("mov.")
            && *guard.get_or_insert(&next.guard) == &next.guard
            && let [register] = &next.results[..]
            && let Some(result) = results.iter_mut().find(|result| **result == next.operands)
            && is_temporary(result)
        {
            result.clone_from(register);
        } else {
            return;
        }
    }
    (pure.results, pure.guard) = (results, guard.cloned().unwrap_or_default());
    below.truncate(first);
}
