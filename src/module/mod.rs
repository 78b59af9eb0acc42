//! Reads the containers that kernels come in, and the debug information beside them.
//!
//! Missing debug information shortens an answer and never fails it. Files are read in place, so
//! their size has no limit; only the entries that a question needs are decompressed, one at a
//! time and to at most 1 GiB each.

mod cubin;
mod declaration;
mod embedded_ptx;
mod fatbin;
mod image;
mod library;
mod lines;
mod mangled;
mod stack;

pub use declaration::name_params;
pub use image::{Image, images};
pub use library::{LIBRARY_FOLDER, is_library_function, is_library_source};
pub use mangled::{demangle, signature_from_layout};
pub use stack::{Frame, Symbolizer, test_in};
