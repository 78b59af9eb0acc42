//! The last launch of a kernel that raised no error, and how a later one differs from it.

use byteorder::{ByteOrder, LittleEndian};

use crate::cuda::{Dim3, Shape};
use crate::trace::{AllocationId, LaunchId, Span};

/// The latest earlier launch of a kernel that finished with no error, from the same call site if
/// there is one. It may still have overrun a buffer that is not `guarded`.
#[derive(Clone, Debug, PartialEq)]
pub struct GoodLaunch {
    /// From here to `last`, `count` good launches in a row had the same numbers, shape and room.
    pub first: LaunchId,
    /// The good launch itself.
    pub last: LaunchId,
    pub count: u64,
    pub shape: Shape,
    /// In the signature's layout and at its length, with zeros between the parameters.
    pub params: Vec<u8>,
    /// By offset.
    pub targets: Vec<Target>,
    /// Whether only launches from the later launch's call site were counted.
    pub same_site: bool,
    /// Whether it was a suspect too. It came earlier in the same stream, so it finished if the
    /// later launch is the one that failed, which is known once a replay has reproduced that.
    pub was_suspect: bool,
    /// All the good launches on record, whatever they were given.
    pub all: Streak,
    /// The parts that were not the same in `all`, each with the launches that had its last value.
    pub varied: Vec<(Part, Streak)>,
}

/// Where an argument of a good launch pointed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    /// Of an aligned 8-byte word in the parameters that pointed into a live buffer.
    pub offset: u32,
    /// The case need not list it: it may have been freed long ago.
    pub buffer: AllocationId,
    /// The buffer's, at the time.
    pub size: u64,
    /// Where in the buffer it pointed.
    pub start: u64,
    pub guarded: bool,
}

/// Good launches in a row that end with `GoodLaunch::last`. Others may lie between them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Streak {
    pub first: LaunchId,
    pub count: u64,
}

/// Something that can vary from one launch to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// The `Part::WORD` bytes of the parameters at this offset. In a pointer, the room behind it.
    Word(u32),
    Grid,
    Block,
    Shared,
}

/// One way in which a launch differs from the last good one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// The bits of an argument, or of 4 bytes of a struct, whose fields and padding are not known.
    Number {
        span: Span,
        was: u64,
        is: u64,
    },
    /// The bytes from a pointer to the end of its buffer.
    Room {
        span: Span,
        was: u64,
        is: u64,
        same_buffer: bool,
    },
    /// A pointer that had `room` bytes behind it, and now leads to no live buffer.
    Dangling {
        span: Span,
        room: u64,
        is: u64,
    },
    Grid {
        was: Dim3,
        is: Dim3,
    },
    Block {
        was: Dim3,
        is: Dim3,
    },
    /// The bytes of dynamic shared memory.
    Shared {
        was: u32,
        is: u32,
    },
}

impl Part {
    pub const WORD: u32 = 4;
}

impl Target {
    pub fn span(&self) -> Span {
        Span { offset: self.offset, size: 8 }
    }

    /// The bytes from the pointer to the end of the buffer.
    pub fn room(&self) -> u64 {
        self.size.saturating_sub(self.start)
    }
}

impl Change {
    /// `None` for a change of shape.
    pub fn span(&self) -> Option<Span> {
        match *self {
            Self::Number { span, .. } | Self::Room { span, .. } | Self::Dangling { span, .. } => {
                Some(span)
            }
            Self::Grid { .. } | Self::Block { .. } | Self::Shared { .. } => None,
        }
    }

    fn concerns(&self, part: Part) -> bool {
        match (self, part) {
            (_, Part::Word(offset)) => {
                self.span().is_some_and(|span| span.overlaps(Span { offset, size: Part::WORD }))
            }
            (Self::Grid { .. }, Part::Grid)
            | (Self::Block { .. }, Part::Block)
            | (Self::Shared { .. }, Part::Shared) => true,
            _ => false,
        }
    }
}

impl GoodLaunch {
    /// These bytes of the parameters as an unsigned number.
    pub fn value(&self, span: Span) -> u64 {
        let bytes = self.params.get(span.offset as usize..).unwrap_or_default();
        match bytes.len().min(span.size.min(8) as usize) {
            0 => 0,
            size => LittleEndian::read_uint(bytes, size),
        }
    }

    pub fn target(&self, offset: u32) -> Option<&Target> {
        self.targets.iter().find(|target| target.offset == offset)
    }

    /// The launches that had the earlier value of what changed, however much else varied.
    pub fn streak(&self, change: &Change) -> Streak {
        self.streak_of(|part| change.concerns(part))
    }

    /// The launches in which none of the parts that count varied.
    pub fn streak_of(&self, counts: impl Fn(Part) -> bool) -> Streak {
        let varied = self.varied.iter().filter(|(part, _)| counts(*part));
        varied.map(|(_, streak)| *streak).min_by_key(|streak| streak.count).unwrap_or(self.all)
    }
}
