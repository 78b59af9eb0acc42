//! Ties a case to the program's source, while the program and its source are at hand.

mod edits;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use edits::{FileState, Original};

use super::wrappers::Wrappers;
use crate::capsule::{Capsule, Case, Symptom};
use crate::code::container;
use crate::code::container::name_params;
use crate::code::ptx::{Signature, SourceLine};
use crate::demo;
use crate::finding::Evidence;
use crate::frameworks::{is_library_source, operator_in_source};
use crate::symbols::{Frame, Symbolizer, describe_params};
use crate::trace::{AllocationId, FileStamp, Image, Log, Packing, Process, StackId, State};

/// How many lines on each side are kept of a host call, and of a place in a kernel.
const HOST_CONTEXT: u32 = 4;
pub const KERNEL_CONTEXT: u32 = 24;
/// With no more buffers than this, the stacks of all are kept: a repair may lead to any.
const FEW_BUFFERS: usize = 64;
const LARGEST_SOURCE: u64 = 16 << 20;

/// The source files of one process, each read once.
#[derive(Default)]
pub struct Sources {
    texts: HashMap<String, Option<String>>,
    is_demo: bool,
}

impl Sources {
    pub fn of(process: &Process) -> Self {
        Self { texts: HashMap::new(), is_demo: demo::is_demo(&process.command) }
    }

    /// A demo's kernels are in cufault's binary, and not on the disk.
    fn embedded(&self, file: &str) -> Option<&'static str> {
        self.is_demo.then(|| demo::source(file))?
    }

    pub fn text(&mut self, file: &str) -> Option<&str> {
        let read = || {
            let ordinary = fs::metadata(file).ok()?;
            let bytes =
                (ordinary.is_file() && ordinary.len() < LARGEST_SOURCE).then(|| fs::read(file))?;
            Some(String::from_utf8_lossy(&bytes.ok()?).into_owned())
        };
        let embedded = self.embedded(file);
        let load = || read().or_else(|| embedded.map(String::from));
        self.texts.entry(file.to_owned()).or_insert_with(load).as_deref()
    }

    /// Adds nothing of a file that is withheld, or that differs from what is already quoted of it.
    pub fn quote(&mut self, case: &mut Case, file: &str, line: u32, context: u32) {
        let Some(text) = self.text(file) else { return };
        let lines: Vec<_> = text.lines().collect();
        let at = |number: u32| lines.get((number as usize).wrapping_sub(1)).copied();
        if let Some(quoted) = case.sources.get(file)
            && (quoted.is_empty() || quoted.iter().any(|(&number, text)| at(number) != Some(text)))
        {
            if !quoted.contains_key(&line) {
                FileState::Edited.add_note(case, file);
            }
            return;
        }
        let near = line.saturating_sub(context)..=line.saturating_add(context);
        for (number, text) in near.filter_map(|number| Some((number, at(number)?))) {
            case.sources.entry(file.to_owned()).or_default().insert(number, text.to_owned());
        }
    }

    /// Judges each file that the user's frames and the suspects name, and withholds the edited ones.
    /// `compiled` is what the compiler noted of the files that it read.
    pub fn check_all(
        &mut self,
        case: &mut Case,
        state: &State,
        compiled: &[FileStamp],
    ) -> HashMap<String, FileState> {
        let stamps = compiled.iter().chain(state.objects.iter().map(|object| &object.file));
        let stamps: HashMap<_, _> = stamps.map(|stamp| (&*stamp.path, stamp)).collect();
        let stamp = |path: &str| stamps.get(Path::new(path)).copied();
        // A file was written before whatever holds its code, or at the latest before the failure.
        let mut built = BTreeMap::new();
        let mut note = |file: &String, holder: Option<&FileStamp>| {
            let time = holder.map_or(case.time, |holder| holder.modified);
            let earliest = built.entry(file.clone()).or_insert(time);
            *earliest = time.min(*earliest);
        };
        for frame in case.stacks.values().flatten().filter(|frame| frame.user) {
            frame.file.iter().for_each(|file| note(file, stamp(&frame.object)));
        }
        for launch in &case.suspects {
            let holder = match launch.kernel.module.and_then(|module| state.modules.get(&module)) {
                Some(Image::InFile { file, .. }) => Some(file),
                _ => None,
            };
            launch.source.iter().for_each(|source| note(&source.file, holder));
        }
        compiled.iter().for_each(|file| note(&file.path.to_string_lossy().into_owned(), None));
        let mut states = HashMap::new();
        for (file, time) in built {
            let original = stamp(&file).map_or(Original::Before(time), Original::of);
            states.insert(file.clone(), self.check(case, &file, original));
        }
        states
    }

    /// Withholds a file that has been edited, by giving it an entry with no lines.
    fn check(&mut self, case: &mut Case, file: &str, original: Original) -> FileState {
        // A library's times are those of its installation, and a demo's text is in the binary.
        let (embedded, text) = (self.embedded(file), self.text(file));
        if text.is_none() || text == embedded || is_library_source(file) {
            return FileState::Unchanged;
        }
        let state = original.judge(file);
        if state == FileState::Edited {
            case.sources.entry(file.to_owned()).or_default();
        }
        state
    }
}

/// Gives the case its stacks, the names of its parameters, and the lines that these point to.
pub fn symbolize(
    capsule: &mut Capsule,
    log: &Log,
    state: &State,
    symbolizer: &mut Symbolizer,
    relevant: &BTreeSet<AllocationId>,
) {
    let (compiled, case) = (compiled_files(capsule), &mut capsule.case);
    let mut sources = Sources::of(&case.process);
    for stack in stacks_in(case, relevant).iter().filter_map(|id| state.stacks.get(id)) {
        case.stacks.insert(stack.id, symbolizer.frames(stack, &state.objects));
    }
    if case.stacks.values().any(|frames| Wrappers::may_be_in(frames)) {
        let wrappers = Wrappers::find(log.records().map(|(_, record)| record), state, symbolizer);
        case.stacks.values_mut().for_each(|frames| wrappers.pass_over(frames));
    }
    let own = case.stacks.values().filter_map(|frames| frames.iter().find(|frame| frame.user));
    let forward = case.suspects.iter().filter_map(|launch| case.forward_frame_of(launch));
    let place = |frame: &Frame| Some((frame.file.clone()?, frame.line?, HOST_CONTEXT));
    let mut places: BTreeSet<_> = own.chain(forward).filter_map(place).collect();
    // Of several suspects, only the culprit will be quoted at length.
    let context = if case.suspects.len() == 1 { KERNEL_CONTEXT } else { 0 };
    let kernels = case.suspects.iter().filter_map(|launch| launch.source.clone());
    places.extend(kernels.map(|source| (source.file, source.line, context)));
    let states = sources.check_all(case, state, &compiled);
    for (file, line, context) in &places {
        states[file].add_note(case, file);
        sources.quote(case, file, *line, *context);
    }

    name_operators(case, &mut sources, &states);
    name_all_params(capsule, state, &mut sources);
}

/// Gives each frame the operator that its source names, unless that has been edited.
fn name_operators(case: &mut Case, sources: &mut Sources, states: &HashMap<String, FileState>) {
    for frames in case.stacks.values_mut() {
        let calls: Vec<_> = frames.iter().map(Frame::call).collect();
        let name = |(depth, frame): (usize, &Frame)| {
            operator_in_source(&calls, depth, || {
                let file =
                    frame.file.as_ref().filter(|it| states.get(*it) != Some(&FileState::Edited))?;
                let line = frame.line? as usize;
                let lines: Vec<_> = sources.text(file)?.lines().take(line).collect();
                (lines.len() == line).then_some(lines)
            })
        };
        let names: Vec<_> = frames.iter().enumerate().map(name).collect();
        frames.iter_mut().zip(names).for_each(|(frame, name)| frame.operator = name);
    }
}

/// Names come from the source and from debug information, and a struct's fields from the latter.
fn name_all_params(capsule: &mut Capsule, state: &State, sources: &mut Sources) {
    let case = &mut capsule.case;
    let mut named = HashMap::new();
    for launch in case.suspects.iter_mut().chain(&mut case.upstream) {
        let signature = named.entry(launch.kernel.id).or_insert_with(|| {
            let mut signature = launch.signature.clone();
            let mut name_from = |signature: &mut Signature, source: &SourceLine| {
                if !case.sources.get(&source.file).is_some_and(BTreeMap::is_empty)
                    && let Some(text) = sources.text(&source.file)
                {
                    name_params(signature, text, Some(source.line));
                }
            };
            // Only a module that has lines can have the rest of the debug information.
            if let Some(source) = &launch.source {
                name_from(&mut signature, source);
                let bytes = launch.kernel.module.and_then(|module| capsule.images.get(&module));
                if let Some(Ok(image)) = bytes.map(|bytes| container::Image::parse(bytes)) {
                    image.describe_params(
                        std::slice::from_mut(&mut signature),
                        case.device.architecture,
                    );
                }
            }
            let frames = launch.origin().and_then(|stack| case.stacks.get(&stack));
            let frames = frames.map_or(&[][..], Vec::as_slice);
            if let Some((source, built)) = describe_params(&mut signature, frames, &state.objects)
                && Original::Before(built).judge(&source.file) != FileState::Edited
            {
                name_from(&mut signature, &source);
            }
            signature
        });
        launch.signature.clone_from(signature);
    }
}

/// Names the parameters of a kernel that the host did not launch, and that is defined at `source`.
pub fn name_from_source(case: &Case, signature: &mut Signature, source: &SourceLine) {
    if !case.sources.get(&source.file).is_some_and(BTreeMap::is_empty)
        && let Some(text) = Sources::of(&case.process).text(&source.file)
    {
        name_params(signature, text, Some(source.line));
    }
}

/// Adds the kernel's source around its start and around the instruction that went wrong.
pub fn quote_evidence(case: &mut Case, evidence: &Evidence) {
    let start = case.launch().and_then(|launch| launch.source.clone());
    let reached = evidence.explanation.iter().flat_map(|explanation| &explanation.source);
    let sites = evidence.hazard.iter().flat_map(|hazard| hazard.sites()).flat_map(|it| &it.source);
    let places: Vec<_> = start.iter().chain(reached).chain(sites).collect();
    let mut sources = Sources::of(&case.process);
    // A kernel that has been rebuilt has lost its quotes, and its text is the one that is there now.
    let is_rebuilt = start.as_ref().is_some_and(|start| !case.sources.contains_key(&start.file));
    for SourceLine { file, .. } in places.iter().filter(|_| is_rebuilt) {
        if sources.text(file).is_some() {
            case.sources.remove(file);
            case.gaps.retain(|gap| Some(gap) != FileState::Edited.note(file).as_ref());
        }
    }
    for &SourceLine { ref file, line } in places {
        let failed = Original::Before(case.time);
        if is_rebuilt || sources.check(case, file, failed) != FileState::Edited {
            sources.quote(case, file, line, KERNEL_CONTEXT);
        } else if case.source_line(file, line).is_none() {
            FileState::Edited.add_note(case, file);
        }
    }
}

/// What the suspects' modules say of their sources. Not of Python's: Triton keeps a kernel in its
/// cache while the rest of its file changes.
fn compiled_files(capsule: &Capsule) -> Vec<FileStamp> {
    let with_lines = capsule.case.suspects.iter().filter(|launch| launch.source.is_some());
    let modules: BTreeSet<_> = with_lines.filter_map(|launch| launch.kernel.module).collect();
    let images =
        modules.iter().filter_map(|id| container::Image::parse(capsule.images.get(id)?).ok());
    let stamps = images.flat_map(|image| image.source_stamps(capsule.case.device.architecture));
    stamps.filter(|stamp| stamp.path.extension().is_none_or(|it| it != "py")).collect()
}

fn stacks_in(case: &Case, relevant: &BTreeSet<AllocationId>) -> BTreeSet<StackId> {
    let mut stacks = vec![case.seen.stack];
    if let Symptom::Unordered(conflict) = &case.symptom {
        stacks.push(conflict.made.stack);
    }
    stacks.extend(case.stale_transfer.iter().flat_map(|it| [it.launch.stack, it.stack]));
    for launch in &case.suspects {
        stacks.extend([launch.made.stack, launch.node.as_ref().and_then(|node| node.stack)]);
        stacks.push(launch.forward.map(|forward| forward.stack));
        if let Packing::Legacy(writes) = &launch.call.packing {
            stacks.extend(writes.iter().map(|write| write.stack));
        }
    }
    for buffer in case.buffers.iter().chain(case.pool.tensors.iter().map(|it| &it.buffer)) {
        if case.buffers.len() <= FEW_BUFFERS || relevant.contains(&buffer.id) {
            stacks.extend([buffer.made.stack, buffer.freed.and_then(|freed| freed.stack)]);
        }
    }
    stacks.extend(case.lineage.buffers.values().map(|it| it.buffer.freed.and_then(|it| it.stack)));
    stacks.into_iter().chain(case.history.iter().map(|record| record.stack)).flatten().collect()
}
