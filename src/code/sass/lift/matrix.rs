//! The matrices that a warp holds across its lanes: their loads, stores and products.
//!
//! The interpreter takes a product as unknown. It is lifted so that the kernel can run on a GPU.

use super::address::Space;
use super::emitter::{Emitter, Width};
use crate::code::sass::parse::{Instruction, Operand};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    match (i.opcode, &i.operands[..]) {
        ("LDSM", [to, at]) => {
            let (form, count) = transfer(i)?;
            let (address, to) = (e.address(at, Space::Shared)?, results(e, to, count)?);
            e.emit(format!("ldmatrix{form} {to}, {address}"));
        }
        ("STSM", [at, from]) => {
            let (form, count) = transfer(i)?;
            let (address, from) = (e.address(at, Space::Shared)?, fragment(e, from, count)?);
            e.emit(format!("stmatrix{form} {address}, {from}"));
        }
        ("MOVM", [to, from]) if i.modifiers[..] == ["16", "MT88"] => {
            let from = e.source(from)?;
            let (from, to) = (e.in_register(Width::B32, &from), e.destinations(to, 1)?);
            e.emit(format!("movmatrix.sync.aligned.m8n8.trans.b16 {}, {from}", to[0]));
        }
        ("HMMA" | "IMMA", [to, a, b, sum]) => {
            let (shape, types, [of_a, of_b, of_sum]) = product(i)?;
            let (a, b) = (laid_out(a, "ROW"), laid_out(b, "COL"));
            let inputs =
                [fragment(e, &a, of_a)?, fragment(e, &b, of_b)?, fragment(e, sum, of_sum)?];
            let to = results(e, to, of_sum)?;
            e.emit(format!("mma.sync.aligned.{shape}.row.col.{types} {to}, {}", inputs.join(", ")));
        }
        ("HMMA", [to, a, b, sum, places, selector]) => {
            let (shape, ty) = match i.modifiers[..] {
                ["SP", "16832", "F32"] => ("m16n8k32", "f16"),
                ["SP", "16832", "F32", "BF16"] => ("m16n8k32", "bf16"),
                ["SP", "16816", "F32", "TF32"] => ("m16n8k16", "tf32"),
                _ => return None,
            };
            let inputs = [fragment(e, a, 4)?, fragment(e, b, 4)?, fragment(e, sum, 4)?].join(", ");
            let places = e.source(places)?;
            let (places, selector) = (e.in_register(Width::B32, &places), selector.integer()?);
            let opcode = format!("mma.sp.sync.aligned.{shape}.row.col.f32.{ty}.{ty}.f32");
            let to = results(e, to, 4)?;
            e.emit(format!("{opcode} {to}, {inputs}, {places}, {selector}"));
        }
        _ => return None,
    }
    Some(())
}

/// The PTX modifiers of a load or a store, and how many matrices it moves.
fn transfer(i: &Instruction) -> Option<(String, u8)> {
    let ["16", layout @ ("M88" | "MT88"), ref count @ ..] = i.modifiers[..] else { return None };
    let count = [&[][..], &["2"], &["4"]].iter().position(|found| *found == count)?;
    let (count, transposed) = (1 << count, if layout == "MT88" { ".trans" } else { "" });
    Some((format!(".sync.aligned.m8n8.x{count}{transposed}.shared.b16"), count))
}

/// The shape, the types, and the registers that each lane has of the factors and of the sum.
fn product(i: &Instruction) -> Option<(&'static str, String, [u8; 3])> {
    let (shape, types, counts) = match (i.opcode, &i.modifiers[..]) {
        ("HMMA", ["16816", "F32"]) => ("m16n8k16", "f32.f16.f16.f32", [4, 2, 4]),
        ("HMMA", ["16816", "F16"]) => ("m16n8k16", "f16.f16.f16.f16", [4, 2, 2]),
        ("HMMA", ["16816", "F32", "BF16"]) => ("m16n8k16", "f32.bf16.bf16.f32", [4, 2, 4]),
        ("HMMA", ["1688", "F32"]) => ("m16n8k8", "f32.f16.f16.f32", [2, 1, 4]),
        ("HMMA", ["1688", "F16"]) => ("m16n8k8", "f16.f16.f16.f16", [2, 1, 2]),
        ("HMMA", ["1688", "F32", "BF16"]) => ("m16n8k8", "f32.bf16.bf16.f32", [2, 1, 4]),
        ("HMMA", ["1688", "F32", "TF32"]) => ("m16n8k8", "f32.tf32.tf32.f32", [4, 2, 4]),
        ("HMMA", ["1684", "F32", "TF32"]) => ("m16n8k4", "f32.tf32.tf32.f32", [2, 1, 4]),
        ("IMMA", [shape, a @ ("S8" | "U8"), b @ ("S8" | "U8")]) => {
            let (shape, counts) = match *shape {
                "8816" => ("m8n8k16", [1, 1, 2]),
                "16816" => ("m16n8k16", [2, 1, 4]),
                "16832" => ("m16n8k32", [4, 2, 4]),
                _ => return None,
            };
            return Some((shape, format!("s32.{a}.{b}.s32").to_lowercase(), counts));
        }
        _ => return None,
    };
    Some((shape, types.to_owned(), counts))
}

/// Drops the suffix that names the one layout that there is.
fn laid_out<'a>(operand: &Operand<'a>, layout: &str) -> Operand<'a> {
    let mut operand = operand.clone();
    operand.suffixes.retain(|suffix| *suffix != layout);
    operand
}

fn fragment(e: &mut Emitter, first: &Operand, count: u8) -> Option<String> {
    let values = e.sources(first, count)?;
    let names = values.iter().map(|value| e.in_register(Width::B32, value).to_string());
    Some(format!("{{{}}}", names.collect::<Vec<_>>().join(", ")))
}

fn results(e: &mut Emitter, first: &Operand, count: u8) -> Option<String> {
    let names: Vec<_> = e.destinations(first, count)?.iter().map(ToString::to_string).collect();
    Some(format!("{{{}}}", names.join(", ")))
}
