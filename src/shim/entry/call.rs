//! One hooked call: what every wrapper does before and after its hook.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};

use framehop::x86_64::UnwindRegsX86_64;

use super::exports::Entry;
use super::{driver, peek, unlisted};
use crate::cuda::{CuResult, plain_name};
use crate::shim::hooks::contexts;
use crate::shim::hooks::streams::Stream;
use crate::shim::lock;
use crate::shim::log;
use crate::shim::log::Origin;
use crate::shim::session::{Session, State};
use crate::shim::stack::stacks;
use crate::shim::stack::stacks::Thread;
use crate::trace::{Attempt, Event, Failure, Seq};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static THREAD: Cell<Option<Box<Thread>>> = const { Cell::new(None) };
}

pub struct Call<'a> {
    pub session: &'static Session,
    entry: &'static Entry,
    real: &'a dyn Fn() -> CuResult,
    result: Cell<Option<CuResult>>,
    thread: RefCell<Box<Thread>>,
    /// From the wrapper, so that few of the shim's own frames are left to pass.
    registers: UnwindRegsX86_64,
    here: OnceCell<Origin>,
    context: OnceCell<u64>,
    /// What to record if the call fails; `None` where failing is an ordinary answer.
    attempt: Cell<Option<Attempt>>,
    is_launch: Cell<bool>,
}

pub fn errno() -> i32 {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: i32) {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() = value }
}

/// Runs `hook` around `forward`, which makes the program's call to the function at an address.
pub fn enter(
    entry: &'static Entry,
    forward: &dyn Fn(usize) -> CuResult,
    hook: &dyn Fn(&Call) -> CuResult,
) -> CuResult {
    let saved = Cell::new(errno());
    let nested = INSIDE.replace(true);
    // A nested call may come from the next wrapper in line, so it goes to the driver itself.
    let target = if nested { entry.symbol.own() } else { entry.symbol.next() };
    let real = || {
        set_errno(saved.get());
        let result = target.map_or(CuResult::NOT_SUPPORTED, forward);
        saved.set(errno());
        result
    };
    let session = if nested { None } else { catch_unwind(Session::start).ok().flatten() };
    // Guarded memory needs the hooks for as long as the program has any.
    let result = match session.filter(|session| !log::stopped() || session.guard.is_some()) {
        Some(session) => run(session, entry, &real, hook),
        None => real(),
    };
    INSIDE.set(nested);
    set_errno(saved.get());
    result
}

/// Does some work of the shim's ahead of a call that has no hook, unless that call is nested.
pub fn aside(work: impl FnOnce(&Session)) {
    let saved = errno();
    if !INSIDE.replace(true) {
        let _ = catch_unwind(AssertUnwindSafe(|| Session::start().map(work)));
        INSIDE.set(false);
    }
    set_errno(saved);
}

fn run(
    session: &'static Session,
    entry: &'static Entry,
    real: &dyn Fn() -> CuResult,
    hook: &dyn Fn(&Call) -> CuResult,
) -> CuResult {
    // Destructors that run after the thread's own have to make do with a fresh `Thread`.
    let kept = THREAD.try_with(Cell::take).ok().flatten();
    let thread = kept.filter(|thread| thread.belongs_to(session));
    let call = Call {
        session,
        entry,
        real,
        result: Cell::new(None),
        thread: RefCell::new(thread.unwrap_or_else(|| Box::new(Thread::new(session)))),
        registers: stacks::registers(),
        here: OnceCell::new(),
        context: OnceCell::new(),
        attempt: Cell::new(Some(Attempt::Other)),
        is_launch: Cell::new(false),
    };
    let hooked = catch_unwind(AssertUnwindSafe(|| {
        let result = hook(&call);
        call.result.set(Some(result));
        if !result.is_ok() {
            call.failed(result);
        }
        result
    }));
    let result = hooked.unwrap_or_else(|_| call.result.get().unwrap_or_else(real));
    let _ = THREAD.try_with(|slot| slot.set(Some(call.thread.into_inner())));
    result
}

impl Call<'_> {
    /// Makes the program's call, unless it has been made.
    pub fn forward(&self) -> CuResult {
        let result = self.result.get().unwrap_or_else(self.real);
        self.result.set(Some(result));
        result
    }

    /// The runtime gives a thread its context only once a call has failed for want of one, and
    /// then calls again. So with no context the call is made first, to see if it is such a try.
    pub fn is_first_try(&self) -> bool {
        self.session.has_runtime.load(Relaxed)
            && !self.has_context()
            && lacks_context(self.forward())
    }

    fn has_context(&self) -> bool {
        let is_current =
            |last: &Arc<Stream>| last.is_alive() && last.context.handle == self.context_handle();
        let as_before = self.thread.borrow().last_stream.as_ref().is_some_and(is_current);
        as_before || contexts::current(self).handle != 0
    }

    /// Makes the program's call, and runs `then` if it succeeds.
    pub fn forward_then(&self, then: impl FnOnce()) -> CuResult {
        let result = self.forward();
        if result.is_ok() {
            then();
        }
        result
    }

    /// Makes the program's call, and if it succeeds gives `then` the word that it left at `out`.
    pub fn forward_output(&self, out: u64, then: impl FnOnce(u64)) -> CuResult {
        self.forward_then(|| peek::read(out).map_or((), then))
    }

    /// The entry point, without a version or stream suffix.
    pub fn name(&self) -> &'static str {
        self.entry.symbol.name().to_str().map_or("", plain_name)
    }

    pub fn per_thread(&self) -> bool {
        self.entry.per_thread
    }

    pub fn state(&self) -> MutexGuard<'static, State> {
        lock(&self.session.state)
    }

    /// The current context, or zero.
    pub fn context_handle(&self) -> u64 {
        *self.context.get_or_init(|| driver::get(driver::cuCtxGetCurrent).unwrap_or(0))
    }

    /// The stream that this thread used last, which most likely it is using now.
    pub fn last_stream(&self) -> Option<Arc<Stream>> {
        self.thread.borrow().last_stream.clone().filter(|stream| stream.is_alive())
    }

    pub fn set_last_stream(&self, stream: Arc<Stream>) {
        self.thread.borrow_mut().last_stream = Some(stream);
    }

    /// The calling thread, without its stack.
    pub fn thread(&self) -> Origin {
        Origin { thread: self.thread.borrow().id, stack: None }
    }

    /// The calling thread and its stack. The state must not be locked.
    pub fn here(&self) -> Origin {
        self.here_with(0)
    }

    /// The same, and sooner found where many callers differ in `hint`.
    pub fn here_with(&self, hint: u64) -> Origin {
        *self.here.get_or_init(|| self.thread.borrow_mut().at(self.registers, hint))
    }

    /// What the thread keeps between calls. No other method may be called while this is held.
    pub fn kept(&self) -> RefMut<'_, Box<Thread>> {
        self.thread.borrow_mut()
    }

    pub fn record(&self, event: Event) -> Seq {
        let here = self.here();
        self.state().log.put(here, event)
    }

    /// Tells the user, once, of something that is not recorded or not guarded.
    pub fn gap(&self, text: String) {
        self.state().log.gap(self.thread(), text);
    }

    /// Says, once, why some work is not checked. The run can then no longer pass.
    pub fn unchecked(&self, why: String) {
        self.state().log.unchecked(self.thread(), why);
    }

    /// Says what the call was meant to do, in case it fails.
    pub fn attempts(&self, attempt: Attempt) {
        self.attempt.set(Some(attempt));
    }

    /// Says that the call makes the launch on record as `seq`.
    pub fn launches(&self, seq: Seq) {
        self.attempts(Attempt::Work(seq));
        self.is_launch.set(true);
    }

    /// Says that the call is a question, to which an error is an answer.
    pub fn may_fail(&self) {
        self.attempt.set(None);
    }

    fn failed(&self, error: CuResult) {
        let is_routine = matches!(error, CuResult::NOT_READY | CuResult::DEINITIALIZED)
            || lacks_context(error) && self.is_first_try();
        // The calls that deal with another device return this for a failure that passes, too.
        let may_pass = error == CuResult::EXTERNAL_DEVICE && self.name().contains("External");
        if error.is_fault() && !may_pass {
            self.session.report_fault(|| self.here(), Some(self.name()), error);
        } else if !is_routine && let Some(attempt) = self.attempt.take() {
            self.record(Event::Failure(Failure { call: self.name().to_owned(), error, attempt }));
            if self.is_launch.get() {
                self.session.report_refusal();
            }
        }
    }
}

pub fn lacks_context(error: CuResult) -> bool {
    const CONTEXT_IS_DESTROYED: CuResult = CuResult(709);
    matches!(error, CuResult::INVALID_CONTEXT | CONTEXT_IS_DESTROYED)
}

/// The hook of a call that matters only if it fails.
pub fn plain(call: &Call) -> CuResult {
    call.forward()
}

/// The hook of a call whose effects a trace cannot describe.
pub fn opaque(call: &Call) -> CuResult {
    let (by, name) = (call.thread(), call.name());
    unlisted::record(&mut call.state().log, by, name);
    call.forward()
}

/// The hook of a call that runs kernels which the shim can neither record nor wait for.
pub fn unchecked_work(call: &Call) -> CuResult {
    call.unchecked(format!("the kernels that ran through {} were not recorded", call.name()));
    opaque(call)
}
