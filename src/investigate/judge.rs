//! Replays the repairs that the ranking depends on, and concludes from the ranking.
//!
//! Many repairs stop a fault: a stride of 0, a huge buffer. So a clean replay counts only if the
//! unrepaired one failed as the program did, and only if it also does what the repair predicted.

#[cfg(test)]
mod tests;

use std::sync::Mutex;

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
    /// The launch as it was recorded, if it can be replayed in PTX with checks. Only there does
    /// every loop watch the clock, and a changed argument could make a kernel run without end.
    fn replayable(&self) -> Option<&Capsule>;

    /// Replays each with a check before each access, and gives the results in the same order.
    /// With `brief`, a kernel is stopped after a moment.
    fn replay(&self, runs: &[&RepairRun], layout: Layout, brief: bool) -> Vec<Replayed>;

    /// Notes on why the replayed code or launch may not be the one that failed.
    fn caveats(&self) -> Vec<String>;
}

/// A launch with a repair made.
pub struct RepairRun {
    pub capsule: Capsule,
    /// For whoever waits while it runs.
    pub announcement: String,
}

/// The repairs that have been replayed, so that deciding again repeats none.
#[derive(Default)]
pub struct Repairs(Mutex<Vec<Remembered>>);

struct Remembered {
    edits: Vec<Edit>,
    brief: bool,
    replayed: Replayed,
}

impl Repairs {
    fn recall(&self, edits: &[Edit], brief: bool) -> Option<Replayed> {
        let answers = |it: &&Remembered| {
            it.edits == edits && (brief || !it.brief || it.replayed.outcome != Outcome::TimedOut)
        };
        self.0.lock().unwrap().iter().find(answers).map(|it| it.replayed.clone())
    }

    fn remember(&self, edits: &[Edit], brief: bool, replayed: Replayed) {
        self.0.lock().unwrap().push(Remembered { edits: edits.to_vec(), brief, replayed });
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
    while let Some((next, brief)) = trials.next() {
        trials.run(&next, brief);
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
    brief: bool,
    outcome: Outcome,
}

impl Trials<'_> {
    /// The candidates whose repairs are to be replayed next, and whether only briefly.
    fn next(&self) -> Option<(Vec<usize>, bool)> {
        self.runner.replayable().filter(|_| self.facts.case.symptom.ran())?;
        let ranking = rank(&self.candidates)?;
        let best = ranking.best;
        // What comes after a mistake that stands cannot outrank it, whatever its repair does.
        let is_settled = !matches!(best.verdict, Verdict::Refuted(_));
        let in_reach = |it: &Candidate| it.stage() <= best.stage() || !is_settled;
        let last_try = |n: usize| self.tried.iter().rfind(|tried| tried.candidate == n);
        let select = |wanted: &dyn Fn(usize, &Candidate, &Repair) -> bool| {
            let all = self.candidates.iter().enumerate();
            let chosen = all.filter(|(n, it)| {
                in_reach(it)
                    && it.hypothesis.repair.as_ref().is_some_and(|repair| wanted(*n, it, repair))
            });
            Some(Vec::from_iter(chosen.map(|(n, _)| n))).filter(|chosen| !chosen.is_empty())
        };
        let is_conjecture = |it: &Candidate| it.hypothesis.standing == Standing::Conjecture;
        let is = |it: &Candidate, other: &Candidate| std::ptr::eq(it, other);

        let conjectures = select(&|n, it, _| last_try(n).is_none() && is_conjecture(it));
        let leader = || select(&|n, it, _| last_try(n).is_none() && is(it, best));
        // A larger buffer always runs clean, and may take much memory to show it.
        let rivals = || {
            select(&|n, it, repair| {
                let mut shown = ranking.rival.iter().chain(&ranking.ruled_out);
                last_try(n).is_none()
                    && shown.any(|other| is(it, other))
                    && !matches!(repair.kind, RepairKind::Resize { .. })
            })
        };
        let slow = || {
            (ranking.confidence != Confidence::Confirmed && self.facts.is_the_failure())
                .then_some(())?;
            select(&|n, it, _| {
                last_try(n).is_some_and(|tried| tried.brief && tried.outcome == Outcome::TimedOut)
                    && (it.stage() < best.stage() || it.weight() >= best.weight())
            })
        };
        conjectures
            .map(|next| (next, true))
            .or_else(|| Some((leader()?, false)))
            .or_else(|| Some((rivals()?, true)))
            .or_else(|| Some((slow()?, false)))
    }

    /// Gives each of these candidates a verdict. What is not remembered is replayed together.
    fn run(&mut self, chosen: &[usize], brief: bool) {
        let recorded = self.runner.replayable().expect("`next` has seen that it is");
        let prepare = |&n: &usize| {
            let repair = self.candidates[n].hypothesis.repair.clone()?;
            let capsule = recorded.edited(&repair.edits);
            let announcement = wording::announcement(self.facts, &repair.kind);
            Some((n, repair, RepairRun { capsule, announcement }))
        };
        let prepared = Vec::from_iter(chosen.iter().filter_map(prepare));
        let mut new: Vec<(&Repair, &RepairRun)> = Vec::new();
        for (_, repair, run) in &prepared {
            let is_queued = new.iter().any(|(other, _)| other.edits == repair.edits);
            if !is_queued && self.repairs.recall(&repair.edits, brief).is_none() {
                new.push((repair, run));
            }
        }
        let runs = Vec::from_iter(new.iter().map(|(_, run)| *run));
        for ((repair, _), replayed) in new.iter().zip(self.runner.replay(&runs, self.layout, brief))
        {
            self.repairs.remember(&repair.edits, brief, replayed);
        }
        for (candidate, repair, run) in prepared {
            let replayed = self.repairs.recall(&repair.edits, brief).expect("it was just replayed");
            self.candidates[candidate].verdict =
                self.verdict(repair.prediction, run.capsule.case, &replayed);
            self.tried.push(Tried { candidate, brief, outcome: replayed.outcome });
        }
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
        for Tried { candidate, outcome, .. } in &self.tried {
            let Some(repair) = &self.candidates[*candidate].hypothesis.repair else { continue };
            let trial = wording::trial(self.facts, self.layout, &repair.kind, outcome.clone());
            trials.retain(|earlier| earlier.what != trial.what);
            trials.push(trial);
        }
        trials
    }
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
