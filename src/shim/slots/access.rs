//! The driver calls for padding, which is written and read in a stream of the shim's own that
//! orders none of the program's work.
#![allow(unsafe_code, non_snake_case)]

use std::ops::Range;
use std::sync::OnceLock;

use crate::cuda::CuResult;
use crate::guard::padding::PATTERN;
use crate::shim::contexts::Context;
use crate::shim::driver::{self, Result, Symbol, get};
use crate::shim::open_captures;

#[derive(Clone, Copy)]
pub struct Access {
    pub device: u32,
    /// The stream ends with it.
    pub context: u64,
    stream: u64,
}

impl Access {
    pub fn new(context: &Context) -> Result<Self> {
        const NON_BLOCKING: u32 = 1;
        let stream = inside(context.handle, || get(|stream| cuStreamCreate(stream, NON_BLOCKING)))?;
        Ok(Self { device: context.device, context: context.handle, stream })
    }

    /// Writes whole words, so also up to three bytes before a range.
    pub fn fill(self, ranges: &[Range<u64>]) -> Result {
        self.run(|| {
            ranges.iter().try_for_each(|range| {
                let start = range.start & !3;
                cuMemsetD32Async(start, PATTERN, (range.end - start) / 4, self.stream)
            })
        })
    }

    pub fn read(self, address: u64, bytes: &mut [u8]) -> Result {
        let (host, size) = (bytes.as_mut_ptr(), bytes.len() as u64);
        self.run(|| cuMemcpyDtoHAsync_v2(host, address, size, self.stream))
    }

    /// Queues work and waits for it, unless a capture is open.
    fn run(self, queue: impl FnOnce() -> Result) -> Result {
        open_captures::unless_open(|| {
            inside(self.context, || {
                let queued = queue();
                cuStreamSynchronize(self.stream).and(queued)
            })
        })
    }
}

/// How much memory a context's device has to spare.
pub fn free_memory(context: &Context) -> Result<u64> {
    inside(context.handle, || get(|free| cuMemGetInfo_v2(free, &mut 0)))
}

fn inside<T>(context: u64, calls: impl FnOnce() -> Result<T>) -> Result<T> {
    driver::within(context, || driver::outside_capture(calls))
}

/// Has `exit` make the first such call, while the driver still works.
pub fn at_exit(call: fn()) {
    static CALL: OnceLock<fn()> = OnceLock::new();
    extern "C" fn handler() {
        let _ = CALL.get().copied().map(std::panic::catch_unwind);
    }
    if CALL.set(call).is_ok() {
        // SAFETY: the shim is never unloaded. Coming after the driver's handler, this runs before it.
        unsafe { libc::atexit(handler) };
    }
}

macro_rules! calls {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        fn $name($($parameter: $type),*) -> Result {
            static SYMBOL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
            type Function = unsafe extern "C" fn($($type),*) -> CuResult;
            let address = SYMBOL.own().ok_or(CuResult::NOT_SUPPORTED)?;
            // SAFETY: the signature is that of `cuda.h`, and an output is a reference or is sized by
            // the count beside it.
            let result = unsafe { std::mem::transmute::<usize, Function>(address)($($parameter),*) };
            if result.is_ok() { Ok(()) } else { Err(result) }
        }
    )*};
}

calls! {
    cuMemGetInfo_v2(free: &mut u64, total: &mut u64);
    cuStreamCreate(stream: &mut u64, flags: u32);
    cuStreamSynchronize(stream: u64);
    cuMemsetD32Async(address: u64, value: u32, count: u64, stream: u64);
    cuMemcpyDtoHAsync_v2(host: *mut u8, address: u64, size: u64, stream: u64);
}
