//! A kernel's code: the containers that it comes in, and the PTX inside them.

#[cfg(feature = "tool")]
pub mod container;
mod location;
#[cfg(feature = "tool")]
mod program;
pub mod ptx;

pub use location::CodeLoc;
#[cfg(feature = "tool")]
pub use program::Program;
