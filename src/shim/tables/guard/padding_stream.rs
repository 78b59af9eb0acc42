//! A stream of the shim's own in which padding is written and read, and snapshots are taken. It
//! orders none of the program's work.

use std::ops::Range;

use crate::cuda::DeviceAddr;
use crate::shim::sys::driver::{self, Result, get};
use crate::shim::sys::open_captures;
use crate::shim::tables::contexts::Context;

#[derive(Clone, Copy)]
pub struct PaddingStream {
    pub device: u32,
    /// The stream ends with it.
    pub context: u64,
    stream: u64,
}

impl PaddingStream {
    pub fn new(context: &Context) -> Result<Self> {
        const NON_BLOCKING: u32 = 1;
        let stream = driver::within(context.handle, || {
            get(|stream| driver::cuStreamCreate(stream, NON_BLOCKING))
        })?;
        Ok(Self { device: context.device, context: context.handle, stream })
    }

    /// Writes whole words, so also up to three bytes before a range.
    pub fn fill(self, ranges: &[Range<DeviceAddr>], word: u32) -> Result {
        self.run(|| {
            ranges.iter().filter(|range| !range.is_empty()).try_for_each(|range| {
                let start = DeviceAddr(range.start.0 & !3);
                driver::cuMemsetD32Async(start, word, (range.end - start) / 4, self.stream)
            })
        })
    }

    pub fn read(self, address: DeviceAddr, bytes: &mut [u8]) -> Result {
        let (host, size) = (bytes.as_mut_ptr(), bytes.len() as u64);
        self.run(|| driver::cuMemcpyDtoHAsync_v2(host, address, size, self.stream))
    }

    /// Queues work and waits for it, unless a capture is open.
    fn run(self, queue: impl FnOnce() -> Result) -> Result {
        open_captures::unless_open(|| {
            driver::within(self.context, || {
                let queued = queue();
                driver::cuStreamSynchronize(self.stream).and(queued)
            })
        })
    }
}
