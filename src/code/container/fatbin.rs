//! Fatbins: one module's PTX and machine code for several architectures, perhaps compressed.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use byteorder::{ByteOrder, LittleEndian};

use crate::code::ptx::{Features, Target};

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();

/// The most that one entry may decompress to.
const MAX_PLAIN: u64 = 1 << 30;
/// One byte of an LZ4 block adds at most this many to the output.
const MAX_LZ4_RATIO: u64 = 255;

const HEADER: u64 = 16;
const ENTRY_HEADER: u64 = 64;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SPECIFIC: u64 = 0x10_0000;
const FAMILY: u64 = 0x20_0000;

/// The kind of an entry in which `nvcc --concat` has compressed several together.
const GROUP: u64 = 0x100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Ptx,
    Cubin,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub kind: Kind,
    pub target: Target,
    stored: &'a [u8],
    flags: u64,
    plain_size: u64,
    /// For a member of a group: its offset and size in the group's plain bytes.
    part: Option<(u64, u64)>,
}

impl<'a> Entry<'a> {
    /// PTX or a cubin that stands alone.
    pub fn plain(kind: Kind, target: Target, bytes: &'a [u8]) -> Self {
        Self { kind, target, stored: bytes, flags: 0, plain_size: 0, part: None }
    }

    pub fn bytes(&self) -> Result<Cow<'a, [u8]>> {
        let whole = self.whole()?;
        let Some((offset, size)) = self.part else { return Ok(whole) };
        let part = split(&whole, offset).and_then(|(_, rest)| split(rest, size));
        Ok(part.context("a fatbin entry reaches past the end of its group")?.0.to_vec().into())
    }

    fn whole(&self) -> Result<Cow<'a, [u8]>> {
        if self.flags & (LZ4 | ZSTD) == 0 {
            return Ok(Cow::Borrowed(self.stored));
        }
        let size = self.plain_size;
        ensure!(size <= MAX_PLAIN, "a fatbin entry claims {size} bytes; the limit is {MAX_PLAIN}");
        let plain = self.decompress().context("a compressed fatbin entry is damaged")?;
        Ok(Cow::Owned(plain))
    }

    fn decompress(&self) -> Result<Vec<u8>> {
        let size = self.plain_size;
        let mut plain = Vec::new();
        if self.flags & ZSTD != 0 {
            let decoder = zstd::Decoder::with_buffer(self.stored)?.single_frame();
            decoder.take(size + 1).read_to_end(&mut plain)?;
        } else {
            let stored = self.stored.len() as u64;
            ensure!(size <= stored * MAX_LZ4_RATIO, "{stored} bytes of LZ4 cannot hold {size}");
            plain = lz4_flex::block::decompress(self.stored, size as usize)?;
        }
        ensure!(plain.len() as u64 == size, "it does not hold the {size} bytes that it claims");
        Ok(plain)
    }
}

/// The PTX and cubins of the fatbin that starts `bytes`, and the bytes that follow it.
pub fn parse(bytes: &[u8]) -> Result<(Vec<Entry<'_>>, &[u8])> {
    let (header, rest) = split(bytes, HEADER).context("the fatbin's header is cut short")?;
    let size = field(header, 8, 8);
    let (mut body, after) = split(rest, size).with_context(|| {
        format!("the fatbin is cut short: it has {} of its {size} bytes", rest.len())
    })?;

    let mut entries = Vec::new();
    while !body.is_empty() {
        let (header, _) = split(body, ENTRY_HEADER).context("a fatbin entry is cut short")?;
        let header_size = field(header, 4, 4);
        ensure!(header_size >= ENTRY_HEADER, "a fatbin entry has a header of {header_size} bytes");
        let (header, (payload, next)) = split(body, header_size)
            .and_then(|(header, rest)| Some((header, split(rest, field(header, 8, 8))?)))
            .context("a fatbin entry reaches past the end of the fatbin")?;
        body = next;

        let flags = field(header, 40, 8);
        let length = match flags & (LZ4 | ZSTD) {
            0 => payload.len() as u64,
            _ => field(header, 16, 4),
        };
        let (stored, _) = split(payload, length).context("a compressed entry is cut short")?;
        let entry = |own: &[u8], part| {
            let (kind, target, plain_size) = (kind(own)?, target(own), field(header, 56, 8));
            Some(Entry { kind, target, stored, flags, plain_size, part })
        };
        if field(header, 0, 2) == GROUP {
            let members = members(header).context("a group of fatbin entries is damaged")?;
            let part = |own: &[u8]| Some((field(own, 4, 4), field(own, 8, 8)));
            entries.extend(members.into_iter().filter_map(|own| entry(own, part(own))));
        } else {
            entries.extend(entry(header, None));
        }
    }
    Ok((entries, after))
}

/// `None` for link-time IR and the like, which hold nothing that can be launched.
fn kind(header: &[u8]) -> Option<Kind> {
    match field(header, 0, 2) {
        1 => Some(Kind::Ptx),
        2 => Some(Kind::Cubin),
        _ => None,
    }
}

fn target(header: &[u8]) -> Target {
    let features = match field(header, 40, 8) & (SPECIFIC | FAMILY) {
        0 => Features::Portable,
        FAMILY => Features::Family,
        _ => Features::Specific,
    };
    Target { architecture: field(header, 28, 4) as u32, features }
}

/// The headers of a group's members, which follow a count and a size in the group's own. Each has
/// its offset where its size would be, so it is taken to end with its last string.
fn members(group: &[u8]) -> Option<Vec<&[u8]>> {
    /// Each is decompressed with all the others. No toolkit has half as many targets.
    const MOST_MEMBERS: u64 = 128;

    let (counts, mut rest) = split(split(group, field(group, 20, 4))?.1, 8)?;
    let count = Some(field(counts, 0, 4)).filter(|&count| count <= MOST_MEMBERS)?;
    let mut next = || {
        let (fixed, _) = split(rest, ENTRY_HEADER)?;
        let string_end = |place: &[u8]| field(place, 0, 4) + field(place, 4, 4) + 1;
        let options_end = match field(fixed, 20, 4) {
            0 => 0,
            options => string_end(split(split(rest, options)?.1, 8)?.0),
        };
        let size = ENTRY_HEADER.max(string_end(&fixed[32..])).max(options_end);
        rest = split(rest, size.next_multiple_of(8))?.1;
        Some(fixed)
    };
    (0..count).map(|_| next()).collect()
}

fn split(bytes: &[u8], at: u64) -> Option<(&[u8], &[u8])> {
    bytes.split_at_checked(usize::try_from(at).ok()?)
}

/// A little-endian field of a header whose length has been checked.
pub fn field(header: &[u8], offset: usize, size: usize) -> u64 {
    LittleEndian::read_uint(&header[offset..], size)
}
