//! What a thread keeps for its launches, so that they need no lock and no allocation.

use std::sync::Arc;

use crate::cuda::{Dim3, Shape};
use crate::shim::policy::bucket::TokenBucket;
use crate::shim::tables::kernels::RecentKernels;
use crate::trace::{Appender, KernelCall, KernelId, LaunchAttribute, Packing, Staged, Tail};

/// A mark costs the host about as much as a launch, so up to this rate marks take under 1% of a
/// thread's time.
const MARKS_PER_SECOND: i64 = 1000;

const MARK_BURST: i64 = 4096;

pub struct Launching {
    pub kernels: RecentKernels,
    /// The last launch, to be filled in again: the allocator's memory would not be in the caches.
    pub gathered: KernelCall,
    /// Those that earlier launches had and the last one had not, for the same reason.
    pub spare_attributes: Vec<LaunchAttribute>,
    pub recorder: LaunchRecorder,
}

pub struct LaunchRecorder {
    /// Limits how many launches get a mark of their own.
    pub mark_rate: TokenBucket,
    pub appender: Appender,
    pub staged: Staged,
}

impl Launching {
    #[cold]
    pub fn new(tail: Arc<Tail>) -> Box<Self> {
        Box::new(Self {
            kernels: RecentKernels::default(),
            gathered: blank_call(),
            spare_attributes: Vec::new(),
            recorder: LaunchRecorder {
                mark_rate: TokenBucket::new(MARK_BURST, MARKS_PER_SECOND),
                appender: Appender::new(tail),
                staged: Staged::default(),
            },
        })
    }
}

pub fn blank_call() -> KernelCall {
    let none = Dim3::new(0, 0, 0);
    KernelCall {
        kernel: KernelId(0),
        shape: Shape { grid: none, block: none, shared: 0 },
        buffer: Vec::new(),
        packing: Packing::Slots,
        attributes: Vec::new(),
    }
}
