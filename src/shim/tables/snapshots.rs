//! What `--capture` is waiting for.

use std::collections::HashSet;
use std::sync::Mutex;

pub struct Snapshots {
    /// The launch that is wanted; or else the supervisor says which kernels are.
    pub number: Option<u64>,
    pub seen: Mutex<HashSet<String>>,
    /// Held from before a launch to after it.
    pub taking: Mutex<()>,
}

impl Snapshots {
    pub fn new(setting: &str) -> Self {
        Self { number: setting.parse().ok(), seen: Mutex::default(), taking: Mutex::default() }
    }
}
