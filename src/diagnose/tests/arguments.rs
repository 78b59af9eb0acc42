//! Arguments that do not suit the kernel's signature.

use super::{Scenario, check, launch};
use crate::capsule::Symptom;
use crate::finding::Cause;
use crate::trace::Packing;

/// The host packs the parameter buffer itself, and makes this slip.
fn packed(scenario: Scenario, slip: impl FnOnce(&mut Vec<u8>)) -> Scenario {
    scenario.with_launch(|launch| {
        launch.call.packing = Packing::Extra;
        slip(&mut launch.call.buffer);
    })
}

#[test]
#[rustfmt::skip]
fn misaligned_argument() {
    let program = || launch(1, 32).int("n", 32).buffer("out", 128);
    let unpadded = packed(program(), |buffer| drop(buffer.drain(4..8)));
    let by_the_driver = unpadded.clone().with_launch(|launch| launch.call.packing = Packing::Slots);
    check(Cause::MisalignedArgument, [
        ("a pointer straight after an int", unpadded, &["Fits on out: out = out -> clean"]),
        ("the same bytes from kernelParams", by_the_driver, &[]),
        ("a pointer after its padding", packed(program(), |_| {}), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn argument_size() {
    let data = launch(1, 32).allocation("data", 128);
    let low = i64::from(data.named("data").address.0 as u32);
    let given = |size, value| data.clone().argument("out", "float*", size, value).reads(4, "out");
    let counted = |n: u32| {
        let program = launch(4, 256).buffer("out", 4000).int("n", n.into());
        program.thread(1000).passes("i < n").reads(4, "out + 4*i").covers("out", 0..4096)
    };
    check(Cause::ArgumentSize, [
        ("the host passes half of a pointer", given(8, low), &["Fits on out: out = data -> clean"]),
        ("half of none", given(8, low + 128), &[]),
        ("the kernel takes half of a pointer", given(4, low), &["Seen on out"]),
        ("a float for a count", counted(1000f32.to_bits()), &["Conjecture on n: n = 1000 -> fills out to within 0"]),
        ("a float that is no count", counted(1000.5f32.to_bits()), &[]),
        ("a negative count", counted((-1i32 << 20) as u32), &["Seen on n"]),
        ("one so far below zero that it may be a length", counted((-1i32 << 20) as u32 - 1), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn argument_mismatch() {
    let program = || launch(8, 256).buffer("out", 4000).int("n", 2000);
    let crossed = |value| {
        let program = launch(1, 32).allocation("data", 128).pointer("out", "32");
        let value = program.formula(value).value();
        program.argument("n", "long", 8, value).reads(4, "out")
    };
    let appended = |bytes: [u8; 8]| packed(program().refused(), |buffer| {
        buffer.truncate(8);
        buffer.extend(bytes);
    });
    check(Cause::ArgumentSize, [
        ("a double is packed for the last number", appended(2f64.to_le_bytes()), &["Fits on n"]),
        ("a float follows that number", appended([0, 0, 0, 64, 0, 0, 0, 64]), &[]),
        ("or follows a count", appended([47, 0, 0, 0, 0, 0, 0, 64]), &[]),
    ]);
    check(Cause::ArgumentMismatch, [
        ("a slot holds no address", program().symptom(Symptom::BadSlot { parameter: 1, slot: 7 }), &["Seen on n"]),
        ("an argument is left out", packed(program(), |buffer| buffer.truncate(8)), &["Fits on n"]),
        ("none is", packed(program(), |_| {}), &[]),
        ("the driver refuses one too many", packed(program().refused(), |buffer| buffer.extend([0; 4])), &["Seen"]),
        ("it refuses the right number", packed(program().refused(), |_| {}), &[]),
        ("a pointer and a count are exchanged", crossed("data"), &["Fits on out: out = data, n = 32 -> clean"]),
        ("neither is a pointer", crossed("64"), &[]),
    ]);
}
