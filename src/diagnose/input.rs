//! The numbers that the host gives a launch, whether as arguments or in a struct in memory.

use super::address::{factors, lone, sources, span_of, varies};
use super::facts::{Cell, Facts};
use super::hypothesis::set;
use crate::capsule::{Buffer, Write};
use crate::code::ptx::{InputPlace, Use};
use crate::cuda::DeviceAddr;
use crate::finding::{Atom, Edit, Factor, Formula, InputId, Term};
use crate::trace::Span;

/// A larger buffer holds data, and not a launch's settings.
const LARGEST_SETTINGS: u64 = 1024;
/// The most words of a struct that are taken for counts.
const MOST_FIELDS: usize = 24;

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Argument(Span),
    Memory(DeviceAddr),
}

/// A value that is the same for every thread.
#[derive(Clone)]
pub struct Input {
    pub id: InputId,
    pub storage: Storage,
    pub size: u32,
    pub value: u64,
    /// The argument that it is, or that leads to it.
    pub argument: Option<Span>,
}

impl Input {
    pub fn set(&self, value: u64) -> Edit {
        match self.storage {
            Storage::Argument(span) => set(span, value),
            Storage::Memory(address) => {
                Edit::Memory { address, bytes: value.to_le_bytes()[..self.size as usize].to_vec() }
            }
        }
    }

    pub fn is(&self, factor: &Factor) -> bool {
        match (self.storage, &factor.atom) {
            (Storage::Memory(at), Atom::Load(load)) => load.address.value() as u64 == at.0,
            (storage, _) => span_of(factor).is_some_and(|span| storage == Storage::Argument(span)),
        }
    }

    pub fn is_in(&self, formula: &Formula) -> bool {
        factors(formula).into_iter().any(|factor| self.is(factor))
    }
}

impl<'a> Facts<'a> {
    pub fn input(&self, factor: &'a Factor) -> Option<Input> {
        match &factor.atom {
            Atom::Load(load) => {
                let cell = self.cell(load).filter(|cell| self.is_setting(cell))?;
                self.field(&cell, cell.offset, load.size, self.argument_behind(factor))
            }
            _ => self.argument(span_of(factor)?),
        }
    }

    pub fn argument(&self, span: Span) -> Option<Input> {
        let launch = self.case.launch()?;
        Some(Input {
            id: InputId::Argument(span),
            storage: Storage::Argument(span),
            size: span.size,
            value: launch.value(span),
            argument: Some(span),
        })
    }

    fn field(&self, of: &Cell, offset: u64, size: u32, argument: Option<Span>) -> Option<Input> {
        Some(Input {
            id: InputId::Field { buffer: of.buffer.id, offset, size },
            storage: Storage::Memory(DeviceAddr(of.buffer.address.0.wrapping_add(offset))),
            size,
            value: self.memory.number(of.buffer.id, offset, size)?,
            argument,
        })
    }

    /// Whether every thread reads this place, in a small buffer that no kernel fills.
    pub fn is_setting(&self, cell: &Cell<'a>) -> bool {
        let usage = self.usage(cell.buffer);
        let is_looked_up = |term: &Term| {
            lone(term).is_none() && term.factors.iter().any(|it| matches!(it.atom, Atom::Load(_)))
        };
        cell.buffer.size <= LARGEST_SETTINGS
            && !factors(&cell.load.address).into_iter().any(varies)
            && !cell.load.address.terms.iter().any(is_looked_up)
            && !usage.is_some_and(|usage| usage.written)
            && self.writer(cell).is_none_or(|record| Write::of(&record.event).is_some())
    }

    /// Whether the bad address's distance from its pointer depends on data.
    pub fn is_indirect(&self) -> bool {
        let is_data = |factor: &'a Factor| match &factor.atom {
            Atom::Load(load) => self.cell(load).is_some_and(|cell| !self.is_setting(&cell)),
            _ => false,
        };
        self.bad.is_some_and(|bad| {
            factors(bad.address).into_iter().filter(|it| Some(*it) != bad.base).any(is_data)
        })
    }

    /// Whether the failing thread kept an index below it.
    pub fn is_limit(&self, input: &Input) -> bool {
        self.bounds().any(|bound| input.is_in(bound.limit))
    }

    /// Every factor on which the bad address, or reaching it, depends.
    pub fn involved(&self) -> impl Iterator<Item = &'a Factor> {
        let conditions = self.explanation().into_iter().flat_map(|found| &found.conditions);
        let sides = conditions.flat_map(|condition| [&condition.left, &condition.right]);
        self.bad.map(|bad| bad.address).into_iter().chain(sides).flat_map(sources)
    }

    pub fn is_involved(&self, input: &Input) -> bool {
        self.involved().any(|factor| input.is(factor))
    }

    /// What the kernel does with an input. Where that cannot be told it counts as data.
    pub fn use_of(&self, input: &Input) -> Use {
        if self.is_involved(input) {
            return Use::Steers;
        }
        let known = self.uses.zip(self.place_of(input));
        known.map_or(Use::Data, |(uses, place)| uses.of(&place, input.size))
    }

    fn place_of(&self, input: &Input) -> Option<InputPlace> {
        match input.storage {
            Storage::Argument(span) => Some(InputPlace::Argument { offset: span.offset }),
            Storage::Memory(at) => {
                let buffer = self.case.live_at(at.0)?;
                if let Some(name) = buffer.variable() {
                    let offset = at.0 - buffer.address.0;
                    return Some(InputPlace::Variable { name: name.into(), offset });
                }
                let pointer = self.argument_into(buffer)?;
                let offset = at.0.checked_sub(self.case.launch()?.value(pointer))?;
                Some(InputPlace::Behind { pointer: pointer.offset, offset })
            }
        }
    }

    /// The inputs that could be counts or sizes, with those that the bad access depends on first.
    /// A value that the kernel only stores or computes with is none, whatever size it equals. One
    /// that it never uses may be the one that it should have used.
    pub fn counts(&self) -> Vec<Input> {
        let Some(launch) = self.case.launch() else { return Vec::new() };
        let mut all: Vec<_> = self.involved().filter_map(|factor| self.input(factor)).collect();
        for (span, param) in launch.spans().zip(&launch.signature.params) {
            if param.size > 8 {
                let words = (span.offset..span.offset.saturating_add(span.size - 3))
                    .step_by(4)
                    .take(MOST_FIELDS);
                all.extend(words.filter_map(|offset| self.argument(Span { offset, size: 4 })));
            } else if !param.ptx_type.as_ref().is_some_and(|kind| kind.starts_with(".f")) {
                all.extend(self.argument(span));
            }
        }
        for cell in self.cells().iter().filter(|cell| self.is_setting(cell)) {
            let words = (0..cell.buffer.size).step_by(4).take(MOST_FIELDS);
            all.extend(words.filter_map(|offset| self.field(cell, offset, 4, None)));
        }
        // An input that is listed twice counts once, and a part of a pointer is no count.
        let mut counts: Vec<Input> = Vec::new();
        for input in all {
            let declared = match input.storage {
                Storage::Argument(span) => self.is_pointer(span) == Some(true),
                Storage::Memory(_) => false,
            };
            if input.value > 0
                && self.use_of(&input) != Use::Data
                && !declared
                && self.pointer_around(&input).is_none()
                && counts.iter().all(|count| count.storage != input.storage)
            {
                counts.push(input);
            }
        }
        counts
    }

    /// The buffer to which the aligned word that holds an input points.
    pub fn pointer_around(&self, input: &Input) -> Option<&'a Buffer> {
        let word = match input.storage {
            Storage::Argument(span) => {
                self.case.launch().map(|it| it.value(Span { offset: span.offset & !7, size: 8 }))
            }
            Storage::Memory(at) => self.case.live_at(at.0).and_then(|buffer| {
                self.memory.number(buffer.id, (at.0 & !7).checked_sub(buffer.address.0)?, 8)
            }),
        };
        self.case.live_at(word?)
    }
}
