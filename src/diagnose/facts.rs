//! What every rule starts from: the case, the evidence, and the pointer behind the bad access.

use std::ops::Range;

use super::address::{self, Bound, lone, span_of};
use super::mistake::{CellId, Number, PointerEvidence, PointerId};
use crate::capsule::{Buffer, Case, Launch, Reader, Symptom, words};
use crate::code::Program;
use crate::code::ptx::{Access, Class, Space, Uses};
use crate::cuda::CuResult;
use crate::finding::{
    Atom, Evidence, Explanation, Factor, FailedTest, Formula, Load, TensorCopy, ThreadFault, Usage,
};
use crate::trace::{AllocationId, Seq, Span};

/// Nothing is mapped this low, so a pointer below it is null plus an offset.
pub const NEAR_NULL: u64 = 4096;

pub struct Facts<'a> {
    pub case: &'a Case,
    pub evidence: &'a Evidence,
    pub memory: &'a Reader<'a>,
    /// The launch's PTX, for the places and types of its instructions.
    pub code: Option<&'a Program>,
    /// What the kernel does with each of its inputs, if its PTX tells.
    pub uses: Option<&'a Uses>,
    /// The bad access, if it was to global memory and the interpreter explained it.
    pub bad: Option<BadAccess<'a>>,
    pub late_write: Option<&'a LateWrite>,
}

/// What a launch in another stream, which the fault cut short, leaves in a buffer if it runs to its end.
#[derive(Clone)]
pub struct LateWrite {
    pub launch: Seq,
    pub buffer: AllocationId,
    pub bytes: Vec<u8>,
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

impl BadAccess<'_> {
    /// Each axis of the launch, with its blocks and their threads.
    pub fn grid(&self) -> [(char, u64, u64); 3] {
        let (grid, block) = (self.launch.call.shape.grid, self.launch.call.shape.block);
        [('x', grid.x, block.x), ('y', grid.y, block.y), ('z', grid.z, block.z)]
            .map(|(axis, blocks, threads)| (axis, blocks.into(), threads.into()))
    }
}

impl Pointer<'_> {
    pub fn id(&self) -> PointerId {
        match (self.cell, self.argument) {
            (Some(cell), _) => PointerId::Cell(cell.id()),
            (None, Some(span)) => PointerId::Argument(span),
            (None, None) => PointerId::Unknown,
        }
    }
}

impl Cell<'_> {
    pub fn id(&self) -> CellId {
        let size = self.load.size.max(1);
        let is_entry = address::unit(&self.load.address) == Some(size.into());
        CellId { buffer: self.buffer.id, offset: self.offset, size, is_entry }
    }
}

impl<'a> Facts<'a> {
    pub fn new(case: &'a Case, evidence: &'a Evidence, memory: &'a Reader<'a>) -> Self {
        let (code, uses, bad, late_write) = Default::default();
        let mut facts = Self { case, evidence, memory, code, uses, bad, late_write };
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

    /// The memory that a texture describes, if this is the address behind one.
    pub fn texture_behind(&self, base: &Factor) -> Option<Range<u64>> {
        let handle = base.texture()?.value() as u64;
        let texture = self.case.launch()?.textures.iter().find(|it| it.handle == handle)?;
        let start = texture.resource.address()?.0;
        Some(start..start.checked_add(texture.resource.size())?)
    }

    /// The copy through a tensor map that went wrong, if that is the fault.
    pub fn tensor_copy(&self) -> Option<&'a TensorCopy> {
        if let ThreadFault::TensorCopy(copy) = self.fault()? { Some(copy) } else { None }
    }

    /// Whether the failure that is being explained is known to be the program's own.
    pub fn is_the_failure(&self) -> bool {
        self.evidence.reproduced || !matches!(self.case.symptom, Symptom::Fault { .. })
    }

    /// Whether the replay may have faulted only in setting a condition of its graph, which it lacks.
    pub fn may_lack_its_graph(&self) -> bool {
        let node = self.case.launch().and_then(|launch| launch.node.as_ref());
        let failed_check = self.evidence.coverage.as_ref().and_then(|(_, it)| it.first);
        node.is_some_and(|node| node.may_set_condition)
            && self.case.symptom.error().is_none_or(|error| error != CuResult::ASSERT)
            && self.explanation().is_none()
            && failed_check.is_none()
    }

    /// Whether a replay with checks ran to its end.
    pub fn was_checked(&self) -> bool {
        self.evidence.coverage.as_ref().is_some_and(|(_, coverage)| !coverage.is_interpreted())
    }

    /// The launch's code, if it was lifted from machine code.
    pub fn lifted(&self) -> Option<&'a Program> {
        self.code.filter(|code| code.is_lifted())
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

    /// With no formula to go by: the buffer that the launch fills and runs straight on from, and
    /// how many bytes it goes for.
    pub fn carries_on_untraced(&self) -> Option<(&'a Buffer, u64)> {
        let (buffer, strayed) = self.strayed_from().filter(|_| self.explanation().is_none())?;
        let filled = self.usage(buffer)?.touched == Some(0..buffer.size);
        (filled && strayed.start == buffer.size as i64).then_some((buffer, strayed.end as u64))
    }

    /// A buffer whose end the launch goes past besides following a pointer from `malloc`, and how many
    /// bytes it goes for.
    pub fn overrun_beside_the_heap(&self) -> Option<(&'a Buffer, u64)> {
        self.bad?.base.filter(|base| base.is_from_malloc())?;
        self.case.live().find_map(|buffer| {
            let end = u64::try_from(self.usage(buffer)?.strayed.as_ref()?.end).ok()?;
            (end > buffer.size).then_some((buffer, end))
        })
    }

    /// The first argument that points into a buffer.
    pub fn argument_into(&self, buffer: &Buffer) -> Option<Span> {
        let mut words = words(&self.case.launch()?.call.buffer, 8);
        let (offset, _) = words.find(|(_, word)| buffer.range().contains(word))?;
        Some(Span { offset: offset as u32, size: 8 })
    }

    /// Whether an address is in a buffer, live or freed, or in the host's memory.
    pub fn is_known_address(&self, address: u64) -> bool {
        let case = self.case;
        case.live_at(address).or(case.freed_at(address)).or(case.foreign_at(address)).is_some()
            || case.host_at(address).is_some()
    }

    /// How much is known of the access that a suspect pointer is blamed for.
    pub fn pointer_evidence(&self) -> PointerEvidence {
        match (self.bad, self.code) {
            (Some(_), _) => PointerEvidence::Traced,
            (None, Some(_)) => PointerEvidence::Untraced,
            (None, None) => PointerEvidence::NoPtx,
        }
    }

    /// A loaded value as the source has it, if its type can be told.
    pub fn number(&self, factor: &Factor) -> Option<Number> {
        let Atom::Load(load) = &factor.atom else { return None };
        let ty = self.code?.value_type(load.at)?;
        Some(match factor.value {
            // A texture made the float of something narrower.
            _ if ty.is_float() && ty.size() > load.size => return None,
            bits if ty.is_float() && ty.size() == 4 => Number::Float(f32::from_bits(bits as u32)),
            bits if ty.is_float() && ty.size() == 8 => Number::Double(f64::from_bits(bits as u64)),
            _ if ty.class == Class::Bits => return None,
            integer => Number::Integer(integer),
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
            // Where the interpreter puts a block or a thread's array says nothing of the program.
            let is_array =
                matches!(base.atom, Atom::Variable { space: Space::Local | Space::Shared, .. });
            if base.is_from_malloc() || is_array {
                return Vec::new();
            }
            let cell = if let Atom::Load(load) = &base.atom { self.cell(load) } else { None };
            return vec![Pointer {
                value: base.value as u64,
                cell,
                argument: self.argument_behind(base),
            }];
        }
        let unplaced = self.explanation().is_none() && self.evidence.overrun.is_none();
        // A library's kernel has stale words among its own parameters, and its call says more.
        let unplaced = unplaced && !self.has_bad_operand();
        let Some(launch) = self.case.launch().filter(|_| unplaced && self.evidence.reproduced)
        else {
            return Vec::new();
        };
        let words = (0..launch.signature.size() / 8).map(|word| Span { offset: 8 * word, size: 8 });
        let pointer =
            |span| Pointer { value: launch.value(span), cell: None, argument: Some(span) };
        let maps = self.case.maps_in_parameters(launch);
        let valid = maps.iter().filter(|map| map.refusal().is_none());
        let bases = Vec::from_iter(valid.filter_map(|map| Some(map.place.span()?.offset)));
        let in_question = |&span: &Span| {
            // A pool frees so much that a struct's unused bytes often point into a freed tensor.
            let freed = self.case.freed_at(launch.value(span));
            self.is_pointer(span) == Some(true)
                || self.case.foreign_at(launch.value(span)).is_some()
                || bases.contains(&span.offset)
                || freed.is_some_and(|it| it.guarded || it.tensor.is_none())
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

    /// The comparison behind an assertion or a trap.
    pub fn failed_test(&self) -> Option<&'a FailedTest> {
        self.explanation()?.failed_test.as_ref()
    }

    /// The element whose value failed the assertion.
    pub fn tested_cell(&self) -> Option<Cell<'a>> {
        self.cell(&self.failed_test()?.element.as_ref()?.load)
    }

    /// Each place in memory on which the bad address, or the failed assertion, depends.
    pub fn cells(&self) -> Vec<Cell<'a>> {
        let tested = self.tested_cell();
        let addresses = self.bad.map(|bad| bad.address).into_iter();
        let sources = addresses.chain(tested.map(|it| &it.load.address)).flat_map(address::sources);
        let cell = |factor: &'a Factor| match &factor.atom {
            Atom::Load(load) => self.cell(load),
            _ => None,
        };
        tested.into_iter().chain(sources.filter_map(cell)).collect()
    }

    /// The live buffer that a pointer is in, or was computed from.
    fn owner_of(&self, pointer: u64) -> Option<&'a Buffer> {
        let biased = || {
            let map = self.case.address_map();
            let near = map.near(pointer).filter_map(|id| self.case.buffer(id));
            near.filter(|buffer| buffer.is_live_at(self.case.now())).last()
        };
        self.case
            .freed_at(pointer)
            .or(self.case.foreign_at(pointer))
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
                _ if self.case.foreign_at(value).is_some() => 6,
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
