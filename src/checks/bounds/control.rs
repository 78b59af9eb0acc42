//! The control block: what the host tells a checked kernel, and what the kernel reports in it.
//!
//! A header comes first, then a span for each site, the table of allowed ranges in order of
//! address, and a span for each of those in the caller's order. A span is 32 lowest bytes and then
//! 32 highest bytes, one of each for each lane.
//!
//! For a kernel that maps its writes, the block is followed by a map for each entry of the table,
//! with a bit for each byte.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};

use super::kernel::{Checked, Site};
use crate::code::CodeLoc;
use crate::code::ptx::{Access, CheckResults, FailedCheck, Space, Touched};
use crate::cuda::Shape;

macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident = $value:expr;)*) => {
        $($(#[$doc])* const $name: usize = $value;)*
        const CONSTANTS: &[(&str, usize)] = &[$((stringify!($name), $name)),*];
    };
}

constants! {
    /// In nanoseconds.
    LIMIT = 0;
    DEADLINE = 8;
    /// How many entries the table has.
    RANGES = 16;
    /// The lowest key of a thread that failed a check, then that access's address and its details in four
    /// words each. It has a cache line apart from the words above, which every check reads.
    FIRST = 128;
    CUT_SHORT = 200;
    TIMED_OUT = 208;
    /// A count for each lane.
    FAILURES = 256;
    REACH = 512;
    SPAN = 512;
    SPAN_LAST = 256;
    /// An entry of the table has a range's start and end, its span's offset, a flag, and its map's offset.
    ENTRY = 48;
    ENTRY_SPAN = 16;
    ENTRY_WRITTEN = 24;
    ENTRY_MAP = 32;
    /// A thread's key is its block's index times this, plus its own.
    BLOCK_KEY = 1024;
    SHARED = 1 << 16;
    MOST_FAILURES = 256;
}

const LANES: usize = 32;
/// What a check is told of an atomic access, where it is told 0 of a read and 1 of a write.
pub const ATOMIC: usize = 2;

/// Fills the block's offsets into the text of the functions that use it.
pub fn fill_in(runtime: &str, sites: usize) -> String {
    let constants = CONSTANTS.iter().copied().chain([("TABLE", table(sites)), ("ATOMIC", ATOMIC)]);
    constants.fold(runtime.to_owned(), |text, (name, value)| {
        text.replace(&format!("<{name}>"), &value.to_string())
    })
}

fn table(sites: usize) -> usize {
    REACH + sites * SPAN
}

/// The allowed ranges in order of address, each with its number in the caller's order.
fn table_entries(allowed: &[Range<u64>]) -> Vec<(usize, Range<u64>)> {
    let mut sorted: Vec<_> = allowed.iter().cloned().enumerate().collect();
    sorted.sort_by_key(|(_, range)| (range.start, range.end));
    let mut end = 0;
    for (_, range) in &mut sorted {
        // So that a range within another does not hide the rest of that one.
        end = range.end.max(end);
        range.end = end;
    }
    sorted
}

impl Checked {
    /// The bytes to put in device memory, aligned to 16, before each launch.
    pub fn control_block(&self, allowed: &[Range<u64>], limit: Duration) -> Vec<u8> {
        // The table starts with an empty range, so that the search always has an entry.
        let entries = allowed.len() + 1;
        let spans = self.spans(entries);
        let mut block = vec![0; self.block_size(allowed)];
        let mut put =
            |at: usize, value: u64| block[at..][..8].copy_from_slice(&value.to_le_bytes());
        put(LIMIT, limit.as_nanos().min(1 << 60) as u64);
        put(RANGES, entries as u64);

        let maps = self.maps(allowed);
        for (index, (number, range)) in table_entries(allowed).into_iter().enumerate() {
            let entry = table(self.sites.len()) + (index + 1) * ENTRY;
            put(entry, range.start);
            put(entry + 8, range.end);
            put(entry + ENTRY_SPAN, (spans + number * SPAN) as u64);
            put(entry + ENTRY_MAP, maps.get(number).map_or(0, |map| map.start));
        }

        block[FIRST..CUT_SHORT].fill(0xff);
        for span in
            (REACH..table(self.sites.len())).step_by(SPAN).chain((spans..block.len()).step_by(SPAN))
        {
            block[span..][..SPAN_LAST].fill(0xff);
        }
        block
    }

    /// Where the map of each allowed range lies, from the start of the control block. They must be
    /// zero before a launch. Empty unless the kernel maps its writes.
    pub fn maps(&self, allowed: &[Range<u64>]) -> Vec<Range<u64>> {
        if !self.maps_writes {
            return Vec::new();
        }
        let (mut maps, mut at) = (vec![0..0; allowed.len()], self.block_size(allowed) as u64);
        for (number, range) in table_entries(allowed) {
            maps[number] = at..at + 4 * (range.end - range.start).div_ceil(32);
            at = maps[number].end;
        }
        maps
    }

    fn block_size(&self, allowed: &[Range<u64>]) -> usize {
        self.spans(allowed.len() + 1) + allowed.len() * SPAN
    }

    fn spans(&self, entries: usize) -> usize {
        table(self.sites.len()) + (entries * ENTRY).next_multiple_of(SPAN)
    }

    /// Reads the control block as a launch of this shape left it.
    pub fn results(&self, block: &[u8], shape: Shape) -> Result<CheckResults> {
        self.read(ControlBlock(block), shape)
            .context("the checked kernel's control block is damaged")
    }

    fn read(&self, block: ControlBlock, shape: Shape) -> Option<CheckResults> {
        let entries = u32::try_from(block.word(RANGES)?).ok()? as usize;
        let spans = self.spans(entries);
        (block.0.len() == spans + entries.checked_sub(1)? * SPAN).then_some(())?;
        let mut touched = vec![None; entries - 1];
        for entry in (1..entries).map(|index| table(self.sites.len()) + index * ENTRY) {
            let span = block.word(entry + ENTRY_SPAN)? as usize;
            let written = block.word(entry + ENTRY_WRITTEN)? != 0;
            let slot = touched.get_mut(span.checked_sub(spans)? / SPAN)?;
            *slot = block.span(span).map(|range| Touched { range, written });
        }

        let mut reach = BTreeMap::<CodeLoc, Range<u64>>::new();
        for (number, site) in self.sites.iter().enumerate() {
            if let Some(range) = block.span(REACH + number * SPAN) {
                let known = reach.entry(site.at).or_insert(range.clone());
                *known = known.start.min(range.start)..known.end.max(range.end);
            }
        }

        let key = block.word(FIRST)?;
        Some(CheckResults {
            first: if key == u64::MAX {
                None
            } else {
                Some(self.first(block, key >> 16, shape)?)
            },
            failures: block.lanes(FAILURES).fold(0, u64::saturating_add),
            touched,
            reach: reach.into_iter().collect(),
            cut_short: block.word(CUT_SHORT)? != 0,
            timed_out: block.word(TIMED_OUT)? != 0,
        })
    }

    fn first(&self, block: ControlBlock, key: u64, shape: Shape) -> Option<FailedCheck> {
        let assemble = |at: usize| {
            (0..4).rev().try_fold(0, |whole: u64, piece| {
                let word = block.word(at + 8 * piece).filter(|word| word >> 16 == key)?;
                Some(whole << 16 | word & 0xffff)
            })
        };
        let (address, details) = (assemble(FIRST + 8)?, assemble(FIRST + 40)?);
        let Site { at, access } = *self.sites.get(details as u32 as usize)?;
        let (shared, size) =
            ((details >> 32) / SHARED as u64, (details >> 32) as u32 % SHARED as u32);
        let space = if shared == 0 { Space::Global } else { Space::Shared };
        Some(FailedCheck {
            block: shape.grid.position(key / BLOCK_KEY as u64),
            thread: shape.block.position(key % BLOCK_KEY as u64),
            at,
            access: access.map(|(kind, element)| Access {
                kind,
                space,
                address,
                size,
                element: element.min(size),
            }),
        })
    }
}

#[derive(Clone, Copy)]
struct ControlBlock<'a>(&'a [u8]);

impl ControlBlock<'_> {
    fn word(self, at: usize) -> Option<u64> {
        self.0.get(at..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    fn lanes(self, at: usize) -> impl Iterator<Item = u64> {
        (0..LANES).filter_map(move |lane| self.word(at + 8 * lane))
    }

    /// `None` if nothing widened it.
    fn span(self, at: usize) -> Option<Range<u64>> {
        let (low, last) = (self.lanes(at).min()?, self.lanes(at + SPAN_LAST).max()?);
        (low <= last).then(|| low..last.saturating_add(1))
    }
}
