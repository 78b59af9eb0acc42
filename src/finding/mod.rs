//! The vocabulary of a diagnosis: what was seen, what it means, and what would repair it.

#[cfg(feature = "tool")]
mod cause;
#[cfg(feature = "tool")]
mod evidence;
mod explanation;
mod failed_test;
mod formula;
#[cfg(feature = "tool")]
mod hazard;
#[cfg(feature = "tool")]
mod input_id;
mod notation;
mod orphan;
#[cfg(feature = "tool")]
mod repair;
mod scalar;
mod surface;
mod tensor_copy;
#[cfg(feature = "tool")]
mod verdict;

pub use explanation::*;
pub use failed_test::*;
pub use formula::*;
pub use notation::gcd;
pub use orphan::*;
pub use scalar::*;
pub use surface::*;
pub use tensor_copy::*;
#[cfg(feature = "tool")]
pub use {cause::*, evidence::*, hazard::*, input_id::*, repair::*, verdict::*};
