//! Machine code: one kernel is disassembled with NVIDIA's nvdisasm, and lifted to PTX.
//!
//! The checks, the interpreter and the rules then serve it as they serve any other PTX.

mod disassembly;
mod extract;
mod lift;
pub mod nvdisasm;
mod parse;

pub use disassembly::{Disassembly, INSTALL_NVDISASM, Relocation, Unavailable};
pub use extract::disassemble;
#[cfg(any(test, fuzzing))]
pub use extract::extract;
pub use lift::{STACK, STATIC_SHARED, lift, lift_with_stack};
