//! A chosen launch, with its memory as it was just before it ran, and for `--capture` just after.

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail};
use regex::Regex;

use super::assemble::Draft;
use super::capture::{keep, request};
use super::copier::{CaptureLimits, Captured, Copier};
use crate::capsule::Capsule;
use crate::code::container::signature_from_layout;
use crate::trace::link::{self, Answer, Message};

/// How many kernels of one process a pattern may choose.
pub const MOST_KERNELS: usize = 16;

#[derive(Clone)]
pub enum LaunchSelector {
    /// Counted from 1 in each process.
    Launch(u64),
    /// The first launch of each kernel whose name or symbol matches.
    Kernels(Regex),
}

impl std::str::FromStr for LaunchSelector {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.parse() {
            Ok(0) => bail!("launches are counted from 1"),
            Ok(number) => Self::Launch(number),
            Err(_) => Self::Kernels(text.parse()?),
        })
    }
}

impl LaunchSelector {
    pub fn matches(&self, symbol: &str) -> bool {
        let Self::Kernels(pattern) = self else { return false };
        pattern.is_match(symbol) || pattern.is_match(&signature_from_layout(symbol, &[]).name)
    }
}

/// Gives the draft the memory of a process that is held before the draft's launch.
pub fn before(draft: &mut Draft, socket: BorrowedFd, limits: CaptureLimits) {
    let captured = read(draft, socket, limits);
    keep(&mut draft.capsule, captured);
}

/// Adds the buffers that the launch has changed.
pub fn after(draft: &mut Draft, socket: BorrowedFd, limits: CaptureLimits) {
    let mut ended = Capsule::new(draft.capsule.case.clone());
    keep(&mut ended, read(draft, socket, limits));
    let capsule = &mut draft.capsule;
    ended.case.gaps.dedup();
    capsule.case.gaps = ended.case.gaps;
    // What is not known from both times cannot be compared.
    for (id, input) in capsule.memory.iter().filter(|(_, input)| !input.rebuilt) {
        if ended.memory.entry(*id).or_default() == input {
            ended.memory.remove(id);
        }
    }
    capsule.outputs = Some(ended.memory);
}

fn read(draft: &Draft, socket: BorrowedFd, limits: CaptureLimits) -> Captured {
    let buffers = draft.capsule.case.live().filter(|buffer| !buffer.has_synthetic_address());
    let mut request =
        request(&draft.capsule, buffers.map(|it| (it.id, Vec::new())).collect(), limits);
    // If there is not time for all of a buffer, its end tells as much as its start.
    let given = request.roots.iter().filter_map(|&root| draft.capsule.case.live_at(root));
    let ends = Vec::from_iter(given.map(|buffer| buffer.range().end.saturating_sub(1)));
    request.roots.extend(ends);
    let mut fetch = |id, offset, into: &mut [u8]| {
        let address = request.sources[&id].address.0 + offset;
        link::answer(socket, &Answer::Copy { address, size: into.len() as u64 })?;
        let Some((Message::Copied, file)) = link::receive(socket)? else {
            bail!("the process ended")
        };
        Ok(File::from(file.context("the driver refused the copy")?).read_exact_at(into, 0)?)
    };
    Copier::new(&request, &mut fetch).run()
}
