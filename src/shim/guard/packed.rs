//! Serves small buffers from packs when they can have no slot.

use std::sync::atomic::Ordering::Relaxed;

use super::request::AllocationRequest;
use super::sweep::{self, MOST_PENDING};
use crate::shim::policy::cells::{ALIGNMENT, Cell, SizeClass};
use crate::shim::policy::padding::PATTERN;
use crate::shim::session::call::Call;
use crate::shim::sys::driver;
use crate::shim::sys::sync::lock;
use crate::shim::tables::contexts::Context;
use crate::shim::tables::guard::padding_stream::PaddingStream;
use crate::shim::tables::guard::shortage::Shortage;
use crate::shim::tables::guard::slot::PeerGrant;
use crate::shim::tables::guard::state::Guard;

impl Guard {
    /// A cell whose padding holds the pattern.
    pub(super) fn find_cell(
        &self,
        call: &Call,
        request: &AllocationRequest,
    ) -> Result<Option<Cell>, Shortage> {
        let &AllocationRequest { context, size, alignment, .. } = request;
        let device = context.device;
        let (page, _) = self.measure(call, device)?;
        // Writing the pattern takes a wait, which a capture does not allow.
        if size > page / 2 || alignment > ALIGNMENT || call.session.capturing.load(Relaxed) {
            return Ok(None);
        }
        let Some(class) = SizeClass::of(size) else { return Ok(None) };
        let stream = self.padding_stream(context)?;
        let take = || lock(&self.table).packs.take(device, class, size);
        let mut found = take();
        if found.is_none()
            && request.may_wait(call)
            && lock(&self.table).packs.pending() > MOST_PENDING
        {
            sweep::wait_for_pending(call, context)?;
            found = take();
        }
        let cell = loop {
            if let Some(cell) = found {
                break cell;
            }
            let room = class.room(page);
            let start = self.map(call, device, room, true)?;
            let peers = lock(&self.table).add_pack(start, class);
            peers.into_iter().for_each(PeerGrant::apply);
            found = take();
        };
        if let Err(error) = stream.fill(&cell.padding(), PATTERN) {
            let emptied = lock(&self.table).packs.recycle(&cell, true);
            emptied.into_iter().for_each(|pack| self.unmap(pack));
            return Err(error.into());
        }
        Ok(Some(cell))
    }

    pub(super) fn padding_stream(&self, context: &Context) -> driver::Result<PaddingStream> {
        if let Some(&known) =
            lock(&self.table).padding_streams.iter().find(|it| it.context == context.handle)
        {
            return Ok(known);
        }
        let stream = PaddingStream::new(context)?;
        lock(&self.table).padding_streams.push(stream);
        Ok(stream)
    }
}
