//! The ways to read some bytes.

use std::fmt::LowerExp;

use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NumberFormat {
    Hex,
    Unsigned(u32),
    Signed(u32),
    Float(u32),
    Bfloat,
    Pointer,
}

impl NumberFormat {
    /// In the order in which a buffer's contents go through them.
    pub const CYCLE: [Self; 10] = [
        Self::Hex,
        Self::Float(4),
        Self::Signed(4),
        Self::Unsigned(4),
        Self::Pointer,
        Self::Float(8),
        Self::Signed(8),
        Self::Float(2),
        Self::Bfloat,
        Self::Signed(2),
    ];

    /// For what a parameter of this C++ type points to.
    pub fn behind(source_type: &str) -> Option<Self> {
        let pointee = source_type.replace("const", "").replace("__restrict__", "");
        let pointee = pointee.trim().strip_suffix('*')?.trim();
        // A vector's elements are those of the type that it is named after.
        let lanes = ['2', '3', '4'];
        Some(match pointee.strip_suffix(lanes).unwrap_or(pointee) {
            _ if pointee.ends_with('*') => Self::Pointer,
            "float" => Self::Float(4),
            "double" => Self::Float(8),
            "__half" | "half" => Self::Float(2),
            "__nv_bfloat16" => Self::Bfloat,
            "short" => Self::Signed(2),
            "int" | "int32_t" => Self::Signed(4),
            "unsigned" | "unsigned int" | "uint" | "uint32_t" => Self::Unsigned(4),
            "long" | "long long" | "int64_t" => Self::Signed(8),
            _ => return None,
        })
    }

    /// Of one value, in bytes.
    pub fn size(self) -> u32 {
        match self {
            Self::Hex => 1,
            Self::Unsigned(size) | Self::Signed(size) | Self::Float(size) => size,
            Self::Bfloat => 2,
            Self::Pointer => 8,
        }
    }

    /// How many bytes of a buffer go in one row.
    pub fn row(self) -> u64 {
        if self == Self::Pointer { 8 } else { 16 }
    }

    pub fn name(self) -> String {
        match self {
            Self::Hex => "hex".into(),
            Self::Unsigned(size) => format!("u{}", 8 * size),
            Self::Signed(size) => format!("s{}", 8 * size),
            Self::Float(size) => format!("f{}", 8 * size),
            Self::Bfloat => "bf16".into(),
            Self::Pointer => "pointers".into(),
        }
    }

    /// Reads the low bytes of `bits`.
    pub fn show(self, bits: u64) -> String {
        let spare = 64 - 8 * self.size();
        let bits = bits << spare >> spare;
        match self {
            Self::Hex => format!("{bits:02x}"),
            Self::Unsigned(_) => bits.to_string(),
            Self::Signed(_) => ((bits << spare) as i64 >> spare).to_string(),
            Self::Float(2) => short(f16::from_bits(bits as u16).to_f32(), 8),
            Self::Bfloat => short(bf16::from_bits(bits as u16).to_f32(), 8),
            Self::Float(4) => short(f32::from_bits(bits as u32), 14),
            Self::Float(_) => short(f64::from_bits(bits), 20),
            Self::Pointer => format!("{bits:#x}"),
        }
    }
}

/// Exact if that fits in `room`, and otherwise rounded.
fn short(number: impl LowerExp + std::fmt::Debug, room: usize) -> String {
    let rounded = (0..room).rev().map(|digits| format!("{number:.digits$e}"));
    let mut forms = std::iter::once(format!("{number:?}")).chain(rounded);
    forms.find(|form| form.len() <= room).unwrap_or_default()
}

/// An address in hex, and any other value as a number.
pub fn integer(value: i64) -> String {
    if value >= 1 << 40 { format!("{value:#x}") } else { value.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_bytes_read_as_each_type() {
        let shown = NumberFormat::CYCLE.map(|format| format.show(0x4000_0000_bf80_bc00));
        let expected = [
            "00",
            "-1.0057373",
            "-1082082304",
            "3212884992",
            "0x40000000bf80bc00",
            "2.0000014268075574",
            "4611686021640272896",
            "-1.0",
            "-7.81e-3",
            "-17408",
        ];
        assert_eq!(shown, expected);
    }

    #[test]
    fn a_pointers_type_says_how_to_show_its_buffer() {
        let types = ["float4 const*", "const double *", "float* const*", "int", "Particle*"];
        let expected = [
            Some(NumberFormat::Float(4)),
            Some(NumberFormat::Float(8)),
            Some(NumberFormat::Pointer),
            None,
            None,
        ];
        assert_eq!(types.map(NumberFormat::behind), expected);
    }
}
