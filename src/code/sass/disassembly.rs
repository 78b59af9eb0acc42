//! One kernel's instructions as text, with all else from its cubin that gives them their meaning.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Disassembly {
    pub symbol: String,
    /// As in 90 for sm_90.
    pub architecture: u32,
    /// One instruction a line, as nvdisasm prints it for the kernel's raw section:
    /// `/*0040*/ @P0 BRA 0x1a0 ;`. The targets of branches and calls are offsets.
    pub text: String,
    /// Where the parameters start in constant bank 0.
    pub parameter_base: u32,
    /// Each parameter's offset from there, and its size.
    pub parameters: Vec<(u32, u32)>,
    /// The bytes of static shared memory, with any that the system reserves at its start.
    pub shared_size: u32,
    /// The bytes of stack that the kernel and the functions in its section take, recursion aside.
    pub frame_size: u32,
    /// The bytes of the constant banks that the compiler fills, by bank.
    pub constants: BTreeMap<u32, Vec<u8>>,
    /// The module's `__constant__` variables: their offset in bank 3, their symbol and their size.
    pub constant_variables: Vec<(u32, String, u64)>,
    /// The addresses that the loader puts in bank 4, by offset.
    pub addresses: BTreeMap<u32, Relocation>,
    /// The targets of each indirect branch, by its offset.
    pub branch_targets: BTreeMap<u32, Vec<u32>>,
    /// The functions inside the kernel's section, by offset.
    pub functions: BTreeMap<u32, String>,
    /// From each offset on, the file and line that the code came from, innermost first.
    pub lines: BTreeMap<u32, Vec<(String, u32)>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Relocation {
    /// A variable in global memory. A string has its bytes.
    Variable { symbol: String, offset: u64, size: u64, bytes: Option<Vec<u8>> },
    /// One of the driver's functions, such as `__assertfail`.
    Function(String),
}
