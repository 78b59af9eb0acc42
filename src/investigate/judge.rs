//! Replays each hypothesis's repair, and decides which hypothesis is the finding.
//!
//! Many repairs stop a fault: a stride of 0, a huge buffer. So a clean replay counts only if the
//! unrepaired one failed as the program did, and only if it also does what the repair predicted.

use std::sync::Mutex;

use super::{Inquiry, describe, side_by_side};
use crate::capsule::Capsule;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{
    Confidence, Coverage, Edit, Finding, Layout, Outcome, Prediction, Repair, Side, Trial,
};
use crate::replay::{Experiment, Replayed};
use crate::trace::AllocationId;

enum Verdict {
    /// The repair did as predicted, in these words.
    Proven(String),
    Refuted,
    Untested,
}

/// The repairs that have been replayed, each with whether it was given only a moment.
#[derive(Default)]
pub struct Repairs(Mutex<Vec<(Vec<Edit>, bool, Replayed)>>);

impl Repairs {
    fn recall(&self, edits: &[Edit], brief: bool) -> Option<Replayed> {
        let tried = self.0.lock().unwrap();
        let answers = |(same, was_brief, replayed): &&(Vec<Edit>, bool, Replayed)| {
            same == edits && (brief || !was_brief || replayed.outcome != Outcome::TimedOut)
        };
        tried.iter().find(answers).map(|(.., replayed)| replayed.clone())
    }
}

/// A wrong conjecture, such as a size swapped with a loop's count, can run for very long. So each
/// gets only a moment, and the full time only if nothing else is confirmed.
pub fn decide(inquiry: &Inquiry, facts: &Facts, all: &[Hypothesis]) -> (Finding, Vec<Trial>) {
    let (mut finding, trials) = match weigh(inquiry, facts, all, true) {
        (finding, trials)
            if finding.confidence != Confidence::Confirmed
                && facts.is_the_failure()
                && trials.iter().any(|trial| trial.outcome == Outcome::TimedOut) =>
        {
            weigh(inquiry, facts, all, false)
        }
        decided => decided,
    };
    if let Some(stand_in) = inquiry.stand_in().filter(|_| facts.case.symptom.ran()) {
        finding.confidence = finding.confidence.min(Confidence::Likely);
        finding.notes.push(stand_in);
    }
    (finding, trials)
}

fn weigh(
    inquiry: &Inquiry,
    facts: &Facts,
    hypotheses: &[Hypothesis],
    hurried: bool,
) -> (Finding, Vec<Trial>) {
    let (mut trials, mut fallback) = (Vec::new(), None);
    // Conjectures that follow each other are tried together, so that two that both hold are seen.
    for group in hypotheses.chunk_by(|a, b| [a.standing, b.standing] == [Standing::Conjecture; 2]) {
        let brief = hurried && group[0].standing == Standing::Conjecture;
        let (verdicts, tried): (Vec<_>, Vec<_>) =
            side_by_side(group, |hypothesis| test(inquiry, hypothesis.repair.as_ref(), brief))
                .into_iter()
                .unzip();
        trials.extend(tried.into_iter().flatten());
        let mut standing = Vec::new();
        for (hypothesis, verdict) in group.iter().zip(verdicts) {
            match (hypothesis.standing, &verdict) {
                (Standing::Conjecture, Verdict::Refuted | Verdict::Untested) => {}
                (Standing::Fits, Verdict::Refuted) => _ = fallback.get_or_insert(hypothesis),
                _ => standing.push((hypothesis.clone(), verdict)),
            }
        }
        let mut standing = standing.into_iter();
        let Some((mut best, verdict)) = standing.next() else { continue };
        // A cause that fits but was not proven still says more than a place alone.
        if let Some(fits) = fallback.filter(|_| best.finding.confidence == Confidence::Located) {
            return (conclude(facts, fits.clone(), Verdict::Refuted), trials);
        }
        if let Some((rival, _)) =
            standing.find(|(rival, _)| rival.finding.cause != best.finding.cause)
        {
            best = best.or_else(rival.finding.cause, rival.finding.summary);
        }
        return (conclude(facts, best, verdict), trials);
    }
    unreachable!("the last hypothesis has no repair to refute")
}

fn conclude(facts: &Facts, hypothesis: Hypothesis, verdict: Verdict) -> Finding {
    let mut finding = hypothesis.finding;
    let proven = matches!(verdict, Verdict::Proven(_)) || hypothesis.standing == Standing::Seen;
    match verdict {
        Verdict::Proven(words) => finding.proof = words,
        Verdict::Refuted if hypothesis.standing != Standing::Seen => {
            finding
                .notes
                .push("repairing this alone did not make the launch run as predicted".into());
        }
        _ => {}
    }
    let unreproduced = || {
        (!facts.is_the_failure())
            .then(|| "the replay did not end in the program's own error".to_owned())
    };
    let opaque = || {
        let calls = Some(&facts.case.opaque_calls).filter(|_| facts.case.symptom.ran())?;
        let reason = "may have changed memory or the order of work, and is not on record";
        (!calls.is_empty()).then(|| format!("what {} did {reason}", calls.join(" and ")))
    };
    let doubt = facts.doubt().or_else(unreproduced).or_else(opaque).filter(|_| proven);
    if !proven || doubt.is_some() {
        finding.confidence = finding.confidence.min(Confidence::Likely);
    }
    finding.notes.extend(doubt);
    finding
}

/// A repair runs only in PTX with checks, where every loop also watches the clock: a changed
/// argument could otherwise make a kernel run without end.
fn test(inquiry: &Inquiry, repair: Option<&Repair>, brief: bool) -> (Verdict, Option<Trial>) {
    let replayable =
        inquiry.can_run && inquiry.code.is_some() && inquiry.capsule.case.symptom.ran();
    let Some(repair) = repair.filter(|_| replayable) else { return (Verdict::Untested, None) };
    let before = inquiry.evidence.coverage.as_ref();
    let layout = before.map_or(Layout::Guarded(Side::After), |(layout, _)| *layout);
    let repaired = inquiry.capsule.edited(&repair.edits);
    let replayed = inquiry.repairs.recall(&repair.edits, brief).unwrap_or_else(|| {
        inquiry.replayer.announce(&format!("replaying with {}", repair.description));
        let experiment = Experiment { brief, ..inquiry.experiment(layout, true) };
        let replayed = inquiry.replayer.run(&repaired, &experiment);
        inquiry.repairs.0.lock().unwrap().push((repair.edits.clone(), brief, replayed.clone()));
        replayed
    });
    let what = format!("{}, with {}", describe(layout), repair.description);
    let verdict = match (&replayed.outcome, &replayed.coverage) {
        (Outcome::NotRun(_), _) => Verdict::Untested,
        (Outcome::Clean, Some(after))
            if holds(repair.prediction, &repaired, before.map(|(_, before)| before), after) =>
        {
            let (with, place) = (&repair.description, describe(layout));
            Verdict::Proven(format!(
                "with {with} the launch runs clean {place}{}",
                fit(&repaired, after)
            ))
        }
        _ => Verdict::Refuted,
    };
    (verdict, Some(Trial { what, outcome: replayed.outcome }))
}

/// How many bytes at a buffer's end a launch leaves untouched.
fn slack(capsule: &Capsule, coverage: &Coverage, buffer: AllocationId) -> Option<u64> {
    capsule
        .case
        .buffer(buffer)?
        .size
        .checked_sub(coverage.buffers.get(&buffer)?.touched.as_ref()?.end)
}

fn holds(
    prediction: Prediction,
    capsule: &Capsule,
    before: Option<&Coverage>,
    after: &Coverage,
) -> bool {
    let Prediction::Fills { buffer, slack: allowed } = prediction else { return true };
    let fitted = before.into_iter().flat_map(|before| {
        let clean = before.buffers.iter().filter(|(_, usage)| usage.strayed.is_none());
        clean.map(|(id, _)| *id).filter(|&id| id != buffer && slack(capsule, before, id) == Some(0))
    });
    let mut promises = fitted.map(|id| (id, 0)).chain([(buffer, allowed)]);
    promises.all(|(id, allowed)| slack(capsule, after, id).is_some_and(|slack| slack <= allowed))
}

/// As in " and covers both buffers exactly".
fn fit(capsule: &Capsule, coverage: &Coverage) -> String {
    let used = coverage
        .buffers
        .iter()
        .filter_map(|(id, usage)| Some((capsule.case.buffer(*id)?, usage.touched.as_ref()?)));
    let used: Vec<_> = used.filter(|(buffer, _)| buffer.variable().is_none()).collect();
    let exact: Vec<_> =
        used.iter().filter(|(buffer, touched)| **touched == (0..buffer.size)).collect();
    match (&exact[..], used.len()) {
        ([], _) => String::new(),
        ([(only, _)], _) => format!(" and covers {} exactly", capsule.case.buffer_name(only)),
        ([_, _], 2) => " and covers both buffers exactly".into(),
        (exact, all) if exact.len() == all => format!(" and covers all {all} buffers exactly"),
        (exact, all) => format!(" and covers {} of its {all} buffers exactly", exact.len()),
    }
}
