//! Names the places of a hazard, and says what a thread does at each.

use crate::capsule::{Case, grouped, place};
use crate::code::ptx::{AccessKind, Space};
use crate::finding::{Hazard, HazardKind, Sink, Site, Spot};
use crate::wording::names::Names;

/// As in "scan.cu:12", or else its place in the code.
pub fn line(site: &Site) -> String {
    site.own_source().map_or(site.at.to_string(), |it| place(&it.file, it.line))
}

/// As in "byte 16 of `totals`".
pub fn spot_name(case: &Case, spot: &Spot) -> String {
    let (offset, whole) = match (spot.space, case.live_at(spot.address)) {
        (Space::Shared, _) => (spot.address, Names::array_named(spot.variable.as_deref())),
        (_, Some(buffer)) => (spot.address - buffer.address.0, case.buffer_name(buffer)),
        _ => return format!("address {:#x}", spot.address),
    };
    format!("byte {} of {whole}", grouped(offset))
}

/// Each site, with a sentence such as "thread 3 of block 0 writes byte 12 of `sums`".
pub fn deeds<'a>(case: &Case, hazard: &'a Hazard) -> Vec<(&'a Site, String)> {
    let access = |kind: &AccessKind, spot| {
        let verb = match kind {
            AccessKind::Read => "reads",
            AccessKind::Write => "writes",
            AccessKind::Atomic => "atomically updates",
        };
        format!("{verb} {}", spot_name(case, spot))
    };
    let used = |sink: &Sink| match sink {
        Sink::Output => "stores what it makes of the value".into(),
        Sink::Address => "uses the value in an address".into(),
        Sink::Branch => "branches on the value".into(),
    };
    let both: [String; 2] = match &hazard.kind {
        HazardKind::Race { spot, first, second, .. } => [access(first, spot), access(second, spot)],
        HazardKind::Unwritten { spot, sink } => [access(&AccessKind::Read, spot), used(sink)],
        HazardKind::AbsentLane { lane, sink } => [format!("shuffles from lane {lane}"), used(sink)],
        HazardKind::OutsideMask { .. } => ["is not in the mask".into(), String::new()],
        HazardKind::SkippedBarrier { .. } => {
            ["waits here".into(), "gets here without waiting".into()]
        }
        HazardKind::SplitBarrier { .. } | HazardKind::Deadlock { .. } => {
            ["waits here".into(), "waits here instead".into()]
        }
        HazardKind::Endless { .. } => ["never leaves this loop".into(), String::new()],
    };
    let shape = case.launch().map(|launch| launch.call.shape).unwrap_or_default();
    let sentence = |(site, deed): (&'a Site, String)| {
        (site, format!("{} {deed}", shape.thread_name(site.thread, site.block)))
    };
    hazard.sites().zip(both).map(sentence).collect()
}
