//! The launches that the legacy launcher is building up, call by call.

use std::collections::HashMap;

use crate::cuda::Dim3;
use crate::trace::{ParamWrite, Span};

#[derive(Default)]
pub struct LegacyTable {
    pub by_function: HashMap<u64, LegacyLaunch>,
}

#[derive(Clone, Default)]
pub struct LegacyLaunch {
    pub block: Option<Dim3>,
    pub shared: u32,
    pub size: u32,
    pub bytes: Vec<u8>,
    pub writes: Vec<ParamWrite>,
}

impl LegacyTable {
    pub fn forget(&mut self, function: u64) {
        self.by_function.remove(&function);
    }
}

impl LegacyLaunch {
    pub fn write(&mut self, write: ParamWrite, bytes: &[u8]) {
        let range = |span: Span| span.offset as usize..(span.offset + span.size) as usize;
        self.bytes.resize(self.bytes.len().max(range(write.span).end), 0);
        self.bytes[range(write.span)].copy_from_slice(bytes);
        self.writes.push(write);
        // From the newest back, keep the writes that have a byte which no later one covers.
        let mut covered = vec![false; self.bytes.len()];
        self.writes.reverse();
        self.writes.retain(|write| {
            let stands = covered[range(write.span)].contains(&false);
            covered[range(write.span)].fill(true);
            stands
        });
        self.writes.reverse();
    }
}
