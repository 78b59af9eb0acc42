//! Calls and returns, and the functions that the driver provides.

use super::state::{Frame, Machine, Thread};
use crate::code::ptx::{Access, AccessKind, RuntimeCall, Space};
use crate::cuda::CuResult;
use crate::finding::{Atom, ThreadFault};
use crate::interpreter::ir::{Dst, Op, Passed, Routine, Src, Symbol};
use crate::interpreter::launch::Stop;
use crate::interpreter::layout;
use crate::interpreter::tracker::{At, Call, Halt, Tracker, Value};

/// What a call takes of the stack besides its variables, at the least: the return address.
const CALL_SIZE: u64 = 8;

/// The most stack that a GPU gives a thread.
const LARGEST_STACK: u64 = 512 << 10;

/// An argument or a result on its way between two frames.
enum Carried<Origin, Byte> {
    Value(Value<Origin>),
    Bytes(Vec<Byte>),
}

/// Formulas tell variables of one name apart by their sizes, so a block's address stands as its size.
fn block_at(address: u64) -> Symbol {
    let (name, space) = (Atom::MALLOC.into(), Space::Global);
    Symbol { name, space, address, addend: 0, size: address, alignment: 16, dynamic: false }
}

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    pub(super) fn call(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        args: &[Passed],
        returns: &[Passed],
    ) -> Result<(), Halt> {
        let address = self.deciding(thread, at, at.inst.srcs[0])?;
        if self.memory.is_no_function(address) {
            // Fetching the first instruction is the bad access, and the pointer gets its formula.
            let (kind, space) = (AccessKind::Read, Space::Global);
            let access = Access { kind, space, address, size: 1, element: 1 };
            let pointer = self.value(thread, at.inst.srcs[0]);
            self.tracker.refused(at, access, &pointer, CuResult::INVALID_PC)?;
            return Err(Halt::Thread);
        }
        let callee = layout::function_at(address)
            .filter(|&number| number != self.kernel.entry)
            .and_then(|number| self.kernel.routines.get(number)?.as_ref())
            .ok_or(Halt::Launch(Stop::Fault(CuResult::INVALID_PC)))?;
        let carried = self.read_passed(thread, args);
        if callee.code.is_empty() {
            let result = if let Some(call) = RuntimeCall::named(&callee.name) {
                let args = self.members(at, carried)?;
                Value { bits: self.runtime_call(thread, at, call, &args)?, ..Value::default() }
            } else {
                let args = Vec::from_iter(carried.into_iter().map(|it| self.scalar(at, it).bits));
                self.external(thread, at, &callee.name, &args)?
            };
            self.write_passed(thread, at, returns, vec![Carried::Value(result)]);
            return Ok(());
        }

        let frame = self.frame_for(thread, callee);
        // The driver sizes the stack to hold the frames that the compiler can count, so only
        // recursion can run out of it.
        let overflows = frame.recursion > self.launch.stack_limit.min(LARGEST_STACK);
        let depth = thread.callers.len() as u32 + 1;
        self.tracker.called(at, Call { callee, depth, stack: frame.stack, overflows })?;
        thread.callers.push(std::mem::replace(&mut thread.frame, frame));
        thread.registers.resize(frame.registers + callee.registers.len(), Value::default());
        self.write_passed(thread, at, &callee.params, carried);
        Ok(())
    }

    fn frame_for(&self, thread: &Thread<'p, T>, callee: &'p Routine) -> Frame<'p> {
        let caller = &thread.frame;
        let size = callee.local_size + CALL_SIZE;
        let mut open = thread.callers.iter().chain([caller]).rev();
        let recurses = open.any(|frame| std::ptr::eq(frame.routine, callee));
        let alignment = callee.frame_alignment.clamp(1, 1 << 10).into();
        Frame {
            routine: callee,
            pc: 0,
            registers: thread.registers.len(),
            base: (caller.base + caller.routine.frame_size).next_multiple_of(alignment),
            stack: caller.stack + size,
            recursion: caller.recursion + if recurses { size } else { 0 },
        }
    }

    pub(super) fn leave(&mut self, thread: &mut Thread<'p, T>, at: At<'p>) -> Result<(), Halt> {
        let caller = thread.callers.pop().ok_or(Halt::Thread)?;
        let results = self.read_passed(thread, &at.routine.returns);
        thread.registers.truncate(thread.frame.registers);
        thread.frame = caller;
        self.tracker.returned(at);
        if let Op::Call { returns, .. } = &thread.waiting_at().op {
            self.write_passed(thread, at, returns, results);
        }
        Ok(())
    }

    fn read_passed(
        &mut self,
        thread: &mut Thread<'p, T>,
        places: &[Passed],
    ) -> Vec<Carried<T::Origin, T::Byte>> {
        let pick = |place: &Passed| match *place {
            Passed::Value(src) => Carried::Value(self.value(thread, src)),
            Passed::Frame { offset, size } => {
                Carried::Bytes(thread.local(thread.frame.base + offset, size as usize).to_vec())
            }
        };
        places.iter().map(pick).collect()
    }

    fn write_passed(
        &mut self,
        thread: &mut Thread<'p, T>,
        at: At<'p>,
        places: &[Passed],
        carried: Vec<Carried<T::Origin, T::Byte>>,
    ) {
        for (place, carried) in places.iter().zip(carried) {
            match *place {
                Passed::Value(Src::Register(register)) => {
                    let Value { bits, origin } = self.scalar(at, carried);
                    thread.set(Dst { register, bits: 64 }, bits, origin);
                }
                Passed::Value(_) => {}
                Passed::Frame { offset, size } => {
                    let into = thread.local(thread.frame.base + offset, size as usize);
                    match carried {
                        Carried::Value(value) => {
                            T::split(&value, &mut into[..size.min(8) as usize])
                        }
                        Carried::Bytes(bytes) => {
                            into.iter_mut().zip(bytes).for_each(|(a, b)| *a = b)
                        }
                    }
                }
            }
        }
    }

    fn scalar(&mut self, at: At<'p>, carried: Carried<T::Origin, T::Byte>) -> Value<T::Origin> {
        match carried {
            Carried::Value(value) => value,
            Carried::Bytes(bytes) => {
                let unextended = Dst { register: u32::MAX, bits: 0 };
                self.tracker.join(at, &bytes[..bytes.len().min(8)], unextended)
            }
        }
    }

    /// The arguments, with a `dim3` as its three members. The thread cannot go on without them.
    fn members(
        &mut self,
        at: At<'p>,
        carried: Vec<Carried<T::Origin, T::Byte>>,
    ) -> Result<Vec<u64>, Halt> {
        let split = carried.into_iter().flat_map(|arg| match arg {
            Carried::Bytes(bytes) if bytes.len() > 8 => {
                bytes.chunks(4).map(|member| Carried::Bytes(member.to_vec())).collect()
            }
            whole => vec![whole],
        });
        let known = |member| {
            let Value { bits, origin } = self.scalar(at, member);
            if T::is_unknown(&origin) {
                self.tracker.decided(at, &origin)?;
            }
            Ok(bits)
        };
        split.map(known).collect()
    }

    fn external(
        &mut self,
        thread: &Thread<'p, T>,
        at: At<'p>,
        name: &str,
        args: &[u64],
    ) -> Result<Value<T::Origin>, Halt> {
        match (name, args) {
            ("__assertfail", &[message, file, line, function, _]) => {
                let [message, file, function] = [message, file, function].map(|text| {
                    String::from_utf8_lossy(&self.string(thread, at, text)).into_owned()
                });
                let fault = ThreadFault::Assert { message, file, line: line as u32, function };
                Err(self.tracker.failed(at, thread.position, fault))
            }
            ("vprintf", _) if self.tracker.is_silent() => Ok(Value::default()),
            ("vprintf", &[format, values]) if !T::EXAMINES => {
                let bits = self.printf(thread, at, format, values);
                Ok(Value { bits, origin: Default::default() })
            }
            ("malloc", &[size]) if self.memory.heap().is_some() => {
                let bits = self.memory.heap().and_then(|heap| heap.allocate(size)).unwrap_or(0);
                if bits != 0 {
                    self.tracker.allocated(bits..bits + size);
                }
                Ok(Value { bits, origin: self.tracker.symbol(&block_at(bits), bits) })
            }
            ("free", &[block]) => {
                self.memory.heap().into_iter().for_each(|heap| heap.free(block));
                Ok(Value::default())
            }
            _ => {
                let what = format!("calls `{name}`, which the interpreter does not have");
                Ok(Value { bits: 0, origin: self.tracker.unsupported(at, &what)? })
            }
        }
    }

    /// A C string, as far as it can be read.
    pub(super) fn string(&mut self, thread: &Thread<'p, T>, at: At<'p>, address: u64) -> Vec<u8> {
        const LONGEST: u64 = 1 << 16;
        let bytes = (0..LONGEST).map_while(|i| self.peek(thread, at, address.wrapping_add(i), 1));
        bytes.take_while(|&byte| byte != 0).map(|byte| byte as u8).collect()
    }
}
