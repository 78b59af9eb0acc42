//! From evidence to ranked hypotheses, with no I/O.
//!
//! Each cause has a rule in `causes`, which gives a typed `mistake` and no sentence. Every rule sees
//! the same `Facts`, and none knows of another. A rule lists the `Clue`s that its hypothesis
//! explains, and `rank` alone chooses between them.
//!
//! What the program calls its kernels, arguments and buffers decides nothing. The only names that
//! count are the toolkit's: Thrust's and CUB's kernels, a device `malloc`, the driver's calls.

pub mod address;
mod candidate;
mod causes;
mod clue;
mod conclusion;
mod count;
mod dispatch;
mod doubt;
mod earlier;
mod elements;
mod extent;
mod facts;
mod hypothesis;
mod index;
mod input;
mod length;
pub mod mistake;
pub mod operand;
mod placement;
mod provenance;
mod rank;
mod rejected;
mod size_clues;
mod stage;
mod table;
#[cfg(test)]
mod tests;
mod trail;

pub use candidate::{Candidate, RepairProof, Verdict};
pub use causes::{lacks_memory, strays};
pub use clue::Clue;
pub use conclusion::Conclusion;
pub use doubt::Doubt;
pub use facts::{Cell, Facts, LateWrite};
pub use hypothesis::{CallRole, Hypothesis, Standing};
pub use rank::{Ranking, rank};
pub use stage::Stage;

/// All that could explain the failure, in no order. One of them always stands.
pub fn hypotheses(facts: &Facts) -> Vec<Hypothesis> {
    let offered = |rule: &causes::Rule| {
        let mut own = Vec::new();
        rule(facts, &mut own);
        own
    };
    causes::RULES.iter().flat_map(offered).collect()
}
