//! The physical memory that the program has made through the virtual memory API.
//!
//! It lives while it has a handle or a mapping. The supervisor's descriptor for it must go with the
//! last of those, so each of them holds a reference.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::cuda::DeviceAddr;
use crate::shim::recording::supervisor::ExportedMemory;

pub struct PhysicalMemory {
    pub device: u32,
    pub exported: Option<ExportedMemory>,
}

#[derive(Default)]
pub struct MappingTable {
    /// One entry for each reference that the program has to a handle.
    pub handles: HashMap<u64, Vec<Arc<PhysicalMemory>>>,
    pub mapped: BTreeMap<DeviceAddr, Arc<PhysicalMemory>>,
}
