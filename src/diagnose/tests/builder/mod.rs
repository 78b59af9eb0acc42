//! Builds a failed launch, its memory and what replays found, in a few lines.
//!
//! An expression is a sum of products, as in `out + 4*stride*blockIdx.x + -4`. It may use the names
//! that earlier calls have defined: buffers, arguments, loads, and what `thread` defines.

mod history;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::capsule::{Buffer, BufferKind, Capsule, Case, HostRange, Launch, Reader, Symptom};
use crate::code::ptx::{
    Access, AccessKind, FailedCheck, InputPlace, Param, Signature, Space, Use, Uses,
};
use crate::code::sass::{self, Disassembly};
use crate::code::{CodeLoc, Program};
use crate::cuda::{CuResult, DeviceAddr, Dim3, HostAddr, Shape};
use crate::diagnose::{Facts, Hypothesis, LateWrite, hypotheses};
use crate::finding::{
    Atom, Cause, Condition, Coverage, Evidence, Explanation, Factor, Formula, Layout, Load,
    Outcome, Relation, Term, ThreadFault, Trial, Usage, Window, Wrap,
};
use crate::trace::{
    AllocationId, Kernel, KernelCall, LaunchId, MemoryKind, Moment, Packing, Seq, StreamId,
};

/// Allocations lie far apart, and no small number is the lower half of an address in one.
const FIRST_ADDRESS: u64 = 0x7f00_1000_0000;
const SPACING: u64 = 0x1000_0000;
/// The program's own memory, which expressions call `heap`.
const HEAP: Range<u64> = 0x5555_0000_0000..0x5555_0010_0000;
/// All that a scenario adds comes before this, but for a download.
const LAUNCHED: Seq = Seq(1000);
const INSTRUCTION: CodeLoc = CodeLoc::PtxLine(1);

#[derive(Clone)]
pub struct Scenario {
    capsule: Capsule,
    evidence: Evidence,
    late_write: Option<LateWrite>,
    code: Option<Arc<Program>>,
    names: HashMap<&'static str, Formula>,
    buffer_names: Vec<&'static str>,
    uses: Vec<(InputPlace, Use)>,
    conditions: Vec<Condition>,
    iterations: Option<u64>,
    refuted: Vec<Cause>,
    clock: u64,
}

/// A launch with no arguments yet. It faulted with error 700, and does so again in a replay.
pub fn launch(blocks: u32, threads: u32) -> Scenario {
    let error = CuResult::ILLEGAL_ADDRESS;
    let (symptom, made) =
        (Symptom::Fault { call: None, error }, Moment { seq: LAUNCHED, stack: None });
    let mut case = Case::new(Default::default(), Default::default(), symptom, made, 0);
    let shape = Shape { grid: Dim3::new(blocks, 1, 1), block: Dim3::new(threads, 1, 1), shared: 0 };
    let (id, layout, attributes) = Default::default();
    case.suspects.push(Launch {
        id: LaunchId(1),
        made,
        stream: StreamId(1),
        kernel: Kernel { id, handle: 0, module: None, name: "kernel".into(), layout, attributes },
        signature: Signature { name: "kernel".into(), ..Default::default() },
        source: None,
        call: KernelCall {
            kernel: id,
            shape,
            buffer: Vec::new(),
            packing: Packing::Slots,
            attributes: Vec::new(),
        },
        node: None,
        stack_limit: 1024,
        after: Default::default(),
        maybe_after: Seq(0),
        follows_sibling: false,
        forward: None,
        parent: None,
        lifted: None,
        good: None,
        heap: None,
        textures: Vec::new(),
        is_given_texture: false,
        library: None,
        previous: Seq(0),
    });
    let range = HostAddr(HEAP.start)..HostAddr(HEAP.end);
    case.host_memory.push(HostRange { range, name: "the heap".into() });
    Scenario {
        capsule: Capsule::new(case),
        evidence: Evidence { reproduced: true, ..Default::default() },
        late_write: None,
        code: None,
        names: HashMap::from([("heap", constant(HEAP.start as i64))]),
        buffer_names: Vec::new(),
        uses: Vec::new(),
        conditions: Vec::new(),
        iterations: None,
        refuted: Vec::new(),
        clock: 0,
    }
}

fn constant(value: i64) -> Formula {
    Term { coefficient: value, factors: Vec::new() }.into()
}

/// What the host did.
impl Scenario {
    /// An allocation, and an argument of the same name that points to its start.
    pub fn buffer(self, name: &'static str, size: u64) -> Self {
        self.allocation(name, size).pointer(name, name)
    }

    pub fn allocation(mut self, name: &'static str, size: u64) -> Self {
        let (number, made) = (self.buffer_names.len() as u64, self.tick());
        let address = DeviceAddr(FIRST_ADDRESS + number * SPACING);
        let (id, kind) = (AllocationId(number), BufferKind::Allocation(MemoryKind::Device));
        let buffer = Buffer { made, ..Buffer::new(id, address, size, kind) };
        self.capsule.case.buffers.push(buffer);
        self.buffer_names.push(name);
        self.names.insert(name, constant(address.0 as i64));
        self
    }

    pub fn free(mut self, name: &str) -> Self {
        let (id, freed) = (self.named(name).id, self.tick());
        self.capsule.case.buffers[id.0 as usize].freed = Some(freed);
        self
    }

    pub fn pointer(self, name: &'static str, value: &str) -> Self {
        let value = self.formula(value).value();
        self.argument(name, "float*", 8, value)
    }

    pub fn int(self, name: &'static str, value: i64) -> Self {
        self.argument(name, "int", 4, value)
    }

    /// An `int` that the kernel never uses.
    pub fn unused(self, name: &'static str, value: i64) -> Self {
        self.int(name, value).last_is(Use::Never)
    }

    /// An `int` that the kernel only stores or computes with.
    pub fn stored(self, name: &'static str, value: i64) -> Self {
        self.int(name, value).last_is(Use::Data)
    }

    fn last_is(mut self, used: Use) -> Self {
        self.uses.last_mut().unwrap().1 = used;
        self
    }

    /// One that steers the kernel.
    pub fn argument(mut self, name: &'static str, kind: &str, size: u32, value: i64) -> Self {
        let Launch { signature, call, .. } = &mut self.capsule.case.suspects[0];
        let offset = signature.size().next_multiple_of(size);
        let (source_type, label) = (Some(kind.into()), Some(name.into()));
        signature.params.push(Param { offset, size, source_type, name: label, ..Param::default() });
        call.buffer.resize(offset as usize, 0);
        call.buffer.extend(&value.to_le_bytes()[..size as usize]);
        self.uses.push((InputPlace::Argument { offset }, Use::Steers));
        self.define(name, Atom::Param { offset, size }, value)
    }

    pub fn symptom(self, symptom: Symptom) -> Self {
        self.with_case(|case| case.symptom = symptom)
    }

    pub fn error(self, error: CuResult) -> Self {
        self.symptom(Symptom::Fault { call: None, error })
    }

    pub fn refused(self) -> Self {
        let (call, error) = ("cuLaunchKernel".into(), CuResult::INVALID_VALUE);
        self.symptom(Symptom::Refused { call, error }).with_evidence(|it| it.reproduced = false)
    }

    pub fn with_case(mut self, change: impl FnOnce(&mut Case)) -> Self {
        change(&mut self.capsule.case);
        self
    }

    pub fn with_launch(self, change: impl FnOnce(&mut Launch)) -> Self {
        self.with_case(|case| change(&mut case.suspects[0]))
    }

    fn tick(&mut self) -> Moment {
        self.clock += 1;
        Moment { seq: Seq(self.clock), stack: None }
    }
}

/// What the replays and the interpreter found.
impl Scenario {
    /// The failing thread, by its index in the grid. Defines the builtins, and `i` as that index.
    pub fn thread(mut self, index: i64) -> Self {
        let threads = i64::from(self.capsule.case.suspects[0].call.shape.block.x);
        for (name, value) in [
            ("blockDim.x", threads),
            ("blockIdx.x", index / threads),
            ("threadIdx.x", index % threads),
        ] {
            self = self.define(name, Atom::Builtin(name.into()), value);
        }
        self.names.insert("i", self.formula("blockDim.x*blockIdx.x + threadIdx.x"));
        self
    }

    pub fn block_y(self, block: i64) -> Self {
        self.define("blockIdx.y", Atom::Builtin("blockIdx.y".into()), block)
    }

    /// The thread fails in the last `iteration` of a loop that has this many.
    pub fn last_of(mut self, iterations: u64) -> Self {
        self.iterations = Some(iterations);
        self.define("iteration", Atom::Iteration, iterations as i64 - 1)
    }

    /// A signed value that the thread loads from what `copy` wrote.
    pub fn load(self, name: &'static str, size: u32, address: &str) -> Self {
        let (address, unused) = (self.formula(address), 64 - 8 * size);
        let at = address.value() as u64;
        let buffer = self.capsule.case.buffers.iter().find(|it| it.range().contains(&at)).unwrap();
        let bits = self.memory().number(buffer.id, at - buffer.address.0, size).unwrap();
        let load = Load { address, size, at: INSTRUCTION };
        self.define(name, Atom::Load(Box::new(load)), (bits << unused) as i64 >> unused)
    }

    /// An expression that the kernel computes as an `int`, and that does not fit one.
    pub fn wrapped(self, name: &'static str, exact: &str) -> Self {
        let exact = self.formula(exact);
        let value = i64::from(exact.value() as i32);
        let wrap = Wrap { exact, bits: 32, at: INSTRUCTION, operands: Vec::new(), operator: None };
        self.define(name, Atom::Wrapped(Box::new(wrap)), value)
    }

    /// An expression shifted right, as a thread's index is to give its warp's.
    pub fn shifted(self, name: &'static str, expression: &str, bits: i64) -> Self {
        let operands = vec![self.formula(expression), constant(bits)];
        let value = operands[0].value() >> bits;
        self.define(name, Atom::Op { name: ">>".into(), operands }, value)
    }

    /// The kernel is machine code, with this instruction before its end.
    pub fn machine_code(mut self, instruction: &str) -> Self {
        let text = format!("/*0000*/ {instruction} ;\n/*0010*/ EXIT ;\n");
        let code =
            Disassembly { symbol: "kernel".into(), architecture: 90, text, ..Default::default() };
        self.code = Some(Program::parse(&sass::lift(&code).unwrap()).unwrap().into());
        self
    }

    /// It calls itself. Defines `stack`, its local memory.
    pub fn recursive_machine_code(self) -> Self {
        let stack = Atom::Variable { name: sass::STACK.into(), space: Space::Local };
        self.machine_code("CALL.REL.NOINC 0x0").define("stack", stack, 0)
    }

    /// A bounds check that the thread passed, as in `i < n` or `i <= n`.
    pub fn passes(mut self, check: &str) -> Self {
        let (relation, sign) = match check.contains("<=") {
            true => (Relation::LessOrEqual, "<="),
            false => (Relation::Less, "<"),
        };
        let (left, right) = check.split_once(sign).unwrap();
        let (left, right) = (self.formula(left), self.formula(right));
        self.conditions.push(Condition { left, relation, right, at: INSTRUCTION });
        self
    }

    /// The first bad access, to global memory.
    pub fn reads(self, size: u32, address: &str) -> Self {
        self.accesses(Space::Global, size, address, None)
    }

    pub fn accesses(self, space: Space, size: u32, address: &str, within: Option<Window>) -> Self {
        let (address, iterations) = (self.formula(address), self.iterations);
        let (kind, element) = (AccessKind::Read, size.min(4));
        let access = Access { kind, space, address: address.value() as u64, size, element };
        let (block, thread) = Default::default();
        let first = FailedCheck { block, thread, at: INSTRUCTION, access: Some(access) };
        self.with_coverage(|coverage| coverage.first = Some(first)).fault(ThreadFault::Access {
            access,
            address,
            within,
            iterations,
        })
    }

    /// That access is of one number, and not of a vector of words.
    pub fn of_one_number(self) -> Self {
        self.with_evidence(|evidence| {
            let fault = &mut evidence.explanation.as_mut().unwrap().fault;
            let ThreadFault::Access { access, .. } = fault else { unreachable!() };
            access.element = access.size;
        })
    }

    pub fn fault(self, fault: ThreadFault) -> Self {
        let (block, thread, source, steps) = Default::default();
        let (at, conditions) = (INSTRUCTION, self.conditions.clone());
        let explanation =
            Explanation { block, thread, at, source, fault, conditions, steps, failed_test: None };
        self.with_evidence(|evidence| evidence.explanation = Some(explanation))
    }

    /// The bytes that the whole launch goes for, counted from a buffer's start.
    pub fn covers(self, name: &str, bytes: Range<i64>) -> Self {
        let Buffer { id, size, .. } = *self.named(name);
        let inside = bytes.start.max(0)..bytes.end.min(size as i64);
        let strayed = match (bytes.start < 0, bytes.end > size as i64) {
            (false, false) => None,
            (true, false) => Some(bytes.start..0),
            (false, true) => Some(bytes.start.max(size as i64)..bytes.end),
            (true, true) => Some(bytes),
        };
        let touched = (!inside.is_empty()).then_some(inside.start as u64..inside.end as u64);
        let usage = Usage { touched, written: false, strayed };
        self.with_coverage(|coverage| _ = coverage.buffers.insert(id, usage))
    }

    /// The launch writes to a buffer that it `covers`.
    pub fn writes(self, name: &str) -> Self {
        let id = self.named(name).id;
        self.with_coverage(|coverage| coverage.buffers.get_mut(&id).unwrap().written = true)
    }

    /// What the bad access reads goes on to an address or a loop's limit.
    pub fn steers_by_what_it_reads(mut self) -> Self {
        self.uses.push((InputPlace::Loaded(INSTRUCTION), Use::Steers));
        self
    }

    /// The checked replay found the access, and the interpreter could not explain it.
    pub fn untraced(self) -> Self {
        self.with_evidence(|evidence| evidence.explanation = None)
    }

    pub fn replayed(self, outcome: Outcome) -> Self {
        self.with_evidence(|evidence| {
            evidence.reproduced = outcome.is_failure();
            evidence.trials.push(Trial { what: String::new(), outcome });
        })
    }

    /// The repairs of this cause's conjectures do not do as predicted.
    pub fn refuting(mut self, cause: Cause) -> Self {
        self.refuted.push(cause);
        self
    }

    pub fn with_evidence(mut self, change: impl FnOnce(&mut Evidence)) -> Self {
        change(&mut self.evidence);
        self
    }

    /// The work with this number, run to its end, fills the buffer with zeros.
    pub fn written_late(mut self, name: &str, launch: Seq) -> Self {
        let Buffer { id: buffer, size, .. } = *self.named(name);
        self.late_write = Some(LateWrite { launch, buffer, bytes: vec![0; size as usize] });
        self
    }

    fn with_coverage(self, change: impl FnOnce(&mut Coverage)) -> Self {
        let empty = (Layout::Recorded, Coverage::default());
        self.with_evidence(|evidence| change(&mut evidence.coverage.get_or_insert(empty).1))
    }

    fn define(mut self, name: &'static str, atom: Atom, value: i64) -> Self {
        let term = Term { coefficient: 1, factors: vec![Factor { atom, value }] };
        self.names.insert(name, term.into());
        self
    }
}

/// Reading it back.
impl Scenario {
    pub fn hypotheses(&self) -> Vec<Hypothesis> {
        let (memory, uses) = (self.memory(), Uses::from_iter(self.uses.clone()));
        let facts = Facts::new(&self.capsule.case, &self.evidence, &memory);
        let (code, late_write) = (self.code.as_deref(), self.late_write.as_ref());
        hypotheses(&Facts { code, uses: Some(&uses), late_write, ..facts })
    }

    pub fn case(&self) -> &Case {
        &self.capsule.case
    }

    pub fn refuted(&self) -> &[Cause] {
        &self.refuted
    }

    pub fn formula(&self, text: &str) -> Formula {
        let times = |terms: Vec<Term>, word: &str| {
            let word = word.trim();
            let by = word.parse().map_or_else(|_| self.names[word].clone(), constant);
            let product = |a: &Term, b: &Term| Term {
                coefficient: a.coefficient * b.coefficient,
                factors: [&a.factors[..], &b.factors[..]].concat(),
            };
            terms.iter().flat_map(|a| by.terms.iter().map(|b| product(a, b))).collect()
        };
        let product = |text: &str| text.split('*').fold(constant(1).terms, times);
        Formula { terms: text.split('+').flat_map(product).collect() }
    }

    pub fn named(&self, name: &str) -> &Buffer {
        &self.capsule.case.buffers[self.buffer_names.iter().position(|it| *it == name).unwrap()]
    }

    pub fn buffer_name(&self, id: AllocationId) -> &str {
        self.buffer_names[id.0 as usize]
    }

    pub fn argument_name(&self, offset: u32) -> &str {
        let signature = &self.capsule.case.suspects[0].signature;
        signature.params[signature.param_at(offset).unwrap()].name.as_deref().unwrap()
    }

    /// A pointer as `out+16`, and any other value as a number.
    pub fn value_name(&self, value: u64) -> String {
        match self.capsule.case.buffers.iter().find(|buffer| buffer.range().contains(&value)) {
            Some(buffer) if buffer.address.0 == value => self.buffer_name(buffer.id).into(),
            Some(buffer) => format!("{}+{}", self.buffer_name(buffer.id), value - buffer.address.0),
            None if value >> 32 == 0 => value.to_string(),
            None => format!("{value:#x}"),
        }
    }

    fn memory(&self) -> Reader<'_> {
        Reader::new(&self.capsule, Default::default())
    }
}
