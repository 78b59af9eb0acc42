//! Reads a launch's parameter buffer as the kernel will receive it.

use super::kernels::{self, LARGEST_BUFFER};
use crate::cuda::structs::KernelNode;
use crate::cuda::{Dim3, Shape};
use crate::shim::session::call::Call;
use crate::shim::session::launching::blank_call;
use crate::shim::sys::peek;
use crate::trace::{KernelCall, KernelId, Packing, Span};

/// More attributes, or keys in `extra`, than this are junk.
pub const LONGEST_LIST: u64 = 64;

/// Reads all of a launch but its attributes.
pub fn gather(call: &Call, node: &KernelNode) -> KernelCall {
    let (function, kernel) = kernels::find_on_record(call, node.function);
    let mut gathered = blank_call();
    gather_into(&mut gathered, kernel, (function.layout(), function.size()), node);
    gathered
}

/// `layout` comes with the size of the buffer that it describes.
#[inline(always)]
pub fn gather_into(
    gathered: &mut KernelCall,
    kernel: KernelId,
    layout: (&[Span], u32),
    node: &KernelNode,
) {
    let buffer = &mut gathered.buffer;
    buffer.clear();
    gathered.packing = Packing::Slots;
    match (node.slots, node.extra) {
        (0, extra @ 1..) => gathered.packing = from_extra(buffer, extra),
        (slots, _) => {
            if let Err((parameter, slot)) = from_slots(buffer, slots, layout) {
                gathered.packing = Packing::BadSlot { parameter, slot };
            }
        }
    }
    let [gx, gy, gz, bx, by, bz, shared] = node.dimensions;
    gathered.shape = Shape { grid: Dim3::new(gx, gy, gz), block: Dim3::new(bx, by, bz), shared };
    gathered.kernel = kernel;
}

#[inline(never)]
fn from_extra(buffer: &mut Vec<u8>, extra: u64) -> Packing {
    let (address, size) = packed(extra).unwrap_or_default();
    buffer.resize(size.min(LARGEST_BUFFER.into()) as usize, 0);
    if !peek::fill(buffer, address) {
        buffer.clear();
    }
    Packing::Extra
}

/// Fails with the first unreadable parameter and its slot. To return a `Packing` would stall each launch on its copy.
#[inline(always)]
fn from_slots(
    buffer: &mut Vec<u8>,
    slots: u64,
    (layout, size): (&[Span], u32),
) -> Result<(), (u32, u64)> {
    buffer.resize(size as usize, 0);
    for (parameter, span) in (0..).zip(layout) {
        let slot = peek::word(slots.saturating_add(8 * u64::from(parameter)));
        let bytes = &mut buffer[span.range()];
        if !bytes.is_empty() && !peek::fill(bytes, slot) {
            bytes.fill(0);
            return Err((parameter, slot));
        }
    }
    Ok(())
}

/// `extra` is a list of keys, each followed by its value. Gives the buffer's address and size.
fn packed(extra: u64) -> Option<(u64, u64)> {
    const END: u64 = 0;
    const BUFFER: u64 = 1;
    const SIZE: u64 = 2;
    let (mut buffer, mut size) = (0, 0);
    for index in (0..LONGEST_LIST).step_by(2) {
        match peek::element(extra, index)? {
            END => break,
            BUFFER => buffer = peek::element(extra, index + 1)?,
            SIZE => size = peek::read::<u64>(peek::element(extra, index + 1)?)?,
            _ => {}
        }
    }
    Some((buffer, size))
}
