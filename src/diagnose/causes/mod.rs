//! One rule for each cause. `docs/causes.md` says what each means to a user.

mod argument_mismatch;
mod argument_size;
mod bad_index;
mod bad_pointer_table;
mod bad_tensor_map;
mod device_assert;
mod device_heap_exhausted;
mod element_type;
mod external_fault;
mod failed_call;
mod guard_alignment;
mod host_dereference;
mod host_pointer;
mod ignored_error;
mod index_overflow;
mod launch_config;
mod library_call;
mod misaligned_argument;
mod misaligned_pointer;
mod missing_bounds_check;
mod non_finite_value;
mod null_pointer;
mod out_of_bounds;
mod oversized_stride;
mod overwritten;
mod parents_pointer;
mod shared_memory_overrun;
mod silent;
mod stack_overflow;
mod stream_race;
mod surface;
mod undersized_allocation;
mod unexplained;
mod uninitialized_memory;
mod unseen_memory;
mod use_after_free;
mod wrong_device;

pub use bad_pointer_table::strays;
pub use unseen_memory::lacks_memory;

use super::{Facts, Hypothesis};

/// Adds its hypotheses to a list of its own. The result only lets a rule give up with `?`.
pub type Rule = fn(&Facts, &mut Vec<Hypothesis>) -> Option<()>;

/// The order decides nothing.
pub const RULES: &[Rule] = &[
    argument_mismatch::examine,
    argument_size::examine,
    bad_index::examine,
    bad_pointer_table::examine,
    bad_tensor_map::examine,
    device_assert::examine,
    device_heap_exhausted::examine,
    element_type::examine,
    external_fault::examine,
    failed_call::examine,
    guard_alignment::examine,
    host_dereference::examine,
    host_pointer::examine,
    ignored_error::examine,
    index_overflow::examine,
    launch_config::examine,
    library_call::examine,
    misaligned_argument::examine,
    misaligned_pointer::examine,
    missing_bounds_check::examine,
    non_finite_value::examine,
    null_pointer::examine,
    out_of_bounds::examine,
    oversized_stride::examine,
    overwritten::examine,
    parents_pointer::examine,
    shared_memory_overrun::examine,
    silent::examine,
    stack_overflow::examine,
    stream_race::examine,
    surface::examine,
    undersized_allocation::examine,
    unexplained::examine,
    uninitialized_memory::examine,
    unseen_memory::examine,
    use_after_free::examine,
    wrong_device::examine,
];
