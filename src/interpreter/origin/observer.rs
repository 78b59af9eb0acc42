//! Watches for the moment to be explained, and writes the explanation.
//!
//! Once that has come, the thread runs on for a while, to show how far its loop or its recursion
//! would have gone.

use std::collections::BTreeMap;

use super::access::{address_of, element_of, unknown};
use super::loop_range::Loop;
use super::poly::{Kind, Leaf, Poly};
use super::sweep::{self, Sweep};
use super::target::{Target, Unexplained};
use super::value::{Comparison, Origin, Value};
use crate::code::CodeLoc;
use crate::code::ptx::{Access, FailedCheck, Space};
use crate::finding::{
    Condition, CopyFlaw, Explanation, Formula, Relation, SurfaceAccess, TensorCopy, ThreadFault,
    Window,
};
use crate::interpreter::ir::{DecodedKernel, Op, Scope};
use crate::interpreter::tracker::{At, Call, Halt};
use crate::interpreter::{Launch, Memory, layout};

/// How many instructions the block may run after the moment has come.
const RUN_ON: u64 = 1_000_000;

/// How far a stack that has overflowed is followed, in calls and in bytes.
const DEEPEST: (u32, u64) = (1 << 16, 4 << 20);

/// As many as the bounds check allows one thread.
const MOST_FAILURES: u32 = 256;

/// The most calls whose lines are given.
const MOST_CALLERS: usize = 32;

pub struct Observer<'p> {
    launch: &'p Launch<'p>,
    shared_size: u64,
    /// The blocks in a cluster, if the kernel can reach their shared memory.
    cluster: Option<u64>,
    target: Target,
    /// The one thread that matters, once that is known.
    watched: Option<usize>,
    histories: Vec<History>,
    budget: u64,
    steps_left: u64,
    /// Why a thread that matters could not be followed everywhere.
    doubt: Option<String>,
    found: Option<Found>,
}

/// What one thread has done.
#[derive(Default)]
struct History {
    /// By the instruction that compared.
    conditions: BTreeMap<CodeLoc, Comparison>,
    /// Its latest predicated access, and the comparisons behind that predicate.
    mask: (Option<CodeLoc>, Vec<Comparison>),
    /// The calls that are open.
    calls: Vec<CodeLoc>,
    /// By instruction and space.
    sweeps: BTreeMap<(CodeLoc, u8), Sweep>,
    failures: u32,
}

struct Found {
    explanation: Explanation,
    /// For an access.
    address: Poly,
    /// The access as it was made, where the explanation is of the narrower element that it was for.
    word: Option<ThreadFault>,
    /// The highest value seen of the main count in the address.
    furthest: Option<(Loop, i64)>,
    /// Whether the thread was followed to the end of its loop.
    complete: bool,
    /// Whether its rounds cannot be counted, as after a branch that could not be followed.
    lost: bool,
}

impl Found {
    /// The loop of the main count, if that is around the access's own loop.
    fn outer(&self, own: &Sweep) -> Option<Loop> {
        self.furthest.map(|(counted, _)| counted).filter(|&counted| own.is_inside(counted))
    }
}

impl<'p> Observer<'p> {
    pub fn new(
        launch: &'p Launch<'p>,
        kernel: &DecodedKernel,
        target: Target,
        watched: Option<usize>,
        budget: u64,
    ) -> Self {
        Self {
            launch,
            shared_size: kernel.shared_size,
            cluster: (kernel.scope >= Scope::Cluster).then(|| kernel.cluster.count()),
            target,
            watched,
            histories: (0..launch.shape.block.count() * kernel.together.count())
                .map(|_| History::default())
                .collect(),
            budget,
            steps_left: budget,
            doubt: None,
            found: None,
        }
    }

    pub fn watches(&self, thread: usize) -> bool {
        self.watched.is_none_or(|watched| watched == thread)
    }

    /// Whether a fault here is the one wanted, given that `matches` says so of a failed check.
    fn wants(&self, at: At, matches: impl Fn(&FailedCheck) -> bool) -> bool {
        let fits = match &self.target {
            Target::FailedCheck(failed) => failed.at == at.inst.loc && matches(failed),
            Target::FirstIn(_) => true,
            Target::Nothing(_) => false,
        };
        fits && self.found.is_none() && self.watches(at.thread)
    }

    pub fn doubt(&mut self, at: At, what: &str, reason: &str) {
        let on_target =
            matches!(self.target, Target::FailedCheck(failed) if failed.at == at.inst.loc);
        if self.watches(at.thread) && (self.doubt.is_none() || on_target) {
            self.doubt = Some(format!("{what} at {} is not known: {reason}", at.inst.loc));
        }
    }

    pub fn decided(&mut self, at: At, origin: &Origin) -> Result<(), Halt> {
        let watched = self.watches(at.thread);
        match origin {
            Origin::Unknown(reason) => {
                self.doubt(at, "the way on", reason);
                self.found.iter_mut().for_each(|found| found.lost |= watched);
                return Err(Halt::Thread);
            }
            Origin::Truth(comparisons) if watched && self.found.is_none() => {
                let history = &mut self.histories[at.thread];
                match at.inst.op {
                    Op::Compute(..)
                    | Op::Barrier(_)
                    | Op::ClusterBarrier { .. }
                    | Op::Warp { .. }
                    | Op::Measure(_)
                    | Op::Unsupported { .. } => {}
                    Op::Load { .. }
                    | Op::Store { .. }
                    | Op::Atomic { .. }
                    | Op::Copy { .. }
                    | Op::Bulk(_)
                    | Op::Tensor(_)
                    | Op::Fetch
                    | Op::Surface(_)
                    | Op::Fragment { .. }
                    | Op::Mbarrier { .. }
                    | Op::Probe { .. } => {
                        history.mask = (Some(at.inst.loc), comparisons.to_vec());
                        // Machine code puts a short `if` under a predicate where PTX has a branch.
                        if self.launch.program.ptx().is_lifted() {
                            let held = comparisons.iter().rev().map(|c| (c.loc, c.clone()));
                            history.conditions.extend(held);
                        }
                    }
                    _ => history
                        .conditions
                        .extend(comparisons.iter().rev().map(|c| (c.loc, c.clone()))),
                }
            }
            // Of a test in floating point, all that is kept is the value that went into it.
            Origin::Computed(load) if watched && self.found.is_none() => {
                let (left, loc) = (Leaf::clone(load).into(), at.inst.loc);
                let conditions = &mut self.histories[at.thread].conditions;
                let time = conditions.values().map(|held| held.time).max().unwrap_or(0);
                let right = load.value.into();
                conditions
                    .insert(loc, Comparison { left, relation: Relation::Equal, right, loc, time });
            }
            _ => {}
        }
        Ok(())
    }

    pub fn accessing(
        &mut self,
        at: At,
        access: Access,
        base: &Value,
        within: Option<Loop>,
    ) -> Result<Option<Origin>, Halt> {
        let (meant, address) =
            element_of(access, base).unwrap_or_else(|| (access, address_of(access, base)));
        self.sweep(at, meant, &address, within)?;
        let matches = |failed: &FailedCheck| match failed.access {
            Some(wanted) if wanted.space == Space::Shared => {
                let overruns = |window: Window| {
                    access.address.wrapping_sub(window.start).saturating_add(access.size.into())
                        > window.size
                };
                access.space == Space::Shared && address.window(Space::Shared).is_some_and(overruns)
            }
            Some(wanted) => wanted.address == access.address && wanted.kind == access.kind,
            None => false,
        };
        let is_target = matches!(self.target, Target::FailedCheck(_)) && self.wants(at, matches);
        Ok(is_target.then(|| self.refused(at, access, base)))
    }

    fn sweep(
        &mut self,
        at: At,
        access: Access,
        address: &Poly,
        within: Option<Loop>,
    ) -> Result<(), Halt> {
        let loc = at.inst.loc;
        let sweeps = &mut self.histories[at.thread].sweeps;
        let known = sweeps.get_mut(&(loc, access.space as u8));
        let Some(found) = &mut self.found else {
            match known.filter(|sweep| sweep.continues(address)) {
                Some(sweep) => sweep.extend(address.clone()),
                None => {
                    _ = sweeps.insert(
                        (loc, access.space as u8),
                        Sweep::new(access, loc, within, address.clone()),
                    )
                }
            }
            return Ok(());
        };
        let is_own = loc == found.explanation.at;
        if let (true, Some((counted, furthest))) = (is_own, &mut found.furthest) {
            *furthest = sweep::count_of(*counted, address).unwrap_or(0).max(*furthest);
        }
        match known {
            Some(sweep) if sweep.continues(address) => sweep.extend(address.clone()),
            Some(sweep) if is_own && sweep.has_moved() && found.outer(sweep).is_none() => {
                found.complete = true;
                return Err(Halt::Satisfied);
            }
            Some(_) => {}
            None => {
                _ = sweeps.insert(
                    (loc, access.space as u8),
                    Sweep::new(access, loc, within, address.clone()),
                )
            }
        }
        Ok(())
    }

    /// Ends a thread that keeps making bad accesses before the moment comes, as the checked kernel does.
    pub fn count_failure(&mut self, at: At) -> Result<(), Halt> {
        let failures = &mut self.histories[at.thread].failures;
        *failures += 1;
        if *failures > MOST_FAILURES && self.found.is_none() { Err(Halt::Thread) } else { Ok(()) }
    }

    /// Gives the origin of what the access fails to load.
    pub fn refused(&mut self, at: At, access: Access, base: &Value) -> Origin {
        let matches = |failed: &FailedCheck| {
            failed.access.is_some_and(|wanted| {
                wanted.address == access.address
                    || [wanted.space, access.space] == [Space::Shared; 2]
            })
        };
        if self.wants(at, matches) {
            let address = address_of(access, base);
            let within = match access.space {
                Space::Shared => self.shared_window(access.address, &address),
                Space::Local => address.window(Space::Local),
                _ => None,
            };
            let fault = |access, address: &Poly| ThreadFault::Access {
                access,
                address: address.formula(),
                within: within.clone(),
                iterations: None,
            };
            let element = element_of(access, base);
            let word = element.is_some().then(|| fault(access, &address));
            let (access, address) = element.unwrap_or((access, address));
            let found = self.find(at, fault(access, &address));
            found.word = word;
            found.explanation.steps = base.trail().steps();
            // The two ends of a row would read as two rounds of a loop.
            found.lost = matches!(at.inst.op, Op::Probe { .. });
            (found.furthest, found.address) = (sweep::main_counter(&address), address);
        }
        // Until then, other threads get the 0 that they got from the checked kernel.
        if self.found.is_none() { Origin::Opaque } else { unknown(at, "reads out of bounds") }
    }

    /// What a shared address was meant to be in. `None` if its block is not in the cluster.
    fn shared_window(&self, address: u64, formula: &Poly) -> Option<Window> {
        let whole = Window { variable: None, start: 0, size: self.shared_size };
        let mapped = formula.leaves().find_map(|leaf| match &leaf.kind {
            Kind::Op { name: "mapa", operands } => operands.first(),
            _ => None,
        });
        let window = mapped.unwrap_or(formula).window(Space::Shared).unwrap_or(whole);
        let (Some(blocks), Some((rank, _))) = (self.cluster, layout::block_of(address)) else {
            return Some(window);
        };
        (rank < blocks).then(|| Window { start: layout::in_block(window.start, rank), ..window })
    }

    pub fn failed(&mut self, at: At, fault: ThreadFault) -> Halt {
        if !self.wants(at, |failed| failed.access.is_none()) {
            return Halt::Thread;
        }
        self.find(at, fault);
        Halt::Satisfied
    }

    /// Any other thread goes on, as it did in the checked kernel.
    pub fn miscopied(
        &mut self,
        at: At,
        flaw: CopyFlaw,
        copy: impl FnOnce() -> TensorCopy,
    ) -> Result<(), Halt> {
        // The checks look for no other flaw.
        let matches = |failed: &FailedCheck| {
            matches!(
                flaw,
                CopyFlaw::InnerCoordinate | CopyFlaw::NegativeCoordinate | CopyFlaw::Outside { .. }
            ) && failed.access.is_some()
        };
        if !self.wants(at, matches) {
            return Ok(());
        }
        self.find(at, ThreadFault::TensorCopy(Box::new(copy())));
        Err(Halt::Satisfied)
    }

    /// No check looks at a surface, so this is never the failed one.
    pub fn missed_surface(
        &mut self,
        at: At,
        access: impl FnOnce() -> SurfaceAccess<Formula>,
    ) -> Result<(), Halt> {
        if !self.wants(at, |_| false) {
            return Ok(());
        }
        self.find(at, ThreadFault::Surface(Box::new(access())));
        Err(Halt::Satisfied)
    }

    pub fn called(&mut self, at: At, call: Call) -> Result<(), Halt> {
        let Call { callee, depth, stack, overflows } = call;
        if overflows && self.wants(at, |_| false) {
            self.find(
                at,
                ThreadFault::StackOverflow { function: callee.name.clone(), depth, deepest: stack },
            );
        }
        let watched = self.watches(at.thread);
        if let Some(ThreadFault::StackOverflow { depth: calls, deepest, .. }) =
            self.found.as_mut().map(|found| &mut found.explanation.fault).filter(|_| watched)
            && stack > *deepest
        {
            (*calls, *deepest) = (depth, stack);
        }
        if depth >= DEEPEST.0 || stack >= DEEPEST.1 || overflows && !watched {
            self.doubt(at, "the way on", "the stack overflows");
            self.found.iter_mut().for_each(|found| found.lost |= watched);
            return Err(Halt::Thread);
        }
        self.histories[at.thread].calls.push(at.inst.loc);
        Ok(())
    }

    pub fn returned(&mut self, at: At) {
        self.histories[at.thread].calls.pop();
    }

    pub fn ran(&mut self, thread: usize, steps: u32, ended: bool) -> Result<(), Halt> {
        if ended && self.watched == Some(thread) {
            self.found.iter_mut().for_each(|found| found.complete = !found.lost);
            return Err(Halt::Satisfied);
        }
        if ended {
            self.histories[thread] = History::default();
        }
        self.steps_left = self.steps_left.checked_sub(steps.into()).ok_or_else(|| {
            Halt::unsupported(format!("the block runs more than {} instructions", self.budget))
        })?;
        Ok(())
    }

    fn find(&mut self, at: At, fault: ThreadFault) -> &mut Found {
        let history = &mut self.histories[at.thread];
        let loc = at.inst.loc;
        if history.mask.0 == Some(loc) {
            history.conditions.extend(history.mask.1.drain(..).rev().map(|c| (c.loc, c)));
        }
        let mut comparisons: Vec<_> = history.conditions.values().collect();
        comparisons.sort_by_key(|comparison| comparison.time);
        let condition = |held: &Comparison| Condition {
            left: held.left.formula(),
            relation: held.relation,
            right: held.right.formula(),
            at: held.loc,
        };
        // Recursion makes the same call over and over.
        let mut locs: Vec<_> = history.calls.iter().copied().chain([loc]).rev().collect();
        locs.dedup();
        let locs = locs.into_iter().take(1 + MOST_CALLERS);
        let explanation = Explanation {
            block: at.block,
            thread: self
                .launch
                .shape
                .block
                .position(at.thread as u64 % self.launch.shape.block.count()),
            at: loc,
            source: locs.flat_map(|loc| self.launch.program.source(loc)).collect(),
            fault,
            conditions: comparisons.into_iter().map(condition).collect(),
            steps: Vec::new(),
            failed_test: None,
        };
        (self.watched, self.steps_left) = (Some(at.thread), RUN_ON);
        let (address, word, furthest, complete, lost) = Default::default();
        self.found.insert(Found { explanation, address, word, furthest, complete, lost })
    }

    /// `trouble` is why the block stopped early, if it did.
    pub fn conclude(
        self,
        trouble: Option<String>,
        memory: &dyn Memory,
    ) -> Result<Explanation, Unexplained> {
        let (Some(mut found), Some(thread)) = (self.found, self.watched) else {
            return Err(self
                .doubt
                .or(trouble)
                .map_or(Unexplained::NotReached, Unexplained::Unknown));
        };
        // Where the element is in its buffer, only the rest of its word is at fault.
        if let (Some(fault), ThreadFault::Access { access, .. }) =
            (found.word.take(), &found.explanation.fault)
            && memory.extent(access.address).is_some_and(|it| it.contains(&access.address))
        {
            return Ok(Explanation { fault, ..found.explanation });
        }
        let loc = found.explanation.at;
        let sweeps = &self.histories[thread].sweeps;
        if let ThreadFault::Access { access, .. } = found.explanation.fault
            && let Some(own) = sweeps.get(&(loc, access.space as u8))
        {
            let source = self.launch.program.source(loc);
            let is_sibling = |other: &&Sweep| {
                let Access { kind, space, size, .. } = other.access;
                (kind, space, size) == (access.kind, access.space, access.size)
                    && other.loc != loc
                    && self.launch.program.source(other.loc) == source
            };
            let siblings: Vec<_> = sweeps.values().filter(is_sibling).collect();
            let (looped, total) = match found.outer(own) {
                Some(outer) => {
                    let is_inner =
                        |leaf: &Leaf| leaf.iterates().is_some_and(|other| other != outer);
                    (found.address.evaluating(is_inner), None)
                }
                None => sweep::as_loop(&found.address, own, &siblings)
                    .map_or((found.address, None), |(looped, total)| (looped, Some(total))),
            };
            let total = total.or(found.furthest.map(|(_, count)| count as u64 + 1));
            if let ThreadFault::Access { address, iterations, .. } = &mut found.explanation.fault {
                (*address, *iterations) =
                    (looped.formula(), total.filter(|_| found.complete && !found.lost));
            }
        }
        Ok(found.explanation)
    }
}
