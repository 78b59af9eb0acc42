//! Turns a kernel's PTX into `Program`, one family of instructions a file.
//!
//! A family returns `None` for any form that it does not know to be right, an unfamiliar modifier
//! included. The instruction then becomes `Op::Lacking`, which matters only if a thread gets to it.

mod atomic;
mod bits;
mod compare;
mod control;
mod convert;
mod float;
mod integer;
mod memory;
mod movement;
mod operands;
mod rows;
mod special;
mod sync;

use std::collections::HashMap;

use super::code::{Dst, Effect, Inst, Meaning, Op, Passed, Program, Routine, Src};
use super::{Launch, layout};
use crate::code::ptx::{
    Declaration, Function, Instruction, Kind, Operand, Reach, Scopes, Space, Statement, Type,
    Variable,
};

/// More than any GPU gives a thread's frame or a block's shared memory.
const LARGEST_AREA: u64 = 1 << 20;

/// Fails with a reason if the kernel cannot be run at all.
pub fn decode(launch: &Launch) -> Result<Program, String> {
    let module = launch.module;
    let kernel = (module.kernel(launch.kernel).and(module.function_number(launch.kernel)))
        .ok_or_else(|| format!("the module has no kernel `{}`", launch.kernel))?;
    if !(1..=1024).contains(&launch.shape.block.count()) {
        return Err(format!("no GPU runs a block of {} threads", launch.shape.block.count()));
    }
    let reach = Reach::new(module, kernel);
    let statics = Statics::new(launch, &reach);
    if statics.shared_size > LARGEST_AREA {
        return Err(format!("no GPU has {} bytes of shared memory", statics.shared_size));
    }
    let mut routines: Vec<_> = module.functions().iter().map(|_| None).collect();
    for &number in &reach.functions {
        let routine = Decoder::new(launch, &statics, &module.functions()[number]).finish();
        if routine.frame_size > LARGEST_AREA {
            return Err(format!("`{}` has more local memory than a GPU allows", routine.name));
        }
        routines[number] = Some(routine);
    }
    Ok(Program { routines, kernel, shared_size: statics.shared_size })
}

/// The variables that outlive a call.
struct Statics {
    shared: HashMap<*const Variable, u64>,
    shared_size: u64,
}

impl Statics {
    fn new(launch: &Launch, reach: &Reach) -> Self {
        let in_shared = reach.variables.iter().copied().filter(|v| v.space == Space::Shared);
        let (dynamic, fixed): (Vec<_>, Vec<_>) = in_shared.partition(|v| v.is_dynamic_shared());
        let mut end = 0;
        let mut shared: HashMap<_, _> = (fixed.into_iter())
            .map(|variable| (std::ptr::from_ref(variable), layout::place(&mut end, variable)))
            .collect();
        if let Some(most_aligned) = dynamic.iter().max_by_key(|variable| variable.alignment) {
            layout::place(&mut end, most_aligned);
        }
        shared.extend(dynamic.into_iter().map(|variable| (std::ptr::from_ref(variable), end)));
        Self { shared, shared_size: end.saturating_add(launch.shape.shared.into()) }
    }
}

struct Decoder<'a> {
    launch: &'a Launch<'a>,
    statics: &'a Statics,
    function: &'a Function,
    scopes: Scopes<'a>,
    routine: Routine,
    /// The first of each declared register's places, by its declaration and number.
    registers: HashMap<(*const Declaration, u32), u32>,
    /// The addresses of the variables in the frame, and of a kernel's parameters.
    addresses: HashMap<*const Variable, (Space, u64)>,
    carry: Option<Dst>,
    /// The entries of all the branch tables so far.
    branch_targets: usize,
    /// The guard and the line of the instruction being decoded.
    guard: Option<Src>,
    line: u32,
}

impl<'a> Decoder<'a> {
    fn new(launch: &'a Launch<'a>, statics: &'a Statics, function: &'a Function) -> Self {
        Self {
            launch,
            statics,
            function,
            scopes: Scopes::new(launch.module, function),
            routine: Routine { name: function.header.name.clone(), ..Routine::default() },
            registers: HashMap::new(),
            addresses: HashMap::new(),
            carry: None,
            branch_targets: 0,
            guard: None,
            line: 0,
        }
    }

    fn finish(mut self) -> Routine {
        self.parameters();
        let body = self.launch.module.body(self.function);
        let mut starts = Vec::with_capacity(body.len());
        for (number, statement) in body.iter().enumerate() {
            self.scopes.visit(number);
            starts.push(self.routine.code.len());
            (self.guard, self.line) = (None, statement.line);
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
        let instruction = self.launch.module.instruction(statement);
        if instruction.as_ref().and_then(|found| self.instruction(found)).is_none() {
            self.routine.code.truncate(start);
            instruction.as_ref().and_then(|found| rows::probe(self, found));
            let text = &self.launch.module.text()[statement.span.clone()];
            let first = instruction.as_ref().and_then(|found| found.operands.first());
            let members = first.map_or(&[][..], Operand::members).iter();
            let dsts: Vec<_> = members.filter_map(|member| self.dsts(member)).flatten().collect();
            let on_barrier = instruction.as_ref().filter(|found| found.opcode() == "mbarrier");
            let waits = on_barrier.is_some_and(|it| it.has("try_wait") || it.has("test_wait"));
            let effect = match first {
                _ if waits => Effect::Waits,
                Some(Operand::Address { .. }) if on_barrier.is_none() => Effect::WritesMemory,
                _ => Effect::Results,
            };
            let what = text.split_whitespace().collect::<Vec<_>>().join(" ");
            let what = format!("`{:.100}`", what.trim_end_matches(';'));
            self.emit(Op::Lacking { what, effect }, Type::U32, dsts, []);
        }
        self.protect_guard(start);
    }

    /// Copies the guard of an instruction that was split, if an early part would overwrite it.
    fn protect_guard(&mut self, start: usize) {
        let Some(guard @ (Src::Register(register) | Src::Not(register))) = self.guard.take() else {
            return;
        };
        let mut early = self.routine.code[start..].iter().rev().skip(1);
        if early.any(|inst| inst.dsts.iter().any(|dst| dst.register == register)) {
            let copy = self.temporary(1);
            self.routine.code[start..].iter_mut().for_each(|inst| inst.guard = Some(copy.into()));
            self.copy(Type::PREDICATE, copy, guard);
            self.routine.code[start..].rotate_right(1);
        }
    }

    fn instruction(&mut self, i: &Instruction) -> Option<()> {
        if let Some(guard) = i.guard {
            let register = self.dst(&Operand::Name(guard.predicate, 0))?.register;
            self.guard = Some(if guard.negated { Src::Not } else { Src::Register }(register));
        }
        match i.opcode() {
            "mov" | "cvta" | "isspacep" | "selp" | "slct" => movement::decode(self, i),
            "ld" | "ldu" | "st" | "cp" | "prefetch" | "prefetchu" | "createpolicy" => {
                memory::decode(self, i)
            }
            "ldmatrix" | "stmatrix" => memory::matrices(self, i),
            "atom" | "red" => atomic::decode(self, i),
            "cvt" => convert::decode(self, i),
            "setp" | "set" => compare::decode(self, i),
            "bra" | "brx" | "call" | "ret" | "exit" | "trap" | "nanosleep" => {
                control::decode(self, i)
            }
            "bar" | "barrier" | "membar" | "fence" | "griddepcontrol" | "shfl" | "vote"
            | "match" | "redux" | "activemask" | "elect" => sync::decode(self, i),
            "and" | "or" | "xor" | "not" | "cnot" | "shl" | "shr" | "shf" | "lop3" | "prmt"
            | "bfe" | "bfi" | "bfind" | "brev" | "clz" | "popc" | "bmsk" | "szext" | "fns" => {
                bits::decode(self, i)
            }
            _ if i.types().next()?.is_float() => float::decode(self, i),
            _ => integer::decode(self, i),
        }
    }

    fn emit(&mut self, op: Op, ty: Type, dsts: impl Into<Box<[Dst]>>, srcs: impl Into<Box<[Src]>>) {
        let (guard, line) = (self.guard, self.line);
        self.routine.code.push(Inst { op, guard, ty, dsts: dsts.into(), srcs: srcs.into(), line });
    }

    fn assign(
        &mut self,
        (ty, meaning): (Type, Meaning),
        dst: Dst,
        srcs: impl Into<Box<[Src]>>,
        eval: impl Fn([u64; 4]) -> u64 + 'static,
    ) {
        self.emit(Op::Compute(Box::new(eval), meaning), ty, [dst], srcs);
    }

    fn copy(&mut self, ty: Type, dst: Dst, src: Src) {
        self.assign((ty, Meaning::Move), dst, [src], |[a, ..]| a);
    }

    /// Decodes the usual form: a result, then one operand of each of `types`.
    fn compute(
        &mut self,
        i: &Instruction,
        types: &[Type],
        meaning: Meaning,
        eval: impl Fn([u64; 4]) -> u64 + 'static,
    ) -> Option<()> {
        let (dst, srcs) = self.operands(i, types)?;
        self.assign((i.types().next()?, meaning), dst, srcs, eval);
        Some(())
    }
}

/// `Some` if each of the instruction's modifiers is a type or one of `known`.
fn only(i: &Instruction, known: &[&str]) -> Option<()> {
    i.modifiers().all(|found| known.contains(&found) || Type::parse(found).is_some()).then_some(())
}

/// The instruction's type, if it has exactly one and that fits a register.
fn sole_type(i: &Instruction) -> Option<Type> {
    i.types().next().filter(|ty| ty.size() <= 8 && i.types().count() == 1)
}

/// Applies `eval` to each lane of packed operands.
fn lanewise(ty: Type, eval: impl Fn([u64; 4]) -> u64) -> impl Fn([u64; 4]) -> u64 {
    let lane = super::code::mask(ty.bits);
    move |args| {
        if ty.lanes == 1 {
            return eval(args);
        }
        let high = eval(args.map(|arg| arg >> ty.bits & lane));
        eval(args.map(|arg| arg & lane)) & lane | high << ty.bits
    }
}
