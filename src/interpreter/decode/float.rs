//! Floating-point arithmetic, in every width and packed.
//!
//! An `.approx` instruction gives the correctly rounded result, which is within its error bound.

use super::decoder::{Decoder, lanewise, only, sole_type};
use crate::code::ptx::{Instruction, Type};
use crate::interpreter::ir::Meaning;
use crate::interpreter::rounding::{Format, Mode, Real};

type Operation = fn([f64; 3], Mode) -> Real;

/// How an instruction reads its operands and finishes its result.
#[derive(Clone, Copy)]
pub struct Style {
    pub format: Format,
    pub mode: Mode,
    pub flushes: bool,
    /// Clamps to 0..=1.
    pub saturates: bool,
    /// Clamps to 0 and above.
    pub rectifies: bool,
}

impl Style {
    pub fn new(i: &Instruction, format: Format) -> Self {
        Self {
            format,
            mode: i.modifiers().find_map(Mode::parse).unwrap_or(Mode::Nearest),
            flushes: i.has("ftz"),
            saturates: i.has("sat"),
            rectifies: i.has("relu"),
        }
    }

    fn flush(self, bits: u64) -> u64 {
        if self.flushes { self.format.flush(bits) } else { bits }
    }

    pub fn read(self, bits: u64) -> f64 {
        self.format.decode(self.flush(bits))
    }

    pub fn write(self, real: Real) -> u64 {
        let value = real.nearest;
        if self.saturates && value.is_nan() || (self.saturates || self.rectifies) && value <= 0.0 {
            return 0;
        }
        let real = if self.saturates && value > 1.0 { 1.0.into() } else { real };
        self.flush(self.format.encode(real, self.mode))
    }
}

pub fn decode(d: &mut Decoder, i: &Instruction) -> Option<()> {
    let ty = sole_type(i)?;
    let style = Style::new(i, Format::of(ty)?);
    match i.opcode() {
        "min" | "max" => return extreme(d, i, ty, style),
        "testp" => return test(d, i, ty, style.format),
        _ => only(i, &["rn", "rz", "rm", "rp", "ftz", "sat", "relu", "approx", "full"])?,
    }
    let (arity, operation): (usize, Operation) = match i.opcode() {
        "add" => (2, |[a, b, _], mode| Real::sum(a, b, mode)),
        "sub" => (2, |[a, b, _], mode| Real::sum(a, -b, mode)),
        "mul" => (2, |[a, b, _], _| Real::product(a, b)),
        "fma" | "mad" => (3, |[a, b, c], mode| Real::fused(a, b, c, mode)),
        "div" => (2, |[a, b, _], _| Real::quotient(a, b)),
        "rcp" => (1, |[a, ..], _| Real::quotient(1.0, a)),
        "sqrt" => (1, |[a, ..], _| Real::root(a)),
        "rsqrt" => (1, |[a, ..], _| a.sqrt().recip().into()),
        "abs" => (1, |[a, ..], _| a.abs().into()),
        "neg" => (1, |[a, ..], _| (-a).into()),
        "sin" => (1, |[a, ..], _| a.sin().into()),
        "cos" => (1, |[a, ..], _| a.cos().into()),
        "lg2" => (1, |[a, ..], _| a.log2().into()),
        "ex2" => (1, |[a, ..], _| a.exp2().into()),
        "tanh" => (1, |[a, ..], _| a.tanh().into()),
        "copysign" => {
            let sign = style.format.sign();
            return d.compute(i, &[ty; 2], Meaning::Opaque, move |[a, b, ..]| a & sign | b & !sign);
        }
        _ => return None,
    };
    let eval = move |[a, b, c, _]: [u64; 4]| {
        style.write(operation([style.read(a), style.read(b), style.read(c)], style.mode))
    };
    d.compute(i, &[ty; 3][..arity], Meaning::Opaque, lanewise(ty, eval))
}

/// `min` or `max`, for which -0 is less than +0 and a NaN loses to a number.
pub fn pick(greater: bool, a: f64, b: f64) -> f64 {
    if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_gt() == greater { a } else { b }
}

fn extreme(d: &mut Decoder, i: &Instruction, ty: Type, style: Style) -> Option<()> {
    only(i, &["ftz", "NaN"])?;
    let (greater, nan_wins) = (i.opcode() == "max", i.has("NaN"));
    let arity = i.operands.len().clamp(3, 4) - 1;
    let eval = move |args: [u64; 4]| {
        let choose = |a: f64, b: f64| {
            if nan_wins && (a.is_nan() || b.is_nan()) { f64::NAN } else { pick(greater, a, b) }
        };
        let rest = args[1..arity].iter().map(|&arg| style.read(arg));
        style.write(rest.fold(style.read(args[0]), choose).into())
    };
    d.compute(i, &[ty; 3][..arity], Meaning::Opaque, lanewise(ty, eval))
}

fn test(d: &mut Decoder, i: &Instruction, ty: Type, format: Format) -> Option<()> {
    let holds: fn(f64, bool) -> bool = match i.modifiers().next()? {
        "finite" => |value, _| value.is_finite(),
        "infinite" => |value, _| value.is_infinite(),
        "number" => |value, _| !value.is_nan(),
        "notanumber" => |value, _| value.is_nan(),
        // PTX counts zero as normal.
        "normal" => |value, tiny| value.is_finite() && (!tiny || value == 0.0),
        "subnormal" => |value, tiny| tiny && value != 0.0,
        _ => return None,
    };
    let eval = move |[a, ..]: [u64; 4]| holds(format.decode(a), format.is_tiny(a)).into();
    d.compute(i, &[ty], Meaning::Opaque, eval)
}
