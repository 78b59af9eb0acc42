//! What a replay worker is sent, and what it answers.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::error::WorkerError;
use super::experiment::{Experiment, Replayed, Room};
use super::heap::HeapSetup;
use super::obstacle::uses_texture;
use crate::capsule::{Buffer, Capsule, Contents};
use crate::checks::Checks;
use crate::code::is_lifted;
use crate::cuda::DeviceAddr;
use crate::finding::Layout;
use crate::gpu::Abilities;
use crate::trace::{AllocationId, Kernel, KernelCall, Span, TextureObject};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with `Name` as the kernel starts, and then with `Ran`.
    Run(Box<LaunchSetup>),
    Compile(Vec<u8>),
    Abilities,
    /// Starts the driver on this device, and is answered with `Name`.
    Open([u8; 16]),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Name(String),
    Ran(Replayed),
    Log(String),
    Abilities(Abilities),
    AddressTaken,
    Error(WorkerError),
}

/// One launch with all that it needs, at the recorded addresses.
#[derive(Serialize, Deserialize)]
pub struct LaunchSetup {
    pub device: [u8; 16],
    /// That of the program's GPU, which decided what code of the image ran.
    pub architecture: u32,
    pub image: Vec<u8>,
    pub ptx: Option<String>,
    pub checks: Checks,
    /// As `Program::granule` gives it.
    pub granule: u64,
    pub kernel: Kernel,
    pub call: KernelCall,
    /// Where each argument lies in the call's buffer.
    pub spans: Vec<Span>,
    /// The blocks to run; empty for all.
    pub blocks: Vec<u64>,
    pub stack_limit: u64,
    /// A heap is made once and keeps what is leaked, so a worker that has one runs nothing further.
    pub heap: Option<HeapSetup>,
    pub textures: Vec<TextureObject>,
    pub layout: Layout,
    pub regions: Vec<BufferSetup>,
    /// The rest of a pool's segments. An unchecked launch at the recorded addresses may stray into it.
    pub surroundings: Vec<BufferSetup>,
    pub time_limit: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct BufferSetup {
    pub id: AllocationId,
    pub address: DeviceAddr,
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
        let is_as_recorded = experiment.layout == Layout::Recorded && experiment.checks.is_empty();
        // Only at the recorded addresses can the pointers among the outputs be compared.
        let compared = capsule.outputs.is_some() && is_as_recorded;
        let segments = capsule.case.pool.segments.iter().filter(|_| is_as_recorded);
        let set_up = |buffer: &Buffer| BufferSetup {
            id: buffer.id,
            address: buffer.address,
            size: buffer.size,
            symbol: buffer.variable().map(String::from),
            contents: capsule.memory.get(&buffer.id).cloned().unwrap_or_default(),
            room: experiment.room.get(&buffer.id).copied().unwrap_or_default(),
            read_back: experiment.read_back == Some(buffer.id)
                || compared && capsule.memory.get(&buffer.id).is_some_and(|it| !it.rebuilt),
        };
        // Only the original machine code can show what the program's launch does.
        let ptx = experiment.ptx.filter(|text| !(is_lifted(text) && experiment.checks.is_empty()));
        let program = || capsule.program().ok().flatten();
        let has_textures =
            !launch.textures.is_empty() && uses_texture(launch, program().as_deref());
        Ok(Self {
            device: capsule.case.device.uuid,
            architecture: capsule.case.device.architecture,
            image: image.to_vec(),
            ptx: ptx.map(String::from),
            checks: experiment.checks.clone(),
            granule: program().map_or(1, |it| it.granule(&launch.kernel.name)),
            kernel: launch.kernel.clone(),
            call: KernelCall { buffer: launch.params(), ..launch.call.clone() },
            spans: launch.spans().collect(),
            blocks: capsule.case.blocks.clone(),
            stack_limit: launch.stack_limit,
            heap: launch.heap.as_ref().map(HeapSetup::new),
            textures: if has_textures { launch.textures.clone() } else { Vec::new() },
            layout: experiment.layout,
            regions: buffers.map(set_up).collect(),
            surroundings: segments.map(set_up).collect(),
            time_limit,
        })
    }
}
