//! The kernel's parameters, shared memory and stack, as PTX declares them.

use anyhow::{Context, Result, ensure};

use crate::code::sass::disassembly::Disassembly;

pub const STATIC_SHARED: &str = "__static_shared";
pub const DYNAMIC_SHARED: &str = "__dynamic_shared";
pub const STACK: &str = "__stack";

/// What the driver gives each thread for recursion, unless the program asks for more.
pub const DEFAULT_STACK_LIMIT: u32 = 1024;

/// More than any GPU has of parameters, shared memory or stack.
const LARGEST_AREA: u32 = 1 << 24;

pub struct Frame {
    pub parameters: Vec<Parameter>,
    /// The machine's address of the first byte of the kernel's own shared memory.
    pub shared_start: u32,
    pub static_shared_size: u32,
    pub stack_size: u32,
}

pub struct Parameter {
    pub name: String,
    /// In bank 0.
    pub start: u32,
    pub size: u32,
    pub alignment: u32,
}

impl Frame {
    pub fn new(kernel: &Disassembly, is_open_ended: bool) -> Result<Self> {
        let Disassembly { symbol, architecture, .. } = kernel;
        ensure!(is_identifier(symbol), "`{symbol}` cannot be the name of a kernel in PTX");
        ensure!(
            (75..=121).contains(architecture),
            "machine code for sm_{architecture} cannot be lifted, only that for sm_75 to sm_121"
        );
        let places = kernel.parameters.iter().flat_map(|&(offset, size)| [offset, size]);
        let mut sizes =
            places.chain([kernel.parameter_base, kernel.shared_size, kernel.frame_size]);
        ensure!(sizes.all(|size| size < LARGEST_AREA), "`{symbol}` is larger than a GPU allows");
        let shared_start = if *architecture >= 90 { 1024 } else { 0 };
        let recursion = if is_open_ended { DEFAULT_STACK_LIMIT } else { 0 };
        Ok(Self {
            parameters: parameters(kernel)
                .with_context(|| format!("PTX cannot lay out the parameters of `{symbol}`"))?,
            shared_start,
            static_shared_size: kernel.shared_size.saturating_sub(shared_start),
            stack_size: kernel.frame_size.next_multiple_of(16) + recursion,
        })
    }
}

impl Parameter {
    pub fn end(&self) -> u32 {
        self.start + self.size
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.size, 4 | 8) && self.alignment == self.size
    }

    pub fn declaration(&self) -> String {
        let Self { name, size, alignment, .. } = self;
        match self.is_scalar() {
            true => format!(".param .u{} {name}", 8 * size),
            false => format!(".param .align {alignment} .b8 {name}[{size}]"),
        }
    }
}

/// PTX gives no offsets, so each parameter gets an alignment that puts it where it was. One that is aligned
/// to more than 16 bytes gets padding instead: ptxas counts those from the start of the bank.
fn parameters(kernel: &Disassembly) -> Option<Vec<Parameter>> {
    let (mut parameters, mut end) = (Vec::new(), 0u32);
    for (number, &(offset, size)) in kernel.parameters.iter().enumerate() {
        let gap = offset.checked_sub(end).filter(|_| size > 0)?;
        let natural = size.trailing_zeros().min(offset.trailing_zeros()).min(3);
        let mut alignments = (natural..=4).map(|power| 1 << power);
        let alignment = alignments.find(|&found| end.next_multiple_of(found) == offset);
        let mut declare = |role: &str, offset: u32, size, alignment| {
            let name = format!("{}_{role}_{number}", kernel.symbol);
            parameters.push(Parameter {
                name,
                start: kernel.parameter_base + offset,
                size,
                alignment,
            });
        };
        if alignment.is_none() {
            offset.is_multiple_of(16).then(|| declare("padding", end, gap, 1))?;
        }
        declare("param", offset, size, alignment.unwrap_or(16));
        end = offset + size;
    }
    Some(parameters)
}

pub fn is_identifier(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_$".contains(&byte))
        && name.starts_with(|first: char| !first.is_ascii_digit())
}
