//! Turns a kernel's PTX into a `DecodedKernel`, one family of instructions a file.
//!
//! A family returns `None` for any form that it does not know to be right, an unfamiliar modifier
//! included. The instruction then becomes `Op::Unsupported`, which matters only if a thread gets
//! to it.

mod atomic;
mod bits;
mod cluster;
mod compare;
mod control;
mod convert;
mod decoder;
mod float;
mod integer;
mod mbarrier;
mod memory;
mod movement;
mod operands;
mod probe;
mod product;
mod special;
mod sync;
mod tensor;
mod texture;

use decoder::{Decoder, Statics};

use super::ir::{DecodedKernel, Effect, Op, Passed, Routine, Scope, Src};
use super::launch::Launch;
use super::layout::LARGEST_CLUSTER;
use crate::code::ptx::{Declaration, Instruction, Kind, Operand, Reach, Space, Statement, Type};
use crate::cuda::Dim3;

/// More than any GPU gives a thread's frame or a block's shared memory.
const LARGEST_AREA: u64 = 1 << 20;

/// The most threads, and bytes of shared memory, of the blocks that are run together.
const LARGEST_GROUP: (u64, u64) = (1 << 16, 8 << 20);

/// Fails with a reason if the kernel cannot be run at all.
pub fn decode(launch: &Launch) -> Result<DecodedKernel, String> {
    let module = launch.program.ptx();
    let kernel = (module.kernel(launch.kernel).and(module.function_number(launch.kernel)))
        .ok_or_else(|| format!("the module has no kernel `{}`", launch.kernel))?;
    if !(1..=1024).contains(&launch.shape.block.count()) {
        return Err(format!("no GPU runs a block of {} threads", launch.shape.block.count()));
    }
    let reach = Reach::new(module, kernel);
    let (grid, required) =
        (launch.shape.grid, module.required_cluster(&module.functions()[kernel]));
    let statics = Statics::new(launch, &reach, launch.grouping.cluster.or(required));
    let cluster = statics.cluster;
    if !(1..=LARGEST_CLUSTER).contains(&cluster.count()) || !grid.is_multiple_of(cluster) {
        return Err(format!("no GPU runs this grid in clusters of {} blocks", cluster.count()));
    }
    if statics.shared_size > LARGEST_AREA {
        return Err(format!("no GPU has {} bytes of shared memory", statics.shared_size));
    }
    let mut routines: Vec<_> = module.functions().iter().map(|_| None).collect();
    for &number in &reach.functions {
        let function = &module.functions()[number];
        let start = launch.program.location(module.header(function));
        let routine = Decoder::new(launch, &statics, function, start).finish();
        if routine.frame_size > LARGEST_AREA {
            return Err(format!("`{}` has more local memory than a GPU allows", routine.name));
        }
        routines[number] = Some(routine);
    }
    let scope = routines.iter().flatten().map(|routine| routine.scope).max().unwrap_or_default();
    let together = match scope {
        Scope::Block => Dim3::new(1, 1, 1),
        Scope::Cluster => cluster,
        Scope::Grid => grid,
    };
    let (blocks, shared_size) = (together.count(), statics.shared_size);
    if blocks.saturating_mul(launch.shape.block.count()) > LARGEST_GROUP.0
        || blocks.saturating_mul(shared_size) > LARGEST_GROUP.1
    {
        return Err(format!("{blocks} blocks that wait for each other are too many to interpret"));
    }
    let (entry, reserved_shared) = (kernel, statics.reserved);
    Ok(DecodedKernel { routines, entry, shared_size, reserved_shared, cluster, scope, together })
}

impl<'a> Decoder<'a> {
    fn finish(mut self) -> Routine {
        self.parameters();
        let body = self.launch.program.ptx().body(self.function);
        let mut starts = Vec::with_capacity(body.len());
        for (number, statement) in body.iter().enumerate() {
            self.scopes.visit(number);
            starts.push(self.routine.code.len());
            (self.predicate, self.loc) = (None, self.launch.program.location(statement));
            if matches!(statement.kind, Kind::Instruction) {
                self.statement(statement);
            }
        }
        if !body.is_empty() {
            self.emit(Op::Return, Type::U32, [], []);
        }
        // Until now a branch has held the number of its label's statement.
        for inst in &mut self.routine.code {
            match &mut inst.op {
                Op::Branch(target) => *target = starts[*target],
                Op::BranchTable(targets) => targets.iter_mut().for_each(|to| *to = starts[*to]),
                _ => {}
            }
        }
        self.routine
    }

    fn parameters(&mut self) {
        let header = &self.function.header;
        if header.is_kernel {
            let variables = header.params.iter().filter_map(Declaration::variable);
            for (variable, param) in variables.zip(self.function.signature().params) {
                self.addresses.insert(variable, (Space::Param, param.offset.into()));
            }
            return;
        }
        let mut pass = |declarations: &'a [Declaration]| -> Vec<Passed> {
            let operands = declarations.iter().map(|found| Operand::Name(found.name(), 0));
            operands.filter_map(|operand| self.passed(&operand)).collect()
        };
        let (params, returns) = (pass(&header.params), pass(&header.returns));
        (self.routine.params, self.routine.returns) = (params, returns);
    }

    fn statement(&mut self, statement: &Statement) {
        let start = self.routine.code.len();
        let instruction = self.launch.program.ptx().instruction(statement);
        if instruction.as_ref().and_then(|found| self.instruction(found)).is_none() {
            self.routine.code.truncate(start);
            instruction.as_ref().and_then(|found| probe::emit(self, found));
            let text = &self.launch.program.ptx().text()[statement.span.clone()];
            let first = instruction.as_ref().and_then(|found| found.operands.first());
            let members = first.map_or(&[][..], Operand::members).iter();
            let dsts: Vec<_> = members.filter_map(|member| self.dsts(member)).flatten().collect();
            let effect = match &instruction {
                Some(it) if it.mnemonic.contains("mbarrier") => Effect::Signals,
                Some(it) if it.mnemonic.starts_with("unlifted.stop.") => Effect::Stops,
                Some(it) if it.may_write_memory() => Effect::WritesMemory,
                _ => Effect::Results,
            };
            let what = text.split_whitespace().collect::<Vec<_>>().join(" ");
            // The machine's own opcode says more than the statement that stands for it.
            let unlifted = instruction.as_ref().filter(|it| it.opcode() == "unlifted");
            let opcode = unlifted.and_then(|it| it.modifiers().last());
            let what = format!("`{:.100}`", opcode.unwrap_or(what.trim_end_matches(';')));
            self.emit(Op::Unsupported { what, effect }, Type::U32, dsts, []);
        }
        let ordering = instruction.as_ref().map(memory::ordering).unwrap_or_default();
        let is_for_block = instruction.as_ref().is_some_and(|it| it.has("cta"));
        for inst in &mut self.routine.code[start..] {
            (inst.ordering, inst.is_for_block) = (ordering, is_for_block);
        }
        self.protect_predicate(start);
    }

    /// Copies the predicate of an instruction that was split, if an early part would overwrite it.
    fn protect_predicate(&mut self, start: usize) {
        let Some(predicate @ (Src::Register(register) | Src::Not(register))) =
            self.predicate.take()
        else {
            return;
        };
        let mut early = self.routine.code[start..].iter().rev().skip(1);
        if early.any(|inst| inst.dsts.iter().any(|dst| dst.register == register)) {
            let copy = self.temporary(1);
            self.routine.code[start..]
                .iter_mut()
                .for_each(|inst| inst.predicate = Some(copy.into()));
            self.copy(Type::PREDICATE, copy, predicate);
            self.routine.code[start..].rotate_right(1);
        }
    }

    fn instruction(&mut self, i: &Instruction) -> Option<()> {
        if let Some(predicate) = i.predicate {
            let register = self.dst(&Operand::Name(predicate.register, 0))?.register;
            self.predicate =
                Some(if predicate.negated { Src::Not } else { Src::Register }(register));
        }
        match i.opcode() {
            "unlifted" => None,
            "cp" if i.has("tensor") => tensor::copy(self, i),
            "cp" if i.has("bulk_group") || i.has(mbarrier::COUNTS_BYTES) => {
                mbarrier::bulk_copy(self, i)
            }
            "cp" if i.has("mbarrier") => mbarrier::after_copies(self, i),
            "tensormap" => tensor::build(self, i),
            "tex" | "txq" | "suld" | "sust" | "sured" | "suq" => texture::decode(self, i),
            "mbarrier" => mbarrier::decode(self, i),
            "mapa" | "getctarank" => cluster::decode(self, i),
            "barrier" if i.has("cluster") => cluster::decode(self, i),
            "st" | "red" if i.has(mbarrier::COUNTS_BYTES) => mbarrier::counted_store(self, i),
            "ld" | "st" | "atom" | "red" if i.has("shared::cluster") => {
                // An address says for itself which block it is in.
                let mnemonic = &i.mnemonic.replace("shared::cluster", "shared");
                self.instruction(&Instruction { mnemonic, ..i.clone() })
            }
            "mov" | "cvta" | "isspacep" | "selp" | "slct" => movement::decode(self, i),
            "ld" | "ldu" | "st" | "cp" | "prefetch" | "prefetchu" | "createpolicy" => {
                memory::decode(self, i)
            }
            "ldmatrix" | "stmatrix" => memory::matrices(self, i),
            "mma" | "wmma" | "wgmma" | "movmatrix" => product::decode(self, i),
            "atom" | "red" => atomic::decode(self, i),
            "cvt" => convert::decode(self, i),
            "setp" | "set" => compare::decode(self, i),
            "bra" | "brx" | "call" | "ret" | "exit" | "trap" | "nanosleep" => {
                control::decode(self, i)
            }
            "bar" | "barrier" | "membar" | "fence" | "griddepcontrol" | "shfl" | "vote"
            | "match" | "redux" | "activemask" | "elect" | "setmaxnreg" => sync::decode(self, i),
            "and" | "or" | "xor" | "not" | "cnot" | "shl" | "shr" | "shf" | "lop3" | "prmt"
            | "bfe" | "bfi" | "bfind" | "brev" | "clz" | "popc" | "bmsk" | "szext" | "fns" => {
                bits::decode(self, i)
            }
            _ if i.types().next()?.is_float() => float::decode(self, i),
            _ => integer::decode(self, i),
        }
    }
}
