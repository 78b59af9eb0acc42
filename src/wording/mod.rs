//! Puts a diagnosis into words. No other code words a finding.
//!
//! Every buffer, argument and place in a sentence is named by `Names`.

mod arguments;
mod assertions;
mod bounds;
mod calls;
mod cells;
mod changes;
pub mod children;
mod clues;
mod contents;
mod faults;
mod heap;
mod indexing;
mod library;
mod names;
mod pointers;
mod reasoning;
mod repair;
pub mod silent;
mod sizes;
mod surfaces;
mod tensor_maps;
#[cfg(test)]
mod tests;
mod text;
mod trail;
pub mod upstream;

pub use calls::earlier_refusals;
pub use changes::{Comparison, Difference, comparison};
use names::Names;
pub use repair::{announcement, original_trial, placement, trial};
use text::Text;

use crate::diagnose::mistake::Mistake;
use crate::diagnose::{CallRole, Conclusion, Doubt, Facts, Verdict};
use crate::finding::{Blame, Confidence, Finding};

pub fn finding(facts: &Facts, conclusion: &Conclusion) -> Finding {
    let Conclusion { ranking, confidence, doubt: reason } = conclusion;
    let (names, hypothesis) = (&Names::new(facts), &ranking.best.hypothesis);
    let Text { mut summary, evidence, mut notes, mut help, .. } = text(facts, &hypothesis.mistake);
    notes.extend(reason.map(|reason| doubt(names, reason)));
    if *confidence == Confidence::Likely {
        summary = format!("probably, {summary}");
        help = help.map(|help| format!("if so, {help}"));
    }
    let proof = match (&hypothesis.repair, &ranking.best.verdict) {
        (Some(repair), Verdict::Proven(proof)) => repair::proof(names, &repair.kind, proof),
        _ => evidence,
    };
    let rival = ranking.rival.map(|rival| &rival.hypothesis.mistake);
    Finding {
        cause: hypothesis.cause(),
        confidence: *confidence,
        summary,
        proof,
        argument: hypothesis.argument_span(),
        host_layout: hypothesis.host_layout.clone(),
        host_field: None,
        blame: hypothesis.blame.map(|(role, stack)| Blame { label: label(role).into(), stack }),
        notes,
        help,
        runner_up: rival.map(|rival| (rival.cause(), text(facts, rival).summary)),
        reasoning: reasoning::reasons(names, ranking, |mistake| text(facts, mistake)),
        trail: hypothesis.trail.iter().flat_map(|it| trail::steps(names, it)).collect(),
    }
}

/// Where a damaged capsule lacks what the mistake refers to, this gives only the cause's name.
fn text(facts: &Facts, mistake: &Mistake) -> Text {
    let names = &Names::new(facts);
    let text = match mistake {
        Mistake::ArgumentMismatch(it) => Some(arguments::mismatch(names, it)),
        Mistake::ArgumentSize(it) => Some(arguments::size(names, it)),
        Mistake::BadCoordinate(it) => {
            let access = facts.fault().and_then(|fault| fault.surface());
            access.and_then(|access| surfaces::bad_coordinate(names, access, *it))
        }
        Mistake::BadIndex(it) => Some(indexing::bad_index(names, facts.evidence, it)),
        Mistake::BadOperand(it) => {
            let call = facts.case.launch().and_then(|launch| launch.library.as_ref());
            call.map(|call| library::bad_operand(names, call, it))
        }
        Mistake::BadPointerTable(it) => Some(pointers::bad_table(names, it)),
        Mistake::BadTensorMap(it) => tensor_maps::bad_tensor_map(names, facts.case, it),
        Mistake::BlockReuse(it) => Some(pointers::block_reuse(names, it)),
        Mistake::DeviceAssert(it) => Some(assertions::device_assert(names, facts.evidence, it)),
        Mistake::DeviceHeapExhausted(it) => Some(heap::exhausted(facts.case, it)),
        Mistake::EarlyFree(it) => Some(pointers::early_free(names, it)),
        Mistake::ElementType(it) => Some(contents::element_type(names, it)),
        Mistake::FailedCall(it) => Some(calls::failed_call(names, it)),
        Mistake::GuardAlignment(_) => Some(faults::guard_alignment()),
        Mistake::HostDereference(it) => Some(calls::host_dereference(names, it)),
        Mistake::HostPointer(it) => Some(pointers::host_pointer(names, it)),
        Mistake::IgnoredError(it) => calls::ignored_error(names, facts.evidence, it),
        Mistake::IndexOverflow(it) => Some(indexing::overflow(names, it)),
        Mistake::LaunchConfig(it) => calls::launch_config(names, *it),
        Mistake::MisalignedArgument(it) => Some(arguments::misaligned(names, it)),
        Mistake::MisalignedPointer(it) => Some(pointers::misaligned(names, it)),
        Mistake::MissingBoundsCheck(it) => Some(bounds::missing_bounds_check(names, it)),
        Mistake::NonFiniteValue(it) => {
            Some(assertions::non_finite_value(names, facts.evidence, it))
        }
        Mistake::NullPointer(it) => Some(pointers::null(names, it)),
        Mistake::OutOfBounds(it) => Some(faults::out_of_bounds(names, it)),
        Mistake::OversizedStride(it) => Some(sizes::oversized_stride(names, it)),
        Mistake::SharedMemoryOverrun(it) => Some(indexing::shared_memory_overrun(names, it)),
        Mistake::Silent(it) => silent::text(names, facts.case, it),
        Mistake::StackOverflow(it) => Some(faults::stack_overflow(names, it)),
        Mistake::StaleTransfer(it) => Some(pointers::stale_transfer(names, it)),
        Mistake::StreamRace(it) => Some(calls::stream_race(names, it)),
        Mistake::UndersizedAllocation(it) => Some(sizes::undersized(names, it)),
        Mistake::Unexplained(it) => Some(faults::unexplained(names, it)),
        Mistake::UninitializedMemory(it) => Some(contents::uninitialized(names, it)),
        Mistake::UseAfterFree(it) => Some(pointers::use_after_free(names, it)),
        Mistake::WrongDevice(it) => Some(pointers::wrong_device(names, it)),
    };
    text.unwrap_or_else(|| Text::new(mistake.cause().name()))
}

fn label(role: CallRole) -> &'static str {
    match role {
        CallRole::Allocated => "allocated here",
        CallRole::Freed => "freed here",
        CallRole::Failed => "this call failed",
        CallRole::Wrote => "written here",
        CallRole::WroteLast => "last written here",
        CallRole::WroteData => "that data is written here",
        CallRole::WroteTable => "the table is written here",
        CallRole::WroteFromOtherStream => "written from here",
        CallRole::UsedFromOtherStream => "the other stream's work is queued here",
        CallRole::MadeNonFinite => "the first value that is not finite is made here",
        CallRole::Encoded => "the map is encoded here",
        CallRole::Copied => "copied here",
        CallRole::FilledHeap => "the heap is filled from here",
        CallRole::CopiedToDevice => "its device copy is made here",
    }
}

fn doubt(names: &Names, doubt: Doubt) -> String {
    match doubt {
        Doubt::RepairRefuted => {
            "repairing this alone did not make the launch run as predicted".into()
        }
        Doubt::WrittenByLaunch(id) => {
            format!("the failure depends on {}, which this launch also writes", names.buffer(id))
        }
        Doubt::Damaged(id) => format!(
            "an earlier overrun may have damaged {}: `--guard` would catch it",
            names.buffer(id)
        ),
        Doubt::Rebuilt(id) => format!(
            "{} was rebuilt from copies, and an earlier launch could have written it",
            names.buffer(id)
        ),
        Doubt::NotReproduced => "the replay did not end in the program's own error".into(),
        Doubt::MayNotHaveRun => {
            "the kernel is in a conditional node's body, and whether that ran is not on record"
                .into()
        }
        Doubt::OpaqueCalls => format!(
            "what {} did may have changed memory or the order of work, and is not on record",
            names.opaque_calls().join(" and ")
        ),
    }
}
