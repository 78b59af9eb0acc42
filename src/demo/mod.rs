//! Small programs that each make one mistake, and the same programs without it.
//!
//! They use the driver through cudarc, as a user's program would, and run alike on a GPU and on the
//! CPU device. Their kernels are in `sample_kernels`. Only `stream-race` needs a GPU, since the
//! CPU device's streams never race.

mod argument_mismatch;
mod argument_size;
mod bad_index;
mod bad_pointer_table;
mod bad_tensor_map;
mod barrier_misuse;
mod data_race;
mod device_assert;
mod device_heap_exhausted;
mod element_type;
mod endless_loop;
mod failed_call;
mod host_dereference;
mod host_pointer;
mod ignored_error;
mod index_overflow;
mod launch_config;
mod memory_leak;
mod misaligned_argument;
mod misaligned_pointer;
mod missing_bounds_check;
mod non_finite_value;
mod null_pointer;
mod out_of_bounds;
mod oversized_stride;
mod shared_memory_overrun;
mod stack_overflow;
mod stream_race;
mod support;
mod undersized_allocation;
mod unexplained;
mod uninitialized_memory;
mod use_after_free;
mod wrong_device;

/// The hidden command that runs a demo's program unwatched.
pub const COMMAND: &str = "sample";

pub struct Demo {
    pub cause: &'static str,
    pub faults: Faults,
    pub run: fn(fixed: bool) -> anyhow::Result<()>,
}

/// When a demo's mistake raises an error.
pub enum Faults {
    Always,
    /// On a GPU, the bad access may land in the driver's own memory, and raise no error.
    AlwaysOnCpuDevice,
    OnlyUnderGuard,
    OnlyUnderCheck,
    /// As `OnlyUnderCheck`, but its kernel never ends, so it is kept off the GPU.
    Hangs,
}

pub const ALL: &[Demo] = &[
    Demo { faults: Faults::AlwaysOnCpuDevice, ..loud("oversized-stride", oversized_stride::run) },
    loud("misaligned-argument", misaligned_argument::run),
    loud("argument-size", argument_size::run),
    loud("argument-mismatch", argument_mismatch::run),
    loud("misaligned-pointer", misaligned_pointer::run),
    loud("host-dereference", host_dereference::run),
    loud("host-pointer", host_pointer::run),
    silent("bad-pointer-table", bad_pointer_table::run),
    loud("null-pointer", null_pointer::run),
    loud("ignored-error", ignored_error::run),
    silent("undersized-allocation", undersized_allocation::run),
    silent("missing-bounds-check", missing_bounds_check::run),
    loud("bad-index", bad_index::run),
    loud("element-type", element_type::run),
    loud("uninitialized-memory", uninitialized_memory::run),
    loud("non-finite-value", non_finite_value::run),
    loud("index-overflow", index_overflow::run),
    loud("use-after-free", use_after_free::run),
    loud("wrong-device", wrong_device::run),
    loud("stream-race", stream_race::run),
    checked("data-race", data_race::run),
    checked("barrier-misuse", barrier_misuse::run),
    Demo { faults: Faults::Hangs, ..checked("endless-loop", endless_loop::run) },
    checked("memory-leak", memory_leak::run),
    loud("shared-memory-overrun", shared_memory_overrun::run),
    silent("bad-tensor-map", bad_tensor_map::run),
    loud("stack-overflow", stack_overflow::run),
    loud("device-heap-exhausted", device_heap_exhausted::run),
    loud("device-assert", device_assert::run),
    loud("launch-config", launch_config::run),
    loud("failed-call", failed_call::run),
    loud("out-of-bounds", out_of_bounds::run),
    loud("unexplained", unexplained::run),
];

pub fn named(cause: &str) -> Option<&'static Demo> {
    ALL.iter().find(|demo| demo.cause == cause)
}

/// Whether a process with this command line is a demo's program.
pub fn is_demo(command: &[String]) -> bool {
    matches!(command, [_, word, cause, ..] if word == COMMAND && named(cause).is_some())
}

const fn loud(cause: &'static str, run: fn(bool) -> anyhow::Result<()>) -> Demo {
    Demo { cause, faults: Faults::Always, run }
}

const fn silent(cause: &'static str, run: fn(bool) -> anyhow::Result<()>) -> Demo {
    Demo { cause, faults: Faults::OnlyUnderGuard, run }
}

const fn checked(cause: &'static str, run: fn(bool) -> anyhow::Result<()>) -> Demo {
    Demo { cause, faults: Faults::OnlyUnderCheck, run }
}

/// The text of a demo's kernel, by the path that its PTX gives.
pub fn source(path: &str) -> Option<&'static str> {
    macro_rules! sources {
        ($($name:literal)*) => {
            match path {
                $(concat!("sample_kernels/", $name, ".cu") => {
                    Some(include_str!(concat!("../../sample_kernels/", $name, ".cu")))
                })*
                _ => None,
            }
        };
    }
    sources! {
        "apply_filter" "apply_gains" "dim_image" "draw_products" "fill_ramp" "log_losses"
        "look_up_prices" "mark_buckets" "mark_rows" "negate" "number_tiles" "reverse" "square"
        "store_tiles" "sum_levels" "sum_quads" "take_roots" "to_kelvin"
        "smooth_window" "block_sums" "sum_strided"
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::code::ptx::Module;

    #[test]
    fn only_a_demos_command_line_is_a_demo() {
        let is = |line: &str| is_demo(&Vec::from_iter(line.split(' ').map(String::from)));
        assert!(is("/bin/cufault sample bad-index --fixed"));
        assert!(!is("./app sample 3") && !is("./app bad-index") && !is("./app"));
    }

    #[test]
    fn every_kernel_can_be_quoted_from_the_path_in_its_ptx() {
        let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/sample_kernels")).unwrap();
        let paths = folder.map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.extension().is_some_and(|it| it == "ptx")) {
            let module = Module::parse(&fs::read_to_string(path).unwrap()).unwrap();
            for kernel in module.signatures() {
                let at = module.kernel_source(&kernel.symbol).unwrap();
                let line = source(&at.file).unwrap().lines().nth(at.line as usize - 1).unwrap();
                assert!(line.contains(&kernel.symbol), "{} is stale", at.file);
            }
        }
    }
}
