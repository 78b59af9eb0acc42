//! The nodes of a graph.

use std::sync::Arc;

use super::Handle;
use crate::cuda::Shape;

#[derive(Clone)]
pub struct Node {
    pub handle: Handle,
    pub after: Vec<Handle>,
    pub is_enabled: bool,
    pub call: Call,
}

#[derive(Clone)]
pub struct Call {
    pub function: Handle,
    pub shape: Shape,
    pub params: Arc<[u8]>,
    /// The address of each parameter in `params`.
    pub slots: Arc<[u64]>,
}

impl Call {
    /// A `kernelParams` that is good for as long as the node has this call.
    pub fn slots(&self) -> u64 {
        self.slots.as_ptr() as u64
    }
}
