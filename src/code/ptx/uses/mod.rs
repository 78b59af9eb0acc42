//! How a kernel uses each of its inputs, from its PTX alone and whatever the optimisation.
//!
//! `lower` turns the kernel and what it calls into a `graph` of 4-byte words, which ignores the
//! order of instructions, except that `webs` tells apart the values of a register in lifted code.
//! Wherever a value or a pointer cannot be followed, what it could have reached counts as `Data`,
//! since the rules take `Never` as a sign of something forgotten.

mod answer;
mod compute;
mod control;
mod graph;
mod lower;
mod names;
mod subroutines;
#[cfg(test)]
mod tests;
mod webs;

pub use answer::{InputPlace, Use, Uses};
pub(in crate::code) use lower::find_uses;
