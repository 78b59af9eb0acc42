//! What is left in a shrunk capsule, for whoever decides where it may go.

use std::path::Path;

use super::style::{BOLD, GOOD, PLAIN, Page};
use crate::capsule::{Capsule, bytes, count};

pub fn inventory(whole: &Capsule, shrunk: &Capsule, path: &Path, size: u64) -> String {
    let (case, mut page) = (&shrunk.case, Page::default());
    let found = shrunk.diagnosis.as_ref().map_or(String::new(), |diagnosis| {
        format!(" and gives {} again ({})", diagnosis.finding.cause, diagnosis.finding.confidence)
    });
    let opening = format!(": {} takes {}{found}", path.display(), bytes(size));
    page.line(&[(GOOD, "shrunk"), (PLAIN, &opening)]);
    let mut left = |label, text: &str| page.labelled(BOLD, label, text);

    for image in shrunk.images.values() {
        let what = match case.launch() {
            Some(launch) if image.starts_with(b".version") && shrunk.image() == Some(image) => {
                format!(
                    "the PTX of `{}`, with the functions, variables and strings that it uses",
                    launch.signature.name
                )
            }
            _ => "the whole module, with any paths in it".into(),
        };
        left("code", &format!("{what} ({})", bytes(image.len() as u64)));
    }
    if let Some(text) = shrunk.lifted() {
        left("code", &format!("the kernel's machine code, lifted ({})", bytes(text.len() as u64)));
    }
    if let Some(launch) = case.launch() {
        let grid = launch.call.shape.grid;
        let kept: Vec<_> = case.blocks.iter().map(|&at| grid.position(at).as_position()).collect();
        let kept = match kept.len() {
            0 => format!("all {}", grid.count()),
            some => format!("{some} of {}, at {}", grid.count(), kept.join(", ")),
        };
        left("blocks", &kept);
    }
    let total = |capsule: &Capsule| {
        bytes(capsule.memory.values().map(|known| known.data_bytes()).fold(0, u64::saturating_add))
    };
    let buffers = shrunk.memory.iter().filter(|(_, known)| known.data_bytes() > 0);
    let buffers = buffers.filter_map(|(id, known)| {
        let name = case.buffer_name(case.buffer(*id)?);
        Some(format!("\n{} of {name}", bytes(known.data_bytes())))
    });
    left(
        "memory",
        &format!("{} of {}{}", total(shrunk), total(whole), buffers.collect::<String>()),
    );
    for (file, lines) in case.sources.iter().filter(|(_, lines)| !lines.is_empty()) {
        left("source", &format!("{} of {file}", count(lines.len() as u64, "line")));
    }
    left(
        "record",
        &format!(
            "the launch's arguments, the addresses and sizes of {}, {}, and the functions in {}",
            count(case.buffers.len() as u64, "buffer"),
            count(case.history.len() as u64, "earlier call"),
            count(case.stacks.len() as u64, "host stack"),
        ),
    );
    page.finish()
}
