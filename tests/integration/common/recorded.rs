//! Records a program on the CPU device, and reads the records back.

use std::process::Command;

use serde_json::Value;

use super::{Ran, Scratch};

/// A run, and the records that it left.
pub struct Recorded {
    pub scratch: Scratch,
    pub records: Vec<Value>,
}

impl Recorded {
    pub fn of(prepare: impl FnOnce(&mut Command) -> &mut Command) -> (Ran, Self) {
        let scratch = Scratch::new();
        let mut command =
            scratch.command(&["run", "--device", "cpu", "--no-replay", "-o", "trace"]);
        let ran = prepare(&mut command).output().unwrap().into();
        (ran, Self::read(scratch))
    }

    /// Of the run that left `trace` in this folder.
    pub fn read(scratch: Scratch) -> Self {
        let lines = scratch.cufault(&["report", "trace", "--events"]).exits(0).stdout;
        let records = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        Self { scratch, records }
    }

    pub fn diagnose(&self) -> Ran {
        self.scratch.cufault(&["diagnose", "--device", "cpu", "trace"]).exits(1)
    }

    /// The records of one kind.
    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.records.iter().filter_map(|record| record["event"].get(kind)).collect()
    }

    /// One field of each record of a kind, named by a JSON pointer.
    pub fn column(&self, kind: &str, field: &str) -> Value {
        self.all(kind)
            .iter()
            .map(|event| event.pointer(field).cloned().unwrap_or_default())
            .collect()
    }

    /// The second argument of each launch of the programs' one kernel.
    pub fn values(&self) -> Vec<u64> {
        let byte = |launch: &Value, index: usize| launch["call"]["buffer"][index].as_u64().unwrap();
        self.all("Launch").iter().map(|launch| byte(launch, 8) + 256 * byte(launch, 9)).collect()
    }
}
