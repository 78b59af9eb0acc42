//! The end of a log, at which threads append launches with no lock.
//!
//! A thread claims its room by swapping the zero that ends the log for its record's length, marked
//! as unfinished. It then moves the cursor past that room, which any other thread may do for it, and
//! fills the room in. So no thread waits for another, and no room is ever without a length.
//!
//! The `Writer` appends every other record, one at a time. It holds the tail meanwhile, with a length
//! that leads out of the file.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::prefetch::prefetch_after;
use super::segment::{LENGTH, LONGEST, UNFINISHED};
use super::{LaunchId, Seq};

/// Set beside `UNFINISHED` where the room is for a launch and its library call.
const PAIR: u32 = 1 << 30;
const HELD: u32 = u32::MAX;

/// For about as long as the writer takes over an ordinary record.
const SPINS: u32 = 64;
/// In spins, each of some tens of nanoseconds. Every loss doubles it, the first too.
const FIRST_BACK_OFF: u32 = 2;
const MOST_DOUBLINGS: u32 = 6;

/// The numbers of the last record and of the last launch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Numbers {
    pub seq: Seq,
    pub launch: LaunchId,
}

/// The offset of the last length in the file, and the records and launches since the writer's last.
#[derive(Clone, Copy, PartialEq)]
struct Cursor(u64);

impl Cursor {
    const CLOSED: Self = Self(0);

    fn offset(self) -> usize {
        self.0 as u32 as usize
    }

    fn records(self) -> u16 {
        (self.0 >> 32) as u16
    }

    fn launches(self) -> u16 {
        (self.0 >> 48) as u16
    }

    fn past(self, claim: u32) -> Self {
        let records = if claim & PAIR == 0 { 1 } else { 2 };
        Self(self.0 + (LENGTH as u64 + u64::from(claim & LONGEST)) + (records << 32) + (1 << 48))
    }
}

/// All that a launch touches is in the first cache line.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Tail {
    cursor: AtomicU64,
    start: AtomicPtr<u8>,
    size: AtomicUsize,
    /// The numbers that the cursor counts from.
    seq: AtomicU64,
    launch: AtomicU64,
    time: AtomicU64,
    appenders: Mutex<Vec<Arc<IsAppending>>>,
}

/// While it is set, the file stays mapped. Each has a cache line to itself.
#[derive(Default)]
#[repr(align(64))]
struct IsAppending(AtomicBool);

impl Tail {
    /// The time of about the last record: a clock that costs nothing to read.
    #[cfg(feature = "shim")]
    pub fn time(&self) -> u64 {
        self.time.load(Relaxed)
    }

    /// About the last launch: the count can be off while the writer is busy.
    #[cfg(feature = "shim")]
    pub fn launch(&self) -> LaunchId {
        self.numbers().launch
    }

    /// The same for the last record.
    #[cfg(feature = "shim")]
    pub fn record(&self) -> Seq {
        self.numbers().seq
    }

    pub fn set_time(&self, time: u64) {
        self.time.store(time, Relaxed);
    }

    /// Right only while the writer is idle.
    pub(super) fn numbers(&self) -> Numbers {
        self.numbers_at(Cursor(self.cursor.load(Acquire)))
    }

    fn numbers_at(&self, cursor: Cursor) -> Numbers {
        Numbers {
            seq: Seq(self.seq.load(Relaxed) + u64::from(cursor.records())),
            launch: LaunchId(self.launch.load(Relaxed) + u64::from(cursor.launches())),
        }
    }

    /// # Safety
    /// The cursor must be an open one, of a file that is still mapped.
    unsafe fn length_at(&self, cursor: Cursor) -> &AtomicU32 {
        // SAFETY: an open cursor is at an aligned length within the file.
        unsafe { AtomicU32::from_ptr(self.start.load(Relaxed).add(cursor.offset()).cast()) }
    }

    /// Moves the cursor past a launch's claim, unless another thread has.
    fn pass(&self, cursor: Cursor, claim: u32) {
        if claim != HELD && claim & UNFINISHED != 0 {
            let _ = self.cursor.compare_exchange(cursor.0, cursor.past(claim).0, AcqRel, Relaxed);
        }
    }

    /// Keeps launches out until `open`, and gives the offset and the numbers at which the log ends.
    ///
    /// # Safety
    /// Only the writer may call this, and only while the tail is open.
    pub(super) unsafe fn hold(&self) -> (usize, Numbers) {
        loop {
            let cursor = Cursor(self.cursor.load(Acquire));
            // SAFETY: only the writer closes the tail or unmaps its file.
            match unsafe { self.length_at(cursor) }.compare_exchange(0, HELD, AcqRel, Acquire) {
                Ok(_) => return (cursor.offset(), self.numbers_at(cursor)),
                Err(claim) => self.pass(cursor, claim),
            }
        }
    }

    /// Lets launches append from `offset`.
    ///
    /// # Safety
    /// The tail must be closed, or held in this same file. The file must stay mapped until `close`, and
    /// be all zeros from `offset`, which is aligned and leaves room for a length.
    pub(super) unsafe fn open(&self, file: *mut [u8], offset: usize, numbers: Numbers) {
        self.start.store(file.cast(), Relaxed);
        self.size.store(file.len(), Relaxed);
        self.seq.store(numbers.seq.0, Relaxed);
        self.launch.store(numbers.launch.0, Relaxed);
        self.cursor.store(offset as u64, Release);
    }

    /// Waits until the file's records are all complete, and no thread will touch it again.
    pub(super) fn close(&self) {
        self.cursor.store(Cursor::CLOSED.0, SeqCst);
        for appender in self.appenders.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            while appender.0.load(SeqCst) {
                // To yield would not let a thread of lower priority run.
                std::thread::sleep(Duration::from_micros(20));
            }
        }
    }
}

/// One thread's way to the tail.
pub struct Appender {
    tail: Arc<Tail>,
    is_appending: Arc<IsAppending>,
}

/// A launch's record, and its library call if it has one.
pub trait Entry {
    /// The highest number that it has room for.
    const LAST_NUMBER: u64;

    /// Without its first length; a multiple of 4.
    fn size(&self) -> usize;

    fn is_pair(&self) -> bool;

    /// Takes the numbers before its own. Fills in all but the first length, and gives that.
    fn write(&self, after: Numbers, room: &mut [u8]) -> u32;
}

impl Appender {
    pub fn new(tail: Arc<Tail>) -> Self {
        let is_appending = Arc::<IsAppending>::default();
        {
            let all = &mut *tail.appenders.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|it| Arc::strong_count(it) > 1);
            all.push(is_appending.clone());
        }
        Self { tail, is_appending }
    }

    /// Gives the launch's place in the log, or `None` if it must be left to the writer.
    #[inline]
    pub fn append<E: Entry>(&mut self, time: u64, entry: &E) -> Option<Seq> {
        struct Leave<'a>(&'a AtomicBool);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.0.store(false, Release);
            }
        }
        let (tail, _leave) = (&*self.tail, Leave(&self.is_appending.0));
        self.is_appending.0.store(true, SeqCst);
        let size = Some(entry.size()).filter(|size| size.is_multiple_of(LENGTH))?;
        let claim = UNFINISHED | if entry.is_pair() { PAIR } else { 0 } | size as u32;
        let (mut taken, mut losses, mut spins) = (None, 0, 0);
        loop {
            let cursor = Cursor(tail.cursor.load(SeqCst));
            if cursor == Cursor::CLOSED || cursor.records() >= u16::MAX - 2 || spins == SPINS {
                return None;
            }
            // The cursor is still at room that is taken: by the writer, or by a thread that has stalled.
            if let Some((_, other)) = taken.filter(|(at, _)| *at == cursor) {
                tail.pass(cursor, other);
                spins += 1;
                std::hint::spin_loop();
                continue;
            }
            // If the claim succeeds, the writer has not changed these since the cursor was set.
            let numbers = tail.numbers_at(cursor);
            let free = tail.size.load(Relaxed) - cursor.offset();
            if size > free.checked_sub(2 * LENGTH)?
                || numbers.seq.0.max(numbers.launch.0) > E::LAST_NUMBER - 2
            {
                return None;
            }
            // SAFETY: `close` waits for this thread, which saw the tail open after it said so.
            let length = unsafe { tail.length_at(cursor) };
            if let Err(other) = length.compare_exchange(0, claim, AcqRel, Acquire) {
                (taken, losses) = (Some((cursor, other)), losses + 1);
                back_off(losses);
                continue;
            }
            tail.pass(cursor, claim);
            tail.set_time(time);
            // SAFETY: the claim makes these bytes this thread's, and they lie within the file.
            let room = unsafe {
                std::slice::from_raw_parts_mut(length.as_ptr().add(1).cast::<u8>(), size)
            };
            length.store(entry.write(numbers, room), Release);
            prefetch_after(room);
            return Some(Seq(numbers.seq.0 + 1));
        }
    }
}

/// Even a swap that fails takes the cache line from the thread that is writing there. So a thread that
/// keeps losing stays away for longer each time.
#[cold]
fn back_off(losses: u32) {
    (0..FIRST_BACK_OFF << losses.min(MOST_DOUBLINGS)).for_each(|_| std::hint::spin_loop());
}

#[cfg(test)]
mod tests;
