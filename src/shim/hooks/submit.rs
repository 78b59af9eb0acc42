//! The steps that a launch of a kernel and a launch of a graph share.

use std::sync::Arc;

use crate::cuda::CuResult;
use crate::shim::policy::progress::Mark;
use crate::shim::policy::sampler::Choice;
use crate::shim::recording::log::{self, Caller};
use crate::shim::recording::stop::is_stopped;
use crate::shim::session::call::Call;
use crate::shim::session::launching::LaunchRecorder;
use crate::shim::session::library_call;
use crate::shim::sys::sync::lock;
use crate::shim::tables::snapshots::Snapshots;
use crate::shim::tables::streams::Stream;
use crate::trace::{
    Event, GraphId, GraphLaunch, KernelCall, Launch, LaunchEntry, LibraryCall, NewLaunch, Seq,
};

/// What is launched.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    Kernel(&'a KernelCall),
    Graph { graph: GraphId, kernels: u32 },
}

/// How a launch differs from the usual one.
#[derive(Default)]
pub struct LaunchOptions {
    /// It may start before the launch ahead of it has ended.
    pub dependent: bool,
    /// An argument cannot be read, so the driver is about to crash.
    pub has_bad_slot: bool,
    /// `--capture` has chosen it.
    pub captured: Option<&'static Snapshots>,
    /// `--guard` or `--check` has chosen it.
    pub sampled: Option<Choice>,
}

/// Records a launch, makes it and marks it.
#[inline(always)]
pub fn launch(
    call: &Call,
    thread: &mut LaunchRecorder,
    stream: &Arc<Stream>,
    options: &LaunchOptions,
    work: Work,
) -> CuResult {
    let caller = call.caller();
    let _launch_lock = lock(&stream.launch_lock);
    let (seq, mark) = record(call, thread, caller, stream, options.dependent, work);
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

/// As a rule this takes no lock but its own stream's.
#[inline(always)]
fn record(
    call: &Call,
    thread: &mut LaunchRecorder,
    caller: Caller,
    stream: &Arc<Stream>,
    dependent: bool,
    work: Work,
) -> (Seq, Mark) {
    let time = log::now();
    // Held until the launch is queued, so that whoever knows its number finds the stream busy.
    let mut progress = lock(&stream.progress);
    let mark = match stream.word.is_some() && stream.context.marks().is_some() {
        true => progress
            .plan(dependent, || thread.mark_rate.allows(|| call.session.tail.launch(), time)),
        false => Mark::None,
    };
    let marked = mark == Mark::After;
    if let (Work::Kernel(kernel), Caller { thread: id, stack: Some(stack) }) = (work, caller)
        && stream.is_listed()
        && !is_stopped()
        && let Some(seq) = library_call::with(|made_by| {
            let stream = stream.id;
            let new = NewLaunch { time, thread: id, stack, stream, call: kernel, marked, made_by };
            thread.appender.append(time, &LaunchEntry::new(&new, &mut thread.staged)?)
        })
    {
        progress.queue(seq.0);
        drop(progress);
        log::check_now_and_then(&call.session.supervisor, seq);
        return (seq, mark);
    }
    drop(progress);
    (record_locked(call, caller, stream, marked, work), mark)
}

#[inline(never)]
fn record_locked(call: &Call, by: Caller, stream: &Arc<Stream>, marked: bool, work: Work) -> Seq {
    let (state, id) = (&mut *call.state(), stream.id);
    let seq = match work {
        Work::Graph { graph, kernels: count } => state.log.put_launch(
            by,
            count,
            |first| Event::GraphLaunch(GraphLaunch { graph, first, count, stream: id, marked }),
            |_| None,
        ),
        Work::Kernel(kernel) => state.log.put_launch(
            by,
            1,
            |first| Event::Launch(Launch { id: first, stream: id, call: kernel.clone(), marked }),
            |launch| {
                library_call::with(|made_by| {
                    let (function, words) = made_by?;
                    Some(LibraryCall { launch, function: function.into(), words: words.to_vec() })
                })
            },
        ),
    };
    state.streams.queue(&call.session.marks, stream, seq.0);
    seq
}
