//! `--capture`: holds a chosen launch before and after it runs, while the supervisor reads memory.
//!
//! The process is healthy, so it does the copying itself, and memory of every kind can be read.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;

use rustix::fs::{MemfdFlags, memfd_create};

use super::kernels::Function;
use super::streams::Stream;
use crate::cuda::CuResult;
use crate::shim::entry::call::Call;
use crate::shim::entry::{driver, signals};
use crate::shim::lock;
use crate::trace::Seq;
use crate::trace::link::{LONGEST_NAME, Message};

pub struct Snapshots {
    /// The launch that is wanted; or else the supervisor says which kernels are.
    number: Option<u64>,
    seen: Mutex<HashSet<String>>,
    /// Held from before a launch to after it.
    taking: Mutex<()>,
}

impl Snapshots {
    pub fn new(setting: &str) -> Self {
        Self { number: setting.parse().ok(), seen: Mutex::default(), taking: Mutex::default() }
    }

    /// Whether the launch that is about to be made is to be captured.
    pub fn wants(&self, call: &Call, function: &Function) -> bool {
        if let Some(number) = self.number {
            return call.state().launches + 1 == number;
        }
        let name = &function.name;
        let is_first = {
            let seen = &mut *lock(&self.seen);
            !seen.contains(name) && seen.insert(name.clone())
        };
        let ask = || Message::Wants { kernel: name.chars().take(LONGEST_NAME / 4).collect() };
        is_first && call.session.supervisor.lend(&ask(), |_, _| None)
    }

    /// Makes the launch that is on record as `seq`, alone on the device.
    pub fn around(&self, call: &Call, stream: &Stream, seq: Seq) -> CuResult {
        if call.session.capturing.load(std::sync::atomic::Ordering::Relaxed) {
            call.gap("a launch was not captured, because a graph was being captured".into());
            return call.forward();
        }
        let (_taking, context) = (lock(&self.taking), stream.context.handle);
        let settle = || driver::within(context, driver::cuCtxSynchronize);
        if settle().is_err() {
            return call.forward();
        }
        let hold = |message| {
            call.session.supervisor.lend(&message, |address, size| download(context, address, size))
        };
        hold(Message::Before { launch: seq });
        let (result, ended) = (call.forward(), settle());
        if let Err(error) = ended
            && error.is_fault()
        {
            call.session.report_fault(|| call.here(), Some(call.name()), error);
        }
        hold(Message::After { ran: result.is_ok() && ended.is_ok() });
        result
    }
}

fn download(context: u64, address: u64, size: u64) -> Option<File> {
    let mut bytes = vec![0; size as usize];
    driver::within(context, || driver::cuMemcpyDtoH_v2(bytes.as_mut_ptr(), address, size)).ok()?;
    let mut file = File::from(memfd_create("cufault-capture", MemfdFlags::CLOEXEC).ok()?);
    signals::unsignalled(|| file.write_all(&bytes)).ok().map(|()| file)
}
