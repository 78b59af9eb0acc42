//! The host stacks and the files that are on record.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::cuda::HostAddr;
use crate::shim::stack::objects::Objects;
use crate::shim::sys::hashing::{WordMap, WordSet};
use crate::trace::{FileStamp, StackId};

#[derive(Default)]
pub struct StackTable {
    pub objects: Option<Arc<Objects>>,
    /// The file last put on record at each address.
    pub recorded: HashMap<HostAddr, FileStamp>,
    /// The Python files that have been looked at, to be put on record.
    pub scripts: HashSet<String>,
    pub known: WordMap<u64, StackId>,
    /// Under `--guard`, those of them that pass through one of NVIDIA's libraries of kernels.
    pub nvidias: WordSet<StackId>,
    pub count: u32,
}
