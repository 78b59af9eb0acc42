//! Takes host stacks, and puts each on record once.
#![allow(unsafe_code)]

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64};
use framehop::{FrameAddress, Unwinder};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::log::Origin;
use super::objects::{self, Objects};
use super::python::{self, Interpreter};
use super::session::Session;
use super::{lock, peek};
use crate::trace::{Event, FileStamp, Object, Stack, StackId};

const DEPTH: usize = 64;

/// Past this many, stacks are forgotten, and are recorded again as they recur.
const REMEMBERED: usize = 1 << 18;

/// The unwinder's cache has 509 entries, and a framework's step passes thousands of return
/// addresses. Spreading them over several caches keeps DWARF off the hot path.
const CACHES: usize = 32;

#[derive(Default)]
pub struct Table {
    objects: Option<Arc<Objects>>,
    /// The file last put on record at each address.
    recorded: HashMap<u64, FileStamp>,
    known: HashMap<u64, StackId>,
    count: u32,
}

/// What one thread keeps between calls.
pub struct Thread {
    pub id: u32,
    session: &'static Session,
    name: String,
    bounds: Range<u64>,
    objects: Option<Arc<Objects>>,
    interpreter: Option<Interpreter>,
    caches: [Option<CacheX86_64>; CACHES],
    native: Vec<u64>,
    python: Vec<python::Position>,
}

pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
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
            session,
            name,
            bounds: stack_bounds(),
            objects: None,
            interpreter: None,
            caches: Default::default(),
            native: Vec::new(),
            python: Vec::new(),
        }
    }

    pub fn belongs_to(&self, session: &Session) -> bool {
        std::ptr::eq(self.session, session)
    }

    pub fn here(&mut self) -> Origin {
        let (instruction, stack, frame): (u64, u64, u64);
        // SAFETY: this only reads three registers.
        unsafe {
            std::arch::asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") instruction, out("rcx") stack, out("rdx") frame, options(nomem, nostack));
        }
        // Not a tail call: the frame that was just described must stay.
        std::hint::black_box(self.at(UnwindRegsX86_64::new(instruction, stack, frame)))
    }

    /// The stack that these registers of the calling thread describe.
    pub fn at(&mut self, registers: UnwindRegsX86_64) -> Origin {
        let objects = self.refresh();
        self.unwind(&objects, registers);
        self.python.clear();
        if let Some(interpreter) = &self.interpreter {
            interpreter.walk(&mut self.python);
        }
        // An address means something else once a library has been unloaded.
        let seed = xxh3_64_with_seed(self.name.as_bytes(), objects.generation.1);
        let key = hash(self.python.as_flattened(), hash(&self.native, seed));
        let known = lock(&self.session.state).stacks.known.get(&key).copied();
        Origin { thread: self.id, stack: Some(known.unwrap_or_else(|| self.record(key, &objects))) }
    }

    fn refresh(&mut self) -> Arc<Objects> {
        self.objects.take_if(|known| known.generation != objects::generation());
        let objects = self.objects.get_or_insert_with(|| {
            self.caches = Default::default();
            self.interpreter = self.interpreter.take().or_else(Interpreter::find);
            loaded(self.session)
        });
        objects.clone()
    }

    fn unwind(&mut self, objects: &Objects, mut registers: UnwindRegsX86_64) {
        let live = registers.sp()..self.bounds.end - 7;
        let on_own_stack = self.bounds.contains(&live.start);
        let mut read = |address: u64| match on_own_stack {
            true if live.contains(&address) => {
                // SAFETY: this is the part of the calling thread's stack that is in use.

                Ok(unsafe { (address as *const u64).read_unaligned() })
            }
            true => Err(()),
            false => peek::read(address).ok_or(()),
        };
        self.native.clear();
        let mut frame = FrameAddress::InstructionPointer(registers.ip());
        for _ in 0..DEPTH {
            let address = frame.address_for_lookup();
            if !objects.shim.contains(&address) {
                self.native.push(address);
            }
            let cache = self.caches[address as usize % CACHES].get_or_insert_default();
            let caller = objects.unwinder.unwind_frame(frame, &mut registers, cache, &mut read);
            match caller.ok().flatten().and_then(FrameAddress::from_return_address) {
                Some(caller) => frame = caller,
                None => break,
            }
        }
    }

    #[cold]
    fn record(&self, key: u64, objects: &Objects) -> StackId {
        let python = self.interpreter.as_ref().map(|found| found.describe(&self.python));
        let mut seen = HashSet::new();
        let used = self.native.iter().filter_map(|&address| objects.at(address));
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
        if table.known.len() >= REMEMBERED {
            table.known.clear();
        }
        table.count += 1;
        let id = StackId(table.count);
        table.known.insert(key, id);
        let (native, thread_name) = (self.native.clone(), self.name.clone());
        let stack = Stack { id, native, python: python.unwrap_or_default(), thread_name };
        state.log.put(by, Event::Stack(stack));
        id
    }
}

fn hash(words: &[u64], seed: u64) -> u64 {
    // SAFETY: any initialised memory may be read as bytes.
    let bytes = unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) };
    xxh3_64_with_seed(bytes, seed)
}

/// The calling thread's stack, or a range that holds no stack.
fn stack_bounds() -> Range<u64> {
    let (mut start, mut size) = (std::ptr::null_mut(), 8);
    // SAFETY: the attributes are read and destroyed only if they were initialised.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start as u64..start as u64 + size as u64
}
