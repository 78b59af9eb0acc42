//! What every rule starts from: the case, the evidence, and the pointer behind the bad access.

use std::ops::Range;

use super::address::{self, Bound, lone, span_of};
use crate::capsule::{Buffer, Case, Launch, Reader, Symptom, Write, bytes, place, words};
use crate::code::ptx::{Access, Class, Space};
use crate::code::{CodeLoc, Program};
use crate::cuda::CuResult;
use crate::finding::{Atom, Evidence, Explanation, Factor, Formula, Load, ThreadFault, Usage};
use crate::frameworks::is_library_source;
use crate::trace::{Event, Record, Span, StackId};

pub struct Facts<'a> {
    pub case: &'a Case,
    pub evidence: &'a Evidence,
    pub memory: &'a Reader<'a>,
    /// The launch's PTX, for the places and types of its instructions.
    pub code: Option<&'a Program>,
    /// The bad access, if it was to global memory and the interpreter explained it.
    pub bad: Option<BadAccess<'a>>,
}

#[derive(Clone, Copy)]
pub struct BadAccess<'a> {
    pub launch: &'a Launch,
    pub access: Access,
    pub address: &'a Formula,
    /// The pointer that the address began as.
    pub base: Option<&'a Factor>,
    /// The live buffer that the pointer belongs to.
    pub owner: Option<&'a Buffer>,
}

/// A pointer that may be the bad one.
#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    pub value: u64,
    /// Where the kernel found it, if in memory and not among its arguments.
    pub cell: Option<Cell<'a>>,
    /// The argument that is it, or that leads to it.
    pub argument: Option<Span>,
}

/// A place in memory that the kernel read.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub buffer: &'a Buffer,
    pub offset: u64,
    pub load: &'a Load,
}

impl<'a> Facts<'a> {
    pub fn new(case: &'a Case, evidence: &'a Evidence, memory: &'a Reader<'a>) -> Self {
        let mut facts = Self { case, evidence, memory, code: None, bad: None };
        if let (Some(launch), Some(ThreadFault::Access { access, address, .. })) =
            (case.launch(), facts.fault())
            && matches!(access.space, Space::Global | Space::Const)
        {
            let base = facts.base_of(address);
            let owner = base.and_then(|base| facts.owner_of(base.value as u64));
            facts.bad = Some(BadAccess { launch, access: *access, address, base, owner });
        }
        facts
    }

    pub fn explanation(&self) -> Option<&'a Explanation> {
        self.evidence.explanation.as_ref()
    }

    pub fn fault(&self) -> Option<&'a ThreadFault> {
        self.explanation().map(|explanation| &explanation.fault)
    }

    /// Whether the failure that is being explained is known to be the program's own.
    pub fn is_the_failure(&self) -> bool {
        self.evidence.reproduced || !matches!(self.case.symptom, Symptom::Fault { .. })
    }

    pub fn usage(&self, buffer: &Buffer) -> Option<&'a Usage> {
        self.evidence.coverage.as_ref()?.1.buffers.get(&buffer.id)
    }

    pub fn bounds(&self) -> impl Iterator<Item = Bound<'a>> {
        self.explanation().into_iter().flat_map(|found| &found.conditions).filter_map(Bound::of)
    }

    /// The buffer that the replay's first bad access strayed from, and the reach of all that did.
    pub fn strayed_from(&self) -> Option<(&'a Buffer, Range<i64>)> {
        let address = self.evidence.coverage.as_ref()?.1.first?.access?.address;
        self.case.live().find_map(|buffer| {
            let strayed = self.usage(buffer)?.strayed.clone()?;
            strayed.contains(&buffer.offset_of(address)).then_some((buffer, strayed))
        })
    }

    /// The first argument that points into a buffer.
    pub fn argument_into(&self, buffer: &Buffer) -> Option<Span> {
        let mut words = words(&self.case.launch()?.call.buffer, 8);
        let (offset, _) = words.find(|(_, word)| buffer.range().contains(word))?;
        Some(Span { offset: offset as u32, size: 8 })
    }

    /// Where a line of the PTX came from, as in "mosaic.cu:17".
    pub fn place(&self, at: CodeLoc) -> String {
        let sources = self.code.map(|code| code.source(at)).unwrap_or_default();
        let own = sources.iter().find(|source| !is_library_source(&source.file));
        let in_code =
            at.ptx_line().map_or(at.to_string(), |line| format!("line {line} of the PTX"));
        own.map_or(in_code, |own| place(&own.file, own.line))
    }

    /// A loaded value as the source has it, if its type can be told.
    pub fn number(&self, factor: &Factor) -> Option<String> {
        let Atom::Load(load) = &factor.atom else { return None };
        let ty = self.code?.value_type(load.at)?;
        Some(match factor.value {
            bits if ty.is_float() && ty.size() == 4 => format!("{:?}", f32::from_bits(bits as u32)),
            bits if ty.is_float() && ty.size() == 8 => format!("{:?}", f64::from_bits(bits as u64)),
            _ if ty.class == Class::Bits => return None,
            integer => integer.to_string(),
        })
    }

    /// Whether the source declares the parameter at `span` as a pointer; `None` if it is unknown.
    pub fn is_pointer(&self, span: Span) -> Option<bool> {
        let signature = &self.case.launch()?.signature;
        let param = &signature.params[signature.param_at(span.offset)?];
        Some(param.source_type.as_ref().filter(|_| param.size <= 8)?.contains('*'))
    }

    /// The live buffer whose address has these low 32 bits, and the whole address.
    pub fn widen(&self, low: u32) -> Option<(&'a Buffer, u64)> {
        let whole = |buffer: &'a Buffer| {
            let offset = u64::from(low.wrapping_sub(buffer.address.0 as u32));
            (offset < buffer.size).then_some((buffer, buffer.address.0.wrapping_add(offset)))
        };
        let allocations = self.case.live().filter(|buffer| buffer.variable().is_none());
        allocations.filter_map(whole).min_by_key(|(buffer, whole)| buffer.offset_of(*whole))
    }

    /// The pointer behind the bad access. With only machine code, each argument that may be it.
    pub fn pointers(&self) -> Vec<Pointer<'a>> {
        if let Some(base) = self.bad.and_then(|bad| bad.base) {
            let cell = if let Atom::Load(load) = &base.atom { self.cell(load) } else { None };
            return vec![Pointer {
                value: base.value as u64,
                cell,
                argument: self.argument_behind(base),
            }];
        }
        let unplaced = self.explanation().is_none() && self.evidence.overrun.is_none();
        let Some(launch) = self.case.launch().filter(|_| unplaced && self.evidence.reproduced)
        else {
            return Vec::new();
        };
        let words = (0..launch.signature.size() / 8).map(|word| Span { offset: 8 * word, size: 8 });
        let pointer =
            |span| Pointer { value: launch.value(span), cell: None, argument: Some(span) };
        let in_question = |&span: &Span| {
            self.is_pointer(span) == Some(true) || self.case.freed_at(launch.value(span)).is_some()
        };
        // Kernels are often given null or stale pointers that they never use.
        let fits_error = |pointer: &Pointer| match self.case.symptom.error() {
            Some(CuResult::MISALIGNED_ADDRESS) => !pointer.value.is_multiple_of(16),
            error => error.is_some_and(CuResult::may_be_unmapped),
        };
        words.filter(in_question).map(pointer).filter(fits_error).collect()
    }

    /// The argument that a value is, or through which the kernel came to load it.
    pub fn argument_behind(&self, factor: &Factor) -> Option<Span> {
        match &factor.atom {
            Atom::Load(load) => self.argument_behind(self.base_of(&load.address)?),
            Atom::Op { operands, .. } => self.argument_behind(self.base_of(operands.first()?)?),
            _ => span_of(factor),
        }
    }

    pub fn cell(&self, load: &'a Load) -> Option<Cell<'a>> {
        let address = load.address.value() as u64;
        let buffer = self.case.live_at(address)?;
        Some(Cell { buffer, offset: address - buffer.address.0, load })
    }

    /// Each place in memory on which the bad address depends.
    pub fn cells(&self) -> Vec<Cell<'a>> {
        let sources = self.bad.iter().flat_map(|bad| address::sources(bad.address));
        let cell = |factor: &'a Factor| match &factor.atom {
            Atom::Load(load) => self.cell(load),
            _ => None,
        };
        sources.filter_map(cell).collect()
    }

    /// Whether the bad address's distance from its pointer depends on data.
    pub fn is_indirect(&self) -> bool {
        let is_data = |factor: &'a Factor| match &factor.atom {
            Atom::Load(load) => self.cell(load).is_some_and(|cell| !self.is_setting(&cell)),
            _ => false,
        };
        self.bad.is_some_and(|bad| {
            address::factors(bad.address)
                .into_iter()
                .filter(|it| Some(*it) != bad.base)
                .any(is_data)
        })
    }

    /// What a sentence calls a pointer.
    pub fn name(&self, pointer: &Pointer) -> String {
        match (pointer.cell, pointer.argument.zip(self.case.launch())) {
            (Some(cell), _) => self.cell_name(&cell, "pointer"),
            (None, Some((span, launch))) => launch.argument(span),
            (None, None) => "the pointer".into(),
        }
    }

    /// As in "entry 3 of `table`", or "the pointer at offset 8 of `settings`".
    pub fn cell_name(&self, cell: &Cell, what: &str) -> String {
        let buffer = self.case.buffer_name(cell.buffer);
        let size = u64::from(cell.load.size.max(1));
        match address::unit(&cell.load.address) {
            _ if size == cell.buffer.size && cell.buffer.variable().is_some() => buffer,
            _ if size == cell.buffer.size => format!("the {what} in {buffer}"),
            Some(unit) if unit == size => format!("entry {} of {buffer}", cell.offset / size),
            _ => format!("the {what} at offset {} of {buffer}", cell.offset),
        }
    }

    /// The last copy, fill or launch that may have written a cell.
    pub fn writer(&self, cell: &Cell<'a>) -> Option<&'a Record> {
        let start = cell.buffer.address.0 + cell.offset;
        self.case.writers(cell.buffer, start..start + u64::from(cell.load.size)).next()
    }

    /// The last copy into a cell's buffer, if it stopped short of the cell and nothing but a fill
    /// came before; and how many bytes it wrote.
    pub fn short_copy(&self, cell: &Cell<'a>) -> Option<(&'a Record, u64)> {
        let (start, at) = (cell.buffer.address.0, cell.buffer.address.0 + cell.offset);
        let last = self.case.writers(cell.buffer, cell.buffer.range()).next()?;
        let range = Write::of(&last.event).filter(|_| matches!(last.event, Event::Copy(_)))?.range;
        let unset = self.writer(cell).is_none_or(|it| matches!(it.event, Event::Fill(_)));
        (unset && range.start == start && range.end <= at).then(|| (last, range.end - start))
    }

    /// The host's call that put a cell's value there, or that failed to.
    pub fn author(&self, cell: &Cell<'a>) -> Option<StackId> {
        self.short_copy(cell).map(|(copy, _)| copy).or_else(|| self.writer(cell))?.stack
    }

    /// Who wrote a cell, as a note.
    pub fn provenance(&self, cell: &Cell<'a>) -> String {
        if let Some((copy, size)) = self.short_copy(cell) {
            let (work, name) = (self.case.work_name(copy), self.case.buffer_name(cell.buffer));
            return format!(
                "{work} wrote only the first {} of {name}, which has {}",
                bytes(size),
                bytes(cell.buffer.size)
            );
        }
        let Some(record) = self.writer(cell) else {
            return "no copy, memset or launch on record wrote it".into();
        };
        let work = self.case.work_name(record);
        if Write::of(&record.event).is_none() {
            format!("the last work that could write it is {work}")
        } else if self.is_overwritten(cell) {
            format!("{work} put another value there, so a stray write has changed it since")
        } else {
            format!("it was last written by {work}")
        }
    }

    /// Whether a cell differs from what the copy or fill that last wrote it put there.
    fn is_overwritten(&self, cell: &Cell<'a>) -> bool {
        let (size, address) = (cell.load.size, cell.buffer.address.0 + cell.offset);
        let put =
            self.writer(cell).and_then(|record| Write::of(&record.event)?.number(address, size));
        let held = self.memory.number(cell.buffer.id, cell.offset, size);
        let own_doing = self.usage(cell.buffer).is_some_and(|usage| usage.written);
        put.zip(held).is_some_and(|(put, held)| put != held) && !own_doing
    }

    /// Whether a cell was captured after the launch had run, and the launch may have changed it.
    pub fn is_from_afterwards(&self, cell: &Cell<'a>) -> bool {
        self.case.symptom.is_a_kernels_doing()
            && !self.memory.is_rebuilt(cell.buffer.id)
            && self.usage(cell.buffer).is_some_and(|usage| usage.written)
            && !self.writer(cell).is_some_and(|record| self.case.is_input(cell.buffer, record))
    }

    /// A value that a replay loaded from a cell, with a warning if the launch found another there.
    pub fn loaded(&self, cell: &Cell<'a>, value: impl std::fmt::Display) -> String {
        match self.is_from_afterwards(cell) {
            true => format!("{value} (read after the fault, not at the launch)"),
            false => value.to_string(),
        }
    }

    /// Why what the bad address was loaded from may not be what the launch found there.
    pub fn doubt(&self) -> Option<String> {
        let launch = self.case.launch()?;
        self.cells().iter().find_map(|cell| {
            let name = self.case.buffer_name(cell.buffer);
            let by_kernel =
                self.writer(cell).is_some_and(|record| Write::of(&record.event).is_none());
            let by_sibling = cell.buffer.variable().is_some() && launch.follows_sibling;
            if self.writer(cell).is_some_and(|record| self.case.is_input(cell.buffer, record)) {
                None
            } else if self.usage(cell.buffer).is_some_and(|usage| usage.written) {
                Some(format!("the address depends on {name}, which this launch also writes"))
            } else if self.is_overwritten(cell) {
                Some(format!(
                    "an earlier overrun may have damaged {name}: `--guard` would catch it"
                ))
            } else if self.memory.is_rebuilt(cell.buffer.id) && (by_kernel || by_sibling) {
                Some(format!(
                    "{name} was rebuilt from copies, and an earlier launch could have written it"
                ))
            } else {
                None
            }
        })
    }

    fn owner_of(&self, pointer: u64) -> Option<&'a Buffer> {
        let biased = || {
            let map = self.case.address_map();
            let near = map.near(pointer).filter_map(|id| self.case.buffer(id));
            near.filter(|buffer| buffer.is_live_at(self.case.now())).last()
        };
        self.case
            .freed_at(pointer)
            .map_or_else(|| self.case.live_at(pointer).or_else(biased), |_| None)
    }

    /// Of the terms that are added as they are, the one most like a pointer.
    pub fn base_of<'f>(&self, formula: &'f Formula) -> Option<&'f Factor> {
        let likeness = |factor: &Factor| {
            let value = factor.value as u64;
            let declared = span_of(factor).and_then(|span| self.is_pointer(span));
            match &factor.atom {
                Atom::Builtin(_) | Atom::Iteration => 0,
                Atom::Variable { .. } => 7,
                _ if self.case.live_at(value).or(self.case.freed_at(value)).is_some() => 6,
                _ if declared == Some(true) || self.case.host_at(value).is_some() => 5,
                Atom::Load(load) if load.size == 8 => 4,
                Atom::Param { size: 8, .. } if declared.is_none() => 3,
                _ if self.widen(value as u32).is_some() => 2,
                _ => 1,
            }
        };
        let candidates =
            formula.terms.iter().filter_map(lone).filter(|factor| likeness(factor) > 0);
        candidates.rev().max_by_key(|factor| likeness(factor))
    }
}
