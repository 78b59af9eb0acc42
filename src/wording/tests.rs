use std::path::Path;

use super::*;
use crate::capsule::{BufferKind, Capsule, Case, Reader};
use crate::diagnose::{Hypothesis, hypotheses};
use crate::finding::Evidence;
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

/// All that could be said of these hypotheses, one sentence a line.
fn sentences(facts: &Facts, all: &[Hypothesis]) -> String {
    let mut said = Vec::new();
    for hypothesis in all {
        said.extend(hypothesis.repair.iter().map(|repair| announcement(facts, &repair.kind)));
        let conclusion = Conclusion {
            hypothesis: hypothesis.clone(),
            confidence: hypothesis.highest_confidence(),
            proof: None,
            doubts: Vec::from_iter(facts.memory_doubt()),
        };
        let Finding { summary, proof, notes, help, runner_up, .. } = finding(facts, &conclusion);
        said.extend([summary, proof].into_iter().chain(notes).chain(help));
        said.extend(runner_up.map(|(_, how)| how));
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
    let mut names_replaced = 0;
    for (capsule, evidence) in recorded() {
        let memory = Reader::new(&capsule, Default::default());
        let facts = Facts::new(&capsule.case, &evidence, &memory);
        let all = hypotheses(&facts);
        let mut renamed = capsule.case.clone();
        let old_names = rename(&mut renamed);
        let before = sentences(&facts, &all);
        let after = sentences(&Facts::new(&renamed, &evidence, &memory), &all);
        for old in old_names.iter().filter(|old| before.contains(*old)) {
            assert!(!after.contains(old) && after.contains("better"), "{old} in:\n{after}");
            names_replaced += 1;
        }
    }
    assert!(names_replaced >= 8, "{names_replaced}");
}
