//! Resolves operands to registers, constants and addresses.

use std::rc::Rc;

use super::decoder::Decoder;
use super::special;
use crate::code::ptx::{Declaration, Instruction, Operand, Space, Type, Variable};
use crate::interpreter::ir::{Address, Dst, Passed, Src, Symbol};
use crate::interpreter::layout;

impl From<Dst> for Src {
    fn from(dst: Dst) -> Self {
        Self::Register(dst.register)
    }
}

impl<'a> Decoder<'a> {
    pub(super) fn temporary(&mut self, bits: u8) -> Dst {
        self.routine.registers.push(Rc::from(""));
        Dst { register: self.routine.registers.len() as u32 - 1, bits }
    }

    /// The slots of a register: one, or more for a vector or for 128 bits.
    fn slots(&mut self, name: &str) -> Option<Vec<Dst>> {
        let (whole, element) = name.split_once('.').map_or((name, None), |(v, e)| (v, Some(e)));
        let (declaration, number) = self.scopes.find(whole)?;
        let Declaration::Register { ty, vector, .. } = *declaration else { return None };
        let count = vector * ty.size().div_ceil(8);
        let names = &mut self.routine.registers;
        let first = *self.registers.entry((declaration, number)).or_insert_with(|| {
            names.extend((0..count).map(|_| Rc::from(whole)));
            names.len() as u32 - count
        });
        let bits = ty.bits.saturating_mul(ty.lanes).min(64);
        let slots: Vec<_> = (first..first + count).map(|register| Dst { register, bits }).collect();
        let Some(element) = element else { return Some(slots) };
        Some(vec![*slots.get("xyzw".find(element).or("rgba".find(element))?)?])
    }

    pub(super) fn dsts(&mut self, operand: &Operand) -> Option<Vec<Dst>> {
        let mut dsts = Vec::new();
        for member in operand.members() {
            match member.name()? {
                "_" => dsts.push(self.temporary(64)),
                name => dsts.extend(self.slots(name)?),
            }
        }
        Some(dsts)
    }

    pub(super) fn dst(&mut self, operand: &Operand) -> Option<Dst> {
        self.dsts(operand).filter(|dsts| dsts.len() == 1)?.pop()
    }

    pub(super) fn srcs(&mut self, operand: &Operand, ty: Type) -> Option<Vec<Src>> {
        let mut srcs = Vec::new();
        for member in operand.members() {
            match *member {
                Operand::Literal(literal) => srcs.push(Src::Constant(literal.bits(ty))),
                Operand::Not(name) => srcs.push(Src::Not(self.slots(name)?.pop()?.register)),
                Operand::Name(name, addend) => match self.slots(name) {
                    Some(slots) if addend == 0 => srcs.extend(slots.into_iter().map(Src::from)),
                    Some(_) => return None,
                    None => srcs.push(self.named(name, addend)?),
                },
                _ => return None,
            }
        }
        Some(srcs)
    }

    pub(super) fn src(&mut self, operand: &Operand, ty: Type) -> Option<Src> {
        self.srcs(operand, ty).filter(|srcs| srcs.len() == 1)?.pop()
    }

    /// A result, and one operand of each of `types`.
    pub(super) fn operands(&mut self, i: &Instruction, types: &[Type]) -> Option<(Dst, Vec<Src>)> {
        let (first, rest) = i.operands.split_first()?;
        Some((self.dst(first)?, self.typed(rest, types)?))
    }

    pub(super) fn typed(&mut self, operands: &[Operand], types: &[Type]) -> Option<Vec<Src>> {
        (operands.len() == types.len()).then_some(())?;
        operands.iter().zip(types).map(|(operand, &ty)| self.src(operand, ty)).collect()
    }

    fn variable(&self, name: &str) -> Option<&'a Variable> {
        match self.scopes.find(name) {
            Some((declaration, _)) => declaration.variable(),
            None => self.launch.program.ptx().variable(name),
        }
    }

    /// A device function's parameters are in its frame, as they are once their address is taken.
    fn locate(&mut self, variable: &'a Variable) -> Option<(Space, u64)> {
        let address = match variable.space {
            Space::Global | Space::Const => self.launch.variables.get(&variable.name),
            Space::Shared => self.statics.shared.get(&std::ptr::from_ref(variable)),
            Space::Local | Space::Param => {
                let routine = &mut self.routine;
                return Some(*self.addresses.entry(variable).or_insert_with(|| {
                    if variable.space == Space::Local {
                        routine.local_size = routine.local_size.saturating_add(variable.size);
                    }
                    routine.frame_alignment = routine.frame_alignment.max(variable.alignment);
                    (Space::Local, layout::place(&mut routine.frame_size, variable))
                }));
            }
        };
        Some((variable.space, *address?))
    }

    /// The address of a variable or a function, or a special register.
    fn named(&mut self, name: &str, addend: i64) -> Option<Src> {
        let Some(variable) = self.variable(name) else {
            let function =
                self.launch.program.ptx().function_number(name).map(layout::function_address);
            return function.map(Src::Constant).or_else(|| special::decode(self, name));
        };
        let (space, address) = self.locate(variable)?;
        let dynamic = variable.is_dynamic_shared();
        let size = if dynamic { self.launch.shape.shared.into() } else { variable.size };
        let (name, alignment) = (name.into(), variable.alignment);
        self.routine.symbols.push(Symbol {
            name,
            space,
            address,
            addend,
            size,
            alignment,
            dynamic,
        });
        Some(Src::Symbol(self.routine.symbols.len() as u32 - 1))
    }

    pub(super) fn address(&mut self, operand: &Operand, space: Option<Space>) -> Option<Address> {
        let Operand::Address { base, offset } = *operand else { return None };
        let base = match base {
            Some(name) => self.src(&Operand::Name(name, 0), Type::U64)?,
            None => Src::Constant(0),
        };
        let space = match base {
            Src::Symbol(symbol) => Some(self.routine.symbols[symbol as usize].space),
            _ => space,
        };
        Some(Address { space, base, offset })
    }

    pub(super) fn passed(&mut self, operand: &Operand) -> Option<Passed> {
        match operand.name().and_then(|name| self.variable(name)) {
            Some(variable) if variable.space == Space::Param => {
                let (space, offset) = self.locate(variable)?;
                (space == Space::Local).then_some(Passed::Frame { offset, size: variable.size })
            }
            _ => self.src(operand, Type::U64).map(Passed::Value),
        }
    }
}
