//! Every launch of a timeline, as text or as JSON.

use std::io::{self, Write};

use regex::Regex;
use serde_json::json;

use super::style::{BAD, FAINT, GOOD, PLAIN, Page, UNSURE};
use super::{json, params, text};
use crate::timeline::{Entry, Status, Timeline, What};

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
        |entry| matches!(entry.what, What::Launch { kernel, .. } if wanted[kernel as usize]),
    );
    if listing.json {
        write!(to, "{{\"schema\": 1, \"launches\": [")?;
        for (index, entry) in launches.enumerate() {
            write!(
                to,
                "{}\n  {}",
                if index > 0 { "," } else { "" },
                crate::report::printable_json(
                    &as_json(timeline, &entry, listing.params).to_string()
                )
            )?;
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

impl Timeline {
    /// With the kernels of every graph, whether or not they have entries.
    fn launches(&self) -> impl Iterator<Item = Entry> {
        self.entries.iter().enumerate().flat_map(|(index, entry)| {
            let next = self.entries.get(index + 1);
            let listed =
                next.is_some_and(|next| (next.process, next.seq) == (entry.process, entry.seq));
            let nodes = if listed { Vec::new() } else { self.process(entry).nodes(entry) };
            entry.launch().map(|_| *entry).into_iter().chain(nodes)
        })
    }
}

fn as_text(timeline: &Timeline, entry: &Entry, with_params: bool) -> String {
    let style = match entry.status {
        Status::Finished => GOOD,
        Status::Suspect => UNSURE,
        status if status.is_problem() => BAD,
        _ => FAINT,
    };
    let (title, site) = timeline.describe(entry);
    let process = (timeline.process_count() > 1)
        .then(|| format!("{:11} ", timeline.process_name(entry.process)));
    let digits = timeline.report.launches().to_string().len();
    let (id, stream) = (entry.launch().unwrap_or_default(), entry.stream.unwrap_or_default());
    let mut page = Page::default();
    page.line(&[
        (PLAIN, &format!("{}launch {id:<digits$}  ", process.unwrap_or_default())),
        (style, &format!("{:9}", entry.status.name())),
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

fn as_json(timeline: &Timeline, entry: &Entry, with_params: bool) -> serde_json::Value {
    let case = timeline.capsule(entry).case;
    let (launch, process) = (case.launch(), &case.process);
    let sides = |size: crate::cuda::Dim3| [size.x, size.y, size.z];
    let mut value = json!({
        "launch": entry.launch(),
        "state": entry.status.name().replace(' ', "-"),
        "kernel": launch.map(|launch| &launch.signature.name),
        "grid": launch.map(|launch| sides(launch.call.shape.grid)),
        "block": launch.map(|launch| sides(launch.call.shape.block)),
        "shared": launch.map(|launch| launch.call.shape.shared),
        "stream": entry.stream,
        "graph": launch.and_then(|launch| Some(launch.node.as_ref()?.graph)),
        "process": {"host": process.host, "pid": process.pid, "rank": process.rank},
        "location": json::location(&case, launch.and_then(|launch| launch.made.stack)),
    });
    if with_params {
        value["arguments"] = json::arguments(&case).into();
    }
    value
}
