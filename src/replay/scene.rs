//! What a replay worker is sent, and what it answers.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::capsule::{Capsule, Contents};
use crate::finding::{Coverage, Layout, Outcome};
use crate::gpu::Abilities;
use crate::trace::{AllocationId, Kernel, KernelCall, Span};

#[derive(Clone, Debug)]
pub struct Experiment<'a> {
    pub layout: Layout,
    /// The kernel's PTX, if it has any.
    pub ptx: Option<&'a str>,
    /// Whether to run that PTX with a check before each access, and not the program's own code.
    pub checked: bool,
    /// Moves the guard pages away from these buffers.
    pub room: BTreeMap<AllocationId, Room>,
    /// Stops the kernel after a moment, and not at the time limit.
    pub brief: bool,
}

impl<'a> Experiment<'a> {
    /// The program's own code, with no more room than it had.
    pub fn plain(layout: Layout, ptx: Option<&'a str>) -> Self {
        Self { layout, ptx, checked: false, room: BTreeMap::new(), brief: false }
    }
}

/// Accessible bytes around a buffer.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Room {
    pub before: u64,
    pub after: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with `Name` as the kernel starts, and then with `Ran`.
    Run(Box<LaunchSetup>),
    Compile(Vec<u8>),
    Abilities,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Name(String),
    Ran(Replayed),
    Log(String),
    Abilities(Abilities),
    AddressTaken,
    Error(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Replayed {
    pub outcome: Outcome,
    /// From an experiment with checks that ran to its end.
    pub coverage: Option<Coverage>,
    /// The first line that the driver printed, as it does of a failed assertion.
    pub printed: Option<String>,
    pub device: Option<String>,
    /// The regions that were to be read back.
    pub memory: BTreeMap<AllocationId, Contents>,
}

impl From<Outcome> for Replayed {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, coverage: None, printed: None, device: None, memory: BTreeMap::new() }
    }
}

/// One launch with all that it needs, at the recorded addresses.
#[derive(Serialize, Deserialize)]
pub struct LaunchSetup {
    pub device: [u8; 16],
    /// That of the program's GPU, which decided what code of the image ran.
    pub architecture: u32,
    pub image: Vec<u8>,
    pub ptx: Option<String>,
    pub checked: bool,
    pub kernel: Kernel,
    pub call: KernelCall,
    /// Where each argument lies in the call's buffer.
    pub spans: Vec<Span>,
    /// The blocks to run; empty for all.
    pub blocks: Vec<u64>,
    pub stack_limit: u64,
    pub layout: Layout,
    pub regions: Vec<Region>,
    pub time_limit: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Region {
    pub id: AllocationId,
    pub address: u64,
    pub size: u64,
    /// Set for a variable, which lies wherever the driver loads it.
    pub symbol: Option<String>,
    pub contents: Contents,
    pub room: Room,
    /// Whether to answer with what the launch leaves in it.
    pub read_back: bool,
}

impl LaunchSetup {
    pub fn new(capsule: &Capsule, experiment: &Experiment, time_limit: Duration) -> Result<Self> {
        let launch = capsule.case.launch().context("there is no launch to replay")?;
        let image = capsule.image().context("the kernel's module was not recorded")?;
        let reachable = capsule.reachable();
        let buffers = capsule.case.live().filter(|buffer| reachable.contains(&buffer.id));
        // Only at the recorded addresses can the pointers among the outputs be compared.
        let compared = capsule.outputs.is_some()
            && experiment.layout == Layout::Recorded
            && !experiment.checked;
        let regions = buffers.map(|buffer| Region {
            id: buffer.id,
            address: buffer.address.0,
            size: buffer.size,
            symbol: buffer.variable().map(String::from),
            contents: capsule.memory.get(&buffer.id).cloned().unwrap_or_default(),
            room: experiment.room.get(&buffer.id).copied().unwrap_or_default(),
            read_back: compared && capsule.memory.get(&buffer.id).is_some_and(|it| !it.rebuilt),
        });
        Ok(Self {
            device: capsule.case.device.uuid,
            architecture: capsule.case.device.architecture,
            image: image.to_vec(),
            ptx: experiment.ptx.map(String::from),
            checked: experiment.checked,
            kernel: launch.kernel.clone(),
            call: KernelCall { buffer: launch.params(), ..launch.call.clone() },
            spans: launch.spans().collect(),
            blocks: capsule.case.blocks.clone(),
            stack_limit: launch.stack_limit,
            layout: experiment.layout,
            regions: regions.collect(),
            time_limit,
        })
    }
}
