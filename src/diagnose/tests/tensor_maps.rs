//! Tensor maps in a kernel whose copies cannot be followed, as in machine code.

use super::outcome::judge;
use super::{Scenario, launch};
use crate::code::ptx::Param;
use crate::cuda::{CuResult, ElementType, TensorMap};
use crate::finding::{Cause, Overrun, Side};

/// The kernel's first parameter is a map of rows of 32 floats over `data`, which has 8 KiB.
fn mapped(rows: u64, stride: u64) -> Scenario {
    let scenario = launch(8, 32).refuting(Cause::StackOverflow).allocation("data", 8192);
    let map = TensorMap {
        base: scenario.named("data").address,
        element: ElementType(7),
        dimensions: vec![32, rows],
        strides: vec![stride],
        box_size: vec![32, 8],
        steps: vec![1, 1],
        ..TensorMap::default()
    };
    scenario.with_case(|case| case.device.architecture = 90).with_launch(|launch| {
        launch.signature.params.push(Param { size: 128, ..Param::default() });
        launch.call.buffer = map.encode().into();
    })
}

fn overrun(scenario: Scenario, name: &str) -> Scenario {
    let overrun = Overrun { buffer: scenario.named(name).id, side: Side::After, reach: 256..512 };
    scenario.with_evidence(|evidence| evidence.overrun = Some(overrun))
}

#[test]
#[rustfmt::skip]
fn a_map_is_set_against_its_buffer() {
    const RATHER_MAP: &str = "likely bad-tensor-map, or undersized-allocation";
    judge(&["MapFillsBuffer", "RefusedCall"], [
        ("a stride that is scaled twice", overrun(mapped(64, 512), "data"), "confirmed bad-tensor-map"),
        ("the same, with no overrun located", mapped(64, 512), "likely bad-tensor-map"),
        ("twice the rows", overrun(mapped(128, 128), "data"), RATHER_MAP),
        ("the buffer is filled, and has a byte for each element", overrun(mapped(256, 128).upload("data", 8192), "data"),
            "likely undersized-allocation, or bad-tensor-map"),
        ("twice the rows, and a refused copy of as many", overrun(mapped(128, 128).refused_copy("data", 16384), "data"), "confirmed undersized-allocation"),
        ("but another buffer is overrun", overrun(mapped(128, 128).allocation("out", 64), "out"), "located out-of-bounds"),
        ("a map that fits", overrun(mapped(64, 128), "data"), "located out-of-bounds"),
        ("whose buffer was freed", mapped(64, 128).free("data"), "confirmed use-after-free"),
        ("an illegal instruction", mapped(64, 128).error(CuResult::ILLEGAL_INSTRUCTION), "likely bad-tensor-map"),
        ("in a kernel with no map", launch(8, 32).refuting(Cause::StackOverflow).error(CuResult::ILLEGAL_INSTRUCTION), "located unexplained"),
    ]);
}
