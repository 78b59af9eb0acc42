//! What a run leaves behind: the record types, their writer and their reader.
//!
//! A trace is a folder with one subfolder for each process that used CUDA. `docs/formats.md` has
//! the layout.

mod event;
mod launch;
pub mod link;
mod memory;
#[cfg(feature = "tool")]
mod reader;
mod segment;
#[cfg(any(feature = "shim", test))]
mod writer;

pub use event::*;
pub use launch::*;
pub use memory::*;
#[cfg(feature = "tool")]
pub use reader::{Log, Position};
#[cfg(any(feature = "shim", test))]
pub use writer::Writer;

/// The version of the trace format.
pub const VERSION: u32 = 1;

/// The trace's subfolder for module images that no file on disk holds.
pub const IMAGES: &str = "images";
