//! Which of a launch's inputs is meant.

use crate::trace::{AllocationId, Span};

/// A value that the host gives a launch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputId {
    Argument(Span),
    /// A field of a struct in device memory, or a module's variable.
    Field {
        buffer: AllocationId,
        offset: u64,
        size: u32,
    },
}

impl InputId {
    /// Whether both are one variable of the program, though read at different widths.
    pub fn is_same_variable(self, other: Self) -> bool {
        match (self, other) {
            // A struct is not its first field.
            (Self::Argument(a), Self::Argument(b)) => {
                a.offset == b.offset && (a.size > 8) == (b.size > 8)
            }
            (
                Self::Field { buffer, offset, .. },
                Self::Field { buffer: in_buffer, offset: at, .. },
            ) => (buffer, offset) == (in_buffer, at),
            _ => false,
        }
    }
}
