//! What a thread keeps for its launches, so that they need no lock and no allocation.

use std::sync::Arc;

use foldhash::fast::FixedState;

use crate::cuda::{Dim3, Shape};
use crate::shim::policy::mark_rate::MarkRate;
use crate::shim::policy::refusals::Refusals;
use crate::shim::tables::kernels::RecentKernels;
use crate::trace::{Appender, KernelCall, KernelId, LaunchAttribute, Packing, Staged, Tail};

pub struct Launching {
    pub kernels: RecentKernels,
    /// The last launch, to be filled in again: the allocator's memory would not be in the caches.
    pub gathered: KernelCall,
    /// Those that earlier launches had and the last one had not, for the same reason.
    pub spare_attributes: Vec<LaunchAttribute>,
    pub recorder: LaunchRecorder,
}

pub struct LaunchRecorder {
    pub mark_rate: MarkRate,
    pub refusals: Refusals<FixedState>,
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
                mark_rate: MarkRate::default(),
                refusals: Refusals::default(),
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
