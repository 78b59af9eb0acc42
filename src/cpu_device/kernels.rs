//! Loaded PTX, its kernels, and their launches on the interpreter.

use std::collections::HashMap;
use std::ffi::CString;

use super::heap::Kind;
use super::space::AddressSpace;
use super::state::Driver;
use super::{Handle, Outcome, require, unsupported};
use crate::code::ptx::{Module, Signature, Space};
use crate::cuda::{CuResult, Dim3, Shape};
use crate::interpreter;
use crate::interpreter::{Absent, Launch, Memory, Stop};

/// Those of an H100.
pub mod limits {
    use crate::cuda::Dim3;

    pub const ARCHITECTURE: u32 = 90;
    pub const BLOCK_THREADS: u32 = 1024;
    pub const BLOCK: Dim3 = Dim3::new(1024, 1024, 64);
    pub const GRID: Dim3 = Dim3::new(i32::MAX as u32, 65535, 65535);
    pub const SHARED: u32 = 48 << 10;
    pub const SHARED_OPT_IN: u32 = 227 << 10;
    pub const PARAMETER_BYTES: u32 = 32764;
    pub const MULTIPROCESSORS: u32 = 132;
    pub const MULTIPROCESSOR_THREADS: u32 = 2048;
    pub const MULTIPROCESSOR_BLOCKS: u32 = 32;
}
use limits::*;

/// A cubin's magic number, a fatbin's, and that of the wrapper that nvcc puts around a fatbin.
const MACHINE_CODE: [&[u8]; 3] = [b"\x7fELF", b"\x50\xed\x55\xba", b"\xb1\x43\x62\x46"];

/// Values of `CUfunction_attribute`.
const MAX_THREADS: u32 = 0;
const STATIC_SHARED: u32 = 1;
const BINARY_VERSION: u32 = 6;
const MAX_DYNAMIC_SHARED: u32 = 8;
/// The attributes that a program may set, of which all but the first are hints or about clusters.
const SETTABLE: std::ops::RangeInclusive<u32> = MAX_DYNAMIC_SHARED..=15;
const CLUSTER_SHAPE: std::ops::RangeInclusive<u32> = 11..=13;

/// A module or a library.
pub struct Program {
    /// `None` for a library, which belongs to no context.
    pub context: Option<Handle>,
    module: Module,
    variables: HashMap<String, u64>,
}

/// Why an image did not load.
pub struct Refusal {
    pub code: CuResult,
    pub log: String,
}

#[derive(Clone)]
pub struct Function {
    pub program: Handle,
    pub is_library_kernel: bool,
    pub name: CString,
    pub signature: Signature,
    /// Those that the program set.
    pub attributes: HashMap<u32, i32>,
    pub legacy: Legacy,
    static_shared: u64,
    max_threads: u64,
    required_threads: Option<u64>,
}

/// What `cuFuncSetBlockShape` and `cuParamSet*` keep for `cuLaunchGrid`.
#[derive(Clone, Default)]
pub struct Legacy {
    pub block: Dim3,
    pub shared: u32,
    pub buffer: Vec<u8>,
    pub size: usize,
}

impl Program {
    /// The address and size of a variable.
    pub fn global(&self, name: &str) -> Option<(u64, u64)> {
        let variable = self.module.variables().iter().rfind(|variable| variable.name == name)?;
        Some((*self.variables.get(name)?, variable.size))
    }
}

impl Driver {
    pub fn load(&mut self, image: &[u8], context: Option<Handle>) -> Result<Handle, Refusal> {
        if MACHINE_CODE.iter().any(|magic| image.starts_with(magic)) {
            let log = "the CPU device loads PTX text, and no cubin or fatbin".into();
            return Err(Refusal { code: CuResult::NO_BINARY_FOR_GPU, log });
        }
        let module = Module::parse(&String::from_utf8_lossy(image)).map_err(invalid_ptx)?;
        if module.address_size() != 64 {
            return Err(invalid_ptx("32-bit PTX cannot be loaded: use `.address_size 64`"));
        }
        let handle = self.new_handle();
        let variables = self.place_variables(&module, handle).inspect_err(|_| {
            let _ = self.heap.free_all_of(handle);
        })?;
        self.programs.insert(handle, Program { context, module, variables });
        Ok(handle)
    }

    fn place_variables(
        &mut self,
        module: &Module,
        owner: Handle,
    ) -> Result<HashMap<String, u64>, Refusal> {
        let refusal = |code| Refusal { code, log: String::new() };
        let mut addresses = HashMap::new();
        for variable in module.variables() {
            if matches!(variable.space, Space::Global | Space::Const) && !variable.external {
                let address = self.heap.allocate(variable.size.max(1), Kind::Global, owner);
                addresses.insert(variable.name.clone(), address.map_err(refusal)?);
            }
        }
        for (name, &address) in &addresses {
            let bytes =
                interpreter::initial_bytes(module, name, &addresses).map_err(invalid_ptx)?;
            self.heap.space.write(address, &bytes).map_err(refusal)?;
        }
        Ok(addresses)
    }

    pub fn unload(&mut self, program: Handle) -> Outcome {
        self.programs.remove(&program).ok_or(CuResult::INVALID_HANDLE)?;
        self.functions.retain(|_, function| function.program != program);
        self.heap.free_all_of(program)
    }

    pub fn program(&self, handle: Handle) -> Outcome<&Program> {
        self.programs.get(&handle).ok_or(CuResult::INVALID_HANDLE)
    }

    pub fn function(&mut self, handle: Handle) -> Outcome<&mut Function> {
        self.functions.get_mut(&handle).ok_or(CuResult::INVALID_HANDLE)
    }

    /// The same question gets the same handle.
    pub fn find_function(
        &mut self,
        program: Handle,
        symbol: &str,
        is_library_kernel: bool,
    ) -> Outcome<Handle> {
        let known = self.functions.iter().find(|(_, it)| {
            (it.program, &*it.signature.symbol, it.is_library_kernel)
                == (program, symbol, is_library_kernel)
        });
        if let Some((&handle, _)) = known {
            return Ok(handle);
        }
        let module = &self.program(program)?.module;
        let kernel = module.kernel(symbol).ok_or(CuResult::NOT_FOUND)?;
        let required_threads = module.threads(kernel, ".reqntid");
        let bound = required_threads.or(module.threads(kernel, ".maxntid"));
        let function = Function {
            program,
            is_library_kernel,
            name: CString::new(symbol).map_err(|_| CuResult::NOT_FOUND)?,
            signature: kernel.signature(),
            attributes: HashMap::new(),
            legacy: Legacy::default(),
            static_shared: module.static_shared(kernel),
            max_threads: bound.unwrap_or(u64::MAX).min(BLOCK_THREADS.into()),
            required_threads,
        };
        let handle = self.new_handle();
        self.functions.insert(handle, function);
        Ok(handle)
    }

    /// Runs a kernel. The result says whether it was accepted; a fault is kept for later calls.
    pub fn launch(&mut self, function: Handle, shape: Shape, params: Vec<u8>) -> Outcome {
        let [stack_limit, ..] = self.context()?.limits;
        let function = self.functions.get(&function).ok_or(CuResult::INVALID_HANDLE)?;
        function.check_shape(shape)?;
        if params.len() > function.signature.size() as usize {
            return Err(CuResult::LAUNCH_OUT_OF_RESOURCES);
        }
        let Program { module, variables, .. } = &self.programs[&function.program];
        let (kernel, stack_limit) = (&function.signature.symbol, stack_limit as u64);
        let launch = Launch { module, kernel, shape, params: &params, variables, stack_limit };
        match interpreter::run(&launch, &mut self.heap.space) {
            Ok(()) => {}
            Err(Stop::Fault(code)) => self.fail(code),
            Err(Stop::Unsupported(reason)) => self.fail(unsupported(&reason)),
        }
        Ok(())
    }
}

impl Memory for AddressSpace {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), Absent> {
        AddressSpace::read(self, address, into).map_err(|_| Absent::Unmapped)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Absent> {
        AddressSpace::write(self, address, bytes).map_err(|_| Absent::Unmapped)
    }
}

impl Function {
    pub fn attribute(&self, attribute: u32) -> Outcome<i32> {
        Ok(match attribute {
            MAX_THREADS => self.max_threads as i32,
            STATIC_SHARED => self.static_shared as i32,
            BINARY_VERSION => ARCHITECTURE as i32,
            MAX_DYNAMIC_SHARED => self.max_dynamic_shared() as i32,
            _ if SETTABLE.contains(&attribute) => {
                self.attributes.get(&attribute).map_or(0, |&it| it)
            }
            // Registers and the like, which only a compiler decides.
            _ => return Err(unsupported(&format!("function attribute {attribute}"))),
        })
    }

    pub fn set_attribute(&mut self, attribute: u32, value: i32) -> Outcome {
        require(SETTABLE.contains(&attribute))?;
        if CLUSTER_SHAPE.contains(&attribute) && value > 1 {
            return Err(unsupported("clusters"));
        }
        let room = u64::from(SHARED_OPT_IN).saturating_sub(self.static_shared);
        require(
            attribute != MAX_DYNAMIC_SHARED || u64::try_from(value).is_ok_and(|it| it <= room),
        )?;
        self.attributes.insert(attribute, value);
        Ok(())
    }

    fn max_dynamic_shared(&self) -> u64 {
        let by_default = u64::from(SHARED).saturating_sub(self.static_shared);
        self.attributes.get(&MAX_DYNAMIC_SHARED).map_or(by_default, |&size| size as u64)
    }

    pub fn check_shape(&self, Shape { grid, block, shared }: Shape) -> Outcome {
        let within = |size: Dim3, most: Dim3| {
            size.count() > 0 && size.x <= most.x && size.y <= most.y && size.z <= most.z
        };
        require(within(grid, GRID) && within(block, BLOCK) && block.count() <= self.max_threads)?;
        require(self.required_threads.is_none_or(|threads| block.count() == threads))?;
        require(u64::from(shared) <= self.max_dynamic_shared())
    }

    /// How many blocks one multiprocessor holds.
    pub fn resident_blocks(&self, threads: u64, dynamic_shared: u64) -> u32 {
        let by_threads = u64::from(MULTIPROCESSOR_THREADS) / threads.max(1).next_multiple_of(32);
        let by_shared =
            u64::from(SHARED_OPT_IN) / self.static_shared.saturating_add(dynamic_shared).max(1);
        by_threads.min(by_shared).min(MULTIPROCESSOR_BLOCKS.into()) as u32
    }
}

fn invalid_ptx(reason: impl std::fmt::Display) -> Refusal {
    Refusal { code: CuResult::INVALID_PTX, log: format!("{reason:#}") }
}
