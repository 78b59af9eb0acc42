//! Follows a bad index or pointer to the earlier launch that computed it.
//!
//! That launch's inputs are known only as the fault left them. So its code is believed only if, run on
//! those, it stores the very value that is there.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::lifting;
use crate::capsule::{Capsule, Case, Launch, Reader};
use crate::cuda::Shape;
use crate::diagnose::{Cell, Facts, address};
use crate::finding::{Atom, Cause, Evidence, TrailStep};
use crate::interpreter::Store;
use crate::replay::{Interpreter, Replayer};
use crate::trace::Seq;
use crate::wording::upstream as words;

/// No further block of a launch is started after this long.
const TIME: Duration = Duration::from_millis(500);
/// The instructions that one block may run.
const BUDGET: u64 = 2_000_000;

/// A value in memory whose making is still to be told.
struct Wanted {
    address: u64,
    /// How far into its buffer it is, as a count of such values and as a share of the whole.
    index: u64,
    share: f64,
    /// The work that may have written it, latest first.
    writers: Vec<Seq>,
    name: String,
}

/// Gives `concluded`'s finding a trail, from the launches upstream in the `recorded` capsule.
pub fn follow(recorded: &Capsule, concluded: &mut Capsule, replayer: &Replayer) -> Option<()> {
    let diagnosis = concluded.diagnosis.as_ref().filter(|it| it.finding.trail.is_empty())?;
    // The writer in a race had yet to store its value.
    (diagnosis.finding.cause != Cause::StreamRace).then_some(())?;
    let memory = Reader::new(concluded, Default::default());
    let facts = Facts::new(&concluded.case, &diagnosis.evidence, &memory);
    // Only if the finding itself rests on that value.
    let blamed = diagnosis.finding.blame.as_ref()?.stack;
    let cell = facts.cells().into_iter().find(|cell| facts.writer_stack(cell) == Some(blamed))?;
    let (mut wanted, mut trail) = (Some(Wanted::of(&facts, &cell)), Vec::new());
    while let Some(value) = wanted.take().filter(|_| trail.len() < Case::DEEPEST_UPSTREAM) {
        let kept = |seq: &Seq| recorded.case.upstream.iter().find(|launch| launch.made.seq == *seq);
        let mut reason = None;
        for launch in value.writers.iter().map_while(kept) {
            match explain(recorded, launch, &value, replayer) {
                Ok((step, next)) => {
                    trail.push(step);
                    (wanted, reason) = (next, None);
                    break;
                }
                Err(why) => reason = reason.or(why),
            }
        }
        trail.extend(reason);
    }
    concluded.diagnosis.as_mut()?.finding.trail = trail;
    Some(())
}

impl Wanted {
    fn of<'a>(facts: &Facts<'a>, cell: &Cell<'a>) -> Self {
        let (address, size) = (cell.buffer.address.0 + cell.offset, u64::from(cell.load.size));
        let writers = facts.case.writers(cell.buffer, address..address.saturating_add(size));
        Self {
            address,
            index: cell.offset / size.max(1),
            share: cell.offset as f64 / cell.buffer.size.max(1) as f64,
            writers: writers.map(|record| record.seq).collect(),
            name: facts.cell_name(cell, "value"),
        }
    }

    /// The blocks that would write it if they shared the buffer evenly, or if each thread wrote one
    /// value or a few; and then all of them.
    fn likely_blocks(&self, shape: Shape) -> impl Iterator<Item = u64> {
        let (blocks, threads) = (shape.grid.count().max(1), shape.block.count().max(1));
        let evenly = (self.share * blocks as f64) as u64;
        let by_thread = [1, 2, 4, 8].map(|each| self.index / each / threads % blocks);
        let mut tried = HashSet::new();
        let all = [evenly].into_iter().chain(by_thread).chain(0..blocks);
        all.filter(move |&block| block < blocks && tried.insert(block))
    }
}

/// How `launch` computed the value, and what it loaded for that. Fails with the reason, if it is
/// known to store there at all.
fn explain(
    recorded: &Capsule,
    launch: &Launch,
    wanted: &Wanted,
    replayer: &Replayer,
) -> Result<(TrailStep, Option<Wanted>), Option<TrailStep>> {
    replayer.announce("following the value to the launch that wrote it");
    let narrowed = recorded.with_suspects([launch.clone()]).narrowed(0);
    let capsule = lifting::for_device(&narrowed, replayer);
    let (code, launch) = (capsule.program().ok().flatten().ok_or(None)?, &capsule.case.suspects[0]);
    let mut interpreter = Interpreter::new(&capsule, launch, &code);
    interpreter.budget = BUDGET;
    let (deadline, shape) = (Instant::now() + TIME, launch.call.shape);
    let mut blocks = wanted.likely_blocks(shape).take_while(|_| Instant::now() < deadline);
    let store =
        blocks.find_map(|it| interpreter.last_store(shape.grid.position(it), wanted.address));
    let (store, memory, evidence) = (store.ok_or(None)?, interpreter.reader(), Evidence::default());
    let facts = Facts { code: Some(&code), ..Facts::new(&capsule.case, &evidence, &memory) };
    let Some((_, formula)) =
        store.value.as_ref().filter(|(bits, _)| Some(*bits) == held(&facts, &store))
    else {
        return Err(Some(words::not_repeated(&facts, &store, &wanted.name)));
    };
    let loads = address::factors(formula).into_iter().filter_map(|factor| match &factor.atom {
        Atom::Load(load) => Some((factor, facts.cell(load)?)),
        _ => None,
    });
    // The largest has the most to answer for.
    let input = loads.max_by_key(|(factor, _)| factor.value.unsigned_abs());
    let step = words::computed(&facts, &store, formula, &wanted.name, input.as_ref());
    Ok((step, input.map(|(_, cell)| Wanted::of(&facts, &cell))))
}

/// What the fault left where the store went.
fn held(facts: &Facts, store: &Store) -> Option<u64> {
    let buffer = facts.case.live_at(store.address)?;
    facts.memory.number(buffer.id, store.address - buffer.address.0, store.size.min(8))
}
