//! Replays a launch that the user has changed, with no diagnosis.

use anyhow::{Context, Result};

use super::investigation::Investigation;
use super::sequence::{CheckedReplay, PlainLayouts, PlainReplay, Policy, Replays};
use crate::capsule::Capsule;
use crate::finding::Layout;
use crate::replay::{Replayed, Replayer};

/// The replay that is about to start.
pub enum WhatIfStage {
    Checked,
    Plain,
}

/// The outcome of the last replay that it took, with the coverage of the checked one.
pub fn what_if(
    capsule: &Capsule,
    layout: Layout,
    replayer: &Replayer,
    on_stage: impl Fn(WhatIfStage),
) -> Result<Replayed> {
    if capsule.program()?.is_some() {
        on_stage(WhatIfStage::Checked);
    }
    let policy = Policy {
        checked: CheckedReplay::Only(layout),
        plain: PlainReplay::IfChecksPass,
        layouts: PlainLayouts::Only(layout),
    };
    let Replays { checked, mut plain } = Investigation::new(capsule.clone(), replayer)
        .replay(policy, || on_stage(WhatIfStage::Plain));
    match plain.pop() {
        Some((_, plain)) => Ok(Replayed { coverage: checked.and_then(|it| it.coverage), ..plain }),
        None => checked.context("nothing was replayed"),
    }
}
