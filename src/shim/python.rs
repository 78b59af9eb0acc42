//! Reads the calling thread's Python stack from CPython's own structures.
//!
//! This needs no GIL: a thread's frames cannot change while it is inside a driver call, and they
//! keep their code objects alive. Every read goes through `peek` all the same.
#![allow(unsafe_code)]

use super::{driver, peek};
use crate::trace::PythonFrame;

const DEPTH: usize = 128;

/// A code object, an instruction in it, and its line table, which tells it from an earlier code
/// object at the same address.
pub type Position = [u64; 3];

/// Offsets into the structures of one version of CPython.
struct Layout {
    /// The pointers to follow from `PyThreadState` to the innermost frame.
    to_frame: &'static [u64],
    frame_previous: u64,
    frame_code: u64,
    frame_instruction: u64,
    /// Where a frame says that it only marks an entry from C.
    frame_owner: Option<u64>,
    /// Where a code object's instructions begin. Before 3.11 a frame holds an index and no pointer.
    code_instructions: Option<u64>,
    code_first_line: u64,
    code_file: u64,
    code_name: u64,
    code_lines: u64,
    /// The sizes of `PyASCIIObject` and `PyCompactUnicodeObject`.
    string_headers: (u64, u64),
}

const V3_10: Layout = Layout {
    to_frame: &[24],
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 96,
    frame_owner: None,
    code_instructions: None,
    code_first_line: 40,
    code_file: 104,
    code_name: 112,
    code_lines: 120,
    string_headers: (48, 72),
};

const V3_11: Layout = Layout {
    to_frame: &[56, 8],
    frame_previous: 48,
    frame_instruction: 56,
    code_instructions: Some(184),
    code_first_line: 72,
    code_file: 112,
    code_name: 128,
    code_lines: 136,
    ..V3_10
};

const V3_12: Layout = Layout {
    to_frame: &[56, 0],
    frame_previous: 8,
    frame_code: 0,
    frame_owner: Some(70),
    code_instructions: Some(192),
    code_first_line: 68,
    string_headers: (40, 56),
    ..V3_11
};

const V3_13: Layout = Layout { to_frame: &[72], code_instructions: Some(200), ..V3_12 };

const OWNED_BY_C: u8 = 3;
/// Where a string or a bytes object has its length, and where the bytes or the string's flags are.
const LENGTH: u64 = 16;
const BODY: u64 = 32;

pub struct Interpreter {
    layout: &'static Layout,
    this_thread: extern "C" fn() -> u64,
}

fn field<T: peek::Plain>(object: u64, offset: u64) -> Option<T> {
    peek::read(object.checked_add(offset)?)
}

impl Interpreter {
    /// The process's CPython, if it has one of a known version.
    pub fn find() -> Option<Self> {
        let function = |name| {
            let address = driver::find(libc::RTLD_DEFAULT, name)?;
            // SAFETY: both functions take nothing, return a pointer, and need no GIL.
            Some(unsafe { std::mem::transmute::<usize, extern "C" fn() -> u64>(address) })
        };
        let version = peek::name(function(c"Py_GetVersion")?());
        let layout = match version.get(..5).filter(|_| !version.contains("free-threading"))? {
            "3.10." => &V3_10,
            "3.11." => &V3_11,
            "3.12." => &V3_12,
            "3.13." => &V3_13,
            _ => return None,
        };
        Some(Self { layout, this_thread: function(c"PyGILState_GetThisThreadState")? })
    }

    /// Appends the calling thread's frames, innermost first.
    pub fn walk(&self, positions: &mut Vec<Position>) {
        let layout = self.layout;
        let first = layout.to_frame.iter().try_fold((self.this_thread)(), |at, &to| field(at, to));
        let frames = std::iter::successors(first, |&frame| field(frame, layout.frame_previous));
        positions.extend(frames.take(DEPTH).filter_map(|frame| self.position(frame)));
    }

    fn position(&self, frame: u64) -> Option<Position> {
        let layout = self.layout;
        if layout.frame_owner.is_some_and(|owner| field(frame, owner) == Some(OWNED_BY_C)) {
            return None;
        }
        let code: u64 = field(frame, layout.frame_code)?;
        let instruction = match layout.code_instructions {
            Some(start) => {
                let pointer: u64 = field(frame, layout.frame_instruction)?;
                pointer.saturating_sub(code.checked_add(start)?) / 2
            }
            None => field::<i32>(frame, layout.frame_instruction)?.max(0) as u64,
        };
        Some([code, instruction, field(code, layout.code_lines)?])
    }

    pub fn describe(&self, positions: &[Position]) -> Vec<PythonFrame> {
        positions.iter().filter_map(|&position| self.frame(position)).collect()
    }

    fn frame(&self, [code, instruction, lines]: Position) -> Option<PythonFrame> {
        let layout = self.layout;
        let size = field::<u64>(lines, LENGTH).filter(|&size| size < 1 << 24)?;
        let table = peek::bytes(lines + BODY, size)?;
        let distance = match layout.code_instructions {
            Some(_) => lines_by_locations(&table, instruction),
            None => lines_by_pairs(&table, instruction),
        };
        let first: u32 = field(code, layout.code_first_line)?;
        Some(PythonFrame {
            function: self.string(field(code, layout.code_name)?)?,
            file: self.string(field(code, layout.code_file)?)?,
            line: first.saturating_add_signed(distance),
        })
    }

    fn string(&self, object: u64) -> Option<String> {
        let length = field::<u64>(object, LENGTH).filter(|&length| length < 1 << 16)?;
        let flags: u8 = field(object, BODY)?;
        let (width, compact, ascii) = (flags >> 2 & 7, flags & 0x20 != 0, flags & 0x40 != 0);
        (compact && matches!(width, 1 | 2 | 4)).then_some(())?;
        let (short, long) = self.layout.string_headers;
        let bytes =
            peek::bytes(object + if ascii { short } else { long }, length * u64::from(width))?;
        let point = |unit: &[u8]| unit.iter().rfold(0, |point, &byte| point << 8 | u32::from(byte));
        let character = |unit| char::from_u32(point(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
        Some(bytes.chunks(width.into()).map(character).collect())
    }
}

/// How many lines into its function an instruction is, by 3.10's pairs of a size in bytes and a
/// change of line.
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
