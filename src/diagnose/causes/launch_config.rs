//! The driver refused the launch, so it never ran.

mod cluster;

use cluster::Clusters;

use crate::capsule::{Launch, Symptom, bytes};
use crate::cuda::CuResult;
use crate::diagnose::{Facts, Hypothesis, Standing};
use crate::finding::{Cause, Confidence};

// These limits are the same on every GPU since Kepler.
const THREADS: u64 = 1024;
const BLOCK_DEPTH: u32 = 64;
const GRID_HEIGHT: u32 = 65535;
const SHARED_WITHOUT_ASKING: u32 = 48 << 10;
const MAX_DYNAMIC_SHARED_ATTRIBUTE: u32 = 8;
/// `CUsharedMemoryMode`, as an attribute of a launch and of a function. Past `REQUIRE_PORTABLE`,
/// a kernel may have all the shared memory that the GPU has.
const SHARED_MODE_OF_LAUNCH: u32 = 18;
const SHARED_MODE_OF_FUNCTION: u32 = 17;
const REQUIRE_PORTABLE: u32 = 1;

pub fn examine(facts: &Facts, found: &mut Vec<Hypothesis>) -> Option<()> {
    let Symptom::Refused { call, error } = &facts.case.symptom else { return None };
    let hypothesis = |summary: String| {
        let hypothesis = Hypothesis::new(Cause::LaunchConfig, Standing::Seen, summary);
        hypothesis.because(format!("{call} returned {error}, and the kernel never ran"))
    };
    found.push(match reason(facts, facts.case.launch()?, *error) {
        Some((summary, help)) => hypothesis(summary).help(help),
        None => hypothesis("the driver refused the launch".into())
            .at_most(Confidence::Located)
            .help("check the stream and the kernel's handle, its __launch_bounds__, and its static and dynamic shared memory together"),
    });
    Some(())
}

fn function_attribute(launch: &Launch, id: u32) -> Option<u32> {
    launch.kernel.attributes.iter().find(|(set, _)| *set == id).map(|&(_, value)| value as u32)
}

/// The first words of the attribute's value.
fn launch_attribute<const N: usize>(launch: &Launch, id: u32) -> Option<[u32; N]> {
    let value = &launch.call.attributes.iter().rfind(|set| set.id == id)?.value;
    let byte = |at: usize| value.get(at).copied().unwrap_or(0);
    Some(std::array::from_fn(|word| u32::from_le_bytes([0, 1, 2, 3].map(|n| byte(4 * word + n)))))
}

fn reason(facts: &Facts, launch: &Launch, error: CuResult) -> Option<(String, &'static str)> {
    let (grid, block, shared) =
        (launch.call.shape.grid, launch.call.shape.block, launch.call.shape.shared);
    let mode = launch_attribute(launch, SHARED_MODE_OF_LAUNCH).map(|[mode]| mode);
    let mode =
        mode.filter(|&mode| mode != 0).or(function_attribute(launch, SHARED_MODE_OF_FUNCTION));
    let asked = match mode.unwrap_or(0) {
        0 => function_attribute(launch, MAX_DYNAMIC_SHARED_ATTRIBUTE),
        REQUIRE_PORTABLE => None,
        _ => Some(u32::MAX),
    };
    let shared_limit = asked.unwrap_or(SHARED_WITHOUT_ASKING);
    let code = facts
        .code
        .map(|code| code.ptx())
        .and_then(|code| Some((code, code.kernel(&launch.kernel.name)?)));
    let threads = |directive| code.and_then(|(code, kernel)| code.threads(kernel, directive));
    let fixed = code.map_or(0, |(code, kernel)| code.static_shared(kernel));
    let less = "use less, or raise cudaFuncAttributeMaxDynamicSharedMemorySize first";
    let fewer = "use more blocks of fewer threads";
    Some(if block.count() > THREADS {
        (format!("a block of {} threads is over the limit of {THREADS}", block.count()), fewer)
    } else if block.z > BLOCK_DEPTH {
        (format!("blockDim.z is {}, over the limit of {BLOCK_DEPTH}", block.z), fewer)
    } else if grid.count() == 0 || block.count() == 0 {
        let which = if grid.count() == 0 { "grid" } else { "block" };
        (
            format!("the {which} is empty"),
            "round the division up, and skip the launch when there is no work",
        )
    } else if grid.y.max(grid.z) > GRID_HEIGHT {
        let (axis, size) = if grid.y > GRID_HEIGHT { ('y', grid.y) } else { ('z', grid.z) };
        (
            format!("gridDim.{axis} is {size}, over the limit of {GRID_HEIGHT}"),
            "put the long side of the grid on x, or loop in the kernel",
        )
    } else if grid.x > i32::MAX as u32 {
        (
            format!("gridDim.x is {}, over the limit of 2^31 - 1", grid.x),
            "check for a negative or wrapped block count",
        )
    } else if shared > shared_limit {
        let summary = format!(
            "{} of dynamic shared memory is over this kernel's limit of {}",
            bytes(shared.into()),
            bytes(shared_limit.into())
        );
        (summary, less)
    } else if asked.is_none() && fixed.saturating_add(shared.into()) > shared_limit.into() {
        let summary = format!(
            "{} of dynamic and {} of static shared memory are together over the limit of {}",
            bytes(shared.into()),
            bytes(fixed),
            bytes(shared_limit.into())
        );
        (summary, less)
    } else if let Some(most) = threads(".maxntid").filter(|most| block.count() > *most) {
        (
            format!(
                "a block of {} threads is over the {most} of the kernel's __launch_bounds__",
                block.count()
            ),
            fewer,
        )
    } else if let Some(required) = threads(".reqntid").filter(|it| block.count() != *it) {
        let summary = format!(
            "the kernel was compiled for blocks of exactly {required} threads, not {}",
            block.count()
        );
        (summary, "launch it with the block that it was compiled for")
    } else if let Some(mistake) = Clusters::of(launch, code).mistake() {
        mistake
    } else if error == CuResult::INVALID_CLUSTER_SIZE {
        (
            "this GPU cannot run the kernel in clusters of the size that was asked for".into(),
            "find a size that fits with cudaOccupancyMaxPotentialClusterSize",
        )
    } else if error == CuResult::LAUNCH_OUT_OF_RESOURCES {
        let summary = format!(
            "a block of {} threads of this kernel needs more registers than a multiprocessor has",
            block.count()
        );
        (summary, "use a smaller block, or give the kernel __launch_bounds__")
    } else if error == CuResult::COOPERATIVE_LAUNCH_TOO_LARGE {
        let summary = format!(
            "the {} blocks of a cooperative launch cannot all be resident at once",
            grid.count()
        );
        (summary, "size the grid with cudaOccupancyMaxActiveBlocksPerMultiprocessor")
    } else {
        return None;
    })
}
