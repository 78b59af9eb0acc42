//! The vocabulary of a diagnosis: what was seen, what it means, and what would repair it.

mod explanation;
mod formula;
mod notation;

pub use explanation::*;
pub use formula::*;
pub use notation::gcd;
