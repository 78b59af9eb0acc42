//! Replays each hypothesis's repair, and decides which hypothesis is the finding.
//!
//! Many repairs stop a fault: a stride of 0, a huge buffer. So a clean replay counts only if the
//! unrepaired one failed as the program did, and only if it also does what the repair predicted.

#[cfg(test)]
mod tests;

use std::sync::Mutex;

use crate::capsule::{Capsule, Case};
use crate::diagnose::{Conclusion, Doubt, Facts, Hypothesis, RepairProof, Rival, Standing};
use crate::finding::{
    Confidence, Coverage, Edit, Finding, Layout, Outcome, Prediction, Repair, Side, Trial,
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

    /// A note that says so, if the PTX that is replayed is not what the program ran.
    fn substitute_ptx(&self) -> Option<String>;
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

enum Verdict {
    /// The repair did as predicted.
    Proven(RepairProof),
    Refuted,
    Untested,
}

/// Each repair that was replayed, and how that ended.
type Tried<'h> = Vec<(&'h Repair, Outcome)>;

/// A wrong conjecture, such as a size swapped with a loop's count, can run for very long. So each
/// gets only a moment, and the full time only if nothing else is confirmed.
pub fn decide(
    runner: &dyn RepairRunner,
    repairs: &Repairs,
    facts: &Facts,
    hypotheses: &[Hypothesis],
) -> (Finding, Vec<Trial>) {
    let before = facts.evidence.coverage.as_ref();
    let layout = before.map_or(Layout::Guarded(Side::After), |(layout, _)| *layout);
    let judge = Judge { runner, repairs, facts, layout };
    let (conclusion, tried) = match judge.weigh(hypotheses, true) {
        (conclusion, tried)
            if conclusion.confidence != Confidence::Confirmed
                && facts.is_the_failure()
                && tried.iter().any(|(_, outcome)| *outcome == Outcome::TimedOut) =>
        {
            judge.weigh(hypotheses, false)
        }
        decided => decided,
    };
    let mut finding = wording::finding(facts, &conclusion);
    if let Some(note) = runner.substitute_ptx().filter(|_| facts.case.symptom.ran()) {
        finding.confidence = finding.confidence.min(Confidence::Likely);
        finding.notes.push(note);
    }
    let trials = tried
        .into_iter()
        .map(|(repair, outcome)| wording::trial(facts, layout, &repair.kind, outcome));
    (finding, trials.collect())
}

struct Judge<'a> {
    runner: &'a dyn RepairRunner,
    repairs: &'a Repairs,
    facts: &'a Facts<'a>,
    /// That of the unrepaired replay.
    layout: Layout,
}

impl Judge<'_> {
    fn weigh<'h>(&self, hypotheses: &'h [Hypothesis], hurried: bool) -> (Conclusion, Tried<'h>) {
        let (mut tried, mut fallback) = (Vec::new(), None);
        // Conjectures that follow each other are tried together, so that two that hold are seen.
        for group in
            hypotheses.chunk_by(|a, b| [a.standing, b.standing] == [Standing::Conjecture; 2])
        {
            let brief = hurried && group[0].standing == Standing::Conjecture;
            let mut survivors = Vec::new();
            for (hypothesis, verdict) in group.iter().zip(self.test(group, brief, &mut tried)) {
                match (hypothesis.standing, &verdict) {
                    (Standing::Conjecture, Verdict::Refuted | Verdict::Untested) => {}
                    (Standing::Fits, Verdict::Refuted) => _ = fallback.get_or_insert(hypothesis),
                    _ => survivors.push((hypothesis.clone(), verdict)),
                }
            }
            let mut survivors = survivors.into_iter();
            let Some((mut best, verdict)) = survivors.next() else { continue };
            // A cause that fits but was not proven still says more than a place alone.
            if let Some(fits) =
                fallback.filter(|_| best.highest_confidence() == Confidence::Located)
            {
                return (conclude(self.facts, fits.clone(), Verdict::Refuted), tried);
            }
            if let Some((rival, _)) = survivors.find(|(rival, _)| rival.cause() != best.cause()) {
                best = best.with_rival(Rival::Mistake(Box::new(rival.mistake)));
            }
            return (conclude(self.facts, best, verdict), tried);
        }
        unreachable!("the last hypothesis has no repair to refute")
    }

    /// A verdict for each hypothesis. The repairs that are not remembered are replayed together.
    fn test<'h>(
        &self,
        group: &'h [Hypothesis],
        brief: bool,
        tried: &mut Tried<'h>,
    ) -> Vec<Verdict> {
        let recorded = self.runner.replayable().filter(|_| self.facts.case.symptom.ran());
        let prepare = |hypothesis: &'h Hypothesis| {
            let repair = hypothesis.repair.as_ref()?;
            let capsule = recorded?.edited(&repair.edits);
            let announcement = wording::announcement(self.facts, &repair.kind);
            Some((repair, RepairRun { capsule, announcement }))
        };
        let prepared: Vec<_> = group.iter().map(prepare).collect();
        let (new, runs): (Vec<_>, Vec<_>) = prepared
            .iter()
            .flatten()
            .filter(|(repair, _)| self.repairs.recall(&repair.edits, brief).is_none())
            .map(|(repair, run)| (*repair, run))
            .unzip();
        for (repair, replayed) in new.iter().zip(self.runner.replay(&runs, self.layout, brief)) {
            self.repairs.remember(&repair.edits, brief, replayed);
        }
        let mut verdict = |(repair, run): (&'h Repair, RepairRun)| {
            let replayed = self.repairs.recall(&repair.edits, brief)?;
            let verdict = self.verdict(repair.prediction, run.capsule.case, &replayed);
            tried.push((repair, replayed.outcome));
            Some(verdict)
        };
        prepared
            .into_iter()
            .map(|it| it.and_then(&mut verdict).unwrap_or(Verdict::Untested))
            .collect()
    }

    fn verdict(&self, prediction: Prediction, repaired: Case, replayed: &Replayed) -> Verdict {
        let before = self.facts.evidence.coverage.as_ref().map(|(_, before)| before);
        match (&replayed.outcome, &replayed.coverage) {
            (Outcome::NotRun(_), _) => Verdict::Untested,
            (Outcome::Clean, Some(after)) if holds(prediction, &repaired, before, after) => {
                Verdict::Proven(proof(self.layout, repaired, after))
            }
            _ => Verdict::Refuted,
        }
    }
}

fn conclude(facts: &Facts, hypothesis: Hypothesis, verdict: Verdict) -> Conclusion {
    let is_refuted = matches!(verdict, Verdict::Refuted);
    let proof = if let Verdict::Proven(proof) = verdict { Some(proof) } else { None };
    let is_shown = proof.is_some() || hypothesis.standing == Standing::Seen;
    let doubt =
        if is_shown { replay_doubt(facts) } else { is_refuted.then_some(Doubt::RepairRefuted) };
    let earned =
        if is_shown && doubt.is_none() { Confidence::Confirmed } else { Confidence::Likely };
    let confidence = hypothesis.highest_confidence().min(earned);
    Conclusion { hypothesis, confidence, proof, doubts: Vec::from_iter(doubt) }
}

/// Why what a replay shows may not be what happened in the program.
fn replay_doubt(facts: &Facts) -> Option<Doubt> {
    let has_opaque_calls = facts.case.symptom.ran() && !facts.case.opaque_calls.is_empty();
    facts
        .memory_doubt()
        .or((!facts.is_the_failure()).then_some(Doubt::NotReproduced))
        .or(has_opaque_calls.then_some(Doubt::OpaqueCalls))
}

/// How many bytes at a buffer's end a launch leaves untouched.
fn slack(case: &Case, coverage: &Coverage, buffer: AllocationId) -> Option<u64> {
    case.buffer(buffer)?.size.checked_sub(coverage.buffers.get(&buffer)?.touched.as_ref()?.end)
}

fn holds(prediction: Prediction, case: &Case, before: Option<&Coverage>, after: &Coverage) -> bool {
    let Prediction::Fills { buffer, slack: allowed } = prediction else { return true };
    let fitted = before.into_iter().flat_map(|before| {
        let clean = before.buffers.iter().filter(|(_, usage)| usage.strayed.is_none());
        clean.map(|(id, _)| *id).filter(|&id| id != buffer && slack(case, before, id) == Some(0))
    });
    let mut promises = fitted.map(|id| (id, 0)).chain([(buffer, allowed)]);
    promises.all(|(id, allowed)| slack(case, after, id).is_some_and(|slack| slack <= allowed))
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
