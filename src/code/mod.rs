//! A kernel's code: the containers that it comes in, the PTX inside them, and the parsed program.

#[cfg(feature = "tool")]
pub mod container;
#[cfg(feature = "tool")]
mod listing;
mod location;
mod offsets;
mod program;
pub mod ptx;
#[cfg(feature = "tool")]
pub mod sass;

pub use location::CodeLoc;
pub use offsets::is_lifted;
pub use program::Program;
