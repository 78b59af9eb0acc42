//! Floating-point formats, and correct rounding into them in each of PTX's modes.
//!
//! An operation is done in `f64` together with the sign of its rounding error. The two decide the
//! result in any format and any mode, with no double rounding.

use half::{bf16, f16};

use crate::code::ptx::{Class, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Nearest,
    /// To nearest, with ties away from zero.
    Away,
    Zero,
    Down,
    Up,
}

impl Mode {
    pub fn parse(modifier: &str) -> Option<Self> {
        Some(match modifier {
            "rn" | "rni" => Self::Nearest,
            "rna" => Self::Away,
            "rz" | "rzi" => Self::Zero,
            "rm" | "rmi" => Self::Down,
            "rp" | "rpi" => Self::Up,
            _ => return None,
        })
    }

    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Away => value.round(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }
}

/// A real number: the nearest `f64`, and something with the sign of what that leaves over.
#[derive(Clone, Copy, Debug)]
pub struct Real {
    pub nearest: f64,
    error: f64,
}

impl From<f64> for Real {
    fn from(nearest: f64) -> Self {
        Self { nearest, error: 0.0 }
    }
}

impl Real {
    fn new(nearest: f64, error: f64, operands: &[f64]) -> Self {
        let overflowed = nearest.is_infinite() && operands.iter().all(|x| x.is_finite());
        Self { nearest, error: if overflowed { -nearest } else { error } }
    }

    pub fn integer(value: i128) -> Self {
        let nearest = value as f64;
        Self { nearest, error: (value - nearest as i128) as f64 }
    }

    pub fn sum(a: f64, b: f64, mode: Mode) -> Self {
        let (sum, error) = two_sum(a, b);
        // Rounding down, terms that cancel give -0.
        let sum = if sum == 0.0 && mode == Mode::Down { -(-a - b) } else { sum };
        Self::new(sum, error, &[a, b])
    }

    pub fn product(a: f64, b: f64) -> Self {
        Self::new(a * b, a.mul_add(b, -(a * b)), &[a, b])
    }

    /// The error is found as in Boldo and Muller's ErrFma.
    pub fn fused(a: f64, b: f64, c: f64, mode: Mode) -> Self {
        let result = a.mul_add(b, c);
        if result == 0.0 && mode == Mode::Down {
            return (-(-a).mul_add(b, -c)).into();
        }
        let (low, lowest) = two_sum(c, a.mul_add(b, -(a * b)));
        let (high, middle) = two_sum(a * b, low);
        Self::new(result, high - result + middle + lowest, &[a, b, c])
    }

    pub fn quotient(a: f64, b: f64) -> Self {
        let quotient = a / b;
        if b == 0.0 {
            return quotient.into();
        }
        Self::new(quotient, (-quotient).mul_add(b, a) * b.signum(), &[a, b])
    }

    pub fn root(a: f64) -> Self {
        let root = a.sqrt();
        Self { nearest: root, error: (-root).mul_add(root, a) }
    }

    fn to_double(self, mode: Mode) -> f64 {
        let Self { nearest, error } = self;
        let toward_zero = mode == Mode::Zero;
        if error > 0.0 && (mode == Mode::Up || toward_zero && nearest < 0.0) {
            nearest.next_up()
        } else if error < 0.0 && (mode == Mode::Down || toward_zero && nearest > 0.0) {
            nearest.next_down()
        } else {
            nearest
        }
    }

    /// Rounded so that the last bit is set if anything was lost, which later rounding respects.
    fn to_odd(self) -> f64 {
        if self.error.abs() > 0.0 {
            f64::from_bits(self.to_double(Mode::Zero).to_bits() | 1)
        } else {
            self.nearest
        }
    }
}

fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent: u32,
    fraction: u32,
}

impl Format {
    pub const DOUBLE: Self = Self { exponent: 11, fraction: 52 };
    pub const SINGLE: Self = Self { exponent: 8, fraction: 23 };
    pub const TENSOR: Self = Self { exponent: 8, fraction: 10 };
    pub const HALF: Self = Self { exponent: 5, fraction: 10 };
    pub const BF16: Self = Self { exponent: 8, fraction: 7 };
    pub const E5M2: Self = Self { exponent: 5, fraction: 2 };
    /// It has no infinity, and one NaN of each sign.
    pub const E4M3: Self = Self { exponent: 4, fraction: 3 };

    /// The format of each lane of `ty`.
    pub fn of(ty: Type) -> Option<Self> {
        match (ty.class, ty.bits) {
            (Class::Float, 64) => Some(Self::DOUBLE),
            (Class::Float, 32) => Some(Self::SINGLE),
            (Class::Float, 16) => Some(Self::HALF),
            (Class::Bfloat, _) => Some(Self::BF16),
            _ => None,
        }
    }

    pub fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    /// The NaN that a GPU's arithmetic gives.
    pub fn nan(self) -> u64 {
        self.sign() - 1
    }

    fn infinity(self) -> u64 {
        if self == Self::E4M3 { self.nan() } else { self.nan() >> self.fraction << self.fraction }
    }

    /// Whether these bits are a subnormal number or zero.
    pub fn is_tiny(self, bits: u64) -> bool {
        (bits & self.nan()) >> self.fraction == 0
    }

    pub fn flush(self, bits: u64) -> u64 {
        if self.is_tiny(bits) { bits & self.sign() } else { bits }
    }

    /// Turns an infinity into the largest finite number.
    pub fn saturate(self, bits: u64) -> u64 {
        bits - u64::from(bits & self.nan() == self.infinity())
    }

    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::SINGLE => f32::from_bits(bits as u32).into(),
            Self::HALF => f16::from_bits(bits as u16).into(),
            Self::BF16 => bf16::from_bits(bits as u16).into(),
            Self::TENSOR => Self::SINGLE.decode(bits << 13),
            Self::E5M2 => Self::HALF.decode(bits << 8),
            Self::E4M3 if bits & 0x7f == 0x7f => f64::NAN,
            Self::E4M3 => Self::HALF.decode((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256.0,
            _ => f64::from_bits(bits),
        }
    }

    pub fn encode(self, real: Real, mode: Mode) -> u64 {
        if self == Self::DOUBLE {
            return real.to_double(mode).to_bits();
        }
        let value = real.to_odd();
        if value.is_nan() {
            return self.nan();
        }
        if self == Self::SINGLE && mode == Mode::Nearest {
            return (value as f32).to_bits().into();
        }
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        if value.is_infinite() {
            return sign | self.infinity();
        }
        let least = 2 - (1 << (self.exponent - 1));
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(least);
        let units = mode.to_integer(value * 2f64.powi(self.fraction as i32 - exponent)).abs();
        // The leading bit of `units` adds the 1 by which a normal number's exponent field is higher.
        let magnitude = (((exponent - least) as u64) << self.fraction) + units as u64;
        let inward = mode == Mode::Zero || mode == if sign == 0 { Mode::Down } else { Mode::Up };
        sign | magnitude.min(self.infinity() - u64::from(inward))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn narrows_as_the_half_crate_does(bits: u32) {
            let value = f32::from_bits(bits);
            prop_assume!(!value.is_nan());
            let narrow = |format: Format| format.encode(f64::from(value).into(), Mode::Nearest);
            prop_assert_eq!(narrow(Format::HALF), u64::from(f16::from_f32(value).to_bits()));
            prop_assert_eq!(narrow(Format::BF16), u64::from(bf16::from_f32(value).to_bits()));
        }

        #[test]
        fn directed_products_bracket_the_exact_one(a in 1u64..1 << 53, b in 1u64..1 << 53, c: u32) {
            let exact = u128::from(a) * u128::from(b) + u128::from(c);
            let [down, up] = [Mode::Down, Mode::Up]
                .map(|mode| Real::fused(a as f64, b as f64, c.into(), mode).to_double(mode));
            prop_assert!(down as u128 <= exact && exact <= up as u128);
            prop_assert_eq!(up, if down as u128 == exact { down } else { down.next_up() });
        }
    }

    #[test]
    fn a_tiny_term_still_directs_the_rounding() {
        let add = |b, mode| Format::SINGLE.encode(Real::sum(1.0, b, mode), mode);
        assert_eq!(add(1e-30, Mode::Up), 0x3f80_0001);
        assert_eq!(add(-1e-30, Mode::Zero), 0x3f7f_ffff);
        assert_eq!(add(-1.0, Mode::Down), 0x8000_0000);
        assert_eq!(add(1e39, Mode::Zero), u64::from(f32::MAX.to_bits()));
    }
}
