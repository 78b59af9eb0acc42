//! The PTX that a cubin built with line information carries.
//!
//! ptxas stores it line for line, but blanks the comments, every `.loc` and `.file`, and the
//! contents of the debug sections. This mends it: what is left of the debug sections goes, and the
//! source lines come back from the cubin's two line tables. Lines keep their numbers.

use std::borrow::Cow;
use std::fmt::Write;

use super::cubin::ElfFile;
use super::lines::{self, LineTable, Row};
use crate::code::ptx::Target;
use crate::frameworks::is_library_source;

const SECTION: &str = ".nv_debug_ptx_txt";

/// The target of the PTX that `cubin` carries.
pub fn target(cubin: &ElfFile) -> Option<Target> {
    let (.., text) = cubin.sections().find(|it| it.1.starts_with(SECTION))?;
    let line = text.split(|&byte| byte == 0).find(|line| line.starts_with(b".target"))?;
    Target::of(str::from_utf8(line).ok()?)
}

/// Whether `cubin` carries the PTX of several source files.
pub fn is_of_several(cubin: &ElfFile) -> bool {
    cubin.sections().filter(|it| it.1.starts_with(SECTION)).count() > 1
}

/// The mended PTX of each source file that went into `cubin` and that mentions `symbol`.
pub fn recover(cubin: &ElfFile, symbol: &str) -> Vec<String> {
    let sections: Vec<_> = cubin.sections().filter(|it| it.1.starts_with(SECTION)).collect();
    let mend = |stored: Cow<str>| {
        let mut lines: Vec<Cow<str>> = stored.split('\0').map(Cow::Borrowed).collect();
        drop_debug_sections(&mut lines);
        // A linked cubin has several texts, and its table does not say which one a row means.
        let files = if sections.len() == 1 { restore_locs(cubin, &mut lines) } else { Vec::new() };
        let mut text = lines.join("\n");
        for (number, file) in (1..).zip(files) {
            let file = file.replace('\\', "\\\\").replace(['"', '\n'], "?");
            let _ = write!(text, "\n.file {number} \"{file}\"");
        }
        text + "\n"
    };
    let texts = sections.iter().map(|&(.., data)| String::from_utf8_lossy(data));
    texts.filter(|text| text.contains(symbol)).map(mend).collect()
}

fn drop_debug_sections(lines: &mut [Cow<str>]) {
    let mut inside = false;
    for line in lines {
        if line.starts_with(".target") {
            // With this option ptxas insists on the sections.
            *line = line.replace(", debug", "").into();
        }
        inside |= line.starts_with(".section");
        if inside {
            inside = !line.contains('}');
            *line = "".into();
        }
    }
}

/// Writes a `.loc` on the blank line above each run of instructions, which is where it stood.
/// Returns the files that they refer to.
fn restore_locs(cubin: &ElfFile, lines: &mut [Cow<str>]) -> Vec<String> {
    let source = LineTable::read(cubin, lines::SOURCE);
    let library: Vec<bool> = source.files.iter().map(|file| is_library_source(file)).collect();
    let is_own = |row: &&Row| row.file.is_some_and(|file| !library[file]);

    let mut gap_above = Vec::with_capacity(lines.len());
    let (mut gap, mut between_statements) = (None, false);
    for (index, line) in lines.iter().enumerate() {
        let code = line.split("//").next().unwrap_or_default().trim();
        if line.trim().is_empty() {
            gap = between_statements.then_some(index);
        } else if !code.is_empty() {
            between_statements = code.ends_with([';', ':', '{', '}']);
        }
        // Only an instruction's line leads to a gap: a `.loc` is illegal outside a function.
        let is_instruction = code.starts_with(|c: char| c == '@' || c.is_ascii_lowercase());
        gap_above.push(gap.filter(|_| is_instruction));
    }

    for instruction in LineTable::read(cubin, lines::PTX).rows {
        let gap = gap_above.get((instruction.line as usize).wrapping_sub(1)).copied().flatten();
        let rows = source.up_to(instruction.address);
        // Code inlined from a library is charged to the user's call of it.
        let row = rows.iter().rfind(is_own).or(rows.last());
        if let (Some(gap), Some(&Row { file: Some(file), line, .. })) = (gap, row) {
            lines[gap] = format!(".loc {} {line} 0", file + 1).into();
        }
    }
    source.files
}
