//! Keeps a long run's log bounded: live state and a window of recent records stay, the rest goes.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;

use super::reader::segments_in;
use super::segment::MAGIC;
use super::{
    AllocationId, Attempt, Clock, Dropped, Event, Log, Place, Progress, Record, Seq, State, VERSION,
};
use crate::cuda::DeviceAddr;

/// How many files of recent records are left whole. Each holds over 100,000 launches.
const WINDOW: usize = 12;
/// How many more must have gathered before it is worth the work.
const BATCH: usize = 4;
/// Of the older records: how many frees, failed calls and writes to distinct places stay.
const FREES: usize = 1024;
const FAILURES: usize = 64;
const WRITES: usize = 1024;

/// Folds the files before the window into one, if enough have gathered.
pub fn compact(folder: &Path, marks: &[u32]) -> Result<()> {
    let segments = segments_in(folder)?;
    match segments.len().checked_sub(WINDOW) {
        Some(old) if old > BATCH => fold(&segments[..old], Log::open(folder)?.last_seq(), marks),
        _ => Ok(()),
    }
}

fn fold(segments: &[std::path::PathBuf], newest: Seq, marks: &[u32]) -> Result<()> {
    let Some((last, earlier)) = segments.split_last() else { return Ok(()) };
    let log = Log::of(segments)?;
    let (mut state, mut progress, mut end) = (State::default(), Progress::default(), None);
    for (_, record) in log.records() {
        state.apply(&record);
        progress.apply(&record);
        end = Some((record.seq, record.time));
    }
    let Some((seq, time)) = end else { return Ok(()) };
    let finished = progress.finished(marks, newest).until(seq);
    let kept = worth_keeping(&log, &state, &finished);

    let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(last.with_file_name(""))?);
    file.write_all(MAGIC)?;
    file.write_all(&VERSION.to_le_bytes())?;
    let mut write = |record: &Record| {
        let bytes = postcard::to_stdvec(record)?;
        file.write_all(&u32::try_from(bytes.len())?.to_le_bytes())?;
        anyhow::Ok(file.write_all(&bytes)?)
    };
    let is_kept =
        |record: &Record| kept.contains(&record.seq) && !matches!(record.event, Event::Dropped(_));
    log.records()
        .filter(|(_, record)| is_kept(record))
        .try_for_each(|(_, record)| write(&record))?;
    let (tally, launches) = (state.tally, state.launches);
    let event = Event::Dropped(Dropped { finished: finished.streams().collect(), launches, tally });
    write(&Record { seq, time, thread: 0, stack: None, event })?;
    // Until the earlier files have gone, a reader passes over the records that it has seen.
    file.into_inner()?.persist(last)?;
    earlier.iter().try_for_each(fs::remove_file)?;
    Ok(())
}

fn worth_keeping(log: &Log, state: &State, finished: &Clock) -> HashSet<Seq> {
    let mut freed: Vec<_> = state
        .allocations
        .values()
        .filter_map(|life| Some((life.freed?.seq, life.allocation.id)))
        .collect();
    freed.sort_unstable();
    let forgotten: HashSet<AllocationId> =
        freed.iter().rev().skip(FREES).map(|(_, id)| *id).collect();

    let (mut kept, mut failures) = (HashSet::new(), VecDeque::new());
    let (mut kernels, mut graphs, mut writes) = (HashMap::new(), HashMap::new(), BTreeMap::new());
    for (_, Record { seq, event, .. }) in log.records() {
        let unfinished = event.stream().is_some_and(|stream| !finished.covers(stream, seq));
        let keep = match event {
            Event::Allocation(allocation) => !forgotten.contains(&allocation.id),
            Event::Free { id, .. } => !forgotten.contains(&id),
            // The last launch of each kernel shows that it ran, and with what.
            Event::Launch(launch) => {
                kernels.insert(launch.call.kernel, seq);
                unfinished
            }
            Event::Graph(graph) => {
                graphs.insert(graph.id, seq);
                false
            }
            Event::GraphLaunch(_) => unfinished,
            Event::Copy(copy) => {
                if let Place::Device(to) = copy.to {
                    writes.insert((to, copy.size), seq);
                }
                false
            }
            Event::Fill(fill) => {
                writes.insert((fill.to, fill.size), seq);
                false
            }
            Event::Failure(failure) => {
                let work = if let Attempt::Work(work) = failure.attempt { work } else { seq };
                failures.push_back([work, seq]);
                failures.drain(..failures.len().saturating_sub(FAILURES));
                false
            }
            Event::Order(_) => false,
            _ => true,
        };
        kept.extend(keep.then_some(seq));
    }
    // A variable is often set once, at the start, and cannot be captured.
    let symbols: BTreeMap<_, _> =
        state.symbols.values().map(|symbol| (symbol.address, symbol.size)).collect();
    let in_symbol = |to: DeviceAddr| {
        symbols.range(..=to).next_back().is_some_and(|(start, size)| to.0 - start.0 < *size)
    };
    let mut writes: Vec<_> =
        writes.into_iter().map(|((to, _), seq)| (in_symbol(to), seq)).collect();
    writes.sort_unstable();
    kept.extend(writes.iter().rev().take(WRITES).map(|(_, seq)| seq));
    kept.extend(
        kernels.into_values().chain(graphs.into_values()).chain(failures.into_iter().flatten()),
    );
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::Shape;
    use crate::trace::*;

    const ROUNDS: u64 = 3000;
    const STREAM: StreamId = StreamId(1);

    /// One allocation that stays, then rounds that each allocate, launch and free.
    fn write_log(folder: &Path) -> Seq {
        let allocation = |id| {
            let (address, kind, share) = (DeviceAddr(id << 20), MemoryKind::Device, Share::None);
            Event::Allocation(Allocation {
                id: AllocationId(id),
                address,
                size: 8,
                kind,
                device: 0,
                guarded: true,
                share,
            })
        };
        let call = KernelCall {
            kernel: KernelId(1),
            shape: Shape::default(),
            buffer: vec![7; 200],
            packing: Packing::Slots,
            attributes: vec![],
        };
        let round = |n| {
            let launch =
                Launch { id: LaunchId(n), stream: STREAM, call: call.clone(), marked: true };
            [
                allocation(n + 1),
                Event::Launch(launch),
                Event::Free { id: AllocationId(n + 1), stream: None },
            ]
        };
        let stream = Event::Stream(Stream {
            id: STREAM,
            device: 0,
            kind: StreamKind::Legacy,
            mark: Some(0),
        });
        let events = [stream, allocation(1)].into_iter().chain((1..=ROUNDS).flat_map(round));
        let mut writer = Writer::new(folder.to_owned());
        let records = events.zip(1..).map(|(event, seq)| Record {
            seq: Seq(seq),
            time: 0,
            thread: 1,
            stack: None,
            event,
        });
        records.inspect(|record| writer.append(record).unwrap()).last().unwrap().seq
    }

    fn read(folder: &Path) -> (State, Vec<u64>) {
        let (mut state, mut launches) = (State::default(), Vec::new());
        for (_, record) in Log::open(folder).unwrap().records() {
            state.apply(&record);
            if let Event::Launch(launch) = record.event {
                launches.push(launch.id.0);
            }
        }
        (state, launches)
    }

    #[test]
    fn live_state_totals_and_unfinished_launches_outlast_the_rest() {
        let folder = tempfile::tempdir().unwrap();
        let last = write_log(folder.path());
        let (before, _) = read(folder.path());
        // The mark has passed all but the last two launches.
        let marks = [last.0 as u32 - 6];
        for _ in 0..2 {
            fold(&segments_in(folder.path()).unwrap(), last, &marks).unwrap();
            let (after, launches) = read(folder.path());
            assert_eq!(launches, [ROUNDS - 1, ROUNDS]);
            assert_eq!((after.launches, after.tally), (before.launches, before.tally));
            assert_eq!(after.allocations.len(), 1 + FREES);
            assert_eq!(after.allocations[&AllocationId(1)].freed, None);
        }
    }

    #[test]
    fn files_that_a_killed_fold_left_behind_repeat_no_record() {
        let folder = tempfile::tempdir().unwrap();
        let last = write_log(folder.path());
        let segments = segments_in(folder.path()).unwrap();
        let first = fs::read(&segments[0]).unwrap();
        fold(&segments[..2], last, &[0]).unwrap();
        fs::write(&segments[0], first).unwrap();
        assert_eq!(read(folder.path()).1, (1..=ROUNDS).collect::<Vec<_>>());
    }
}
