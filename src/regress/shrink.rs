//! Cuts a capsule down to the kernel, the blocks and the memory that its failure depends on.
//!
//! The interpreter says which buffers steer the kernel: those on which an address or a branch
//! depends. Cuts are then tried from the deepest to the lightest, each by replay and diagnosis.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::redact::redacted;
use super::{Changes, Rerun, rerun};
use crate::capsule::{Capsule, Contents, Data, Extent, Reader, Symptom, Write};
use crate::finding::{Confidence, Finding};
use crate::investigate::{PlainReplay, for_device, investigate};
use crate::replay::{Interpreter, Replayer, is_divisible, runs};
use crate::trace::{AllocationId, Event};

/// Where only replay can tell which buffers matter, this many of the largest are tried without.
const MOST_TRIED: usize = 16;
/// How many bytes on each side of those that were read may be kept with them.
const AROUND: u64 = 4096;

#[derive(Clone, PartialEq)]
struct Cut {
    /// Empty for all.
    blocks: Vec<u64>,
    /// The buffers that keep any bytes: these, or with `None` all of them.
    memory: BTreeMap<AllocationId, Option<Vec<Range<u64>>>>,
}

/// How well a finding agrees with the recorded one, which has the same cause.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Likeness {
    confidence: Confidence,
    same_words: bool,
}

/// The result has a new diagnosis with the recorded cause. Paths under `root` become relative.
pub fn shrink(recorded: &Capsule, root: &Path, replayer: &Replayer) -> Result<Capsule> {
    ensure!(recorded.outputs.is_none(), "the launch did not fail, so all of its data matters");
    if recorded.diagnosis.is_none() {
        return shrink(&investigate(recorded, replayer), root, replayer);
    }
    let recorded =
        if recorded.case.symptom.ran() { &for_device(recorded, replayer) } else { recorded };
    smallest(recorded, root, |cut| {
        replayer.announce("replaying a smaller capsule");
        match rerun(cut, &Changes::default(), replayer, PlainReplay::Always)? {
            Rerun::Failed { capsule, .. } => Ok(*capsule),
            Rerun::Ran { .. } => bail!("the launch runs clean"),
        }
    })
}

/// The deepest cut to which `diagnosed` gives the recorded cause.
pub fn smallest(
    recorded: &Capsule,
    root: &Path,
    diagnosed: impl Fn(&Capsule) -> Result<Capsule>,
) -> Result<Capsule> {
    let wanted = &recorded.diagnosis.as_ref().context("there is no finding")?.finding;
    let mut base = redacted(recorded, root);
    let perfect = Likeness { confidence: wanted.confidence, same_words: true };
    let confidence = |capsule: &Capsule| capsule.diagnosis.as_ref().map(|it| it.finding.confidence);
    let of_whole = LazyCell::new(|| confidence(&diagnosed(recorded).ok()?));
    let try_cut = |base: &Capsule, cut: &Cut| {
        let capsule = diagnosed(&cut.made(base))?;
        // What was cut away may be what spoke against the cause.
        let found = confidence(&capsule);
        ensure!(found <= Some(wanted.confidence) || found <= *of_whole, "the cut hides a doubt");
        likeness(capsule, wanted)
    };

    let mut best: Option<(Likeness, Capsule, Cut)> = None;
    for cut in cuts(&base)? {
        let Ok((likeness, capsule)) = try_cut(&base, &cut) else { continue };
        if best.as_ref().is_none_or(|best| likeness > best.0) {
            best = Some((likeness, capsule, cut));
        }
        if likeness == perfect {
            break;
        }
    }
    let (likeness, mut capsule, mut cut) = match best {
        Some(best) => best,
        // Machine code may fail where its PTX, compiled again, does not.
        None => {
            base.images = recorded.images.clone();
            let cut = Cut::nothing(&base);
            let (likeness, capsule) = try_cut(&base, &cut)
                .context("the failure does not come back, even with nothing cut")?;
            (likeness, capsule, cut)
        }
    };
    let mut largest = Vec::from_iter(&base.memory);
    largest.retain(|(id, contents)| contents.data_bytes() > 0 && cut.memory.get(id) == Some(&None));
    largest.sort_by_key(|(_, contents)| std::cmp::Reverse(contents.data_bytes()));
    for (id, _) in largest.into_iter().take(MOST_TRIED) {
        cut.memory.remove(id);
        match try_cut(&base, &cut) {
            Ok((still, smaller)) if still >= likeness => capsule = smaller,
            _ => _ = cut.memory.insert(*id, None),
        }
    }
    Ok(capsule)
}

fn likeness(capsule: Capsule, wanted: &Finding) -> Result<(Likeness, Capsule)> {
    let diagnosis = capsule.diagnosis.as_ref().context("there is no finding")?;
    let found = &diagnosis.finding;
    ensure!(diagnosis.is(wanted.cause), "the cause is {}, not {}", found.cause, wanted.cause);
    let likeness = Likeness {
        confidence: found.confidence.min(wanted.confidence),
        same_words: (&found.summary, found.argument) == (&wanted.summary, wanted.argument),
    };
    Ok((likeness, capsule))
}

/// From the deepest to the lightest.
fn cuts(capsule: &Capsule) -> Result<Vec<Cut>> {
    let case = &capsule.case;
    let ends = case.checking.is_some() && !capsule.hazard().is_some_and(|it| it.hangs());
    let ran = case.launch().filter(|_| ends || matches!(case.symptom, Symptom::Fault { .. }));
    // A damaged module has no PTX to go by, but PTX that cannot be parsed is an error.
    let program = match capsule.program() {
        Err(error) if ran.is_some() && capsule.ptx().is_ok() => return Err(error),
        program => program.ok().flatten(),
    };
    let (Some(launch), Some(program)) = (ran, program) else {
        return Ok(vec![
            Cut { blocks: Vec::new(), memory: BTreeMap::new() },
            Cut::nothing(capsule),
        ]);
    };
    let grid = launch.call.shape.grid;
    let divisible = is_divisible(capsule);
    let cut = |blocks: &[u64]| {
        let follow = |capsule: &Capsule| Interpreter::new(capsule, launch, &program).follow(blocks);
        let whole = follow(capsule);
        let all = whole.read.iter().map(|(id, ranges)| (*id, Some(ranges.clone())));
        let some = divisible && (blocks.len() as u64) < grid.count();
        let blocks = if some { blocks.to_vec() } else { Vec::new() };
        let mut cut = Cut { blocks, memory: all.collect() };
        let is_enough = |cut: &Cut| follow(&cut.made(capsule)).doubts == whole.doubts;
        let bare = Cut { memory: BTreeMap::new(), ..cut.clone() };
        if cut == bare || is_enough(&bare) {
            return bare;
        }
        for id in whole.read.keys() {
            let mut without = cut.clone();
            without.memory.remove(id);
            cut = if is_enough(&without) { without } else { cut };
        }
        cut
    };
    let telling = capsule.telling_blocks();
    let failing = capsule.explanation().map(|explanation| vec![grid.index(explanation.block)]);
    let mut cuts: Vec<_> =
        failing.filter(|one| *one != telling).iter().map(|one| cut(one)).collect();
    // The first and the last block show how far the launch reaches, and a whole table what its
    // entries have in common. A cause may also rest on bytes that the kernel never reads.
    let (edges, nothing) = (cut(&telling), Cut::nothing(capsule));
    let tables: BTreeMap<_, _> = edges.memory.keys().map(|id| (*id, None)).collect();
    cuts.push(edges.clone());
    for memory in [edges.widened().memory, tables, nothing.memory] {
        let with = |blocks: &Vec<u64>| Cut { blocks: blocks.clone(), memory: memory.clone() };
        for cut in [&edges.blocks, &nothing.blocks].map(with) {
            if !cuts.contains(&cut) {
                cuts.push(cut);
            }
        }
    }
    Ok(cuts)
}

impl Cut {
    fn nothing(capsule: &Capsule) -> Self {
        let memory = capsule.memory.keys().map(|id| (*id, None)).collect();
        Self { blocks: capsule.case.blocks.clone(), memory }
    }

    /// With what lies around each range: in a framework's pool, a table is a small part of its buffer.
    fn widened(&self) -> Self {
        let wide = |range: &Range<u64>| range.start.saturating_sub(AROUND)..range.end + AROUND;
        let memory = self.memory.iter().map(|(id, ranges)| {
            (*id, ranges.as_ref().map(|ranges| runs(ranges.iter().map(wide), 1)))
        });
        Self { blocks: self.blocks.clone(), memory: memory.collect() }
    }

    fn made(&self, whole: &Capsule) -> Capsule {
        let (mut capsule, reader) = (whole.clone(), Reader::new(whole, Default::default()));
        (capsule.case.blocks, capsule.case.shrunk) = (self.blocks.clone(), true);
        for (id, contents) in &mut capsule.memory {
            let ranges = match self.memory.get(id) {
                Some(None) => continue,
                Some(Some(ranges)) => &ranges[..],
                None => &[],
            };
            contents.extents.retain(|extent| extent.data == Data::Initial);
            let known = runs(
                whole.memory[id]
                    .extents
                    .iter()
                    .filter(|it| it.data != Data::Initial)
                    .map(Extent::range),
                1,
            );
            for (range, known) in
                ranges.iter().flat_map(|range| known.iter().map(move |known| (range, known)))
            {
                copy(
                    &reader,
                    *id,
                    &(range.start.max(known.start)..range.end.min(known.end)),
                    contents,
                );
            }
        }
        // The record of a copy or a fill holds data too.
        for record in &mut capsule.case.history {
            let target = Write::of(&record.event).and_then(|to| whole.case.live_at(to.range.start));
            match &mut record.event {
                _ if target.is_some_and(|buffer| self.memory.get(&buffer.id) == Some(&None)) => {}
                Event::Copy(copy) => copy.contents = None,
                Event::Fill(fill) => fill.pattern = None,
                _ => {}
            }
        }
        capsule
    }
}

fn copy(from: &Reader, buffer: AllocationId, range: &Range<u64>, to: &mut Contents) -> Option<()> {
    let mut bytes = vec![0; range.end.checked_sub(range.start)? as usize];
    from.read(buffer, range.start, &mut bytes)?;
    to.write(range.start, &bytes);
    Some(())
}
