//! The JSON report and launch list. Scripts rely on the fields of these types: add to them, and
//! never rename or remove one.

use serde::Serialize;

use super::last_good::{self, LastGoodJson};
use super::library_call::{self, LibraryCallJson};
use super::location::{LocationJson, frame_location, location};
use super::tensor_maps::{self, TensorMapJson};
use super::tensors::{self, TensorJson};
use super::{Report, calls, params, printable_json, text};
use crate::capsule::{Case, Parent};
use crate::cuda::{CuResult, Dim3};
use crate::finding::{Cause, Explanation, Reason, ReasonKind, Site};
use crate::record::Failure;
use crate::timeline::{Entry, Timeline};
use crate::trace::link::CheckMode;
use crate::trace::{GraphId, LaunchId, SampleCounts, StreamId};
use crate::wording::silent::deeds;

pub const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct ReportJson<'a> {
    schema: u32,
    device: Option<&'a str>,
    observed: bool,
    stopped: bool,
    checked: bool,
    unchecked: Vec<String>,
    guard: bool,
    check: Option<CheckMode>,
    samples: Option<SampleCounts>,
    launches: u64,
    notes: Vec<&'a String>,
    findings: Vec<FindingJson<'a>>,
    captures: Vec<String>,
    in_flight: Vec<InFlightJson<'a>>,
}

#[derive(Serialize)]
struct FindingJson<'a> {
    cause: Cause,
    confidence: String,
    summary: &'a str,
    kernel: Option<&'a String>,
    launch: Option<LaunchId>,
    /// Only if a kernel launched `kernel`.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<ParentJson<'a>>,
    parameter: Option<usize>,
    error: Option<CuResult>,
    /// In seconds since the Unix epoch.
    time: f64,
    process: ProcessJson<'a>,
    test: Option<&'a str>,
    location: Option<LocationJson<'a>>,
    operator: Option<String>,
    forward: Option<LocationJson<'a>>,
    blame: Option<BlameJson<'a>>,
    access: Option<AccessJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sites: Vec<SiteJson<'a>>,
    arguments: Vec<ArgumentJson>,
    library_call: Option<LibraryCallJson>,
    tensors: Vec<TensorJson<'a>>,
    tensor_maps: Vec<TensorMapJson<'a>>,
    proof: &'a str,
    runner_up: Option<RunnerUpJson<'a>>,
    reasoning: Vec<ReasonJson<'a>>,
    trail: Vec<TrailJson<'a>>,
    last_good_launch: Option<LastGoodJson>,
    notes: Vec<&'a String>,
    help: Option<&'a str>,
    replayed_on: Option<&'a str>,
    replays: Vec<ReplayJson<'a>>,
    capsule: Option<String>,
}

#[derive(Serialize)]
struct ParentJson<'a> {
    /// The kernel of the host's launch.
    host_kernel: &'a str,
    depth: u32,
    kernel: &'a str,
    block: [u32; 3],
    thread: [u32; 3],
    file: Option<&'a String>,
    line: Option<u32>,
}

#[derive(Serialize)]
struct ReasonJson<'a> {
    kind: ReasonKind,
    text: &'a str,
}

#[derive(Serialize)]
struct TrailJson<'a> {
    text: &'a str,
    location: Option<LocationJson<'a>>,
}

#[derive(Serialize)]
struct InFlightJson<'a> {
    kernel: &'a str,
    launch: LaunchId,
    process: ProcessJson<'a>,
    location: Option<LocationJson<'a>>,
}

#[derive(Serialize)]
struct LaunchJson<'a> {
    launch: Option<LaunchId>,
    state: String,
    kernel: Option<&'a String>,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
    shared: Option<u32>,
    stream: Option<StreamId>,
    graph: Option<GraphId>,
    process: ProcessJson<'a>,
    location: Option<LocationJson<'a>>,
    /// Only with `--params`.
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Vec<ArgumentJson>>,
}

#[derive(Serialize)]
struct ProcessJson<'a> {
    host: &'a str,
    pid: u32,
    rank: Option<u32>,
}

#[derive(Serialize)]
struct BlameJson<'a> {
    label: &'a str,
    location: Option<LocationJson<'a>>,
}

#[derive(Serialize)]
struct AccessJson<'a> {
    summary: String,
    block: [u32; 3],
    thread: [u32; 3],
    file: Option<&'a String>,
    line: Option<u32>,
    ptx_line: Option<u32>,
    /// Where the kernel has only machine code: the bytes from its start, and what stands there.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instruction: Option<String>,
    /// Its formula.
    address: Option<String>,
    /// Of a copy through a tensor map or an access to a surface, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    coordinates: Vec<CoordinateJson>,
    /// Along each coordinate, in its unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    surface_size: Option<&'a [u64]>,
}

#[derive(Serialize)]
struct SiteJson<'a> {
    summary: String,
    block: [u32; 3],
    thread: [u32; 3],
    file: Option<&'a String>,
    line: Option<u32>,
    ptx_line: Option<u32>,
    offset: Option<u32>,
}

#[derive(Serialize)]
struct CoordinateJson {
    formula: String,
    value: i64,
}

#[derive(Serialize)]
struct ArgumentJson {
    offset: u32,
    bytes: String,
    parameter: Option<usize>,
    signature: String,
    value: String,
}

#[derive(Serialize)]
struct RunnerUpJson<'a> {
    cause: Cause,
    summary: &'a str,
}

#[derive(Serialize)]
struct ReplayJson<'a> {
    what: &'a str,
    outcome: String,
}

pub fn json(report: &Report) -> String {
    let gaps = report.processes.iter().flat_map(|process| &process.gaps);
    let unchecked = report.unchecked();
    let json = ReportJson {
        schema: SCHEMA,
        device: report.device(),
        observed: !report.processes.is_empty() || !report.failures.is_empty(),
        stopped: report.stopped,
        checked: unchecked.is_empty(),
        unchecked,
        guard: report.runs.iter().any(|run| run.guard),
        check: report.runs.iter().find_map(|run| run.check),
        samples: report.samples(),
        launches: report.launches(),
        notes: report.runs.iter().flat_map(|run| &run.notes).chain(gaps).collect(),
        findings: report.failures.iter().map(finding).collect(),
        captures: report.captures.iter().map(|it| it.path.to_string_lossy().into()).collect(),
        in_flight: report.in_flight.iter().flat_map(|it| in_flight(&it.case)).collect(),
    };
    printable_json(&format!("{:#}\n", with_sorted_keys(json)))
}

/// One item of the launch list, on one line.
pub fn launch(timeline: &Timeline, entry: &Entry, with_params: bool) -> String {
    let case = &timeline.capsule(entry).case;
    let launch = case.launch();
    let json = LaunchJson {
        launch: entry.launch(),
        state: calls::status_name(entry.status).replace(' ', "-"),
        kernel: launch.map(|launch| &launch.signature.name),
        grid: launch.map(|launch| xyz(launch.call.shape.grid)),
        block: launch.map(|launch| xyz(launch.call.shape.block)),
        shared: launch.map(|launch| launch.call.shape.shared),
        stream: entry.stream,
        graph: launch.and_then(|launch| Some(launch.node.as_ref()?.graph)),
        process: process(case),
        location: location(case, launch.and_then(|launch| launch.made.stack)),
        arguments: with_params.then(|| arguments(case)),
    };
    printable_json(&with_sorted_keys(json).to_string())
}

fn with_sorted_keys(json: impl Serialize) -> serde_json::Value {
    serde_json::to_value(json).expect("every key is a string")
}

fn xyz(Dim3 { x, y, z }: Dim3) -> [u32; 3] {
    [x, y, z]
}

fn in_flight(case: &Case) -> impl Iterator<Item = InFlightJson<'_>> {
    case.suspects.iter().map(|launch| InFlightJson {
        kernel: &launch.signature.name,
        launch: launch.id,
        process: process(case),
        location: location(case, launch.made.stack),
    })
}

fn site((site, summary): (&Site, String)) -> SiteJson<'_> {
    SiteJson {
        summary,
        block: xyz(site.block),
        thread: xyz(site.thread),
        file: site.own_source().map(|it| &it.file),
        line: site.own_source().map(|it| it.line),
        ptx_line: site.at.ptx_line(),
        offset: site.at.offset(),
    }
}

fn process(case: &Case) -> ProcessJson<'_> {
    ProcessJson { host: &case.process.host, pid: case.process.pid, rank: case.process.rank }
}

fn finding(failure: &Failure) -> FindingJson<'_> {
    let (case, finding, evidence) =
        (&failure.capsule.case, &failure.diagnosis.finding, &failure.diagnosis.evidence);
    let launch = case.launch();
    let argument = launch.zip(finding.argument);
    let (trials, runner_up) = (evidence.trials.iter(), finding.runner_up.as_ref());
    FindingJson {
        cause: finding.cause,
        confidence: finding.confidence.to_string(),
        summary: &finding.summary,
        kernel: launch.map(|launch| &launch.signature.name).filter(|name| !name.is_empty()),
        launch: launch.map(|launch| launch.id),
        parent: launch.and_then(|launch| launch.parent.as_ref()).map(parent),
        parameter: argument.and_then(|(launch, span)| launch.signature.param_at(span.offset)),
        error: case.symptom.error(),
        time: case.time as f64 / 1e9,
        process: process(case),
        test: case.test(),
        location: location(case, case.origin()),
        operator: case.operator(case.origin()),
        forward: case.forward_frame().map(frame_location),
        blame: finding.blame.as_ref().map(|blame| BlameJson {
            label: &blame.label,
            location: location(case, Some(blame.stack)),
        }),
        access: evidence.explanation.as_ref().map(|explanation| access(failure, explanation)),
        sites: evidence.hazard.iter().flat_map(|it| deeds(case, it)).map(site).collect(),
        arguments: arguments(case),
        library_call: library_call::json(case),
        tensors: tensors::json(case, finding),
        tensor_maps: tensor_maps::json(&failure.capsule),
        proof: &finding.proof,
        runner_up: runner_up.map(|(cause, summary)| RunnerUpJson { cause: *cause, summary }),
        reasoning: Vec::from_iter(
            finding.reasoning.iter().map(|Reason { kind, text }| ReasonJson { kind: *kind, text }),
        ),
        trail: Vec::from_iter(
            finding
                .trail
                .iter()
                .map(|it| TrailJson { text: &it.text, location: location(case, it.stack) }),
        ),
        last_good_launch: last_good::json(failure),
        notes: finding.notes.iter().chain(&evidence.limits).chain(&case.gaps).collect(),
        help: finding.help.as_deref(),
        replayed_on: evidence.device.as_deref(),
        replays: trials
            .map(|it| ReplayJson { what: &it.what, outcome: it.outcome.to_string() })
            .collect(),
        capsule: failure.path.as_ref().map(|path| path.to_string_lossy().into()),
    }
}

fn parent(Parent { signature, depth, launcher, .. }: &Parent) -> ParentJson<'_> {
    ParentJson {
        host_kernel: &signature.name,
        depth: *depth,
        kernel: &launcher.name,
        block: xyz(launcher.block),
        thread: xyz(launcher.thread),
        file: launcher.source.as_ref().map(|source| &source.file),
        line: launcher.source.as_ref().map(|source| source.line),
    }
}

fn arguments(case: &Case) -> Vec<ArgumentJson> {
    let rows = case.launch().into_iter().flat_map(|launch| params::rows(case, launch));
    let argument = |row: params::ParamRow| ArgumentJson {
        offset: row.span.offset,
        bytes: params::hex(&row.bytes),
        parameter: row.param,
        signature: row.declared.trim().into(),
        value: row.value,
    };
    rows.map(argument).collect()
}

fn access<'a>(failure: &Failure, explanation: &'a Explanation) -> AccessJson<'a> {
    let launch = failure.capsule.case.launch();
    let address = launch.zip(explanation.fault.address()).map(|(it, address)| it.render(&address));
    let coordinates =
        launch.into_iter().flat_map(|it| tensor_maps::coordinate_formulas(it, explanation));
    let source = text::own_source(explanation);
    AccessJson {
        summary: text::thread_fault(failure, explanation),
        block: xyz(explanation.block),
        thread: xyz(explanation.thread),
        file: source.map(|source| &source.file),
        line: source.map(|source| source.line),
        ptx_line: explanation.at.ptx_line(),
        offset: explanation.at.offset(),
        instruction: text::machine_instruction(failure, explanation.at),
        address,
        coordinates: coordinates
            .map(|(formula, value)| CoordinateJson { formula, value })
            .collect(),
        surface_size: explanation.fault.surface().map(|access| &access.extent[..]),
    }
}
