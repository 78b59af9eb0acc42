//! Reads PTX: statements, signatures, and a copy with a check before each access.

mod access;
mod signature;

pub use access::*;
pub use signature::*;
