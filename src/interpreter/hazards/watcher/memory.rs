//! What the watcher makes of each access: its bounds, its undefined bytes, and its place in the order.

use super::{Source, Watcher, doubt};
use crate::code::ptx::{Access, AccessKind, FailedCheck, Space};
use crate::finding::Sink;
use crate::interpreter::hazards::races::Visit;
use crate::interpreter::hazards::taint::{Base, Taint};
use crate::interpreter::ir::{Op, Ordering, mask};
use crate::interpreter::layout;
use crate::interpreter::tracker::{At, Gate, Halt, Touch, Value};

/// 0xff for each bit of `bytes`.
fn spread(bytes: u8) -> u64 {
    (0..8).filter(|byte| bytes >> byte & 1 == 1).map(|byte| 0xff << (8 * byte)).sum()
}

/// Whether an atomic gives memory a value that owes nothing to the old one.
fn replaces(op: &Op) -> bool {
    let Op::Atomic { update, .. } = op else { return false };
    [(0, 1), (5, 1), (5, 9)].into_iter().all(|(old, new)| update([old, new, new, 0]) == new)
}

impl<'p> Watcher<'p> {
    pub(super) fn check_address(
        &mut self,
        at: At<'p>,
        access: Access,
        address: Taint,
    ) -> Result<Option<Taint>, Halt> {
        if address.is_unknown {
            self.is_indirect = true;
            return Err(doubt(at, "has an address that is not known"));
        }
        self.sink(at, address, Sink::Address);
        self.is_indirect |= address.is_data && access.space == Space::Global;
        let Base::Variable(number) = address.base else { return Ok(None) };
        let array = &self.variables[usize::from(number)];
        let is_remote = access.space == Space::Shared && layout::block_of(access.address).is_some();
        let end = access.address.wrapping_sub(array.start).saturating_add(access.size.into());
        // Machine code has one variable for all of a space, and the machine checks that.
        if array.space != access.space
            || end <= array.size
            || is_remote
            || self.launch.program.is_lifted()
        {
            return Ok(None);
        }
        self.strayed(at, access, address).map(Some)
    }

    /// Gives the taint of what the access fails to load.
    pub(super) fn strayed(
        &mut self,
        at: At<'p>,
        access: Access,
        address: Taint,
    ) -> Result<Taint, Halt> {
        let size = self.launch.shape.block;
        let thread = size.position(at.thread as u64 % size.count());
        let failed = FailedCheck { block: at.block, thread, at: at.inst.loc, access: Some(access) };
        let is_on_chip = matches!(access.space, Space::Shared | Space::Local);
        if is_on_chip && !self.search.is_thorough {
            return Ok(Taint::UNKNOWN);
        } else if is_on_chip && access.kind == AccessKind::Read && !address.is_data {
            let taint = self.undefined(u64::MAX, Source::Overrun(failed));
            return Ok(Taint { is_used: true, ..taint });
        }
        self.is_plain_overrun |= self.overrun.is_none() && !address.is_data;
        self.overrun.get_or_insert(failed);
        // The others run on, in case a race with one of them made the index wrong.
        Err(if self.search.is_thorough { Halt::Thread } else { Halt::Satisfied })
    }

    pub(super) fn load(&mut self, at: At<'p>, touch: Touch, values: &mut [Value<Taint>]) {
        let (access, size) = (touch.access, u64::from(at.inst.ty.size()));
        let is_memory = matches!(access.space, Space::Global | Space::Shared);
        for (value, address) in values.iter_mut().zip((access.address..).step_by(size as usize)) {
            let unwritten = match access.space {
                Space::Global => self.marked_bits(touch, value.bits, size),
                Space::Shared if self.follows_shared(at) && address >= self.reserved_shared => {
                    spread(value.origin.unwritten)
                }
                _ => 0,
            };
            value.origin.unwritten = 0;
            value.origin.is_data |= is_memory;
            let is_unknown = |word| self.unknown_words.contains(&word);
            if access.space == Space::Global && !self.unknown_words.is_empty() {
                value.origin.is_unknown =
                    (address / 4..(address + size).div_ceil(4)).any(is_unknown);
            }
            if unwritten != 0 && !value.origin.is_unknown {
                let element = Access { address, size: size as u32, ..access };
                let taint = self.undefined(unwritten, Source::Unwritten(self.point(at), element));
                value.origin = value.origin.with(taint);
                if access.kind == AccessKind::Atomic && !replaces(&at.inst.op) {
                    self.sink(at, taint, Sink::Output);
                }
            }
        }
        if is_memory && self.search.is_thorough {
            // A copy of a struct brings its padding along, but never a whole element of nothing.
            let is_blank = |it: &Value<Taint>| it.origin.undefined == mask(at.inst.ty.bits);
            if access.space == Space::Shared && values.iter().all(is_blank) {
                values.iter_mut().for_each(|it| it.origin.is_used |= self.is_fresh(it.origin, at));
            }
            if self.is_strong(at, access) {
                self.signals |= access.kind == AccessKind::Read && access.space == Space::Global;
                self.order.meet(Gate::Memory(touch.place & !3), &[], &[at.thread]);
            }
            if access.kind == AccessKind::Read {
                self.visit(at, touch, &[]);
            }
        }
    }

    pub(super) fn store(&mut self, at: At<'p>, touch: Touch, values: &[Value<Taint>]) {
        let access = touch.access;
        if access.space == Space::Global {
            let words = access.address / 4..(access.address + u64::from(access.size)).div_ceil(4);
            if values.iter().any(|it| it.origin.is_unknown) {
                self.unknown_words.extend(words);
            }
            for value in values.iter().filter(|it| it.origin.is_used && !replaces(&at.inst.op)) {
                let undefined = value.origin.undefined & mask(at.inst.ty.bits);
                self.sink(at, Taint { undefined, ..value.origin }, Sink::Output);
            }
        }
        if matches!(access.space, Space::Global | Space::Shared) && self.search.is_thorough {
            self.visit(at, touch, values);
            if at.inst.ordering == Ordering::Release {
                self.order.fence(at.thread, at.inst.is_for_block);
            }
            let gate = Gate::Memory(touch.place & !3);
            match self.is_strong(at, access) {
                // Within a block, a volatile flag has always been enough.
                true if access.space == Space::Shared && access.kind == AccessKind::Write => {
                    self.order.meet(gate, &[at.thread], &[]);
                }
                true if self.order.is_fenced => self.order.signal(gate, at.thread),
                _ => {}
            }
        }
    }

    /// Whether this very load is the source of a value's undefined bits.
    fn is_fresh(&self, taint: Taint, at: At) -> bool {
        matches!(self.sources[taint.source as usize], Source::Unwritten(read, _) if std::ptr::eq(read.at.inst, at.inst))
    }

    fn follows_shared(&self, at: At) -> bool {
        let is_plain = matches!(at.inst.op, Op::Load { .. } | Op::Atomic { .. });
        is_plain && self.search.is_thorough && self.search.unwritten.is_some() && !self.has_products
    }

    /// The bits of an element of global memory that still hold the mark of their allocation.
    fn marked_bits(&self, touch: Touch, bits: u64, size: u64) -> u64 {
        let Some(mark) = self.search.unwritten else { return 0 };
        match (touch.word, size) {
            (Some(word), _) if word == mark => mask(8 * size as u32),
            (None, 4 | 8) => {
                let halves = [0, 32].into_iter().filter(|shift| (bits >> shift) as u32 == mark);
                halves.map(|shift| 0xffff_ffff << shift).sum()
            }
            _ => 0,
        }
    }

    fn is_strong(&self, at: At, access: Access) -> bool {
        match at.inst.op {
            Op::Atomic { .. } => true,
            Op::Bulk(ref copy) => copy.update.is_some(),
            Op::Tensor(ref copy) => copy.kind == AccessKind::Atomic,
            // Lifting makes every access to shared memory volatile.
            _ if access.space == Space::Shared && self.launch.program.is_lifted() => false,
            _ => at.inst.ordering != Ordering::Weak,
        }
    }

    /// `stored` is empty for a load.
    fn visit(&mut self, at: At<'p>, touch: Touch, stored: &[Value<Taint>]) {
        let (access, point, size) = (touch.access, self.point(at), at.inst.ty.size() as usize);
        if access.space == Space::Shared {
            self.barriers.uses_shared(point);
        }
        let is_known = stored.iter().all(|it| !it.origin.is_unknown && it.origin.undefined == 0);
        let byte =
            |n: usize| stored.get(n / size).map_or(0, |it| (it.bits >> (n % size * 8)) as u8);
        let (time, is_strong) = (self.order.now(at.thread), self.is_strong(at, access));
        let places = touch.place..touch.place + u64::from(access.size);
        for word in places.start / 4..places.end.div_ceil(4) {
            let (mut bytes, mut value) = (0, 0);
            for place in places.start.max(4 * word)..places.end.min(4 * word + 4) {
                bytes |= 0xff << (place % 4 * 8);
                value |= u32::from(byte((place - places.start) as usize)) << (place % 4 * 8);
            }
            let (value, read_by) = (is_known.then_some(value), None);
            let visit = Visit { point, time, access, is_strong, bytes, value, read_by };
            self.races.visit(word, visit, &self.order);
        }
    }
}
