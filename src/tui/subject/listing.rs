//! A kernel's PTX, with each line's source and what the failing thread computed there.

use std::collections::HashMap;

use super::Subject;
use crate::capsule::Launch;
use crate::finding::{Condition, Explanation, Relation};
use crate::module::is_library_source;
use crate::ptx::{Module, SourceLine};
use crate::tui::numbers::integer;

#[derive(Default)]
pub struct Listing {
    pub ptx: Vec<Instruction>,
    /// The rows that formed the address, in the order in which they ran, and then the fault.
    pub steps: Vec<usize>,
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
        let parse = || subject.failure.capsule.ptx()?.map(|text| Module::parse(&text)).transpose();
        match parse() {
            Ok(Some(module)) => Self::new(&module, launch, subject.evidence().explanation.as_ref()),
            Ok(None) => lacking(
                "No PTX is on record for this kernel. Build it with a `compute_` target, as \
                 `-arch=sm_90` includes, to see its instructions."
                    .into(),
            ),
            Err(error) => lacking(format!("The kernel's PTX cannot be read: {error:#}")),
        }
    }

    fn new(module: &Module, launch: &Launch, explanation: Option<&Explanation>) -> Self {
        let (mut results, mut ran) = (HashMap::new(), Vec::new());
        if let Some(explanation) = explanation {
            let held = |condition: &Condition| (condition.ptx_line, comparison(condition));
            results.extend(explanation.conditions.iter().map(held));
            for step in &explanation.steps {
                results.insert(step.ptx_line, format!("= {}", integer(step.value as i64)));
                ran.push(step.ptx_line);
            }
            ran.push(explanation.ptx_line);
        }
        let (lines, mut ptx) = (module.text().lines().collect::<Vec<_>>(), Vec::new());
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
                let mut text = tidy(lines[line as usize - 1], launch);
                if line == first.line && text == "{" {
                    text = format!("{} {{", crate::module::demangle(&function.header.name));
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
        let fault = explanation.and_then(|explanation| row(&explanation.ptx_line));
        let steps = ran.iter().filter_map(row).collect();
        Self { ptx, steps, fault, lack: "The module's PTX does not have this kernel.".into() }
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
