//! Conversions between integers and floats of every width.

use super::emitter::{Emitter, Value, Width};
use super::real::{Format, Modifiers};
use crate::code::sass::parse::{Instruction, Operand};

pub fn lift(e: &mut Emitter, i: &Instruction) -> Option<()> {
    let convert = match i.family() {
        "I2F" | "I2FP" => from_integer,
        "F2I" => to_integer,
        "F2F" => between_floats,
        "FRND" => round,
        "I2I" => saturate,
        "F2FP" => pack_floats,
        "I2IP" | "F2IP" => pack_integers,
        _ => return None,
    };
    let (mut modifiers, (to, operands)) = (Modifiers::of(i), i.operands.split_first()?);
    let (width, result) = convert(e, i, &mut modifiers, operands)?;
    modifiers.finish()?;
    e.assign_sized(to, width, &result)
}

type Converted = Option<(Width, Value)>;

/// A type of integer: its name in PTX, and its bits.
fn integer_type(modifiers: &mut Modifiers) -> (String, u32) {
    let parse = |name: &str| {
        let bits = name.strip_prefix(['S', 'U'])?.parse().ok()?;
        [8, 16, 32, 64].contains(&bits).then(|| (name.to_lowercase(), bits))
    };
    modifiers.take(parse).unwrap_or(("s32".to_owned(), 32))
}

fn float_format(modifiers: &mut Modifiers) -> Format {
    modifiers.take(Format::parse).unwrap_or(Format::Single)
}

/// How to round a float to a whole number, and whether to flush it first.
fn whole_rounding(modifiers: &mut Modifiers, format: Format) -> String {
    let modes = [("TRUNC", ".rzi"), ("FLOOR", ".rmi"), ("CEIL", ".rpi")];
    let mode = modifiers.take(|found| modes.iter().find(|(name, _)| *name == found));
    let flush = if format == Format::Single { modifiers.suffix(&["ftz"]) } else { String::new() };
    format!("{}{flush}", mode.map_or(".rni", |(_, mode)| mode))
}

fn from_integer(
    e: &mut Emitter,
    _: &Instruction,
    m: &mut Modifiers,
    from: &[Operand],
) -> Converted {
    let (format, (ty, bits), [from]) = (float_format(m), integer_type(m), from) else {
        return None;
    };
    let shift = match (bits, &from.suffixes[..]) {
        (_, []) | (8, ["B0"]) | (16, ["H0"]) => 0,
        (8, ["B1"]) => 8,
        (8, ["B2"]) | (16, ["H1"]) => 16,
        (8, ["B3"]) => 24,
        _ => return None,
    };
    let from = Operand { suffixes: Vec::new(), ..from.clone() };
    let (width, value) = match bits {
        64 => (Width::B64, e.source64(&from)?),
        _ => (Width::B32, e.source(&from)?),
    };
    let value = match shift {
        0 => e.in_register(width, &value),
        _ => e.word("shr.u32", &[&value, &shift]),
    };
    let opcode = format!("cvt{}.{}.{ty}", m.rounding(), format.name());
    Some((format.width(), e.compute(format.width(), &opcode, &[&value])))
}

fn to_integer(e: &mut Emitter, i: &Instruction, m: &mut Modifiers, from: &[Operand]) -> Converted {
    let (format, (ty, bits), [from]) = (float_format(m), integer_type(m), from) else {
        return None;
    };
    // PTX turns a NaN into zero, as `.NTZ` does, exactly where neither side has 64 bits.
    (m.flag("NTZ") == (bits < 64 && format != Format::Double)).then_some(())?;
    let width = if bits == 64 { Width::B64 } else { Width::B32 };
    let opcode = format!("cvt{}.{ty}.{}", whole_rounding(m, format), format.name());
    let value = e.real(i, from, format)?;
    Some((width, e.compute(width, &opcode, &[&value])))
}

fn between_floats(
    e: &mut Emitter,
    i: &Instruction,
    m: &mut Modifiers,
    from: &[Operand],
) -> Converted {
    let (to, format, [from]) = (m.take(Format::parse)?, m.take(Format::parse)?, from) else {
        return None;
    };
    let rounding = match (to.width() as u8).cmp(&(format.width() as u8)) {
        std::cmp::Ordering::Less => m.rounding(),
        std::cmp::Ordering::Equal => return None,
        std::cmp::Ordering::Greater => String::new(),
    };
    let value = e.real(i, from, format)?;
    let opcode = format!("cvt{rounding}.{}.{}", to.name(), format.name());
    Some((to.width(), e.compute(to.width(), &opcode, &[&value])))
}

fn round(e: &mut Emitter, i: &Instruction, m: &mut Modifiers, from: &[Operand]) -> Converted {
    let (format, [from]) = (float_format(m), from) else { return None };
    let value = e.real(i, from, format)?;
    let opcode = format!("cvt{0}.{1}.{1}", whole_rounding(m, format), format.name());
    Some((format.width(), e.compute(format.width(), &opcode, &[&value])))
}

/// A 32-bit integer clamped to a narrower type, with no sign above that type's bits.
fn clamped(e: &mut Emitter, from: &Operand, (ty, bits): &(String, u32)) -> Option<Value> {
    let value = e.source(from).filter(|_| *bits < 32)?;
    let value = e.in_register(Width::B32, &value);
    let value = e.word(&format!("cvt.sat.{ty}.s32"), &[&value]);
    Some(e.word("and.b32", &[&value, &((1 << bits) - 1)]))
}

fn saturate(e: &mut Emitter, _: &Instruction, m: &mut Modifiers, from: &[Operand]) -> Converted {
    let (ty, true, [from]) = (integer_type(m), m.flag("S32") && m.flag("SAT"), from) else {
        return None;
    };
    Some((Width::B32, clamped(e, from, &ty)?))
}

/// The first operand goes above the second, and the third fills what is left above both.
fn pack_integers(
    e: &mut Emitter,
    i: &Instruction,
    m: &mut Modifiers,
    from: &[Operand],
) -> Converted {
    let (ty, [a, b, rest]) = (integer_type(m), from) else { return None };
    let [high, low] = if i.family() == "I2IP" {
        (m.flag("S32") && m.flag("SAT")).then_some(())?;
        [clamped(e, a, &ty)?, clamped(e, b, &ty)?]
    } else {
        (m.flag("F32") && m.flag("NTZ") && ty.1 == 8).then_some(())?;
        let opcode = format!("cvt{}.{}.f32", whole_rounding(m, Format::Single), ty.0);
        let values = [e.real(i, a, Format::Single)?, e.real(i, b, Format::Single)?];
        values.map(|value| e.word(&opcode, &[&value]))
    };
    let rest = e.source(rest)?;
    if ty.1 == 16 {
        return Some((Width::B32, e.word("prmt.b32", &[&low, &high, &"0x5410"])));
    }
    let pair = e.word("prmt.b32", &[&low, &high, &"0x40"]);
    Some((Width::B32, e.word("prmt.b32", &[&pair, &rest, &"0x5410"])))
}

fn pack_floats(e: &mut Emitter, i: &Instruction, m: &mut Modifiers, from: &[Operand]) -> Converted {
    let byte = m.suffix(&["e4m3", "e5m2"]);
    if !byte.is_empty() {
        return byte_floats(e, i, m, &byte, from);
    }
    let style = m.suffix(&["rz"]);
    let style = if style.is_empty() { ".rn".to_owned() } else { style } + &m.suffix(&["relu"]);
    // Before sm_89 the source's format is not printed, and nor is `F16`.
    m.flag("F32");
    let singles = from.iter().map(|operand| e.real(i, operand, Format::Single));
    let singles: Vec<_> = singles.collect::<Option<_>>()?;
    if singles.len() == 1 && m.flag("TF32") && m.flag("PACK_B") {
        return Some((Width::B32, e.apply(Width::B32, &format!("cvt{style}.tf32.f32"), &singles)));
    }
    let format = m.take(Format::parse).unwrap_or(Format::Half);
    (singles.len() == 2 && m.flag("PACK_AB") && format.width() == Width::B16).then_some(())?;
    if e.kernel.architecture < 80 {
        let opcode = format!("cvt{style}.{}.f32", format.name());
        let [high, low] = [0, 1].map(|place| e.compute(Width::B16, &opcode, &[&singles[place]]));
        return Some((Width::B32, e.word("mov.b32", &[&format!("{{{low}, {high}}}")])));
    }
    Some((
        Width::B32,
        e.apply(Width::B32, &format!("cvt{style}.{}x2.f32", format.name()), &singles),
    ))
}

/// To or from a pair of 8-bit floats. The last operand's low half goes above a new pair.
fn byte_floats(
    e: &mut Emitter,
    i: &Instruction,
    m: &mut Modifiers,
    byte: &str,
    from: &[Operand],
) -> Converted {
    let (ty, values, rest) = match from {
        [pair] if m.flag("F16") && m.flag("UNPACK_B") && !pair.negated && !pair.absolute => {
            let pair = e.half(pair)?;
            return Some((Width::B32, e.word(&format!("cvt.rn.f16x2{byte}x2"), &[&pair])));
        }
        [pair, rest] if m.flag("F16") && m.flag("UNPACK_B_MERGE_C") => {
            let pair = e.source(pair)?;
            ("f16x2", vec![e.in_register(Width::B32, &pair)], rest)
        }
        [a, b, rest] if m.flag("F32") && m.flag("PACK_AB_MERGE_C") => {
            ("f32", vec![e.real(i, a, Format::Single)?, e.real(i, b, Format::Single)?], rest)
        }
        _ => return None,
    };
    (m.flag("SATFINITE") && !rest.negated && !rest.absolute).then_some(())?;
    let opcode = format!("cvt.rn.satfinite{}{byte}x2.{ty}", m.suffix(&["relu"]));
    let (low, high) = (e.apply(Width::B16, &opcode, &values), e.half(rest)?);
    Some((Width::B32, e.word("mov.b32", &[&format!("{{{low}, {high}}}")])))
}
