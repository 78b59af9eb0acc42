//! One failure with its launch, memory, history and finding, as one file.

mod address_map;
mod assignment;
mod attributes;
mod bad_call;
mod case;
mod changes;
mod contents;
mod describe;
mod divide;
mod edit;
mod family;
mod file;
mod lifted;
mod memory;
mod narrow;
mod nodes;
mod operator;
mod parallel;
mod program_cache;
mod reach;
mod tensor_maps;
mod words;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use address_map::AddressMap;
use anyhow::{Context, Result, bail, ensure};
pub use assignment::parse_size;
pub use attributes::{function_attribute, launch_attribute};
pub use bad_call::{Action, BadCall, Flaw, Operand, StaleTransfer};
pub use case::*;
pub use contents::{CHUNK, Contents, Data, Extent};
pub use describe::{bytes, count, grouped, own_frame, own_frames, place};
pub use memory::Reader;
pub use parallel::map_in_parallel;
pub use program_cache::ProgramCache;
pub use tensor_maps::{FoundMap, MapOrigin, MapPlace};
pub use words::words;
pub use writes::Write;

use crate::code::{Program, is_lifted};
use crate::finding::{Cause, Evidence, Explanation, Finding, Hazard, ThreadFault};
use crate::trace::{AllocationId, ModuleId};

#[derive(Clone, Debug)]
pub struct Capsule {
    pub case: Case,
    /// `None` until the case has been investigated.
    pub diagnosis: Option<Diagnosis>,
    /// The fatbin, cubin or PTX of each module that the case names, as the program loaded it.
    pub images: BTreeMap<ModuleId, Arc<[u8]>>,
    pub memory: BTreeMap<AllocationId, Contents>,
    /// For a captured launch that did not fail, the buffers that it changed, as it left them.
    pub outputs: Option<BTreeMap<AllocationId, Contents>>,
    /// What `program` has parsed. It is not stored.
    pub programs: ProgramCache,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub evidence: Evidence,
    pub finding: Finding,
}

impl Diagnosis {
    /// Whether it is a failure of this cause. An assertion is a `device-assert` whatever more is
    /// known of its value, and a replay may learn more than the recorded finding did.
    pub fn is(&self, cause: Cause) -> bool {
        let fault = self.evidence.explanation.as_ref().map(|explanation| &explanation.fault);
        let is_assertion = matches!(fault, Some(ThreadFault::Assert { .. } | ThreadFault::Trap));
        self.finding.cause == cause || cause == Cause::DeviceAssert && is_assertion
    }
}

impl Capsule {
    /// With no code, memory or diagnosis yet.
    pub fn new(case: Case) -> Self {
        let (diagnosis, images, memory, outputs, programs) = Default::default();
        Self { case, diagnosis, images, memory, outputs, programs }
    }

    /// Whether it holds a launch that did not fail, in the program or in a replay.
    pub fn is_capture(&self) -> bool {
        self.outputs.is_some() && self.diagnosis.is_none()
    }

    pub fn cause(&self) -> Option<Cause> {
        Some(self.diagnosis.as_ref()?.finding.cause)
    }

    pub fn explanation(&self) -> Option<&Explanation> {
        self.diagnosis.as_ref()?.evidence.explanation.as_ref()
    }

    pub fn hazard(&self) -> Option<&Hazard> {
        self.diagnosis.as_ref()?.evidence.hazard.as_ref()
    }

    /// The launch that the capsule is about.
    pub fn sole_launch(&self) -> Result<&Launch> {
        match (&self.case.symptom, &self.case.suspects[..]) {
            (
                Symptom::HostAccess { .. }
                | Symptom::BadSlot { .. }
                | Symptom::Mistyped { .. }
                | Symptom::FailedCall(_)
                | Symptom::Leak(_),
                _,
            ) => {
                bail!("the failure is in host code, so there is no launch to run again")
            }
            (_, []) => bail!("the capsule has no launch to replay"),
            (_, [launch]) => Ok(launch),
            _ => bail!("it is not yet known which launch failed: run `cufault diagnose` first"),
        }
    }

    /// The blocks that it was shrunk to; or else the first, the failing and the last.
    pub fn telling_blocks(&self) -> Vec<u64> {
        let Some(launch) = self.case.launch().filter(|_| self.case.blocks.is_empty()) else {
            return self.case.blocks.clone();
        };
        let grid = launch.call.shape.grid;
        let failing = self.explanation().map(|explanation| grid.index(explanation.block));
        let sites = self.hazard().into_iter().flat_map(Hazard::sites);
        let failing = failing.into_iter().chain(sites.map(|site| grid.index(site.block)));
        let blocks = [0, grid.count().saturating_sub(1)].into_iter().chain(failing);
        Vec::from_iter(BTreeSet::from_iter(blocks.filter(|&block| block < grid.count())))
    }

    /// The image that holds the launch's kernel.
    pub fn image(&self) -> Option<&Arc<[u8]>> {
        self.images.get(&self.case.launch()?.kernel.module?)
    }

    /// The PTX of the launch's module, to which every PTX line in the evidence refers. It serves the
    /// driver, which may accept what `program` cannot parse.
    pub fn ptx(&self) -> Result<Option<String>> {
        let (Some(launch), Some(image)) = (self.case.launch(), self.image()) else {
            return Ok(None);
        };
        let image = crate::code::container::Image::parse(image)
            .context("the kernel's module is damaged")?;
        let gpu = self.case.device.architecture;
        image.as_run_by(gpu, |image| image.ptx(&launch.kernel.name, gpu))
    }

    /// The launch's code, if its module has PTX or its machine code has been lifted. It is parsed once
    /// for a capsule and its copies.
    pub fn program(&self) -> Result<Option<Arc<Program>>> {
        let (Some(launch), Some(image)) = (self.case.launch(), self.image()) else {
            return Ok(None);
        };
        let (kernel, architecture) = (&launch.kernel.name, self.case.device.architecture);
        if let Some(text) = &launch.lifted {
            let parse = || {
                ensure!(is_lifted(text), "the lifted code is damaged");
                Program::parse(text).map(Some)
            };
            return self.programs.get_or_parse(&text.clone().into(), kernel, architecture, parse);
        }
        let parse = || self.ptx()?.map(|text| Program::parse(&text)).transpose();
        self.programs.get_or_parse(image, kernel, architecture, parse)
    }
}
