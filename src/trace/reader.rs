//! Reads a process's log, which may still be growing or have been cut short.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{Ordering, fence};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;

use super::segment::{EXTENSION, HEADER, LENGTH, LONGEST, MAGIC, UNFINISHED};
use super::{Event, Record, Seq, VERSION};

/// Where a record is, so that a view can index a long log without holding its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    segment: u32,
    offset: u32,
}

impl Position {
    fn past(self, length: u32) -> Option<Self> {
        let offset = self.offset.checked_add(LENGTH as u32 + (length & LONGEST))?;
        Some(Self { offset, ..self })
    }
}

pub struct Log {
    segments: Vec<Mmap>,
}

impl Log {
    pub fn open(folder: &Path) -> Result<Self> {
        let paths = segments_in(folder).with_context(|| format!("{}", folder.display()))?;
        Self::of(&paths)
    }

    pub(super) fn of(paths: &[PathBuf]) -> Result<Self> {
        let open = |path: &Path| open_segment(path).with_context(|| format!("{}", path.display()));
        Ok(Self { segments: paths.iter().map(|path| open(path)).collect::<Result<_>>()? })
    }

    pub fn is_in(folder: &Path) -> bool {
        segments_in(folder).is_ok_and(|paths| !paths.is_empty())
    }

    /// Every complete record, in order. A file ends at the first that is damaged.
    pub fn records(&self) -> impl Iterator<Item = (Position, Record)> {
        let all = (0..self.segments.len() as u32).flat_map(|segment| self.records_in(segment));
        // A compaction that was killed leaves some records in two files.
        let mut latest = Seq(0);
        all.filter(move |(_, record)| {
            let is_new = record.seq > latest || matches!(record.event, Event::Dropped(_));
            latest = latest.max(record.seq);
            is_new
        })
    }

    /// The records after `seq`, found without reading the files before them.
    pub fn records_after(&self, seq: Seq) -> impl Iterator<Item = Record> {
        let all = 0..self.segments.len() as u32;
        let starts_by = |&segment: &u32| {
            self.records_in(segment).next().is_some_and(|(_, first)| first.seq <= seq)
        };
        let from = all.clone().rfind(starts_by).unwrap_or(0);
        let records = (from..all.end).flat_map(|segment| self.records_in(segment));
        records.map(|(_, record)| record).filter(move |record| record.seq > seq)
    }

    pub fn last_seq(&self) -> Seq {
        let mut newest_first = (0..self.segments.len() as u32).rev();
        let last = newest_first.find_map(|segment| self.records_in(segment).last());
        last.map(|(_, record)| record.seq).unwrap_or_default()
    }

    /// A launch that a thread has not finished writing is passed over, since the thread may be dead.
    /// If it lives, what comes to be appended later may follow from that launch, and is left out too.
    fn records_in(&self, segment: u32) -> impl Iterator<Item = (Position, Record)> {
        let (mut next, mut end) = (Position { segment, offset: HEADER as u32 }, None);
        std::iter::from_fn(move || {
            while end.is_none_or(|end| next.offset < end) {
                if self.length(next)? & UNFINISHED != 0 {
                    end = end.or_else(|| Some(self.end_from(next)));
                }
                // Read again, after the end was found.
                let (at, length) = (next, self.length(next)?);
                next = at.past(length)?;
                if length & UNFINISHED == 0 {
                    return Some((at, self.get(at)?));
                }
            }
            None
        })
    }

    /// The offset after the last record that has been begun.
    fn end_from(&self, from: Position) -> u32 {
        let after = |at: &Position| at.past(self.length(*at).filter(|&length| length != 0)?);
        std::iter::successors(Some(from), after).last().unwrap_or(from).offset
    }

    fn length(&self, at: Position) -> Option<u32> {
        #[repr(C, packed)]
        struct Unaligned(u32);
        let rest = self.segments.get(at.segment as usize)?.get(at.offset as usize..)?;
        let bytes = rest.first_chunk::<LENGTH>()?.as_ptr();
        // SAFETY: these are four bytes of the mapping. A writer may be changing them.
        let length = unsafe { bytes.cast::<Unaligned>().read_volatile() }.0;
        fence(Ordering::Acquire);
        Some(length)
    }

    pub fn get(&self, at: Position) -> Option<Record> {
        postcard::from_bytes(&self.stored(at)?[LENGTH..]).ok()
    }

    /// A record as its file has it, length and all.
    pub(super) fn stored(&self, at: Position) -> Option<&[u8]> {
        let rest = self.segments.get(at.segment as usize)?.get(at.offset as usize..)?;
        rest.get(..LENGTH + self.length(at)? as usize)
    }
}

pub(super) fn segments_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == EXTENSION) && path.is_file());
    paths.sort();
    Ok(paths)
}

fn open_segment(path: &Path) -> Result<Mmap> {
    // SAFETY: the only writer appends and never shortens the file; each read checks every bound.
    let map = unsafe { Mmap::map(&File::open(path)?) }?;
    // A writer that died before the header was whole has left no records.
    if let Some((magic, version)) = map.get(..HEADER).map(|header| header.split_at(MAGIC.len())) {
        let version = u32::from_le_bytes(version.try_into()?);
        ensure!(version == 0 || magic == MAGIC, "not a cufault log");
        ensure!(version <= VERSION, "trace format {version} needs a newer cufault");
    }
    Ok(map)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Writer;

    fn write(folder: &Path, texts: impl Iterator<Item = String>) -> Vec<Record> {
        let mut writer = Writer::new(folder.to_owned());
        let records = texts.zip(1..).map(|(text, seq)| Record {
            seq: Seq(seq),
            time: 7,
            thread: 1,
            stack: None,
            event: Event::Gap(text),
        });
        records.inspect(|record| writer.append(record).unwrap()).collect()
    }

    fn read(folder: &Path) -> Vec<Record> {
        Log::open(folder).unwrap().records().map(|(_, record)| record).collect()
    }

    #[test]
    fn records_come_back_across_files_even_when_larger_than_one() {
        let folder = tempfile::tempdir().unwrap();
        let written = write(folder.path(), (0..40).map(|n| "x".repeat(n * n * 300)));
        assert!(fs::read_dir(folder.path()).unwrap().count() > 3);
        assert_eq!(read(folder.path()), written);
        let log = Log::open(folder.path()).unwrap();
        for skipped in [0, 17, 39, 40] {
            let rest: Vec<_> = log.records_after(Seq(skipped as u64)).collect();
            assert_eq!(rest, written[skipped..]);
        }
    }

    #[test]
    fn a_file_cut_at_any_byte_keeps_its_complete_records() {
        let folder = tempfile::tempdir().unwrap();
        let written = write(folder.path(), (0..5).map(|n| format!("record {n}")));
        let size =
            LENGTH + postcard::to_stdvec(&written[0]).unwrap().len().next_multiple_of(LENGTH);
        let path = folder.path().join("00000001.events");
        let whole = fs::read(&path).unwrap();
        for cut in 0..=HEADER + 5 * size {
            fs::write(&path, &whole[..cut]).unwrap();
            assert_eq!(read(folder.path()), written[..cut.saturating_sub(HEADER) / size]);
        }
    }
}
