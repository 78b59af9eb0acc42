//! Runs one block of a capsule's launch in the interpreter, to explain a bad access.
//!
//! It runs at the recorded addresses. So it also checks the replay: an access that went wrong only
//! because the buffers were moved never happens here.

mod children;
mod heap;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::rc::Rc;

pub use children::FailingChild;

use super::placement::runs;
use crate::capsule::{
    Buffer, Capsule, Case, DeviceHeap, Launch, Reader, function_attribute, launch_attribute,
};
use crate::code::Program;
use crate::cuda::Dim3;
use crate::finding::{Explanation, Hazard};
use crate::interpreter;
use crate::interpreter::{
    Absent, Allocator, BUDGET, DecodedKernel, Grouping, Search, Searched, Store, Suspicion, Target,
    Unexplained,
};
use crate::trace::AllocationId;

/// Values of `CUlaunchAttributeID`, and of `CUfunction_attribute`.
const COOPERATIVE: u32 = 2;
const CLUSTER_DIMENSION: u32 = 4;
const REQUIRED_CLUSTER: [u32; 3] = [11, 12, 13];

/// Where the interpreter has the device's heap. No buffer lies there.
const HEAP: Range<u64> = 0x1000_0000_0000..0x1100_0000_0000;

pub fn is_in_heap(address: u64) -> bool {
    HEAP.contains(&address)
}

/// The blocks that earlier launches allocated, with the bytes in them and the pointers to them.
#[derive(Clone)]
struct RebuiltHeap {
    written: HashMap<u64, u8>,
    allocator: Allocator,
}

/// What some blocks, run to their ends, need of a capsule's memory.
#[derive(Default)]
pub struct Followed {
    /// The program's data that they read, as offsets in each buffer.
    pub read: BTreeMap<AllocationId, Vec<Range<u64>>>,
    /// The buffers in which they read unknown bytes.
    pub missed: BTreeSet<AllocationId>,
    /// For each block in which an address or a branch is not known, why.
    pub doubts: Vec<String>,
}

pub struct Interpreter<'a> {
    capsule: &'a Capsule,
    launch: &'a Launch,
    program: &'a Program,
    variables: HashMap<String, u64>,
    /// Made for the first block that is run, and kept for the others.
    decoded: OnceCell<Result<DecodedKernel, String>>,
    rebuilt: OnceCell<Option<RebuiltHeap>>,
    granule: OnceCell<u64>,
    /// Whether `malloc` is to return null. One block seldom empties the heap, but others may have.
    pub heap_is_full: Cell<bool>,
    /// How many instructions a block may run before it gets to what is to be explained.
    pub budget: u64,
    /// Whether each buffer counts as aligned as CUDA promises, wherever `--guard` put it.
    pub realigned: bool,
}

impl<'a> Interpreter<'a> {
    pub fn new(capsule: &'a Capsule, launch: &'a Launch, program: &'a Program) -> Self {
        let buffers = capsule.case.buffers.iter().filter(|buffer| buffer.is_variable_of(launch));
        let address = |buffer: &Buffer| Some((buffer.variable()?.to_owned(), buffer.address.0));
        let variables = buffers.filter_map(address).collect();
        Self {
            capsule,
            launch,
            program,
            variables,
            decoded: OnceCell::new(),
            rebuilt: OnceCell::new(),
            granule: OnceCell::new(),
            heap_is_full: Cell::new(false),
            budget: BUDGET,
            realigned: false,
        }
    }

    /// The capsule's memory, with the variables' initial values from the PTX.
    pub fn reader(&self) -> Reader<'a> {
        let initial = self.capsule.case.buffers.iter().filter_map(|buffer| {
            let bytes =
                interpreter::initial_bytes(self.program.ptx(), buffer.variable()?, &self.variables);
            Some((buffer.id, bytes.ok()?))
        });
        Reader::new(self.capsule, initial.collect())
    }

    pub fn explain(&self, target: Target) -> Result<Explanation, Unexplained> {
        let found = self.run(target, None);
        // The heap may have run out only for other threads.
        if found.is_err() && self.heap_is_full.replace(false) {
            return self.run(target, None);
        }
        found
    }

    pub fn follow(&self, blocks: &[u64]) -> Followed {
        let mut followed = Followed::default();
        for &block in blocks {
            let target = Target::Nothing(self.launch.call.shape.grid.position(block));
            if let Err(Unexplained::Unknown(why)) = self.run(target, Some(&mut followed)) {
                followed.doubts.push(why);
            }
        }
        followed.read.values_mut().for_each(|read| *read = runs(read.iter().cloned(), 1));
        followed
    }

    /// Each aligned 8-byte word that a block writes in global memory, by its address.
    pub fn stored_words(&self, block: u64) -> BTreeMap<u64, u64> {
        let target = Target::Nothing(self.launch.call.shape.grid.position(block));
        let words = self.with(None, |launch, kernel, memory| {
            _ = interpreter::explain(launch, kernel, memory, target, self.budget);
            let word = |&address: &u64| Some((address, word_at(&memory.written, address)?));
            Ok(memory.written.keys().filter(|it| it.is_multiple_of(8)).filter_map(word).collect())
        });
        words.unwrap_or_default()
    }

    /// Adds the comparison behind an assertion or a trap, which takes many runs of the thread.
    pub fn with_failed_test(&self, explanation: Explanation) -> Explanation {
        let found = self.with(None, |launch, kernel, memory| {
            Ok(interpreter::failed_test(launch, kernel, memory, &explanation, self.budget))
        });
        Explanation { failed_test: found.ok().flatten(), ..explanation }
    }

    /// Fails with the reason why the kernel cannot be run at all.
    pub fn search(&self, search: &Search) -> Result<Searched, Unexplained> {
        self.with(None, |launch, kernel, memory| {
            Ok(interpreter::search(launch, kernel, memory, search))
        })
    }

    /// Adds the first change with which the hazard's blocks no longer show it.
    pub fn with_remedy(&self, search: &Search, suspicion: &Suspicion) -> Hazard {
        let remedy = (0..suspicion.attempts()).find_map(|attempt| {
            let tried = self.with(None, |launch, _, memory| {
                Ok(interpreter::is_remedied(launch, memory, search, (suspicion, attempt)))
            });
            tried.ok()?
        });
        Hazard { remedy, ..suspicion.hazard.clone() }
    }

    pub fn last_store(&self, block: Dim3, address: u64) -> Option<Store> {
        let found = self.with(None, |launch, kernel, memory| {
            Ok(interpreter::last_store(launch, kernel, memory, (block, address), self.budget))
        });
        found.ok()?
    }

    fn run(&self, target: Target, log: Option<&mut Followed>) -> Result<Explanation, Unexplained> {
        self.with(log, |launch, kernel, memory| {
            interpreter::explain(launch, kernel, memory, target, self.budget)
        })
    }

    fn with<R>(
        &self,
        log: Option<&mut Followed>,
        action: impl FnOnce(
            &interpreter::Launch,
            &DecodedKernel,
            &mut Overlay,
        ) -> Result<R, Unexplained>,
    ) -> Result<R, Unexplained> {
        let launch = interpreter::Launch {
            program: self.program,
            kernel: &self.launch.kernel.name,
            shape: self.launch.call.shape,
            grouping: grouping(self.launch),
            params: &self.launch.params(),
            variables: &self.variables,
            textures: &self.launch.textures,
            stack_limit: self.launch.stack_limit,
        };
        let decoded = self.decoded.get_or_init(|| interpreter::decode(&launch));
        let kernel = decoded.as_ref().map_err(|why| Unexplained::Unknown(why.clone()))?;
        let mut live: Vec<_> = self.capsule.case.live().collect();
        live.sort_by_key(|buffer| buffer.address);
        let size = self.launch.heap.as_ref().map_or(DeviceHeap::DEFAULT_SIZE, |heap| heap.size);
        let size = if self.heap_is_full.get() { 0 } else { size.min(HEAP.end - HEAP.start) };
        let empty =
            || RebuiltHeap { written: HashMap::new(), allocator: Allocator::new(HEAP.start, size) };
        let rebuilt = self.rebuilt.get_or_init(|| self.rebuild_heap());
        let RebuiltHeap { written, allocator } = rebuilt.clone().unwrap_or_else(empty);
        let mut memory = Overlay {
            case: &self.capsule.case,
            heap: (HEAP.start..HEAP.start + size, allocator),
            live,
            captured: self.reader(),
            written,
            journal: None,
            log,
            realigned: self.realigned,
            granule: *self.granule.get_or_init(|| self.program.granule(launch.kernel)),
        };
        action(&launch, kernel, &mut memory)
    }
}

fn word_at(written: &HashMap<u64, u8>, address: u64) -> Option<u64> {
    let mut bytes = (0..8).rev().map(|n| written.get(&(address + n)));
    bytes.try_fold(0, |word, byte| Some(word << 8 | u64::from(*byte?)))
}

fn grouping(launch: &Launch) -> Grouping {
    let shape = |[x, y, z]: [u32; 3]| Some(Dim3::new(x, y, z)).filter(|size| size.count() > 0);
    let required = REQUIRED_CLUSTER.map(|id| function_attribute(launch, id).unwrap_or(0));
    Grouping {
        cluster: launch_attribute(launch, CLUSTER_DIMENSION).and_then(shape).or(shape(required)),
        cooperative: launch_attribute(launch, COOPERATIVE).is_some_and(|[set]| set != 0),
    }
}

/// Each byte that is written, with its address, in order.
type Journal = Rc<RefCell<Vec<(u64, u8)>>>;

/// The captured memory, under what the block has written since.
struct Overlay<'a> {
    case: &'a Case,
    heap: (Range<u64>, Allocator),
    live: Vec<&'a Buffer>,
    captured: Reader<'a>,
    written: HashMap<u64, u8>,
    journal: Option<Journal>,
    log: Option<&'a mut Followed>,
    realigned: bool,
    granule: u64,
}

impl Overlay<'_> {
    fn holder(&self, address: u64, size: usize) -> Result<&Buffer, Absent> {
        let started = self.live.partition_point(|buffer| buffer.address.0 <= address);
        let holds = |buffer: &&Buffer| {
            let Range { start, end } = buffer.range();
            start - start % self.granule <= address
                && Some(address.saturating_add(size as u64))
                    <= end.checked_next_multiple_of(self.granule)
        };
        let neighbours = self.live.iter().take(started + 1).skip(started.saturating_sub(1));
        neighbours.copied().find(holds).ok_or(Absent::Unmapped)
    }
}

impl interpreter::Memory for Overlay<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), Absent> {
        if self.heap.0.contains(&address) {
            for (byte, at) in into.iter_mut().zip(address..) {
                *byte = *self.written.get(&at).ok_or(Absent::Unknown)?;
            }
            return Ok(());
        }
        let buffer = self.holder(address, into.len())?;
        let (id, offset) = (buffer.id, address.saturating_sub(buffer.address.0));
        let place = |edge: u64| edge.saturating_sub(address).min(into.len() as u64) as usize;
        let inside = place(buffer.range().start)..place(buffer.range().end);
        into.fill(0);
        let captured = self.captured.read(id, offset, &mut into[inside.clone()]).is_some();
        for (byte, at) in into.iter_mut().zip(address..) {
            match self.written.get(&at) {
                Some(written) => *byte = *written,
                None if captured => {}
                None => {
                    self.log.iter_mut().for_each(|log| _ = log.missed.insert(id));
                    return Err(Absent::Unknown);
                }
            }
        }
        if let Some(log) = &mut self.log
            && captured
            && !self.captured.is_initial(id, offset)
        {
            log.read.entry(id).or_default().push(offset..offset + inside.len() as u64);
        }
        Ok(())
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Absent> {
        if !self.heap.0.contains(&address) {
            self.holder(address, bytes.len())?;
        }
        let placed = (address..).zip(bytes.iter().copied());
        self.journal.iter().for_each(|journal| journal.borrow_mut().extend(placed.clone()));
        self.written.extend(placed);
        Ok(())
    }

    fn heap(&mut self) -> Option<&mut Allocator> {
        Some(&mut self.heap.1)
    }

    fn is_no_function(&self, address: u64) -> bool {
        address == 0 || self.case.host_at(address).is_some()
    }

    fn extent(&self, address: u64) -> Option<Range<u64>> {
        self.holder(address, 1).ok().map(Buffer::range)
    }

    fn shift(&self, address: u64) -> u64 {
        let holder = self.realigned.then(|| self.holder(address, 1).ok()).flatten();
        holder.map_or(0, |buffer| buffer.guard_shift(address, self.granule))
    }
}
