//! The DWARF of a module that was built with `-G`.

use super::{Image, text};
use crate::code::container::cubin::ElfFile;
use crate::code::container::dwarf;
use crate::code::container::fatbin::Kind;
use crate::code::ptx::Signature;

impl Image<'_> {
    /// Fills in the names, types and fields that `signature` lacks, from the best entry that can.
    pub fn describe_params(&self, signature: &mut Signature, architecture: u32) {
        // An entry for another GPU would only say the same again, or nothing again.
        let best = |kind| self.ranked(architecture).into_iter().find(|(it, _)| it.kind == kind);
        for (entry, _) in [Kind::Cubin, Kind::Ptx].into_iter().filter_map(best) {
            let Ok(bytes) = entry.bytes() else { continue };
            let is_described = match entry.kind {
                Kind::Cubin => ElfFile::parse(&bytes).is_ok_and(|cubin| {
                    dwarf::describe(signature, |name| Some(cubin.section(name)?.1))
                }),
                Kind::Ptx => {
                    let ptx = text(&bytes);
                    let sections =
                        [".debug_info", ".debug_abbrev"].map(|it| (it, section(&ptx, it)));
                    dwarf::describe(signature, |name| {
                        sections.iter().find(|(it, _)| *it == name)?.1.as_deref()
                    })
                }
            };
            if is_described {
                return;
            }
        }
    }
}

/// The bytes of a `.section` in PTX. A label counts as 0, so no address in them is right.
fn section(ptx: &str, name: &str) -> Option<Vec<u8>> {
    let mut lines = ptx.lines().map(|line| line.split("//").next().unwrap_or_default().trim());
    lines.find(|line| line.split_whitespace().take(2).eq([".section", name]))?;
    let mut bytes = Vec::new();
    for line in lines.take_while(|line| !line.contains('}')) {
        let Some((kind, values)) = line.split_once(char::is_whitespace) else { continue };
        let size = 1 << [".b8", ".b16", ".b32", ".b64"].iter().position(|it| *it == kind)?;
        for value in values.split(',') {
            let number: i128 = value.rsplit('+').next()?.trim().parse().unwrap_or(0);
            bytes.extend(&number.to_le_bytes()[..size]);
        }
    }
    Some(bytes)
}
