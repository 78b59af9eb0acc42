//! What one thread keeps between calls, and how it takes its stack and records each stack once.

use std::cell::Cell;
use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::launching::Launching;
use super::process::Session;
use crate::cuda::HostAddr;
use crate::frameworks::{is_nvidia_object, pytorch};
use crate::shim::recording::log::Caller;
use crate::shim::stack::python::{self, FramePosition, Interpreter};
use crate::shim::stack::sites::{ReturnSlot, Sites};
use crate::shim::stack::unwind::{self, NativeStack, Registers, Unwinder};
use crate::shim::stack::user_line::UserLines;
use crate::shim::stack::{objects, scripts};
use crate::shim::sys::hashing::mix;
use crate::shim::sys::sync::lock;
use crate::shim::sys::thread::thread_id;
use crate::shim::tables::streams::Stream;
use crate::trace::{Event, Object, Stack, StackId};

/// Past this many, stacks are forgotten, and are recorded again as they recur.
const REMEMBERED: usize = 1 << 18;

thread_local! {
    static THREAD: Cell<Option<Box<ThreadState>>> = const { Cell::new(None) };
}

pub struct ThreadState {
    pub id: u32,
    pub last_stream: Option<Arc<Stream>>,
    pub launching: Option<Box<Launching>>,
    session: &'static Session,
    name: String,
    bounds: Range<u64>,
    unwinder: Option<Unwinder>,
    interpreter: Option<Interpreter>,
    sites: Sites,
    lines: UserLines,
}

impl ThreadState {
    /// The calling thread's, until it is put back.
    #[inline]
    pub fn take(session: &'static Session) -> Box<Self> {
        // Destructors that run after the thread's own have to make do with a fresh one.
        let stored = THREAD.try_with(Cell::take).ok().flatten();
        let own = stored.filter(|thread| std::ptr::eq(thread.session, session));
        own.unwrap_or_else(|| Box::new(Self::new(session)))
    }

    #[inline]
    pub fn put_back(self: Box<Self>) {
        let _ = THREAD.try_with(|slot| slot.set(Some(self)));
    }

    #[cold]
    pub fn new(session: &'static Session) -> Self {
        let name = rustix::thread::name().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            id: thread_id(),
            last_stream: None,
            session,
            launching: None,
            name,
            bounds: unwind::stack_bounds(),
            unwinder: None,
            interpreter: None,
            sites: Sites::default(),
            lines: UserLines::default(),
        }
    }

    pub fn caller_at(&mut self, registers: Registers) -> Caller {
        Caller { thread: self.id, stack: Some(self.stack_at(registers, 0)) }
    }

    /// The stack that these registers of the calling thread describe. `hint` is anything that is
    /// likely to differ between callers.
    pub fn stack_at(&mut self, registers: Registers, hint: u64) -> StackId {
        let (pointer, native_key) =
            (registers.stack, mix(hint, [registers.stack, registers.instruction]));
        let key = self.key(native_key);
        let cached = unwind::reader(&self.bounds, pointer)
            .and_then(|read| self.sites.find(key, |offset| read(pointer + u64::from(offset))));
        cached.unwrap_or_else(|| self.unwind_and_record(native_key, registers))
    }

    #[inline(always)]
    fn key(&mut self, native_key: u64) -> u64 {
        self.interpreter.as_mut().map_or(native_key, |python| python.fingerprint(native_key))
    }

    /// The instruction and the bytes of each of the thread's native frames, once it has a stack.
    pub fn native_frames(&mut self) -> Vec<(u64, Range<u64>)> {
        let Some(unwinder) = &mut self.unwinder else { return Vec::new() };
        let registers = unwind::registers();
        let returns = unwinder.unwind(&self.bounds, registers).returns;
        // A return address is the last word of the frame that it returns from.
        let top = |slot: ReturnSlot| registers.stack + u64::from(slot.sp_offset) + 8;
        returns.windows(2).map(|pair| (pair[0].address - 1, top(pair[0])..top(pair[1]))).collect()
    }

    pub fn python(&self) -> Option<&Interpreter> {
        self.interpreter.as_ref()
    }

    /// A stack of only the innermost Python frame that is the user's.
    pub fn user_line(&mut self) -> Option<StackId> {
        // Finding Python is a part of taking a thread's first stack.
        if self.unwinder.is_none() {
            self.stack_at(unwind::registers(), 0);
        }
        let (session, python, id) = (self.session, self.interpreter.as_ref()?, self.id);
        let recorder =
            Recorder { session, python: Some(python), thread: id, thread_name: &self.name };
        self.lines.find(python, |frame| recorder.stack(mix(0, frame), Vec::new(), &[frame]))
    }

    #[cold]
    #[inline(never)]
    fn unwind_and_record(&mut self, native_key: u64, registers: Registers) -> StackId {
        // An address means something else once a library has been unloaded.
        let generation @ (_, unloads) = objects::generation();
        let outdated = self.unwinder.take_if(|known| known.objects.generation != generation);
        if outdated.is_some_and(|known| known.objects.generation.1 != unloads) {
            self.sites = Sites::default();
        }
        let unwinder = self.unwinder.get_or_insert_with(|| {
            self.interpreter = self.interpreter.take().or_else(|| Interpreter::find(&self.name));
            let evaluator = self.interpreter.as_ref().and_then(|_| python::evaluator());
            Unwinder::new(self.session.loaded_objects(), evaluator.unwrap_or_default())
        });
        let NativeStack { frames, returns } = unwinder.unwind(&self.bounds, registers);
        let key = self.key(native_key);
        let python = self.interpreter.as_mut().map(Interpreter::positions).unwrap_or_default();
        // A backward thread reads another's frames, and that may have stopped waiting meanwhile.
        let is_steady = self.key(native_key) == key;

        let words = frames.iter().chain([&unloads]).chain(python.as_flattened());
        let hash = mix(xxh3_64(self.name.as_bytes()), words.copied());
        let (session, thread) = (self.session, self.id);
        let recorder = Recorder {
            session,
            python: self.interpreter.as_ref(),
            thread,
            thread_name: &self.name,
        };
        let stack = recorder.stack(hash, frames, &python);
        if is_steady {
            self.sites.insert(key, &returns, stack);
        }
        stack
    }
}

/// Puts one thread's stacks on record.
struct Recorder<'a> {
    session: &'a Session,
    python: Option<&'a Interpreter>,
    thread: u32,
    thread_name: &'a str,
}

impl Recorder<'_> {
    /// A stack that is on record under `key` is not recorded again.
    fn stack(&self, key: u64, native: Vec<u64>, python: &[FramePosition]) -> StackId {
        let known = lock(&self.session.state).stacks.known.get(&key).copied();
        known.unwrap_or_else(|| self.record(key, native, python))
    }

    fn record(&self, key: u64, native: Vec<u64>, python: &[FramePosition]) -> StackId {
        let objects = self.session.loaded_objects();
        let python = self.python.map(|found| found.describe(python));
        let mut new: Vec<_> = python.iter().flatten().map(|frame| &frame.file).collect();
        {
            let known = &mut lock(&self.session.state).stacks.scripts;
            new.retain(|&file| !known.contains(file) && known.insert(file.clone()));
        }
        let scripts: Vec<_> =
            new.iter().filter_map(|file| scripts::stamp(Path::new(file))).collect();
        let mut seen = HashSet::new();
        let used = native.iter().filter_map(|&address| objects.at(address));
        let used = used.filter(|object| seen.insert(object.range.start));
        let used: Vec<_> = used.filter_map(|object| Some((object, object.file()?))).collect();
        let is_pytorchs = self.session.guard.is_some()
            && used.iter().any(|(_, file)| file.path.ends_with(pytorch::ALLOCATOR_LIBRARY));
        let is_nvidias = self.session.guard.is_some()
            && used.iter().any(|(_, file)| is_nvidia_object(&file.path.to_string_lossy()));

        let by = Caller { thread: self.thread, stack: None };
        let state = &mut *lock(&self.session.state);
        let table = &mut state.stacks;
        for (object, file) in used {
            let Range { start, end } = object.range;
            if table.recorded.get(&HostAddr(start)) != Some(file) {
                table.recorded.insert(HostAddr(start), file.clone());
                let object = Object { file: file.clone(), start, end, bias: object.bias };
                state.log.put(by, Event::Object(object));
            }
        }
        for file in scripts {
            state.log.put(by, Event::Object(Object { file, start: 0, end: 0, bias: 0 }));
        }
        if table.known.len() >= REMEMBERED {
            table.known.clear();
            table.nvidias.clear();
            table.scripts.clear();
        }
        table.count += 1;
        let id = StackId(table.count);
        table.known.insert(key, id);
        table.nvidias.extend(is_nvidias.then_some(id));
        state.allocations.pytorch_stacks.extend(is_pytorchs.then_some(id));
        let thread_name = self.thread_name.to_owned();
        let stack = Stack { id, native, python: python.unwrap_or_default(), thread_name };
        state.log.put(by, Event::Stack(stack));
        id
    }
}
