//! The streams that the program has used, the marks queued in each, and how far each has got.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use super::contexts::Context;
use crate::cuda::CuResult;
use crate::cuda::structs::{LEGACY_STREAM, PER_THREAD_STREAM};
use crate::shim::policy::progress::StreamProgress;
use crate::shim::recording::marks::Marks;
use crate::shim::sys::driver;
use crate::shim::sys::hashing::WordMap;
use crate::shim::sys::sync::lock;
use crate::trace::link::MARK_WORDS;
use crate::trace::{StreamId, StreamKind};

/// With this many destroyed streams, a new one goes on record as one of them. A server may make a
/// stream for each request, and whatever reads its log keeps a clock for each pair of streams.
const REUSE_AFTER: usize = 16;

/// The list of streams that may be busy is left to grow to this length.
const PRUNE_FROM: usize = 64;

pub struct Stream {
    pub id: StreamId,
    kind: StreamKind,
    pub context: Arc<Context>,
    /// The last copy to the host, or from pinned memory, that the program did not wait for.
    pub last_host_copy: AtomicU64,
    pub key: StreamKey,
    handle: u64,
    /// Which word of the marks it writes.
    pub word: Option<u32>,
    /// Held from a launch's record to its mark, so that a mark never overtakes an earlier record.
    pub launch_lock: Mutex<()>,
    pub progress: Mutex<StreamProgress>,
    pub destroyed: AtomicBool,
    /// Whether it is in `StreamTable::busy`. It is cleared only while `progress` is locked.
    listed: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StreamKey {
    Created(u64),
    Legacy { context: u64 },
    PerThread { context: u64, thread: u32 },
}

pub struct StreamTable {
    pub known: WordMap<StreamKey, Arc<Stream>>,
    /// The context and the kind of each stream that has been created and not yet used.
    pub unused: WordMap<u64, (u64, StreamKind)>,
    /// Every stream that may have unfinished work, destroyed or not.
    busy: Vec<Arc<Stream>>,
    /// Streams that are gone, and whose words are free once their work has finished.
    pub retired: Vec<Arc<Stream>>,
    free_words: Vec<u32>,
    /// Whether any stream's `last_host_copy` may be unfinished.
    pub may_copy_for_host: bool,
    pub count: u32,
}

impl Default for StreamTable {
    fn default() -> Self {
        Self {
            known: WordMap::default(),
            unused: WordMap::default(),
            busy: Vec::new(),
            retired: Vec::new(),
            free_words: (0..MARK_WORDS as u32).rev().collect(),
            may_copy_for_host: false,
            count: 0,
        }
    }
}

impl StreamTable {
    pub fn queue(&mut self, marks: &Marks, stream: &Arc<Stream>, work: u64) {
        lock(&stream.progress).queue(work);
        if stream.context.handle != 0 && !stream.listed.load(Relaxed) {
            // Seldom, since the next launch in a stream that was dropped needs the session's lock.
            if self.busy.len() >= PRUNE_FROM {
                self.busy(marks);
            }
            stream.listed.store(true, Relaxed);
            self.busy.push(stream.clone());
        }
    }

    pub fn busy(&mut self, marks: &Marks) -> &[Arc<Stream>] {
        self.busy.retain(|stream| {
            let progress = stream.progress(marks);
            stream.listed.store(progress.is_busy(), Relaxed);
            progress.is_busy()
        });
        &self.busy
    }

    /// All work on record up to this number has finished.
    pub fn horizon(&mut self, marks: &Marks) -> u64 {
        let horizons = self.busy(marks).iter().map(|stream| lock(&stream.progress).horizon());
        horizons.min().unwrap_or(u64::MAX)
    }

    pub fn finish_context(&mut self, context: u64, work: u64) {
        let own = self.busy.iter().filter(|stream| stream.context.handle == context);
        own.for_each(|stream| stream.finish(work));
    }

    pub fn end_context(&mut self, context: u64) {
        self.finish_context(context, u64::MAX);
        self.unused.retain(|_, (owner, _)| *owner != context);
        self.retire(|_, stream| stream.context.handle == context);
    }

    fn retire(&mut self, is_gone: impl Fn(&StreamKey, &Arc<Stream>) -> bool) {
        let gone = self.known.extract_if(|key, stream| is_gone(key, stream));
        for (_, stream) in gone {
            stream.destroyed.store(true, Relaxed);
            self.retired.extend(stream.word.map(|_| stream));
        }
    }

    /// A destroyed stream that a new one can continue, since all its work has finished.
    pub fn take_reusable(
        &mut self,
        marks: &Marks,
        context: &Context,
        kind: StreamKind,
    ) -> Option<Arc<Stream>> {
        let reusable = &self.retired[..self.retired.len().saturating_sub(REUSE_AFTER)];
        let at = reusable.iter().position(|old| {
            (old.context.device, old.context.id, old.kind) == (context.device, context.id, kind)
                && !old.progress(marks).is_busy()
        })?;
        Some(self.retired.remove(at))
    }

    pub fn take_word(&mut self, marks: &Marks) -> Option<u32> {
        if self.free_words.is_empty() {
            // Nothing tells of a thread's end. One that lives on gets a new record for its stream.
            self.busy(marks);
            self.retire(|key, stream| {
                matches!(key, StreamKey::PerThread { .. }) && Arc::strong_count(stream) == 1
            });
            let finished = self.retired.extract_if(.., |stream| !stream.progress(marks).is_busy());
            self.free_words.extend(finished.filter_map(|stream| stream.word));
        }
        self.free_words.pop()
    }
}

impl Stream {
    pub fn new(
        id: StreamId,
        kind: StreamKind,
        context: Arc<Context>,
        key: StreamKey,
        handle: u64,
        word: Option<u32>,
    ) -> Self {
        Self {
            id,
            kind,
            context,
            last_host_copy: AtomicU64::new(0),
            key,
            handle,
            word,
            launch_lock: Mutex::new(()),
            progress: Mutex::default(),
            destroyed: AtomicBool::new(false),
            listed: AtomicBool::new(false),
        }
    }

    /// Whether its handle and its context are still good.
    pub fn is_alive(&self) -> bool {
        self.context.handle != 0 && !self.destroyed.load(Relaxed)
    }

    /// Whether work can be queued without telling the table. The caller has locked `progress`.
    pub fn is_listed(&self) -> bool {
        self.listed.load(Relaxed)
    }

    pub fn progress(&self, marks: &Marks) -> MutexGuard<'_, StreamProgress> {
        let mut progress = lock(&self.progress);
        if let Some(word) = self.word {
            progress.observe(marks.words()[word as usize].load(Acquire));
        }
        progress
    }

    pub fn finish(&self, work: u64) {
        lock(&self.progress).finish(work);
    }

    /// Asks, from any thread, whether the stream's work has finished.
    pub fn query(&self, marks: &Marks) -> driver::Result {
        let ask = |handle| driver::within(self.context.handle, || driver::cuStreamQuery(handle));
        if self.handle != PER_THREAD_STREAM && self.is_alive() {
            return ask(self.handle);
        }
        // This stream cannot be named, but any other tells of a fault, and its mark of its end.
        ask(LEGACY_STREAM)?;
        let progress = self.progress(marks);
        let awaits_mark = progress.is_busy() && progress.unmarked_tail().is_none();
        if awaits_mark { Err(CuResult::NOT_READY) } else { Ok(()) }
    }

    /// Waits until the next work could start, and says whether that came within `patience`. An event
    /// also waits for the streams that this one waits for without being told to.
    pub fn drain(&self, patience: Duration) -> driver::Result<bool> {
        const DISABLE_TIMING: u32 = 2;
        const POLL: Duration = Duration::from_micros(50);
        let start = Instant::now();
        driver::within(self.context.handle, || {
            let event = driver::get(|event| driver::cuEventCreate(event, DISABLE_TIMING))?;
            let drained = driver::cuEventRecord(event, self.handle).and_then(|()| {
                loop {
                    match driver::cuEventQuery(event) {
                        Err(CuResult::NOT_READY) if start.elapsed() < patience => {
                            thread::sleep(POLL)
                        }
                        Err(CuResult::NOT_READY) => break Ok(false),
                        other => break other.map(|()| true),
                    }
                }
            });
            _ = driver::cuEventDestroy_v2(event);
            drained
        })
    }

    /// The caller holds `launch_lock`.
    #[cold]
    pub fn mark(&self, work: u64) -> driver::Result {
        if let (Some(marks), Some(word)) = (self.context.marks(), self.word) {
            // Noted first, since the word is read against the last mark and may change at once.
            lock(&self.progress).mark(work);
            // A launch into a stream of its own needs no current context, but a mark does.
            driver::within(self.context.handle, || marks.write(self.handle, word, work as u32))?;
        }
        Ok(())
    }

    /// Marks the end of the work queued so far, where no later launch may come to do it.
    pub fn mark_tail(&self) {
        let _launch_lock = lock(&self.launch_lock);
        let tail = lock(&self.progress).unmarked_tail();
        let _ = tail.map(|work| self.mark(work));
    }
}
