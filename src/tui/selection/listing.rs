//! A kernel's PTX or machine code, with each line's source and what the failing thread computed there.

use std::collections::{BTreeSet, HashMap};

use super::{Region, SelectedCall};
use crate::capsule::Launch;
use crate::code::ptx::{SourceLine, Type};
use crate::code::{CodeLoc, Program};
use crate::diagnose::address;
use crate::finding::{Atom, Condition, Explanation, Factor, Relation, ThreadFault};
use crate::frameworks::is_library_source;
use crate::tui::numbers::integer;
use crate::wording::silent::deeds;

#[derive(Default)]
pub struct Listing {
    pub ptx: Vec<ListingRow>,
    /// The rows that formed the address, in the order in which they ran, and then the fault.
    pub steps: Vec<usize>,
    /// The same rows, from the top down.
    pub slice: Vec<usize>,
    pub fault: Option<usize>,
    /// Why there is no PTX.
    pub lack: String,
}

pub struct ListingRow {
    pub at: CodeLoc,
    pub text: String,
    /// The user's own line, where it was inlined from a library's.
    pub source: Option<SourceLine>,
    /// The value that it gave the address, or the comparison that held.
    pub result: Option<String>,
}

impl Listing {
    pub fn is_machine_code(&self) -> bool {
        self.ptx.first().is_some_and(|row| row.at.offset().is_some())
    }

    pub fn of(selected: &SelectedCall) -> Self {
        let lacking = |lack: String| Self { lack, ..Self::default() };
        let Some(launch) = selected.launch() else {
            return lacking("This call launches no kernel.".into());
        };
        match selected.program() {
            Ok(Some(program)) => Self::new(program, launch, selected),
            Ok(None) => lacking(
                "No PTX is on record for this kernel, and its machine code was not lifted. That \
                 takes nvdisasm, and is done only for a launch that failed on a GPU."
                    .into(),
            ),
            Err(error) => lacking(format!("The kernel's PTX cannot be read: {error:#}")),
        }
    }

    fn new(program: &Program, launch: &Launch, selected: &SelectedCall) -> Self {
        let explanation = selected.evidence().explanation.as_ref();
        let mut results = explanation.map(|it| results(it, program, selected)).unwrap_or_default();
        let sites = selected.evidence().hazard.iter().flat_map(|it| deeds(selected.case(), it));
        let sites = Vec::from_iter(sites.map(|(site, deed)| (site.at, deed)));
        let fault = explanation.map(|explanation| explanation.at).or(sites.last().map(|it| it.0));
        let steps = explanation.iter().flat_map(|explanation| &explanation.steps);
        let ran: Vec<_> = steps
            .map(|step| step.at)
            .chain(sites.iter().rev().skip(1).map(|it| it.0))
            .chain(fault)
            .collect();
        results.extend(sites);

        let param_name = |index| Some(launch.label(launch.spans().nth(index)?));
        let (mut ptx, mut rows) = (Vec::new(), HashMap::new());
        for line in program.listing(&launch.kernel.name, &ran, param_name) {
            let mut sources = program.source(line.at);
            let own = sources.iter().position(|source| !is_library_source(&source.file));
            let source = (!sources.is_empty()).then(|| sources.swap_remove(own.unwrap_or(0)));
            let result = results.remove(&line.at);
            rows.insert(line.at, ptx.len());
            ptx.push(ListingRow { at: line.at, text: line.text, source, result });
        }
        let row = |at: &CodeLoc| rows.get(at).copied();
        let steps: Vec<_> = ran.iter().filter_map(row).collect();
        Self {
            ptx,
            slice: Vec::from_iter(BTreeSet::from_iter(steps.clone())),
            steps,
            fault: fault.as_ref().and_then(row),
            lack: "The module's PTX does not have this kernel.".into(),
        }
    }
}

/// What to show beside each instruction that the explanation names.
fn results(
    explanation: &Explanation,
    program: &Program,
    selected: &SelectedCall,
) -> HashMap<CodeLoc, String> {
    let wraps = wraps(explanation);
    let held = explanation.conditions.iter().map(|condition| (condition.at, comparison(condition)));
    let computed = explanation.steps.iter().map(|step| {
        let is_signed =
            program.instructions_at(step.at).any(|it| it.result_type() == Some(Type::S32));
        let bits = if is_signed { Type::S32.extend(step.value) } else { step.value };
        let remark = if wraps.contains(&step.at) { ", wrapped" } else { "" };
        (step.at, format!("= {}{remark}", value(selected, bits)))
    });
    held.chain(computed).collect()
}

/// The instructions at which the address's arithmetic overflowed.
fn wraps(explanation: &Explanation) -> Vec<CodeLoc> {
    let ThreadFault::Access { address, .. } = &explanation.fault else { return Vec::new() };
    let location = |factor: &Factor| match &factor.atom {
        Atom::Wrapped(wrap) => Some(wrap.at),
        _ => None,
    };
    address::sources(address).into_iter().filter_map(location).collect()
}

/// An address is told by its buffer, as in `in + 4096`, even where it has run into the next one.
fn value(selected: &SelectedCall, bits: u64) -> String {
    let is_a_start = selected.case().live().any(|buffer| buffer.address.0 == bits);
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
    match selected.regions().iter().filter_map(claim).min_by_key(|(rank, ..)| *rank) {
        Some((_, name, 0)) => name,
        Some((_, name, ahead @ 1..)) => format!("{name} + {ahead}"),
        Some((_, name, behind)) => format!("{name} - {}", behind.unsigned_abs()),
        None => integer(bits as i64),
    }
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
