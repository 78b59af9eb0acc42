//! The stored form of what a launch is checked for, and of what checks find in a log.

use super::convert::{Stored, stored};
use crate::capsule;
use crate::code::ptx;
use crate::cuda::DeviceAddr;
use crate::finding::Cause;
use crate::trace::{LaunchId, Moment, StreamId};

stored! {
    struct Checking for capsule::Checking { is_thorough: bool, is_installed: bool, ignored: Vec<Ignored> }

    struct Ignored for capsule::Ignored { kernel: Option<String>, cause: Option<Cause>, line: Option<String> }

    struct Conflict for capsule::Conflict {
        address: DeviceAddr,
        own: AccessKind,
        theirs: AccessKind,
        made: Moment,
        stream: StreamId,
        work: OtherWork,
    }

    enum AccessKind for ptx::AccessKind { Read, Write, Atomic }

    enum OtherWork for capsule::OtherWork { Launch { id: LaunchId, symbol: String }, Copy, Fill }

    struct Leak for capsule::Leak { count: u64, bytes: u64, abandoned: u64 }
}
