//! Loads and stores in each address space, and the faults that they can raise.

use byteorder::{ByteOrder, LittleEndian};

use super::state::{Machine, Thread};
use super::step::Pace;
use crate::code::ptx::{Access, AccessKind, Space};
use crate::cuda::CuResult;
use crate::interpreter::ir::{Address, Dst, Eval, mask};
use crate::interpreter::tracker::{At, Halt, Touch, Tracker, Value};
use crate::interpreter::{Absent, layout};

/// The most bytes, and the most elements, in one access.
const WIDEST: usize = 32;
const LONGEST: usize = 8;

const ADMITTED: &str = "the access was admitted";

/// An access with its address worked out.
pub(super) struct ResolvedAccess<Origin> {
    pub(super) access: Access,
    pub(super) alignment: u32,
    /// The base that the instruction's offset was added to, with the bits of `access.address`.
    pub(super) address: Value<Origin>,
}

/// An access that was not made gives the origin of the values that it failed to load.
pub(super) type AccessResult<Origin> = Result<Result<(), Origin>, Halt>;

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    pub(super) fn load(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        from: Address,
        polls: bool,
    ) -> Result<Pace, Halt> {
        let dsts = &at.inst.dsts;
        let resolved = self.resolve_access(thread, at, from, AccessKind::Read, dsts.len());
        let mut values: [Value<T::Origin>; LONGEST] = Default::default();
        self.fetch(thread, at, &resolved, dsts, &mut values)?.ok();
        for (&dst, value) in dsts.iter().zip(values) {
            thread.set(dst, at.inst.ty.extend(value.bits), value.origin);
        }
        Ok(match (polls, resolved.access.space) {
            (false, _) | (_, Space::Local) => Pace::Alone,
            (_, Space::Shared) => Pace::Yields,
            _ => Pace::Polls,
        })
    }

    /// Yielding at each volatile access to shared memory keeps a warp in step, as old
    /// warp-synchronous code expects.
    pub(super) fn store(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        to: Address,
        volatile: bool,
    ) -> Result<Pace, Halt> {
        let srcs = &at.inst.srcs;
        let resolved = self.resolve_access(thread, at, to, AccessKind::Write, srcs.len());
        let mut values: [Value<T::Origin>; LONGEST] = Default::default();
        for (value, &src) in values.iter_mut().zip(srcs) {
            *value = self.value(thread, src);
        }
        if self.admit(thread, at, &resolved)?.is_ok() {
            self.put(thread, at, &resolved, &values[..srcs.len()])?.ok();
        }
        Ok(if volatile && resolved.access.space == Space::Shared {
            Pace::Yields
        } else {
            Pace::Alone
        })
    }

    pub(super) fn atomic(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        address: Address,
        update: &Eval,
    ) -> Result<Pace, Halt> {
        let (dsts, srcs) = (&at.inst.dsts, &at.inst.srcs);
        let resolved = self.resolve_access(thread, at, address, AccessKind::Atomic, dsts.len());
        let mut old: [Value<T::Origin>; LONGEST] = Default::default();
        if self.fetch(thread, at, &resolved, dsts, &mut old)?.is_ok() {
            let mut new = old.clone();
            // Only `cas` has one more operand than results.
            let last = self.value(thread, srcs[srcs.len() - 1]);
            for (value, &src) in new.iter_mut().zip(&srcs[..dsts.len()]) {
                let operand = self.value(thread, src);
                let inputs = [value.origin.clone(), operand.origin, last.origin.clone()];
                value.bits = update([value.bits, operand.bits, last.bits, 0]);
                value.origin = T::mixed(inputs.into_iter());
            }
            self.put(thread, at, &resolved, &new[..dsts.len()])?.ok();
        }
        for (&dst, value) in dsts.iter().zip(old) {
            thread.set(dst, value.bits, value.origin);
        }
        Ok(Pace::Polls)
    }

    pub(super) fn copy(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        [to, from]: [Address; 2],
        size: u32,
    ) -> Result<(), Halt> {
        let count = (size / at.inst.ty.size()) as usize;
        let length = self.deciding(thread, at, at.inst.srcs[0])?.min(size.into()) as u32;
        let mut values: [Value<T::Origin>; LONGEST] = Default::default();
        if length > 0 {
            let mut source = self.resolve_access(thread, at, from, AccessKind::Read, count);
            (source.access.size, source.access.element) = (length, length);
            let dsts = [Dst { register: u32::MAX, bits: at.inst.ty.bits }; 2];
            self.fetch(thread, at, &source, &dsts[..count], &mut values)?.ok();
        }
        let mut target = self.resolve_access(thread, at, to, AccessKind::Write, count);
        target.access.element = size;
        if self.admit(thread, at, &target)?.is_ok() {
            self.put(thread, at, &target, &values[..count])?.ok();
        }
        Ok(())
    }

    pub(super) fn probe(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        address: Address,
        kind: AccessKind,
    ) -> Result<(), Halt> {
        let resolved = self.resolve_access(thread, at, address, kind, at.inst.dsts.len());
        let mut ignored: [Value<T::Origin>; LONGEST] = Default::default();
        self.fetch(thread, at, &resolved, &at.inst.dsts, &mut ignored).map(drop)
    }

    fn resolve_access(
        &mut self,
        thread: &Thread<'p, T>,
        at: At<'p>,
        address: Address,
        kind: AccessKind,
        count: usize,
    ) -> ResolvedAccess<T::Origin> {
        let (space, address) = self.resolve_address(thread, address);
        let element = at.inst.ty.size();
        let size = element * count as u32;
        ResolvedAccess {
            access: Access { kind, space, address: address.bits, size, element },
            alignment: size,
            address,
        }
    }

    /// Checks all that can be checked before global memory is asked.
    pub(super) fn admit(
        &mut self,
        thread: &Thread<'p, T>,
        at: At<'p>,
        resolved: &ResolvedAccess<T::Origin>,
    ) -> AccessResult<T::Origin> {
        match self.tracker.accessing(at, resolved.access, &resolved.address)? {
            Some(origin) => Ok(Err(origin)),
            None => self.check(thread, at, resolved),
        }
    }

    /// As `admit`, but the tracker hears only of a fault.
    pub(super) fn check(
        &mut self,
        thread: &Thread<'p, T>,
        at: At<'p>,
        resolved: &ResolvedAccess<T::Origin>,
    ) -> AccessResult<T::Origin> {
        let Access { space, address, size, kind, .. } = resolved.access;
        let fits = |end: u64| address + u64::from(size) <= end;
        let legal = match space {
            Space::Global | Space::Const => true,
            Space::Shared => self.shared_bytes(address, size as usize).is_some(),
            Space::Local => fits(thread.frame.base + thread.frame.routine.frame_size),
            Space::Param => kind == AccessKind::Read,
        };
        let shift = if space == Space::Global { self.memory.shift(address) } else { 0 };
        if !address.wrapping_sub(shift).is_multiple_of(resolved.alignment.into()) {
            self.refuse(at, resolved, CuResult::MISALIGNED_ADDRESS)
        } else if !legal {
            self.refuse(at, resolved, CuResult::ILLEGAL_ADDRESS)
        } else {
            Ok(Ok(()))
        }
    }

    pub(super) fn refuse(
        &mut self,
        at: At<'p>,
        resolved: &ResolvedAccess<T::Origin>,
        fault: CuResult,
    ) -> AccessResult<T::Origin> {
        self.tracker.refused(at, resolved.access, &resolved.address, fault).map(Err)
    }

    /// Fills `values`, whether or not the access could be made.
    fn fetch(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        resolved: &ResolvedAccess<T::Origin>,
        dsts: &[Dst],
        values: &mut [Value<T::Origin>],
    ) -> AccessResult<T::Origin> {
        let mut outcome = self.admit(thread, at, resolved)?;
        if outcome.is_ok() {
            outcome = self.read(thread, at, resolved, dsts, values)?;
        }
        if let Err(origin) = &outcome {
            values.fill(Value { bits: 0, origin: origin.clone() });
        }
        Ok(outcome)
    }

    pub(super) fn read(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        resolved: &ResolvedAccess<T::Origin>,
        dsts: &[Dst],
        values: &mut [Value<T::Origin>],
    ) -> AccessResult<T::Origin> {
        let outcome = self.read_values(thread, at, resolved, dsts, values)?;
        if T::WATCHES && outcome.is_ok() {
            let (Access { space, address, size, .. }, mut word) = (resolved.access, [0; 4]);
            let is_narrow = space == Space::Global && size < 4;
            let has_word = is_narrow && self.memory.read(address & !3, &mut word).is_ok();
            let word = has_word.then(|| u32::from_le_bytes(word));
            let touch = Touch { word, ..self.touch(resolved.access) };
            self.tracker.loaded(at, touch, &mut values[..dsts.len()]);
        }
        Ok(outcome)
    }

    fn touch(&self, access: Access) -> Touch {
        let is_shared = access.space == Space::Shared;
        let place = if is_shared { self.shared_place(access.address) } else { access.address };
        Touch { access, place, word: None }
    }

    fn read_values(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        resolved: &ResolvedAccess<T::Origin>,
        dsts: &[Dst],
        values: &mut [Value<T::Origin>],
    ) -> AccessResult<T::Origin> {
        let Access { space, address, size, .. } = resolved.access;
        let (size, element) = (size as usize, at.inst.ty.size() as usize);
        let mut buffer = [0; WIDEST];
        match space {
            Space::Shared | Space::Local => {
                let remote;
                let bytes = match space {
                    Space::Local => thread.local(address, size),
                    _ if address < self.kernel.shared_size => {
                        &self.shared[address as usize..][..size]
                    }
                    _ => {
                        remote = self.shared_bytes(address, size).expect(ADMITTED).to_vec();
                        &remote[..]
                    }
                };
                for ((value, bytes), &dst) in values.iter_mut().zip(bytes.chunks(element)).zip(dsts)
                {
                    *value = self.tracker.join(at, bytes, dst);
                }
                return Ok(Ok(()));
            }
            Space::Param => {
                let given = self.launch.params.iter().skip(address as usize);
                buffer[..size].iter_mut().zip(given).for_each(|(byte, given)| *byte = *given);
            }
            Space::Global | Space::Const => match self.memory.read(address, &mut buffer[..size]) {
                Ok(()) => {}
                Err(Absent::Unmapped) => match self.runtime.bytes(address, size) {
                    Some(bytes) => buffer[..size].copy_from_slice(bytes),
                    None => return self.refuse(at, resolved, CuResult::ILLEGAL_ADDRESS),
                },
                Err(Absent::Unknown) => {
                    return self
                        .tracker
                        .unsupported(at, "reads memory that was not captured")
                        .map(Err);
                }
            },
        }
        for (number, (value, &dst)) in values.iter_mut().zip(dsts).enumerate() {
            let offset = number * element;
            let bits = LittleEndian::read_uint(&buffer[offset..], element);
            let element = (offset as u32, dst, bits);
            let origin = self.tracker.fetched(at, resolved.access, &resolved.address, element);
            *value = Value { bits, origin };
        }
        Ok(Ok(()))
    }

    /// Makes a store that has been admitted.
    pub(super) fn put(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        resolved: &ResolvedAccess<T::Origin>,
        values: &[Value<T::Origin>],
    ) -> AccessResult<T::Origin> {
        let Access { space, address, size, .. } = resolved.access;
        let (size, element) = (size as usize, at.inst.ty.size() as usize);
        if T::WATCHES {
            self.tracker.storing(at, self.touch(resolved.access), values);
        }
        let bytes = match space {
            Space::Shared => self.shared_bytes(address, size).expect(ADMITTED),
            Space::Local => thread.local(address, size),
            _ => {
                let mut buffer = [0; WIDEST];
                for (bytes, value) in buffer.chunks_mut(element).zip(values) {
                    bytes.copy_from_slice(&value.bits.to_le_bytes()[..element]);
                }
                match self.memory.write(address, &buffer[..size]) {
                    Err(Absent::Unmapped) => match self.runtime.bytes(address, size) {
                        Some(bytes) => {
                            bytes.copy_from_slice(&buffer[..size]);
                            self.tracker.stored(resolved.access, values);
                        }
                        None => return self.refuse(at, resolved, CuResult::ILLEGAL_ADDRESS),
                    },
                    // Memory that was not captured stays unknown.
                    Err(Absent::Unknown) => {}
                    Ok(()) => {
                        self.runtime.stored(address, element, values);
                        self.tracker.stored(resolved.access, values);
                    }
                }
                return Ok(Ok(()));
            }
        };
        bytes.chunks_mut(element).zip(values).for_each(|(bytes, value)| T::split(value, bytes));
        Ok(Ok(()))
    }

    /// Reads up to 8 bytes at a generic address, for a call that the interpreter answers itself.
    pub(super) fn peek(
        &mut self,
        thread: &Thread<'p, T>,
        at: At<'p>,
        generic: u64,
        size: usize,
    ) -> Option<u64> {
        let (space, address) = resolve(None, generic);
        let area = match space {
            Space::Shared => &self.shared,
            Space::Local => &thread.stack,
            _ => {
                let mut bytes = [0; 8];
                self.memory.read(address, &mut bytes[..size]).ok()?;
                return Some(u64::from_le_bytes(bytes));
            }
        };
        let bytes = area.get(address as usize..)?.get(..size)?;
        Some(self.tracker.join(at, bytes, Dst { register: u32::MAX, bits: 0 }).bits)
    }
}

impl<'p, T: Tracker<'p>> Thread<'p, T> {
    pub(super) fn local(&mut self, address: u64, size: usize) -> &mut [T::Byte] {
        let end = address as usize + size;
        if self.stack.len() < end {
            self.stack.resize(end, T::Byte::default());
        }
        &mut self.stack[address as usize..end]
    }
}

/// The space of an address, and the address within it. The small spaces have 32-bit addresses.
pub(super) fn resolve(space: Option<Space>, address: u64) -> (Space, u64) {
    match space.unwrap_or_else(|| layout::space_of(address)) {
        space @ (Space::Global | Space::Const) => (space, address),
        space => (space, address & mask(32u8)),
    }
}
