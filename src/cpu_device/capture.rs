//! Stream capture, and the calls that it forbids. As on a GPU, such a call fails and spoils the capture.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use rustix::thread::{Pid, gettid};

use super::{Handle, Outcome, require};
use crate::cuda::CuResult;

// `CUstreamCaptureMode`s.
const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;

const ILLEGAL_STATE: CuResult = CuResult(401);
const WRONG_THREAD: CuResult = CuResult(908);

/// Forbidden during any capture.
const WAITS_FOR_ALL: [&str; 1] = ["cuCtxSynchronize"];
/// Forbidden unless the capture or the calling thread is in the relaxed mode.
const UNSAFE: [&str; 12] = [
    "cuEventQuery",
    "cuEventSynchronize",
    "cuMemAlloc",
    "cuMemAllocHost",
    "cuMemAllocManaged",
    "cuMemAllocPitch",
    "cuMemFree",
    "cuMemFreeHost",
    "cuMemHostAlloc",
    "cuMemHostRegister",
    "cuStreamQuery",
    "cuStreamSynchronize",
];
/// Blocking calls that work in the legacy stream.
const IN_LEGACY_STREAM: [&str; 4] = ["cuMemcpy", "cuMemcpyDtoD", "cuMemcpyDtoH", "cuMemcpyHtoD"];

thread_local! {
    static THREAD_MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

struct Capture {
    graph: Handle,
    mode: u32,
    thread: Pid,
    /// The stream in which it began, and those that have joined it by waiting for an event.
    streams: HashSet<Handle>,
    events: HashSet<Handle>,
    has_blocking_stream: bool,
    is_spoilt: Cell<bool>,
}

/// By the stream in which each began.
#[derive(Default)]
pub struct Captures(HashMap<Handle, Capture>);

/// Sets the calling thread's mode, and gives the one that it had.
pub fn exchange_mode(mode: u32) -> Outcome<u32> {
    require(mode <= RELAXED).map(|()| THREAD_MODE.replace(mode))
}

impl Captures {
    pub fn begin(
        &mut self,
        stream: Handle,
        is_blocking: bool,
        mode: u32,
        graph: Handle,
    ) -> Outcome {
        require(mode <= RELAXED)?;
        let capture = Capture {
            graph,
            mode,
            thread: gettid(),
            streams: [stream].into(),
            events: HashSet::new(),
            has_blocking_stream: is_blocking,
            is_spoilt: Cell::new(false),
        };
        self.0.insert(stream, capture);
        Ok(())
    }

    /// Gives the graph.
    pub fn end(&mut self, stream: Handle) -> Outcome<Handle> {
        let capture = self.0.remove(&stream).ok_or(ILLEGAL_STATE)?;
        if capture.mode != RELAXED && capture.thread != gettid() {
            return Err(WRONG_THREAD);
        }
        capture.graph()
    }

    /// The graph that work in this stream goes into, if it is being captured.
    pub fn graph_of(&self, stream: Handle) -> Outcome<Option<Handle>> {
        self.0.values().find(|it| it.streams.contains(&stream)).map(Capture::graph).transpose()
    }

    /// Whether the event is now a part of a capture.
    pub fn record_event(&mut self, event: Handle, stream: Handle) -> Outcome<bool> {
        let is_captured = self.graph_of(stream)?.is_some();
        for capture in self.0.values_mut() {
            match capture.streams.contains(&stream) {
                true => capture.events.insert(event),
                false => capture.events.remove(&event),
            };
        }
        Ok(is_captured)
    }

    /// Whether the event is a part of a capture, which the stream has then joined.
    pub fn join(&mut self, stream: Handle, is_blocking: bool, event: Handle) -> Outcome<bool> {
        let Some(capture) = self.0.values_mut().find(|it| it.events.contains(&event)) else {
            return Ok(false);
        };
        capture.streams.insert(stream);
        capture.has_blocking_stream |= is_blocking;
        capture.graph().map(|_| true)
    }

    /// Refuses an entry point that the open captures forbid, whatever its arguments.
    pub fn admit(&self, name: &str) -> Outcome {
        if self.0.is_empty() {
            return Ok(());
        }
        if IN_LEGACY_STREAM.contains(&name) {
            return self.use_legacy_stream();
        }
        let (thread, mode) = (gettid(), THREAD_MODE.get());
        self.refuse(CuResult::STREAM_CAPTURE_UNSUPPORTED, |capture| {
            let is_strict = match capture.thread == thread {
                true => mode != RELAXED && capture.mode != RELAXED,
                false => mode == GLOBAL && capture.mode == GLOBAL,
            };
            WAITS_FOR_ALL.contains(&name) || is_strict && UNSAFE.contains(&name)
        })
    }

    /// For a question that a stream cannot answer while it is being captured.
    pub fn ask_about(&self, stream: Handle) -> Outcome {
        self.refuse(CuResult::STREAM_CAPTURE_UNSUPPORTED, |it| it.streams.contains(&stream))
    }

    /// The legacy stream waits for every blocking stream, and cannot wait for a capture.
    pub fn use_legacy_stream(&self) -> Outcome {
        self.refuse(CuResult::STREAM_CAPTURE_IMPLICIT, |capture| capture.has_blocking_stream)
    }

    fn refuse(&self, error: CuResult, forbids: impl Fn(&Capture) -> bool) -> Outcome {
        let mut outcome = Ok(());
        for capture in self.0.values().filter(|capture| forbids(capture)) {
            capture.is_spoilt.set(true);
            outcome = Err(error);
        }
        outcome
    }
}

impl Capture {
    fn graph(&self) -> Outcome<Handle> {
        if self.is_spoilt.get() {
            Err(CuResult::STREAM_CAPTURE_INVALIDATED)
        } else {
            Ok(self.graph)
        }
    }
}
