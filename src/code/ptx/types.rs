//! PTX's fundamental types, and literals of them.

use super::Space;
use super::token::{self, Tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Bits,
    Unsigned,
    Signed,
    Float,
    /// `bf16`.
    Bfloat,
    Predicate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    /// The width of one lane.
    pub bits: u8,
    /// 2 for a packed type such as `f16x2`.
    pub lanes: u8,
}

impl Type {
    pub const PREDICATE: Self = Self::new(Class::Predicate, 1);
    pub const S32: Self = Self::new(Class::Signed, 32);
    pub const U32: Self = Self::new(Class::Unsigned, 32);
    pub const U64: Self = Self::new(Class::Unsigned, 64);

    pub const fn new(class: Class, bits: u8) -> Self {
        Self { class, bits, lanes: 1 }
    }

    /// Reads a name such as `u32`, without its dot.
    pub fn parse(name: &str) -> Option<Self> {
        if name == "pred" {
            return Some(Self::PREDICATE);
        }
        let (name, lanes) = name.strip_suffix("x2").map_or((name, 1), |lane| (lane, 2));
        let (letters, bits) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
        let (class, bits) = match (letters, bits.parse().ok()?, lanes) {
            ("b", bits @ (8 | 16 | 32 | 64 | 128), 1) => (Class::Bits, bits),
            ("u", bits @ (8 | 32 | 64), 1) | ("u", bits @ 16, _) => (Class::Unsigned, bits),
            ("s", bits @ (8 | 32 | 64), 1) | ("s", bits @ 16, _) => (Class::Signed, bits),
            ("f", bits @ 64, 1) | ("f", bits @ (16 | 32), _) => (Class::Float, bits),
            ("bf", 16, _) => (Class::Bfloat, 16),
            _ => return None,
        };
        Some(Self { class, bits, lanes })
    }

    pub fn size(self) -> u32 {
        u32::from(self.bits).div_ceil(8) * u32::from(self.lanes)
    }

    /// The low `self.bits` of `value`, extended as this type's sign asks.
    pub fn extend(self, value: u64) -> u64 {
        let unused = 64u32.saturating_sub(self.bits.into());
        if self.is_signed() {
            ((value << unused) as i64 >> unused) as u64
        } else {
            value << unused >> unused
        }
    }

    /// The number that `value` is in this integer type.
    pub fn number(self, value: u64) -> i128 {
        let extended = self.extend(value);
        if self.is_signed() { (extended as i64).into() } else { extended.into() }
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::Bfloat)
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }
}

impl Space {
    /// Reads a name such as `shared::cta`, without its dot.
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name.split("::").next()? {
            "global" => Self::Global,
            "const" => Self::Const,
            "shared" => Self::Shared,
            "local" => Self::Local,
            "param" => Self::Param,
            _ => return None,
        })
    }
}

/// How many elements a modifier such as `v4` asks for.
pub fn vector_length(modifier: &str) -> Option<u32> {
    match modifier {
        "v2" => Some(2),
        "v4" => Some(4),
        "v8" => Some(8),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Integer(u64),
    /// The bits of a `0f` literal.
    Single(u32),
    Double(f64),
}

impl Literal {
    /// Takes a number with any signs before it.
    pub fn parse(tokens: &mut Tokens) -> Option<Self> {
        let mut negative = false;
        let word = loop {
            match tokens.next()? {
                "-" => negative = !negative,
                "+" => {}
                word => break word,
            }
        };
        let literal = match word.as_bytes() {
            [b'0', b'f' | b'F', ..] => Self::Single(u32::from_str_radix(&word[2..], 16).ok()?),
            [b'0', b'd' | b'D', ..] => {
                Self::Double(f64::from_bits(u64::from_str_radix(&word[2..], 16).ok()?))
            }
            [b'0'..=b'9' | b'.', ..] => {
                token::integer(word).map(Self::Integer).or(word.parse().ok().map(Self::Double))?
            }
            _ => return None,
        };
        Some(match literal {
            Self::Integer(value) if negative => Self::Integer(value.wrapping_neg()),
            Self::Single(bits) if negative => Self::Single(bits ^ 1 << 31),
            Self::Double(value) if negative => Self::Double(-value),
            _ => literal,
        })
    }

    /// The literal's bits where a value of type `ty` is wanted.
    pub fn bits(self, ty: Type) -> u64 {
        match (self, ty.class, ty.bits) {
            (Self::Integer(value), Class::Float, 32) => (value as i64 as f32).to_bits().into(),
            (Self::Integer(value), Class::Float, 64) => (value as i64 as f64).to_bits(),
            (Self::Integer(value), ..) => value,
            (Self::Single(bits), Class::Float, 64) => f64::from(f32::from_bits(bits)).to_bits(),
            (Self::Single(bits), ..) => bits.into(),
            (Self::Double(value), _, 32) => (value as f32).to_bits().into(),
            (Self::Double(value), ..) => value.to_bits(),
        }
    }
}
