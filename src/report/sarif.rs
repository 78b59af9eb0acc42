//! A report in SARIF 2.1.0, which code-scanning services show at the source line.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::last_good::comparison;
use super::{FORWARD, Report, explain, printable_json, printable_lines, text};
use crate::capsule::Case;
use crate::finding::Cause;
use crate::record::Failure;
use crate::symbols::Frame;
use crate::trace::StackId;
use crate::wording::silent::deeds;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// All but the slash and what RFC 3986 calls unreserved.
const ESCAPED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Files under `root`, which should be the repository's, are named from there.
pub fn sarif(report: &Report, root: &Path) -> String {
    let found = |cause: &&Cause| {
        report.failures.iter().any(|failure| failure.diagnosis.finding.cause == **cause)
    };
    let rules: Vec<_> = Cause::ALL.iter().filter(found).map(rule).collect();
    let results: Vec<_> = report.failures.iter().map(|failure| result(failure, root)).collect();
    let notify = |why: &String| json!({"level": "error", "message": message(why)});
    let unchecked: Vec<_> = report.unchecked().iter().map(notify).collect();
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "cufault", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": unchecked.is_empty(),
                "toolExecutionNotifications": unchecked,
            }],
            "results": results,
        }],
    });
    printable_json(&format!("{log:#}\n"))
}

fn rule(cause: &Cause) -> Value {
    let section = explain(cause.name()).unwrap_or_default();
    let help = section.split_once('\n').map_or("", |(_heading, body)| body.trim());
    let opening = help.split("\n\n").next().unwrap_or_default().replace('\n', " ");
    json!({
        "id": cause,
        "shortDescription": {"text": cause.name().replace('-', " ")},
        "fullDescription": {"text": opening},
        "help": {"text": help, "markdown": help},
    })
}

fn result(failure: &Failure, root: &Path) -> Value {
    let (case, finding) = (&failure.capsule.case, &failure.diagnosis.finding);
    let at =
        |frame: &Frame, label: &str| location(case, root, frame.file.as_ref()?, frame.line?, label);
    let on_host = |stack: Option<StackId>, label: &str| at(case.frame(stack)?, label);
    let forward = case.forward_frame().and_then(|frame| at(frame, FORWARD));
    let in_kernel = failure.diagnosis.evidence.explanation.as_ref().and_then(|explanation| {
        let source = text::own_source(explanation)?;
        location(case, root, &source.file, source.line, &text::thread_fault(failure, explanation))
    });
    let deeds = failure.diagnosis.evidence.hazard.iter().flat_map(|it| deeds(case, it));
    let sites = Vec::from_iter(deeds.filter_map(|(site, deed)| {
        location(case, root, &site.own_source()?.file, site.own_source()?.line, &deed)
    }));
    let call = case.origin();
    let blamed = finding.blame.as_ref().and_then(|blame| on_host(Some(blame.stack), &blame.label));
    let defined = case.launch().and_then(|launch| {
        let source = launch.source.as_ref().filter(|_| in_kernel.is_none())?;
        location(case, root, &source.file, source.line, "the kernel")
    });
    let places = [in_kernel, on_host(call, &text::symptom(case)), forward, blamed, defined];
    let mut places = sites.into_iter().chain(places.into_iter().flatten());
    // Code scanning refuses a result that has no place, so the program stands in for its source,
    // or at worst the capsule does.
    let program = || {
        let object = case.frame(call).map(|frame| frame.object.as_str());
        let capsule = failure.path.as_ref().and_then(|path| path.to_str());
        let files = [object, case.process.command.first().map(String::as_str), capsule];
        let file = files.into_iter().flatten().find(|file| !file.is_empty()).unwrap_or("unknown");
        json!({"physicalLocation": {"artifactLocation": {"uri": uri(file, root)}}})
    };
    let first = [places.next().unwrap_or_else(program)];
    let related = places.zip(1..).map(|(mut place, id)| {
        place["id"] = id.into();
        place
    });

    let mut lines =
        vec![finding.summary.clone(), format!("{}: {}", finding.confidence, finding.proof)];
    let operator = case.operator(call);
    lines.extend(operator.iter().map(|operator| format!("operator: {operator}")));
    lines.extend(comparison(failure).map(|it| format!("history: {}", it.summary)));
    lines.extend(finding.help.iter().map(|help| format!("help: {help}")));
    let kernel = case.launch().map(|launch| &launch.signature.name);
    let mut properties = json!({"confidence": finding.confidence.to_string(), "kernel": kernel});
    if let Some(operator) = operator {
        properties["operator"] = operator.into();
    }
    json!({
        "ruleId": finding.cause,
        "level": "error",
        "message": message(&lines.join("\n")),
        "locations": first,
        "relatedLocations": related.collect::<Vec<_>>(),
        "properties": properties,
    })
}

fn location(case: &Case, root: &Path, file: &str, line: u32, label: &str) -> Option<Value> {
    let mut region = json!({"startLine": Some(line).filter(|line| *line > 0)?});
    if let Some(code) = case.source_line(file, line) {
        region["snippet"] = json!({"text": code});
    }
    Some(json!({
        "physicalLocation": {"artifactLocation": {"uri": uri(file, root)}, "region": region},
        "message": message(label),
    }))
}

/// Brackets would make links, and braces placeholders.
fn message(text: &str) -> Value {
    let escapes = [("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}")];
    json!({"text": escapes.iter().fold(printable_lines(text), |text, (from, to)| text.replace(from, to))})
}

fn uri(file: &str, root: &Path) -> String {
    let path = Path::new(file);
    let path = path.strip_prefix(root).or(path.strip_prefix(".")).unwrap_or(path);
    let encoded = percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_PATH);
    if path.is_absolute() { format!("file://{encoded}") } else { encoded.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_with_no_source_and_no_stack_still_has_a_location() {
        let path = Path::new("tests/recorded/machine_code.capsule");
        let mut failure = Failure::open(path).unwrap();
        failure.capsule.case.stacks.clear();
        failure.capsule.case.suspects.clear();
        failure.diagnosis.evidence.explanation = None;
        let file = |failure: &Failure| {
            let place = &result(failure, Path::new("/repo"))["locations"][0]["physicalLocation"];
            place["artifactLocation"]["uri"].clone()
        };
        assert_eq!(file(&failure), path.to_str().unwrap());
        failure.capsule.case.process.command = vec!["./app".into()];
        assert_eq!(file(&failure), "app");
    }

    #[test]
    fn a_file_is_named_from_the_root_if_it_is_under_it() {
        let root = Path::new("/repo");
        assert_eq!(uri("/repo/src/größe #1.cu", root), "src/gr%C3%B6%C3%9Fe%20%231.cu");
        assert_eq!(uri("./a:b.cu", root), "a%3Ab.cu");
        assert_eq!(uri("/repository/a.cu", root), "file:///repository/a.cu");
    }
}
