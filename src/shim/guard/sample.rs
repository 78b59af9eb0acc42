//! Holds a chosen launch while the supervisor takes a snapshot of its memory.
//!
//! Only the launch's own stream is waited for, and only for a while. A kernel in another stream may
//! be waiting for this very launch.

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use xxhash_rust::xxh3::Xxh3Default;

use crate::cuda::DeviceAddr;
use crate::shim::policy::refusals::Refusals;
use crate::shim::policy::sampler::{Choice, Now, Subject};
use crate::shim::recording::supervisor::in_memory_file;
use crate::shim::session::call::Call;
use crate::shim::sys::sync::lock;
use crate::shim::tables::guard::state::Guard;
use crate::shim::tables::kernels::Function;
use crate::shim::tables::streams::Stream;
use crate::trace::link::Message;
use crate::trace::{GraphId, KernelCall, Seq};

impl Guard {
    pub fn choose_launch(
        &self,
        call: &Call,
        refusals: &mut Refusals<FixedState>,
        function: &Function,
        launch: &KernelCall,
    ) -> Option<Choice> {
        let (kernel, time) = (launch.kernel.0, time(call)?);
        // The same pointer is to the same buffer for as long as no new one is made.
        let key = || {
            let whole = (kernel, launch.shape, &launch.buffer, self.allocations.load(Relaxed));
            FixedState::default().hash_one(whole)
        };
        let variant = || self.variant(function, launch);
        let ask = || {
            let (subject, stack) = (Subject::Kernel(kernel), call.caller().stack);
            let is_nvidias = || stack.is_some_and(|it| call.state().stacks.nvidias.contains(&it));
            lock(&self.sampler).choose(subject, now(call, time), variant, is_nvidias)
        };
        refusals.choose(kernel, time, key, ask)
    }

    pub fn choose_graph(&self, call: &Call, graph: GraphId) -> Option<Choice> {
        let now = now(call, time(call)?);
        lock(&self.sampler).choose(Subject::Graph(graph.0), now, || 0, || false).ok()
    }

    /// A hash of the launch's shape, its numbers and the sizes of its buffers. Of a struct only the
    /// pointers count, since its unused bytes hold whatever was on the stack.
    fn variant(&self, function: &Function, launch: &KernelCall) -> u64 {
        let (mut hash, table) = (Xxh3Default::new(), &mut *lock(&self.table));
        std::hash::Hash::hash(&launch.shape, &mut hash);
        let arena = table.arena.as_ref().map(|arena| arena.range()).unwrap_or_default();
        for span in function.layout() {
            let bytes = launch.buffer.get(span.range()).unwrap_or_default();
            let words =
                bytes.as_chunks().0.iter().map(|word| DeviceAddr(u64::from_le_bytes(*word)));
            let mut is_number = bytes.len() <= 8;
            for pointer in words.filter(|word| arena.contains(word)) {
                is_number = false;
                if let Some((buffer, _)) = table.buffer_at(pointer) {
                    hash.write_u64(buffer.size);
                    hash.write_u64(pointer - buffer.address);
                }
            }
            if is_number {
                hash.write(bytes);
            }
        }
        hash.finish()
    }

    /// Comes just before the launch that is on record as `launch` is made.
    #[cold]
    pub fn sample(&self, call: &Call, stream: &Stream, launch: Seq, choice: Choice) {
        let (start, clock) = (call.session.tail.time(), Instant::now());
        let patience = Duration::from_nanos(lock(&self.sampler).patience);
        let reader = match stream.drain(patience) {
            Ok(true) => self.padding_stream(&stream.context).ok(),
            Ok(false) => {
                call.gap(
                    "a launch was not checked, because the work ahead of it took too long".into(),
                );
                None
            }
            // A fault is for the launch to return.
            Err(_) => None,
        };
        if let Some(reader) = reader {
            let read = |address, size| in_memory_file(size, |bytes| reader.read(address, bytes));
            let hold = || call.session.supervisor.ask_and_copy(&Message::Sample { launch }, read);
            if !call.session.keeping_memory(hold) {
                lock(&self.sampler).close(choice);
            }
        }
        let end = start + clock.elapsed().as_nanos() as u64;
        lock(&self.sampler).held(choice, [start, end], reader.is_some());
    }
}

/// `None` while a graph is being captured, which a wait would spoil.
fn time(call: &Call) -> Option<u64> {
    (!call.session.capturing.load(Relaxed)).then(|| call.session.tail.time())
}

fn now(call: &Call, time: u64) -> Now {
    Now { time, records: call.session.tail.record().0 }
}
