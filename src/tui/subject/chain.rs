//! The chain from the error that the program saw to the line that caused it, and the proof.

use super::Subject;
use crate::capsule::{Case, Launch, Reader, Symptom, count, place};
use crate::diagnose::{Facts, address};
use crate::finding::{Atom, Confidence, Explanation, Formula, Mishap};
use crate::report::timeline::Timeline;
use crate::report::{mishap, notes, own_source, params};
use crate::trace::{Span, StackId};
use crate::tui::numbers::integer;
use crate::tui::place::{Page, Target};

pub struct Link {
    pub label: &'static str,
    pub role: Role,
    /// Each starts a line.
    pub parts: Vec<Part>,
    pub target: Option<Target>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Step,
    /// Where the bad value is.
    Guilty,
    Proof(Confidence),
    Remark,
}

pub enum Part {
    Prose(String),
    Formula(String),
    Detail(String),
    /// A place, and its line of source if that is known.
    Source(String, Option<String>),
}

impl Link {
    fn new(label: &'static str, role: Role, first: Part, target: Option<Target>) -> Self {
        Self { label, role, parts: vec![first], target }
    }

    fn and(mut self, part: Option<Part>) -> Self {
        self.parts.extend(part);
        self
    }
}

pub fn links(subject: &Subject, timeline: &Timeline) -> Vec<Link> {
    let (case, finding, evidence) = (subject.case(), subject.verdict(), subject.evidence());
    let memory = Reader::new(&subject.failure.capsule, Default::default());
    let facts = Facts::new(case, evidence, &memory);
    let seen = timeline.find(case, case.seen.seq).map(Target::Entry);
    let mut links = vec![Link::new("error", Role::Step, Part::Prose(error(case)), seen)];

    if let Some(launch) = case.launch() {
        let graph = launch.node.as_ref().map_or(String::new(), |node| {
            format!(", kernel {} of a graph launched", node.index + 1)
        });
        let (title, at) = (launch.title(), case.at(launch.made.stack));
        let text = Part::Prose(format!("launch {}, {title}{graph}{at}", launch.id));
        links.push(Link::new("launch", Role::Step, text, subject.entry.map(Target::Entry)));
        if let Some(explanation) = &evidence.explanation {
            links.push(access(subject, explanation));
            if let Mishap::Access { address, .. } = &explanation.mishap {
                let text = Part::Formula(launch.render(address));
                let link = Link::new("address", Role::Step, text, Some(Target::Fault));
                links.push(link.and(values(launch, address)));
            }
        }
    }
    let strayed = subject.regions().first().filter(|region| {
        evidence.explanation.is_none() && (region.fault.is_some() || region.usage.strayed.is_some())
    });
    if let Some(buffer) = strayed.and_then(|region| region.buffer.as_ref()) {
        let text = format!("{} {}", case.buffer_name(buffer), case.particulars(buffer));
        links.push(Link::new("buffer", Role::Guilty, Part::Prose(text), Some(Target::Fault)));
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
        let value = value.map(|bits| format!(" is {}", integer((bits << spare) as i64 >> spare)));
        let text = Part::Prose(facts.cell_name(&cell, "value") + &value.unwrap_or_default());
        let role = if through_cell { Role::Guilty } else { Role::Step };
        let link = Link::new("memory", role, text, Some(Target::Cell(cell.buffer.id, cell.offset)));
        links.push(link.and(Some(Part::Detail(facts.provenance(&cell)))));
    }
    if let Some((launch, span)) = case.launch().zip(finding.argument).filter(|_| !through_cell) {
        links.push(argument(subject, launch, span));
    }

    let launched = case.launch().map(|launch| match &launch.node {
        Some(node) if node.stack.is_some() => ("put in the graph here", node.stack),
        _ => ("launched here", launch.made.stack),
    });
    let blamed = finding.blame.as_ref().map(|blame| (blame.label.as_str(), Some(blame.stack)));
    let touched = launched.is_none().then_some(("the program stopped here", case.seen.stack));
    let calls = touched.into_iter().chain(blamed.or(launched));
    links.extend(calls.filter_map(|(label, stack)| host(case, label, stack?)));

    let (proof, role) = (Part::Prose(finding.proof.clone()), Role::Proof(finding.confidence));
    let replays = (!subject.fields().is_empty()).then_some(Target::Replays);
    links.push(Link::new("proof", role, proof, replays));
    let remark = |label, text: &str, target| Link {
        parts: text.lines().map(|line| Part::Prose(line.into())).collect(),
        ..Link::new(label, Role::Remark, Part::Prose(String::new()), target)
    };
    let manual = |cause| Some(Target::Page(Page::Manual(cause)));
    links.extend(finding.help.iter().map(|help| remark("fix", help, manual(finding.cause))));
    if let Some((cause, how)) = &finding.runner_up {
        links.push(remark("or else", &format!("{cause}: {how}"), manual(*cause)));
    }
    let said = cell.map(|cell| facts.provenance(&cell));
    let unsaid = notes(&subject.failure).filter(|note| Some(*note) != said.as_deref());
    links.extend(unsaid.map(|note| remark("note", note, None)));
    links
}

fn error(case: &Case) -> String {
    let at = case.at(case.seen.stack);
    match &case.symptom {
        Symptom::Fault { call: Some(call), error } | Symptom::Refused { call, error } => {
            format!("{error} from {call}{at}")
        }
        Symptom::Fault { call: None, error } => {
            format!("{error}, which the program never checked for")
        }
        Symptom::Healthy => "none in the program, but its launch fails in a replay".into(),
        Symptom::BadSlot { .. } => format!("a crash inside the launch call{at}"),
        Symptom::HostAccess { .. } => format!("segmentation fault{at}"),
    }
}

fn access(subject: &Subject, explanation: &Explanation) -> Link {
    let source = match own_source(explanation) {
        Some(source) => {
            let code = subject.case().source_line(&source.file, source.line);
            Part::Source(place(&source.file, source.line), code.map(String::from))
        }
        None => {
            let listing = subject.listing();
            let code = listing.fault.map(|row| listing.ptx[row].text.clone());
            Part::Source(format!("PTX line {}", explanation.ptx_line), code)
        }
    };
    let label =
        if matches!(explanation.mishap, Mishap::Access { .. }) { "access" } else { "thread" };
    let text = Part::Prose(mishap(&subject.failure, explanation));
    Link::new(label, Role::Step, text, Some(Target::Kernel)).and(Some(source))
}

/// What the arguments in a formula were. The thread's own indexes are in the link before.
fn values(launch: &Launch, formula: &Formula) -> Option<Part> {
    let mut values = Vec::new();
    for factor in address::sources(formula) {
        let name = match factor.atom {
            Atom::Param { offset, size } => launch.label(Span { offset, size }),
            Atom::Iteration => "iteration".into(),
            _ => continue,
        };
        let value = format!("{name} = {}", integer(factor.value));
        if !values.contains(&value) {
            values.push(value);
        }
    }
    (!values.is_empty()).then(|| Part::Detail(format!("with {}", values.join(", "))))
}

fn argument(subject: &Subject, launch: &Launch, span: Span) -> Link {
    let row = subject.rows().get(subject.row_at(span.offset as usize));
    let (value, bytes) = match row.filter(|row| row.span == span) {
        Some(row) => (row.value.clone(), format!("bytes {}", params::hex(&row.bytes))),
        None => (integer(launch.value(span) as i64), count(span.size.into(), "byte")),
    };
    let text = Part::Prose(format!("{} = {value}", launch.argument(span)));
    let detail = format!("{bytes} at offset {} of the parameter buffer", span.offset);
    Link::new("argument", Role::Guilty, text, Some(Target::Byte(span.offset)))
        .and(Some(Part::Detail(detail)))
}

fn host(case: &Case, label: &str, stack: StackId) -> Option<Link> {
    let frame = case.frame(Some(stack))?;
    let code = frame.file.as_ref().zip(frame.line).and_then(|(file, n)| case.source_line(file, n));
    let source = Part::Source(frame.site(), code.map(String::from));
    let link = Link::new("host", Role::Step, Part::Prose(label.into()), Some(Target::Stack(stack)));
    Some(link.and(Some(source)))
}
