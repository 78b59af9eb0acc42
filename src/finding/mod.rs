//! The vocabulary of a diagnosis: what was seen, what it means, and what would repair it.

#[cfg(feature = "tool")]
mod cause;
#[cfg(feature = "tool")]
mod evidence;
mod explanation;
mod formula;
#[cfg(feature = "tool")]
mod input_id;
mod notation;
#[cfg(feature = "tool")]
mod repair;
#[cfg(feature = "tool")]
mod verdict;

pub use explanation::*;
pub use formula::*;
pub use notation::gcd;
#[cfg(feature = "tool")]
pub use {cause::*, evidence::*, input_id::*, repair::*, verdict::*};
