//! Reads a capsule's memory by address.

use std::cell::RefCell;
use std::collections::HashMap;

use super::{Capsule, Data};
use crate::trace::AllocationId;

/// How many unpacked chunks a reader keeps.
const CACHED_CHUNKS: usize = 256;

pub struct Reader<'a> {
    capsule: &'a Capsule,
    /// What variables hold until something writes them, where that is known.
    initial: HashMap<AllocationId, Vec<u8>>,
    unpacked: RefCell<HashMap<(AllocationId, u64), Vec<u8>>>,
}

impl<'a> Reader<'a> {
    pub fn new(capsule: &'a Capsule, initial: HashMap<AllocationId, Vec<u8>>) -> Self {
        Self { capsule, initial, unpacked: RefCell::default() }
    }

    pub fn is_rebuilt(&self, buffer: AllocationId) -> bool {
        self.capsule.memory.get(&buffer).is_some_and(|contents| contents.rebuilt)
    }

    /// Whether this byte is as a variable's module defines it.
    pub fn is_initial(&self, buffer: AllocationId, offset: u64) -> bool {
        let extent = self.capsule.memory.get(&buffer).and_then(|known| known.extent_at(offset));
        extent.is_some_and(|extent| extent.data == Data::Initial)
    }

    /// Fills `into` from this offset of a buffer; `None` if any of the bytes is unknown.
    pub fn read(&self, buffer: AllocationId, mut offset: u64, mut into: &mut [u8]) -> Option<()> {
        let contents = self.capsule.memory.get(&buffer)?;
        while !into.is_empty() {
            let extent = contents.extent_at(offset)?;
            let size = (extent.range().end - offset).min(into.len() as u64) as usize;
            let part = into.split_off_mut(..size)?;
            match &extent.data {
                Data::Repeat(word) => {
                    part.iter_mut().zip(offset as usize..).for_each(|(to, n)| *to = word[n % 4]);
                }
                Data::Initial => {
                    let initial = self.initial.get(&buffer)?;
                    part.copy_from_slice(initial.get(offset as usize..)?.get(..size)?);
                }
                Data::Packed(packed) => {
                    let (mut unpacked, key) = (self.unpacked.borrow_mut(), (buffer, extent.offset));
                    if !unpacked.contains_key(&key) {
                        if unpacked.len() == CACHED_CHUNKS {
                            unpacked.clear();
                        }
                        unpacked.insert(key, extent.unpack(packed).ok()?);
                    }
                    let start = (offset - extent.offset) as usize;
                    part.copy_from_slice(&unpacked[&key][start..][..size]);
                }
            }
            offset += size as u64;
        }
        Some(())
    }

    /// The unsigned number of `size` bytes, at most 8, at this offset of a buffer.
    pub fn number(&self, buffer: AllocationId, offset: u64, size: u32) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(buffer, offset, bytes.get_mut(..size as usize)?)?;
        Some(u64::from_le_bytes(bytes))
    }
}
