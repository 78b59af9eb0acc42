//! `--capture`: holds a chosen launch before and after it runs, while the supervisor reads memory.
//!
//! The process is healthy, so it does the copying itself, and memory of every kind can be read.

use std::fs::File;

use crate::cuda::{CuResult, DeviceAddr};
use crate::shim::recording::supervisor::in_memory_file;
use crate::shim::session::call::Call;
use crate::shim::sys::driver;
use crate::shim::sys::sync::lock;
use crate::shim::tables::kernels::Function;
use crate::shim::tables::snapshots::Snapshots;
use crate::shim::tables::streams::Stream;
use crate::trace::Seq;
use crate::trace::link::{LONGEST_NAME, Message};

impl Snapshots {
    /// Whether the launch that is about to be made is to be captured.
    pub fn wants(&self, call: &Call, function: &Function) -> bool {
        if let Some(number) = self.number {
            return call.state().log.last_launch().0 + 1 == number;
        }
        let name = &function.name;
        let is_first = {
            let seen = &mut *lock(&self.seen);
            !seen.contains(name) && seen.insert(name.clone())
        };
        let ask = || Message::Wants { kernel: name.chars().take(LONGEST_NAME / 4).collect() };
        is_first && call.session.supervisor.ask_and_copy(&ask(), |_, _| None)
    }

    /// Makes the launch that is on record as `seq`, alone on the device.
    #[cold]
    pub fn around(&self, call: &Call, stream: &Stream, seq: Seq) -> CuResult {
        if call.session.capturing.load(std::sync::atomic::Ordering::Relaxed) {
            call.gap("a launch was not captured, because a graph was being captured".into());
            return call.forward();
        }
        let (_taking, context) = (lock(&self.taking), stream.context.handle);
        let synchronize = || driver::within(context, driver::cuCtxSynchronize);
        if synchronize().is_err() {
            return call.forward();
        }
        let hold = |message| {
            call.session
                .supervisor
                .ask_and_copy(&message, |address, size| download(context, address, size))
        };
        hold(Message::Before { launch: seq });
        let (result, ended) = (call.forward(), synchronize());
        if let Err(error) = ended
            && error.is_fault()
        {
            call.session.report_fault(|| call.caller(), Some(call.name()), error);
        }
        hold(Message::After { ran: result.is_ok() && ended.is_ok() });
        result
    }
}

fn download(context: u64, address: DeviceAddr, size: u64) -> Option<File> {
    in_memory_file(size, |bytes| {
        driver::within(context, || driver::cuMemcpyDtoH_v2(bytes.as_mut_ptr(), address, size))
    })
}
