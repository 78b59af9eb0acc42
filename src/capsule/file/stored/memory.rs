//! The stored form of memory. It is postcard, which goes by position: nothing can be added,
//! removed or reordered here without a new version of the format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::convert::{Stored, stored};
use crate::capsule::{self, contents::blob};
use crate::trace::AllocationId;

pub type Memory = BTreeMap<AllocationId, Contents>;

stored! {
    struct Contents for capsule::Contents {
        extents: Vec<Extent>,
        rebuilt: bool,
        pointers: BTreeSet<u64>,
    }

    struct Extent for capsule::Extent { offset: u64, size: u64, data: Data }

    enum Data for capsule::Data { Repeat(word: [u8; 4]), Packed(frame: Blob), Initial }
}

#[derive(Serialize, Deserialize)]
pub struct Blob(#[serde(with = "blob")] pub Arc<[u8]>);

impl Stored for Blob {
    type Working = Arc<[u8]>;

    fn store(bytes: &Arc<[u8]>) -> Self {
        Self(bytes.clone())
    }

    fn load(self) -> Arc<[u8]> {
        self.0
    }
}
