//! The constant banks: the launch and its parameters in 0, the compiler's tables in 2, `__constant__`
//! variables in 3, and addresses in 4.

use super::emitter::{Emitter, Value, Width, register_value};
use super::frame::{Parameter, STACK, is_identifier};
use crate::code::sass::disassembly::Relocation;
use crate::code::sass::parse::{Constant, Register};

/// What the driver puts in bank 0, before the parameters.
struct Layout {
    block_size: u32,
    grid_size: u32,
    stack_pointer: u32,
    local_window: u32,
    shared_window: Option<u32>,
    dynamic_shared_size: Option<u32>,
    /// The default descriptor of global memory, which sets only the caching.
    descriptor: Option<u32>,
    /// The generic address of the parameters, for code that points into a `__grid_constant__` one.
    parameters: Option<u32>,
}

impl Layout {
    fn of(architecture: u32) -> Self {
        let turing = Self {
            block_size: 0,
            grid_size: 0xc,
            stack_pointer: 0x28,
            local_window: 0x20,
            shared_window: Some(0x18),
            dynamic_shared_size: Some(0x2c),
            descriptor: None,
            parameters: None,
        };
        match architecture {
            ..80 => turing,
            80..90 => Self { descriptor: Some(0x118), ..turing },
            90..100 => Self {
                shared_window: None,
                descriptor: Some(0x208),
                parameters: Some(0x198),
                ..turing
            },
            _ => Self {
                block_size: 0x360,
                grid_size: 0x370,
                stack_pointer: 0x37c,
                local_window: 0x2f8,
                shared_window: None,
                dynamic_shared_size: None,
                descriptor: Some(0x358),
                parameters: None,
            },
        }
    }
}

/// From sm_100 on, the dynamic shared size is in a table by the size of the cluster.
const DYNAMIC_SHARED_SIZES: i32 = 0x2ac;

/// A variable in a bank, by its offset there.
type Placed = (u32, String);

impl Emitter<'_> {
    /// Reads 1, 2, 4 or 8 bytes. Fewer than 4 are zero-extended.
    pub fn constant(&mut self, constant: Constant, size: u32) -> Option<Value> {
        let Constant { bank, index, mut offset } = constant;
        if let Some(index) = index {
            // A function's address, and in debug code a parameter, is read by an index just set.
            match self.number_in(index).filter(|_| bank == 4 || bank == 0) {
                Some(number) => offset = offset.checked_add(number as i32)?,
                None => return self.indexed(bank, index, offset, size),
            }
        }
        let offset = u32::try_from(offset).ok().filter(|offset| offset.is_multiple_of(size))?;
        match bank {
            0 if offset >= self.kernel.parameter_base => self.parameter(offset, size),
            0 => self.launch_value(offset, size),
            4 => {
                let address = self.relocated(offset & !7)?;
                self.part(&address, offset, size)
            }
            _ => self.constant_variable(bank, offset, size).or_else(|| {
                let bytes = self.kernel.constants.get(&bank)?.get(offset as usize..)?;
                let bytes = bytes.get(..size as usize)?.iter().rev();
                let bits = bytes.fold(0, |bits, &byte| bits << 8 | i64::from(byte));
                Some(if size == 8 { Value::Number(bits) } else { Value::word(bits as u32) })
            }),
        }
    }

    /// Reads 8 bytes, which may be two values of 4.
    pub fn constant_halves(&mut self, constant: Constant) -> Option<[Value; 2]> {
        let is_whole = |found: &Parameter| {
            found.start as i32 <= constant.offset && constant.offset <= found.end() as i32 - 8
        };
        if constant.bank != 0
            || constant.index.is_some()
            || self.frame.parameters.iter().any(is_whole)
        {
            let whole = self.constant(constant, 8)?;
            return Some(self.unpack(&whole));
        }
        let next = Constant { offset: constant.offset.checked_add(4)?, ..constant };
        Some([self.constant(constant, 4)?, self.constant(next, 4)?])
    }

    /// All of a 64-bit value, or the half of it at an offset.
    fn part(&mut self, whole: &Value, offset: u32, size: u32) -> Option<Value> {
        match size {
            8 => Some(whole.clone()),
            4 => Some(self.unpack(whole)[offset as usize / 4 % 2].clone()),
            _ => None,
        }
    }

    fn launch_value(&mut self, offset: u32, size: u32) -> Option<Value> {
        let layout = Layout::of(self.kernel.architecture);
        let pair = Some(offset & !7);
        if pair == layout.descriptor {
            return Some(Value::ZERO);
        } else if pair == Some(layout.local_window) {
            let start = self.in_register(Width::B64, &Value::ZERO);
            let window = self.compute(Width::B64, "cvta.local.u64", &[&start]);
            return self.part(&window, offset, size);
        } else if pair == layout.parameters {
            let first = self.frame.parameters.first()?;
            let start = self.compute(Width::B64, "mov.u64", &[&first.name]);
            let start = self.compute(Width::B64, "cvta.param.u64", &[&start]);
            return self.part(&start, offset, size);
        } else if pair == layout.shared_window {
            let window = self.generic_shared_start();
            return self.part(&window, offset, size);
        } else if size == 8 {
            let [low, high] = [self.launch_value(offset, 4)?, self.launch_value(offset + 4, 4)?];
            return Some(self.pack(&low, &high));
        }
        let axis = |start: u32| ["x", "y", "z"].get(offset.checked_sub(start)? as usize / 4);
        let word = if !offset.is_multiple_of(4) {
            return None;
        } else if let Some(axis) = axis(layout.block_size) {
            self.word("mov.u32", &[&format!("%ntid.{axis}")])
        } else if let Some(axis) = axis(layout.grid_size) {
            self.word("mov.u32", &[&format!("%nctaid.{axis}")])
        } else if offset == layout.stack_pointer {
            self.stack_top()
        } else if Some(offset) == layout.dynamic_shared_size {
            self.word("mov.u32", &[&"%dynamic_smem_size"])
        } else {
            return None;
        };
        Some(if size == 4 {
            word
        } else {
            self.word("and.b32", &[&word, &((1 << (8 * size)) - 1)])
        })
    }

    /// The stack grows down from the end of one local array, so running out of it leaves the array.
    fn stack_top(&mut self) -> Value {
        let size = self.frame.stack_size;
        if size == 0 {
            return Value::ZERO;
        }
        self.declarations.insert(format!(".local .align 16 .b8 {STACK}[{size}]"));
        let bottom = self.word("mov.u32", &[&STACK]);
        self.word("add.s32", &[&bottom, &size])
    }

    fn parameter(&mut self, offset: u32, size: u32) -> Option<Value> {
        let parameters = &self.frame.parameters;
        // Padding is read with its neighbours, but nothing lies past the last parameter's word.
        (offset < parameters.last()?.end().next_multiple_of(8)).then_some(())?;
        let holds = |found: &&Parameter| found.start < offset + size && offset < found.end();
        let overlapping: Vec<_> = parameters.iter().filter(holds).collect();
        if let [only] = overlapping[..] {
            // The whole of it is read, so that a half is seen to be part of a pointer.
            if only.is_scalar() && only.size == 8 && size == 4 {
                let whole = self.load_parameter(only, only.start, 8);
                return self.part(&whole, offset, size);
            }
            let is_aligned = offset.wrapping_sub(only.start).is_multiple_of(size);
            if only.start <= offset && offset + size <= only.end() && is_aligned {
                return Some(self.load_parameter(only, offset, size));
            }
        }
        if size == 8 {
            let [low, high] = [self.parameter(offset, 4)?, self.parameter(offset + 4, 4)?];
            return Some(self.pack(&low, &high));
        }
        let mut word = Value::ZERO;
        for found in overlapping {
            let (start, end) = (found.start.max(offset), found.end().min(offset + size));
            let step = if (start | end | found.start).is_multiple_of(2) { 2 } else { 1 };
            for at in (start..end).step_by(step as usize) {
                let piece = self.load_parameter(found, at, step);
                let piece = self.shifted_left(&piece, 8 * (at - offset));
                let is_first = word == Value::ZERO;
                word = if is_first { piece } else { self.word("or.b32", &[&word, &piece]) };
            }
        }
        Some(word)
    }

    fn load_parameter(&mut self, parameter: &Parameter, offset: u32, size: u32) -> Value {
        let place = bracketed(&parameter.name, (offset - parameter.start).into());
        self.compute(width_of(size), &format!("ld.param.u{}", 8 * size), &[&place])
    }

    fn constant_variable(&mut self, bank: u32, offset: u32, size: u32) -> Option<Value> {
        let variables = self.kernel.constant_variables.iter().filter(|_| bank == 3);
        let variable =
            variables.filter(|(start, ..)| *start <= offset).max_by_key(|found| found.0)?;
        (u64::from(offset - variable.0) < variable.2).then_some(())?;
        let (start, name) = self.declare_constant(variable)?;
        // One read may take in two variables.
        if size == 8 && (!start.is_multiple_of(8) || u64::from(offset - start) + 8 > variable.2) {
            let low = self.constant_variable(bank, offset, 4)?;
            let high = self.constant_variable(bank, offset + 4, 4).unwrap_or(Value::ZERO);
            return Some(self.pack(&low, &high));
        }
        let place = bracketed(&name, (offset - start).into());
        Some(self.compute(width_of(size), &format!("ld.const.u{}", 8 * size), &[&place]))
    }

    fn declare_constant(&mut self, (start, name, size): &(u32, String, u64)) -> Option<Placed> {
        is_identifier(name).then_some(())?;
        let alignment = 1 << start.trailing_zeros().min(4);
        self.module_declarations.insert(format!(".const .align {alignment} .b8 {name}[{size}]"));
        Some((*start, name.clone()))
    }

    /// A function of the driver's stands for itself by its offset in the bank.
    fn relocated(&mut self, offset: u32) -> Option<Value> {
        let Relocation::Variable { symbol, offset: addend, size, bytes } =
            self.kernel.addresses.get(&offset)?
        else {
            return Some(Value::Number(offset.into()));
        };
        is_identifier(symbol).then_some(())?;
        let initial = bytes.as_deref().map(initializer).unwrap_or_default();
        self.module_declarations.insert(format!(".global .align 16 .b8 {symbol}[{size}]{initial}"));
        let start = self.compute(Width::B64, "mov.u64", &[symbol]);
        Some(match addend {
            0 => start,
            _ => self.compute(Width::B64, "add.s64", &[&start, addend]),
        })
    }

    fn indexed(&mut self, bank: u32, index: Register, offset: i32, size: u32) -> Option<Value> {
        let is_table = self.kernel.architecture >= 100 && (bank, size) == (0, 4);
        if is_table && offset == DYNAMIC_SHARED_SIZES {
            return Some(self.word("mov.u32", &[&"%dynamic_smem_size"]));
        }
        let variables = self.indexed_variables(bank, offset)?;
        let index = register_value(index);
        // The index may hold the variable's own offset, so only its value tells which one is meant.
        let mut base = None;
        for (start, name) in variables {
            let from_start = i64::from(offset) - i64::from(start);
            let variable = self.compute(Width::B64, "mov.u64", &[&name]);
            let moved = self.compute(Width::B64, "add.s64", &[&variable, &from_start]);
            base = Some(base.map_or(moved.clone(), |lower| {
                let reaches = self.compute(Width::Pred, "setp.ge.s32", &[&index, &-from_start]);
                self.select(Width::B64, &reaches, &moved, &lower)
            }));
        }
        let index = self.compute(Width::B64, "cvt.s64.s32", &[&index]);
        let address = self.compute(Width::B64, "add.s64", &[&base?, &index]);
        let (result, space) =
            (self.temporary(width_of(size)), if bank == 0 { "param" } else { "const" });
        self.emit(format!("ld.{space}.u{} {result}, [{address}]", 8 * size));
        Some(result)
    }

    /// The variables that an indexed read may be in, lowest first.
    fn indexed_variables(&mut self, bank: u32, offset: i32) -> Option<Vec<Placed>> {
        let kernel = self.kernel;
        if bank == 0 {
            // Parameters lie one after another in PTX too, so any of them leads to the rest.
            let rank = |found: &&Parameter| {
                (
                    !found.is_scalar(),
                    (found.start..found.end()).contains(&(offset as u32)),
                    found.size,
                )
            };
            let parameter = self.frame.parameters.iter().max_by_key(rank)?;
            return Some(vec![(parameter.start, parameter.name.clone())]);
        }
        if bank == 3 && !kernel.constant_variables.is_empty() {
            let variables = kernel.constant_variables.iter();
            let mut placed: Vec<_> =
                variables.map(|found| self.declare_constant(found)).collect::<Option<_>>()?;
            placed.sort();
            return Some(placed);
        }
        let bytes = kernel.constants.get(&bank).filter(|bytes| bank != 4 && !bytes.is_empty())?;
        let (name, size, initial) = (format!("__bank_{bank}"), bytes.len(), initializer(bytes));
        self.module_declarations.insert(format!(".const .align 16 .b8 {name}[{size}]{initial}"));
        Some(vec![(0, name)])
    }
}

fn width_of(size: u32) -> Width {
    if size == 8 { Width::B64 } else { Width::B32 }
}

pub fn bracketed(base: &impl std::fmt::Display, offset: i64) -> String {
    if offset == 0 { format!("[{base}]") } else { format!("[{base}+{offset}]") }
}

fn initializer(bytes: &[u8]) -> String {
    let numbers: Vec<_> = bytes.iter().map(u8::to_string).collect();
    if bytes.is_empty() { String::new() } else { format!(" = {{{}}}", numbers.join(", ")) }
}
