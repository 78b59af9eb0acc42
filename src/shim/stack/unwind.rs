//! Unwinds the calling thread's native stack.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64};
use framehop::{FrameAddress, Unwinder as _};

use super::objects::Objects;
use super::sites::ReturnSlot;
use crate::shim::sys::peek;

const DEPTH: usize = 96;

/// Those that say where a frame is.
#[derive(Clone, Copy)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    pub frame: u64,
}

pub struct NativeStack {
    pub frames: Vec<u64>,
    pub returns: Vec<ReturnSlot>,
}

/// Good for one thread, and for as long as the same objects are loaded.
pub struct Unwinder {
    pub objects: Arc<Objects>,
    /// The code of an interpreter, whose own frames tell the rest of the stack better.
    interpreter: Range<u64>,
    cache: CacheX86_64,
}

/// Reads the part of the calling thread's stack that is in use. A coroutine's stack has no known
/// bounds, and so no such reader.
pub fn reader(bounds: &Range<u64>, pointer: u64) -> Option<impl Fn(u64) -> Option<u64> + use<>> {
    let start = Some(pointer).filter(|start| bounds.contains(start))?;
    let size = (bounds.end - start).saturating_sub(7);
    Some(move |address: u64| {
        // SAFETY: everything between the stack pointer and the top of the stack is mapped.
        (address.wrapping_sub(start) < size)
            .then(|| unsafe { (address as *const u64).read_unaligned() })
    })
}

impl Unwinder {
    pub fn new(objects: Arc<Objects>, interpreter: Range<u64>) -> Self {
        Self { objects, interpreter, cache: CacheX86_64::default() }
    }

    /// The stack that these registers of the calling thread describe, less the shim's frames.
    pub fn unwind(&mut self, bounds: &Range<u64>, at: Registers) -> NativeStack {
        let registers = UnwindRegsX86_64::new(at.instruction, at.stack, at.frame);
        match reader(bounds, at.stack) {
            Some(read) => self.walk(registers, read),
            None => self.walk(registers, peek::read),
        }
    }

    fn walk(
        &mut self,
        mut registers: UnwindRegsX86_64,
        read: impl Fn(u64) -> Option<u64>,
    ) -> NativeStack {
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
            let sp_offset = registers.sp().wrapping_sub(start).wrapping_sub(8) as u32;
            returns.push(ReturnSlot { sp_offset, address: caller.address() });
            frame = caller;
        }
        NativeStack { frames, returns }
    }
}

/// Describes the caller's frame, for as long as that stands.
#[inline(always)]
pub fn registers() -> Registers {
    let (instruction, stack, frame): (u64, u64, u64);
    // SAFETY: this only reads three registers.
    unsafe {
        std::arch::asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") instruction, out("rcx") stack, out("rdx") frame, options(nostack));
    }
    Registers { instruction, stack, frame }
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
