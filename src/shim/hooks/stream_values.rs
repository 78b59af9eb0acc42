//! Hooks for the words that a stream writes to memory by itself. Each goes on record as a small
//! copy.

use super::{copies, generic};
use crate::cuda::structs::StreamOperation;
use crate::cuda::{CuResult, DeviceAddr, HostAddr};
use crate::shim::session::call::Call;
use crate::shim::sys::peek;
use crate::shim::tracking::{ordering, streams};
use crate::trace::{Copy, CopyEnd, Event};

// `CUstreamBatchMemOpType`s.
const WAIT_32: u32 = 1;
const WRITE_32: u32 = 2;
const FLUSH: u32 = 3;
const WAIT_64: u32 = 4;
const WRITE_64: u32 = 5;
const BARRIER: u32 = 6;

pub fn write(call: &Call, handle: u64, to: DeviceAddr, value: &[u8]) -> CuResult {
    queue(call, handle, &[(to, value)], false)
}

pub fn batch(call: &Call, handle: u64, count: u32, operations: u64) -> CuResult {
    let operations: Vec<StreamOperation> =
        (0..count.into()).map_while(|index| peek::element(operations, index)).collect();
    let (mut writes, mut waits) = (Vec::new(), false);
    for StreamOperation { kind, address, value, .. } in &operations {
        match *kind {
            WRITE_32 => writes.push((*address, &value[..4])),
            WRITE_64 => writes.push((*address, &value[..])),
            WAIT_32 | WAIT_64 => waits = true,
            FLUSH | BARRIER => {}
            _ => {
                ordering::untraced(call, true);
                return generic::opaque(call);
            }
        }
    }
    queue(call, handle, &writes, waits)
}

fn queue(call: &Call, handle: u64, writes: &[(DeviceAddr, &[u8])], waits: bool) -> CuResult {
    if streams::is_capturing(call, handle) || call.is_first_try() {
        return call.forward();
    }
    let stream = streams::find(call, handle);
    let record = |&(to, value): &(DeviceAddr, &[u8])| {
        call.record(Event::Copy(Copy {
            to: CopyEnd::Device(to),
            from: CopyEnd::Host(HostAddr::default()),
            size: value.len() as u64,
            stream: stream.id,
            asynchronous: true,
            contents: Some(value.to_vec()),
        }))
    };
    let last = writes.iter().map(record).fold(None, |_, seq| Some(seq));
    let result = last.map_or_else(|| call.forward(), |seq| copies::submit(call, &stream, seq));
    // The host may be watching for the word.
    ordering::untraced(call, waits);
    result
}
