//! Barriers in shared memory, which count arrivals and the bytes of asynchronous copies.

use super::group::multicast;
use super::state::{Machine, Mbarrier, Thread, VainWaits};
use super::step::Pace;
use crate::code::ptx::AccessKind;
use crate::interpreter::ir::{Address, MbarrierAction, Op};
use crate::interpreter::tracker::{At, Gate, Halt, Tracker};

/// How often a thread may wait in vain, with no phase completed anywhere, before it counts as stuck.
const MOST_VAIN_WAITS: u32 = 1024;

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    pub(super) fn mbarrier(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        barrier: Address,
        action: MbarrierAction,
    ) -> Result<Pace, Halt> {
        let operand = self.deciding(thread, at, at.inst.srcs[0])? as u32;
        let amount = i64::from(operand);
        let address = self.locate_mbarrier(thread, at, barrier)?;
        let before = match action {
            MbarrierAction::Init => {
                if let Some(key) = address.and_then(|address| self.holder(address)) {
                    let fresh = Mbarrier { phase: 0, expected: amount, pending: amount, bytes: 0 };
                    self.mbarriers.insert(key, fresh);
                }
                return Ok(Pace::Alone);
            }
            MbarrierAction::Invalidate => {
                if let Some(key) = address.and_then(|address| self.holder(address)) {
                    self.mbarriers.remove(&key);
                }
                return Ok(Pace::Alone);
            }
            MbarrierAction::Wait => {
                let found = self.update_mbarrier(at, address, |_| {})?;
                // A state starts with its phase, so its lowest bit is a parity too.
                let is_over = self.signals_lost
                    || found.is_some_and(|barrier| (barrier.phase ^ operand) & 1 == 1);
                thread.set(at.inst.dsts[0], is_over.into(), Default::default());
                if let Some(address) = address.filter(|_| is_over) {
                    self.tracker.met(Gate::Memory(self.shared_place(address)), &[], &[at.thread]);
                }
                let VainWaits { count, since, .. } = thread.vain_waits;
                let earlier = if since == self.phases { count } else { 0 };
                let count = if is_over { 0 } else { earlier.saturating_add(1) };
                thread.vain_waits = VainWaits { count, since: self.phases, at: Some(at.inst.loc) };
                // Even after a success: a lane that ran on could start the next phase, and end it,
                // before the others had seen this one.
                return Ok(Pace::Yields);
            }
            MbarrierAction::Expect => self.update_mbarrier(at, address, |it| it.bytes += amount)?,
            MbarrierAction::Complete => {
                self.update_mbarrier(at, address, |it| it.bytes -= amount)?
            }
            MbarrierAction::Arrive { drops } => self.update_mbarrier(at, address, |it| {
                it.pending -= amount;
                it.expected -= if drops { amount } else { 0 };
            })?,
        };
        if let Some(&dst) = at.inst.dsts.first() {
            let state = before.map_or(0, |it| (it.pending as u64) << 32 | u64::from(it.phase));
            thread.set(dst, state, T::mixed(std::iter::empty()));
        }
        Ok(Pace::Alone)
    }

    /// Counts the bytes of a copy as arrived: on `barrier`, or with `receivers` on the barrier at
    /// the same place in each block of the cluster that has a bit there.
    pub(super) fn complete_bytes(
        &mut self,
        thread: &Thread<'p, T>,
        at: At<'p>,
        barrier: Address,
        bytes: u32,
        receivers: Option<u64>,
    ) -> Result<(), Halt> {
        let Some(address) = self.locate_mbarrier(thread, at, barrier)? else { return Ok(()) };
        for address in multicast(address, receivers) {
            self.update_mbarrier(at, Some(address), |it| it.bytes -= i64::from(bytes))?;
        }
        Ok(())
    }

    pub(super) fn is_stuck(&self, thread: &Thread<'p, T>) -> bool {
        thread.vain_waits.count >= MOST_VAIN_WAITS && thread.vain_waits.since == self.phases
    }

    fn locate_mbarrier(
        &mut self,
        thread: &Thread<'p, T>,
        at: At<'p>,
        barrier: Address,
    ) -> Result<Option<u64>, Halt> {
        let address = self.shared_span(thread, at, barrier, AccessKind::Atomic, [8, 8])?.ok();
        self.signals_lost |= address.is_none();
        Ok(address)
    }

    /// Gives the barrier as it was before.
    fn update_mbarrier(
        &mut self,
        at: At<'p>,
        address: Option<u64>,
        change: impl FnOnce(&mut Mbarrier),
    ) -> Result<Option<Mbarrier>, Halt> {
        let waits = matches!(at.inst.op, Op::Mbarrier { action: MbarrierAction::Wait, .. });
        if let Some(address) = address.filter(|_| !waits) {
            self.tracker.met(Gate::Memory(self.shared_place(address)), &[at.thread], &[]);
        }
        let key = address.and_then(|address| self.holder(address));
        let Some(barrier) = key.and_then(|key| self.mbarriers.get_mut(&key)) else {
            self.tracker.unsupported(at, "uses an mbarrier that was not initialised")?;
            self.signals_lost = true;
            return Ok(None);
        };
        let before = *barrier;
        change(barrier);
        if barrier.pending < 0 {
            self.tracker.unsupported(at, "arrives at an mbarrier that expects no more arrivals")?;
            self.signals_lost = true;
        } else if (barrier.pending, barrier.bytes) == (0, 0)
            && (before.pending, before.bytes) != (0, 0)
        {
            (barrier.phase, barrier.pending) = (barrier.phase.wrapping_add(1), barrier.expected);
            self.phases += 1;
        }
        Ok(Some(before))
    }
}
