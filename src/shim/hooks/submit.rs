//! The steps that a launch of a kernel and a launch of a graph share.

use std::sync::Arc;

use crate::cuda::CuResult;
use crate::shim::policy::progress::Mark;
use crate::shim::policy::sampler::Choice;
use crate::shim::recording::log::Caller;
use crate::shim::session::call::Call;
use crate::shim::session::library_call;
use crate::shim::session::state::SessionState;
use crate::shim::sys::sync::lock;
use crate::shim::tables::snapshots::Snapshots;
use crate::shim::tables::streams::Stream;
use crate::trace::{Event, KernelCall, Launch, Record};

/// How a launch differs from the usual one.
#[derive(Default)]
pub struct LaunchOptions<'a> {
    /// It may start before the launch ahead of it has ended.
    pub dependent: bool,
    /// An argument cannot be read, so the driver is about to crash.
    pub has_bad_slot: bool,
    /// `--capture` has chosen it.
    pub captured: Option<&'a Snapshots>,
    /// `--guard` or `--check` has chosen it.
    pub sampled: Option<Choice>,
}

/// Records a launch, makes it and marks it. `event` is told whether a mark will follow.
pub fn launch(
    call: &Call,
    stream: &Arc<Stream>,
    options: LaunchOptions,
    event: impl FnOnce(&mut SessionState, bool) -> Event,
) -> CuResult {
    let caller = call.caller();
    let can_mark = stream.word.is_some() && stream.context.marks().is_some();
    let _launch_lock = lock(&stream.launch_lock);
    let (seq, mark) = {
        let state = &mut *call.state();
        let within_rate = || state.streams.mark_rate.take(state.log.time());
        let mark = if can_mark {
            lock(&stream.progress).plan(options.dependent, within_rate)
        } else {
            Mark::None
        };
        let event = event(state, mark == Mark::After);
        let Record { seq, event, .. } = state.log.write(caller, event);
        state.streams.queue(&call.session.marks, stream, seq.0);
        if let Event::Launch(Launch { call: KernelCall { buffer, attributes, .. }, .. }) = event {
            if let Some(made_by) = library_call::behind(seq) {
                state.log.put(Caller { stack: None, ..caller }, Event::LibraryCall(made_by));
            }
            let thread = &mut *call.thread_state();
            thread.buffer = buffer;
            if attributes.capacity() > 0 {
                thread.attributes = attributes;
            }
        }
        (seq, mark)
    };
    call.launches(seq);
    if options.has_bad_slot {
        call.session.report_refusal();
    }
    if let Mark::Before(earlier) = mark {
        let _ = stream.mark(earlier);
    }
    if let Some((guard, choice)) = call.session.guard.as_ref().zip(options.sampled)
        && !options.has_bad_slot
    {
        guard.sample(call, stream, seq, choice);
    }
    let result = match options.captured {
        Some(snapshots) => snapshots.around(call, stream, seq),
        None => call.forward(),
    };
    if mark == Mark::After
        && let Err(error) = stream.mark(seq.0)
        && result.is_ok()
    {
        call.refuse_marks(&stream.context, error);
    }
    result
}
