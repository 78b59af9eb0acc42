//! The call to a library that made a launch, with its arguments by name.

use crate::frameworks::cublas;
use crate::trace;

#[derive(Clone, Debug, PartialEq)]
pub struct LibraryCall {
    /// As the library exports it.
    pub function: String,
    pub arguments: Vec<LibraryArgument>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LibraryArgument {
    /// As the library's header has it.
    pub name: String,
    pub value: LibraryValue,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LibraryValue {
    /// To a matrix, a vector or a table of them.
    Pointer(u64),
    /// A handle, or a pointer to a scalar that may rightly be on the host.
    Address(u64),
    Integer(i64),
    /// A `cublasOperation_t`.
    Operation(u32),
    /// A `cudaDataType`.
    DataType(u32),
}

impl LibraryCall {
    /// `None` if the function is not one that is known.
    pub fn of(record: &trace::LibraryCall) -> Option<Self> {
        let names = cublas::parameters(&record.function)?;
        let is_wide = record.function.ends_with("_64");
        let argument = |(&name, &word): (&&str, &u64)| {
            let value = match name {
                "handle" | "alpha" | "beta" => LibraryValue::Address(word),
                "A" | "B" | "C" | "x" | "y" => LibraryValue::Pointer(word),
                _ if name.ends_with("array") => LibraryValue::Pointer(word),
                _ if name.starts_with("trans") => LibraryValue::Operation(word as u32),
                "Atype" | "Btype" | "Ctype" => LibraryValue::DataType(word as u32),
                "computeType" | "algo" => LibraryValue::Integer((word as i32).into()),
                _ if is_wide || name.starts_with("stride") => LibraryValue::Integer(word as i64),
                // The upper half of a 32-bit argument's word is junk.
                _ => LibraryValue::Integer((word as i32).into()),
            };
            LibraryArgument { name: name.into(), value }
        };
        let arguments = names.iter().zip(&record.words).map(argument).collect();
        (names.len() == record.words.len())
            .then(|| Self { function: record.function.to_string(), arguments })
    }

    /// As a program spells it.
    pub fn name(&self) -> String {
        self.function.replace("_v2", "")
    }

    pub fn get(&self, name: &str) -> Option<LibraryValue> {
        self.arguments.iter().find(|argument| argument.name == name).map(|it| it.value)
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        if let LibraryValue::Integer(value) = self.get(name)? { Some(value) } else { None }
    }

    pub fn pointers(&self) -> impl Iterator<Item = u64> {
        self.arguments.iter().filter_map(|argument| match argument.value {
            LibraryValue::Pointer(pointer) => Some(pointer),
            _ => None,
        })
    }
}
