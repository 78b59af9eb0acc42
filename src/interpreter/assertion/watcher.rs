//! The tracker that sees which comparison sends a thread to its assertion.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use super::flow::Flow;
use super::origin::{Comparison, Fetch, Origin, Purity, Source, Value, integer};
use crate::code::ptx::{Access, Space};
use crate::cuda::{CuResult, Dim3};
use crate::finding::{Order, Scalar, ThreadFault};
use crate::interpreter::ir::{Dst, Meaning, Op, Special};
use crate::interpreter::tracker::{At, Call, Halt, Tracker};

/// The most comparisons of the probed element that are kept.
const MOST_MET: usize = 32;

#[derive(Default)]
pub struct Watcher {
    /// The one thread that matters. With none, all run to their ends.
    pub leader: Option<usize>,
    pub probed: Range<u64>,
    /// An element that is compared with one of these is listed in `compared`.
    pub bounds: Vec<i64>,
    pub steps_left: u64,
    /// How many more branches the leader may take.
    pub branches_left: u64,

    /// What sent the leader to an assertion or a trap, if it came to one.
    pub failure: Option<Decision>,
    /// The comparisons into which the probed element went.
    pub met: Vec<Rc<Comparison>>,
    /// The probed element went into an address.
    pub is_index: bool,
    /// The probed word was computed with as half of this.
    pub whole: Option<Source>,
    pub compared: BTreeSet<u64>,
    /// With any `bounds`, the elements that went into an address.
    pub indexes: BTreeSet<u64>,
    /// Some thread could not be followed to its end.
    pub is_lost: bool,

    time: u64,
    branch: Decision,
    /// The latest predicate on a computation since that branch.
    guard: Option<Decision>,
}

#[derive(Clone, Default)]
pub struct Decision {
    pub reasons: Rc<[Rc<Comparison>]>,
    /// The branch goes back, so it may only have ended a loop that came before.
    pub ends_loop: bool,
}

/// A byte of shared or local memory, and its place in the value that was stored.
#[derive(Clone, Default)]
pub struct Byte {
    bits: u8,
    index: u8,
    origin: Origin,
}

impl Watcher {
    pub fn new(leader: Option<usize>, probed: Range<u64>, steps: u64, branches: u64) -> Self {
        Self { leader, probed, steps_left: steps, branches_left: branches, ..Self::default() }
    }

    /// A comparison counts once it is used. Lifted code has an unused one for the carry of each
    /// 64-bit sum, and those would crowd the others out.
    fn note_use(&mut self, origin: &Origin, thread: usize) {
        let Origin::Decided(reasons) = origin else { return };
        for comparison in reasons.iter() {
            if self.leader == Some(thread)
                && self.met.len() < MOST_MET
                && self.met.iter().all(|known| known.time != comparison.time)
            {
                self.met.extend(comparison.of_probed());
            }
            if self.bounds.contains(&comparison.bound.value.signed()) {
                self.compared.extend(comparison.source().map(|source| source.address));
            }
        }
    }

    /// Whether a branch only picks the thread that is to report what the last one found.
    fn elects(&self, reasons: &[Rc<Comparison>]) -> bool {
        let is_first = |it: &Rc<Comparison>| {
            matches!((&it.tested.origin, &it.bound.origin), (Origin::Varying, Origin::Literal))
                && it.order == Order::Equal
                && it.bound.value.bits == 0
        };
        reasons.iter().all(is_first) && self.branch.reasons.iter().any(|it| it.source().is_some())
    }

    fn lose(&mut self) -> Halt {
        self.is_lost = true;
        Halt::Thread
    }
}

impl<'p> Tracker<'p> for Watcher {
    type Origin = Origin;
    type Byte = Byte;
    const EXAMINES: bool = true;

    fn split(value: &Value, into: &mut [Byte]) {
        for ((index, bits), byte) in (0..).zip(value.bits.to_le_bytes()).zip(into) {
            *byte = Byte { bits, index, origin: value.origin.clone() };
        }
    }

    fn join(&mut self, at: At<'p>, bytes: &[Byte], _: Dst) -> Value {
        let bits = bytes.iter().rev().fold(0, |bits: u64, byte| bits << 8 | u64::from(byte.bits));
        let (Some(first), Some(last)) = (bytes.first(), bytes.last()) else {
            return Value::default();
        };
        let (start, size) = (u32::from(first.index), bytes.len() as u32);
        let resized = first.origin.source().and_then(|source| {
            if source.purity == Purity::Verbatim && size < source.size() && start < source.size() {
                let part = source.part(start, size, at.inst.ty.is_signed());
                return Some(Source { has_probed: part.overlaps(&self.probed), ..part });
            }
            let whole = last.origin.source().and_then(|high| source.joined(high));
            whole.or_else(|| at.inst.ty.is_signed().then(|| source.clone().read_as(at.inst.ty)))
        });
        Value { bits, origin: resized.map_or_else(|| first.origin.clone(), Origin::from) }
    }

    fn special(&mut self, special: Special, _: u64) -> Origin {
        match special {
            Special::BlockDim(_) | Special::GridDim(_) => Origin::Uniform(None),
            _ => Origin::Varying,
        }
    }

    fn computed(&mut self, at: At<'p>, meaning: Meaning, args: &[Value], result: u64) -> Origin {
        self.time += 1;
        let (inst, time) = (at.inst, self.time);
        let origin = Flow { inst, meaning, args, result, time, probed: &self.probed }.origin();
        args.iter().for_each(|arg| self.note_use(&arg.origin, at.thread));
        let moves = matches!(
            meaning,
            Meaning::Move | Meaning::Select | Meaning::Pack | Meaning::Part { .. }
        );
        if !moves && self.whole.is_none() {
            let mut sources = args.iter().map(|arg| &arg.origin).chain([&origin]);
            let is_whole = |it: &&Source| it.size() == 8 && it.overlaps(&self.probed);
            self.whole = sources.find_map(|it| it.source().filter(is_whole)).cloned();
        }
        origin
    }

    fn mixed(_: impl Iterator<Item = Origin>) -> Origin {
        Origin::Varying
    }

    fn fetched(
        &mut self,
        at: At<'p>,
        access: Access,
        base: &Value,
        (offset, _, bits): (u32, Dst, u64),
    ) -> Origin {
        let address = access.address.wrapping_add(offset.into());
        match access.space {
            Space::Param if base.origin.varies() => return Origin::Varying,
            Space::Param => return Origin::Uniform(Some(address as u32)),
            _ => {}
        }
        let ty = at.element_type(access);
        let source = Source {
            address,
            value: Scalar::new(bits, integer(ty.size(), ty.is_signed())),
            fetch: Fetch { loc: at.inst.loc, thread: at.thread, access },
            purity: Purity::Verbatim,
            is_uniform: !base.origin.varies(),
            has_probed: false,
            pool: None,
        };
        Source { has_probed: source.overlaps(&self.probed), ..source }.into()
    }

    fn decided(&mut self, at: At<'p>, origin: &Origin) -> Result<(), Halt> {
        self.note_use(origin, at.thread);
        let ends_loop = match at.inst.op {
            Op::Unsupported { .. } if at.inst.predicate.is_none() => return Err(self.lose()),
            _ if self.leader != Some(at.thread) || at.inst.predicate.is_none() => return Ok(()),
            Op::Branch(target) => target <= at.pc,
            Op::Exit | Op::Return | Op::Trap => false,
            // A call's target is decided on as well as its predicate.
            Op::Call { .. } if matches!(origin, Origin::Decided(_)) => false,
            Op::Compute(..) => {
                if let Origin::Decided(reasons) = origin {
                    self.guard = Some(Decision { reasons: reasons.clone(), ends_loop: false });
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.branches_left = self.branches_left.checked_sub(1).ok_or(Halt::Satisfied)?;
        match (origin, self.guard.take()) {
            // A constant that is branched on was chosen by the decision before.
            (Origin::Literal, Some(guard)) => self.branch = guard,
            (Origin::Literal, None) => {}
            (Origin::Decided(reasons), _) if self.elects(reasons) => {}
            (Origin::Decided(reasons), _) => {
                self.branch = Decision { reasons: reasons.clone(), ends_loop };
            }
            _ => self.branch = Decision::default(),
        }
        Ok(())
    }

    fn accessing(&mut self, _: At<'p>, _: Access, base: &Value) -> Result<Option<Origin>, Halt> {
        if let Some(source) = base.origin.source() {
            self.is_index |= source.has_probed;
            self.indexes.extend((!self.bounds.is_empty()).then_some(source.address));
        }
        Ok(None)
    }

    /// As in the checked kernel, the access is skipped.
    fn refused(&mut self, _: At<'p>, _: Access, _: &Value, _: CuResult) -> Result<Origin, Halt> {
        Ok(Origin::Varying)
    }

    fn unsupported(&mut self, _: At<'p>, _: &str) -> Result<Origin, Halt> {
        Ok(Origin::Varying)
    }

    fn failed(&mut self, at: At<'p>, _: Dim3, _: ThreadFault) -> Halt {
        if self.leader != Some(at.thread) {
            return self.lose();
        }
        self.failure = Some(self.branch.clone());
        Halt::Satisfied
    }

    fn called(&mut self, _: At<'p>, call: Call<'p>) -> Result<(), Halt> {
        if call.overflows { Err(self.lose()) } else { Ok(()) }
    }

    fn ran(&mut self, thread: usize, steps: u32, ended: bool) -> Result<(), Halt> {
        let is_spent = self.steps_left < steps.into();
        self.steps_left = self.steps_left.saturating_sub(steps.into());
        match is_spent {
            true => Err(Halt::unsupported("the budget is spent".into())),
            false if ended && self.leader == Some(thread) => Err(Halt::Satisfied),
            false => Ok(()),
        }
    }
}
