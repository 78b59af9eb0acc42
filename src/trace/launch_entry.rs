//! A launch's record in the bytes that postcard gives it.
//!
//! A framework evicts the shim's code from the caches between launches, so this is one short loop
//! where postcard has a call for each field.

use super::segment::LENGTH;
use super::tail::{Entry, Numbers};
use super::{KernelCall, Packing, StackId, StreamId};

/// The places of these variants in `Event`.
const LAUNCH: u64 = 12;
const LIBRARY_CALL: u64 = 28;

/// Room for any library call, and for a dozen attributes.
const STAGED: usize = 1024;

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
pub struct Staged {
    /// Where the buffer belongs among the bytes, and where they end.
    split: usize,
    end: usize,
    /// The length of the launch's own record.
    length: usize,
    bytes: [u8; STAGED],
}

impl Default for Staged {
    fn default() -> Self {
        Self { split: 0, end: 0, length: 0, bytes: [0; STAGED] }
    }
}

pub struct LaunchEntry<'a>(pub NewLaunch<'a>, pub &'a mut Staged);

impl Entry for LaunchEntry<'_> {
    #[inline(always)]
    fn encode(&mut self, after: Numbers) -> Option<usize> {
        let Self(NewLaunch { time, thread, stack, stream, call, marked, made_by }, staged) = self;
        let packing = match call.packing {
            Packing::Slots => 0,
            Packing::Extra => 2,
            Packing::BadSlot { .. } | Packing::Legacy(_) => return None,
        };
        let (seq, thread, out) = (after.seq.0 + 1, u64::from(*thread), &mut staged.bytes);
        let (grid, block, size) = (call.shape.grid, call.shape.block, call.buffer.len());
        #[rustfmt::skip]
        let fields = [
            seq, *time, thread, 1, stack.0.into(),
            LAUNCH, after.launch.0 + 1, stream.0.into(), call.kernel.0.into(),
            grid.x.into(), grid.y.into(), grid.z.into(), block.x.into(), block.y.into(), block.z.into(),
            call.shape.shared.into(), size as u64,
        ];
        staged.split = put_numbers(out, 0, &fields)?;
        let count = u8::try_from(call.attributes.len()).ok().filter(u8::is_ascii)?;
        let mut end = put(out, staged.split, &[packing, count])?;
        for attribute in &call.attributes {
            end = put_numbers(out, end, &[attribute.id.into(), attribute.value.len() as u64])?;
            end = put(out, end, &attribute.value)?;
        }
        end = put(out, end, &[(*marked).into()])?;
        end = pad(out, end, size)?;
        staged.length = end + size;

        if let Some(made_by) = *made_by {
            end = put_library_call(out, [end, size], [seq, *time, thread], made_by)?;
        }
        staged.end = end;
        Some(end + size)
    }

    fn is_pair(&self) -> bool {
        self.0.made_by.is_some()
    }

    #[inline(always)]
    fn write(&self, room: &mut [u8]) -> u32 {
        let Self(launch, Staged { split, end, length, bytes }) = self;
        let (before, rest) = room.split_at_mut(*split);
        let (buffer, after) = rest.split_at_mut(launch.call.buffer.len());
        before.copy_from_slice(&bytes[..*split]);
        buffer.copy_from_slice(&launch.call.buffer);
        after.copy_from_slice(&bytes[*split..*end]);
        *length as u32
    }
}

// Each of these writes at `at`, and gives where it ended.

#[inline(never)]
fn put_library_call(
    out: &mut [u8; STAGED],
    [at, others]: [usize; 2],
    [launch, time, thread]: [u64; 3],
    (function, words): (&str, &[u64]),
) -> Option<usize> {
    let fields = [launch + 1, time, thread, 0, LIBRARY_CALL, launch, function.len() as u64];
    let mut end = put_numbers(out, at + LENGTH, &fields)?;
    end = put(out, end, function.as_bytes())?;
    end = put_numbers(out, end, &[words.len() as u64])?;
    end = put_numbers(out, end, words)?;
    end = pad(out, end, others)?;
    put(out, at, &((end - at - LENGTH) as u32).to_le_bytes())?;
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
    for mut number in numbers.iter().copied() {
        while number >= 0x80 {
            *out.get_mut(at)? = number as u8 | 0x80;
            (at, number) = (at.wrapping_add(1), number >> 7);
        }
        *out.get_mut(at)? = number as u8;
        at += 1;
    }
    Some(at)
}
