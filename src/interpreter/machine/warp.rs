//! Shuffles, votes and the other instructions that a warp's lanes run together.

use super::state::{Machine, State, Thread, WARP};
use crate::interpreter::ir::{Op, WarpKind};
use crate::interpreter::tracker::{Gate, Halt, Tracker, Value};

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    /// Completes each instruction for which all the lanes that take part have arrived.
    pub(super) fn release_warp(&mut self, lanes: &mut [Thread<'p, T>]) -> Result<(), Halt> {
        // Those furthest behind go first, so that they may catch up with lanes that wait with no mask.
        let mut waiting: Vec<_> =
            (0..lanes.len()).filter(|&lane| lanes[lane].state == State::AtWarp).collect();
        waiting.sort_by_key(|&lane| lanes[lane].frame.pc);
        for lane in waiting {
            let Some((kind, group)) = ready_group(lanes, lane) else { continue };
            if T::WATCHES && kind != WarpKind::ActiveMask {
                let all = Vec::from_iter(group.iter().map(|&lane| lanes[lane].index));
                self.tracker.met(Gate::Warp, &all, &all);
            }
            if let WarpKind::Matrices { transposed } = kind {
                self.move_matrices(lanes, &group, transposed)?;
                group.iter().for_each(|&lane| lanes[lane].state = State::Ready);
                continue;
            }
            if let WarpKind::Product(product) = kind {
                self.multiply(lanes, &group, product)?;
                continue;
            }
            let results: Vec<_> =
                group.iter().map(|&lane| result(kind, lanes, &group, lane)).collect();
            for (&lane, (value, flag)) in group.iter().zip(results) {
                let thread = &mut lanes[lane];
                let at = self.at(thread, thread.frame.pc - 1);
                let value = value.unwrap_or_else(|source| Value {
                    bits: 0,
                    origin: self.tracker.absent(at, source),
                });
                thread.state = State::Ready;
                let results = [value, Value { bits: flag.into(), origin: Default::default() }];
                for (&dst, value) in thread.waiting_at().dsts.iter().zip(results) {
                    thread.set(dst, value.bits, value.origin);
                }
            }
        }
        Ok(())
    }
}

/// What a lane waits to do, and its mask if the instruction has one.
fn pending_operation<'p, T: Tracker<'p>>(lane: &Thread<'p, T>) -> Option<(WarpKind, Option<u32>)> {
    let inst = (lane.state == State::AtWarp).then(|| lane.waiting_at())?;
    let Op::Warp { kind, unmasked } = inst.op else { return None };
    if matches!(kind, WarpKind::Product(product) if product.is_warpgroup) {
        return None;
    }
    Some((kind, lane.offered.last().filter(|_| !unmasked).map(|mask| mask.bits as u32)))
}

/// The lanes that go on together with `lane`, if they can now.
fn ready_group<'p, T: Tracker<'p>>(
    lanes: &[Thread<'p, T>],
    lane: usize,
) -> Option<(WarpKind, Vec<usize>)> {
    let wanted @ (kind, mask) = pending_operation(&lanes[lane])?;
    let agrees = |other: &usize| pending_operation(&lanes[*other]) == Some(wanted);
    let Some(mask) = mask else {
        // Lanes are as converged as they can be: all that are going to get here have.
        let here =
            |other: &usize| std::ptr::eq(lanes[*other].waiting_at(), lanes[lane].waiting_at());
        let settled = lanes.iter().all(|other| other.state != State::Ready);
        return settled.then(|| (kind, (0..lanes.len()).filter(agrees).filter(here).collect()));
    };
    let named = |&other: &usize| other == lane || mask >> other & 1 == 1;
    let group = (0..lanes.len()).filter(named).filter(|&other| lanes[other].state != State::Ended);
    group.clone().all(|other| agrees(&other)).then(|| (kind, group.collect()))
}

/// A lane's result, or the absent lane that was to give it; and the predicate that some
/// instructions give with it.
type LaneResult<Origin> = (Result<Value<Origin>, usize>, bool);

fn result<'p, T: Tracker<'p>>(
    kind: WarpKind,
    lanes: &[Thread<'p, T>],
    group: &[usize],
    lane: usize,
) -> LaneResult<T::Origin> {
    let ty = lanes[lane].waiting_at().ty;
    let offer = |lane: usize| ty.extend(lanes[lane].offered[0].bits);
    let those = |test: &dyn Fn(usize) -> bool| {
        group.iter().filter(|&&other| test(other)).map(|other| 1 << other).sum::<u64>()
    };
    let everyone = || those(&|_| true);
    let ballot = || those(&|other| offer(other) & 1 == 1);
    let alike = || those(&|other| offer(other) == offer(lane));
    let (bits, flag) = match kind {
        WarpKind::Sync | WarpKind::Matrices { .. } | WarpKind::Product(_) => {
            return (Ok(Value::default()), false);
        }
        WarpKind::ShuffleUp
        | WarpKind::ShuffleDown
        | WarpKind::ShuffleXor
        | WarpKind::ShuffleIndex => {
            return shuffle(kind, lanes, group, lane);
        }
        WarpKind::Transpose => {
            let (row, column) = (lane / 4, lane % 4 * 2);
            let half = |column: usize| {
                let holder = Some(4 * column + row / 2).filter(|holder| group.contains(holder));
                holder.map_or(0, offer) >> (row % 2 * 16) & 0xffff
            };
            (half(column) | half(column + 1) << 16, false)
        }
        WarpKind::ActiveMask => (everyone(), false),
        WarpKind::Elect => (group[0] as u64, lane == group[0]),
        WarpKind::All => ((ballot() == everyone()).into(), false),
        WarpKind::Any => ((ballot() != 0).into(), false),
        WarpKind::Uniform => ((alike() == everyone()).into(), false),
        WarpKind::Ballot => (ballot(), false),
        WarpKind::MatchAny => (alike(), false),
        WarpKind::MatchAll if alike() == everyone() => (everyone(), true),
        WarpKind::MatchAll => (0, false),
        WarpKind::Reduce(how) => {
            let offers = group.iter().map(|&other| offer(other));
            (offers.reduce(|a, b| how.apply(ty, a, b)).unwrap_or(0), false)
        }
    };
    let inputs = group.iter().filter_map(|&other| lanes[other].offered.first());
    (Ok(Value { bits, origin: T::mixed(inputs.map(|input| input.origin.clone())) }), flag)
}

fn shuffle<'p, T: Tracker<'p>>(
    kind: WarpKind,
    lanes: &[Thread<'p, T>],
    group: &[usize],
    lane: usize,
) -> LaneResult<T::Origin> {
    let offered = &lanes[lane].offered;
    if let Some(unknown) = offered[1..].iter().find(|value| T::is_unknown(&value.origin)) {
        return (Ok(unknown.clone()), false);
    }
    let field =
        |operand: usize, shift: u32| (offered[operand].bits >> shift) as i32 & (WARP as i32 - 1);
    let (own, amount, clamp, segment) = (lane as i32, field(1, 0), field(2, 0), field(2, 8));
    let limit = own & segment | clamp & !segment;
    let source = match kind {
        WarpKind::ShuffleUp => own - amount,
        WarpKind::ShuffleDown => own + amount,
        WarpKind::ShuffleXor => own ^ amount,
        _ => own & segment | amount & !segment,
    };
    let in_range = if kind == WarpKind::ShuffleUp { source >= limit } else { source <= limit };
    let source = if in_range { source as usize } else { lane };
    // What a lane that takes no part gives is undefined.
    let value = group.contains(&source).then(|| lanes[source].offered[0].clone());
    // Much working code names too few lanes and gets zeros. A lane that is named was counted on.
    let is_named =
        source < lanes.len() && offered.get(3).is_some_and(|it| it.bits >> source & 1 == 1);
    (value.or((!is_named).then(Value::default)).ok_or(source), in_range)
}
