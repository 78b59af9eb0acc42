use std::collections::HashMap;
use std::path::Path;
use std::sync::Barrier;
use std::thread;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use super::*;
use crate::cuda::{Dim3, Shape};
use crate::trace::launch_entry::{LaunchEntry, NewLaunch, Staged};
use crate::trace::{
    Event, KernelCall, KernelId, Launch, LaunchAttribute, LibraryCall, Log, Packing, Record,
    StackId, StreamId, Writer,
};

const FUNCTION: &str = "cublasGemmStridedBatchedEx";

/// A log that is open for launches.
fn start(numbers: Numbers) -> (TempDir, Writer) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::new(folder.path().to_owned());
    *writer.hold() = numbers;
    put(&mut writer, 0, |_| Event::ContextEnded);
    (folder, writer)
}

fn put(writer: &mut Writer, thread: u32, event: impl FnOnce(&mut LaunchId) -> Event) {
    let Numbers { seq, launch } = writer.hold();
    seq.0 += 1;
    let record = Record { seq: *seq, time: 0, thread, stack: None, event: event(launch) };
    writer.append(&record).unwrap();
    writer.release();
}

/// The thread's launch of this number, which is also its grid.
fn numbered(number: u32) -> KernelCall {
    let shape = Shape { grid: Dim3::new(number, 1, 1), block: Dim3::new(1, 1, 1), shared: 0 };
    let buffer = vec![number as u8; number as usize % 41];
    KernelCall { kernel: KernelId(1), shape, buffer, packing: Packing::Slots, attributes: vec![] }
}

fn by(thread: u32, call: &KernelCall) -> NewLaunch<'_> {
    let (stack, stream) = (StackId(1), StreamId(thread));
    NewLaunch { time: 0, thread, stack, stream, call, marked: false, made_by: None }
}

fn append(appender: &mut Appender, launch: NewLaunch) -> Option<Seq> {
    appender.append(launch.time, &LaunchEntry::new(&launch, &mut Staged::default())?)
}

/// The thread and the number of each launch.
fn launches(records: impl Iterator<Item = Record>) -> Vec<(u32, u32)> {
    let launch = |record: Record| match record.event {
        Event::Launch(Launch { call, .. }) => {
            assert_eq!(call, numbered(call.shape.grid.x));
            Some((record.thread, call.shape.grid.x))
        }
        _ => None,
    };
    records.filter_map(launch).collect()
}

fn read(folder: &Path) -> Vec<Record> {
    Log::open(folder).unwrap().records().map(|(_, record)| record).collect()
}

const LAST: u64 = LaunchEntry::LAST_NUMBER;

/// Of any number of bits.
fn number() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_launch_reads_back_as_the_record_that_it_stands_for(
        numbers in vec(number(), 14),
        buffer in vec(any::<u8>(), 0..300),
        attributes in vec((any::<u32>(), vec(any::<u8>(), 0..=64)), 0..4),
        words in proptest::option::of(vec(number(), 0..=23)),
        (marked, is_extra) in any::<(bool, bool)>(),
    ) {
        let small = |index: usize| numbers[index] as u32;
        let dimensions = |from| Dim3::new(small(from), small(from + 1), small(from + 2));
        let call = KernelCall {
            kernel: KernelId(small(0)),
            shape: Shape { grid: dimensions(1), block: dimensions(4), shared: small(7) },
            buffer,
            packing: if is_extra { Packing::Extra } else { Packing::Slots },
            attributes: attributes.into_iter().map(|(id, value)| LaunchAttribute { id, value }).collect(),
        };
        let (thread, stack, stream, time) = (small(8), StackId(small(9)), StreamId(small(10)), numbers[11]);
        let (before, last_launch) = (numbers[12] % (LAST - 2), numbers[13] % (LAST - 2));
        let (folder, mut writer) = start(Numbers { seq: Seq(before), launch: LaunchId(last_launch) });
        let made_by = words.as_deref().map(|words| (FUNCTION, words));
        let new = NewLaunch { time, thread, stack, stream, call: &call, marked, made_by };
        let seq = append(&mut Appender::new(writer.tail().clone()), new).unwrap();
        put(&mut writer, 0, |_| Event::ContextEnded);

        let event = Event::Launch(Launch { id: LaunchId(last_launch + 1), stream, call, marked });
        let mut expected = vec![Record { seq: Seq(before + 2), time, thread, stack: Some(stack), event }];
        expected.extend(words.map(|words| {
            let event = Event::LibraryCall(LibraryCall { launch: seq, function: FUNCTION.into(), words });
            Record { seq: Seq(before + 3), time, thread, stack: None, event }
        }));
        let records = read(folder.path());
        prop_assert_eq!(&records[1..records.len() - 1], &expected);
        prop_assert_eq!(records.last().unwrap().seq.0, before + 2 + expected.len() as u64);
    }
}

#[test]
fn what_cannot_be_staged_is_left_to_the_writer_and_takes_no_number() {
    let (_folder, writer) = start(Numbers::default());
    let mut appender = Appender::new(writer.tail().clone());
    let attribute = LaunchAttribute { id: 99, value: vec![1; 64] };
    let crowded = KernelCall { attributes: vec![attribute; 64], ..numbered(1) };
    let legacy = KernelCall { packing: Packing::Legacy(Vec::new()), ..numbered(1) };
    let huge = KernelCall { buffer: vec![0; 1 << 16], ..numbered(1) };
    for call in [crowded, legacy, huge] {
        assert_eq!(append(&mut appender, by(1, &call)), None);
    }
    assert_eq!(append(&mut appender, by(1, &numbered(1))), Some(Seq(2)));
}

#[test]
fn a_launch_whose_numbers_have_outgrown_their_room_is_left_to_the_writer() {
    let near = LAST - 4;
    for (seq, launch, fitting) in [(near, 0, 2), (0, near, 3)] {
        let (folder, writer) = start(Numbers { seq: Seq(seq), launch: LaunchId(launch) });
        let (mut appender, call) = (Appender::new(writer.tail().clone()), numbered(0));
        let given = Vec::from_iter(std::iter::from_fn(|| append(&mut appender, by(1, &call))));
        assert_eq!(given.len(), fitting);
        assert!(read(folder.path())[1..].iter().map(|record| record.seq).eq(given));
    }
}

#[test]
fn threads_and_the_writer_lose_nothing_and_a_reader_meanwhile_finds_no_gap() {
    const THREADS: u32 = 8;
    const EACH: u32 = 10_000;
    let (folder, writer) = start(Numbers::default());
    let (tail, writer) = (&writer.tail().clone(), &Mutex::new(writer));
    let launch_all = |thread| {
        let (mut appender, mut unlocked) = (Appender::new(tail.clone()), 0);
        for call in (0..EACH).map(numbered) {
            if append(&mut appender, by(thread, &call)).is_some() {
                unlocked += 1;
            } else {
                put(&mut writer.lock().unwrap(), thread, |last| {
                    last.0 += 1;
                    let (stream, call) = (StreamId(thread), call.clone());
                    Event::Launch(Launch { id: *last, stream, call, marked: false })
                });
            }
            if call.shape.grid.x % 500 == 0 {
                put(&mut writer.lock().unwrap(), thread, |_| Event::ContextEnded);
            }
        }
        assert!(unlocked > EACH / 2, "{unlocked}");
    };
    let count_in_order = || {
        let mut counts = HashMap::new();
        for (thread, number) in launches(read(folder.path()).into_iter()) {
            let count = counts.entry(thread).or_insert(0);
            assert_eq!(number, *count);
            *count += 1;
        }
        counts.into_values().sum::<u32>()
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((1..=THREADS).map(|id| scope.spawn(move || launch_all(id))));
        while !threads.iter().all(|thread| thread.is_finished()) {
            count_in_order();
        }
    });
    assert_eq!(count_in_order(), THREADS * EACH);
    assert!(std::fs::read_dir(folder.path()).unwrap().count() > 4);
    let records = read(folder.path());
    assert!(records.iter().zip(1..).all(|(record, seq)| record.seq == Seq(seq)));
    let ids = records.iter().filter_map(|record| match &record.event {
        Event::Launch(launch) => Some(launch.id.0),
        _ => None,
    });
    assert!(ids.eq(1..=u64::from(THREADS * EACH)));
}

/// Meets the barrier twice before it writes a byte.
struct Stalling<'a>(LaunchEntry<'a>, &'a Barrier);

impl Entry for Stalling<'_> {
    const LAST_NUMBER: u64 = LAST;

    fn size(&self) -> usize {
        self.0.size()
    }

    fn is_pair(&self) -> bool {
        self.0.is_pair()
    }

    fn write(&self, after: Numbers, room: &mut [u8]) -> u32 {
        self.1.wait();
        self.1.wait();
        self.0.write(after, room)
    }
}

#[test]
fn a_thread_that_stops_in_its_record_holds_up_no_other_and_hides_none() {
    let (folder, mut writer) = start(Numbers::default());
    let [mut slow, mut quick] = [(); 2].map(|()| Appender::new(writer.tail().clone()));
    let (barrier, log) = (Barrier::new(2), Log::open(folder.path()).unwrap());
    let mut reading = log.records().map(|(_, record)| record);
    let mut seen = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            let (call, mut staged) = (numbered(0), Staged::default());
            let first = NewLaunch { made_by: Some((FUNCTION, &[7])), ..by(1, &call) };
            slow.append(0, &Stalling(LaunchEntry::new(&first, &mut staged).unwrap(), &barrier));
            append(&mut slow, by(1, &numbered(1)));
        });
        barrier.wait();
        append(&mut quick, by(2, &numbered(0)));
        put(&mut writer, 2, |_| Event::ContextEnded);
        seen.extend(reading.by_ref().take(2));
        barrier.wait();
    });
    // This reader passed over the slow thread's first launch, and so must not meet its second.
    seen.extend(reading);
    assert_eq!(Vec::from_iter(seen.iter().map(|record| record.seq.0)), [1, 4, 5]);
    assert_eq!(launches(read(folder.path()).into_iter()), [(1, 0), (2, 0), (1, 1)]);
}

#[test]
fn a_claim_whose_thread_died_before_it_moved_the_cursor_is_passed() {
    let (folder, mut writer) = start(Numbers::default());
    let tail = writer.tail().clone();
    let die = || {
        let cursor = Cursor(tail.cursor.load(SeqCst));
        // SAFETY: the tail is open, and the writer lives.
        unsafe { tail.length_at(cursor) }.store(UNFINISHED | 40, SeqCst);
    };
    die();
    assert_eq!(append(&mut Appender::new(tail.clone()), by(1, &numbered(5))), Some(Seq(3)));
    die();
    put(&mut writer, 1, |_| Event::ContextEnded);
    // The writer dies too.
    assert_eq!(*writer.hold(), Numbers { seq: Seq(5), launch: LaunchId(3) });
    assert_eq!(Vec::from_iter(read(folder.path()).iter().map(|it| it.seq.0)), [1, 3, 5]);
}

#[test]
fn numbers_go_on_when_the_cursor_can_count_no_further() {
    let (_folder, mut writer) = start(Numbers::default());
    // Files double in size, and this one has room for more launches than 16 bits count.
    (0..7).for_each(|step| put(&mut writer, 0, |_| Event::Gap("x".repeat(48 << 10 << step))));
    put(&mut writer, 0, |_| Event::Gap("x".repeat(2 << 20)));
    let (mut appender, call) = (Appender::new(writer.tail().clone()), numbered(0));
    let count = std::iter::from_fn(|| append(&mut appender, by(1, &call))).count() as u64;
    assert_eq!(count, u64::from(u16::MAX) - 2);
    put(&mut writer, 0, |_| Event::ContextEnded);
    assert_eq!(append(&mut appender, by(1, &call)), Some(Seq(count + 11)));
    assert_eq!(writer.numbers().launch, LaunchId(count + 1));
}
