//! Stands in for the functions through which PyTorch's libraries tell each other of a tensor's memory.
//!
//! Its allocator reports each block to its profiler, whether or not that is on. The functions that
//! make a tensor give its type and shape. A C++ symbol spells out its parameters, so a release that
//! changes one of these functions simply no longer reaches the shim.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::cuda::DeviceAddr;
use crate::frameworks::pytorch_allocator::{CUDA, Order, Request};
use crate::shim::policy::usage::Statistics;
use crate::shim::recording::stop::is_stopped;
use crate::shim::session::process::Session;
use crate::shim::session::thread::ThreadState;
use crate::shim::sys::libraries;
use crate::shim::sys::sync::lock;
use crate::shim::sys::thread::{errno, set_errno};
use crate::shim::tables::tensor_request;
use crate::trace::{BlockSource, Moment, Seq};

/// Defines an export that evaluates `$before`, and holds its value while it calls the real function.
/// Each takes only integers and pointers, which are passed on as whole words.
macro_rules! stand_in {
    ($($(#[$doc:meta])* $symbol:literal fn $name:ident($($word:ident),*) => $before:expr;)*) => {$(
        $(#[$doc])*
        #[unsafe(export_name = $symbol)]
        unsafe extern "C-unwind" fn $name($($word: u64),*) -> u64 {
            type Function = unsafe extern "C-unwind" fn($($word: u64),*) -> u64;
            static REAL: AtomicUsize = AtomicUsize::new(0);
            if REAL.load(Relaxed) == 0 {
                REAL.store(find(concat!($symbol, "\0")), Relaxed);
            }
            let _held = $before;
            // SAFETY: the function of this name gets the program's own arguments.
            unsafe { std::mem::transmute::<usize, Function>(REAL.load(Relaxed))($($word),*) }
        }
    )*};
}

stand_in! {
    /// `size` is negative for a free.
    "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
    fn report(address, size, allocated, reserved, device) => if device as u8 == CUDA {
        note_block(DeviceAddr(address), size as i64)
    };

    "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeESt8optionalINS1_12MemoryFormatEE"
    fn empty(result, shape, rank, allocator, keys, code, format) => {
        // An optional `MemoryFormat`, in which 2 and 3 are the channels-last ones.
        let is_channels_last = matches!(format as u16, 0x102 | 0x103);
        let order = if is_channels_last { Order::ChannelsLast } else { Order::RowMajor };
        // SAFETY: the two words are an `IntArrayRef`.
        tensor_request::enter(Request::of_tensor(code as u8, unsafe { array(shape, rank) }, order))
    };

    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"
    fn empty_strided(result, shape, rank, strides, count, allocator, keys, code) => {
        // SAFETY: each pair of words is an `IntArrayRef`.
        let (shape, strides) = unsafe { (array(shape, rank), array(strides, count)) };
        tensor_request::enter(Request::of_tensor(code as u8, shape, Order::Strides(strides)))
    };

    "_ZN2at6native17resize_bytes_cudaEPN3c1011StorageImplEm"
    fn resize(storage, size) => tensor_request::enter(Some(Request::of_bytes(size)));
}

/// For frameworks/pytorch_unpooled.py, which gives these figures to `torch.cuda.memory_stats`.
#[unsafe(no_mangle)]
extern "C" fn cufault_pytorch_memory(
    device: u32,
    resets_peaks: bool,
    resets_totals: bool,
    out: &mut Statistics,
) {
    if let Some(session) = Session::current() {
        let usage = &mut lock(&session.state).allocations.pytorch_usage;
        *out = usage.read(device, resets_peaks, resets_totals);
    }
}

unsafe fn array<'a>(start: u64, length: u64) -> &'a [i64] {
    if length == 0 {
        return &[];
    }
    // SAFETY: the caller has it from PyTorch, in which only an empty array may be null.
    unsafe { std::slice::from_raw_parts(start as _, length as usize) }
}

/// Ends the process if no library has it, as the loader would have without the shim.
#[cold]
fn find(symbol: &str) -> usize {
    let saved = errno();
    let name = CStr::from_bytes_with_nul(symbol.as_bytes()).ok();
    let real = name.and_then(libraries::defined_anywhere);
    set_errno(saved);
    real.unwrap_or_else(|| {
        eprintln!("cufault: undefined symbol: {}", symbol.trim_end_matches('\0'));
        std::process::abort()
    })
}

fn note_block(address: DeviceAddr, size: i64) {
    let Some(session) = Session::current().filter(|_| !is_stopped()) else { return };
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let mut thread = ThreadState::take(session);
        let stack = thread.user_line();
        thread.put_back();
        let state = &mut *lock(&session.state);
        let (blocks, at) =
            (&mut state.allocations.blocks, Moment { seq: Seq(state.log.last().0 + 1), stack });
        let Ok(size) = u64::try_from(size) else { return blocks.freed(address, at) };
        let request = tensor_request::current().filter(|it| (1..=size).contains(&it.size));
        let source = match session.capturing.load(Relaxed) {
            true => BlockSource::GraphPool,
            false => BlockSource::Pool,
        };
        blocks.made(address, at, request.unwrap_or(Request::of_block(size)), source);
    }));
}
