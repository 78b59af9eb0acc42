//! The parameters that a kernel expects.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// The kernel's symbol, mangled if it is C++.
    pub symbol: String,
    /// Its name as the source has it, with namespaces and template arguments but no parameters.
    pub name: String,
    pub params: Vec<Param>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Param {
    pub offset: u32,
    pub size: u32,
    /// As PTX declares it: `.u64`, or `.b8[24]` for a struct. `None` with machine code alone.
    pub ptx_type: Option<String>,
    /// From the mangled name or the source, as in `float const*`.
    pub source_type: Option<String>,
    /// From the source, or from PTX written by hand. Never a made-up `kernel_param_3`.
    pub name: Option<String>,
}

impl Signature {
    /// The length of the parameter buffer.
    pub fn size(&self) -> u32 {
        self.params.iter().map(|param| param.offset.saturating_add(param.size)).max().unwrap_or(0)
    }

    /// The number of the parameter that holds this byte; `None` for padding.
    pub fn param_at(&self, offset: u32) -> Option<usize> {
        self.params.iter().position(|param| offset.wrapping_sub(param.offset) < param.size)
    }
}
