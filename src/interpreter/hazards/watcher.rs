//! The tracker of a search: it follows undefined values, and feeds the checks of order.

mod memory;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::rc::Rc;

use super::barriers::Barriers;
use super::order::Order;
use super::races::Races;
use super::suspicion::{Point, Suspicion, identity};
use super::taint::{Base, Byte, Taint};
use super::{Search, Searched};
use crate::code::CodeLoc;
use crate::code::ptx::{Access, FailedCheck, Space};
use crate::cuda::{CuResult, Dim3};
use crate::finding::{Among, Atom, HazardKind, Sink, Spot, ThreadFault};
use crate::interpreter::ir::{DecodedKernel, Dst, Effect, Meaning, Op, Symbol, WarpKind, mask};
use crate::interpreter::tracker::{At, Call, Gate, Halt, Touch, Tracker, Value};
use crate::interpreter::{Launch, Stop};

const WARP: usize = 32;
const MOST_SUSPICIONS: usize = 64;

/// Where undefined bits come from.
#[derive(Clone, Copy)]
enum Source<'p> {
    Unwritten(Point<'p>, Access),
    AbsentLane(Point<'p>, usize),
    /// A read beyond a shared or local array. Compilers make some whose value is never used.
    Overrun(FailedCheck),
}

#[derive(PartialEq)]
struct Variable {
    name: Rc<str>,
    space: Space,
    start: u64,
    size: u64,
}

pub struct Watcher<'p> {
    launch: &'p Launch<'p>,
    search: &'p Search,
    threads: usize,
    /// Tensor cores compute on a tile's unused rows too, and which results those reach is not followed.
    has_products: bool,
    /// The GPU sets these bytes of shared memory up before the kernel starts.
    reserved_shared: u64,
    /// For each thread, how many calls are open and where the outermost was made.
    calls: Vec<(u32, Option<CodeLoc>)>,
    variables: Vec<Variable>,
    sources: Vec<Source<'p>>,
    /// The instructions whose undefined values have been seen to matter.
    blamed: HashSet<usize>,
    /// The words of global memory to which unknown values have been stored.
    unknown_words: HashSet<u64>,
    suspicions: Vec<Suspicion>,
    overrun: Option<FailedCheck>,
    /// The overrun's address owes nothing to memory, and so nothing to any other mistake.
    is_plain_overrun: bool,
    is_indirect: bool,
    signals: bool,
    races: Races<'p>,
    pub barriers: Barriers<'p>,
    pub order: Order,
    /// Of the current run.
    pub steps: u64,
    /// The thread that was running when the budget ran out.
    pub overran_budget: Option<usize>,
}

fn doubt(at: At, what: &str) -> Halt {
    Halt::unsupported(format!("{} {what}", at.inst.loc))
}

impl<'p> Watcher<'p> {
    pub fn new(launch: &'p Launch<'p>, kernel: &DecodedKernel, search: &'p Search) -> Self {
        let mut code = kernel.routines.iter().flatten().flat_map(|routine| &routine.code);
        let block_size = launch.shape.block.count();
        Self {
            launch,
            search,
            threads: (block_size * kernel.together.count()) as usize,
            has_products: code
                .any(|it| matches!(it.op, Op::Warp { kind: WarpKind::Product(_), .. })),
            reserved_shared: kernel.reserved_shared,
            calls: Vec::new(),
            variables: Vec::new(),
            sources: Vec::new(),
            blamed: HashSet::new(),
            unknown_words: HashSet::new(),
            suspicions: Vec::new(),
            overrun: None,
            is_plain_overrun: false,
            is_indirect: false,
            signals: false,
            races: Races::new(block_size as u32),
            barriers: Barriers::default(),
            order: Order::default(),
            steps: 0,
            overran_budget: None,
        }
    }

    /// Comes before each run.
    pub fn start(&mut self) {
        (self.calls, self.steps) = (vec![(0, None); self.threads], 0);
        self.order.start(self.threads);
        self.barriers.start(self.threads);
        self.races.forget_shared_memory();
    }

    pub fn conclude(mut self, searched: Searched) -> Searched {
        for (kind, waiting, other) in std::mem::take(&mut self.barriers.found) {
            self.suspect(kind, waiting, other);
        }
        // Machine code keeps no trace of `__syncwarp` or of `volatile` in shared memory.
        let is_lifted = self.launch.program.is_lifted();
        // An unrolled loop has a race for each of its copies, and the widest says what is missing.
        let mut races = Vec::from_iter(self.races.found());
        races.sort_by_key(|it| (it.second.access.space != Space::Shared, Reverse(it.among)));
        for race in races {
            let (first, second, among) = (race.first, race.second, race.among);
            let may_be_flag = second.access.space == Space::Shared && self.order.is_fenced;
            if is_lifted && (among == Among::Warp && !race.survives_lockstep() || may_be_flag) {
                continue;
            }
            let kind = HazardKind::Race {
                spot: self.spot(second.access),
                first: first.access.kind,
                second: second.access.kind,
                among,
                is_update: race.is_update(),
            };
            self.suspicions.push(Suspicion::new(
                self.launch,
                kind,
                first.point,
                Some(second.point),
            ));
        }
        // A read that is too early finds its memory unwritten, and that is the race's doing.
        let is_race = |it: &&Suspicion| matches!(it.hazard.kind, HazardKind::Race { .. });
        let racing = self.suspicions.iter().filter(is_race).flat_map(|it| it.positions.clone());
        let racing = Vec::from_iter(racing);
        let is_too_early = |it: &Suspicion| {
            matches!(it.hazard.kind, HazardKind::Unwritten { .. })
                && racing.contains(&it.positions[0])
        };
        self.suspicions.retain(|it| !self.is_plain_overrun && !is_too_early(it));
        self.suspicions.sort_by_key(Suspicion::stage);
        let signals = self.signals || self.order.is_fenced;
        Searched {
            footprint: if signals { Vec::new() } else { self.races.footprint() },
            suspicions: self.suspicions,
            overrun: self.overrun,
            is_indirect: self.is_indirect,
            ..searched
        }
    }

    fn point(&self, at: At<'p>) -> Point<'p> {
        Point { at, call: self.calls[at.thread].1 }
    }

    fn spot(&self, Access { space, address, size, .. }: Access) -> Spot {
        let holds = |it: &&Variable| it.space == space && address.wrapping_sub(it.start) < it.size;
        let array = self.variables.iter().find(holds).filter(|_| space == Space::Shared);
        let address = address - array.map_or(0, |it| it.start);
        Spot { space, address, size, variable: array.map(|it| it.name.to_string()) }
    }

    fn suspect(&mut self, kind: HazardKind, at: Point, other: Option<Point>) {
        if self.search.is_thorough && self.suspicions.len() < MOST_SUSPICIONS {
            self.suspicions.push(Suspicion::new(self.launch, kind, at, other));
        }
    }

    pub fn suspect_here(&mut self, kind: HazardKind, at: At<'p>) {
        self.suspect(kind, self.point(at), None);
    }

    /// The taint of a value whose `undefined` bits come from a new source.
    fn undefined(&mut self, undefined: u64, source: Source<'p>) -> Taint {
        self.sources.push(source);
        Taint {
            undefined,
            source: self.sources.len() as u32 - 1,
            is_data: true,
            ..Taint::default()
        }
    }

    /// A value has come to matter.
    fn sink(&mut self, at: At<'p>, taint: Taint, sink: Sink) {
        if taint.undefined == 0 {
            return;
        }
        match self.sources[taint.source as usize] {
            Source::Overrun(failed) => {
                self.is_plain_overrun |= self.overrun.is_none();
                self.overrun.get_or_insert(failed);
            }
            Source::Unwritten(read, access) if self.blamed.insert(identity(read.at.inst)) => {
                let kind = HazardKind::Unwritten { spot: self.spot(access), sink };
                self.suspect(kind, read, Some(self.point(at)));
            }
            Source::AbsentLane(shuffle, lane) if self.blamed.insert(identity(shuffle.at.inst)) => {
                let kind = HazardKind::AbsentLane { lane: lane as u32, sink };
                self.suspect(kind, shuffle, Some(self.point(at)));
            }
            _ => {}
        }
    }
}

impl<'p> Tracker<'p> for Watcher<'p> {
    type Origin = Taint;
    type Byte = Byte;
    const EXAMINES: bool = true;
    const WATCHES: bool = true;

    fn split(value: &Value<Taint>, into: &mut [Byte]) {
        for (byte, shift) in into.iter_mut().zip((0..64).step_by(8)) {
            let taint = Taint { undefined: value.origin.undefined >> shift & 0xff, ..value.origin };
            *byte = Byte { bits: (value.bits >> shift) as u8, taint, is_written: true };
        }
    }

    fn join(&mut self, _: At<'p>, bytes: &[Byte], _: Dst) -> Value<Taint> {
        let mut value = Value::<Taint>::default();
        for (byte, shift) in bytes.iter().zip((0..64).step_by(8)) {
            value.bits |= u64::from(byte.bits) << shift;
            let own = Taint { undefined: byte.taint.undefined << shift, ..byte.taint };
            value.origin = value.origin.with(own);
            value.origin.unwritten |= u8::from(!byte.is_written) << (shift / 8);
        }
        value
    }

    fn refused(
        &mut self,
        at: At<'p>,
        access: Access,
        address: &Value<Taint>,
        _: CuResult,
    ) -> Result<Taint, Halt> {
        self.strayed(at, access, address.origin)
    }

    fn unsupported(&mut self, at: At<'p>, what: &str) -> Result<Taint, Halt> {
        match at.inst.op {
            Op::Unsupported { effect: Effect::Results, .. } => Ok(Taint::UNKNOWN),
            Op::Unsupported { .. } | Op::Mbarrier { .. } | Op::Call { .. } => Err(doubt(at, what)),
            _ => Ok(Taint::UNKNOWN),
        }
    }

    fn failed(&mut self, at: At<'p>, _: Dim3, _: ThreadFault) -> Halt {
        doubt(at, "fails an assertion")
    }

    fn called(&mut self, at: At<'p>, call: Call<'p>) -> Result<(), Halt> {
        if call.overflows {
            return Err(Halt::Launch(Stop::Fault(CuResult::ILLEGAL_ADDRESS)));
        }
        let (depth, outermost) = &mut self.calls[at.thread];
        *depth += 1;
        outermost.get_or_insert(at.inst.loc);
        Ok(())
    }

    fn returned(&mut self, at: At<'p>) {
        let (depth, outermost) = &mut self.calls[at.thread];
        *depth -= 1;
        outermost.take_if(|_| *depth == 0);
    }

    fn is_silent(&self) -> bool {
        true
    }

    fn symbol(&mut self, symbol: &Symbol, bits: u64) -> Taint {
        let (space, size) = (symbol.space, symbol.size);
        let is_array = matches!(space, Space::Shared | Space::Local | Space::Const | Space::Global);
        let is_sized = !symbol.dynamic && size > 0 && &*symbol.name != Atom::MALLOC;
        if !self.search.is_thorough || !is_array || !is_sized {
            return Taint::default();
        }
        let start = bits.wrapping_add_signed(symbol.addend.wrapping_neg());
        let is_it = |it: &Variable| (it.space, it.start, it.size) == (space, start, size);
        let number = self.variables.iter().position(is_it).unwrap_or_else(|| {
            self.variables.push(Variable { name: symbol.name.clone(), space, start, size });
            self.variables.len() - 1
        });
        Taint {
            base: u16::try_from(number).map_or(Base::Mixed, Base::Variable),
            ..Taint::default()
        }
    }

    fn computed(&mut self, at: At<'p>, meaning: Meaning, args: &[Value<Taint>], _: u64) -> Taint {
        Taint::of_result(at.inst, meaning, args)
    }

    fn mixed(inputs: impl Iterator<Item = Taint>) -> Taint {
        let all = inputs.fold(Taint::default(), Taint::with);
        let is_used = all.undefined != 0;
        Taint { undefined: if is_used { u64::MAX } else { 0 }, is_used, base: Base::None, ..all }
    }

    fn is_unknown(origin: &Taint) -> bool {
        origin.is_unknown
    }

    fn decided(&mut self, at: At<'p>, origin: &Taint) -> Result<(), Halt> {
        if origin.is_unknown {
            return Err(doubt(at, "depends on a value that is not known"));
        }
        // A computation under a predicate only selects.
        if !matches!(at.inst.op, Op::Compute(..)) {
            self.sink(at, *origin, Sink::Branch);
        }
        Ok(())
    }

    fn accessing(
        &mut self,
        at: At<'p>,
        access: Access,
        address: &Value<Taint>,
    ) -> Result<Option<Taint>, Halt> {
        self.check_address(at, access, address.origin)
    }

    fn loaded(&mut self, at: At<'p>, touch: Touch, values: &mut [Value<Taint>]) {
        self.load(at, touch, values);
    }

    fn storing(&mut self, at: At<'p>, touch: Touch, values: &[Value<Taint>]) {
        self.store(at, touch, values);
    }

    fn waits(&mut self, at: At<'p>, offered: &[Value<Taint>]) {
        let is_counted = matches!(at.inst.op, Op::Barrier(_)) && offered[1].bits != 0;
        self.barriers.waits(self.point(at), is_counted);
        let lane = at.thread % self.launch.shape.block.count() as usize % WARP;
        if let (Op::Warp { unmasked: false, .. }, Some(named)) = (&at.inst.op, offered.last())
            && named.bits >> lane & 1 == 0
            && !self.launch.program.is_lifted()
            && self.blamed.insert(identity(at.inst))
        {
            self.suspect_here(HazardKind::OutsideMask { mask: named.bits as u32 }, at);
        }
    }

    fn met(&mut self, gate: Gate, arrivals: &[usize], departures: &[usize]) {
        if !self.search.is_thorough {
            return;
        }
        if let Gate::Barrier(block, _) = gate
            && !departures.is_empty()
        {
            let size = self.launch.shape.block.count() as usize;
            let races = |thread| self.races.involves(self.order.now(thread));
            let members = block * size..(block + 1) * size;
            let ended = self.barriers.release(self.launch.program, departures, members, races);
            self.order.meet(gate, &ended, &[]);
        }
        self.barriers.goes_on(arrivals);
        self.order.meet(gate, arrivals, departures);
    }

    fn fenced(&mut self, at: At<'p>) {
        self.order.fence(at.thread, at.inst.is_for_block);
    }

    fn allocated(&mut self, block: std::ops::Range<u64>) {
        self.races.renew(block);
    }

    fn absent(&mut self, at: At<'p>, lane: usize) -> Taint {
        // Machine code has no masks, so which lanes a shuffle has is only the interpreter's guess.
        if !self.search.is_thorough || self.launch.program.is_lifted() {
            return Taint::UNKNOWN;
        }
        let taint = self.undefined(mask(at.inst.ty.bits), Source::AbsentLane(self.point(at), lane));
        Taint { is_used: true, ..taint }
    }

    fn deadlocked(&mut self) {
        // A thread that was ended at a bad access may be the one that is waited for.
        if self.overrun.is_none() && !self.launch.program.is_lifted() {
            self.barriers.deadlocked();
        }
    }

    fn ran(&mut self, thread: usize, steps: u32, ended: bool) -> Result<(), Halt> {
        if ended {
            self.barriers.ends(thread);
        }
        self.steps += u64::from(steps);
        if self.is_plain_overrun {
            return Err(Halt::Satisfied);
        } else if self.steps <= self.search.budget {
            return Ok(());
        }
        self.overran_budget = Some(thread);
        Err(Halt::unsupported(format!("a block runs over {} instructions", self.search.budget)))
    }
}
