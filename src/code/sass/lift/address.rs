//! Turns the machine's addresses into those of PTX.
//!
//! Global and local addresses are the same in both. The machine's shared addresses count from the start
//! of the block's memory, so each access adds the address of an array that stands for that memory.

use super::constants::bracketed;
use super::emitter::{Emitter, Value, Width, register_value};
use super::frame::{DYNAMIC_SHARED, STATIC_SHARED};
use crate::code::sass::parse::{Address, Kind, Operand, Register};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
}

impl Space {
    /// As a modifier of a PTX opcode.
    pub fn suffix(self) -> &'static str {
        ["", ".global", ".shared", ".local"][self as usize]
    }
}

const STACK_POINTER: Register = Register { uniform: false, number: Some(1) };

impl Emitter<'_> {
    /// An address operand, with its brackets. Global and generic ones have 64 bits, as `.E` says.
    pub fn address(&mut self, operand: &Operand, space: Space) -> Option<String> {
        let Kind::Address(address) = operand.kind else { return None };
        operand.is_plain().then_some(())?;
        let offset = i64::from(address.offset);
        Some(match space {
            Space::Global => bracketed(&self.wide_base(address)?, offset),
            Space::Generic => bracketed(&self.generic_base(address)?, offset),
            Space::Shared => bracketed(&self.shared_address(address)?, 0),
            Space::Local
                if address
                    == Address {
                        base: Some(STACK_POINTER),
                        offset: address.offset,
                        ..Address::default()
                    } =>
            {
                bracketed(&register_value(STACK_POINTER), offset)
            }
            Space::Local => {
                let sum = self.narrow_address(address, 0)?;
                bracketed(&self.in_register(Width::B32, &sum), 0)
            }
        })
    }

    /// The registers of a 64-bit address, added up.
    pub fn wide_base(&mut self, address: Address) -> Option<Value> {
        (address.shift == 0).then_some(())?;
        let mut parts = Vec::new();
        for register in address.uniform.into_iter().chain(address.base) {
            let low = register_value(register);
            if register.number.is_none() {
                continue;
            } else if !register.uniform && address.base_bits == Some(32) {
                parts.push(self.compute(Width::B64, "cvt.u64.u32", &[&low]));
            } else {
                parts.push(self.pack(&low, &register_value(register.plus(1)?)));
            }
        }
        Some(match &parts[..] {
            [uniform, base] => self.compute(Width::B64, "add.s64", &[uniform, base]),
            _ => self.in_register(Width::B64, parts.first().unwrap_or(&Value::ZERO)),
        })
    }

    /// From sm_90 on, the low half of a generic address in shared memory is the machine's own address.
    fn generic_base(&mut self, address: Address) -> Option<Value> {
        let base = self.wide_base(address)?;
        if !self.flow.reads_shared_window {
            return Some(base);
        }
        let is_shared = self.compute(Width::Pred, "isspacep.shared", &[&base]);
        let array = self.first_shared_array();
        let start = self.compute(Width::B64, "mov.u64", &[&array]);
        let moved = self.compute(Width::B64, "add.s64", &[&base, &start]);
        let moved = self.compute(Width::B64, "sub.s64", &[&moved, &self.frame.shared_start]);
        Some(self.select(Width::B64, &is_shared, &moved, &base))
    }

    /// All of a 32-bit address less `start`. The sum wraps, so its offset cannot be left to the access.
    fn narrow_address(&mut self, address: Address, start: u32) -> Option<Value> {
        (address.base_bits != Some(64)).then_some(())?;
        let base = address.base.map_or(Value::ZERO, register_value);
        let base = self.shifted_left(&base, address.shift);
        let sum = self.plus(&base, &address.uniform.map_or(Value::ZERO, register_value));
        Some(self.plus(&sum, &Value::word((address.offset as u32).wrapping_sub(start))))
    }

    fn shared_address(&mut self, address: Address) -> Option<Value> {
        let offset = self.narrow_address(address, self.frame.shared_start)?;
        let array = self.first_shared_array();
        let mut base = self.word("mov.u32", &[&array]);
        let size = self.frame.static_shared_size;
        // What lies past the static array belongs to the dynamic one, if the launch has any.
        if size > 0 && offset.number().is_none_or(|offset| offset >= size.into()) {
            let dynamic = self.dynamic_shared_array();
            let dynamic = self.word("mov.u32", &[&dynamic]);
            let dynamic = self.word("sub.s32", &[&dynamic, &size]);
            let dynamic_size = self.word("mov.u32", &[&"%dynamic_smem_size"]);
            let exists = self.compute(Width::Pred, "setp.ne.u32", &[&dynamic_size, &0]);
            let is_past = self.compute(Width::Pred, "setp.ge.and.s32", &[&offset, &size, &exists]);
            base = self.select(Width::B32, &is_past, &dynamic, &base);
        }
        Some(self.plus(&base, &offset))
    }

    pub fn generic_shared_start(&mut self) -> Value {
        let array = self.first_shared_array();
        let start = self.compute(Width::B64, "mov.u64", &[&array]);
        self.compute(Width::B64, "cvta.shared.u64", &[&start])
    }

    fn first_shared_array(&mut self) -> &'static str {
        let size = self.frame.static_shared_size;
        if size == 0 {
            return self.dynamic_shared_array();
        }
        self.declarations.insert(format!(".shared .align 16 .b8 {STATIC_SHARED}[{size}]"));
        STATIC_SHARED
    }

    /// Its alignment leaves no gap after the static array.
    fn dynamic_shared_array(&mut self) -> &'static str {
        let alignment = 1 << self.frame.static_shared_size.trailing_zeros().min(4);
        let declaration = format!(".extern .shared .align {alignment} .b8 {DYNAMIC_SHARED}[]");
        self.module_declarations.insert(declaration);
        DYNAMIC_SHARED
    }
}
