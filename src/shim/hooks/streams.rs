//! Streams: which one a handle means, the marks queued in it, and how far it has got.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

use super::contexts::{self, Context};
use super::snapshot::Snapshots;
use crate::cuda::CuResult;
use crate::cuda::structs::{LEGACY_STREAM, PER_THREAD_STREAM};
use crate::shim::entry::call::Call;
use crate::shim::entry::driver;
use crate::shim::entry::driver::get;
use crate::shim::guard::policy::bucket::Bucket;
use crate::shim::guard::policy::progress::{Mark, Progress};
use crate::shim::hashing::WordMap;
use crate::shim::lock;
use crate::shim::marks::Marks;
use crate::shim::session::State;
use crate::trace::link::MARK_WORDS;
use crate::trace::{self, Event, KernelCall, Launch, Record, StreamId, StreamKind};

/// A mark costs the host about as much as a launch, so up to this rate marks take under 1% of its
/// time.
const MARKS_PER_SECOND: i64 = 1000;
const MARK_BURST: i64 = 4096;

/// With this many destroyed streams, a new one goes on record as one of them. A server may make a
/// stream for each request, and whatever reads its log keeps a clock for each pair of streams.
const RESTING: usize = 16;

pub struct Stream {
    pub id: StreamId,
    kind: StreamKind,
    pub context: Arc<Context>,
    /// The last copy to the host, or from pinned memory, that the program did not wait for.
    pub last_host_copy: AtomicU64,
    key: Key,
    handle: u64,
    word: Option<u32>,
    /// Held from a launch's record to its mark, so that a mark never overtakes an earlier record.
    turn: Mutex<()>,
    progress: Mutex<Progress>,
    destroyed: AtomicBool,
    /// Whether it is in `Table::busy`.
    listed: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Created(u64),
    Legacy { context: u64 },
    PerThread { context: u64, thread: u32 },
}

pub struct Table {
    known: WordMap<Key, Arc<Stream>>,
    /// The context and the kind of each stream that has been created and not yet used.
    unused: WordMap<u64, (u64, StreamKind)>,
    /// Every stream that may have unfinished work, destroyed or not.
    busy: Vec<Arc<Stream>>,
    /// Streams that are gone, and whose words are free once their work has finished.
    retired: Vec<Arc<Stream>>,
    free_words: Vec<u32>,
    /// Whether any stream's `last_host_copy` may be unfinished.
    pub may_copy_for_host: bool,
    rare: Bucket,
    count: u32,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            known: WordMap::default(),
            unused: WordMap::default(),
            busy: Vec::new(),
            retired: Vec::new(),
            free_words: (0..MARK_WORDS as u32).rev().collect(),
            may_copy_for_host: false,
            rare: Bucket::new(MARK_BURST, MARKS_PER_SECOND),
            count: 0,
        }
    }
}

impl Table {
    pub fn queue(&mut self, marks: &Marks, stream: &Arc<Stream>, work: u64) {
        lock(&stream.progress).queue(work);
        if stream.context.handle != 0 && !stream.listed.load(Relaxed) {
            self.busy(marks);
            stream.listed.store(true, Relaxed);
            self.busy.push(stream.clone());
        }
    }

    pub fn busy(&mut self, marks: &Marks) -> &[Arc<Stream>] {
        self.busy.retain(|stream| {
            let busy = stream.progress(marks).is_busy();
            stream.listed.store(busy, Relaxed);
            busy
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

    fn retire(&mut self, is_gone: impl Fn(&Key, &Arc<Stream>) -> bool) {
        let gone = self.known.extract_if(|key, stream| is_gone(key, stream));
        for (_, stream) in gone {
            stream.destroyed.store(true, Relaxed);
            self.retired.extend(stream.word.map(|_| stream));
        }
    }

    /// A destroyed stream that a new one can continue, since all its work has finished.
    fn take_rested(
        &mut self,
        marks: &Marks,
        context: &Context,
        kind: StreamKind,
    ) -> Option<Arc<Stream>> {
        let rested = &self.retired[..self.retired.len().saturating_sub(RESTING)];
        let at = rested.iter().position(|old| {
            (old.context.device, old.context.id, old.kind) == (context.device, context.id, kind)
                && !old.progress(marks).is_busy()
        })?;
        Some(self.retired.remove(at))
    }

    fn take_word(&mut self, marks: &Marks) -> Option<u32> {
        if self.free_words.is_empty() {
            // Nothing tells of a thread's end. One that lives on gets a new record for its stream.
            self.busy(marks);
            self.retire(|key, stream| {
                matches!(key, Key::PerThread { .. }) && Arc::strong_count(stream) == 1
            });
            let finished = self.retired.extract_if(.., |stream| !stream.progress(marks).is_busy());
            self.free_words.extend(finished.filter_map(|stream| stream.word));
        }
        self.free_words.pop()
    }
}

impl Stream {
    /// Whether its handle and its context are still good.
    pub fn is_alive(&self) -> bool {
        self.context.handle != 0 && !self.destroyed.load(Relaxed)
    }

    pub fn progress(&self, marks: &Marks) -> MutexGuard<'_, Progress> {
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

    /// The caller has the turn.
    fn mark(&self, work: u64) -> driver::Result {
        if let (Some(window), Some(word)) = (self.context.window(), self.word) {
            // Noted first, since the word is read against the last mark and may change at once.
            lock(&self.progress).mark(work);
            // A launch into a stream of its own needs no current context, but a mark does.
            driver::within(self.context.handle, || window.write(self.handle, word, work as u32))?;
        }
        Ok(())
    }

    /// Marks the end of the work queued so far, where no later launch may come to do it.
    pub fn mark_tail(&self) {
        let _turn = lock(&self.turn);
        let tail = lock(&self.progress).unmarked_tail();
        let _ = tail.map(|work| self.mark(work));
    }
}

/// The handle that means the same stream to every form of an entry point.
pub fn explicit(call: &Call, handle: u64) -> u64 {
    match handle {
        0 if call.per_thread() => PER_THREAD_STREAM,
        0 => LEGACY_STREAM,
        _ => handle,
    }
}

/// Whether work given to this stream goes into a graph, and does not run.
pub fn is_capturing(call: &Call, handle: u64) -> bool {
    let status = || get(|status| driver::cuStreamIsCapturing(explicit(call, handle), status));
    call.session.capturing.load(Relaxed) && status().is_ok_and(|status| status != 0)
}

pub fn find(call: &Call, handle: u64) -> Arc<Stream> {
    let handle = explicit(call, handle);
    let context = || call.context_handle();
    let key = match handle {
        LEGACY_STREAM => Key::Legacy { context: context() },
        PER_THREAD_STREAM => Key::PerThread { context: context(), thread: call.thread().thread },
        _ => Key::Created(handle),
    };
    call.last_stream().filter(|last| last.key == key).unwrap_or_else(|| {
        let known = call.state().streams.known.get(&key).cloned();
        let stream = known.unwrap_or_else(|| meet(call, key, handle));
        call.set_last_stream(stream.clone());
        stream
    })
}

/// The driver is asked about a stream now, since to ask while it is being captured spoils the capture.
pub fn create(call: &Call, out: u64) -> CuResult {
    call.forward_output(out, |handle| {
        let description = describe(call, handle);
        call.state().streams.unused.insert(handle, description);
    })
}

/// A stream's context, or zero if the handle is no stream's, and its kind.
fn describe(call: &Call, handle: u64) -> (u64, StreamKind) {
    // Only one that was made by a route with no hook. This kind assumes the most order.
    if is_capturing(call, handle) {
        return (call.context_handle(), StreamKind::Blocking);
    }
    let context = match get(|context| driver::cuStreamGetCtx(handle, context)) {
        Err(CuResult::NOT_SUPPORTED) => call.context_handle(),
        context => context.unwrap_or(0),
    };
    let flags = get(|flags| driver::cuStreamGetFlags(handle, flags)).unwrap_or(0);
    (context, if flags & 1 == 0 { StreamKind::Blocking } else { StreamKind::NonBlocking })
}

#[cold]
fn meet(call: &Call, key: Key, handle: u64) -> Arc<Stream> {
    let (context, kind) = match key {
        Key::Legacy { context } => (contexts::find(call, context), StreamKind::Legacy),
        Key::PerThread { context, .. } => (contexts::find(call, context), StreamKind::PerThread),
        Key::Created(_) => {
            let unused = call.state().streams.unused.remove(&handle);
            let (context, kind) = unused.unwrap_or_else(|| describe(call, handle));
            (contexts::find(call, context), kind)
        }
    };
    let marks = &call.session.marks;
    let State { log, streams: table, .. } = &mut *call.state();
    if let Some(raced) = table.known.get(&key) {
        return raced.clone();
    }
    let (is_valid, device) = (context.handle != 0, context.device);
    let rested = is_valid.then(|| table.take_rested(marks, &context, kind)).flatten();
    let (id, word) = rested.map(|old| (old.id, old.word)).unwrap_or_else(|| {
        table.count += 1;
        let (id, mark) =
            (StreamId(table.count), is_valid.then(|| table.take_word(marks)).flatten());
        log.put(call.thread(), Event::Stream(trace::Stream { id, device, kind, mark }));
        if let Some(context) = context.id {
            log.put(call.thread(), Event::StreamContext { stream: id, context });
        }
        (id, mark)
    });
    if let Some(word) = word {
        marks.words()[word as usize].store(log.last().0 as u32, Relaxed);
    }
    let stream = Arc::new(Stream {
        id,
        kind,
        context,
        last_host_copy: AtomicU64::new(0),
        key,
        handle,
        word,
        turn: Mutex::new(()),
        progress: Mutex::default(),
        destroyed: AtomicBool::new(false),
        listed: AtomicBool::new(false),
    });
    // A handle that means nothing now may mean something later.
    if is_valid || matches!(key, Key::Legacy { context: 0 } | Key::PerThread { context: 0, .. }) {
        table.known.insert(key, stream.clone());
    }
    stream
}

/// How a launch differs from the usual one.
#[derive(Default)]
pub struct Manner<'a> {
    /// It may start before the launch ahead of it has ended.
    pub dependent: bool,
    /// The driver is about to crash on its arguments.
    pub doomed: bool,
    /// `--capture` has chosen it.
    pub captured: Option<&'a Snapshots>,
}

/// Records a launch, makes it and marks it. `event` is told whether a mark will follow.
pub fn launch(
    call: &Call,
    stream: &Arc<Stream>,
    manner: Manner,
    event: impl FnOnce(&mut State, bool) -> Event,
) -> CuResult {
    let here = call.here();
    let can_mark = stream.word.is_some() && stream.context.window().is_some();
    let _turn = lock(&stream.turn);
    let (seq, mark) = {
        let state = &mut *call.state();
        let rare = || state.streams.rare.take(state.log.time());
        let mark =
            if can_mark { lock(&stream.progress).plan(manner.dependent, rare) } else { Mark::None };
        let event = event(state, mark == Mark::After);
        let Record { seq, event, .. } = state.log.write(here, event);
        state.streams.queue(&call.session.marks, stream, seq.0);
        if let Event::Launch(Launch { call: KernelCall { buffer, attributes, .. }, .. }) = event {
            let kept = &mut *call.kept();
            kept.buffer = buffer;
            if attributes.capacity() > 0 {
                kept.attributes = attributes;
            }
        }
        (seq, mark)
    };
    call.launches(seq);
    if manner.doomed {
        call.session.report_refusal();
    }
    if let Mark::Before(earlier) = mark {
        let _ = stream.mark(earlier);
    }
    let result = match manner.captured {
        Some(snapshots) => snapshots.around(call, stream, seq),
        None => call.forward(),
    };
    if mark == Mark::After
        && let Err(error) = stream.mark(seq.0)
        && result.is_ok()
    {
        stream.context.refuse_marks(call, error);
    }
    result
}

pub fn destroy(call: &Call, handle: u64) -> CuResult {
    // Forgotten first, since another thread can be given the same handle at once.
    call.state().streams.unused.remove(&handle);
    let known = call.state().streams.known.remove(&Key::Created(handle));
    if let Some(stream) = known {
        if !is_capturing(call, handle) {
            stream.mark_tail();
        }
        stream.destroyed.store(true, Relaxed);
        call.state().streams.retired.extend(stream.word.map(|_| stream));
    }
    call.forward()
}
