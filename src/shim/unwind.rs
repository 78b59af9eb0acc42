//! Unwinds the calling thread's native stack.
//!
//! A program launches from the same few places again and again. So the stacks that a thread has had
//! form a tree of return addresses, and one is known again by reading only the places that held them.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64};
use framehop::{FrameAddress, Unwinder as _};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::hashing::WordMap;
use super::objects::Objects;
use super::peek;

const DEPTH: usize = 96;

/// How many return addresses a thread remembers.
const REMEMBERED: usize = 1 << 16;

/// A frame of varying size forks the tree once for each size, so the search has to give up.
const MOST_FORKS: usize = 48;

/// A frame may align the stack to this, and then its size depends on the stack pointer.
const WIDEST_ALIGNMENT: u64 = 64;

pub struct Native {
    pub frames: Vec<u64>,
    pub hash: u64,
}

enum Step {
    /// This far above the stack pointer lay this return address.
    Return {
        offset: u32,
        was: u64,
    },
    End {
        hash: u64,
    },
}

/// The step that did not hold and what was found instead; or, for a root, where the stack starts.
type Fork = (u64, u64);

/// Where a stack left the tree, and how many of its return addresses had been as expected.
struct Unknown {
    fork: Option<Fork>,
    depth: usize,
}

/// Good for one thread, and for as long as the same objects are loaded.
pub struct Unwinder {
    pub objects: Arc<Objects>,
    bounds: Range<u64>,
    /// The code of an interpreter, whose own frames tell the rest of the stack better.
    interpreter: Range<u64>,
    cache: CacheX86_64,
    /// The branches of the tree, one after another.
    steps: Vec<Step>,
    forks: WordMap<Fork, usize>,
}

impl Unwinder {
    pub fn new(objects: Arc<Objects>, bounds: Range<u64>, interpreter: Range<u64>) -> Self {
        let (cache, steps, forks) = Default::default();
        Self { objects, bounds, interpreter, cache, steps, forks }
    }

    /// Reads the part of the calling thread's stack that is in use. A coroutine's stack has no
    /// known bounds, and so no such reader.
    fn reader(&self, registers: &UnwindRegsX86_64) -> Option<impl Fn(u64) -> Option<u64> + use<>> {
        let start = Some(registers.sp()).filter(|start| self.bounds.contains(start))?;
        let size = (self.bounds.end - start).saturating_sub(7);
        Some(move |address: u64| {
            // SAFETY: everything between the stack pointer and the top of the stack is mapped.
            (address.wrapping_sub(start) < size)
                .then(|| unsafe { (address as *const u64).read_unaligned() })
        })
    }

    /// The hash of the stack that these registers of the calling thread describe, if it is known.
    pub fn recall(&self, registers: &UnwindRegsX86_64) -> Option<u64> {
        self.search(registers).ok()
    }

    fn search(&self, registers: &UnwindRegsX86_64) -> Result<u64, Unknown> {
        let read = self.reader(registers).ok_or(Unknown { fork: None, depth: 0 })?;
        let (mut fork, mut depth) = ((!(registers.sp() % WIDEST_ALIGNMENT), registers.ip()), 0);
        for _ in 0..MOST_FORKS {
            let start = *self.forks.get(&fork).ok_or(Unknown { fork: Some(fork), depth })?;
            let found = |offset| read(registers.sp() + u64::from(offset)).unwrap_or(0);
            let holds =
                |step: &Step| matches!(*step, Step::Return { offset, was } if found(offset) == was);
            let held = self.steps[start..].iter().take_while(|step| holds(step)).count();
            match self.steps[start + held] {
                Step::End { hash } => return Ok(hash),
                Step::Return { offset, .. } => fork = ((start + held) as u64, found(offset)),
            }
            depth += held;
        }
        Err(Unknown { fork: None, depth })
    }

    /// Works such a stack out, leaving out the shim's frames.
    pub fn unwind(&mut self, registers: UnwindRegsX86_64) -> Native {
        if self.steps.len() > REMEMBERED {
            (self.steps, self.forks) = Default::default();
        }
        let (frames, returns) = match self.reader(&registers) {
            Some(read) => self.walk(registers, read),
            None => self.walk(registers, peek::read),
        };
        // An address means something else once a library has been unloaded.
        let hash = hash(&frames, self.objects.generation.1);
        if let Err(Unknown { fork: Some(fork), depth }) = self.search(&registers) {
            self.forks.insert(fork, self.steps.len());
            self.steps.extend(returns.into_iter().skip(depth).chain([Step::End { hash }]));
        }
        Native { frames, hash }
    }

    fn walk(
        &mut self,
        mut registers: UnwindRegsX86_64,
        read: impl Fn(u64) -> Option<u64>,
    ) -> (Vec<u64>, Vec<Step>) {
        let (mut frames, mut returns, start) = (Vec::new(), Vec::new(), registers.sp());
        let mut read = |address| read(address).ok_or(());
        let mut frame = FrameAddress::InstructionPointer(registers.ip());
        while frames.len() < DEPTH && returns.len() < 2 * DEPTH {
            let address = frame.address_for_lookup();
            if self.interpreter.contains(&address) {
                break;
            }
            frames.extend((!self.objects.shim.contains(&address)).then_some(address));
            let unwinder = &self.objects.unwinder;
            let caller = unwinder.unwind_frame(frame, &mut registers, &mut self.cache, &mut read);
            let Some(caller) = caller.ok().flatten().and_then(FrameAddress::from_return_address)
            else {
                break;
            };
            let offset = registers.sp().wrapping_sub(start).wrapping_sub(8) as u32;
            returns.push(Step::Return { offset, was: caller.address() });
            frame = caller;
        }
        (frames, returns)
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
