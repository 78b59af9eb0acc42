//! The sentences for the mistakes that a check has seen.

mod sites;

use std::ops::Range;

pub use sites::deeds;
use sites::{line, spot_name};

use super::names::Names;
use super::text::Text;
use crate::capsule::{Case, Conflict, Leak, OtherWork, bytes, count, grouped};
use crate::code::container::signature_from_layout;
use crate::code::ptx::{AccessKind, Space};
use crate::diagnose::mistake::{Silent, WorkId};
use crate::finding::{Among, Endlessness, Hazard, HazardKind, Remedy, Sink, Site, Spot};
use crate::trace::AllocationId;

pub(super) fn text(names: &Names, case: &Case, mistake: &Silent) -> Option<Text> {
    let (hazard, buffer, unwritten, writer) = match mistake {
        Silent::Leak(it) => return Some(leak(case, it)),
        Silent::BetweenStreams { conflict, buffer } => {
            return streams(names, case, conflict, *buffer);
        }
        Silent::InKernel { hazard, buffer, unwritten, writer } => {
            (hazard, buffer, unwritten, writer)
        }
    };
    let (here, there) = (line(&hazard.site), hazard.other.as_ref().map(line).unwrap_or_default());
    let threads = |number: &u32| count((*number).into(), "thread");
    let text = match &hazard.kind {
        HazardKind::Race { spot, among, is_update, .. } => race(case, hazard, spot, *among, *is_update),
        HazardKind::Unwritten { spot, sink } => {
            unwritten_memory(names, case, (spot, *sink), buffer.zip(unwritten.clone()), *writer)
        }
        HazardKind::AbsentLane { lane, sink } => {
            Text::new(format!("the shuffle at {here} reads from lane {lane}, which takes no part in it"))
                .because(format!("the mask names that lane, but it has left the kernel, and the undefined value {}", reaches(*sink)))
                .help("keep every lane of the warp until after the shuffle, and give the idle ones a neutral value")
        }
        HazardKind::OutsideMask { mask } => {
            Text::new(format!("a lane runs the warp instruction at {here} with the mask {mask:#010x}, which leaves it out"))
                .because("each lane that calls must be in the mask, or the result is undefined")
                .help("take the mask from `__ballot_sync` before the branch, or let only the named lanes call")
        }
        HazardKind::SkippedBarrier { waiting, left } => Text::new(format!(
            "{} of a block wait at the barrier at {here}, and {} go round it",
            threads(waiting),
            grouped((*left).into())
        ))
        .because(format!("those go on to shared memory at {there} without waiting, as the others do afterwards"))
        .help("move the barrier out of the branch or the loop, so that every thread of the block reaches it"),
        HazardKind::SplitBarrier { waiting, elsewhere } => Text::new(format!(
            "{} of a block wait at the barrier at {here}, and {} at the one at {there}",
            threads(waiting),
            grouped((*elsewhere).into())
        ))
        .because("the two are taken for one barrier, so neither orders what it was meant to")
        .help("move the barrier out of the branch or the loop, so that every thread reaches the same ones"),
        HazardKind::Deadlock { waiting, elsewhere } => Text::new(format!(
            "the launch hangs: {} wait at {here} for others that never arrive",
            threads(waiting)
        ))
        .because(match elsewhere {
            0 => "every other thread of the block has ended".into(),
            _ => format!("{} wait elsewhere, as at {there}, and the rest have ended", threads(elsewhere)),
        })
        .help("make the barrier's count or the mask match the threads that reach it"),
        HazardKind::Endless { why, .. } => endless(&here, why),
    };
    Some(match &hazard.remedy {
        Some(remedy) => {
            let proof = format!("{}; {}", text.evidence, proof(&hazard.site, remedy));
            text.because(proof)
        }
        None => text,
    })
}

fn reaches(sink: Sink) -> &'static str {
    match sink {
        Sink::Output => "reaches an output",
        Sink::Address => "goes into an address",
        Sink::Branch => "decides a branch",
    }
}

fn barrier(among: Among) -> &'static str {
    if among == Among::Warp { "`__syncwarp()`" } else { "`__syncthreads()`" }
}

/// Where a remedy puts its barrier, as in "before scan.cu:12".
fn position(site: &Site, remedy: &Remedy) -> Option<String> {
    let Remedy::Barrier { at, source, .. } = remedy else { return None };
    Some(format!("before {}", line(&Site { at: *at, source: source.clone(), ..site.clone() })))
}

fn proof(site: &Site, remedy: &Remedy) -> String {
    match remedy {
        Remedy::Barrier { among, .. } => {
            let position = position(site, remedy).unwrap_or_default();
            format!("with {} {position}, a second run does not have this race", barrier(*among))
        }
        Remedy::Atomic => "with the update atomic, a second run does not have this race".into(),
        Remedy::Cleared => {
            "with the memory taken as cleared, a second run finds nothing there".into()
        }
    }
}

fn race(case: &Case, hazard: &Hazard, spot: &Spot, among: Among, is_update: bool) -> Text {
    let who = match among {
        Among::Warp => "two lanes of a warp",
        Among::Block => "two threads of a block",
        Among::Grid => "threads of two blocks",
    };
    let (place, deed) =
        (spot_name(case, spot), "no barrier, fence or atomic orders the two accesses");
    if is_update {
        return Text::new(format!(
            "{who} update {place} without an atomic, so an update can be lost"
        ))
        .because(deed)
        .help("use an atomic such as `atomicAdd`, or let each thread have a place of its own");
    }
    if let HazardKind::Race { first: AccessKind::Atomic, second: AccessKind::Atomic, .. } =
        hazard.kind
    {
        return Text::new(format!(
            "{who} update {place} with an atomic that holds only within a block"
        ))
        .because("another block may see half of such an update")
        .help("use the atomic without `_block`");
    }
    let is_one_store = hazard.other.as_ref().is_some_and(|other| other.at == hazard.site.at);
    let position = hazard.remedy.as_ref().and_then(|it| position(&hazard.site, it));
    let (what, help) = match among {
        _ if is_one_store && position.is_none() => (
            format!("write different values to {place}"),
            "let one thread write it or give each a place of its own, or use an atomic".into(),
        ),
        Among::Grid => (
            format!("use {place}, and at least one writes it"),
            "write to a second buffer, or split the kernel into two launches; if a flag or a lock is to order them, it needs `__threadfence()` between the data and its release".into(),
        ),
        _ => (
            format!("use {place} with no {} between them", barrier(among)),
            format!("put {} {}", barrier(among), position.unwrap_or("between the two accesses, where every thread reaches it".into())),
        ),
    };
    Text::new(format!("{who} {what}")).because(deed).help(help)
}

fn unwritten_memory(
    names: &Names,
    case: &Case,
    (spot, sink): (&Spot, Sink),
    part: Option<(AllocationId, Range<u64>)>,
    writer: Option<WorkId>,
) -> Text {
    let summary = format!(
        "the kernel reads {}, which nothing has written, and the value {}",
        spot_name(case, spot),
        reaches(sink)
    );
    let text = Text::new(summary);
    let Some((buffer, part)) = part.filter(|_| spot.space == Space::Global) else {
        return match spot.space {
            Space::Global => text.because("it still holds the mark that it got when it was allocated").help("clear the buffer before this launch"),
            _ => text
                .because("no thread of the block stores there before the read, and shared memory starts out undefined")
                .help("store a neutral value there first, or keep the read to the part that is filled"),
        };
    };
    let (name, size) = (names.buffer(buffer), names.size(buffer));
    if part == (0..size) {
        return text
            .because(format!("all of {name} ({}) still holds the mark that it got when it was allocated", bytes(size)))
            .help(format!("clear {name} before this launch, as with cudaMemset: new memory need not hold zeros"));
    }
    let [start, last] = [part.start, part.end - 1].map(grouped);
    let short = writer.map(|it| format!("{} did not write them", names.work(it)));
    text.because(format!("bytes {start} to {last} of {name} ({}) still hold the mark that they got when it was allocated", bytes(size)))
        .notes(short)
        .help(format!("write all of {name} that the kernel reads; the size of a copy or a memset is in bytes"))
}

fn endless(test: &str, why: &Endlessness) -> Text {
    let text = Text::new(format!("the loop at {test} never ends"));
    match why {
        Endlessness::NoExit => text
            .because("the compiled loop has no way out, so its test always holds")
            .help("look for a test that cannot fail, as `i >= 0` cannot for an unsigned `i`"),
        Endlessness::Repeats { rounds, compared } => {
            let sides = compared.as_ref().map(|(a, b)| format!("its exit test compares {a} with {b}, and "));
            let when = match rounds {
                1 => "is the same in every round".into(),
                _ => format!("is the same again after {}", count(*rounds, "round")),
            };
            text.because(format!("{}all that the test depends on {when}", sides.unwrap_or_default()))
                .help("look for a step of zero, a counter that is too narrow for its limit, or a cycle in the data")
        }
        Endlessness::StepsOver { counter, limit, step } => text
            .because(format!("it ends only when its counter equals {limit}, and the counter, now {counter}, moves by {step} and steps over that"))
            .help("end the loop with `<` and not with `!=`"),
        Endlessness::Waits => Text::new(format!("the loop at {test} waits for memory that nothing changes"))
            .because("it reads the same value in every round, and the launch was still running when the program was stopped")
            .help("look for a lock that is never released, or a flag that the host or another kernel never sets"),
    }
}

fn streams(
    names: &Names,
    case: &Case,
    conflict: &Conflict,
    buffer: Option<AllocationId>,
) -> Option<Text> {
    let (launch, at) = (case.launch()?, names.at(conflict.made.stack));
    let other = match &conflict.work {
        OtherWork::Launch { id, symbol } => {
            format!("launch {id}, {}{at},", signature_from_layout(symbol, &[]).name)
        }
        OtherWork::Copy => format!("the copy{at}"),
        OtherWork::Fill => format!("the memset{at}"),
    };
    let verb = |kind| if kind == AccessKind::Read { "reads" } else { "writes" };
    let what = buffer.map_or("memory".into(), |it| names.buffer(it));
    let (first, second) = match conflict.made.seq < launch.made.seq {
        true => (other.trim_end_matches(','), "this launch"),
        false => ("this launch", other.trim_end_matches(',')),
    };
    let spot = Spot { space: Space::Global, address: conflict.address.0, size: 1, variable: None };
    let summary = format!(
        "the launch {} {what}, which {other} {} in another stream with no wait between them",
        verb(conflict.own),
        verb(conflict.theirs)
    );
    Some(
        Text::new(summary)
            .because(format!("both use {}, and no event, wait or synchronisation on record orders them", spot_name(case, &spot)))
            .help(format!("record an event after {first}, and have the stream of {second} wait for it with cudaStreamWaitEvent")),
    )
}

fn leak(case: &Case, leak: &Leak) -> Text {
    let (all, at) = (count(leak.count, "allocation"), case.at(case.seen.stack));
    Text::new(format!("{all}{at}, {} in all, are never freed", bytes(leak.bytes)))
        .because(format!("the call allocates round after round, and {} of its buffers were never used again once later ones existed", grouped(leak.abandoned)))
        .help("free each buffer when its round is over, or allocate one before the loop and reuse it")
}
