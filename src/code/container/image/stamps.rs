//! The times and sizes of source files, as the compiler saw them.

use super::{Image, text};
use crate::code::container::cubin::ElfFile;
use crate::code::container::fatbin::Kind;
use crate::code::container::lines;
use crate::code::container::lines::LineTable;
use crate::trace::FileStamp;

impl Image<'_> {
    /// From the best entry that has any. Each time is the end of the second that was noted.
    pub fn source_stamps(&self, architecture: u32) -> Vec<FileStamp> {
        let stamp = |(path, seconds, size): (String, u64, u64)| {
            let modified = seconds.checked_mul(1_000_000_000)?.checked_add(999_999_999)?;
            (size != 0).then(|| FileStamp { path: path.into(), size, modified })
        };
        let found = self.find(architecture, |entry, _| {
            let bytes = entry.bytes()?;
            let files = match entry.kind {
                Kind::Ptx => text(&bytes).lines().filter_map(file_directive).collect(),
                Kind::Cubin => LineTable::read(&ElfFile::parse(&bytes)?, lines::SOURCE).stamps,
            };
            let stamps: Vec<_> = files.into_iter().filter_map(stamp).collect();
            Ok((!stamps.is_empty()).then_some(stamps))
        });
        found.ok().flatten().unwrap_or_default()
    }
}

/// As in `.file 1 "k.cu", 1700000000, 510`.
fn file_directive(line: &str) -> Option<(String, u64, u64)> {
    let (_, rest) = line.trim().strip_prefix(".file")?.split_once('"')?;
    let (path, rest) = rest.rsplit_once('"')?;
    let mut numbers = rest.split(',').skip(1).map(|number| number.trim().parse().ok());
    Some((path.to_owned(), numbers.next()??, numbers.next()??))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cubin_has_the_size_of_its_source() {
        let cubin = include_bytes!("../../../../tests/fixtures/lineinfo.cubin");
        let stamps = Image::parse(cubin).unwrap().source_stamps(90);
        assert!(stamps[0].path.ends_with("layout.cu"));
        assert_eq!((stamps[0].size, stamps[0].modified / 1_000_000_000), (510, 1_798_219_551));
    }
}
