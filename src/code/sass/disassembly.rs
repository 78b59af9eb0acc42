//! One kernel's instructions as text, with all else from its cubin that gives them their meaning.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The command that puts nvdisasm where it is found.
pub const INSTALL_NVDISASM: &str = "pip install nvidia-cuda-nvdisasm";
/// The architectures whose machine code is read.
pub const ARCHITECTURES: RangeInclusive<u32> = 75..=121;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Disassembly {
    pub symbol: String,
    /// As in 90 for sm_90.
    pub architecture: u32,
    /// One instruction a line, as nvdisasm prints it for the kernel's raw section:
    /// `/*0040*/ @P0 BRA 0x1a0 ;`. The targets of branches and calls are offsets.
    pub text: String,
    /// The bits of each immediate that the text shows only as a NaN, by its instruction's offset.
    #[serde(default)]
    pub nans: BTreeMap<u32, u32>,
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
    /// From each offset on, the file and line that the code came from, innermost first. There
    /// are none for the compiler's own functions.
    pub lines: BTreeMap<u32, Vec<(String, u32)>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Relocation {
    /// A variable in global memory. A string has its bytes.
    Variable { symbol: String, offset: u64, size: u64, bytes: Option<Vec<u8>> },
    /// One of the driver's functions, such as `__assertfail`.
    Function(String),
}

/// Why a kernel was not disassembled. It is displayed as a note for a report.
#[derive(Clone, Debug, PartialEq)]
pub enum Unavailable {
    NoNvdisasm,
    /// See `frameworks::is_nvidia_library`.
    NvidiaLibrary,
    /// The cubin's, which is not among `ARCHITECTURES`.
    Architecture(u32),
    /// The module has no cubin with this kernel for a GPU of this architecture.
    NoMachineCode(u32),
    /// The kernel's code refers to this symbol in a way that only the loader resolves.
    Unlinked(String),
    /// What is wrong with the module.
    Damaged(String),
    /// How nvdisasm failed.
    Failed(String),
    /// The seconds that nvdisasm was given.
    TimedOut(u64),
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("The kernel's machine code was not read: ")?;
        let (oldest, newest) = ARCHITECTURES.into_inner();
        match self {
            Self::NoNvdisasm => {
                write!(f, "that takes NVIDIA's nvdisasm. Add it with `{INSTALL_NVDISASM}`.")
            }
            Self::NvidiaLibrary => {
                write!(f, "it is in one of NVIDIA's libraries, whose licence forbids disassembly.")
            }
            Self::Architecture(it) => {
                write!(f, "it is for sm_{it}, and cufault reads sm_{oldest} to sm_{newest}.")
            }
            Self::NoMachineCode(gpu) => write!(f, "its module has none for sm_{gpu}."),
            Self::Unlinked(symbol) => write!(
                f,
                "it is tied to `{symbol}` only as it is loaded, as code built with -rdc or -G is."
            ),
            Self::Damaged(why) => write!(f, "its module is damaged ({why})."),
            Self::Failed(why) => write!(f, "nvdisasm failed ({why})."),
            Self::TimedOut(seconds) => write!(f, "nvdisasm took more than {seconds} s."),
        }
    }
}

impl std::error::Error for Unavailable {}
