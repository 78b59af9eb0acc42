//! What `--guard` knows of its slots and the buffers in them.

pub mod padding_stream;
pub mod shortage;
pub mod slot;
pub mod slots;
pub mod state;
