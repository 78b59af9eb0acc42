//! The modules and libraries that are loaded.

use std::collections::HashMap;

use crate::trace::ModuleId;

#[derive(Default)]
pub struct ModuleTable {
    /// By `CUmodule` or `CUlibrary`. A library and its module in each context share an id.
    pub handles: HashMap<u64, ModuleId>,
    pub count: u32,
}

impl ModuleTable {
    pub fn get(&self, handle: u64) -> Option<ModuleId> {
        self.handles.get(&handle).copied()
    }
}
