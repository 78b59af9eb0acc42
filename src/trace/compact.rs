//! Keeps a long run's log bounded: live state and a window of recent records stay, the rest goes.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::reader::segments_in;
use super::segment::{FULL_SIZE, MAGIC, weight};
use super::{
    AllocationId, Attempt, Clock, CopyEnd, Dropped, Event, Grant, Granted, GraphId, KernelId, Log,
    MapEncoding, Order, Position, Progress, Record, Seq, StackId, State, StreamId, VERSION,
};
use crate::cuda::DeviceAddr;

/// The weight of the recent files that are left whole. Each full one holds over 100,000 launches.
const WINDOW: u64 = 12 * FULL_SIZE;
/// How much more must have gathered before it is worth the work.
const BATCH: u64 = 4 * FULL_SIZE;
/// How much more may gather before the writer has to wait.
const BACKLOG: u64 = 12 * FULL_SIZE;
/// Of the older records: how many frees, failed calls and writes to distinct places stay.
const FREES: usize = 1024;
const FAILURES: usize = 64;
const WRITES: usize = 1024;

/// Folds the files before the window into one, if enough have gathered.
pub fn compact(folder: &Path, marks: &[u32]) -> Result<()> {
    let (old, gathered) = before_window(folder)?;
    if gathered < BATCH { Ok(()) } else { fold(&old, Log::open(folder)?.last_seq(), marks) }
}

/// Whether the log must not grow until it has been compacted.
pub fn is_overdue(folder: &Path) -> bool {
    before_window(folder).is_ok_and(|(_, gathered)| gathered >= BACKLOG)
}

/// The files before the window, and the weight of all but the first, which an earlier fold left.
fn before_window(folder: &Path) -> Result<(Vec<PathBuf>, u64)> {
    let weigh = |path: &PathBuf| path.metadata().map_or(0, |file| weight(file.len()));
    let (mut old, mut window) = (segments_in(folder)?, 0);
    while window < WINDOW
        && let Some(newest) = old.pop()
    {
        window += weigh(&newest);
    }
    let gathered = old.iter().skip(1).map(weigh).sum();
    Ok((old, gathered))
}

/// The writer may be waiting for this, so each record is decoded once, and kept ones are copied.
fn fold(segments: &[PathBuf], newest: Seq, marks: &[u32]) -> Result<()> {
    let Some((last, earlier)) = segments.split_last() else { return Ok(()) };
    let log = Log::of(segments)?;
    let (mut state, mut progress, mut end) = (State::default(), Progress::default(), None);
    let mut filter = RecordFilter::default();
    for (position, record) in log.records() {
        state.apply(&record);
        progress.apply(&record);
        filter.add(position, &record);
        end = Some((record.seq, record.time));
    }
    let Some((seq, time)) = end else { return Ok(()) };
    let finished = progress.finished(marks, newest).until(seq);

    let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(last.with_file_name(""))?);
    file.write_all(MAGIC)?;
    file.write_all(&VERSION.to_le_bytes())?;
    for stored in filter.kept(&state, &finished).filter_map(|position| log.stored(position)) {
        file.write_all(stored)?;
    }
    let (tally, launches) = (state.tally, state.launches);
    let event = Event::Dropped(Dropped { finished: finished.streams().collect(), launches, tally });
    let bytes = postcard::to_stdvec(&Record { seq, time, thread: 0, stack: None, event })?;
    file.write_all(&u32::try_from(bytes.len())?.to_le_bytes())?;
    file.write_all(&bytes)?;
    // Until the earlier files have gone, a reader passes over the records that it has seen.
    file.into_inner()?.persist(last)?;
    earlier.iter().try_for_each(fs::remove_file)?;
    Ok(())
}

/// When a record stays.
enum Retention {
    Always,
    /// While the allocation is live, or among the latest to be freed.
    With(AllocationId),
    /// While it may be running in this stream, or is the latest of its kind.
    Unfinished(StreamId),
    /// While it is the latest of its kind.
    Latest,
    /// While this record, the one before it, stays.
    After(Seq),
}

/// Chooses the old records that are still needed.
#[derive(Default)]
struct RecordFilter {
    records: Vec<(Seq, Position, Retention)>,
    /// The last launch of each kernel shows that it ran, and with what.
    kernels: HashMap<KernelId, Seq>,
    graphs: HashMap<GraphId, Seq>,
    graph_work: HashMap<GraphId, Seq>,
    grants: HashMap<(Granted, u32), Seq>,
    textures: HashMap<u64, Seq>,
    writes: HashMap<(DeviceAddr, u64), Seq>,
    /// The threads whose next launch has its host's types on record, and is judged only at the end.
    typing: HashSet<u32>,
    /// By name, the calls whose effects are not on record.
    opaque: HashMap<String, Seq>,
    /// By whether it lasts, order that the log does not show.
    untraced: HashMap<bool, Seq>,
    tensor_maps: VecDeque<Seq>,
    /// Each failed call, after the work that it was to queue.
    failures: VecDeque<[Seq; 2]>,
    /// Failed queries, which are too common to share that room.
    queries: VecDeque<[Seq; 2]>,
    /// The first refused copy, fill, launch or free at each call site, which probes must not push out.
    refusals: HashMap<Option<StackId>, [Seq; 2]>,
}

impl RecordFilter {
    fn add(&mut self, position: Position, record: &Record) {
        let seq = record.seq;
        let keep = match &record.event {
            Event::Allocation(allocation) => Retention::With(allocation.id),
            Event::Free { id, .. } => Retention::With(*id),
            Event::Launch(launch) => {
                self.kernels.insert(launch.call.kernel, seq);
                if self.typing.remove(&record.thread) {
                    self.records.push((seq, position, Retention::Always));
                    return;
                }
                Retention::Unfinished(launch.stream)
            }
            Event::Exported(address) => {
                self.writes.insert((*address, 0), seq);
                Retention::Latest
            }
            Event::HostArguments { .. } => {
                self.typing.insert(record.thread);
                Retention::Always
            }
            Event::LibraryCall(call) => Retention::After(call.launch),
            Event::Graph(graph) => {
                self.graphs.insert(graph.id, seq);
                self.graph_work.remove(&graph.id);
                Retention::Latest
            }
            Event::GraphWork(work) => {
                self.graph_work.insert(work.graph, seq);
                Retention::Latest
            }
            Event::Grant(Grant { memory: Granted::Allocation(id), .. }) => Retention::With(*id),
            Event::Grant(grant) => {
                self.grants.insert((grant.memory, grant.user), seq);
                Retention::Latest
            }
            Event::TextureObject(object) => {
                self.textures.insert(object.handle, seq);
                Retention::Latest
            }
            Event::GraphLaunch(launch) => Retention::Unfinished(launch.stream),
            Event::Copy(copy) => {
                if let CopyEnd::Device(to) = copy.to {
                    self.writes.insert((to, copy.size), seq);
                }
                Retention::Latest
            }
            Event::Fill(fill) => {
                self.writes.insert((fill.to, fill.size), seq);
                Retention::Latest
            }
            Event::Failure(failure) => {
                let work = if let Attempt::Work(work) = failure.attempt { work } else { seq };
                if matches!(failure.attempt, Attempt::Work(_) | Attempt::Free { .. }) {
                    self.refusals.entry(record.stack).or_insert([work, seq]);
                }
                let is_query = matches!(failure.attempt, Attempt::Resolve { .. });
                let latest = if is_query { &mut self.queries } else { &mut self.failures };
                latest.push_back([work, seq]);
                latest.drain(..latest.len().saturating_sub(FAILURES));
                Retention::Latest
            }
            Event::TensorMap(_) => {
                self.tensor_maps.push_back(seq);
                self.tensor_maps.drain(..self.tensor_maps.len().saturating_sub(MapEncoding::KEPT));
                Retention::Latest
            }
            Event::Opaque { call } => {
                self.opaque.insert(call.clone(), seq);
                Retention::Latest
            }
            Event::Order(Order::Untraced { lasting }) => {
                self.untraced.insert(*lasting, seq);
                Retention::Latest
            }
            Event::Order(_) | Event::Dropped(_) | Event::Annotation(_) => return,
            _ => Retention::Always,
        };
        self.records.push((seq, position, keep));
    }

    fn kept(self, state: &State, finished: &Clock) -> impl Iterator<Item = Position> {
        let mut freed: Vec<_> = state
            .allocations
            .values()
            .filter_map(|life| Some((life.freed?.seq, life.allocation.id)))
            .collect();
        freed.sort_unstable();
        let forgotten: HashSet<AllocationId> =
            freed.iter().rev().skip(FREES).map(|(_, id)| *id).collect();

        // A variable is often set once, at the start, and cannot be captured.
        let symbols: BTreeMap<_, _> =
            state.symbols.values().map(|symbol| (symbol.address, symbol.size)).collect();
        let in_symbol = |to: DeviceAddr| {
            symbols.range(..=to).next_back().is_some_and(|(start, size)| to.0 - start.0 < *size)
        };
        let mut writes: Vec<_> =
            self.writes.into_iter().map(|((to, _), seq)| (in_symbol(to), seq)).collect();
        writes.sort_unstable();
        let mut latest: HashSet<_> =
            writes.iter().rev().take(WRITES).map(|(_, seq)| *seq).collect();
        latest.extend(self.kernels.into_values().chain(self.graphs.into_values()));
        latest.extend(self.graph_work.into_values().chain(self.grants.into_values()));
        latest.extend(self.textures.into_values());
        latest.extend(self.tensor_maps);
        latest.extend(self.opaque.into_values().chain(self.untraced.into_values()));
        latest.extend(self.queries.into_iter().flatten());
        latest.extend(self.failures.into_iter().chain(self.refusals.into_values()).flatten());

        let mut last_kept = None;
        self.records.into_iter().filter_map(move |(seq, position, keep)| {
            let stays = match keep {
                Retention::Always => true,
                Retention::With(allocation) => !forgotten.contains(&allocation),
                Retention::Unfinished(stream) => !finished.covers(stream, seq),
                Retention::Latest => false,
                Retention::After(earlier) => last_kept == Some(earlier),
            };
            (stays || latest.contains(&seq)).then(|| {
                last_kept = Some(seq);
                position
            })
        })
    }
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
    fn a_library_call_stays_just_as_long_as_its_launch() {
        let folder = tempfile::tempdir().unwrap();
        let last = write_log(folder.path());
        let launches = Vec::from_iter(Log::open(folder.path()).unwrap().records().map(|it| it.1));
        let folder = tempfile::tempdir().unwrap();
        let mut writer = Writer::new(folder.path().to_owned());
        for mut record in launches {
            // Each launch's free gives way to its call.
            if let Event::Free { .. } = record.event {
                let (launch, function) = (Seq(record.seq.0 - 1), "cublasHgemm".into());
                record.event = Event::LibraryCall(LibraryCall { launch, function, words: vec![] });
            }
            writer.append(&record).unwrap();
        }
        for _ in 0..2 {
            fold(&segments_in(folder.path()).unwrap(), last, &[last.0 as u32 - 6]).unwrap();
            let log = Log::open(folder.path()).unwrap();
            let calls = log.records().filter(|(_, it)| matches!(it.event, Event::LibraryCall(_)));
            assert_eq!(Vec::from_iter(calls.map(|(_, it)| it.seq.0)), [last.0 - 3, last.0]);
        }
    }

    #[test]
    fn only_the_latest_of_each_untraced_effect_stays() {
        let folder = tempfile::tempdir().unwrap();
        let untraced = |lasting| Event::Order(Order::Untraced { lasting });
        let opaque = |call: &str| Event::Opaque { call: call.into() };
        let events = [
            untraced(true),
            opaque("a"),
            opaque("b"),
            untraced(false),
            opaque("a"),
            untraced(false),
        ];
        let mut writer = Writer::new(folder.path().to_owned());
        for (event, seq) in events.into_iter().zip(1..) {
            let record = Record { seq: Seq(seq), time: 0, thread: 1, stack: None, event };
            writer.append(&record).unwrap();
        }
        fold(&segments_in(folder.path()).unwrap(), Seq(6), &[]).unwrap();
        let log = Log::open(folder.path()).unwrap();
        let kept = log.records().filter(|(_, it)| !matches!(it.event, Event::Dropped(_)));
        assert_eq!(kept.map(|(_, record)| record.seq.0).collect::<Vec<_>>(), [1, 3, 5, 6]);
    }

    #[test]
    fn only_the_latest_tensor_maps_stay() {
        let folder = tempfile::tempdir().unwrap();
        let (call, result, at, asked, bytes) = (
            String::new(),
            crate::cuda::CuResult::SUCCESS,
            Default::default(),
            Default::default(),
            Vec::new(),
        );
        let event = Event::TensorMap(Box::new(MapEncoding { call, result, at, asked, bytes }));
        let (mut writer, last) =
            (Writer::new(folder.path().to_owned()), MapEncoding::KEPT as u64 + 10);
        for seq in (1..=last).map(Seq) {
            writer
                .append(&Record { seq, time: 0, thread: 1, stack: None, event: event.clone() })
                .unwrap();
        }
        fold(&segments_in(folder.path()).unwrap(), Seq(last), &[]).unwrap();
        let log = Log::open(folder.path()).unwrap();
        let kept = log.records().filter(|(_, it)| it.event == event).map(|(_, it)| it.seq.0);
        assert!(kept.eq(11..=last));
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
