//! A launch's record in the bytes that postcard gives it.
//!
//! A framework evicts the shim's code from the caches between launches, so this is one short loop
//! where postcard has a call for each field. All of it is encoded before its place in the log is known,
//! since other threads may take that place meanwhile. The numbers that depend on the place are filled in
//! afterwards, with leading zeros, which postcard's format allows.

use super::segment::LENGTH;
use super::tail::{Entry, Numbers};
use super::{KernelCall, Packing, StackId, StreamId};

/// The places of these variants in `Event`.
const LAUNCH: u64 = 12;
const LIBRARY_CALL: u64 = 28;

/// Room for any library call, and for a dozen attributes.
const STAGED: usize = 1024;

/// The bytes of a number that is filled in. Their 42 bits last for 50 days at a million records a second,
/// after which launches are left to the writer.
const BLANK: usize = 6;

/// All of a launch's record but its numbers.
pub struct NewLaunch<'a> {
    pub time: u64,
    pub thread: u32,
    pub stack: StackId,
    pub stream: StreamId,
    pub call: &'a KernelCall,
    pub marked: bool,
    /// The function and the words of the library call that follows it.
    pub made_by: Option<(&'static str, &'a [u64])>,
}

/// The bytes of an entry, apart from the parameter buffer, which goes straight to the log.
pub struct Staged([u8; STAGED]);

impl Default for Staged {
    fn default() -> Self {
        Self([0; STAGED])
    }
}

pub struct LaunchEntry<'a> {
    /// The entry is these three in a row.
    head: &'a [u8],
    buffer: &'a [u8],
    rest: &'a [u8],
    /// Where the launch's id belongs.
    id_at: usize,
    /// The length of the launch's own record.
    length: usize,
    /// Where a library call names its launch.
    launch_at: Option<usize>,
}

impl<'a> LaunchEntry<'a> {
    /// `None` leaves the launch to the writer.
    #[inline(always)]
    pub fn new(launch: &NewLaunch<'a>, Staged(out): &'a mut Staged) -> Option<Self> {
        let NewLaunch { time, thread, stack, stream, call, marked, made_by } = *launch;
        let packing = match call.packing {
            Packing::Slots => 0,
            Packing::Extra => 2,
            Packing::BadSlot { .. } | Packing::Legacy(_) => return None,
        };
        let (grid, block, size) = (call.shape.grid, call.shape.block, call.buffer.len());
        let id_at = put_numbers(out, BLANK, &[time, thread.into(), 1, stack.0.into(), LAUNCH])?;
        #[rustfmt::skip]
        let fields = [
            stream.0.into(), call.kernel.0.into(),
            grid.x.into(), grid.y.into(), grid.z.into(), block.x.into(), block.y.into(), block.z.into(),
            call.shape.shared.into(), size as u64,
        ];
        let split = put_numbers(out, id_at + BLANK, &fields)?;
        let count = u8::try_from(call.attributes.len()).ok().filter(u8::is_ascii)?;
        let mut end = put(out, split, &[packing, count])?;
        for attribute in &call.attributes {
            end = put_numbers(out, end, &[attribute.id.into(), attribute.value.len() as u64])?;
            end = put(out, end, &attribute.value)?;
        }
        end = put(out, end, &[marked.into()])?;
        end = pad(out, end, size)?;

        let (length, mut launch_at) = (end + size, None);
        if let Some(made_by) = made_by {
            let at =
                put_numbers(out, end + LENGTH + BLANK, &[time, thread.into(), 0, LIBRARY_CALL])?;
            (end, launch_at) =
                (put_library_call(out, [end, at + BLANK, size], made_by)?, Some(at + size));
        }
        let (head, rest) = out.get(..end)?.split_at_checked(split)?;
        Some(Self { head, buffer: &call.buffer, rest, id_at, length, launch_at })
    }
}

impl Entry for LaunchEntry<'_> {
    const LAST_NUMBER: u64 = (1 << (7 * BLANK)) - 1;

    fn size(&self) -> usize {
        self.head.len() + self.buffer.len() + self.rest.len()
    }

    fn is_pair(&self) -> bool {
        self.launch_at.is_some()
    }

    #[inline(always)]
    fn write(&self, after: Numbers, room: &mut [u8]) -> u32 {
        let (head, others) = room.split_at_mut(self.head.len());
        let (buffer, rest) = others.split_at_mut(self.buffer.len());
        head.copy_from_slice(self.head);
        buffer.copy_from_slice(self.buffer);
        rest.copy_from_slice(self.rest);
        let seq = after.seq.0 + 1;
        fill_in(room, 0, seq);
        fill_in(room, self.id_at, after.launch.0 + 1);
        if let Some(launch_at) = self.launch_at {
            fill_in(room, self.length + LENGTH, seq + 1);
            fill_in(room, launch_at, seq);
        }
        self.length as u32
    }
}

#[inline(never)]
fn fill_in(room: &mut [u8], at: usize, number: u64) {
    let byte = |n: usize| (number >> (7 * n)) as u8 | if n + 1 < BLANK { 0x80 } else { 0 };
    room[at..][..BLANK].iter_mut().enumerate().for_each(|(n, blank)| *blank = byte(n));
}

// Each of these writes at `at`, and gives where it ended.

/// Ends the record whose length belongs at `start`.
#[inline(never)]
fn put_library_call(
    out: &mut [u8; STAGED],
    [start, at, others]: [usize; 3],
    (function, words): (&str, &[u64]),
) -> Option<usize> {
    let mut end = put_numbers(out, at, &[function.len() as u64])?;
    end = put(out, end, function.as_bytes())?;
    end = put_numbers(out, end, &[words.len() as u64])?;
    end = put_numbers(out, end, words)?;
    end = pad(out, end, others)?;
    put(out, start, &((end - start - LENGTH) as u32).to_le_bytes())?;
    Some(end)
}

#[inline(always)]
fn put(out: &mut [u8; STAGED], at: usize, bytes: &[u8]) -> Option<usize> {
    out.get_mut(at..at + bytes.len())?.copy_from_slice(bytes);
    Some(at + bytes.len())
}

/// Zeros, until these bytes and `others` end where a length can lie.
#[inline(always)]
fn pad(out: &mut [u8; STAGED], at: usize, others: usize) -> Option<usize> {
    put(out, at, &[0; LENGTH])?;
    Some((at + others).next_multiple_of(LENGTH) - others)
}

/// Seven bits a byte, lowest first, with the top bit set in all but the last.
#[inline(never)]
fn put_numbers(out: &mut [u8; STAGED], mut at: usize, numbers: &[u64]) -> Option<usize> {
    // Bytes that do not fit wrap around, so that one test at the end does for all.
    for mut number in numbers.iter().copied() {
        while number >= 0x80 {
            out[at % STAGED] = number as u8 | 0x80;
            (at, number) = (at + 1, number >> 7);
        }
        out[at % STAGED] = number as u8;
        at += 1;
    }
    (at <= STAGED).then_some(at)
}
