//! Fills a new buffer and its margins with patterns, and looks for writes to the margins.
//!
//! A buffer keeps CUDA's alignment, so up to 511 bytes lie between it and its guard page, and more
//! before it. The pattern shows a write there by a launch that was not checked.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::request::AllocationRequest;
use crate::cuda::DeviceAddr;
use crate::shim::policy::cells::{ALIGNMENT, Cell};
use crate::shim::policy::padding::{self, PATTERN};
use crate::shim::recording::log::Caller;
use crate::shim::recording::stop::is_stopped;
use crate::shim::session::call::Call;
use crate::shim::session::process::Session;
use crate::shim::sys::sync::lock;
use crate::shim::tables::guard::state::Guard;
use crate::trace::Event;
use crate::trace::link::{CheckMode, UNWRITTEN};

impl Guard {
    /// Marks a new buffer as unwritten, under `--check`.
    pub(super) fn mark_unwritten(
        &self,
        call: &Call,
        request: &AllocationRequest,
        address: DeviceAddr,
    ) {
        let Some(mode) = self.settings.check else { return };
        let now = call.session.tail.time();
        if mode == CheckMode::All || lock(&self.table).mark_rate.take(now) {
            let words = DeviceAddr(address.0.next_multiple_of(4))..address + request.size;
            let stream = self.padding_stream(request.context);
            _ = stream.and_then(|stream| stream.fill(&[words], UNWRITTEN));
        }
    }

    /// The buffer with its margins, if they now hold the pattern.
    pub(super) fn fill_margins(
        &self,
        call: &Call,
        request: &AllocationRequest,
        slot: Range<DeviceAddr>,
        address: DeviceAddr,
    ) -> Option<Cell> {
        let (now, buffer) = (call.session.tail.time(), address.range(request.size));
        (buffer != slot && lock(&self.table).margin_rate.take(now)).then_some(())?;
        let start = DeviceAddr(address.0.saturating_sub(ALIGNMENT)).max(slot.start);
        let range = start..DeviceAddr((buffer.end.0 + ALIGNMENT) & !3).min(slot.end);
        let cell = Cell { pack: slot.start, device: request.context.device, range, buffer };
        let words =
            cell.padding().map(|side| side.start..DeviceAddr(side.end.0.next_multiple_of(4)));
        self.padding_stream(request.context).ok()?.fill(&words, PATTERN).ok()?;
        Some(cell)
    }

    /// Reports the first damage to the margins of the buffers that start in `within`.
    pub fn check_margins(
        &self,
        session: &Session,
        within: Range<DeviceAddr>,
        by: impl FnOnce() -> Caller,
    ) {
        if self.is_damaged.load(Relaxed) || session.fault().is_some() || is_stopped() {
            return;
        }
        let (watched, streams) = {
            let table = &*lock(&self.table);
            let watched = table.margins.range(within).map(|(_, it)| it.clone());
            (Vec::from_iter(watched), table.padding_streams.clone())
        };
        let read = |device, address, bytes: &mut [u8]| {
            let stream = streams.iter().find(|stream| stream.device == device).ok_or(())?;
            if bytes.is_empty() { Ok(()) } else { stream.read(address, bytes).map_err(drop) }
        };
        let damage = watched.iter().find_map(|(cell, allocation, since)| {
            let nearest =
                padding::check(&[cell], read).ok()?.into_iter().min_by_key(|it| it.distance)?;
            Some(Event::Overwritten {
                allocation: *allocation,
                address: nearest.address,
                since: *since,
            })
        });
        if let Some(damage) = damage.filter(|_| !self.is_damaged.swap(true, Relaxed)) {
            let by = by();
            lock(&session.state).log.put(by, damage);
            session.report();
        }
    }
}
