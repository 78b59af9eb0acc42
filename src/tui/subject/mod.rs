//! The call that the views are about, with what each view lists of it.

mod chain;
mod fields;
mod listing;
mod regions;

use std::cell::OnceCell;

pub use chain::{Link, Part, Role};
pub use fields::Field;
pub use listing::Listing;
pub use regions::{Region, Steps};

use crate::capsule::{Case, Launch};
use crate::finding::{Evidence, Finding};
use crate::report::Failure;
use crate::report::params::{self, Row};
use crate::report::timeline::Timeline;

/// Each list is made when it is first shown.
pub struct Subject {
    /// For a call that did not fail, its evidence is empty and its finding means nothing.
    pub failure: Failure,
    /// Its number among the report's failures.
    pub finding: Option<usize>,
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
        Self::new(Failure::new(path.clone(), capsule), Some(number), entry)
    }

    pub fn of_entry(timeline: &Timeline, entry: usize) -> Self {
        Self::new(Failure::new(None, timeline.capsule_with_history(entry)), None, Some(entry))
    }

    fn new(failure: Failure, finding: Option<usize>, entry: Option<usize>) -> Self {
        let (chain, rows, regions, listing, fields) = Default::default();
        Self { failure, finding, entry, chain, rows, regions, listing, fields }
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
