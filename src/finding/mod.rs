//! The vocabulary of a diagnosis: what was seen, what it means, and what would repair it.

mod explanation;
mod formula;

pub use explanation::*;
pub use formula::*;
