//! From evidence to hypotheses, with no I/O.
//!
//! Each cause is one rule in `causes`. A rule reasons from where the address came from, from the
//! history of the memory and from stream order, never from a name or a particular size.

pub mod address;
mod causes;
mod extent;
mod facts;
mod hypothesis;
mod input;
mod length;
mod table;
#[cfg(test)]
mod tests;

pub use causes::{earlier_refusals, lacks_memory, strays};
pub use facts::Facts;
pub use hypothesis::{Hypothesis, Standing};

/// What could explain the failure. The earliest mistake comes first: an ignored error before the
/// bad argument that it led to, a bad table before the null entry in it. The last always stands.
pub fn hypotheses(facts: &Facts) -> Vec<Hypothesis> {
    let mut found = Vec::new();
    for rule in causes::RULES {
        rule(facts, &mut found);
    }
    found
}
