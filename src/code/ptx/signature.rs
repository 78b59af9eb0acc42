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
    /// A struct's numbers and pointers, where debug information gives them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// From the start of the parameter.
    pub offset: u32,
    pub size: u32,
    /// What follows the parameter's name in the source, as in `.rows.strides[1]`.
    pub path: String,
    pub source_type: Option<String>,
}

impl Param {
    pub fn holds_its_fields(&self) -> bool {
        self.fields
            .iter()
            .all(|it| it.offset.checked_add(it.size).is_some_and(|end| end <= self.size))
    }

    /// The field that holds all of these bytes of the parameter, unless they are the whole of it.
    pub fn field(&self, offset: u32, size: u32) -> Option<&Field> {
        let end = |offset: u32, size: u32| u64::from(offset) + u64::from(size);
        let holds =
            |it: &&Field| it.offset <= offset && end(offset, size) <= end(it.offset, it.size);
        self.fields.iter().find(holds).filter(|_| size < self.size)
    }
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
