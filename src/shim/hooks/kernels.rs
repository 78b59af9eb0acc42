//! What a `CUfunction` or `CUkernel` stands for: its module, name, parameters and attributes.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};

use super::modules;
use crate::cuda::CuResult;
use crate::shim::entry::call::Call;
use crate::shim::entry::driver;
use crate::shim::entry::driver::get;
use crate::shim::entry::peek;
use crate::shim::hashing::WordMap;
use crate::shim::lock;
use crate::trace::{Event, Kernel, KernelId, ModuleId, Span};

/// No parameter buffer is this long. It bounds what a wrong size makes the shim copy.
pub const LARGEST_BUFFER: u32 = 64 << 10;

/// How many sets of attributes a kernel can go back to without a new record.
const VARIANTS: usize = 64;

/// One kernel of one module, whichever of its handles the program uses.
#[derive(Default)]
pub struct Function {
    module: Option<ModuleId>,
    pub name: String,
    /// A bit for each structure among its parameters that held a freed address to no harm.
    pub littered: AtomicU64,
    layout: OnceLock<Vec<Span>>,
    settings: Mutex<Settings>,
}

#[derive(Default)]
struct Settings {
    attributes: BTreeMap<u32, i32>,
    /// The record that has these attributes, if there is one yet.
    current: Option<KernelId>,
    earlier: HashMap<BTreeMap<u32, i32>, KernelId>,
}

#[derive(Default)]
pub struct Table {
    handles: WordMap<u64, Arc<Function>>,
    named: HashMap<String, Vec<Arc<Function>>>,
    count: u32,
}

impl Table {
    pub fn knows(&self, handle: u64) -> bool {
        self.handles.contains_key(&handle)
    }

    fn bind(&mut self, handle: u64, module: Option<ModuleId>, name: String) -> Arc<Function> {
        let namesakes = self.named.entry(name.clone()).or_default();
        // The driver may name a module that the program never saw: a library's, in this context.
        let function = match (module, namesakes.iter().find(|known| known.module == module)) {
            (Some(_), Some(known)) => known.clone(),
            (None, _) if namesakes.len() == 1 => namesakes[0].clone(),
            _ => {
                let function = Arc::new(Function { module, name, ..Function::default() });
                namesakes.extend(module.map(|_| function.clone()));
                function
            }
        };
        self.handles.insert(handle, function.clone());
        function
    }

    /// Forgets a module's kernels, and returns their handles.
    pub fn unload(&mut self, module: ModuleId) -> Vec<u64> {
        let gone = self.handles.extract_if(|_, function| function.module == Some(module));
        let (handles, functions): (Vec<_>, Vec<_>) = gone.unzip();
        for function in functions {
            if let Some(mut namesakes) = self.named.remove(&function.name) {
                namesakes.retain(|known| known.module != Some(module));
                self.named
                    .extend((!namesakes.is_empty()).then(|| (function.name.clone(), namesakes)));
            }
        }
        handles
    }
}

pub fn look_up(call: &Call, out: u64, module: u64, name: u64) -> CuResult {
    let result = modules::look_up(call, out, module, name);
    if let Some(handle) = peek::read(out).filter(|_| result.is_ok()) {
        let name = peek::name(name);
        let state = &mut *call.state();
        state.kernels.bind(handle, state.modules.get(module), name);
    }
    result
}

pub fn alias(call: &Call, out: u64, kernel: u64) -> CuResult {
    call.forward_output(out, |handle| {
        let function = find(call, kernel);
        call.state().kernels.handles.insert(handle, function);
    })
}

pub fn set_attribute(call: &Call, handle: u64, attribute: u32, value: i32) -> CuResult {
    call.forward_then(|| {
        let function = find(call, handle);
        let settings = &mut *lock(&function.settings);
        if settings.attributes.insert(attribute, value) != Some(value) {
            settings.current = settings.earlier.get(&settings.attributes).copied();
        }
    })
}

/// A handle that is no kernel's gives a function with no name.
pub fn find(call: &Call, handle: u64) -> Arc<Function> {
    let known = call.state().kernels.handles.get(&handle).cloned();
    known.or_else(|| identify(call, handle)).unwrap_or_default()
}

/// Asks the driver about a handle that came by a route with no hook.
#[cold]
fn identify(call: &Call, handle: u64) -> Option<Arc<Function>> {
    peek::read::<u64>(handle)?;
    let name = get(|name| driver::cuFuncGetName(name, handle));
    let name =
        peek::name(name.or_else(|_| get(|name| driver::cuKernelGetName(name, handle))).ok()?);
    let owner = get(|module| driver::cuFuncGetModule(module, handle));
    let owner = owner.or_else(|_| get(|library| driver::cuKernelGetLibrary(library, handle)));
    let state = &mut *call.state();
    Some(state.kernels.bind(handle, owner.ok().and_then(|owner| state.modules.get(owner)), name))
}

impl Function {
    /// Where its parameters lie, once it is on record.
    pub fn layout(&self) -> &[Span] {
        self.layout.get().map_or(&[], Vec::as_slice)
    }

    /// The kernel's id with its attributes as they are now.
    pub fn on_record(&self, call: &Call, handle: u64) -> KernelId {
        let layout = self.layout.get().unwrap_or_else(|| {
            let layout = if self.name.is_empty() { Vec::new() } else { layout(call, handle) };
            self.layout.get_or_init(|| layout)
        });
        let settings = &mut *lock(&self.settings);
        *settings.current.get_or_insert_with(|| {
            let state = &mut *call.state();
            state.kernels.count += 1;
            let id = KernelId(state.kernels.count);
            let kernel = Kernel {
                id,
                handle,
                module: self.module,
                name: self.name.clone(),
                layout: layout.clone(),
                attributes: settings.attributes.clone().into_iter().collect(),
            };
            state.log.put(call.thread(), Event::Kernel(kernel));
            if settings.earlier.len() < VARIANTS {
                settings.earlier.insert(settings.attributes.clone(), id);
            }
            id
        })
    }
}

/// A `CUkernel` may be passed as a `CUfunction`, but each answers only its own kind of query.
fn layout(call: &Call, handle: u64) -> Vec<Span> {
    let (mut spans, mut is_supported) = (Vec::new(), false);
    for query in [driver::cuFuncGetParamInfo, driver::cuKernelGetParamInfo] {
        let (mut offset, mut size) = (0, 0);
        let end = loop {
            match query(handle, spans.len() as u64, &mut offset, &mut size) {
                Ok(()) if offset.saturating_add(size) <= LARGEST_BUFFER.into() => {
                    spans.push(Span { offset: offset as u32, size: size as u32 });
                }
                other => break other,
            }
        };
        is_supported |= end != Err(CuResult::NOT_SUPPORTED);
        if !spans.is_empty() {
            break;
        }
    }
    if !is_supported {
        call.gap("arguments are not recorded: that needs a driver for CUDA 12.4 or later".into());
    }
    spans
}
