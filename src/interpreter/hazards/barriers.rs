//! Finds barriers that not all of their threads reach.
//!
//! A GPU counts a thread that has ended as arrived, and much correct code returns early. So a thread
//! that misses a barrier is a mistake only if it goes on to the shared memory that the others use
//! after it, or if it waits at another barrier instead.

use std::collections::{HashMap, HashSet};

use super::suspicion::{Point, identity};
use crate::code::Program;
use crate::finding::HazardKind;

const WARP: usize = 32;

/// With a thread that waits, and one that is elsewhere.
pub type Misuse<'p> = (HazardKind, Point<'p>, Option<Point<'p>>);

#[derive(Clone, Default)]
struct Course<'p> {
    waiting: Option<Point<'p>>,
    /// It waits at a barrier for a stated number of threads.
    is_counted: bool,
    /// Its last access to shared memory since it last passed a barrier.
    last_access: Option<Point<'p>>,
    has_used_shared: bool,
    has_ended: bool,
    /// It has been counted as arrived since it ended.
    is_gone: bool,
}

#[derive(Default)]
pub struct Barriers<'p> {
    threads: Vec<Course<'p>>,
    /// The barrier instructions that have let threads past.
    released: HashSet<usize>,
    /// By the access that threads went on to. It is a misuse once one that waited makes it too.
    skipped: HashMap<usize, Misuse<'p>>,
    /// Whole warps met at different barriers. Specialised warps do, and then keep the same count.
    split: Option<Misuse<'p>>,
    pub found: Vec<Misuse<'p>>,
    /// Whether a barrier has let threads past that were not all at it, other than idle ones.
    pub is_irregular: bool,
}

impl<'p> Barriers<'p> {
    pub fn start(&mut self, threads: usize) {
        let (found, is_irregular) = (std::mem::take(&mut self.found), self.is_irregular);
        *self = Self {
            threads: vec![Course::default(); threads],
            found,
            is_irregular,
            ..Self::default()
        };
    }

    pub fn waits(&mut self, point: Point<'p>, is_counted: bool) {
        let course = &mut self.threads[point.at.thread];
        (course.waiting, course.is_counted) = (Some(point), is_counted);
    }

    pub fn goes_on(&mut self, threads: &[usize]) {
        threads.iter().for_each(|&thread| self.threads[thread].waiting = None);
    }

    pub fn ends(&mut self, thread: usize) {
        self.threads[thread].has_ended = true;
    }

    pub fn uses_shared(&mut self, point: Point<'p>) {
        let course = &mut self.threads[point.at.thread];
        (course.last_access, course.has_used_shared) = (Some(point), true);
        if !self.skipped.is_empty() {
            self.found.extend(self.skipped.remove(&identity(point.at.inst)));
        }
    }

    /// `waiting` are let past a barrier of the block that has `members`. Gives the threads that have
    /// ended since the last one, which count as arrived.
    pub fn release(
        &mut self,
        program: &Program,
        waiting: &[usize],
        members: std::ops::Range<usize>,
        races: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let is_new = |&it: &usize| self.threads[it].has_ended && !self.threads[it].is_gone;
        let ended = Vec::from_iter(members.filter(is_new));
        let points = Vec::from_iter(waiting.iter().filter_map(|&it| self.threads[it].waiting));
        if let Some(&first) = points.first().filter(|it| !self.threads[it.at.thread].is_counted) {
            self.found.extend(self.split.take_if(|_| !ended.is_empty()));
            self.is_irregular |= ended.iter().any(|&it| self.threads[it].has_used_shared);
            self.note_split(program, &points);
            self.note_skipped(first, waiting.len(), &ended, races);
        }
        ended.iter().for_each(|&thread| self.threads[thread].is_gone = true);
        waiting.iter().for_each(|&thread| self.threads[thread].last_access = None);
        ended
    }

    fn note_split(&mut self, program: &Program, points: &[Point<'p>]) {
        let differ = |a: &Point, b: &Point| !std::ptr::eq(a.at.inst, b.at.inst);
        let misuse = |one: Point<'p>, other| {
            let waiting = points.iter().filter(|it| !differ(it, &one)).count() as u32;
            let elsewhere = points.len() as u32 - waiting;
            (HazardKind::SplitBarrier { waiting, elsewhere }, one, Some(other))
        };
        let mut changes = points.windows(2).filter(|it| differ(&it[0], &it[1]));
        let Some(first) = changes.clone().next() else { return };
        self.is_irregular = true;
        self.split.get_or_insert(misuse(first[0], first[1]));
        let needs_whole_warp = |it: &Point| {
            let mut all = program.instructions_at(it.at.inst.loc);
            !program.is_lifted() && all.any(|it| it.opcode() == "bar" || it.has("aligned"))
        };
        let in_warp = changes.find(|it| {
            it[0].at.thread / WARP == it[1].at.thread / WARP && needs_whole_warp(&it[0])
        });
        self.found.extend(in_warp.map(|it| misuse(it[0], it[1])));
    }

    /// In a loop, code after a barrier also comes before it. There only a race tells.
    fn note_skipped(
        &mut self,
        barrier: Point<'p>,
        waiting: usize,
        ended: &[usize],
        races: impl Fn(usize) -> bool,
    ) {
        let is_first = self.released.insert(identity(barrier.at.inst));
        let kind = HazardKind::SkippedBarrier { waiting: waiting as u32, left: ended.len() as u32 };
        for access in ended.iter().filter_map(|&it| self.threads[it].last_access) {
            let is_after =
                std::ptr::eq(access.at.routine, barrier.at.routine) && access.at.pc > barrier.at.pc;
            if is_after && (is_first || races(access.at.thread)) {
                let misuse = || (kind.clone(), barrier, Some(access));
                self.skipped.entry(identity(access.at.inst)).or_insert_with(misuse);
            }
        }
    }

    pub fn deadlocked(&mut self) {
        let all = || self.threads.iter().filter(|it| !it.has_ended).filter_map(|it| it.waiting);
        let Some(first) = all().next() else { return };
        let others = || all().filter(|it| !std::ptr::eq(it.at.inst, first.at.inst));
        let elsewhere = others().count() as u32;
        let kind = HazardKind::Deadlock { waiting: all().count() as u32 - elsewhere, elsewhere };
        let misuse = (kind, first, others().next());
        self.found.push(misuse);
    }
}
