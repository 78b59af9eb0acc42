//! How much memory the opening of a capsule may take. Its time is in proportion to that.
//!
//! No fixed limit would do: a long graph's suspects need hundreds of MiB, and a few KiB of zstd can
//! ask for as much. So the limit grows with the file, and `save` pads one that packs too well.

use std::cell::Cell;

use anyhow::{Result, ensure};

use crate::capsule::bytes;

/// What any file may unpack to, how much more for each of its bytes, and what none may.
const BASE: u64 = 128 << 20;
const PER_BYTE: u64 = 256;
const MOST: u64 = 4 << 30;
/// For the lists of images, extents and pointers, which are stored as they are.
const TABLES: u64 = 1 << 30;

pub struct Allowance {
    limit: u64,
    spent: Cell<u64>,
    refusal: String,
}

impl Allowance {
    /// For the story, as text and as values, and the images of a body with this size.
    pub fn to_unpack(size: u64) -> Self {
        let limit = size.saturating_mul(PER_BYTE).saturating_add(BASE).min(MOST);
        let rule = match limit {
            MOST => "any capsule".into(),
            _ => format!("its size ({} and {PER_BYTE} times the file)", bytes(BASE)),
        };
        let refusal =
            format!("its story and images unpack to over {}, the limit for {rule}", bytes(limit));
        Self::new(limit, refusal)
    }

    pub fn for_tables() -> Self {
        let limit = bytes(TABLES);
        Self::new(TABLES, format!("its lists of extents and pointers pass the limit of {limit}"))
    }

    pub fn new(limit: u64, refusal: String) -> Self {
        Self { limit, spent: Cell::new(0), refusal }
    }

    pub fn spend(&self, size: u64) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(size));
        self.check()
    }

    pub fn check(&self) -> Result<()> {
        ensure!(self.spent.get() <= self.limit, "{}", self.refusal);
        Ok(())
    }

    /// The size of the smallest body that may unpack to what has been spent.
    pub fn least_size(&self) -> u64 {
        self.spent.get().saturating_sub(BASE).div_ceil(PER_BYTE)
    }
}
