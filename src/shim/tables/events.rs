//! The program's events, and the last records of order, which a polling loop would repeat.

use std::sync::Arc;

use super::streams::Stream;
use crate::shim::sys::hashing::WordMap;
use crate::trace::{EventId, Seq, WaitTarget};

#[derive(Default)]
pub struct EventTable {
    pub recorded: WordMap<u64, RecordedEvent>,
    pub count: u64,
    /// The last wait on record, and where.
    pub last_wait: Option<(WaitTarget, Seq)>,
    pub last_untraced: Option<Seq>,
}

/// An event, and the point in a stream at which it was last recorded.
#[derive(Clone)]
pub struct RecordedEvent {
    pub id: EventId,
    pub stream: Arc<Stream>,
    /// The last record before the call.
    pub after: Seq,
}
