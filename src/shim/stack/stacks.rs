//! Takes host stacks, and puts each on record once.
#![allow(unsafe_code)]

mod scripts;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use framehop::x86_64::UnwindRegsX86_64;
use xxhash_rust::xxh3::xxh3_64;

use super::objects::{self, Objects};
use super::python::{self, Interpreter, Position};
use super::sites::Sites;
use super::unwind::{self, Native, Unwinder};
use crate::shim::hashing::{WordMap, mix};
use crate::shim::hooks::streams::Stream;
use crate::shim::lock;
use crate::shim::log::Origin;
use crate::shim::session::Session;
use crate::trace::{Event, FileStamp, LaunchAttribute, Object, Stack, StackId};

/// Past this many, stacks are forgotten, and are recorded again as they recur.
const REMEMBERED: usize = 1 << 18;

#[derive(Default)]
pub struct Table {
    objects: Option<Arc<Objects>>,
    /// The file last put on record at each address.
    recorded: HashMap<u64, FileStamp>,
    /// The Python files that have been looked at, to be put on record.
    scripts: HashSet<String>,
    known: WordMap<u64, StackId>,
    count: u32,
}

/// What one thread keeps between calls.
pub struct Thread {
    pub id: u32,
    pub last_stream: Option<Arc<Stream>>,
    /// The last launch's, to be filled again: the allocator's memory would not be in the caches.
    pub buffer: Vec<u8>,
    pub attributes: Vec<LaunchAttribute>,
    session: &'static Session,
    name: String,
    bounds: Range<u64>,
    unwinder: Option<Unwinder>,
    interpreter: Option<Interpreter>,
    sites: Sites,
}

pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Describes the caller's frame, for as long as that stands.
#[inline(always)]
pub fn registers() -> UnwindRegsX86_64 {
    let (instruction, stack, frame): (u64, u64, u64);
    // SAFETY: this only reads three registers.
    unsafe {
        std::arch::asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") instruction, out("rcx") stack, out("rdx") frame, options(nostack));
    }
    UnwindRegsX86_64::new(instruction, stack, frame)
}

/// The objects that are loaded now.
pub fn loaded(session: &Session) -> Arc<Objects> {
    let generation = objects::generation();
    let known = lock(&session.state).stacks.objects.clone();
    known.filter(|objects| objects.generation == generation).unwrap_or_else(|| {
        let objects = Arc::new(Objects::scan());
        lock(&session.state).stacks.objects = Some(objects.clone());
        objects
    })
}

impl Thread {
    pub fn new(session: &'static Session) -> Self {
        let name = rustix::thread::name().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            id: thread_id(),
            last_stream: None,
            session,
            buffer: Vec::new(),
            attributes: Vec::new(),
            name,
            bounds: unwind::stack_bounds(),
            unwinder: None,
            interpreter: None,
            sites: Sites::default(),
        }
    }

    pub fn belongs_to(&self, session: &Session) -> bool {
        std::ptr::eq(self.session, session)
    }

    /// The stack that these registers of the calling thread describe. `hint` is anything that is
    /// likely to differ between callers.
    pub fn at(&mut self, registers: UnwindRegsX86_64, hint: u64) -> Origin {
        let (pointer, place) = (registers.sp(), mix(hint, [registers.sp(), registers.ip()]));
        let mut key = place;
        if let Some(interpreter) = &mut self.interpreter {
            interpreter.walk(|position| key = mix(key, position));
        }
        let recalled = unwind::reader(&self.bounds, pointer)
            .and_then(|read| self.sites.recall(key, |offset| read(pointer + u64::from(offset))));
        Origin { thread: self.id, stack: recalled.or_else(|| Some(self.meet(place, registers))) }
    }

    #[cold]
    #[inline(never)]
    fn meet(&mut self, place: u64, registers: UnwindRegsX86_64) -> StackId {
        // An address means something else once a library has been unloaded.
        let generation @ (_, unloads) = objects::generation();
        let outdated = self.unwinder.take_if(|known| known.objects.generation != generation);
        if outdated.is_some_and(|known| known.objects.generation.1 != unloads) {
            self.sites = Sites::default();
        }
        let unwinder = self.unwinder.get_or_insert_with(|| {
            self.interpreter = self.interpreter.take().or_else(|| Interpreter::find(&self.name));
            let evaluator = self.interpreter.as_ref().and_then(|_| python::evaluator());
            Unwinder::new(loaded(self.session), evaluator.unwrap_or_default())
        });
        let Native { frames, returns } = unwinder.unwind(&self.bounds, registers);
        let mut python = Vec::new();
        self.interpreter.iter_mut().for_each(|found| found.walk(|position| python.push(position)));
        let with_python = |hash| python.iter().fold(hash, |hash, &position| mix(hash, position));

        let native = frames.iter().copied().chain([unloads]);
        let hash = with_python(mix(xxh3_64(self.name.as_bytes()), native));
        let known = lock(&self.session.state).stacks.known.get(&hash).copied();
        let stack = known.unwrap_or_else(|| self.record(hash, frames, &python));
        self.sites.remember(with_python(place), &returns, stack);
        stack
    }

    fn record(&self, key: u64, native: Vec<u64>, python: &[Position]) -> StackId {
        let objects = loaded(self.session);
        let python = self.interpreter.as_ref().map(|found| found.describe(python));
        let mut new: Vec<_> = python.iter().flatten().map(|frame| &frame.file).collect();
        {
            let known = &mut lock(&self.session.state).stacks.scripts;
            new.retain(|&file| !known.contains(file) && known.insert(file.clone()));
        }
        let scripts: Vec<_> =
            new.iter().filter_map(|file| scripts::as_run(Path::new(file))).collect();
        let mut seen = HashSet::new();
        let used = native.iter().filter_map(|&address| objects.at(address));
        let used = used.filter(|object| seen.insert(object.range.start));
        let used: Vec<_> = used.filter_map(|object| Some((object, object.file()?))).collect();

        let by = Origin { thread: self.id, stack: None };
        let state = &mut *lock(&self.session.state);
        let table = &mut state.stacks;
        for (object, file) in used {
            let Range { start, end } = object.range;
            if table.recorded.get(&start) != Some(file) {
                table.recorded.insert(start, file.clone());
                let object = Object { file: file.clone(), start, end, bias: object.bias };
                state.log.put(by, Event::Object(object));
            }
        }
        for file in scripts {
            state.log.put(by, Event::Object(Object { file, start: 0, end: 0, bias: 0 }));
        }
        if table.known.len() >= REMEMBERED {
            table.known.clear();
            table.scripts.clear();
        }
        table.count += 1;
        let id = StackId(table.count);
        table.known.insert(key, id);
        let thread_name = self.name.clone();
        let stack = Stack { id, native, python: python.unwrap_or_default(), thread_name };
        state.log.put(by, Event::Stack(stack));
        id
    }
}
