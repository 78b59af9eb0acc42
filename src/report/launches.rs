//! Every launch of a timeline, as text or as JSON.

use std::io::{self, Write};

use regex::Regex;

use super::style::{BAD, FAINT, GOOD, PLAIN, Page, UNSURE};
use super::{calls, json, params, text};
use crate::timeline::{Entry, EntryKind, Status, Timeline};

pub struct Listing<'a> {
    /// Lists only the kernels whose name matches.
    pub kernel: Option<&'a Regex>,
    /// Whether each launch comes with its parameter buffer.
    pub params: bool,
    pub json: bool,
}

/// Writes as it goes, since there may be millions. Text has ANSI styles, for `anstream`.
pub fn list_launches(
    timeline: &Timeline,
    listing: &Listing,
    to: &mut impl Write,
) -> io::Result<()> {
    let names = timeline.kernels.iter().map(|kernel| &kernel.name);
    let wanted: Vec<_> =
        names.map(|name| listing.kernel.is_none_or(|pattern| pattern.is_match(name))).collect();
    let launches = timeline.launches().filter(
        |entry| matches!(entry.kind, EntryKind::Launch { kernel, .. } if wanted[kernel as usize]),
    );
    if listing.json {
        write!(to, "{{\"schema\": {}, \"launches\": [", json::SCHEMA)?;
        for (index, entry) in launches.enumerate() {
            let comma = if index > 0 { "," } else { "" };
            write!(to, "{comma}\n  {}", json::launch(timeline, &entry, listing.params))?;
        }
        return writeln!(to, "\n]}}");
    }
    let mut launches = launches.peekable();
    match (launches.peek(), listing.kernel) {
        (None, Some(pattern)) => {
            return writeln!(to, "no launch is of a kernel that matches `{pattern}`");
        }
        (None, None) => return writeln!(to, "no launch is on record"),
        _ => {}
    }
    launches
        .try_for_each(|entry| to.write_all(as_text(timeline, &entry, listing.params).as_bytes()))
}

fn as_text(timeline: &Timeline, entry: &Entry, with_params: bool) -> String {
    let style = match entry.status {
        Status::Finished => GOOD,
        Status::Suspect => UNSURE,
        status if status.is_problem() => BAD,
        _ => FAINT,
    };
    let (title, site) = calls::describe(timeline, entry);
    let process = (timeline.process_count() > 1)
        .then(|| format!("{:11} ", calls::process_name(timeline, entry.process)));
    let digits = timeline.report.launches().to_string().len();
    let (id, stream) = (entry.launch().unwrap_or_default(), entry.stream.unwrap_or_default());
    let mut page = Page::default();
    page.line(&[
        (PLAIN, &format!("{}launch {id:<digits$}  ", process.unwrap_or_default())),
        (style, &format!("{:9}", calls::status_name(entry.status))),
        (PLAIN, &format!("  stream {stream}  {title}")),
        (FAINT, &site.map_or(String::new(), |site| format!(" at {site}"))),
    ]);
    if with_params {
        let capsule = timeline.capsule(entry);
        if let Some(launch) = capsule.case.launch() {
            let guilty =
                capsule.diagnosis.as_ref().and_then(|diagnosis| diagnosis.finding.argument);
            text::table(&mut page, &params::rows(&capsule.case, launch), guilty);
        }
        page.gap();
    }
    page.finish()
}
