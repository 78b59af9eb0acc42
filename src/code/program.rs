//! A module's code, parsed, with the map from each instruction to its source.

use anyhow::Result;

use super::CodeLoc;
use super::ptx::{Instruction, Module, Reach, SourceLine, Statement, Type};

pub struct Program {
    ptx: Module,
}

impl Program {
    pub fn parse(ptx: &str) -> Result<Self> {
        Ok(Self { ptx: Module::parse(ptx)? })
    }

    pub fn ptx(&self) -> &Module {
        &self.ptx
    }

    /// Where a statement of `ptx()` is in the code that the program loaded. All that reports on an
    /// instruction gets its location here.
    pub fn location(&self, statement: &Statement) -> CodeLoc {
        CodeLoc::PtxLine(statement.line)
    }

    /// Where an instruction came from, innermost first.
    pub fn source(&self, at: CodeLoc) -> Vec<SourceLine> {
        at.ptx_line().map(|line| self.ptx.source_line(line)).unwrap_or_default()
    }

    /// The code at this location, to be shown.
    pub fn text(&self, at: CodeLoc) -> Option<&str> {
        self.ptx.text().lines().nth((at.ptx_line()? as usize).checked_sub(1)?)
    }

    /// The instructions at a location. A line of PTX can hold several.
    pub fn instructions_at(&self, at: CodeLoc) -> impl Iterator<Item = Instruction<'_>> {
        let all = self.ptx.statements();
        let rest = &all[all.partition_point(|statement| self.location(statement) < at)..];
        let here = rest.iter().take_while(move |statement| self.location(statement) == at);
        here.filter_map(|statement| self.ptx.instruction(statement))
    }

    /// The type of the value that the instruction gives.
    pub fn value_type(&self, at: CodeLoc) -> Option<Type> {
        self.instructions_at(at).find_map(|instruction| instruction.result_type())
    }

    /// Whether the kernel, or a function that it can call, uses a texture or a surface.
    pub fn uses_textures(&self, kernel: &str) -> bool {
        let Some(kernel) = self.ptx.function_number(kernel) else { return false };
        let functions = Reach::new(&self.ptx, kernel).functions.into_iter();
        let bodies = functions.flat_map(|number| self.ptx.body(&self.ptx.functions()[number]));
        bodies.filter_map(|statement| self.ptx.instruction(statement)).any(|it| it.uses_texture())
    }

    /// How the kernel uses each of its inputs. `None` if there is no such kernel, or following its
    /// values would take too long.
    #[cfg(feature = "tool")]
    pub fn uses(&self, kernel: &str) -> Option<super::ptx::Uses> {
        super::ptx::find_uses(&self.ptx, kernel, &|statement| self.location(statement))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::ptx::Class;

    const TEXT: &str = ".version 8.0\n.target sm_75\n.address_size 64
        .func fetch() { tex.1d.v4.f32.s32 {%f0, %f1, %f2, %f3}, [%rd0, {%r0}]; ret; }
        .entry sampled() { call fetch; ret; }
        .entry plain() {
            ld.global.s32 %r1, [%rd1];
            mul.wide.s32 %rd2, %r1, 4;
            // add.f32 %f1, %f1, %f1;
            ret; }";

    #[test]
    fn a_texture_counts_only_for_the_kernels_that_reach_it() {
        let program = Program::parse(TEXT).unwrap();
        assert_eq!(["sampled", "plain"].map(|kernel| program.uses_textures(kernel)), [true, false]);
    }

    #[test]
    fn a_type_comes_from_the_instruction_and_not_from_the_text() {
        let program = Program::parse(TEXT).unwrap();
        let types = [7, 8, 9].map(|line| program.value_type(CodeLoc::PtxLine(line)));
        assert_eq!(types, [Some(Type::S32), Some(Type::new(Class::Signed, 64)), None]);
    }
}
