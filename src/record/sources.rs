//! Ties a case to the program's source, while the program and its source are at hand.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use crate::capsule::Case;
use crate::finding::Evidence;
use crate::module::{Symbolizer, name_params};
use crate::samples;
use crate::trace::{AllocationId, Packing, StackId, State};

/// How many lines on each side are kept of a host call, and of a place in a kernel.
const HOST_CONTEXT: u32 = 4;
pub const KERNEL_CONTEXT: u32 = 24;
/// With no more buffers than this, the stacks of all are kept: a repair may lead to any.
const FEW_BUFFERS: usize = 64;
const LARGEST_SOURCE: u64 = 16 << 20;

#[derive(Default)]
pub struct Sources(HashMap<String, Option<String>>);

impl Sources {
    pub fn text(&mut self, file: &str) -> Option<&str> {
        let read = || {
            let ordinary = fs::metadata(file).ok()?;
            let bytes =
                (ordinary.is_file() && ordinary.len() < LARGEST_SOURCE).then(|| fs::read(file))?;
            Some(String::from_utf8_lossy(&bytes.ok()?).into_owned())
        };
        let load = || read().or_else(|| samples::source(file).map(String::from));
        self.0.entry(file.to_owned()).or_insert_with(load).as_deref()
    }

    pub fn quote(&mut self, case: &mut Case, file: &str, line: u32, context: u32) {
        let Some(text) = self.text(file) else { return };
        let near =
            (1u32..).zip(text.lines()).filter(|(number, _)| number.abs_diff(line) <= context);
        let lines = near.map(|(number, text)| (number, text.to_owned()));
        case.sources.entry(file.to_owned()).or_default().extend(lines);
    }
}

/// Gives the case its stacks, the names of its parameters, and the lines that these point to.
pub fn symbolize(case: &mut Case, state: &State, relevant: &BTreeSet<AllocationId>) {
    let (mut symbolizer, mut sources) = (Symbolizer::default(), Sources::default());
    for stack in stacks_in(case, relevant).iter().filter_map(|id| state.stacks.get(id)) {
        let frames = symbolizer.frames(stack, &state.objects);
        if let Some(frame) = frames.iter().find(|frame| frame.user)
            && let (Some(file), Some(line)) = (&frame.file, frame.line)
        {
            sources.quote(case, file, line, HOST_CONTEXT);
        }
        case.stacks.insert(stack.id, frames);
    }
    for launch in &mut case.suspects {
        if let Some(source) = &launch.source
            && let Some(text) = sources.text(&source.file)
        {
            name_params(&mut launch.signature, text, Some(source.line));
        }
    }
}

/// Adds the kernel's source around its start and around the instruction that went wrong.
pub fn quote_evidence(case: &mut Case, evidence: &Evidence) {
    let start = case.launch().and_then(|launch| launch.source.clone());
    let reached = evidence.explanation.iter().flat_map(|explanation| &explanation.source);
    let mut sources = Sources::default();
    for place in start.iter().chain(reached) {
        sources.quote(case, &place.file, place.line, KERNEL_CONTEXT);
    }
}

fn stacks_in(case: &Case, relevant: &BTreeSet<AllocationId>) -> BTreeSet<StackId> {
    let mut stacks = vec![case.seen.stack];
    for launch in &case.suspects {
        stacks.extend([launch.made.stack, launch.node.as_ref().and_then(|node| node.stack)]);
        if let Packing::Legacy(writes) = &launch.call.packing {
            stacks.extend(writes.iter().map(|write| write.stack));
        }
    }
    for buffer in &case.buffers {
        if case.buffers.len() <= FEW_BUFFERS || relevant.contains(&buffer.id) {
            stacks.extend([buffer.made.stack, buffer.freed.and_then(|freed| freed.stack)]);
        }
    }
    stacks.into_iter().chain(case.history.iter().map(|record| record.stack)).flatten().collect()
}
