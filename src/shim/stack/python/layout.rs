//! Where each version of CPython keeps what a stack needs, as `offsetof` gives it for its headers.

pub struct Layout {
    /// The pointers to follow from `PyThreadState` to the innermost frame.
    pub to_frame: &'static [u64],
    pub frame_previous: u64,
    pub frame_code: u64,
    pub frame_instruction: u64,
    /// Where a frame says that it only marks an entry from C.
    pub frame_owner: Option<u64>,
    pub instruction: Instruction,
    pub code_first_line: u64,
    pub code_file: u64,
    pub code_name: u64,
    pub code_lines: u64,
    /// The size of `PyObject`.
    pub header: u64,
    /// The sizes of `PyASCIIObject` and `PyCompactUnicodeObject`.
    pub string_headers: (u64, u64),
    /// Where `kind` begins in a string's flags. `compact` and `ascii` follow it.
    pub string_width_bit: u32,
}

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum Instruction {
    /// In bytes from the first.
    Offset,
    Index,
    /// Into its code object, whose instructions begin at `start`.
    Pointer {
        start: u64,
    },
    /// Into its thread's own copy of the instructions. The frame has the number of that copy, and
    /// the code object points to an array of them all.
    PointerIntoCopy {
        frame_copy: u64,
        code_copies: u64,
    },
}

const V3_9: Layout = Layout {
    to_frame: &[24],
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 104,
    frame_owner: None,
    instruction: Instruction::Offset,
    code_first_line: 40,
    code_file: 104,
    code_name: 112,
    code_lines: 120,
    header: 16,
    string_headers: (48, 72),
    string_width_bit: 2,
};

const V3_10: Layout = Layout { frame_instruction: 96, instruction: Instruction::Index, ..V3_9 };

const V3_11: Layout = Layout {
    to_frame: &[56, 8],
    frame_previous: 48,
    frame_instruction: 56,
    instruction: Instruction::Pointer { start: 184 },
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
    instruction: Instruction::Pointer { start: 192 },
    code_first_line: 68,
    string_headers: (40, 56),
    ..V3_11
};

const V3_13: Layout =
    Layout { to_frame: &[72], instruction: Instruction::Pointer { start: 200 }, ..V3_12 };

const V3_14: Layout =
    Layout { frame_owner: Some(74), instruction: Instruction::Pointer { start: 208 }, ..V3_13 };

const V3_13_FREE_THREADED: Layout = Layout {
    instruction: Instruction::Pointer { start: 216 },
    code_first_line: 84,
    code_file: 128,
    code_name: 144,
    code_lines: 152,
    header: 32,
    string_headers: (56, 72),
    ..V3_13
};

const V3_14_FREE_THREADED: Layout = Layout {
    frame_owner: Some(78),
    instruction: Instruction::PointerIntoCopy { frame_copy: 72, code_copies: 224 },
    string_width_bit: 8,
    ..V3_13_FREE_THREADED
};

impl Layout {
    /// By what `Py_GetVersion` says.
    pub fn of(version: &str) -> Option<&'static Self> {
        let (minor, _) = version.strip_prefix("3.")?.split_once('.')?;
        Some(match (minor, version.contains("free-threading")) {
            ("9", false) => &V3_9,
            ("10", false) => &V3_10,
            ("11", false) => &V3_11,
            ("12", false) => &V3_12,
            ("13", false) => &V3_13,
            ("14" | "15", false) => &V3_14,
            ("13", true) => &V3_13_FREE_THREADED,
            ("14" | "15", true) => &V3_14_FREE_THREADED,
            _ => return None,
        })
    }
}
