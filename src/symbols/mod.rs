//! Host stacks as functions, files and lines.

mod stack;

pub use stack::{Frame, Symbolizer, test_in};
