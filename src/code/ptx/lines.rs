//! Maps lines of PTX to lines of the source, by `.file` and `.loc`.

use std::collections::HashMap;

use super::{Kind, SourceLine, Statement};

/// A longer chain of inlined calls keeps its outer calls and its innermost position.
const DEEPEST_INLINING: u32 = 256;

#[derive(Debug, Default)]
pub struct LineTable {
    files: HashMap<u64, String>,
    /// In the order of the text.
    rows: Vec<LineRow>,
    /// The positions that rows refer to. A position comes after the one at which it is inlined.
    positions: Vec<SourcePosition>,
}

/// From `ptx_line` on, code comes from this position.
#[derive(Debug)]
struct LineRow {
    ptx_line: u32,
    position: Option<usize>,
}

#[derive(Debug)]
struct SourcePosition {
    file: u64,
    line: u64,
    inlined_at: Option<usize>,
    depth: u32,
}

impl LineTable {
    pub fn new(statements: &[Statement]) -> Self {
        let mut table = Self::default();
        // `inlined_at` gives only a position; the latest `.loc` there says where that is inlined.
        let mut latest = HashMap::new();
        for statement in statements {
            let ptx_line = statement.line;
            match statement.kind {
                Kind::File(number, ref path) => _ = table.files.insert(number, path.clone()),
                Kind::Header(_) => {
                    latest.clear();
                    table.rows.push(LineRow { ptx_line, position: None });
                }
                Kind::Loc { at, inlined_at } => {
                    let outer = inlined_at.map(|outer| {
                        *latest.entry(outer).or_insert_with(|| table.add(outer, None))
                    });
                    let position = table.add(at, outer);
                    latest.insert(at, position);
                    // Line 0 marks code that the compiler made up; the line before is the best guide.
                    if at[1] != 0 {
                        table.rows.push(LineRow { ptx_line, position: Some(position) });
                    }
                }
                _ => {}
            }
        }
        table
    }

    fn add(&mut self, [file, line, _]: [u64; 3], inlined_at: Option<usize>) -> usize {
        let inlined_at = inlined_at.and_then(|outer| match self.positions[outer] {
            SourcePosition { depth: DEEPEST_INLINING, inlined_at, .. } => inlined_at,
            _ => Some(outer),
        });
        let depth = inlined_at.map_or(1, |outer| self.positions[outer].depth + 1);
        self.positions.push(SourcePosition { file, line, inlined_at, depth });
        self.positions.len() - 1
    }

    /// Innermost first.
    pub fn lookup(&self, ptx_line: u32) -> Vec<SourceLine> {
        let before = &self.rows[..self.rows.partition_point(|row| row.ptx_line <= ptx_line)];
        let innermost = before.last().and_then(|row| row.position);
        std::iter::successors(innermost, |&position| self.positions[position].inlined_at)
            .filter_map(|position| {
                let SourcePosition { file, line, .. } = self.positions[position];
                let line = u32::try_from(line).ok().filter(|&line| line != 0)?;
                Some(SourceLine { file: self.files.get(&file)?.clone(), line })
            })
            .collect()
    }
}
