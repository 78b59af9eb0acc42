//! A kernel's PTX, with each line's source and what the failing thread computed there.

use std::collections::{BTreeSet, HashMap};

use super::{Region, Subject};
use crate::capsule::Launch;
use crate::code::ptx::{Module, SourceLine, Type};
use crate::diagnose::address;
use crate::finding::{Atom, Condition, Explanation, Factor, Relation, ThreadFault};
use crate::frameworks::is_library_source;
use crate::tui::numbers::integer;

#[derive(Default)]
pub struct Listing {
    pub ptx: Vec<Instruction>,
    /// The rows that formed the address, in the order in which they ran, and then the fault.
    pub steps: Vec<usize>,
    /// The same rows, from the top down.
    pub slice: Vec<usize>,
    pub fault: Option<usize>,
    /// Why there is no PTX.
    pub lack: String,
}

pub struct Instruction {
    pub line: u32,
    pub text: String,
    /// The user's own line, where it was inlined from a library's.
    pub source: Option<SourceLine>,
    /// The value that it gave the address, or the comparison that held.
    pub result: Option<String>,
}

impl Listing {
    pub fn of(subject: &Subject) -> Self {
        let lacking = |lack: String| Self { lack, ..Self::default() };
        let Some(launch) = subject.launch() else {
            return lacking("This call launches no kernel.".into());
        };
        match subject.program() {
            Ok(Some(program)) => Self::new(program.ptx(), launch, subject),
            Ok(None) => lacking(
                "No PTX is on record for this kernel. Build it with a `compute_` target, as \
                 `-arch=sm_90` includes, to see its instructions."
                    .into(),
            ),
            Err(error) => lacking(format!("The kernel's PTX cannot be read: {error:#}")),
        }
    }

    fn new(module: &Module, launch: &Launch, subject: &Subject) -> Self {
        let explanation = subject.evidence().explanation.as_ref();
        let (lines, mut ptx) = (module.text().lines().collect::<Vec<_>>(), Vec::new());
        let (mut results, mut ran) = (HashMap::new(), Vec::new());
        if let Some(explanation) = explanation {
            let held = |condition: &Condition| {
                (condition.at.ptx_line().unwrap_or(0), comparison(condition))
            };
            results.extend(explanation.conditions.iter().map(held));
            let wraps = wraps(explanation);
            for step in &explanation.steps {
                let text = lines
                    .get((step.at.ptx_line().unwrap_or(0) as usize).wrapping_sub(1))
                    .unwrap_or(&"");
                let is_signed = text.split_whitespace().any(gives_an_int);
                let bits = if is_signed { i64::from(step.value as i32) as u64 } else { step.value };
                let remark =
                    if wraps.contains(&step.at.ptx_line().unwrap_or(0)) { ", wrapped" } else { "" };
                results.insert(
                    step.at.ptx_line().unwrap_or(0),
                    format!("= {}{remark}", value(subject, bits)),
                );
                ran.push(step.at.ptx_line().unwrap_or(0));
            }
            ran.push(explanation.at.ptx_line().unwrap_or(0));
        }
        for function in module.functions() {
            let body = module.body(function);
            let Some((first, last)) = body.first().zip(body.last()) else { continue };
            let numbers = first.line..=last.line;
            if function.header.name != launch.kernel.name
                && !ran.iter().any(|line| numbers.contains(line))
            {
                continue;
            }
            for line in numbers {
                let mut text = tidy(lines.get(line as usize - 1).unwrap_or(&""), launch);
                if line == first.line && text == "{" {
                    text =
                        format!("{} {{", crate::code::container::demangle(&function.header.name));
                }
                let noise = [".loc ", ".reg ", "//", ".pragma "];
                if text.is_empty() || noise.iter().any(|start| text.starts_with(start)) {
                    continue;
                }
                let mut places = module.source_line(line);
                let own = places.iter().position(|place| !is_library_source(&place.file));
                let source = (!places.is_empty()).then(|| places.swap_remove(own.unwrap_or(0)));
                ptx.push(Instruction { line, text, source, result: results.remove(&line) });
            }
        }
        let row = |line: &u32| ptx.binary_search_by_key(line, |found| found.line).ok();
        let fault =
            explanation.and_then(|explanation| row(&explanation.at.ptx_line().unwrap_or(0)));
        let steps: Vec<_> = ran.iter().filter_map(row).collect();
        let slice = Vec::from_iter(BTreeSet::from_iter(steps.clone()));
        Self {
            ptx,
            steps,
            slice,
            fault,
            lack: "The module's PTX does not have this kernel.".into(),
        }
    }
}

/// The lines at which the address's arithmetic overflowed.
fn wraps(explanation: &Explanation) -> Vec<u32> {
    let ThreadFault::Access { address, .. } = &explanation.fault else { return Vec::new() };
    let line = |factor: &Factor| match &factor.atom {
        Atom::Wrapped(wrap) => Some(wrap.at.ptx_line().unwrap_or(0)),
        _ => None,
    };
    address::sources(address).into_iter().filter_map(line).collect()
}

/// Whether this is an opcode whose result is a signed 32-bit number.
fn gives_an_int(word: &str) -> bool {
    let types = word.split('.').filter(|part| Type::parse(part).is_some());
    !word.contains(".wide") && types.take(1).eq(["s32"])
}

/// An address is told by its buffer, as in `in + 4096`, even where it has run into the next one.
fn value(subject: &Subject, bits: u64) -> String {
    let is_a_start = subject.case().live().any(|buffer| buffer.address.0 == bits);
    let claim = |region: &Region| {
        let offset = region.buffer.as_ref()?.offset_of(bits);
        let was_loaded = region.loaded.as_ref().is_some_and(|it| it.contains(&(offset as u64)));
        let (fault, size) = (region.fault.unwrap_or(0), region.size as i64);
        let is_on_the_way = (fault.min(0)..=fault.max(size)).contains(&offset);
        let claims = [
            region.fault == Some(offset),
            offset == 0 || was_loaded,
            is_on_the_way && !is_a_start && bits >> 32 > 0,
        ];
        Some((claims.iter().position(|holds| *holds)?, region.name.clone(), offset))
    };
    match subject.regions().iter().filter_map(claim).min_by_key(|(rank, ..)| *rank) {
        Some((_, name, 0)) => name,
        Some((_, name, ahead @ 1..)) => format!("{name} + {ahead}"),
        Some((_, name, behind)) => format!("{name} - {}", behind.unsigned_abs()),
        None => integer(bits as i64),
    }
}

/// Single spaces, and the source's name for a parameter in place of `kernel_param_3`.
fn tidy(line: &str, launch: &Launch) -> String {
    let text = line.split_whitespace().collect::<Vec<_>>().join(" ");
    let renamed = || {
        let (before, after) = text.split_once(&format!("{}_param_", launch.kernel.name))?;
        let rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
        let span = launch.spans().nth(after[..after.len() - rest.len()].parse().ok()?)?;
        Some(format!("{before}{}{rest}", launch.label(span)))
    };
    renamed().unwrap_or(text)
}

fn comparison(Condition { left, relation, right, .. }: &Condition) -> String {
    let sign = match relation {
        Relation::Less => "<",
        Relation::LessOrEqual => "<=",
        Relation::Equal => "==",
        Relation::NotEqual => "!=",
    };
    format!("{} {sign} {}", integer(left.value()), integer(right.value()))
}
