//! Which bytes of its parameters a kernel reads. That tells a struct's fields from its padding.

use super::{Declaration, Kind, Module, Operand, Type};

/// Some bytes of the parameter buffer that a kernel may read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParamLoad {
    pub offset: u32,
    pub size: u32,
    /// `None` for a whole parameter whose address is taken.
    pub kind: Option<Type>,
}

impl Module {
    /// `None` if the kernel is not here, or has an instruction that cannot be parsed.
    pub fn param_loads(&self, symbol: &str) -> Option<Vec<ParamLoad>> {
        let kernel = self.kernel(symbol)?;
        let names = kernel.header.params.iter().filter_map(Declaration::variable);
        let params: Vec<_> = names.map(|it| &it.name).zip(kernel.signature().params).collect();
        let named = |name: &str| params.iter().find(|it| it.0 == name).map(|it| &it.1);
        let mut loads = Vec::new();
        for statement in self.body(kernel) {
            if !matches!(statement.kind, Kind::Instruction) {
                continue;
            }
            let instruction = self.instruction(statement)?;
            let loaded = instruction.types().next().filter(|_| instruction.opcode() == "ld");
            for operand in instruction.operands.iter().flat_map(Operand::members) {
                let (Operand::Name(name, offset) | Operand::Address { base: Some(name), offset }) =
                    *operand
                else {
                    continue;
                };
                match (named(name), loaded) {
                    (Some(param), Some(kind)) => {
                        let (start, size) = (param.offset.wrapping_add(offset as u32), kind.size());
                        loads.extend((0..instruction.vector()).map(|lane| ParamLoad {
                            offset: start.wrapping_add(lane * size),
                            size,
                            kind: Some(kind),
                        }));
                    }
                    (Some(param), None) => {
                        loads.push(ParamLoad { offset: param.offset, size: param.size, kind: None })
                    }
                    (None, _) => {}
                }
            }
        }
        Some(loads)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_struct_is_read_by_field_unless_its_address_is_taken() {
        let text = ".version 8.0\n.target sm_75\n.address_size 64
            .entry k(.param .align 8 .b8 a[24], .param .align 8 .b8 b[16], .param .u32 unused) {
                .reg .b32 %r<2>; .reg .b64 %rd<2>;
                ld.param.v2.f32 {%r0, %r1}, [a];
                ld.param.u64 %rd0, [a+16];
                mov.b64 %rd1, b;
                ret;
            }";
        let loads = Module::parse(text).unwrap().param_loads("k").unwrap();
        let found = loads.iter().map(|it| (it.offset, it.size, it.kind.map(Type::is_float)));
        assert_eq!(
            Vec::from_iter(found),
            [(0, 4, Some(true)), (4, 4, Some(true)), (16, 8, Some(false)), (24, 16, None)]
        );
    }
}
