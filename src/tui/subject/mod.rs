//! The call that the views are about, with what each view lists of it.

mod chain;
mod fields;
mod listing;
mod regions;

use std::cell::OnceCell;

pub use chain::{Link, Part, Role};
pub use fields::{Field, Knob};
pub use listing::Listing;
pub use regions::{Region, Steps};

use crate::capsule::{Case, Launch};
use crate::finding::{Evidence, Finding, Mishap};
use crate::ptx::Space;
use crate::report::Failure;
use crate::report::params::{self, Row};
use crate::report::timeline::Timeline;

/// Each list is made when it is first shown.
pub struct Subject {
    /// For a call that did not fail, its evidence is empty and its finding means nothing.
    pub failure: Failure,
    /// Its number among the report's failures.
    pub finding: Option<usize>,
    /// Its number among the failures and then the captures. Only these have their memory.
    pub saved: Option<usize>,
    /// `None` if it was dropped from a long log.
    pub entry: Option<usize>,
    chain: OnceCell<Vec<Link>>,
    rows: OnceCell<Vec<Row>>,
    regions: OnceCell<Vec<Region>>,
    listing: OnceCell<Listing>,
    fields: OnceCell<Vec<Field>>,
}

impl Subject {
    pub fn of_failure(timeline: &Timeline, number: usize) -> Self {
        let Failure { path, capsule, .. } = &timeline.report.failures[number];
        let (entry, mut capsule) =
            (timeline.find(&capsule.case, capsule.case.now()), capsule.clone());
        timeline.quote(&mut capsule.case);
        let subject = Self::new(Failure::new(path.clone(), capsule), entry);
        Self { finding: Some(number), saved: Some(number), ..subject }
    }

    pub fn of_entry(timeline: &Timeline, entry: usize) -> Self {
        let (saved, capsule) = match timeline.captured(&timeline.entries[entry]) {
            Some((number, capsule)) => (Some(timeline.report.failures.len() + number), capsule),
            None => (None, timeline.capsule_with_history(entry)),
        };
        Self { saved, ..Self::new(Failure::new(None, capsule), Some(entry)) }
    }

    fn new(failure: Failure, entry: Option<usize>) -> Self {
        let (finding, saved, chain, rows, regions, listing, fields) = Default::default();
        Self { failure, finding, saved, entry, chain, rows, regions, listing, fields }
    }

    pub fn case(&self) -> &Case {
        &self.failure.capsule.case
    }

    pub fn launch(&self) -> Option<&Launch> {
        self.case().launch()
    }

    pub fn evidence(&self) -> &Evidence {
        &self.failure.diagnosis.evidence
    }

    pub fn verdict(&self) -> &Finding {
        &self.failure.diagnosis.finding
    }

    /// Of the bad access, if that was to global memory.
    pub fn bad_address(&self) -> Option<u64> {
        match self.evidence().explanation.as_ref()?.mishap {
            Mishap::Access { access, within: None, .. } => {
                matches!(access.space, Space::Global | Space::Const).then_some(access.address)
            }
            _ => None,
        }
    }

    pub fn chain(&self, timeline: &Timeline) -> &[Link] {
        self.chain.get_or_init(|| chain::links(self, timeline))
    }

    /// Of the parameter buffer.
    pub fn rows(&self) -> &[Row] {
        let rows = |launch| params::rows(self.case(), launch);
        self.rows.get_or_init(|| self.launch().map(rows).unwrap_or_default())
    }

    /// The row that holds this byte of the parameter buffer.
    pub fn row_at(&self, offset: usize) -> usize {
        self.rows().partition_point(|row| row.span.offset as usize <= offset).saturating_sub(1)
    }

    pub fn regions(&self) -> &[Region] {
        self.regions.get_or_init(|| regions::all(self))
    }

    pub fn listing(&self) -> &Listing {
        self.listing.get_or_init(|| Listing::of(self))
    }

    pub fn fields(&self) -> &[Field] {
        self.fields.get_or_init(|| fields::all(self))
    }
}
