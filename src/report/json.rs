//! The JSON report. Scripts rely on its keys: add to them, and never rename or remove one.

use serde_json::{Value, json};

use super::{Failure, Report, params, printable_json, text};
use crate::capsule::Case;
use crate::finding::{Explanation, ThreadFault};
use crate::trace::StackId;

pub fn json(report: &Report) -> String {
    let gaps = report.processes.iter().flat_map(|process| &process.gaps);
    let unchecked = report.unchecked();
    let value = json!({
        "schema": 1,
        "device": report.device(),
        "observed": !report.processes.is_empty() || !report.failures.is_empty(),
        "stopped": report.stopped,
        "checked": unchecked.is_empty(),
        "unchecked": unchecked,
        "guard": report.runs.iter().any(|run| run.guard),
        "launches": report.launches(),
        "notes": report.runs.iter().flat_map(|run| &run.notes).chain(gaps).collect::<Vec<_>>(),
        "findings": report.failures.iter().map(finding).collect::<Vec<_>>(),
        "captures": report.captures.iter().map(|it| it.path.to_string_lossy()).collect::<Vec<_>>(),
        "in_flight": report.in_flight.iter().flat_map(in_flight).collect::<Vec<_>>(),
    });
    printable_json(&format!("{value:#}\n"))
}

fn in_flight(case: &Case) -> impl Iterator<Item = Value> {
    case.suspects.iter().map(|launch| {
        json!({"kernel": launch.signature.name, "launch": launch.id, "process": process(case),
               "location": location(case, launch.made.stack)})
    })
}

pub fn process(case: &Case) -> Value {
    json!({"host": case.process.host, "pid": case.process.pid, "rank": case.process.rank})
}

fn finding(failure: &Failure) -> Value {
    let (case, finding, evidence) =
        (&failure.capsule.case, &failure.diagnosis.finding, &failure.diagnosis.evidence);
    let launch = case.launch();
    let trial = |trial: &crate::finding::Trial| json!({"what": trial.what, "outcome": trial.outcome.to_string()});
    json!({
        "cause": finding.cause,
        "confidence": finding.confidence,
        "summary": finding.summary,
        "kernel": launch.map(|launch| &launch.signature.name).filter(|name| !name.is_empty()),
        "launch": launch.map(|launch| launch.id),
        "parameter": launch.zip(finding.argument).and_then(|(launch, span)| launch.signature.param_at(span.offset)),
        "error": case.symptom.error(),
        "time": case.time as f64 / 1e9,
        "process": process(case),
        "test": case.test(),
        "location": location(case, case.origin()),
        "blame": finding.blame.as_ref().map(|blame| json!({"label": blame.label, "location": location(case, Some(blame.stack))})),
        "access": evidence.explanation.as_ref().map(|explanation| access(failure, explanation)),
        "arguments": arguments(case),
        "proof": finding.proof,
        "runner_up": finding.runner_up.as_ref().map(|(cause, how)| json!({"cause": cause, "summary": how})),
        "notes": finding.notes.iter().chain(&evidence.limits).chain(&case.gaps).collect::<Vec<_>>(),
        "help": finding.help,
        "replayed_on": evidence.device,
        "replays": evidence.trials.iter().map(trial).collect::<Vec<_>>(),
        "capsule": failure.path.as_ref().map(|path| path.to_string_lossy()),
    })
}

pub fn arguments(case: &Case) -> Vec<Value> {
    let rows = case.launch().into_iter().flat_map(|launch| params::rows(case, launch));
    let row = |row: params::Row| {
        json!({"offset": row.span.offset, "bytes": params::hex(&row.bytes), "parameter": row.param,
               "signature": row.declared.trim(), "value": row.value})
    };
    rows.map(row).collect()
}

pub fn location(case: &Case, stack: Option<StackId>) -> Option<Value> {
    case.frame(stack)
        .map(|frame| json!({"function": frame.function, "file": frame.file, "line": frame.line}))
}

fn access(failure: &Failure, explanation: &Explanation) -> Value {
    let formula = match (&explanation.fault, failure.capsule.case.launch()) {
        (ThreadFault::Access { address, .. }, Some(launch)) => Some(launch.render(address)),
        _ => None,
    };
    let (block, thread, source) =
        (explanation.block, explanation.thread, text::own_source(explanation));
    json!({
        "summary": text::thread_fault(failure, explanation),
        "block": [block.x, block.y, block.z],
        "thread": [thread.x, thread.y, thread.z],
        "file": source.map(|source| &source.file),
        "line": source.map(|source| source.line),
        "ptx_line": explanation.at.ptx_line(),
        "address": formula,
    })
}
