//! `--guard`: serves small buffers from packs when they can have no slot, and checks their padding.

use std::sync::atomic::Ordering::Relaxed;

use super::access::Access;
use super::{Guard, MOST_COOLING, Request, Shortage, cool};
use crate::cuda::DeviceAddr;
use crate::shim::entry::call::Call;
use crate::shim::entry::driver;
use crate::shim::guard::books::Padded;
use crate::shim::guard::physical::Grant;
use crate::shim::guard::policy::cells::{ALIGNMENT, Cell, Class};
use crate::shim::guard::policy::padding;
use crate::shim::guard::policy::padding::Due;
use crate::shim::lock;
use crate::shim::log::{self, Origin};
use crate::shim::session::Session;
use crate::shim::stack::stacks;
use crate::trace::{Event, Seq};

impl Guard {
    /// A cell whose padding holds the pattern.
    pub(super) fn find_cell(
        &self,
        call: &Call,
        request: &Request,
    ) -> Result<Option<Cell>, Shortage> {
        let &Request { context, size, alignment, .. } = request;
        let device = context.device;
        let (page, _) = self.measure(call, device)?;
        // Writing the pattern takes a wait, which a capture does not allow.
        if size > page / 2 || alignment > ALIGNMENT || call.session.capturing.load(Relaxed) {
            return Ok(None);
        }
        let Some(class) = Class::of(size) else { return Ok(None) };
        let access = self.access(request)?;
        let take = || lock(&self.books).packs.take(device, class, size);
        let mut found = take();
        if found.is_none()
            && request.may_wait(call)
            && lock(&self.books).packs.cooling() > MOST_COOLING
        {
            cool(call, context)?;
            found = take();
        }
        let cell = loop {
            if let Some(cell) = found {
                break cell;
            }
            let room = class.room(page);
            let start = self.map(call, device, room, true)?;
            let peers = lock(&self.books).add_pack(start, class);
            peers.into_iter().for_each(Grant::apply);
            found = take();
        };
        if let Err(error) = access.fill(&cell.padding()) {
            let emptied = lock(&self.books).packs.recycle(&cell, true);
            emptied.into_iter().for_each(|pack| self.unmap(pack));
            return Err(error.into());
        }
        Ok(Some(cell))
    }

    fn access(&self, request: &Request) -> driver::Result<Access> {
        let context = request.context;
        if let Some(&known) =
            lock(&self.books).accesses.iter().find(|it| it.context == context.handle)
        {
            return Ok(known);
        }
        let access = Access::new(context)?;
        lock(&self.books).accesses.push(access);
        Ok(access)
    }

    /// Checks the padding that is due when all work up to `horizon` has finished, and recycles the
    /// cells that have cooled.
    pub(super) fn sweep_cells(&self, call: &Call, last: u64, horizon: u64) {
        // Whoever has it is doing the same.
        let Ok(_checking) = self.checking.try_lock() else { return };
        let (mut due, cooled) = {
            let books = &mut *lock(&self.books);
            (books.schedule.due(books.padded.len(), last, horizon), books.packs.advance(horizon))
        };
        let named = due.named.clone();
        due.named.extend(cooled.iter().map(|cell| cell.range.start));
        if let Some(damage) =
            self.find_damage(call.session, &due, |start| named.contains(&start), horizon)
        {
            call.record(damage);
            call.session.report();
        }
        for cell in cooled {
            call.session.await_report();
            let emptied = lock(&self.books).recycle(&cell);
            emptied.into_iter().for_each(|pack| self.unmap(pack));
        }
    }

    /// The last look at all padding, before a context or the process ends.
    pub fn check_all_padding(&self, session: &Session) {
        if !self.has_padded.load(Relaxed) {
            return;
        }
        let _checking = lock(&self.checking);
        let (_, horizon) = super::progress(session);
        let due = lock(&self.books).schedule.rest();
        if let Some(damage) =
            self.find_damage(session, &due, |start| due.named.contains(&start), horizon)
        {
            let by = Origin { thread: stacks::thread_id(), stack: None };
            lock(&session.state).log.put(by, damage);
            session.report();
        }
    }

    /// Only a process's first damage is told of, as only its first fault is. A read that fails
    /// loses no warning: a launch that could reach padding has already made the run unchecked.
    fn find_damage(
        &self,
        session: &Session,
        due: &Due,
        is_named: impl Fn(u64) -> bool,
        horizon: u64,
    ) -> Option<Event> {
        if !due.all && due.named.is_empty()
            || self.is_damaged.load(Relaxed)
            || session.capturing.load(Relaxed)
            || session.fault().is_some()
            || log::stopped()
        {
            return None;
        }
        let (chosen, damage) = self.read_padding(due)?;
        if damage.is_empty() {
            let padded = &mut lock(&self.books).padded;
            for Padded { cell, .. } in chosen {
                let entry = padded.entry(cell.range.start);
                entry.and_modify(|it| it.intact = it.intact.max(Seq(horizon)));
            }
            return None;
        }
        // A long overrun damages the cells that it runs into as well, so it takes all to tell whose
        // it is. It starts right beside its own buffer, which its launch most likely names.
        let all = Due { all: true, ..Due::default() };
        let (chosen, damage) = self.read_padding(&all).unwrap_or((chosen, damage));
        let nearest = damage.into_iter().min_by_key(|damage| {
            (damage.distance, !is_named(chosen[damage.index].cell.range.start))
        })?;
        self.is_damaged.store(true, Relaxed);
        let Padded { id, intact, .. } = chosen[nearest.index];
        Some(Event::Overwritten {
            allocation: id,
            address: DeviceAddr(nearest.address),
            since: intact,
        })
    }

    /// The caller holds `checking`, so no cell is recycled or unmapped meanwhile.
    fn read_padding(&self, due: &Due) -> Option<(Vec<Padded>, Vec<padding::Damage>)> {
        let (mut chosen, accesses): (Vec<Padded>, _) = {
            let books = &*lock(&self.books);
            let named = due.named.iter().filter_map(|start| books.padded.get(start));
            let chosen = if due.all {
                books.padded.values().cloned().collect()
            } else {
                named.cloned().collect()
            };
            (chosen, books.accesses.clone())
        };
        let access = |device| accesses.iter().find(|access| access.device == device);
        chosen.retain(|padded| access(padded.cell.device).is_some());
        let cells: Vec<_> = chosen.iter().map(|padded| &padded.cell).collect();
        let read = |device, address, bytes: &mut [u8]| {
            access(device).and_then(|access| access.read(address, bytes).ok()).ok_or(())
        };
        let damage = padding::check(&cells, read).ok()?;
        Some((chosen, damage))
    }
}
