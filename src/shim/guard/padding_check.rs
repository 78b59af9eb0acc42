//! Looks for writes to the padding around buffers that have no slot of their own.

use std::sync::atomic::Ordering::Relaxed;

use crate::cuda::DeviceAddr;
use crate::shim::policy::padding::{self, DueChecks};
use crate::shim::recording::log::Caller;
use crate::shim::recording::stop::is_stopped;
use crate::shim::session::call::Call;
use crate::shim::session::process::Session;
use crate::shim::sys::sync::lock;
use crate::shim::tables::guard::slots::PaddedBuffer;
use crate::shim::tables::guard::state::Guard;
use crate::trace::{Event, Seq};

impl Guard {
    /// Checks the padding that is due when all work up to `horizon` has finished, and recycles the
    /// freed cells that no work can use.
    pub(super) fn sweep_cells(&self, call: &Call, last: u64, horizon: u64) {
        // Whoever has it is doing the same.
        let Ok(_checking) = self.checking.try_lock() else { return };
        let (mut due, finished) = {
            let table = &mut *lock(&self.table);
            (table.schedule.due(table.padded.len(), last, horizon), table.packs.advance(horizon))
        };
        let named = due.named.clone();
        due.named.extend(finished.iter().map(|cell| cell.range.start));
        if let Some(damage) =
            self.find_damage(call.session, &due, |start| named.contains(&start), horizon)
        {
            call.record(damage);
            call.session.report();
        }
        for cell in finished {
            call.session.await_report();
            let emptied = lock(&self.table).recycle(&cell);
            emptied.into_iter().for_each(|pack| self.unmap(pack));
        }
    }

    /// The last check of all padding, before a context or the process ends.
    pub fn check_all_padding(&self, session: &Session) {
        self.check_margins(session, DeviceAddr(0)..DeviceAddr(u64::MAX), Caller::without_stack);
        if !self.has_padded.load(Relaxed) {
            return;
        }
        let _checking = lock(&self.checking);
        let (_, horizon) = session.progress();
        let due = lock(&self.table).schedule.rest();
        if let Some(damage) =
            self.find_damage(session, &due, |start| due.named.contains(&start), horizon)
        {
            let by = Caller::without_stack();
            lock(&session.state).log.put(by, damage);
            session.report();
        }
    }

    /// Only a process's first damage is told of, as only its first fault is. A read that fails
    /// loses no warning: a launch that could reach padding has already made the run unchecked.
    fn find_damage(
        &self,
        session: &Session,
        due: &DueChecks,
        is_named: impl Fn(DeviceAddr) -> bool,
        horizon: u64,
    ) -> Option<Event> {
        if !due.all && due.named.is_empty()
            || self.is_damaged.load(Relaxed)
            || session.capturing.load(Relaxed)
            || session.fault().is_some()
            || is_stopped()
        {
            return None;
        }
        let (chosen, damage) = self.read_padding(due)?;
        if damage.is_empty() {
            let padded = &mut lock(&self.table).padded;
            for PaddedBuffer { cell, .. } in chosen {
                let entry = padded.entry(cell.range.start);
                entry.and_modify(|it| it.intact = it.intact.max(Seq(horizon)));
            }
            return None;
        }
        // A long overrun damages the cells that it runs into as well, so it takes all to tell whose
        // it is. It starts right beside its own buffer, which its launch most likely names.
        let all = DueChecks { all: true, ..DueChecks::default() };
        let (chosen, damage) = self.read_padding(&all).unwrap_or((chosen, damage));
        let nearest = damage.into_iter().min_by_key(|damage| {
            (damage.distance, !is_named(chosen[damage.index].cell.range.start))
        })?;
        self.is_damaged.store(true, Relaxed);
        let PaddedBuffer { id, intact, .. } = chosen[nearest.index];
        Some(Event::Overwritten { allocation: id, address: nearest.address, since: intact })
    }

    /// The caller holds `checking`, so no cell is recycled or unmapped meanwhile.
    fn read_padding(&self, due: &DueChecks) -> Option<(Vec<PaddedBuffer>, Vec<padding::Damage>)> {
        let (mut chosen, padding_streams): (Vec<PaddedBuffer>, _) = {
            let table = &*lock(&self.table);
            let named = due.named.iter().filter_map(|start| table.padded.get(start));
            let chosen = if due.all {
                table.padded.values().cloned().collect()
            } else {
                named.cloned().collect()
            };
            (chosen, table.padding_streams.clone())
        };
        let stream = |device| padding_streams.iter().find(|stream| stream.device == device);
        chosen.retain(|padded| stream(padded.cell.device).is_some());
        let cells: Vec<_> = chosen.iter().map(|padded| &padded.cell).collect();
        let read = |device, address, bytes: &mut [u8]| {
            stream(device).and_then(|stream| stream.read(address, bytes).ok()).ok_or(())
        };
        let damage = padding::check(&cells, read).ok()?;
        Some((chosen, damage))
    }
}
