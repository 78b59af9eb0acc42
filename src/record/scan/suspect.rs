//! A launch that may be to blame for a failure.

use crate::capsule::{LibraryCall, Node};
use crate::trace::{KernelCall, LaunchId, Moment, StreamId};

/// One kernel of a launch or of a graph's launch.
pub struct Suspect {
    pub id: LaunchId,
    pub made: Moment,
    pub stream: StreamId,
    pub call: KernelCall,
    pub node: Option<Node>,
    pub library: Option<LibraryCall>,
}
