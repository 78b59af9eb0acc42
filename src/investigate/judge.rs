//! Replays the repairs that the ranking depends on, and concludes from the ranking.
//!
//! Many repairs stop a fault: a stride of 0, a huge buffer. So a clean replay counts only if the
//! unrepaired one failed as the program did, and only if it also does what the repair predicted.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::sync::Mutex;

use super::route::Route;
use crate::capsule::{Capsule, Case};
use crate::diagnose::{
    Candidate, Conclusion, Facts, Hypothesis, RepairProof, Standing, Verdict, rank,
};
use crate::finding::{
    Confidence, Coverage, Edit, Finding, Layout, Outcome, Prediction, Repair, RepairKind, Side,
    Trial, Usage,
};
use crate::replay::Replayed;
use crate::trace::AllocationId;
use crate::wording;

/// What the judge needs in order to try repairs.
pub trait RepairRunner {
    /// The launch as it was recorded, if it has code to try repairs on.
    fn replayable(&self) -> Option<&Capsule>;

    /// `None` if the repair cannot be tried: a changed argument could make a kernel run without end.
    fn route(&self, repair: &Repair) -> Option<Route>;

    /// Replays a repaired launch with a check before each access. `announcement` is for whoever
    /// waits meanwhile. With `brief`, the kernel is stopped after a moment.
    fn replay(
        &self,
        repaired: &Capsule,
        announcement: &str,
        layout: Layout,
        brief: bool,
    ) -> Replayed;

    /// Replays a repaired launch as the program's own machine code.
    fn replay_original(&self, repaired: &Capsule, announcement: &str, layout: Layout) -> Replayed;

    /// Notes on why the replayed code or launch may not be the one that failed.
    fn caveats(&self) -> Vec<String>;
}

/// The repairs that have been replayed, so that deciding again repeats none.
#[derive(Default)]
pub struct Repairs(Mutex<Vec<Remembered>>);

#[derive(Clone, Copy, PartialEq)]
enum Run {
    Checked { brief: bool },
    Original(Layout),
}

const BRIEFLY: Run = Run::Checked { brief: true };
const IN_FULL: Run = Run::Checked { brief: false };

struct Remembered {
    edits: Vec<Edit>,
    run: Run,
    replayed: Replayed,
}

impl Repairs {
    fn recall(&self, edits: &[Edit], run: Run) -> Option<Replayed> {
        let answers = |it: &&Remembered| {
            it.edits == edits
                && match (run, it.run) {
                    (BRIEFLY, IN_FULL) => true,
                    (IN_FULL, BRIEFLY) => it.replayed.outcome != Outcome::TimedOut,
                    _ => run == it.run,
                }
        };
        self.0.lock().unwrap().iter().find(answers).map(|it| it.replayed.clone())
    }

    fn remember(&self, edits: &[Edit], run: Run, replayed: Replayed) {
        self.0.lock().unwrap().push(Remembered { edits: edits.to_vec(), run, replayed });
    }
}

/// A wrong conjecture, such as a size swapped with a loop's count, can run for very long. So each
/// gets only a moment, and the full time only if it could then change the finding.
pub fn decide(
    runner: &dyn RepairRunner,
    repairs: &Repairs,
    facts: &Facts,
    hypotheses: &[Hypothesis],
) -> (Finding, Vec<Trial>) {
    let before = facts.evidence.coverage.as_ref();
    let layout = before.map_or(Layout::Guarded(Side::After), |(layout, _)| *layout);
    let mut trials = Trials {
        runner,
        repairs,
        facts,
        layout,
        candidates: hypotheses.iter().cloned().map(Candidate::untested).collect(),
        tried: Vec::new(),
    };
    while let Some((next, run)) = trials.next().or_else(|| trials.unconfirmed_winner()) {
        trials.run(next, run);
    }
    let ranking = rank(&trials.candidates).expect("one hypothesis needs no repair");
    let mut conclusion = Conclusion::new(facts, ranking);
    let caveats = runner.caveats();
    if !caveats.is_empty() {
        conclusion.confidence = conclusion.confidence.min(Confidence::Likely);
    }
    let mut finding = wording::finding(facts, &conclusion);
    finding.notes.extend(caveats);
    (finding, trials.worded())
}

struct Trials<'a> {
    runner: &'a dyn RepairRunner,
    repairs: &'a Repairs,
    facts: &'a Facts<'a>,
    /// That of the unrepaired replay.
    layout: Layout,
    candidates: Vec<Candidate>,
    tried: Vec<Tried>,
}

struct Tried {
    candidate: usize,
    run: Run,
    outcome: Outcome,
}

/// Says of a candidate and its number whether its repair is to be replayed.
type Wanted<'a> = &'a dyn Fn(usize, &Candidate) -> bool;

impl Trials<'_> {
    /// The candidate whose repair is to be replayed next, and how.
    fn next(&self) -> Option<(usize, Run)> {
        self.runner.replayable().filter(|_| self.facts.case.symptom.ran())?;
        let ranking = rank(&self.candidates)?;
        let last_try = |n: usize| self.tried.iter().rfind(|tried| tried.candidate == n);
        let mut all = Vec::from_iter(self.candidates.iter().enumerate());
        all.retain(|(_, it)| it.hypothesis.repair.is_some());
        all.sort_by_key(|(_, it)| (it.stage(), Reverse(it.weight())));
        let first = |wanted: Wanted, brief| {
            all.iter().filter(|(n, it)| wanted(*n, it)).find_map(|(n, it)| {
                match self.route(it)? {
                    Route::Checked | Route::Lifted => Some((*n, Run::Checked { brief })),
                    Route::Original(layout) => Some((*n, Run::Original(layout))),
                }
            })
        };
        let is_conjecture = |it: &Candidate| it.hypothesis.standing == Standing::Conjecture;
        let is_new = |n| last_try(n).is_none();
        let was_hurried = |n| {
            last_try(n)
                .is_some_and(|tried| tried.run == BRIEFLY && tried.outcome == Outcome::TimedOut)
                && self.facts.is_the_failure()
        };
        // A larger buffer always runs clean, and may take much memory to show it.
        let is_resize = |it: &Candidate| {
            it.hypothesis
                .repair
                .as_ref()
                .is_some_and(|it| matches!(it.kind, RepairKind::Resize { .. }))
        };
        let is_reported = |it: &Candidate| {
            ranking.rival.iter().chain(&ranking.ruled_out).any(|other| std::ptr::eq(it, *other))
        };

        let would_lead = |it: &Candidate| is_conjecture(it) && ranking.would_lose_to(it);
        let would_stand = |it: &Candidate| is_conjecture(it) && ranking.would_admit(it);
        let steps: [(Wanted, bool); 6] = [
            (&|n, it| is_new(n) && would_lead(it), true),
            (&|n, it| was_hurried(n) && would_lead(it), false),
            (&|n, it| (is_new(n) || was_hurried(n)) && std::ptr::eq(it, ranking.best), false),
            (&|n, it| is_new(n) && would_stand(it), true),
            (&|n, it| was_hurried(n) && would_stand(it) && ranking.rival.is_none(), false),
            // These decide nothing, but the report can then say what they do.
            (&|n, it| is_new(n) && is_reported(it) && !is_conjecture(it) && !is_resize(it), true),
        ];
        steps.into_iter().find_map(|(wanted, brief)| first(wanted, brief))
    }

    fn route(&self, candidate: &Candidate) -> Option<Route> {
        self.runner.route(candidate.hypothesis.repair.as_ref()?)
    }

    /// The best candidate, if only lifted code has proven its repair.
    fn unconfirmed_winner(&self) -> Option<(usize, Run)> {
        let best = rank(&self.candidates)?.best;
        let n = self.candidates.iter().position(|it| std::ptr::eq(it, best))?;
        let run = Run::Original(self.layout);
        let is_due = matches!(best.verdict, Verdict::Proven(_))
            && self.route(best)? == Route::Lifted
            && !self.tried.iter().any(|tried| (tried.candidate, tried.run) == (n, run));
        is_due.then_some((n, run))
    }

    /// Gives a candidate its verdict, from a replay that is remembered or else from a new one.
    fn run(&mut self, candidate: usize, run: Run) {
        let (Some(recorded), Some(repair)) =
            (self.runner.replayable(), &self.candidates[candidate].hypothesis.repair)
        else {
            unreachable!("`next` gives only what can be replayed")
        };
        let capsule = recorded.edited(&repair.edits);
        let replayed = self.repairs.recall(&repair.edits, run).unwrap_or_else(|| {
            let announcement = wording::announcement(self.facts, &repair.kind);
            let replayed = match run {
                Run::Checked { brief } => {
                    self.runner.replay(&capsule, &announcement, self.layout, brief)
                }
                Run::Original(layout) => {
                    self.runner.replay_original(&capsule, &announcement, layout)
                }
            };
            self.repairs.remember(&repair.edits, run, replayed.clone());
            replayed
        });
        let verdict = match (run, &replayed.outcome) {
            // A moment is too little to refute what stands without its repair.
            (BRIEFLY, Outcome::TimedOut) => Verdict::Untested,
            (Run::Original(layout), Outcome::Clean) => match &self.candidates[candidate].verdict {
                proven @ Verdict::Proven(_) => proven.clone(),
                _ if needs_coverage(repair) => Verdict::Untested,
                _ => Verdict::Proven(proof(layout, capsule.case, &Coverage::default())),
            },
            _ => self.verdict(repair.prediction, capsule.case, &replayed),
        };
        self.candidates[candidate].verdict = verdict;
        self.tried.push(Tried { candidate, run, outcome: replayed.outcome });
    }

    fn verdict(&self, prediction: Prediction, repaired: Case, replayed: &Replayed) -> Verdict {
        let before = self.facts.evidence.coverage.as_ref().map(|(_, before)| before);
        match (&replayed.outcome, &replayed.coverage) {
            (Outcome::NotRun(_), _) => Verdict::Untested,
            (Outcome::Clean, Some(after)) if holds(prediction, &repaired, before, after) => {
                Verdict::Proven(proof(self.layout, repaired, after))
            }
            (outcome, _) => Verdict::Refuted(outcome.clone()),
        }
    }

    /// Each repair once, with how its last replay ended.
    fn worded(&self) -> Vec<Trial> {
        let mut trials: Vec<Trial> = Vec::new();
        for Tried { candidate, run, outcome } in &self.tried {
            let Some(repair) = &self.candidates[*candidate].hypothesis.repair else { continue };
            let trial = match *run {
                Run::Checked { .. } => {
                    wording::trial(self.facts, self.layout, &repair.kind, outcome.clone())
                }
                Run::Original(layout) => {
                    wording::original_trial(self.facts, layout, &repair.kind, outcome.clone())
                }
            };
            trials.retain(|earlier| earlier.what != trial.what);
            trials.push(trial);
        }
        trials
    }
}

/// Whether a clean run alone is too little to prove it. A buffer's new size is its own prediction.
fn needs_coverage(repair: &Repair) -> bool {
    repair.prediction != Prediction::Clean && !matches!(repair.kind, RepairKind::Resize { .. })
}

/// How many bytes at a buffer's end a launch leaves untouched.
fn slack(case: &Case, coverage: &Coverage, buffer: AllocationId) -> Option<u64> {
    case.buffer(buffer)?.size.checked_sub(coverage.buffers.get(&buffer)?.touched.as_ref()?.end)
}

fn holds(prediction: Prediction, case: &Case, before: Option<&Coverage>, after: &Coverage) -> bool {
    let Prediction::Fills { buffer, slack: allowed } = prediction else { return true };
    // Each other buffer is used as far as before: to its last byte, or else to about its last row.
    let is_kept = |(id, usage): (&AllocationId, &Usage)| {
        let (size, spare) = (case.buffer(*id)?.size, slack(case, before?, *id)?);
        let allowed = if spare == 0 { 0 } else { size / 4 };
        (*id != buffer && usage.strayed.is_none() && spare <= size / 16)
            .then(|| slack(case, after, *id).is_some_and(|slack| slack <= allowed))
    };
    let mut others = before.into_iter().flat_map(|before| &before.buffers).filter_map(is_kept);
    slack(case, after, buffer).is_some_and(|slack| slack <= allowed) && others.all(|kept| kept)
}

fn proof(layout: Layout, repaired: Case, coverage: &Coverage) -> RepairProof {
    let used = coverage
        .buffers
        .iter()
        .filter_map(|(id, usage)| Some((repaired.buffer(*id)?, usage.touched.as_ref()?)));
    let used: Vec<_> = used.filter(|(buffer, _)| buffer.variable().is_none()).collect();
    let exact = used.iter().filter(|(buffer, touched)| **touched == (0..buffer.size));
    let (touched, covered) = (used.len(), exact.map(|(buffer, _)| buffer.id).collect());
    RepairProof { layout, repaired: Box::new(repaired), touched, covered }
}
