//! What every hypothesis of this cause has in common.

use crate::diagnose::extent::Extent;
use crate::diagnose::mistake::{BoundsFlaw, MissingBoundsCheck};
use crate::diagnose::{Facts, Hypothesis, Standing};

/// A hypothesis that the buffer is right, and that the launch has this flaw.
pub fn flawed<'a>(
    facts: &Facts<'a>,
    extent: &Extent<'a>,
    standing: Standing,
    flaw: BoundsFlaw,
) -> Hypothesis {
    let stated = extent.stated_size().map(|length| length.product.clone());
    Hypothesis::new(standing, MissingBoundsCheck { buffer: extent.buffer.id, flaw, stated })
        .argument(extent.argument)
        .explaining(extent.buffer_is_right(facts))
        .explaining(extent.stated())
}
