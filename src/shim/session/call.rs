//! One hooked call: how its hook forwards it and records, and what is recorded if it fails.

use std::cell::{Cell, RefCell, RefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};

use super::launching::Launching;
use super::process::Session;
use super::state::SessionState;
use super::thread::ThreadState;
use crate::cuda::{CuResult, plain_name};
use crate::shim::recording::log::Caller;
use crate::shim::stack::unwind::{self, Registers};
use crate::shim::sys::driver::{self, get};
use crate::shim::sys::loader::DriverSymbol;
use crate::shim::sys::sync::lock;
use crate::shim::sys::{device, peek};
use crate::shim::tables::contexts::Context;
use crate::trace::{Attempt, ContextId, Event, Failure, Grant, Granted, Seq, StackId};

/// A hooked function of the driver's.
pub struct EntryPoint {
    pub symbol: DriverSymbol,
    /// Whether stream 0 means the calling thread's own stream.
    pub per_thread: bool,
    pub wrapper: fn() -> usize,
}

pub struct Call<'a> {
    pub session: &'static Session,
    entry: &'static EntryPoint,
    real: &'a dyn Fn() -> CuResult,
    result: Cell<Option<CuResult>>,
    thread: RefCell<Box<ThreadState>>,
    /// From the wrapper, so that few of the shim's own frames are left to pass.
    registers: Registers,
    stack: Cell<Option<StackId>>,
    context_handle: Cell<Option<u64>>,
    /// What to record if the call fails; `None` where failing is an ordinary answer.
    attempt: Cell<Option<Attempt>>,
    is_launch: Cell<bool>,
}

/// Runs `hook`, and records the failure if there is one. `real` makes the program's call.
pub fn run(
    session: &'static Session,
    entry: &'static EntryPoint,
    real: &dyn Fn() -> CuResult,
    hook: &dyn Fn(&Call) -> CuResult,
) -> CuResult {
    let call = Call {
        session,
        entry,
        real,
        result: Cell::new(None),
        thread: RefCell::new(ThreadState::take(session)),
        registers: unwind::registers(),
        stack: Cell::new(None),
        context_handle: Cell::new(None),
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
    call.thread.into_inner().put_back();
    result
}

/// A `OnceCell` would put `make` among the code that seldom runs.
#[inline(always)]
fn once<T: Copy>(cell: &Cell<Option<T>>, make: impl FnOnce() -> T) -> T {
    cell.get().unwrap_or_else(|| {
        let value = make();
        cell.set(Some(value));
        value
    })
}

impl Call<'_> {
    /// Makes the program's call, unless it has been made.
    pub fn forward(&self) -> CuResult {
        once(&self.result, self.real)
    }

    /// The runtime gives a thread its context only once a call has failed for want of one, and
    /// then calls again. So with no context the call is made first, to see if it is such a try.
    pub fn is_first_try(&self) -> bool {
        self.session.has_runtime.load(Relaxed)
            && !self.has_context()
            && driver::lacks_context(self.forward())
    }

    fn has_context(&self) -> bool {
        self.with_last_context(|_| ()).is_some() || self.context().handle != 0
    }

    /// Makes the program's call, and runs `then` if it succeeds.
    pub fn forward_then(&self, then: impl FnOnce()) -> CuResult {
        let result = self.forward();
        if result.is_ok() {
            then();
        }
        result
    }

    /// Makes the program's call, and if it succeeds gives `then` the value that it left at `out`.
    pub fn forward_output<T: peek::Plain>(&self, out: u64, then: impl FnOnce(T)) -> CuResult {
        self.forward_then(|| peek::read(out).map_or((), then))
    }

    /// The entry point, without a version or stream suffix.
    pub fn name(&self) -> &'static str {
        self.entry.symbol.name().to_str().map_or("", plain_name)
    }

    pub fn per_thread(&self) -> bool {
        self.entry.per_thread
    }

    pub fn state(&self) -> MutexGuard<'static, SessionState> {
        lock(&self.session.state)
    }

    /// The current context, or zero.
    pub fn context_handle(&self) -> u64 {
        once(&self.context_handle, || get(driver::cuCtxGetCurrent).unwrap_or(0))
    }

    /// The calling thread, without its stack.
    pub fn thread(&self) -> Caller {
        Caller { thread: self.thread.borrow().id, stack: None }
    }

    /// The calling thread and its stack. The state must not be locked.
    pub fn caller(&self) -> Caller {
        self.caller_with_hint(0)
    }

    /// Like `caller`. `hint`, such as the kernel's handle, goes into the key of the stack cache.
    pub fn caller_with_hint(&self, hint: u64) -> Caller {
        let stack = once(&self.stack, || self.thread.borrow_mut().stack_at(self.registers, hint));
        Caller { stack: Some(stack), ..self.thread() }
    }

    /// What the thread keeps between calls. No other method may be called while this is held.
    pub fn thread_state(&self) -> RefMut<'_, Box<ThreadState>> {
        self.thread.borrow_mut()
    }

    #[inline(always)]
    pub fn launching<T>(&self, launch: impl FnOnce(&mut Launching) -> T) -> T {
        let kept = self.thread_state().launching.take();
        let mut launching = kept.unwrap_or_else(|| Launching::new(self.session.tail.clone()));
        let result = launch(&mut launching);
        self.thread_state().launching = Some(launching);
        result
    }

    pub fn record(&self, event: Event) -> Seq {
        let caller = self.caller();
        self.state().log.put(caller, event)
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

    #[cold]
    fn failed(&self, error: CuResult) {
        let attempt = self.attempt.take();
        // The runtime would ask again, but a program's own query on a new thread may not.
        let is_query = matches!(attempt, Some(Attempt::Resolve { .. }));
        let is_routine = matches!(error, CuResult::NOT_READY | CuResult::DEINITIALIZED)
            || driver::lacks_context(error) && !is_query && self.is_first_try();
        // The calls that deal with another device return this for a failure that passes, too.
        let may_pass = error == CuResult::EXTERNAL_DEVICE && self.name().contains("External");
        if error.is_fault() && !may_pass {
            self.session.report_fault(|| self.caller(), Some(self.name()), error);
        } else if !is_routine && let Some(attempt) = attempt {
            let is_refusal = matches!(attempt, Attempt::Work(_) | Attempt::Free { .. });
            self.record(Event::Failure(Failure { call: self.name().to_owned(), error, attempt }));
            self.session.has_new_refusal.fetch_or(is_refusal, Relaxed);
            if self.is_launch.get() {
                self.session.report_refusal();
            }
        }
    }
}

// A failure is routine if the call had no context, so finding one is part of every call.
impl Call<'_> {
    /// The current context. With none, its handle is zero.
    pub fn context(&self) -> Arc<Context> {
        let last = self.with_last_context(Arc::clone);
        last.unwrap_or_else(|| self.find_context(self.context_handle()))
    }

    /// `None` unless the context of the stream that this thread used last is the current one.
    fn with_last_context<T>(&self, take: impl FnOnce(&Arc<Context>) -> T) -> Option<T> {
        let thread = self.thread.borrow();
        let last = thread.last_stream.as_ref().filter(|last| last.is_alive())?;
        (last.context.handle == self.context_handle()).then(|| take(&last.context))
    }

    /// The context with this handle, which goes on record if it is new.
    pub fn find_context(&self, handle: u64) -> Arc<Context> {
        let known = self.state().contexts.known.get(&handle).cloned();
        known.or_else(|| self.register_context(handle)).unwrap_or_default()
    }

    #[cold]
    fn register_context(&self, handle: u64) -> Option<Arc<Context>> {
        (handle != 0).then_some(())?;
        let device = driver::within(handle, || get(driver::cuCtxGetDevice)).ok()?;
        let description = device::describe(device);
        let context = {
            let state = &mut *self.state();
            if let Some(raced) = state.contexts.known.get(&handle) {
                return Some(raced.clone());
            }
            let id = (state.contexts.count_on(device) > 0).then(|| {
                state.contexts.ids += 1;
                ContextId(state.contexts.ids)
            });
            let context = Arc::new(Context { handle, device, id, ..Context::default() });
            state.contexts.known.insert(handle, context.clone());
            if state.contexts.devices.insert(device) {
                state.log.put(self.thread(), Event::Device(description));
                for &other in state.contexts.devices.iter().filter(|other| **other != device) {
                    for (owner, user) in [(device, other), (other, device)] {
                        if state.contexts.lazy_peers.contains(&user) {
                            continue;
                        }
                        let refusal =
                            Grant { memory: Granted::Device(owner), user, allowed: false };
                        state.log.put(self.thread(), Event::Grant(refusal));
                    }
                }
            }
            context
        };
        match driver::within(handle, || self.session.marks.register()) {
            Ok(marks) => drop(context.marks.set(marks)),
            // A primary context that was reset keeps its handle, and may come back.
            Err(error) if driver::lacks_context(error) => {
                self.state().contexts.known.remove(&handle);
                return None;
            }
            Err(error) => self.refuse_marks(&context, error),
        }
        Some(context)
    }

    #[cold]
    pub fn refuse_marks(&self, context: &Context, error: CuResult) {
        if !error.is_fault() {
            context.refuses_marks.store(true, Relaxed);
            self.gap(format!(
                "the driver refused progress marks with {error}, so every launch since the last \
                 wait is a suspect"
            ));
        }
    }
}
