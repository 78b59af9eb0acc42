//! From evidence to hypotheses, with no I/O.
//!
//! Each cause has a rule in `causes`, which gives a typed `mistake` and no sentence. A rule reasons
//! from where the address came from, from the history of the memory and from stream order.
//!
//! What the program calls its kernels, arguments and buffers decides nothing. The only names that
//! count are the toolkit's: Thrust's and CUB's kernels, a device `malloc`, the driver's calls.
//! Sizes count through their relations to each other, within the thresholds that each rule sets.

pub mod address;
mod causes;
mod conclusion;
mod doubt;
mod extent;
mod facts;
mod hypothesis;
mod input;
mod length;
pub mod mistake;
mod provenance;
mod rival;
mod table;
#[cfg(test)]
mod tests;

pub use causes::{lacks_memory, strays};
pub use conclusion::{Conclusion, RepairProof};
pub use doubt::Doubt;
pub use facts::{Cell, Facts};
pub use hypothesis::{CallRole, Hypothesis, Standing};
pub use rival::{Exonerated, Rival};

/// What could explain the failure. The earliest mistake comes first: an ignored error before the
/// bad argument that it led to, a bad table before the null entry in it. The last always stands.
pub fn hypotheses(facts: &Facts) -> Vec<Hypothesis> {
    let mut found = Vec::new();
    for rule in causes::RULES {
        rule(facts, &mut found);
    }
    found
}
