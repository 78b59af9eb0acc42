//! What the session's one lock protects.

use crate::shim::recording::log::ProcessLog;
use crate::shim::tables::allocations::AllocationTable;
use crate::shim::tables::contexts::ContextTable;
use crate::shim::tables::events::EventTable;
use crate::shim::tables::graphs::GraphTable;
use crate::shim::tables::ipc::IpcTable;
use crate::shim::tables::kernels::KernelTable;
use crate::shim::tables::legacy::LegacyTable;
use crate::shim::tables::mappings::MappingTable;
use crate::shim::tables::modules::ModuleTable;
use crate::shim::tables::pools::PoolTable;
use crate::shim::tables::stacks::StackTable;
use crate::shim::tables::streams::StreamTable;
use crate::shim::tables::tensor_maps::TensorMapTable;

/// The log, and the tables that must change in step with it. Launches also reach the log's tail
/// without this lock.
pub struct SessionState {
    pub log: ProcessLog,
    pub stacks: StackTable,
    pub contexts: ContextTable,
    pub streams: StreamTable,
    pub events: EventTable,
    pub modules: ModuleTable,
    pub kernels: KernelTable,
    pub legacy: LegacyTable,
    pub graphs: GraphTable,
    pub allocations: AllocationTable,
    pub mappings: MappingTable,
    pub pools: PoolTable,
    pub ipc: IpcTable,
    pub tensor_maps: TensorMapTable,
}

impl SessionState {
    pub fn new(log: ProcessLog) -> Self {
        Self {
            log,
            stacks: Default::default(),
            contexts: Default::default(),
            streams: Default::default(),
            events: Default::default(),
            modules: Default::default(),
            kernels: Default::default(),
            legacy: Default::default(),
            graphs: Default::default(),
            allocations: Default::default(),
            mappings: Default::default(),
            pools: Default::default(),
            ipc: Default::default(),
            tensor_maps: Default::default(),
        }
    }
}
