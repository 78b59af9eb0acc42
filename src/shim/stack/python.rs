//! Reads the calling thread's Python stack from CPython's own structures.
//!
//! This needs no GIL: a thread's frames cannot change while it is inside a driver call or waits for
//! a backward pass, and they keep their code objects alive. Every read goes through `peek`, since
//! the search for the thread that waits passes others that are running.
#![allow(unsafe_code)]

mod boxed;
mod layout;

use std::ops::Range;

use byteorder::{ByteOrder, LittleEndian};
use layout::{Instruction, Layout};

use crate::frameworks::pytorch::{BACKWARD_CALL, BACKWARD_THREAD};
use crate::shim::sys::hashing::{WordMap, mix_three};
use crate::shim::sys::{loader, peek};
use crate::trace::PythonFrame;

const DEPTH: usize = 128;

/// With more threads than this, looking for the one that waits would slow every launch.
const MOST_THREADS: usize = 64;

/// A code object, an instruction in it, and its line table, which tells it from an earlier code
/// object at the same address.
pub type FramePosition = [u64; 3];

/// This owner and those after it.
const OWNED_BY_C: u8 = 3;
/// Since 3.14 a frame's references have flags in these bits.
const TAGS: u64 = 3;
/// Where a string or a bytes object has its length, and where the bytes or the string's flags are,
/// counted from the end of the object's header.
const LENGTH: u64 = 0;
const BODY: u64 = 16;
/// Where a `_PyCodeArray` has its pointers.
const COPIES: u64 = 8;

/// Where a `PyThreadState` points to the next.
const NEXT_THREAD: u64 = 8;

pub struct Interpreter {
    layout: &'static Layout,
    this_thread: extern "C" fn() -> u64,
    backward: Option<Backward>,
}

/// How a thread that runs backward passes finds the one that it works for.
struct Backward {
    interpreter: u64,
    first_thread: extern "C" fn(u64) -> u64,
    /// Whether the function with this code object and line table is `BACKWARD_CALL`.
    is_call: WordMap<[u64; 2], bool>,
}

fn field<T: peek::Plain>(object: u64, offset: u64) -> Option<T> {
    peek::read(object.checked_add(offset)?)
}

fn follow(object: u64, offset: u64) -> u64 {
    peek::word(object.wrapping_add(offset))
}

/// The items of a linked list.
fn chain(first: u64, next: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(first), move |&item| Some(follow(item, next)))
        .take_while(|&item| item != 0)
}

/// The machine code that runs Python's frames.
pub fn evaluator() -> Option<Range<u64>> {
    const SYMBOL: i32 = 1;
    let start = loader::find(libc::RTLD_DEFAULT, c"_PyEval_EvalFrameDefault")?;
    // SAFETY: the loader fills in both outputs, the second with a pointer into a symbol table.
    let size = unsafe {
        let (mut object, mut symbol) = (std::mem::zeroed(), std::ptr::null_mut());
        libc::dladdr1(start as *const _, &mut object, &mut symbol, SYMBOL);
        symbol.cast::<libc::Elf64_Sym>().as_ref()?.st_size
    };
    Some(start as u64..start as u64 + size)
}

impl Interpreter {
    /// The process's CPython, if it has one of a known version, for a thread with this name.
    pub fn find(thread: &str) -> Option<Self> {
        let function = |name| {
            let address = loader::find(libc::RTLD_DEFAULT, name)?;
            // SAFETY: these functions take nothing, return a pointer, and need no GIL.
            Some(unsafe { std::mem::transmute::<usize, extern "C" fn() -> u64>(address) })
        };
        let version = peek::name(function(c"Py_GetVersion")?());
        let layout = Layout::of(&version)?;
        let backward = || {
            let interpreter =
                Some(function(c"PyInterpreterState_Main")?()).filter(|&at| at != 0)?;
            let address = loader::find(libc::RTLD_DEFAULT, c"PyInterpreterState_ThreadHead")?;
            // SAFETY: it reads one field of the interpreter, and needs no GIL.
            let first_thread =
                unsafe { std::mem::transmute::<usize, extern "C" fn(u64) -> u64>(address) };
            Some(Backward { interpreter, first_thread, is_call: WordMap::default() })
        };
        let backward = thread.starts_with(BACKWARD_THREAD).then(backward).flatten();
        Some(Self { layout, this_thread: function(c"PyGILState_GetThisThreadState")?, backward })
    }

    /// The calling thread's frames, innermost first, and those of the thread it works for.
    pub fn positions(&mut self) -> Vec<FramePosition> {
        let (layout, own) = (self.layout, (self.this_thread)());
        let threads = [Some(own), self.waiting_thread(own)].into_iter().flatten();
        threads.flat_map(|thread| layout.positions(thread)).collect()
    }

    /// Takes into `hash` what those positions are worked out from, which is far quicker.
    #[inline]
    pub fn fingerprint(&mut self, hash: u64) -> u64 {
        let own = (self.this_thread)();
        let hash = self.layout.fingerprint(own, hash);
        match self.backward.is_some().then(|| self.waiting_thread(own)).flatten() {
            Some(waiting) => self.layout.fingerprint(waiting, hash),
            None => hash,
        }
    }

    /// The address and the code object of each of the calling thread's own frames, innermost first.
    #[inline]
    pub fn own_frames(&self) -> impl Iterator<Item = (u64, u64)> {
        let (code, owner) = (self.layout.frame_code, self.layout.frame_owner);
        let frames = self.layout.frames((self.this_thread)());
        let frames = frames.filter(move |&frame| Layout::is_python(owner, frame));
        frames.map(move |frame| (frame, peek::field(frame, code) & !TAGS))
    }

    pub fn position(&self, frame: u64) -> Option<FramePosition> {
        self.layout.position(frame)
    }

    /// The other thread that waits for a backward pass, unless it could be one of several.
    #[inline(never)]
    fn waiting_thread(&mut self, own: u64) -> Option<u64> {
        let (layout, backward) = (self.layout, self.backward.as_mut()?);
        let (mut threads, mut waiting) =
            (chain((backward.first_thread)(backward.interpreter), NEXT_THREAD), None);
        if backward.is_call.len() > 1 << 12 {
            backward.is_call.clear();
        }
        for thread in threads.by_ref().take(MOST_THREADS).filter(|&thread| thread != own) {
            let Some([code, _, lines]) = layout.positions(thread).next() else { continue };
            let is_call =
                || layout.string(follow(code, layout.code_name)).as_deref() == Some(BACKWARD_CALL);
            if *backward.is_call.entry([code, lines]).or_insert_with(is_call)
                && waiting.replace(thread).is_some()
            {
                return None;
            }
        }
        waiting.filter(|_| threads.next().is_none())
    }

    pub fn describe(&self, positions: &[FramePosition]) -> Vec<PythonFrame> {
        positions.iter().filter_map(|&position| self.layout.frame(position)).collect()
    }
}

impl Layout {
    #[inline(always)]
    fn frames(&self, thread: u64) -> impl Iterator<Item = u64> + use<> {
        let (previous, mut left) = (self.frame_previous, DEPTH);
        let mut next = self.to_frame.iter().fold(thread, |at, &to| follow(at, to));
        std::iter::from_fn(move || {
            let frame = Some(next).filter(|&frame| frame != 0 && left > 0)?;
            (next, left) = (peek::field(frame, previous), left - 1);
            Some(frame)
        })
    }

    /// Not so if the frame only marks an entry from C.
    #[inline(always)]
    fn is_python(owner: Option<u64>, frame: u64) -> bool {
        owner.is_none_or(|owner| (peek::field(frame, owner) as u8) < OWNED_BY_C)
    }

    #[inline(never)]
    fn fingerprint(&self, thread: u64, mut hash: u64) -> u64 {
        let &Self { frame_owner, frame_code, frame_instruction, code_lines, .. } = self;
        let bits = match self.instruction {
            Instruction::Offset | Instruction::Index => u32::MAX.into(),
            _ => u64::MAX,
        };
        for frame in self.frames(thread) {
            if Self::is_python(frame_owner, frame) {
                let code = peek::field(frame, frame_code) & !TAGS;
                let at = peek::field(frame, frame_instruction) & bits;
                hash = mix_three(hash, [code, at, follow(code, code_lines)]);
            }
        }
        hash
    }

    fn positions(&self, thread: u64) -> impl Iterator<Item = FramePosition> {
        self.frames(thread).filter_map(|frame| self.position(frame))
    }

    fn position(&self, frame: u64) -> Option<FramePosition> {
        Self::is_python(self.frame_owner, frame).then(|| {
            let code = follow(frame, self.frame_code) & !TAGS;
            let at = follow(frame, self.frame_instruction);
            let instruction = match self.instruction {
                Instruction::Offset => (at as i32).max(0) as u64 / 2,
                Instruction::Index => (at as i32).max(0) as u64,
                Instruction::Pointer { start } => at.saturating_sub(code.wrapping_add(start)) / 2,
                Instruction::PointerIntoCopy { frame_copy, code_copies } => {
                    let copy = u64::from(follow(frame, frame_copy) as u32);
                    at.saturating_sub(follow(follow(code, code_copies), COPIES + 8 * copy)) / 2
                }
            };
            [code, instruction, follow(code, self.code_lines)]
        })
    }

    fn frame(&self, [code, instruction, lines]: FramePosition) -> Option<PythonFrame> {
        let size = field::<u64>(lines, self.header + LENGTH).filter(|&size| size < 1 << 24)?;
        let table = peek::bytes(lines + self.header + BODY, size)?;
        let distance = match self.instruction {
            Instruction::Offset => lines_by_steps(&table, instruction),
            Instruction::Index => lines_by_pairs(&table, instruction),
            _ => lines_by_locations(&table, instruction),
        };
        // Since 3.13 a call of `__init__` may have a frame of CPython's own around it, with no
        // source.
        let first = field::<u32>(code, self.code_first_line).filter(|&line| line != 0)?;
        Some(PythonFrame {
            function: self.string(field(code, self.code_name)?)?,
            file: self.string(field(code, self.code_file)?)?,
            line: first.saturating_add_signed(distance),
        })
    }

    fn string(&self, object: u64) -> Option<String> {
        let length =
            field::<u64>(object, self.header + LENGTH).filter(|&length| length < 1 << 16)?;
        let flags = (field::<u32>(object, self.header + BODY)? >> self.string_width_bit) as u8;
        let (width, compact, ascii) = (flags & 7, flags & 8 != 0, flags & 16 != 0);
        (compact && matches!(width, 1 | 2 | 4)).then_some(())?;
        let (short, long) = self.string_headers;
        let bytes =
            peek::bytes(object + if ascii { short } else { long }, length * u64::from(width))?;
        let point = |unit: &[u8]| LittleEndian::read_uint(unit, unit.len()) as u32;
        let character = |unit| char::from_u32(point(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
        Some(bytes.chunks(width.into()).map(character).collect())
    }
}

/// How many lines into its function an instruction is, by 3.9's pairs of a step in bytes and the
/// change of line that applies after it.
fn lines_by_steps(table: &[u8], instruction: u64) -> i32 {
    let (mut start, mut line) = (0, 0);
    for pair in table.chunks_exact(2) {
        start += u64::from(pair[0]);
        if start > 2 * instruction {
            break;
        }
        line += i32::from(pair[1] as i8);
    }
    line
}

/// The same by 3.10's pairs of a size in bytes and the change of line that applies to those bytes.
fn lines_by_pairs(table: &[u8], instruction: u64) -> i32 {
    let (mut end, mut line) = (0, 0);
    for pair in table.chunks_exact(2) {
        end += u64::from(pair[0]);
        line += if pair[1] as i8 == i8::MIN { 0 } else { i32::from(pair[1] as i8) };
        if end > 2 * instruction {
            break;
        }
    }
    line
}

/// The same by the location table of 3.11 and later. Only an entry's first byte has its top bit
/// set; it holds the entry's form and the number of instructions covered.
fn lines_by_locations(table: &[u8], instruction: u64) -> i32 {
    let (mut end, mut line) = (0, 0i32);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        line = line.wrapping_add(match entry[0] >> 3 & 15 {
            form @ 10..=12 => i32::from(form - 10),
            13 | 14 => signed_varint(&entry[1..]),
            _ => 0,
        });
        end += u64::from(entry[0] & 7) + 1;
        if end > instruction {
            break;
        }
    }
    line
}

/// Six bits a byte, lowest first, with the sign in the lowest bit of all.
fn signed_varint(bytes: &[u8]) -> i32 {
    let size = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let value = bytes[..size].iter().rfold(0u32, |value, byte| value << 6 | u32::from(byte & 0x3f));
    if value & 1 == 0 { (value >> 1) as i32 } else { -((value >> 1) as i32) }
}
