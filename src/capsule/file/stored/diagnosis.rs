//! The stored form of the evidence and the finding.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::convert::{Stored, stored};
use super::explanation::{Access, CodeLoc, Explanation};
use super::hazard::Hazard;
use crate::capsule;
use crate::code::ptx;
use crate::cuda::{CuResult, Dim3};
use crate::finding::{self, Cause, NotRun};
use crate::trace::{AllocationId, Span, StackId};

stored! {
    struct Diagnosis for capsule::Diagnosis { evidence: Evidence, finding: Finding }

    struct Evidence for finding::Evidence {
        device: Option<String>,
        reproduced: bool,
        coverage: Option<(Layout, Coverage)>,
        explanation: Option<Explanation>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hazard: Option<Hazard>,
        overrun: Option<Overrun>,
        #[serde(default)]
        needs_alignment: bool,
        assertion: Option<String>,
        jit_log: Option<String>,
        trials: Vec<Trial>,
        limits: Vec<String>,
    }

    enum Layout for finding::Layout { Recorded, Guarded(side: Side), Aligned, Tight }

    enum Side for finding::Side { Before, After }

    struct Coverage for finding::Coverage {
        first: Option<FailedCheck>,
        strays: u64,
        partial: bool,
        buffers: BTreeMap<AllocationId, Usage>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        heap: Option<HeapUse>,
    }

    struct HeapUse for ptx::HeapUse {
        granted: u64,
        granted_bytes: u64,
        refused: u64,
        refused_bytes: u64,
        largest_refused: u64,
        freed: u64,
    }

    struct FailedCheck for ptx::FailedCheck {
        block: Dim3,
        thread: Dim3,
        #[serde(flatten)]
        at: CodeLoc,
        access: Option<Access>,
    }

    struct Usage for finding::Usage {
        touched: Option<Range<u64>>,
        written: bool,
        strayed: Option<Range<i64>>,
    }

    struct Overrun for finding::Overrun { buffer: AllocationId, side: Side, reach: Range<u64> }

    struct Finding for finding::Finding {
        cause: Cause,
        confidence: Confidence,
        summary: String,
        proof: String,
        argument: Option<Span>,
        host_layout: Option<Vec<Span>>,
        host_field: Option<Span>,
        blame: Option<Blame>,
        notes: Vec<String>,
        help: Option<String>,
        runner_up: Option<(Cause, String)>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        reasoning: Vec<Reason>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        trail: Vec<TrailStep>,
    }

    struct TrailStep for finding::TrailStep { text: String, stack: Option<StackId> }

    struct Reason for finding::Reason { kind: ReasonKind, text: String }

    enum ReasonKind for finding::ReasonKind { Witness, Hint, Tried, RuledOut, ToDecide }

    enum Confidence for finding::Confidence { Located, Likely, Confirmed }

    struct Blame for finding::Blame { label: String, stack: StackId }
}

#[derive(Serialize, Deserialize)]
pub struct Trial {
    what: String,
    outcome: Outcome,
    /// Only for a replay that did not run, and missing from the oldest files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    device_busy: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Outcome {
    Clean,
    Strayed(u64),
    Failed(CuResult),
    TimedOut,
    NotRun(String),
}

impl Stored for Trial {
    type Working = finding::Trial;

    fn store(trial: &finding::Trial) -> Self {
        let (outcome, device_busy) = match &trial.outcome {
            finding::Outcome::Clean => (Outcome::Clean, None),
            finding::Outcome::Strayed(count) => (Outcome::Strayed(*count), None),
            finding::Outcome::Failed(error) => (Outcome::Failed(*error), None),
            finding::Outcome::TimedOut => (Outcome::TimedOut, None),
            finding::Outcome::NotRun(NotRun { why, device_busy }) => {
                (Outcome::NotRun(why.clone()), Some(*device_busy))
            }
        };
        Self { what: trial.what.clone(), outcome, device_busy }
    }

    fn load(self) -> finding::Trial {
        let outcome = match self.outcome {
            Outcome::Clean => finding::Outcome::Clean,
            Outcome::Strayed(count) => finding::Outcome::Strayed(count),
            Outcome::Failed(error) => finding::Outcome::Failed(error),
            Outcome::TimedOut => finding::Outcome::TimedOut,
            Outcome::NotRun(why) => {
                let device_busy = self.device_busy.unwrap_or_else(|| names_a_busy_device(&why));
                finding::Outcome::NotRun(NotRun { why, device_busy })
            }
        };
        finding::Trial { what: self.what, outcome }
    }
}

/// For a file with no `device_busy`. The words are those of the release that wrote it, so they
/// stay as they are if `CuResult` is worded anew.
fn names_a_busy_device(why: &str) -> bool {
    [r#""out of memory" (2)"#, r#""CUDA-capable device(s) is/are busy or unavailable" (46)"#]
        .iter()
        .any(|error| why.ends_with(error))
}
