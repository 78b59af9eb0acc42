use std::path::Path;

use super::*;
use crate::capsule::{BufferKind, Capsule, Case, Reader};
use crate::diagnose::{Candidate, Hypothesis, Ranking, hypotheses};
use crate::finding::{Evidence, Outcome, ReasonKind};
use crate::trace::ModuleId;

fn recorded() -> impl Iterator<Item = (Capsule, Evidence)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded");
    let entries = [folder.join("core"), folder].into_iter().flat_map(|it| it.read_dir().unwrap());
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "capsule")).filter_map(|path| {
        let capsule = Capsule::open(&path).unwrap();
        let evidence = capsule.diagnosis.as_ref()?.evidence.clone();
        Some((capsule, evidence))
    })
}

/// The finding for a hypothesis that wins with this confidence, over a runner-up if there is one.
fn worded(
    facts: &Facts,
    best: &Candidate,
    confidence: Confidence,
    rival: Option<&Candidate>,
    ruled_out: &[Candidate],
) -> Finding {
    let ranking = Ranking { best, confidence, rival, ruled_out: Vec::from_iter(ruled_out) };
    finding(facts, &Conclusion { ranking, confidence, doubt: facts.memory_doubt() })
}

/// A finding for each hypothesis with each runner-up and with none. All repairs count as refuted,
/// since the reasoning then says what each of them was.
fn findings(facts: &Facts, all: &[Hypothesis]) -> Vec<Finding> {
    let verdict = Verdict::Refuted(Outcome::Strayed(1));
    let refuted = |it: &Hypothesis| Candidate { hypothesis: it.clone(), verdict: verdict.clone() };
    let all = Vec::from_iter(all.iter().map(refuted));
    let rivals = || all.iter().map(Some).chain([None]);
    let pairs = all.iter().flat_map(|best| rivals().map(move |rival| (best, rival)));
    pairs.map(|(best, rival)| worded(facts, best, Confidence::Likely, rival, &all)).collect()
}

/// All that could be said of these hypotheses, one sentence a line.
fn sentences(facts: &Facts, all: &[Hypothesis]) -> String {
    let repairs = all.iter().flat_map(|hypothesis| &hypothesis.repair);
    let mut said = Vec::from_iter(repairs.map(|repair| announcement(facts, &repair.kind)));
    for Finding { summary, proof, notes, help, runner_up, reasoning, .. } in findings(facts, all) {
        said.extend([summary, proof].into_iter().chain(notes).chain(help));
        said.extend(runner_up.map(|(_, how)| how));
        said.extend(reasoning.into_iter().map(|reason| reason.text));
    }
    said.join("\n")
}

/// Gives every buffer and parameter a new name, and returns the names that they had.
fn rename(case: &mut Case) -> Vec<String> {
    let mut old = Vec::new();
    for buffer in &mut case.buffers {
        old.push(buffer.name());
        buffer.kind =
            BufferKind::Variable { module: ModuleId(0), symbol: format!("better{}", buffer.id) };
    }
    for param in case.suspects.iter_mut().flat_map(|launch| &mut launch.signature.params) {
        let name = param.name.replace(format!("better_at{}", param.offset));
        old.extend(name.into_iter().flat_map(|name| [format!("`{name}`"), format!(" {name} = ")]));
    }
    old
}

#[test]
fn a_better_name_reaches_every_sentence_without_running_the_rules_again() {
    let (mut names_replaced, mut kinds) = (0, Vec::new());
    for (capsule, evidence) in recorded() {
        let memory = Reader::new(&capsule, Default::default());
        let facts = Facts::new(&capsule.case, &evidence, &memory);
        let all = hypotheses(&facts);
        let mut renamed = capsule.case.clone();
        let old_names = rename(&mut renamed);
        let before = sentences(&facts, &all);
        let after = sentences(&Facts::new(&renamed, &evidence, &memory), &all);
        kinds.extend(findings(&facts, &all).iter().flat_map(|it| &it.reasoning).map(|it| it.kind));
        for old in old_names.iter().filter(|old| before.contains(*old)) {
            assert!(!after.contains(old) && after.contains("better"), "{old} in:\n{after}");
            names_replaced += 1;
        }
    }
    assert!(names_replaced >= 8, "{names_replaced}");
    use ReasonKind::*;
    for kind in [Witness, Hint, Tried, ToDecide, RuledOut] {
        assert!(kinds.contains(&kind), "no recorded capsule gives a line of kind {kind:?}");
    }
}

#[test]
fn only_a_likely_finding_hedges_its_summary_and_help() {
    let mut helps = 0;
    for (capsule, evidence) in recorded() {
        let memory = Reader::new(&capsule, Default::default());
        let facts = Facts::new(&capsule.case, &evidence, &memory);
        for best in hypotheses(&facts).into_iter().map(Candidate::untested) {
            let said = |confidence| {
                let Finding { summary, help, .. } = worded(&facts, &best, confidence, None, &[]);
                (summary, help)
            };
            let (summary, help) = said(Confidence::Confirmed);
            assert!(!summary.starts_with("probably"), "{summary}");
            assert!(!help.as_ref().is_some_and(|help| help.starts_with("if so")), "{help:?}");
            let hedged_help = help.as_ref().map(|help| format!("if so, {help}"));
            assert_eq!(said(Confidence::Likely), (format!("probably, {summary}"), hedged_help));
            helps += usize::from(help.is_some());
            assert_eq!(said(Confidence::Located), (summary, help));
        }
    }
    assert!(helps >= 4, "{helps}");
}
