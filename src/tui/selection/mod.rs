//! The call that the views are about, with what each view lists of it.

mod call;
mod chain;
mod fields;
mod listing;
mod regions;
mod steps;

use std::cell::OnceCell;
use std::ops::Deref;

use call::SelectedCall;
pub use chain::{ChainLink, LinkPart, LinkRole, how_made};
pub use fields::{Field, FieldKind};
pub use listing::Listing;
pub use regions::Region;
pub use steps::Stride;

use crate::timeline::Timeline;

/// Each list is made when it is first shown.
pub struct Selection {
    call: SelectedCall,
    chain: OnceCell<Vec<ChainLink>>,
    listing: OnceCell<Listing>,
    fields: OnceCell<Vec<Field>>,
}

impl Deref for Selection {
    type Target = SelectedCall;

    fn deref(&self) -> &SelectedCall {
        &self.call
    }
}

impl Selection {
    pub fn of_failure(timeline: &Timeline, number: usize) -> Self {
        Self::new(SelectedCall::of_failure(timeline, number))
    }

    pub fn of_entry(timeline: &Timeline, entry: usize) -> Self {
        Self::new(SelectedCall::of_entry(timeline, entry))
    }

    fn new(call: SelectedCall) -> Self {
        let (chain, listing, fields) = Default::default();
        Self { call, chain, listing, fields }
    }

    pub fn chain(&self, timeline: &Timeline) -> &[ChainLink] {
        let can_replay = || !self.fields().is_empty();
        self.chain.get_or_init(|| chain::links(self, timeline, can_replay(), || self.listing()))
    }

    pub fn listing(&self) -> &Listing {
        self.listing.get_or_init(|| Listing::of(&self.call))
    }

    pub fn fields(&self) -> &[Field] {
        self.fields.get_or_init(|| fields::all(&self.call))
    }
}
