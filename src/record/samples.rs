//! Checks the launches that one process samples, while the process runs on.
//!
//! A launch that is found wrong is not reported at once. It may yet fault, which tells more; an
//! earlier launch of its kernel may still be under check; and the copy that fetches its result is a
//! witness.

mod aftermath;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};

use super::assemble::Draft;
use super::checker::{Flag, Footprint, Screened};
use super::copier::CaptureLimits;
use super::findings::Expected;
use super::supervisor::Supervisor;
use super::unsaved::Unsaved;
use super::{program, snapshot};
use crate::capsule::{CHUNK, Capsule, Case, Checking, Launch, ProgramCache, Symptom};
use crate::cuda::Shape;
use crate::gpu::caught;
use crate::symbols::Symbolizer;
use crate::trace::{Checked, KernelId, Log, SampleCounts, Seq};

/// How long a finding waits for what follows its launch.
const GRACE: Duration = Duration::from_secs(1);
/// How long it waits for the launch to finish, since that may yet fault and have a finding of its own.
const LONGEST_GRACE: Duration = Duration::from_secs(60);
/// How long after the last check the GPU is let go.
const IDLE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);
/// How many kernels' parsed and lifted code is kept while launches keep coming.
const MOST_KEPT_CODE: usize = 64;
const MOST_FINDINGS: usize = 16;
/// For the search for races between streams, in ranges of all launches together.
const MOST_RANGES: usize = 1 << 20;

/// A library's kernels come by the hundred, with large tensors whose values seldom steer them.
const INSTALLED_LIMITS: CaptureLimits =
    CaptureLimits { size: 6 << 20, time: Duration::from_millis(100), batch: CHUNK };
const INSTALLED_SAMPLES: u32 = 2;
const OWN_SIZE: u64 = 64 << 20;

pub struct Samples<'a> {
    pub supervisor: &'a Supervisor<'a>,
    pub guard: &'a program::Guard,
    pub pid: Option<Pid>,
    /// The process's log and its marks, as they are now.
    pub read_log: &'a (dyn Fn() -> Result<(Log, Vec<u32>)> + Sync),
    pub state: Mutex<SampleState<'a>>,
    pub changed: Condvar,
}

pub struct Sample<'a> {
    draft: Draft,
    expected: Expected<'a>,
    /// Whether other launches of its kernel are worth checking.
    pub wants_more: bool,
}

struct Hit<'a> {
    sample: Sample<'a>,
    /// Among the nodes of a graph.
    suspect: usize,
    flag: Flag,
    found: Instant,
    due: Instant,
}

#[derive(Default)]
pub struct SampleState<'a> {
    unchecked: BTreeSet<Seq>,
    last_check: Option<Instant>,
    /// Those that have yet to be reported.
    hits: Vec<Hit<'a>>,
    /// Each kernel gets one finding.
    reported: HashSet<KernelId>,
    checked: HashSet<(KernelId, Shape)>,
    taken: HashMap<KernelId, u32>,
    code: HashMap<KernelId, (Arc<[u8]>, ProgramCache)>,
    /// The launches that may have faulted, once the process has.
    faulted: Option<Vec<Seq>>,
    /// The cases of the overruns that have been reported.
    overruns: Vec<Case>,
    is_reporting: bool,
    has_ended: bool,
    ranges: usize,
    pub footprints: Vec<(Seq, Footprint)>,
    pub counts: SampleCounts,
}

impl Hit<'_> {
    fn launch(&self) -> &Launch {
        &self.sample.draft.capsule.case.suspects[self.suspect]
    }
}

impl<'a> Samples<'a> {
    fn state(&self) -> MutexGuard<'_, SampleState<'a>> {
        self.state.lock().unwrap()
    }

    fn change(&self, change: impl FnOnce(&mut SampleState<'a>)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    /// Copies the launch's memory out of the held process. `None` if it need not be checked.
    pub fn take(&self, mut draft: Draft, socket: BorrowedFd) -> Option<Sample<'a>> {
        let launch = draft.capsule.case.launch()?;
        let is_installed = draft.is_installed(launch);
        let wants_more = {
            let state = &mut *self.state();
            let mut found = state.hits.iter().map(|hit| hit.launch().kernel.id);
            let is_found = state.reported.contains(&launch.kernel.id)
                || found.any(|id| id == launch.kernel.id);
            (!is_found && state.reported.len() < MOST_FINDINGS).then_some(())?;
            state.unchecked.insert(launch.made.seq);
            let taken = state.taken.entry(launch.kernel.id).or_default();
            *taken += 1;
            launch.node.is_none() && (!is_installed || *taken < INSTALLED_SAMPLES)
        };
        let CaptureLimits { size, time, .. } = self.supervisor.limits;
        let own = CaptureLimits { size: size.min(OWN_SIZE), time, batch: 8 * CHUNK };
        let limits = if is_installed { INSTALLED_LIMITS } else { own };
        snapshot::before(&mut draft, socket, limits);
        Some(Sample { draft, expected: self.supervisor.findings.expect(), wants_more })
    }

    pub fn check(&self, sample: Sample<'a>, symbolizer: &mut Symbolizer) {
        let preview = sample.draft.preview(symbolizer);
        let (seq, mut flagged) = (preview.case.now(), None);
        for (suspect, launch) in preview.case.suspects.iter().enumerate() {
            // A graph's kernels have mostly been launched on their own before, with their inputs.
            let is_new = self.state().checked.insert((launch.kernel.id, launch.call.shape));
            if !is_new && launch.node.is_some() {
                continue;
            }
            let capsule = self.narrowed(&preview, suspect, sample.draft.is_installed(launch));
            let screened = caught(|| Ok(self.supervisor.checker.check(&capsule)));
            let Screened { flag, checked, footprint } = screened.unwrap_or(Screened {
                flag: None,
                checked: Checked::Skipped("met with a bug in cufault"),
                footprint: Vec::new(),
            });
            let state = &mut *self.state();
            state.counts.count(&checked);
            state.ranges += footprint.len();
            if launch.node.is_none() && !footprint.is_empty() && state.ranges < MOST_RANGES {
                state.footprints.push((seq, footprint));
            }
            flagged = flag.map(|flag| (suspect, flag));
            if flagged.is_some() {
                break;
            }
        }
        let found = Instant::now();
        self.change(|state| {
            let hit = |(suspect, flag)| Hit { sample, suspect, flag, found, due: found + GRACE };
            state.hits.extend(flagged.map(hit));
            state.unchecked.remove(&seq);
            state.last_check = Some(found);
        });
    }

    /// One launch of the capsule, with what it is to be checked for.
    fn narrowed(&self, capsule: &Capsule, suspect: usize, is_installed: bool) -> Capsule {
        let mut capsule = capsule.narrowed(suspect);
        self.share_code(&mut capsule);
        let node = capsule.case.launch().and_then(|launch| launch.node.as_ref());
        // The snapshot is from before the graph, whose earlier nodes may write anything.
        if node.is_some_and(|node| node.index > 0 || node.writes_before > 0) {
            capsule.memory.clear();
        }
        let (is_thorough, ignored) = (self.guard.check.is_some(), self.guard.ignored.clone());
        capsule.case.checking = Some(Checking { is_thorough, is_installed, ignored });
        capsule
    }

    /// Lifting a kernel takes longer than checking a launch of it.
    fn share_code(&self, capsule: &mut Capsule) -> Option<()> {
        let (kernel, image) = (&capsule.case.launch()?.kernel, capsule.image()?.clone());
        let code = &mut self.state().code;
        if code.len() >= MOST_KEPT_CODE && !code.contains_key(&kernel.id) {
            code.clear();
        }
        let (image, programs) = code.entry(kernel.id).or_insert((image, ProgramCache::default()));
        capsule.programs = programs.clone();
        capsule.images.insert(kernel.module?, image.clone()).map(drop)
    }

    pub fn note_failure(&self, case: &Case) {
        if matches!(case.symptom, Symptom::Fault { .. }) {
            let suspects = case.suspects.iter().map(|launch| launch.made.seq).collect();
            self.change(|state| state.faulted = Some(suspects));
        }
    }

    pub fn note_end(&self) {
        self.change(|state| state.has_ended = true);
    }

    /// Whether an overrun that a check has found is also what this failure is about.
    pub fn accounts_for(&self, other: &Case) -> bool {
        if !matches!(other.symptom, Symptom::Overwritten { .. } | Symptom::FailedCall(_)) {
            return false;
        }
        let is_busy = |it: &mut SampleState| {
            let hits = it.hits.iter().map(|hit| hit.launch().made.seq);
            it.is_reporting
                || hits.chain(it.unchecked.first().copied()).any(|seq| seq < other.seen.seq)
        };
        let state = self.changed.wait_while(self.state(), is_busy).unwrap();
        state.overruns.iter().any(|case| case.accounts_for(other))
    }

    /// Reports each hit when it is due, until the process has ended and all are checked.
    pub fn report(&self) {
        let mut state = self.state();
        loop {
            let earliest = state.unchecked.first().copied().unwrap_or(Seq(u64::MAX));
            let is_over = state.has_ended || state.faulted.is_some();
            state.hits.sort_by_key(|hit| hit.launch().made.seq);
            let is_due = |hit: &mut Hit| {
                hit.launch().made.seq < earliest && (is_over || self.has_waited(hit))
            };
            if state.hits.first_mut().is_some_and(is_due) {
                let hit = state.hits.remove(0);
                let (seq, kernel) = (hit.launch().made.seq, hit.launch().kernel.id);
                // A fault has a finding of its own, which cannot see that memory was unwritten.
                let has_faulted = state.faulted.as_ref().is_some_and(|all| all.contains(&seq));
                if (!has_faulted || hit.flag == Flag::Unwritten) && state.reported.insert(kernel) {
                    state.is_reporting = true;
                    drop(state);
                    self.conclude(hit);
                    state = self.state();
                }
                state.is_reporting = false;
                self.changed.notify_all();
            } else if state.has_ended && state.unchecked.is_empty() {
                return;
            } else {
                let is_idle = state.unchecked.is_empty();
                if state.last_check.take_if(|last| is_idle && last.elapsed() > IDLE).is_some() {
                    self.supervisor.checker.rest();
                    state.code.clear();
                }
                state = match state.last_check.is_some() || !state.hits.is_empty() {
                    true => self.changed.wait_timeout(state, POLL).unwrap().0,
                    false => self.changed.wait(state).unwrap(),
                };
            }
        }
    }

    /// Puts the hit off while its launch has yet to finish.
    fn has_waited(&self, hit: &mut Hit) -> bool {
        if Instant::now() < hit.due {
            return false;
        }
        let may_wait = hit.flag != Flag::Hang && hit.found.elapsed() < LONGEST_GRACE;
        let waits = may_wait && self.is_running(hit.launch());
        if waits {
            hit.due = Instant::now() + GRACE;
        }
        !waits
    }

    fn is_running(&self, launch: &Launch) -> bool {
        (self.read_log)().is_ok_and(|(log, marks)| aftermath::is_running(&log, &marks, launch))
    }

    fn conclude(&self, hit: Hit<'a>) {
        let launch = hit.launch().clone();
        let Hit { sample: Sample { mut draft, expected, .. }, suspect, flag, found, .. } = hit;
        if let Ok((log, _)) = (self.read_log)() {
            if aftermath::was_refused(&log, launch.made.seq) {
                return;
            } else if flag == Flag::Overrun {
                aftermath::add_witnesses(&log, &mut draft.capsule.case);
            }
        }
        let is_installed = draft.is_installed(&launch);
        let capsule = self.narrowed(&draft.finish(), suspect, is_installed);
        self.state().overruns.extend((flag == Flag::Overrun).then(|| capsule.case.clone()));
        (self.supervisor.on_failure)(Ok(capsule), Unsaved::new());
        drop(expected);
        if flag == Flag::Hang {
            self.end_hang(&launch, self.supervisor.hang_limit.saturating_sub(found.elapsed()));
        }
    }

    /// Kills the process, if a launch that was shown to hang is still running after this long.
    fn end_hang(&self, launch: &Launch, patience: Duration) {
        let waited = self.changed.wait_timeout_while(self.state(), patience, |it| !it.has_ended);
        let is_alive = waited.is_ok_and(|(state, _)| !state.has_ended);
        if let Some(pid) = self.pid.filter(|_| is_alive && self.is_running(launch)) {
            _ = kill_process(pid, Signal::KILL);
        }
    }
}
