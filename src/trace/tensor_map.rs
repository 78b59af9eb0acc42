//! The record of a call that fills in a tensor map.

use serde::{Deserialize, Serialize};

use crate::cuda::{CuResult, HostAddr, TensorMap};

/// A call that leaves the same bytes as a recent one is not recorded again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MapEncoding {
    pub call: String,
    pub result: CuResult,
    /// The program's `CUtensorMap`.
    pub at: HostAddr,
    pub asked: TensorMap,
    /// The first 64 of its bytes as the call left them, even if it failed.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl MapEncoding {
    /// How many of the latest a long run's log keeps.
    pub const KEPT: usize = 4096;

    /// Whether these are the bytes that it left. Libraries clear a flag of the driver's afterwards.
    pub fn left(&self, bytes: &[u8]) -> bool {
        let has_same_fields = || {
            let own = TensorMap::decode(&self.bytes);
            own.is_some() && own == TensorMap::decode(bytes)
        };
        bytes.get(..8) == self.bytes.get(..8)
            && (bytes.get(..TensorMap::USED) == Some(&self.bytes) || has_same_fields())
    }
}
