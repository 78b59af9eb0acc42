//! One call of a timeline, with its arguments, its code and the memory around it.

use std::cell::OnceCell;
use std::sync::Arc;

use anyhow::Result;

use super::regions::{self, Region};
use crate::capsule::{Case, Data, Launch, Reader};
use crate::code::Program;
use crate::code::ptx::Space;
use crate::diagnose::Facts;
use crate::finding::{Evidence, Finding, ThreadFault};
use crate::record::Failure;
use crate::replay::Interpreter;
use crate::report::comparison;
use crate::report::params::{self, ParamRow};
use crate::timeline::Timeline;
use crate::wording::Comparison;

pub struct SelectedCall {
    /// For a call that did not fail, its evidence is empty and its finding means nothing.
    pub failure: Failure,
    /// Its number among the report's failures.
    pub number: Option<usize>,
    /// Its number among the failures and then the captures. Only these have their memory.
    pub saved: Option<usize>,
    /// `None` if it was dropped from a long log.
    pub entry: Option<usize>,
    program: OnceCell<Result<Option<Arc<Program>>>>,
    rows: OnceCell<Vec<ParamRow>>,
    regions: OnceCell<Vec<Region>>,
    comparison: OnceCell<Option<Comparison>>,
}

impl SelectedCall {
    pub fn of_failure(timeline: &Timeline, number: usize) -> Self {
        let Failure { path, capsule, .. } = &timeline.report.failures[number];
        let (entry, mut capsule) =
            (timeline.find(&capsule.case, capsule.case.now()), capsule.clone());
        timeline.quote(&mut capsule.case);
        let selection = Self::new(Failure::new(path.clone(), capsule), entry);
        Self { number: Some(number), saved: Some(number), ..selection }
    }

    pub fn of_entry(timeline: &Timeline, entry: usize) -> Self {
        let (saved, capsule) = match timeline.captured(&timeline.entries[entry]) {
            Some((number, capsule)) => (Some(timeline.report.failures.len() + number), capsule),
            None => (None, timeline.capsule_with_history(entry)),
        };
        Self { saved, ..Self::new(Failure::new(None, capsule), Some(entry)) }
    }

    fn new(failure: Failure, entry: Option<usize>) -> Self {
        let (number, saved, program, rows, regions, comparison) = Default::default();
        Self { failure, number, saved, entry, program, rows, regions, comparison }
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

    pub fn finding(&self) -> &Finding {
        &self.failure.diagnosis.finding
    }

    /// Of the bad access, if that was to global memory.
    pub fn bad_address(&self) -> Option<u64> {
        match self.evidence().explanation.as_ref()?.fault {
            ThreadFault::Access { access, within: None, .. } => {
                matches!(access.space, Space::Global | Space::Const).then_some(access.address)
            }
            _ => None,
        }
    }

    /// With the variables' initial values, which only the PTX has.
    pub fn memory(&self) -> Reader<'_> {
        let capsule = &self.failure.capsule;
        let extents = capsule.memory.values().flat_map(|contents| &contents.extents);
        let initial = |launch| {
            extents.clone().find(|extent| extent.data == Data::Initial)?;
            Some(
                Interpreter::new(capsule, launch, self.program().as_ref().ok()?.as_ref()?).reader(),
            )
        };
        self.launch().and_then(initial).unwrap_or_else(|| Reader::new(capsule, Default::default()))
    }

    /// The launch's PTX, if there is any.
    pub(super) fn program(&self) -> &Result<Option<Arc<Program>>> {
        self.program.get_or_init(|| self.failure.capsule.program())
    }

    /// Of the parameter buffer.
    pub fn rows(&self) -> &[ParamRow] {
        let rows = |launch| params::rows(self.case(), launch);
        self.rows.get_or_init(|| self.launch().map(rows).unwrap_or_default())
    }

    /// Of the parameter buffer, or of the signature if that is longer.
    pub fn size(&self) -> usize {
        self.rows().last().map_or(0, |row| (row.span.offset + row.span.size) as usize)
    }

    /// The row that holds this byte of the parameter buffer.
    pub fn row_at(&self, offset: usize) -> usize {
        self.rows().partition_point(|row| row.span.offset as usize <= offset).saturating_sub(1)
    }

    /// With the last good launch of the kernel.
    pub fn comparison(&self) -> Option<&Comparison> {
        self.comparison.get_or_init(|| comparison(&self.failure)).as_ref()
    }

    pub fn regions(&self) -> &[Region] {
        self.regions.get_or_init(|| {
            regions::all(
                &Facts::new(self.case(), self.evidence(), &self.memory()),
                self.finding().cause,
            )
        })
    }
}
