//! Unwinds the calling thread's native stack.
//!
//! A program launches from the same few places again and again. So each stack is remembered with
//! the places of its return addresses, and is known again by reading only those.
#![allow(unsafe_code)]

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64};
use framehop::{FrameAddress, Unwinder as _};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::hashing::WordMap;
use super::objects::Objects;
use super::peek;

const DEPTH: usize = 96;

/// How many stacks a thread remembers, and how many of those may start at one place.
const REMEMBERED: usize = 2048;
const ALIKE: usize = 64;

pub struct Native {
    pub frames: Vec<u64>,
    pub hash: u64,
    /// Where on the stack each return address lay, and what it was.
    returns: Vec<(u64, u64)>,
}

/// Good for one thread, and for as long as the same objects are loaded.
pub struct Unwinder {
    pub objects: Arc<Objects>,
    bounds: Range<u64>,
    cache: CacheX86_64,
    /// By the instruction and the stack pointer at which they start.
    known: WordMap<(u64, u64), Vec<Rc<Native>>>,
    count: usize,
}

impl Unwinder {
    pub fn new(objects: Arc<Objects>, bounds: Range<u64>) -> Self {
        Self { objects, bounds, cache: CacheX86_64::new(), known: WordMap::default(), count: 0 }
    }

    /// Reads the part of the calling thread's stack that is in use. A coroutine's stack has no
    /// known bounds, and so no such reader.
    fn reader(&self, registers: &UnwindRegsX86_64) -> Option<impl Fn(u64) -> Option<u64> + use<>> {
        let live =
            self.bounds.contains(&registers.sp()).then(|| registers.sp()..self.bounds.end - 7)?;
        Some(move |address: u64| {
            // SAFETY: everything between the stack pointer and the top of the stack is mapped.
            live.contains(&address).then(|| unsafe { (address as *const u64).read_unaligned() })
        })
    }

    /// The stack that these registers of the calling thread describe, if it has been seen before.
    pub fn recall(&self, registers: &UnwindRegsX86_64) -> Option<Rc<Native>> {
        let read = self.reader(registers)?;
        let stands =
            |native: &Native| native.returns.iter().all(|&(at, was)| read(at) == Some(was));
        self.known
            .get(&(registers.ip(), registers.sp()))?
            .iter()
            .find(|known| stands(known))
            .cloned()
    }

    /// Works such a stack out, leaving out the shim's frames.
    pub fn unwind(&mut self, registers: UnwindRegsX86_64) -> Rc<Native> {
        let Some(read) = self.reader(&registers) else {
            return Rc::new(self.walk(registers, peek::read));
        };
        let start = (registers.ip(), registers.sp());
        let native = Rc::new(self.walk(registers, read));
        self.count = (self.count + 1) % REMEMBERED;
        if self.count == 0 {
            self.known.clear();
        }
        let alike = self.known.entry(start).or_default();
        alike.truncate(ALIKE - 1);
        alike.insert(0, native.clone());
        native
    }

    fn walk(
        &mut self,
        mut registers: UnwindRegsX86_64,
        read: impl Fn(u64) -> Option<u64>,
    ) -> Native {
        let (mut frames, mut returns) = (Vec::new(), Vec::new());
        let mut read = |address| read(address).ok_or(());
        let mut frame = FrameAddress::InstructionPointer(registers.ip());
        while frames.len() < DEPTH && returns.len() < 2 * DEPTH {
            let address = frame.address_for_lookup();
            frames.extend((!self.objects.shim.contains(&address)).then_some(address));
            let unwinder = &self.objects.unwinder;
            let caller = unwinder.unwind_frame(frame, &mut registers, &mut self.cache, &mut read);
            let Some(caller) = caller.ok().flatten().and_then(FrameAddress::from_return_address)
            else {
                break;
            };
            returns.push((registers.sp().wrapping_sub(8), caller.address()));
            frame = caller;
        }
        // An address means something else once a library has been unloaded.
        Native { hash: hash(&frames, self.objects.generation.1), frames, returns }
    }
}

pub fn hash(words: &[u64], seed: u64) -> u64 {
    // SAFETY: any initialised memory may be read as bytes.
    let bytes = unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) };
    xxh3_64_with_seed(bytes, seed)
}

/// The calling thread's stack, or an empty range.
pub fn stack_bounds() -> Range<u64> {
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only if they were initialised.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start as u64..start as u64 + size as u64
}
