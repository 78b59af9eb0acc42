//! What sentences call buffers, arguments, calls and places.

use crate::capsule::{Buffer, Case, Symptom, place};
use crate::code::container::demangle;
use crate::code::sass;
use crate::code::{CodeLoc, Program};
use crate::cuda::{CuResult, DeviceAddr, HostAddr};
use crate::diagnose::Facts;
use crate::diagnose::mistake::{CellId, PointerId, Product, Quantity, WorkId};
use crate::finding::{Formula, InputId, ThreadFault};
use crate::frameworks::is_library_source;
use crate::trace::{AllocationId, Failure, Seq, Span, StackId};

/// What the case lacks, as a damaged one may, gets an empty name.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    case: &'a Case,
    code: Option<&'a Program>,
    fault: Option<&'a ThreadFault>,
}

impl<'a> Names<'a> {
    pub fn new(facts: &Facts<'a>) -> Self {
        Self { case: facts.case, code: facts.code, fault: facts.fault() }
    }

    /// For sentences that say nothing of the kernel's code.
    pub fn of_case(case: &'a Case) -> Self {
        Self { case, code: None, fault: None }
    }

    fn of_buffer<T: Default>(&self, id: AllocationId, ask: impl FnOnce(&Buffer) -> T) -> T {
        self.case.buffer(id).map(ask).unwrap_or_default()
    }

    /// By the argument that points to its start, or else as `allocation` does.
    pub fn buffer(&self, id: AllocationId) -> String {
        self.of_buffer(id, |buffer| self.case.buffer_name(buffer))
    }

    /// A buffer by a name of its own, for a sentence that tells it from a pointer to it.
    pub fn allocation(&self, id: AllocationId) -> String {
        self.of_buffer(id, Buffer::name)
    }

    /// A buffer of the lineage, which the case itself need not list.
    pub fn ancestor(&self, id: AllocationId) -> String {
        let found =
            self.case.buffer(id).or(self.case.lineage.buffers.get(&id).map(|it| &it.buffer));
        found.map(|buffer| self.case.buffer_name(buffer)).unwrap_or_default()
    }

    /// As in "`in` (320 MiB, vector.cu:31)".
    pub fn buffer_in_full(&self, id: AllocationId) -> String {
        self.of_buffer(id, |buffer| {
            format!("{} {}", self.buffer(id), self.case.size_and_site(buffer))
        })
    }

    /// As in "allocation 3 (320 MiB, vector.cu:31)".
    pub fn allocation_in_full(&self, id: AllocationId) -> String {
        self.of_buffer(id, |buffer| self.in_full(buffer))
    }

    /// The same for the buffer that a refused call's record holds, which the case need not list.
    pub fn in_full(&self, buffer: &Buffer) -> String {
        format!("{} {}", buffer.name(), self.case.size_and_site(buffer))
    }

    pub fn size(&self, id: AllocationId) -> u64 {
        self.of_buffer(id, |buffer| buffer.size)
    }

    /// As in "allocation 3 + 16 (320 MiB, vector.cu:31)".
    pub fn device_address(&self, address: DeviceAddr) -> String {
        self.case.resolve(address.0).unwrap_or(address.to_string())
    }

    /// As in "the host's heap".
    pub fn host_memory(&self, address: HostAddr) -> &'a str {
        self.case.host_at(address.0).map_or("", |host| &host.name)
    }

    /// The shared or local array that the bad access began in.
    pub fn array(&self) -> String {
        Self::array_named(match self.fault {
            Some(ThreadFault::Access { within: Some(window), .. }) => window.variable.as_deref(),
            _ => None,
        })
    }

    /// `None` is dynamic shared memory.
    pub fn array_named(symbol: Option<&str>) -> String {
        match symbol.map(demangle).as_deref().and_then(|name| name.rsplit("::").next()) {
            Some(sass::STACK) => "a local array".into(),
            Some(sass::STATIC_SHARED) => "the kernel's static shared memory".into(),
            Some(name) if name.starts_with("__local_depot") => "a local array".into(),
            Some(name) => format!("the shared array `{name}`"),
            None => "dynamic shared memory".into(),
        }
    }

    /// The function in which the stack ran out.
    pub fn deepest_function(&self) -> String {
        match self.fault {
            Some(ThreadFault::StackOverflow { function, .. }) => {
                format!("`{}`", demangle(function))
            }
            _ => String::new(),
        }
    }

    pub fn argument(&self, span: Span) -> String {
        self.case.launch().map(|launch| launch.argument(span)).unwrap_or_default()
    }

    /// The parameter that starts at this offset, if it is a single number.
    pub fn argument_at(&self, offset: u32) -> Option<String> {
        let span = self.case.launch()?.spans().find(|it| it.offset == offset && it.size <= 8)?;
        Some(self.argument(span))
    }

    /// Two arguments in the signature's order, as in "`rows` and `columns`".
    pub fn arguments(&self, a: Span, b: Span) -> String {
        let (first, second) = if a.offset < b.offset { (a, b) } else { (b, a) };
        format!("{} and {}", self.argument(first), self.argument(second))
    }

    /// What a sentence calls an input.
    pub fn input(&self, input: InputId) -> String {
        match input {
            InputId::Argument(span) => self.argument(span),
            InputId::Field { buffer, size, .. }
                if self.is_variable(buffer) && self.size(buffer) == u64::from(size) =>
            {
                self.buffer(buffer)
            }
            InputId::Field { buffer, offset, .. } => {
                format!("the field at offset {offset} of {}", self.buffer(buffer))
            }
        }
    }

    /// What a formula calls it, as in `stride` or `settings@8`.
    pub fn label(&self, input: InputId) -> String {
        match input {
            InputId::Argument(span) => {
                self.case.launch().map(|launch| launch.label(span)).unwrap_or_default()
            }
            InputId::Field { buffer, offset, .. } => {
                format!("{}@{offset}", self.buffer(buffer).trim_matches('`'))
            }
        }
    }

    pub fn formula(&self, formula: &Formula) -> String {
        self.case.launch().map(|launch| launch.render(formula)).unwrap_or_default()
    }

    pub fn quantity(&self, quantity: &Quantity) -> String {
        match quantity {
            Quantity::Input(input) => self.label(*input),
            Quantity::Formula(formula) => self.formula(formula),
            Quantity::Grid(axis) => format!("the grid's {axis}"),
        }
    }

    /// As in "rows * stride".
    pub fn product(&self, product: &Product) -> String {
        Vec::from_iter(product.0.iter().map(|factor| self.quantity(factor))).join(" * ")
    }

    pub fn pointer(&self, pointer: PointerId) -> String {
        let address = self.fault.and_then(ThreadFault::address).unwrap_or_default();
        let mut factors = address.terms.iter().flat_map(|term| &term.factors);
        if let Some(handle) = factors.find_map(|factor| factor.texture()) {
            return format!("the texture `{}`", self.formula(handle));
        }
        match pointer {
            PointerId::Cell(cell) => self.cell(cell, "pointer"),
            PointerId::Argument(span) => self.argument(span),
            PointerId::Unknown => "the pointer".into(),
        }
    }

    /// As in "entry 3 of `table`", or "the pointer at offset 8 of `settings`".
    pub fn cell(&self, cell: CellId, what: &str) -> String {
        let (buffer, size) = (self.buffer(cell.buffer), u64::from(cell.size));
        let element = |it: &Buffer| it.tensor.as_ref()?.element(cell.offset, &buffer);
        if let Some(element) = self.of_buffer(cell.buffer, element) {
            return element;
        }
        match size == self.size(cell.buffer) {
            true if self.is_variable(cell.buffer) => buffer,
            true => format!("the {what} in {buffer}"),
            false if cell.is_entry => format!("entry {} of {buffer}", cell.offset / size),
            false => format!("the {what} at offset {} of {buffer}", cell.offset),
        }
    }

    fn is_variable(&self, id: AllocationId) -> bool {
        self.of_buffer(id, |buffer| buffer.variable().is_some())
    }

    /// As in "the copy at table.cu:20".
    pub fn work(&self, work: WorkId) -> String {
        self.case.history.get(work.0).map(|record| self.case.work_name(record)).unwrap_or_default()
    }

    pub fn work_stack(&self, work: WorkId) -> Option<StackId> {
        self.case.history.get(work.0)?.stack
    }

    /// A call that failed, and " at vector.cu:36" or nothing.
    pub fn failure(&self, seq: Seq) -> Option<(&'a Failure, String)> {
        let (made, failure) = self.case.failures().find(|(made, _)| made.seq == seq)?;
        Some((failure, self.at(made.stack)))
    }

    /// As in "the cuMemcpyHtoD at table.cu:20".
    pub fn refused_call(&self, seq: Seq) -> String {
        let bad = self.case.bad_calls.iter().find(|bad| bad.made.seq == seq);
        bad.map(|bad| format!("the {}{}", bad.call, self.at(bad.made.stack))).unwrap_or_default()
    }

    /// The launch call that the driver refused, and its error.
    pub fn refusal(&self) -> Option<(&'a str, CuResult)> {
        let Symptom::Refused { call, error } = &self.case.symptom else { return None };
        Some((call, *error))
    }

    pub fn opaque_calls(&self) -> &'a [String] {
        &self.case.opaque_calls
    }

    /// " at vector.cu:36", or nothing.
    pub fn at(&self, stack: Option<StackId>) -> String {
        self.case.at(stack)
    }

    /// The same for the call that freed a buffer.
    pub fn freed_at(&self, id: AllocationId) -> String {
        self.of_buffer(id, |buffer| self.at(buffer.freed.and_then(|freed| freed.stack)))
    }

    /// As in "mosaic.cu:17".
    pub fn source_line(&self, file: &str, line: u32) -> String {
        place(file, line)
    }

    /// The program's own line that an instruction came from, or else its place in the code.
    pub fn instruction(&self, at: CodeLoc) -> String {
        let sources = self.code.map(|code| code.source(at)).unwrap_or_default();
        let own = sources.iter().find(|source| !is_library_source(&source.file));
        let in_code =
            at.ptx_line().map_or(at.to_string(), |line| format!("line {line} of the PTX"));
        own.map_or(in_code, |own| self.source_line(&own.file, own.line))
    }
}
