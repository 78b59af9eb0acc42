//! The types that a capsule's file holds, each converted from a working type on saving and back on
//! opening.
//!
//! Their keys and variant names are the format. When a working type's field or variant is renamed,
//! keep the old key with `#[serde(rename)]`. A new field needs `#[serde(default)]`, since earlier
//! files lack it. When a working type changes shape, write its `Stored` by hand, as for `Trial`.

mod case;
mod checking;
mod convert;
mod diagnosis;
mod explanation;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod hazard;
mod memory;
mod scalar;

pub use case::Case;
pub use convert::Stored;
pub use diagnosis::Diagnosis;
pub use memory::{Blob, Memory};
