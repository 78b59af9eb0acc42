//! The state of one function's decoding, and the ways in which a family emits instructions.

use std::collections::HashMap;

use crate::code::CodeLoc;
use crate::code::ptx::{Declaration, Function, Instruction, Reach, Scopes, Space, Type, Variable};
use crate::cuda::Dim3;
use crate::interpreter::ir::{Dst, Inst, Meaning, Op, Routine, Scope, Src, mask};
use crate::interpreter::launch::Launch;
use crate::interpreter::layout;

/// What all of a kernel's functions share: the variables that outlive a call, and the cluster.
pub struct Statics {
    pub shared: HashMap<*const Variable, u64>,
    /// The bytes at the start of shared memory that are the toolkit's, and not the kernel's.
    pub reserved: u64,
    pub shared_size: u64,
    pub cluster: Dim3,
    /// Whether the launch or the kernel asked for clusters.
    pub is_clustered: bool,
}

/// What a GPU keeps back of each block's shared memory. Cooperative groups have their scratch there.
const RESERVED_SHARED: u64 = 1024;

impl Statics {
    pub fn new(launch: &Launch, reach: &Reach, cluster: Option<Dim3>) -> Self {
        let in_shared = reach.variables.iter().copied().filter(|v| v.space == Space::Shared);
        let (dynamic, fixed): (Vec<_>, Vec<_>) = in_shared.partition(|v| v.is_dynamic_shared());
        let reserved = if launch.program.ptx().text().contains("%reserved_smem_offset") {
            RESERVED_SHARED
        } else {
            0
        };
        let mut end = reserved;
        let mut shared: HashMap<_, _> = (fixed.into_iter())
            .map(|variable| (std::ptr::from_ref(variable), layout::place(&mut end, variable)))
            .collect();
        if let Some(most_aligned) = dynamic.iter().max_by_key(|variable| variable.alignment) {
            layout::place(&mut end, most_aligned);
        }
        shared.extend(dynamic.into_iter().map(|variable| (std::ptr::from_ref(variable), end)));
        Self {
            shared,
            reserved,
            shared_size: end.saturating_add(launch.shape.shared.into()),
            cluster: cluster.unwrap_or(Dim3::new(1, 1, 1)),
            is_clustered: cluster.is_some(),
        }
    }
}

pub struct Decoder<'a> {
    pub launch: &'a Launch<'a>,
    pub statics: &'a Statics,
    pub function: &'a Function,
    pub scopes: Scopes<'a>,
    pub routine: Routine,
    /// The first of each declared register's slots, by its declaration and number.
    pub registers: HashMap<(*const Declaration, u32), u32>,
    /// The addresses of the variables in the frame, and of a kernel's parameters.
    pub addresses: HashMap<*const Variable, (Space, u64)>,
    pub carry: Option<Dst>,
    /// The entries of all the branch tables so far.
    pub branch_targets: usize,
    /// The predicate and the location of the instruction being decoded.
    pub predicate: Option<Src>,
    pub loc: CodeLoc,
}

impl<'a> Decoder<'a> {
    pub fn new(
        launch: &'a Launch<'a>,
        statics: &'a Statics,
        function: &'a Function,
        loc: CodeLoc,
    ) -> Self {
        Self {
            launch,
            statics,
            function,
            scopes: Scopes::new(launch.program.ptx(), function),
            routine: Routine { name: function.header.name.clone(), ..Routine::default() },
            registers: HashMap::new(),
            addresses: HashMap::new(),
            carry: None,
            branch_targets: 0,
            predicate: None,
            loc,
        }
    }

    pub fn emit(
        &mut self,
        op: Op,
        ty: Type,
        dsts: impl Into<Box<[Dst]>>,
        srcs: impl Into<Box<[Src]>>,
    ) {
        let (predicate, loc) = (self.predicate, self.loc);
        self.routine.code.push(Inst {
            op,
            predicate,
            ty,
            reads: ty,
            dsts: dsts.into(),
            srcs: srcs.into(),
            loc,
            ordering: Default::default(),
            is_for_block: false,
        });
    }

    pub fn assign(
        &mut self,
        (ty, meaning): (Type, Meaning),
        dst: Dst,
        srcs: impl Into<Box<[Src]>>,
        eval: impl Fn([u64; 4]) -> u64 + 'static,
    ) {
        self.emit(Op::Compute(Box::new(eval), meaning), ty, [dst], srcs);
    }

    /// Notes that the function needs the threads of `scope` to run with it.
    pub fn widen(&mut self, scope: Scope) {
        self.routine.scope = self.routine.scope.max(scope);
    }

    pub fn copy(&mut self, ty: Type, dst: Dst, src: Src) {
        self.assign((ty, Meaning::Move), dst, [src], |[a, ..]| a);
    }

    /// Decodes the usual form: a result, then one operand of each of `types`.
    pub fn compute(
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
pub fn only(i: &Instruction, known: &[&str]) -> Option<()> {
    i.modifiers().all(|found| known.contains(&found) || Type::parse(found).is_some()).then_some(())
}

/// The instruction's type, if it has exactly one and that fits a register.
pub fn sole_type(i: &Instruction) -> Option<Type> {
    i.types().next().filter(|ty| ty.size() <= 8 && i.types().count() == 1)
}

/// Applies `eval` to each lane of packed operands.
pub fn lanewise(ty: Type, eval: impl Fn([u64; 4]) -> u64) -> impl Fn([u64; 4]) -> u64 {
    let lane = mask(ty.bits);
    move |args| {
        if ty.lanes == 1 {
            return eval(args);
        }
        let high = eval(args.map(|arg| arg >> ty.bits & lane));
        eval(args.map(|arg| arg & lane)) & lane | high << ty.bits
    }
}
