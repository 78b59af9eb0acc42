//! A module's code, parsed, with the map from each instruction to its source.

use anyhow::Result;

use super::CodeLoc;
use super::offsets::{MachineInstruction, OffsetMap};
use super::ptx::{Class, Instruction, Module, Reach, SourceLine, Statement, Type, memory_effects};

pub struct Program {
    ptx: Module,
    /// Set if the PTX was lifted. Every location is then an offset in the machine code.
    pub(super) offsets: Option<OffsetMap>,
}

impl Program {
    pub fn parse(ptx: &str) -> Result<Self> {
        Ok(Self { ptx: Module::parse(ptx)?, offsets: OffsetMap::of(ptx) })
    }

    pub fn is_lifted(&self) -> bool {
        self.offsets.is_some()
    }

    /// The opcodes of the machine code that have no PTX. With any, only the interpreter can run it.
    pub fn unlifted(&self) -> Vec<&str> {
        self.offsets.iter().flat_map(|map| &map.unlifted).map(String::as_str).collect()
    }

    /// Whether it is machine code that calls a function of its own, as a recursion must.
    pub fn has_machine_calls(&self) -> bool {
        self.offsets.iter().flat_map(OffsetMap::instructions).any(|it| it.text.contains("CALL.REL"))
    }

    fn machine_instruction(&self, at: CodeLoc) -> Option<&MachineInstruction> {
        self.offsets.as_ref()?.get(at.offset()?)
    }

    fn statements_at(&self, at: CodeLoc) -> &[Statement] {
        let lines = match at.ptx_line().filter(|_| !self.is_lifted()) {
            Some(line) => line..line.saturating_add(1),
            None => self.machine_instruction(at).map_or(0..0, |it| it.lines.clone()),
        };
        let all = self.ptx.statements();
        let before = |line| all.partition_point(|statement| statement.line < line);
        &all[before(lines.start)..before(lines.end)]
    }

    pub fn ptx(&self) -> &Module {
        &self.ptx
    }

    /// Where a statement of `ptx()` is in the code that the program loaded. All that reports on an
    /// instruction gets its location here.
    pub fn location(&self, statement: &Statement) -> CodeLoc {
        match &self.offsets {
            Some(map) => CodeLoc::SassOffset(map.offset_of(statement.line)),
            None => CodeLoc::PtxLine(statement.line),
        }
    }

    /// Where an instruction came from, innermost first.
    pub fn source(&self, at: CodeLoc) -> Vec<SourceLine> {
        // An instruction's `.loc` may come before or after the comment that names it.
        let lifted = || {
            let mut statements = self.statements_at(at).iter();
            let first = statements.find(|it| self.ptx.instruction(it).is_some());
            first.map(|it| it.line).or(Some(self.machine_instruction(at)?.lines.start))
        };
        at.ptx_line().or_else(lifted).map(|line| self.ptx.source_line(line)).unwrap_or_default()
    }

    /// The code at this location, to be shown.
    pub fn text(&self, at: CodeLoc) -> Option<&str> {
        if self.is_lifted() {
            return Some(&self.machine_instruction(at)?.text);
        }
        self.ptx.text().lines().nth((at.ptx_line()? as usize).checked_sub(1)?)
    }

    /// The instructions at a location. A line of PTX, or a lifted instruction, can hold several.
    pub fn instructions_at(&self, at: CodeLoc) -> impl Iterator<Item = Instruction<'_>> {
        self.statements_at(at).iter().filter_map(|statement| self.ptx.instruction(statement))
    }

    /// The type of the value that the instruction gives.
    pub fn value_type(&self, at: CodeLoc) -> Option<Type> {
        if !self.is_lifted() {
            return self.instructions_at(at).find_map(|instruction| instruction.result_type());
        }
        // Machine code says of a value in memory only how wide it is, and how a narrow one extends.
        let ty = self.instructions_at(at).find(|it| memory_effects(it).is_some())?.result_type()?;
        Some(if ty.size() < 4 { ty } else { Type::new(Class::Bits, ty.bits) })
    }

    /// Whether the kernel, or a function that it can call, copies through a tensor map.
    pub fn copies_tensors(&self, kernel: &str) -> bool {
        let Some(kernel) = self.ptx.function_number(kernel) else { return false };
        let functions = Reach::new(&self.ptx, kernel).functions.into_iter();
        let bodies = functions.flat_map(|number| self.ptx.body(&self.ptx.functions()[number]));
        self.unlifted().iter().any(|opcode| opcode.starts_with("UTMA"))
            || bodies
                .filter_map(|statement| self.ptx.instruction(statement))
                .any(|it| it.has("tensor"))
    }

    /// Whether the kernel, or a function that it can call, uses a texture or a surface.
    pub fn uses_textures(&self, kernel: &str) -> bool {
        self.reached_from(kernel).any(|it| it.uses_texture())
    }

    /// To how many bytes a buffer's ends are rounded when accesses are checked. An atomic on a half or a byte
    /// is a compare-and-swap of the whole word, which puts the other bytes back as they were.
    pub fn granule(&self, kernel: &str) -> u64 {
        if self.reached_from(kernel).any(|it| it.opcode() == "atom" && it.has("cas")) {
            4
        } else {
            1
        }
    }

    /// Whether the kernel, or a function that it can call, calls through a pointer.
    pub fn calls_indirectly(&self, kernel: &str) -> bool {
        let is_pointer = |callee| self.ptx.function_number(callee).is_none();
        self.reached_from(kernel).any(|it| it.callee().is_some_and(is_pointer))
    }

    /// The instructions of the kernel, and of the functions that it can call.
    pub fn reached_from(&self, kernel: &str) -> impl Iterator<Item = Instruction<'_>> {
        let kernel = self.ptx.function_number(kernel).into_iter();
        let functions = kernel.flat_map(|kernel| Reach::new(&self.ptx, kernel).functions);
        let bodies = functions.flat_map(|number| self.ptx.body(&self.ptx.functions()[number]));
        bodies.filter_map(|statement| self.ptx.instruction(statement))
    }

    /// How the kernel uses each of its inputs. `None` if there is no such kernel, or following its
    /// values would take too long, or an instruction that is not lifted may use any of them.
    #[cfg(feature = "tool")]
    pub fn uses(&self, kernel: &str) -> Option<super::ptx::Uses> {
        self.unlifted().is_empty().then_some(())?;
        let location = |statement: &Statement| self.location(statement);
        let text = |it: &Statement| Some(self.machine_instruction(location(it))?.text.as_str());
        super::ptx::find_uses(&self.ptx, kernel, &location, &text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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

    const LIFTED: &str = r#"// Lifted by cufault from sm_90 machine code.
        .version 8.0
        .target sm_90
        .address_size 64
        .file 1 "a.cu"
        .entry k() {
            // @0x0000 NOP ;
            // @0x0010 LDG.E.S16   R0, desc[UR4][R2.64] ;
            .loc 1 7 0
            mov.b64 %rd0, {%r2, %r3};
            ld.global.s16 %r0, [%rd0];
            .loc 1 9 0
            // unlifted: HMMA.16816
            // @0x0020 HMMA.16816 R4, R0, R1, R4 ;
            unlifted.HMMA %r4;
        }"#;

    #[test]
    fn lifted_code_speaks_of_machine_instructions() {
        let program = Program::parse(LIFTED).unwrap();
        let [load, multiply] = [0x10, 0x20].map(CodeLoc::SassOffset);
        let all =
            program.ptx().statements().iter().filter(|it| program.ptx().instruction(it).is_some());
        assert_eq!(Vec::from_iter(all.map(|it| program.location(it))), [load, load, multiply]);
        assert_eq!(program.text(load), Some("LDG.E.S16 R0, desc[UR4][R2.64]"));
        assert_eq!([load, multiply].map(|at| program.source(at)[0].line), [7, 9]);
        assert_eq!(program.instructions_at(load).count(), 2);
        assert_eq!(program.value_type(load), Some(Type::new(Class::Signed, 16)));
        assert_eq!(program.unlifted(), ["HMMA.16816"]);
        let listed = program.listing("k", &[], |_| None);
        assert_eq!(Vec::from_iter(listed.iter().map(|line| line.at)), [load, multiply]);
        for absent in [CodeLoc::SassOffset(0x18), CodeLoc::PtxLine(11)] {
            assert!(program.text(absent).is_none() && program.instructions_at(absent).count() == 0);
        }
    }

    #[test]
    fn a_type_comes_from_the_instruction_and_not_from_the_text() {
        let program = Program::parse(TEXT).unwrap();
        let types = [7, 8, 9].map(|line| program.value_type(CodeLoc::PtxLine(line)));
        assert_eq!(types, [Some(Type::S32), Some(Type::new(Class::Signed, 64)), None]);
    }
}
