//! One finding, as a person reads it.

use std::fmt::Display;

use super::last_good::comparison;
use super::params::{self, ParamRow};
use super::style::{BAD, BOLD, FAINT, GOOD, GUTTER, PLAIN, Page, UNSURE, printable};
use super::{Report, library_call, origin, summary, tensor_maps, tensors};
use crate::capsule::{Case, Launch, Reader, Symptom, bytes, place};
use crate::code::CodeLoc;
use crate::code::ptx::{AccessKind, SourceLine, Space};
use crate::cuda::CuResult;
use crate::diagnose::Facts;
use crate::finding::{Atom, Confidence, Explanation, Finding, Reason, ReasonKind, ThreadFault};
use crate::frameworks::is_library_source;
use crate::record::Failure;
use crate::trace::{Span, StackId};
use crate::wording::silent::deeds;

/// A longer parameter buffer is shown only where it holds a pointer or the mistake.
const ROWS_IN_FULL: usize = 16;

/// Every finding, and then the summary.
pub fn full_text(report: &Report) -> String {
    let findings: Vec<_> = report.failures.iter().map(finding).collect();
    findings.join("\n") + &summary(report)
}

/// With ANSI styles, for `anstream` to keep or drop.
pub fn finding(failure: &Failure) -> String {
    let (case, finding) = (&failure.capsule.case, &failure.diagnosis.finding);
    let mut page = Page::default();
    page.line(&[
        (BAD, &format!("error[{}]", finding.cause)),
        (BOLD, ": "),
        (BOLD, &finding.summary),
    ]);
    page.line(&[(PLAIN, "  "), (PLAIN, &symptom(case))]);
    origin::lines(&mut page, case);

    match case.symptom {
        Symptom::HostAccess { .. } => {
            host_line(&mut page, case, case.seen.stack, "the CPU faults here")
        }
        Symptom::FailedCall(_) => host_line(&mut page, case, case.seen.stack, "refused here"),
        Symptom::Leak(_) => host_line(&mut page, case, case.seen.stack, "allocated here"),
        _ => {}
    }
    for (site, deed) in failure.diagnosis.evidence.hazard.iter().flat_map(|it| deeds(case, it)) {
        kernel_line(&mut page, failure, (site.own_source(), site.at), &deed);
    }
    if let (Some(launch), Some(explanation)) =
        (case.launch(), &failure.diagnosis.evidence.explanation)
    {
        let place = (own_source(explanation), explanation.at);
        kernel_line(&mut page, failure, place, &thread_fault(failure, explanation));
        if let Some(address) = explanation.fault.address() {
            page.gap();
            page.line(&[(PLAIN, "  address = "), (PLAIN, &launch.render(&address))]);
        }
        if explanation.fault.surface().is_some() {
            page.gap();
        }
        tensor_maps::coordinates(&mut page, launch, explanation);
    }
    library_call::table(&mut page, case);
    let tensors = tensors::rows(case, finding);
    tensors::table(&mut page, case, &tensors);
    // The parameters of a library's kernel are its own affair, unless one of them is blamed. Behind
    // an assertion, tensors say all that their pointers do.
    let is_said = case.symptom.error().is_some_and(CuResult::may_be_assertion)
        && tensors.iter().any(|it| it.is_blamed);
    if let Some(launch) =
        case.launch().filter(|it| (it.library.is_none() || finding.argument.is_some()) && !is_said)
    {
        parameters(&mut page, case, launch, finding);
        tensor_maps::lines(&mut page, &failure.capsule);
    }
    if let Some(blame) = &finding.blame {
        host_line(&mut page, case, Some(blame.stack), &blame.label);
    }
    page.gap();
    conclusion(&mut page, failure);
    page.finish()
}

/// What the program saw, and where.
pub fn symptom(case: &Case) -> String {
    let launch = case.launch().map(|launch| {
        let node = launch.node.as_ref().map_or(String::new(), |node| {
            format!(", kernel {} of a graph launched{}", node.index + 1, case.at(launch.made.stack))
        });
        let (id, title, at) = (launch.id, launch.title(), case.at(launch.origin()));
        match launch.ancestor() {
            Some(host) => format!("launch {id}, {}{at}{node}, in its child {title}", host.title()),
            None => format!("launch {id}, {title}{at}{node}"),
        }
    });
    let rank = case
        .process
        .rank
        .map_or(String::new(), |rank| format!("rank {rank} on {}: ", case.process.host));
    let what = match (&case.symptom, launch) {
        (Symptom::Fault { error, call: None }, Some(launch)) => {
            format!("{launch}, ended in {error}, which the program never checked for")
        }
        (Symptom::Fault { error, .. }, Some(launch)) => format!("{launch}, ended in {error}"),
        (Symptom::Refused { error, .. }, Some(launch)) => {
            format!("{launch}, was refused with {error}")
        }
        (Symptom::Interrupted, Some(launch)) => {
            format!("{launch}, was still running when the program was stopped")
        }
        (Symptom::Leak(_), _) => "the program ended with the memory still allocated".into(),
        (Symptom::Healthy | Symptom::Mistyped { .. } | Symptom::Unordered(_), Some(launch)) => {
            format!("{launch}, raises no error")
        }
        (Symptom::BadSlot { .. }, Some(launch)) => {
            format!("{launch}, crashed inside the launch call")
        }
        (Symptom::Fault { error, .. }, None) => {
            format!("the program got {error}{}", case.at(case.seen.stack))
        }
        (Symptom::FailedCall(bad), _) => {
            format!("{}{} was refused with {}", bad.call, case.at(case.seen.stack), bad.error)
        }
        (Symptom::Overwritten { buffer, .. }, launch) => {
            let after = launch.map_or(String::new(), |launch| format!(" after {launch}"));
            format!("--guard found the padding of allocation {buffer} changed{after}")
        }
        _ => format!("segmentation fault{}", case.at(case.seen.stack)),
    };
    let test = case.test().map_or(String::new(), |test| format!("test `{test}`: "));
    rank + &test + &what
}

fn excerpt(
    page: &mut Page,
    title: &str,
    number: Option<impl Display>,
    code: Option<&str>,
    label: &str,
) {
    page.gap();
    let (Some(number), Some(code)) = (number, code) else {
        return page.line(&[(PLAIN, "  "), (GUTTER, title), (PLAIN, ": "), (PLAIN, label)]);
    };
    let (number, code) = (format!("  {number} |"), code.trim().replace('\t', " "));
    let margin = " ".repeat(number.len() - 1);
    page.line(&[(PLAIN, &margin[1..]), (GUTTER, "--> "), (PLAIN, title)]);
    page.line(&[(GUTTER, &number), (PLAIN, " "), (PLAIN, &code)]);
    page.line(&[(PLAIN, &margin), (GUTTER, "| "), (BAD, label)]);
}

fn host_line(page: &mut Page, case: &Case, stack: Option<StackId>, label: &str) {
    if let Some(frame) = case.frame(stack) {
        excerpt(page, &frame.site(), frame.line, case.source_of(frame), label);
    }
}

/// The user's own line. One in the toolkit's headers, such as atomicAdd's, is not the mistake.
pub fn own_source(explanation: &Explanation) -> Option<&SourceLine> {
    let own = explanation.source.iter().find(|source| !is_library_source(&source.file));
    own.or(explanation.source.first())
}

/// The instruction that went wrong, where the kernel has only machine code.
pub fn machine_instruction(failure: &Failure, at: CodeLoc) -> Option<String> {
    at.offset()?;
    failure.capsule.program().ok()??.text(at).map(String::from)
}

fn kernel_line(
    page: &mut Page,
    failure: &Failure,
    (source, at): (Option<&SourceLine>, CodeLoc),
    label: &str,
) {
    let case = &failure.capsule.case;
    match source {
        Some(source) => {
            let code = case.source_line(&source.file, source.line);
            excerpt(page, &place(&source.file, source.line), Some(source.line), code, label);
            if let Some(instruction) = machine_instruction(failure, at) {
                page.labelled(BOLD, "code", &format!("`{instruction}`, at {at}"));
            }
        }
        None => {
            let program = failure.capsule.program().ok().flatten();
            let code = program.as_ref().and_then(|program| program.text(at));
            let number = match at {
                CodeLoc::PtxLine(line) => line.to_string(),
                CodeLoc::SassOffset(offset) => format!("{offset:04x}"),
            };
            excerpt(page, &at.to_string(), Some(number), code, label);
        }
    }
}

/// What the failing thread did, as in "thread 0 of block 0 reads just past the end of `in`".
pub fn thread_fault(failure: &Failure, explanation: &Explanation) -> String {
    let (case, memory) = (&failure.capsule.case, Reader::new(&failure.capsule, Default::default()));
    thread_fault_in(&Facts::new(case, &failure.diagnosis.evidence, &memory), explanation)
}

/// As `thread_fault`, for a caller that has the facts.
pub fn thread_fault_in(facts: &Facts, explanation: &Explanation) -> String {
    let case = facts.case;
    let shape = case.launch().map(|launch| launch.call.shape).unwrap_or_default();
    let who = shape.thread_name(explanation.thread, explanation.block);
    let (access, address, iterations) = match &explanation.fault {
        ThreadFault::Access { access, address, iterations, .. } => (access, address, iterations),
        ThreadFault::StackOverflow { .. } => return format!("{who} runs out of stack"),
        ThreadFault::Assert { .. } => return format!("{who} fails the assertion"),
        ThreadFault::Trap => return format!("{who} traps"),
        ThreadFault::TensorCopy(copy) => return format!("{who} {}", tensor_maps::deed(case, copy)),
        ThreadFault::Surface(access) => {
            let place = Vec::from_iter(access.coordinates.iter().map(|it| it.value().to_string()));
            let (verb, place, size) = (verb(access.kind), place.join(", "), access.size_in_words());
            return format!("{who} {verb} at ({place}) in a surface of {size}");
        }
    };
    let verb = verb(access.kind);
    let owner = facts.bad.and_then(|bad| bad.owner);
    let target = match (access.space, owner) {
        (Space::Shared, _) => "outside shared memory".into(),
        (Space::Local, _) => "outside a local array".into(),
        (_, Some(buffer)) => {
            let (offset, name) = (buffer.offset_of(access.address), case.buffer_name(buffer));
            match offset.saturating_sub(buffer.size as i64) {
                _ if offset < 0 => {
                    format!("{} before the start of {name}", bytes(offset.unsigned_abs()))
                }
                0 => format!("just past the end of {name}"),
                past if past > 0 => format!("{} past the end of {name}", bytes(past as u64)),
                _ => format!("{} at byte {offset} of {name}", bytes(access.size.into())),
            }
        }
        (_, None) => {
            case.resolve(access.address).unwrap_or(format!("address {:#x}", access.address))
        }
    };
    let mut factors = address.terms.iter().flat_map(|term| &term.factors);
    let round = factors
        .find(|factor| factor.atom == Atom::Iteration)
        .map(|round| round.value.saturating_add(1));
    // The compiler knows how its own arrays are aligned, so it merges a loop's accesses to them.
    let may_be_merged = matches!(access.space, Space::Local | Space::Shared) && access.size > 4;
    let when = match (round, iterations) {
        (Some(round), all) if may_be_merged => {
            let all = all.map_or(String::new(), |all| format!(" of {all}"));
            format!(", in the loop's {}-byte access {round}{all}", access.size)
        }
        (Some(round), Some(all)) => format!(", in iteration {round} of {all}"),
        (Some(round), None) => format!(", in iteration {round}"),
        (None, _) => String::new(),
    };
    format!("{who} {verb} {target}{when}")
}

fn verb(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "reads",
        AccessKind::Write => "writes",
        AccessKind::Atomic => "updates",
    }
}

fn parameters(page: &mut Page, case: &Case, launch: &Launch, finding: &Finding) {
    let guilty = |row: &ParamRow| finding.argument.is_some_and(|span| span.overlaps(row.span));
    let mut rows = params::rows(case, launch);
    let all = rows.len();
    if all > ROWS_IN_FULL {
        let telling = |row: &ParamRow| {
            guilty(row) || row.span.size == 8 && case.live_at(launch.value(row.span)).is_some()
        };
        let small = |row: &ParamRow| {
            row.param.is_some_and(|param| launch.signature.params[param].size <= 8)
        };
        rows.retain(|row| telling(row) || small(row) || row.is_in_map && !row.value.is_empty());
    }
    if rows.is_empty() {
        return;
    }
    page.gap();
    table(page, &rows, finding.argument);
    if rows.len() < all {
        page.line(&[(FAINT, &format!("  ({} more rows hold no pointer)", all - rows.len()))]);
    }
    let moved =
        launch.spans().zip(finding.host_layout.iter().flatten()).filter(|(read, put)| read != *put);
    for (index, (read, put)) in moved.enumerate() {
        if index == 0 {
            page.gap();
        }
        let value = case.resolve(launch.value(*put)).unwrap_or(launch.value(*put).to_string());
        page.line(&[(
            PLAIN,
            &format!(
                "  the host wrote {} at {:#04x}, not {:#04x}: {value}",
                launch.label(read),
                put.offset,
                read.offset
            ),
        )]);
    }
}

/// Points at the rows that overlap `guilty`.
pub fn table(page: &mut Page, rows: &[ParamRow], guilty: Option<Span>) {
    let width = rows
        .iter()
        .map(|row| row.declared.chars().count())
        .chain(["signature".len()])
        .max()
        .unwrap_or(0);
    page.line(&[(FAINT, &format!("  offset  {:23}  {:width$}  value", "bytes", "signature"))]);
    for row in rows {
        let (offset, hex) = (format!("{:#04x}", row.span.offset), params::hex(&row.bytes));
        let text = format!("  {offset:6}  {hex:23}  {:width$}  {}", row.declared, row.value);
        match (guilty.is_some_and(|span| span.overlaps(row.span)), row.param) {
            (true, _) => page.line(&[(BOLD, &text), (BAD, "  <--")]),
            (false, Some(_)) => page.line(&[(PLAIN, &text)]),
            (false, None) => page.line(&[(FAINT, text.trim_end())]),
        }
    }
}

fn conclusion(page: &mut Page, failure: &Failure) {
    let (case, finding, evidence) =
        (&failure.capsule.case, &failure.diagnosis.finding, &failure.diagnosis.evidence);
    let style = if finding.confidence == Confidence::Confirmed { GOOD } else { UNSURE };
    page.labelled(style, &finding.confidence.to_string(), &finding.proof);
    reasoning(finding).for_each(|(label, text)| page.labelled(BOLD, label, &text));
    if !finding.trail.is_empty() {
        let steps = Vec::from_iter(finding.trail.iter().map(|step| printable(&step.text)));
        page.labelled(BOLD, "trail", &steps.join("\n"));
    }
    if let Some(comparison) = comparison(failure) {
        page.labelled(BOLD, "history", &comparison.summary);
    }
    notes(failure).for_each(|note| page.labelled(BOLD, "note", note));
    if finding.confidence == Confidence::Located {
        evidence.trials.iter().for_each(|trial| {
            page.labelled(BOLD, "tried", &format!("{}: {}", trial.what, trial.outcome))
        });
    }
    if let Some(help) = &finding.help {
        page.labelled(BOLD, "help", help);
    }
    let device = match (&case.device.name, &evidence.device) {
        (recorded, Some(replayed)) if recorded != replayed => {
            format!("{recorded}, replayed on {replayed}")
        }
        (recorded, _) => recorded.clone(),
    };
    if !device.is_empty() {
        page.labelled(BOLD, "device", &device);
    }
}

/// What speaks for the cause, then the runner-up, and then what was tried and ruled out.
pub fn reasoning(finding: &Finding) -> impl Iterator<Item = (&'static str, String)> {
    let is_for = |reason: &&Reason| matches!(reason.kind, ReasonKind::Witness | ReasonKind::Hint);
    let (own, others): (Vec<_>, Vec<_>) = finding.reasoning.iter().partition(is_for);
    let line = |reason: &Reason| (reason.kind.label(), reason.text.clone());
    let runner_up =
        finding.runner_up.iter().map(|(cause, how)| ("or else", format!("{cause}: {how}")));
    own.into_iter().map(line).chain(runner_up).chain(others.into_iter().map(line))
}

/// What else a reader should know, and what would have made the report say more.
pub fn notes(failure: &Failure) -> impl Iterator<Item = &str> {
    let (case, finding, evidence) =
        (&failure.capsule.case, &failure.diagnosis.finding, &failure.diagnosis.evidence);
    let bare_kernel = evidence.explanation.as_ref().is_some_and(|found| found.source.is_empty())
        && !case.launch().is_some_and(|launch| case.is_frameworks(launch));
    let bare_host = case.frame(case.origin()).is_some_and(|frame| frame.line.is_none());
    let flags = match (bare_kernel, bare_host) {
        (true, true) => Some("build with `-lineinfo -g` for source lines and parameter names"),
        (true, false) => {
            Some("build the kernel with `-lineinfo` for its source lines and parameter names")
        }
        (false, true) => Some("build with `-g` for the host's source lines"),
        (false, false) => None,
    };
    let notes = finding.notes.iter().chain(&evidence.limits).chain(&case.gaps).map(String::as_str);
    notes.chain(flags)
}
