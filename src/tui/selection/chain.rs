//! The chain from the error that the program saw to the line that caused it, and the proof.

use super::call::SelectedCall;
use super::listing::Listing;
use crate::capsule::{Case, Launch, Symptom, count, place};
use crate::code::container::unqualified;
use crate::code::ptx::SourceLine;
use crate::diagnose::{Facts, address};
use crate::finding::{Atom, Confidence, Explanation, Factor, Formula, ThreadFault};
use crate::report::{
    FORWARD, calls, notes, own_source, params, reasoning, tensors, thread_fault_in,
};
use crate::symbols::Frame;
use crate::timeline::{EntryKind, Timeline};
use crate::trace::{Span, StackId};
use crate::tui::numbers::integer;
use crate::tui::view::{Page, Target};
use crate::wording::silent::deeds;

pub struct ChainLink {
    pub label: &'static str,
    pub role: LinkRole,
    /// Each starts a line.
    pub parts: Vec<LinkPart>,
    /// Where in the source it is. This follows the first part.
    pub site: Option<String>,
    pub target: Option<Target>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LinkRole {
    Step,
    /// Where the bad value is.
    Guilty,
    Proof(Confidence),
    Remark,
}

pub enum LinkPart {
    Prose(String),
    Formula(String),
    /// What the link's own view also shows, and a small screen can do without.
    Detail(String),
    Source(String),
}

impl ChainLink {
    fn new(label: &'static str, role: LinkRole, first: LinkPart, target: Option<Target>) -> Self {
        Self { label, role, parts: vec![first], site: None, target }
    }

    fn at(self, site: String, code: Option<&str>) -> Self {
        Self { site: Some(site), ..self }.and(code.map(|code| LinkPart::Source(code.trim().into())))
    }

    fn and(mut self, part: Option<LinkPart>) -> Self {
        self.parts.extend(part);
        self
    }
}

/// `listing` is called only if the kernel has no source lines, since it means parsing the PTX.
pub fn links<'a>(
    selected: &SelectedCall,
    timeline: &Timeline,
    can_replay: bool,
    listing: impl FnOnce() -> &'a Listing,
) -> Vec<ChainLink> {
    let (case, finding, evidence) = (selected.case(), selected.finding(), selected.evidence());
    let memory = selected.memory();
    let facts = Facts::new(case, evidence, &memory);
    let seen = timeline.find(case, case.seen.seq).map(Target::Entry);
    let site = |stack| case.frame(stack).map(|frame| frame.site());
    let error = ChainLink::new("error", LinkRole::Step, LinkPart::Prose(error(case)), seen);
    let mut links = vec![ChainLink { site: site(case.seen.stack), ..error }];

    if let Some(launch) = case.launch() {
        let node = launch.node.as_ref();
        let graph = node.map_or(String::new(), |node| {
            format!(", kernel {} of a graph launched", node.index + 1)
        });
        let doubt = match case.suspects.len() {
            1 => String::new(),
            all => format!("the first of {all} suspects is "),
        };
        let title = unqualified(&launch.title());
        let text = LinkPart::Prose(format!("{doubt}launch {}, {title}{graph}", launch.id));
        let link =
            ChainLink::new("launch", LinkRole::Step, text, selected.entry.map(Target::Entry));
        links.push(ChainLink { site: site(launch.made.stack), ..link });
        links.extend(origins(case, launch));
        for (site, deed) in evidence.hazard.iter().flat_map(|it| deeds(case, it)) {
            let link = ChainLink::new(
                "thread",
                LinkRole::Guilty,
                LinkPart::Prose(deed),
                Some(Target::Kernel),
            );
            links.push(match site.own_source() {
                Some(SourceLine { file, line }) => {
                    link.at(place(file, *line), case.source_line(file, *line))
                }
                None => link.at(site.at.to_string(), None),
            });
        }
        if let Some(explanation) = &evidence.explanation {
            links.push(access(&facts, explanation, listing));
            if let Some(address) = &explanation.fault.address() {
                let text = LinkPart::Formula(launch.render(address));
                let link = ChainLink::new("address", LinkRole::Step, text, Some(Target::Fault));
                links.push(link.and(values(launch, address, facts.bad.and_then(|bad| bad.base))));
            }
        }
    } else if let (Symptom::HostAccess { address, write }, Some(stack)) =
        (&case.symptom, case.seen.stack)
    {
        let deed = format!("the CPU {} {address}", if *write { "writes" } else { "reads" });
        let link = host(case, &deed, stack);
        links.extend(link.map(|link| ChainLink {
            label: "access",
            role: LinkRole::Guilty,
            ..link
        }));
    } else if let (Symptom::FailedCall(_), Some(stack)) = (&case.symptom, case.seen.stack) {
        let link = host(case, "refused here", stack);
        links.extend(link.map(|link| ChainLink { label: "call", role: LinkRole::Guilty, ..link }));
    } else if let (Symptom::Leak(_), Some(stack)) = (&case.symptom, case.seen.stack) {
        let link = host(case, "allocated here", stack);
        links.extend(link.map(|link| ChainLink { label: "call", role: LinkRole::Guilty, ..link }));
    }
    let overrun = selected.regions().first().filter(|region| {
        evidence.explanation.is_none() && (region.fault.is_some() || region.usage.strayed.is_some())
    });
    if let Some(buffer) = overrun.and_then(|region| region.buffer.as_ref()) {
        let text = format!("{} {}", case.buffer_name(buffer), case.size_and_site(buffer));
        let role = if case.launch().is_some() { LinkRole::Guilty } else { LinkRole::Step };
        links.push(ChainLink::new("buffer", role, LinkPart::Prose(text), Some(Target::Fault)));
    }

    // A value that was loaded is the one to blame, and the argument only leads to it.
    let cell = facts.cells().into_iter().next();
    let through_cell = cell.is_some_and(|cell| {
        let leads = facts.base_of(&cell.load.address).and_then(|base| facts.argument_behind(base));
        finding.argument.is_none() || finding.argument == leads
    });
    if let Some(cell) = cell {
        let value = memory.number(cell.buffer.id, cell.offset, cell.load.size);
        let spare = 64 - 8 * cell.load.size.clamp(1, 8);
        let is_pointer = facts.pointers().iter().any(|pointer| pointer.cell.is_some());
        let value = value.map(|bits| match bits {
            0 if is_pointer => " is null".into(),
            _ => {
                let as_integer = || integer((bits << spare) as i64 >> spare);
                format!(
                    " is {}",
                    facts.loaded(&cell, facts.tested_float().unwrap_or_else(as_integer))
                )
            }
        });
        let text = LinkPart::Prose(facts.cell_name(&cell, "value") + &value.unwrap_or_default());
        let role = if through_cell { LinkRole::Guilty } else { LinkRole::Step };
        let link =
            ChainLink::new("memory", role, text, Some(Target::Cell(cell.buffer.id, cell.offset)));
        links.push(link.and(Some(LinkPart::Prose(facts.provenance(&cell)))));
    }
    if let Some((launch, span)) = case.launch().zip(finding.argument).filter(|_| !through_cell) {
        links.push(argument(selected, launch, span));
    }

    links.extend(given_tensors(selected));
    links.extend(finding.trail.iter().map(|step| {
        let text = LinkPart::Prose(step.text.clone());
        ChainLink::new("trail", LinkRole::Step, text, step.stack.map(Target::Stack))
    }));
    links.extend(earlier(selected, timeline));

    let launched = case.launch().map(|launch| (how_made(launch), launch.origin()));
    let blamed = finding.blame.as_ref().map(|blame| (blame.label.as_str(), Some(blame.stack)));
    links.extend(blamed.or(launched).and_then(|(label, stack)| host(case, label, stack?)));

    let (proof, role) =
        (LinkPart::Prose(finding.proof.clone()), LinkRole::Proof(finding.confidence));
    let replays = can_replay.then_some(Target::Replays);
    let label = match finding.confidence {
        Confidence::Confirmed => "proof",
        Confidence::Likely | Confidence::Located => "evidence",
    };
    links.push(ChainLink::new(label, role, proof, replays));
    let remark = |label, text: &str, target| ChainLink {
        parts: text.lines().map(|line| LinkPart::Prose(line.into())).collect(),
        ..ChainLink::new(label, LinkRole::Remark, LinkPart::Prose(String::new()), target)
    };
    let manual = |cause| Some(Target::Page(Page::Manual(cause)));
    links.extend(finding.help.iter().map(|help| remark("fix", help, manual(finding.cause))));
    for (label, text) in reasoning(finding) {
        let runner_up = finding.runner_up.as_ref().filter(|_| label == "or else");
        links.push(remark(label, &text, runner_up.and_then(|(cause, _)| manual(*cause))));
    }
    if let Some(comparison) = selected.comparison() {
        let changed = comparison.differences.iter().find_map(|it| it.change.span());
        links.push(remark(
            "history",
            &comparison.summary,
            changed.map(|it| Target::Byte(it.offset)),
        ));
    }
    let said = cell.map(|cell| facts.provenance(&cell));
    let unsaid = notes(&selected.failure).filter(|note| Some(*note) != said.as_deref());
    links.extend(unsaid.map(|note| remark("note", note, None)));
    links
}

/// The first leads to its bytes, and is the blamed one if any is.
fn given_tensors(selected: &SelectedCall) -> Option<ChainLink> {
    let (case, rows) = (selected.case(), tensors::rows(selected.case(), selected.finding()));
    let mut parts = rows.iter().map(|row| {
        let name = row.name(case).map_or(String::new(), |name| format!("`{name}` "));
        format!("{name}{} {}", row.kind(), row.life(case))
    });
    let (first, target) = (parts.next()?, Target::Cell(rows[0].buffer.id, 0));
    let link = ChainLink::new("tensors", LinkRole::Step, LinkPart::Prose(first), Some(target));
    Some(parts.fold(link, |link, part| link.and(Some(LinkPart::Detail(part)))))
}

/// The failed call or the other launch that is to blame.
fn earlier(selected: &SelectedCall, timeline: &Timeline) -> Option<ChainLink> {
    let (case, blamed) = (selected.case(), Some(selected.finding().blame.as_ref()?.stack));
    let record = case.history.iter().rfind(|it| it.stack == blamed && it.seq < case.now())?;
    let entry = timeline.find(case, record.seq)?;
    let (call, words) =
        (&timeline.entries[entry], calls::describe(timeline, &timeline.entries[entry]).0);
    let text = match (call.kind, call.stream) {
        (EntryKind::Error, _) => words,
        (EntryKind::Launch { id, .. }, Some(stream)) => {
            format!("launch {id}, {}, in stream {stream}", unqualified(&words))
        }
        _ => return None,
    };
    Some(ChainLink::new(
        "earlier",
        LinkRole::Guilty,
        LinkPart::Prose(text),
        Some(Target::Entry(entry)),
    ))
}

/// What the call at a launch's origin did.
pub fn how_made(launch: &Launch) -> &'static str {
    if launch.origin() == launch.made.stack { "launched here" } else { "put in the graph here" }
}

fn error(case: &Case) -> String {
    match &case.symptom {
        Symptom::Fault { call: Some(call), error } | Symptom::Refused { call, error } => {
            format!("{error} from {call}")
        }
        Symptom::Fault { call: None, error } => {
            format!("{error}, which the program never checked for")
        }
        Symptom::Healthy => "none in the program, but its launch fails in a replay".into(),
        Symptom::Interrupted => {
            "none, but the launch was running when the program was stopped".into()
        }
        Symptom::Unordered(_) => "none, but two streams use the same memory".into(),
        Symptom::Leak(_) => "none, but memory is never freed".into(),
        Symptom::Mistyped { .. } => "none, but the kernel gets a wrong number".into(),
        Symptom::BadSlot { .. } => "a crash inside the launch call".into(),
        Symptom::HostAccess { .. } => "segmentation fault".into(),
        Symptom::FailedCall(bad) => format!("{} from {}", bad.error, bad.call),
        Symptom::Overwritten { buffer, .. } => {
            format!("--guard found the padding of allocation {buffer} changed")
        }
    }
}

fn access<'a>(
    facts: &Facts,
    explanation: &Explanation,
    listing: impl FnOnce() -> &'a Listing,
) -> ChainLink {
    let label =
        if matches!(explanation.fault, ThreadFault::Access { .. }) { "access" } else { "thread" };
    let text = LinkPart::Prose(thread_fault_in(facts, explanation));
    let link = ChainLink::new(label, LinkRole::Step, text, Some(Target::Kernel));
    match own_source(explanation) {
        Some(SourceLine { file, line }) => {
            link.at(place(file, *line), facts.case.source_line(file, *line))
        }
        None => {
            let listing = listing();
            let code = listing.fault.map(|row| listing.ptx[row].text.as_str());
            link.at(explanation.at.to_string(), code)
        }
    }
}

/// What the arguments in a formula were. The thread's own indexes are in the link before.
fn values(launch: &Launch, formula: &Formula, base: Option<&Factor>) -> Option<LinkPart> {
    let mut values = Vec::new();
    for factor in address::sources(formula) {
        let value = match factor.atom {
            Atom::Param { offset, size } => {
                let (name, value) = (launch.label(Span { offset, size }), factor.value);
                let value =
                    if Some(factor) == base { format!("{value:#x}") } else { integer(value) };
                format!("{name} = {value}")
            }
            Atom::Iteration => format!("iteration = {} (counted from 0)", factor.value),
            _ => continue,
        };
        if !values.contains(&value) {
            values.push(value);
        }
    }
    (!values.is_empty()).then(|| LinkPart::Detail(format!("with {}", values.join(", "))))
}

fn argument(selected: &SelectedCall, launch: &Launch, span: Span) -> ChainLink {
    let row = selected.rows().get(selected.row_at(span.offset as usize));
    let (value, bytes) = match row.filter(|row| row.span == span) {
        Some(row) => (row.value.clone(), format!("bytes {}", params::hex(&row.bytes))),
        None => (integer(launch.value(span) as i64), count(span.size.into(), "byte")),
    };
    let is_unwritten = row.is_some_and(|row| row.bytes.iter().all(Option::is_none));
    let verb = if is_unwritten { "was" } else { "=" };
    let text = LinkPart::Prose(format!("{} {verb} {value}", launch.argument(span)));
    let detail = format!("{bytes} at offset {}", span.offset);
    ChainLink::new("argument", LinkRole::Guilty, text, Some(Target::Byte(span.offset)))
        .and(Some(LinkPart::Detail(detail)))
}

fn host(case: &Case, label: &str, stack: StackId) -> Option<ChainLink> {
    Some(at_frame(case, "host", label, stack, case.frame(Some(stack))?))
}

/// The operator that made the launch, and the forward line if it belongs to a backward pass.
fn origins(case: &Case, launch: &Launch) -> impl Iterator<Item = ChainLink> {
    let operator = || {
        let (name, frame) = (case.operator(launch.origin())?, case.frame(launch.origin())?);
        Some(at_frame(case, "operator", &name, launch.origin()?, frame))
    };
    let forward = || {
        Some(at_frame(
            case,
            "forward",
            FORWARD,
            launch.forward?.stack,
            case.forward_frame_of(launch)?,
        ))
    };
    operator().into_iter().chain(forward())
}

fn at_frame(
    case: &Case,
    label: &'static str,
    text: &str,
    stack: StackId,
    frame: &Frame,
) -> ChainLink {
    let (text, target) = (LinkPart::Prose(text.into()), Some(Target::Stack(stack)));
    ChainLink::new(label, LinkRole::Step, text, target).at(frame.site(), case.source_of(frame))
}
