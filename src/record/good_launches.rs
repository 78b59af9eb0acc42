//! Finds each suspect's last good launch: the latest earlier one of its kernel that finished.
//!
//! Marks do not follow every launch, so the launches just before a suspect are often not known to
//! have finished. But a stream runs its work in order: if this suspect is the one that failed, then
//! those before it in its stream finished. So each suspect gets the answer that holds if it is the
//! culprit, and narrowing has nothing to put right.

mod live;
mod series;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use live::LiveBuffers;
use series::{Given, Series};

use crate::capsule::{Case, GoodLaunch, Launch, words};
use crate::trace::{
    Clock, Event, GraphId, GraphNode, KernelCall, KernelId, LaunchId, Packing, Record, Seq,
    StackId, StreamId,
};

/// What became of the work in a log.
pub struct Outcomes {
    pub finished: Clock,
    pub refused: HashSet<Seq>,
}

/// The launches of one kernel, from one call site or from all.
#[derive(Default)]
struct Launches {
    finished: Option<Series>,
    /// For each stream with launches in flight, the series as it is if they finished too.
    in_flight: HashMap<StreamId, Series>,
}

/// A kernel that some suspect runs.
struct Watched {
    /// One of those suspects, for its signature.
    like: Launch,
    /// Under `None`, from anywhere. Only the suspects' call sites are listed.
    by_site: HashMap<Option<StackId>, Launches>,
}

struct Scan {
    watched: Vec<Watched>,
    /// A kernel has a new id when its module is loaded again, or an attribute is set.
    ids: HashMap<KernelId, usize>,
    live: LiveBuffers,
    /// Kept for its allocations.
    given: Given,
}

/// Sets `good` in each suspect. `records` are the log's, from its start.
pub fn find(records: impl Iterator<Item = Record>, outcomes: &Outcomes, case: &mut Case) {
    let Some(last) = case.suspects.last().map(|suspect| suspect.made.seq) else { return };
    let (mut scan, ran) = (Scan::new(case), case.symptom.ran());
    let mut suspects = case.suspects.iter_mut().peekable();
    let mut graphs: HashMap<GraphId, Vec<(u64, GraphNode)>> = HashMap::new();
    for Record { seq, stack, event, .. } in records.take_while(|record| record.seq <= last) {
        // The nodes of one graph may run side by side, so none is another's good launch.
        while let Some(suspect) = suspects.next_if(|suspect| suspect.made.seq <= seq) {
            suspect.good = scan.good_launch(suspect);
        }
        // `Some` with the stream if it is in flight. A launch that never ran waited for nothing.
        let standing = |stream| match outcomes.finished.covers(stream, seq) {
            _ if outcomes.refused.contains(&seq) => None,
            true => Some(None),
            false => ran.then_some(Some(stream)),
        };
        match event {
            Event::Kernel(kernel) => {
                let is_it = |it: &Watched| {
                    (&it.like.kernel.name, &it.like.kernel.layout) == (&kernel.name, &kernel.layout)
                };
                scan.ids.extend(scan.watched.iter().position(is_it).map(|at| (kernel.id, at)));
            }
            Event::Launch(launch) => {
                if let Some(in_flight) = standing(launch.stream) {
                    scan.add(launch.id, &launch.call, stack, in_flight);
                }
            }
            Event::Graph(graph) => {
                let nodes = (0..).zip(graph.nodes);
                let nodes = nodes.filter(|(_, node)| scan.ids.contains_key(&node.call.kernel));
                graphs.insert(graph.id, nodes.collect());
            }
            Event::GraphLaunch(launch) => {
                let Some(in_flight) = standing(launch.stream) else { continue };
                for (index, node) in graphs.get(&launch.graph).into_iter().flatten() {
                    let id = LaunchId(launch.first.0.wrapping_add(*index));
                    scan.add(id, &node.call, node.stack.or(stack), in_flight);
                }
            }
            // What the launches that were dropped from the log were given is not known.
            Event::Dropped(_) => scan.all_series().for_each(Series::restart),
            event => scan.live.apply(&event),
        }
    }
}

impl Scan {
    fn new(case: &Case) -> Self {
        let (mut watched, mut places) = (Vec::new(), HashMap::new());
        for suspect in case.suspects.iter().filter(|suspect| !suspect.kernel.name.is_empty()) {
            let kernel = (&suspect.kernel.name, &suspect.kernel.layout);
            let at = *places.entry(kernel).or_insert_with(|| {
                watched.push(Watched { like: suspect.clone(), by_site: HashMap::new() });
                watched.len() - 1
            });
            for site in [None, suspect.origin()] {
                watched[at].by_site.entry(site).or_default();
            }
        }
        Self { watched, ids: HashMap::new(), live: LiveBuffers::new(case), given: Given::default() }
    }

    fn add(
        &mut self,
        id: LaunchId,
        call: &KernelCall,
        site: Option<StackId>,
        in_flight: Option<StreamId>,
    ) {
        let Some(watched) = self.ids.get(&call.kernel).map(|&at| &mut self.watched[at]) else {
            return;
        };
        if matches!(call.packing, Packing::BadSlot { .. }) {
            return;
        }
        let (given, live) = (&mut self.given, &self.live);
        (given.id, given.shape) = (id, call.shape);
        arguments(&watched.like, &call.buffer, &mut given.params);
        given.targets.clear();
        let pointers = words(&given.params, 8);
        given.targets.extend(pointers.filter_map(|(at, word)| live.target(at as u32, word)));
        for site in [None].into_iter().chain(site.map(Some)) {
            if let Some(launches) = watched.by_site.get_mut(&site) {
                launches.add(given, in_flight);
            }
        }
    }

    fn good_launch(&self, suspect: &Launch) -> Option<GoodLaunch> {
        let by_site = &self.watched[*self.ids.get(&suspect.kernel.id)?].by_site;
        [suspect.origin(), None].into_iter().find_map(|site| {
            let launches = by_site.get(&site)?;
            let finished = launches.finished.as_ref().map(|series| (series, false));
            let in_flight = launches.in_flight.get(&suspect.stream).map(|series| (series, true));
            let both = finished.into_iter().chain(in_flight);
            let (series, was_suspect) = both.max_by_key(|(series, _)| series.last())?;
            Some(series.summary(site.is_some(), was_suspect))
        })
    }

    fn all_series(&mut self) -> impl Iterator<Item = &mut Series> {
        let all = self.watched.iter_mut().flat_map(|watched| watched.by_site.values_mut());
        all.flat_map(|it| it.finished.iter_mut().chain(it.in_flight.values_mut()))
    }
}

impl Launches {
    fn add(&mut self, given: &Given, in_flight: Option<StreamId>) {
        let longer = |series: Option<Series>| {
            let Some(mut series) = series else { return Series::new(given) };
            series.push(given);
            series
        };
        match in_flight {
            None => self.finished = Some(longer(self.finished.take())),
            Some(stream) => {
                let so_far = self.in_flight.remove(&stream).or_else(|| self.finished.clone());
                self.in_flight.insert(stream, longer(so_far));
            }
        }
    }
}

/// Fills `params` with the bytes of `buffer` that belong to a parameter of `like`'s kernel.
fn arguments(like: &Launch, buffer: &[u8], params: &mut Vec<u8>) {
    let moved = like.in_signature_layout(buffer);
    let buffer = moved.as_deref().unwrap_or(buffer);
    params.clear();
    params.resize(like.signature.size() as usize, 0);
    for span in like.spans() {
        let written = span.range().start..span.range().end.min(buffer.len());
        if let (Some(to), Some(from)) = (params.get_mut(written.clone()), buffer.get(written)) {
            to.copy_from_slice(from);
        }
    }
}
