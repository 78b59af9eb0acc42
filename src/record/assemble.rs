//! Puts a capsule together from a log.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result};

use super::copier::Piece;
use super::history::History;
use super::host_types::HostTypes;
use super::lineage::Ancestry;
use super::peers::Peers;
use super::scan::{self, LoggedFailure, Suspect, Suspects};
use super::{annotations, device_heap, forward, sources, tensors, upstream};
use crate::capsule::{Buffer, BufferKind, Capsule, Case, Launch, StaleTransfer, Symptom};
use crate::code::container::{Image, signature_from_layout};
use crate::code::ptx;
use crate::code::ptx::{Signature, SourceLine, Space};
use crate::frameworks::is_library_object;
use crate::symbols::Symbolizer;
use crate::trace::{
    self, AllocationId, AllocationLifetime, Kernel, Log, MemoryKind, ModuleId, Moment, Seq, Share,
    Span, State, TextureObject, Trace, read_marks,
};

/// How many of the latest freed allocations a case keeps, besides those that arguments point to.
const FREED_KEPT: usize = 1024;
const STACK_SIZE_LIMIT: u32 = 0;
const DEFAULT_STACK: u64 = 1024;
/// Each suspect has its own list of them, and each replay makes them all.
const MOST_TEXTURES: usize = 1024;

/// A capsule as far as it is needed while the process is held.
pub struct Draft {
    pub capsule: Capsule,
    /// How to reach the memory of each buffer that can be captured.
    pub pieces: BTreeMap<AllocationId, Vec<Piece>>,
    pub ancestry: Ancestry,
    trace: Trace,
    state: State,
    log: Log,
    /// Those that were last saved, unless the process is there to ask.
    pub marks: Vec<u32>,
    history: History,
}

/// Capsules for the failures in a process's log, other than `reported`. The process has gone, so
/// they have only the memory that can be rebuilt from the log.
pub fn unreported(trace: &Trace, process: &Path, reported: &[Seq]) -> Result<Vec<Capsule>> {
    let (log, mut types) = (Log::open(process)?, HostTypes::default());
    let mut failures = scan::failures_with(&log, |record| types.apply(record));
    let signature = |capsule: &mut Capsule, state: &State, kernel: &Kernel| {
        describe(capsule, trace, state, kernel).0
    };
    failures.extend(types.failures(&log, &signature));
    let capsule = |failed: &LoggedFailure| {
        let mut draft = Draft::new(trace, process, failed)?;
        if failed.symptom.is_caused_by_a_kernel() {
            draft.capsule.case.gaps.push("the process ended before its memory was captured".into());
        }
        Ok(draft.finish())
    };
    failures.iter().filter(|failed| !reported.contains(&failed.seq)).map(capsule).collect()
}

/// A capsule whose suspects are the launches that may have been running when the process ended.
pub fn in_flight(trace: &Trace, process: &Path) -> Result<Option<Capsule>> {
    let draft = Draft::new(trace, process, &LoggedFailure::at_end(&Log::open(process)?))?;
    Ok(draft.capsule.case.launch().is_some().then(|| draft.finish()))
}

impl Draft {
    pub fn new(trace: &Trace, process: &Path, failed: &LoggedFailure) -> Result<Self> {
        let (log, marks) = (Log::open(process)?, read_marks(process));
        let Suspects { state, suspects, candidates, stale_transfer } =
            scan::suspects(&log, &marks, failed);
        let device_of = |suspect: &Suspect| {
            state.streams.get(&suspect.stream).and_then(|stream| state.devices.get(&stream.device))
        };
        let (buffers, pieces) = allocations(&state, &suspects, stale_transfer.as_ref(), failed);
        let device = suspects.first().and_then(device_of).or(state.devices.values().next());
        let device = device.cloned().unwrap_or_default();
        let other_devices: BTreeMap<_, _> = suspects
            .iter()
            .filter_map(|suspect| Some((suspect.stream, device_of(suspect)?)))
            .filter(|(_, other)| **other != device)
            .map(|(stream, other)| (stream, other.clone()))
            .collect();
        let seen = Moment { seq: failed.seq, stack: failed.stack };
        let bare =
            Case::new(state.process.clone(), device, failed.symptom.clone(), seen, failed.time);
        let opaque_calls = super::imports::opaque_calls(&state);
        let (gaps, bad_calls) = (state.gaps.clone(), failed.bad_calls.clone());
        let case =
            Case { other_devices, candidates, buffers, bad_calls, gaps, opaque_calls, ..bare };
        let mut capsule = Capsule::new(Case { stale_transfer, ..case });
        let mut described = HashMap::new();
        for Suspect { id, made, stream, call, node, library } in suspects {
            let kernel = state.kernels.get(&call.kernel).context("a launch names no kernel")?;
            let (signature, source) = described
                .entry(kernel.id)
                .or_insert_with(|| describe(&mut capsule, trace, &state, kernel))
                .clone();
            let is_given_texture = crate::capsule::words(&call.buffer, 8).any(|(offset, word)| {
                let is_whole = |span: &Span| (span.offset as usize, span.size) == (offset, 8);
                state.textures.contains(&word) && kernel.layout.iter().any(is_whole)
            });
            let device = capsule.case.other_devices.get(&stream).unwrap_or(&capsule.case.device);
            let limit = state.limits.get(&(device.ordinal, STACK_SIZE_LIMIT));
            let textures = textures(&state, &capsule.case, made.seq, &call.buffer);
            let launch = Launch {
                id,
                made,
                stream,
                kernel: kernel.clone(),
                signature,
                source,
                call,
                node,
                library,
                stack_limit: limit.copied().unwrap_or(DEFAULT_STACK),
                heap: None,
                textures,
                after: Default::default(),
                maybe_after: Seq::default(),
                follows_sibling: false,
                forward: None,
                parent: None,
                lifted: None,
                good: None,
                is_given_texture,
                previous: Seq::default(),
            };
            capsule.case.suspects.push(launch.with_signature_layout());
        }
        device_heap::describe(&log, &state, &mut capsule);
        let is_fault = matches!(failed.symptom, Symptom::Fault { .. });
        if is_fault {
            tensors::read(&log, &state, &mut capsule.case);
        }
        if state.has_annotations && failed.symptom.ran() {
            annotations::read(&log, &mut capsule.case);
        }
        let history = History::read(&log, &state, &mut capsule);
        let ancestry = is_fault.then(|| history.ancestry(&log, &state, &marks, &capsule.case));
        let ancestry = ancestry.unwrap_or_default();
        tensors::date(&mut capsule.case, &ancestry);
        capsule.case.upstream = upstream::launches(&ancestry, &state, &capsule);
        if let Some(module) = capsule.case.refused_module() {
            add_image(&mut capsule, trace, &state, module);
        }
        Ok(Self { capsule, pieces, ancestry, trace: trace.clone(), state, log, marks, history })
    }

    /// The capsule with the suspects' own stacks, which tell whose kernels they are.
    pub fn preview(&self, symbolizer: &mut Symbolizer) -> Capsule {
        let mut capsule = self.capsule.clone();
        let ids = self.capsule.case.suspects.iter().flat_map(|it| [it.made.stack, it.origin()]);
        for stack in ids.flatten().filter_map(|id| self.state.stacks.get(&id)) {
            let frames = || symbolizer.frames(stack, &self.state.objects);
            capsule.case.stacks.entry(stack.id).or_insert_with(frames);
        }
        capsule
    }

    pub fn is_installed(&self, launch: &Launch) -> bool {
        launch.kernel.module.is_some_and(|module| is_installed(&self.state, module))
    }

    /// Does the slow part, which can wait until the process has been let go.
    pub fn finish(self) -> Capsule {
        let Self { mut capsule, ancestry, trace, state, log, marks, mut history, .. } = self;
        describe_upstream(&mut capsule, &trace, &state);
        let makers = ancestry.finish(&mut capsule.case);
        capsule.case.history.extend(makers);
        history.find_good_launches(&log, &marks, &mut capsule.case);
        let relevant = history.complete(&log, &state, &mut capsule);
        let (mut symbolizer, records) = (Symbolizer::default(), log.records().map(|(_, it)| it));
        forward::find(records, &state, &mut symbolizer, &mut capsule.case);
        sources::symbolize(&mut capsule, &log, &state, &mut symbolizer, &relevant);
        capsule
    }
}

/// Those whose memory is live, and those among the `arguments`. Any other has most likely been
/// destroyed. With one that is not described, a replay could not be trusted.
fn textures(state: &State, case: &Case, now: Seq, arguments: &[u8]) -> Vec<TextureObject> {
    let objects = &state.texture_objects;
    let is_described = |handle| objects.contains_key(handle);
    if objects.len() > MOST_TEXTURES || !state.textures.iter().all(is_described) {
        return Vec::new();
    }
    let is_live = |object: &&TextureObject| {
        let holds = |it: &Buffer, address| it.is_live_at(now) && it.range().contains(&address);
        object.resource.address().is_none_or(|at| case.buffers.iter().any(|it| holds(it, at.0)))
    };
    let given = BTreeSet::from_iter(crate::capsule::words(arguments, 8).map(|(_, word)| word));
    objects.values().filter(|it| is_live(it) || given.contains(&it.handle)).cloned().collect()
}

/// The live allocations and the freed ones that may matter. Neighbouring mappings become one.
fn allocations(
    state: &State,
    suspects: &[Suspect],
    stale_transfer: Option<&StaleTransfer>,
    failed: &LoggedFailure,
) -> (Vec<Buffer>, BTreeMap<AllocationId, Vec<Piece>>) {
    let (mut freed, mut lives): (Vec<&AllocationLifetime>, Vec<&AllocationLifetime>) =
        state.allocations.values().partition(|life| life.freed.is_some());
    let words = suspects.iter().flat_map(|suspect| crate::capsule::words(&suspect.call.buffer, 8));
    let mut arguments: BTreeSet<u64> = words.map(|(_, word)| word).collect();
    let given = state.texture_objects.values().filter(|it| arguments.contains(&it.handle));
    arguments.extend(Vec::from_iter(given.filter_map(|it| Some(it.resource.address()?.0))));
    arguments.extend(suspects.iter().flat_map(|it| &it.library).flat_map(|call| call.pointers()));
    if let Symptom::FailedCall(bad) = &failed.symptom {
        arguments.insert(bad.operand.address);
    }
    freed.sort_by_key(|life| std::cmp::Reverse(life.freed.map(|freed| freed.seq)));
    let first = suspects.first().map_or(Seq(u64::MAX), |suspect| suspect.made.seq);
    let mut kept = 0;
    for life in freed {
        let start = life.allocation.address.0;
        let inside: Vec<_> =
            arguments.range(start..start.saturating_add(life.allocation.size)).copied().collect();
        let before_all = life.freed.is_some_and(|freed| freed.seq < first);
        let is_named = stale_transfer.is_some_and(|it| it.buffer == life.allocation.id);
        if !before_all || kept < FREED_KEPT || !inside.is_empty() || is_named {
            lives.push(life);
        }
        if before_all {
            kept += 1;
            // Only the last allocation to hold an address matters.
            inside.iter().for_each(|word| _ = arguments.remove(word));
        }
    }
    lives.sort_by_key(|life| (life.freed.is_some(), life.allocation.address));

    let (mut buffers, mut pieces) = (Vec::<Buffer>::new(), BTreeMap::<_, Vec<Piece>>::new());
    let peers = Peers::new(state);
    for AllocationLifetime { allocation, made, freed } in lives {
        let closed = peers.closed(allocation);
        let mapped = BufferKind::Allocation(MemoryKind::Mapped);
        let kind = BufferKind::Allocation(allocation.kind);
        let (id, offset) = match buffers.last_mut() {
            Some(last)
                if [&kind, &last.kind] == [&mapped; 2]
                    && freed.is_none()
                    && last.closed == closed
                    && last.range().end == allocation.address.0 =>
            {
                last.made = if made.seq < last.made.seq { *made } else { last.made };
                last.size = last.size.saturating_add(allocation.size);
                (last.id, last.size - allocation.size)
            }
            _ => {
                buffers.push(Buffer { closed, ..Buffer::of_allocation(allocation, *made, *freed) });
                (allocation.id, 0)
            }
        };
        if allocation.share != Share::None && freed.is_none_or(|freed| freed.seq > first) {
            let piece = Piece { offset, size: allocation.size, share: allocation.share.clone() };
            pieces.entry(id).or_default().push(piece);
        }
    }
    buffers.sort_by_key(|buffer| buffer.id);
    (buffers, pieces)
}

/// Adds their modules. What is missing of those is no gap in the case, and their variables were not rebuilt.
fn describe_upstream(capsule: &mut Capsule, trace: &Trace, state: &State) {
    let (buffers, gaps) = (capsule.case.buffers.len(), capsule.case.gaps.len());
    for mut launch in std::mem::take(&mut capsule.case.upstream) {
        let Some(module) = launch.kernel.module else { continue };
        // A framework's modules are slow to unpack, and name no parameter.
        if add_image(capsule, trace, state, module) && !is_installed(state, module) {
            (launch.signature, launch.source) = describe(capsule, trace, state, &launch.kernel);
        }
        capsule.case.upstream.push(launch.with_signature_layout());
    }
    capsule.case.buffers.truncate(buffers);
    capsule.case.gaps.truncate(gaps);
}

/// Whether a module came with a library, and is not the user's own.
fn is_installed(state: &State, module: ModuleId) -> bool {
    matches!(
        state.modules.get(&module),
        Some(trace::Image::InFile { file, .. }) if is_library_object(&file.path.to_string_lossy())
    )
}

/// Whether the image is in the capsule, now or from before.
fn add_image(capsule: &mut Capsule, trace: &Trace, state: &State, module: ModuleId) -> bool {
    if let Entry::Vacant(entry) = capsule.images.entry(module) {
        let image = state.modules.get(&module).context("it is not on record");
        match image.and_then(|image| trace.image(image)) {
            Ok(bytes) => _ = entry.insert(bytes.into()),
            Err(error) => capsule.case.gaps.push(format!("module {module} is missing: {error:#}")),
        }
    }
    capsule.images.contains_key(&module)
}

/// A kernel's signature and place in the source. Adds its module and variables to the capsule.
pub fn describe(
    capsule: &mut Capsule,
    trace: &Trace,
    state: &State,
    kernel: &Kernel,
) -> (Signature, Option<SourceLine>) {
    let from_driver = || signature_from_layout(&kernel.name, &kernel.layout);
    let Some(module) = kernel.module.filter(|&module| add_image(capsule, trace, state, module))
    else {
        return (from_driver(), None);
    };
    let (bytes, architecture) = (capsule.images[&module].clone(), capsule.case.device.architecture);
    let ask = |image: &Image| {
        let ptx = image.ptx(&kernel.name, architecture).ok().flatten();
        let signature = image.signature(&kernel.name, architecture).ok().flatten();
        (ptx, signature, image.kernel_source(&kernel.name, architecture))
    };
    let answers = Image::parse(&bytes).map(|image| image.as_run_by(architecture, ask));
    let (ptx, signature, source) = answers.unwrap_or_default();
    let ptx = ptx.and_then(|text| ptx::Module::parse(&text).ok());
    add_variables(&mut capsule.case, state, module, ptx.as_ref());
    (signature.unwrap_or_else(from_driver), source)
}

fn add_variables(case: &mut Case, state: &State, module: ModuleId, ptx: Option<&ptx::Module>) {
    let asked = state.symbols.values().filter(|symbol| symbol.module == module);
    let asked = asked.map(|symbol| (&symbol.name, symbol.size, Some(symbol.address)));
    let declared = ptx.iter().flat_map(|ptx| ptx.variables());
    let declared =
        declared.filter(|variable| matches!(variable.space, Space::Global | Space::Const));
    let last = state.allocations.keys().next_back().copied().unwrap_or_default();
    for (symbol, size, address) in
        asked.chain(declared.map(|found| (&found.name, found.size, None)))
    {
        let kind = BufferKind::Variable { module, symbol: symbol.clone() };
        if case.buffers.iter().all(|buffer| buffer.kind != kind) {
            case.add_variable(last, kind, size, address);
        }
    }
}
