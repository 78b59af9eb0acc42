//! One rule for each cause. `docs/causes.md` says what each means to a user.

mod argument_mismatch;
mod argument_size;
mod bad_index;
mod bad_pointer_table;
mod device_assert;
mod external_fault;
mod failed_call;
mod guard_alignment;
mod host_dereference;
mod host_pointer;
mod ignored_error;
mod index_overflow;
mod launch_config;
mod misaligned_argument;
mod misaligned_pointer;
mod missing_bounds_check;
mod null_pointer;
mod out_of_bounds;
mod oversized_stride;
mod overwritten;
mod shared_memory_overrun;
mod stack_overflow;
mod stream_race;
mod undersized_allocation;
mod unexplained;
mod unseen_memory;
mod use_after_free;

pub use bad_pointer_table::strays;
pub use unseen_memory::lacks_memory;

use super::{Facts, Hypothesis};

/// Adds the hypotheses that the facts support. The result only lets a rule give up with `?`.
type Rule = fn(&Facts, &mut Vec<Hypothesis>) -> Option<()>;

/// From the earliest kind of mistake to the latest, and then the two that name none.
pub const RULES: &[Rule] = &[
    external_fault::examine,
    guard_alignment::examine,
    host_dereference::examine,
    failed_call::examine,
    overwritten::examine,
    ignored_error::examine,
    misaligned_argument::examine,
    unseen_memory::examine,
    argument_size::examine,
    argument_mismatch::examine,
    launch_config::examine,
    stream_race::examine,
    bad_pointer_table::examine,
    use_after_free::examine,
    null_pointer::examine,
    host_pointer::examine,
    misaligned_pointer::examine,
    device_assert::examine,
    stack_overflow::examine,
    index_overflow::examine,
    bad_index::examine,
    shared_memory_overrun::examine,
    oversized_stride::examine,
    missing_bounds_check::examine,
    undersized_allocation::examine,
    out_of_bounds::examine,
    unexplained::examine,
];
