//! What a run leaves behind: the record types, their writer and their reader.
//!
//! A trace is a folder with one subfolder for each process that used CUDA. `docs/formats.md` has
//! the layout.

#[cfg(feature = "tool")]
mod compact;
mod event;
#[cfg(feature = "tool")]
mod folder;
mod ids;
mod launch;
#[cfg(any(feature = "shim", test))]
mod launch_entry;
pub mod link;
mod memory;
#[cfg(any(feature = "shim", test))]
mod prefetch;
#[cfg(feature = "tool")]
mod progress;
#[cfg(feature = "tool")]
mod reader;
#[cfg(feature = "tool")]
mod samples;
mod segment;
#[cfg(feature = "tool")]
mod state;
#[cfg(any(feature = "shim", test))]
mod tail;
mod tensor_map;
mod tensors;
#[cfg(any(feature = "shim", test))]
mod writer;

pub use event::*;
pub use ids::*;
pub use launch::*;
pub use memory::*;
pub use tensor_map::MapEncoding;
pub use tensors::*;
#[cfg(feature = "tool")]
pub use {
    compact::{compact, is_overdue},
    folder::*,
    progress::*,
    reader::*,
    state::*,
};
#[cfg(feature = "shim")]
pub use {
    launch_entry::{LaunchEntry, NewLaunch, Staged},
    prefetch::prefetch,
    tail::{Appender, Numbers, Tail},
};
#[cfg(any(feature = "shim", test))]
pub use {prefetch::prefetch_after, writer::Writer};

pub use crate::cuda::{Resource, TextureObject};

/// The version of the trace format.
pub const VERSION: u32 = 1;

/// The trace's subfolder for module images that no file on disk holds.
pub const IMAGES: &str = "images";
/// In a process's folder, says that recording stopped before the process did.
pub const STOPPED_FILE: &str = "stopped";
#[cfg(feature = "tool")]
pub use samples::{Checked, SampleCounts};
