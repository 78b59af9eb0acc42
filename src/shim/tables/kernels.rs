//! What a `CUfunction` or `CUkernel` stands for: its module, name, parameters and attributes.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, OnceLock};

use crate::shim::policy::site_bits::SiteBits;
use crate::shim::sys::hashing::WordMap;
use crate::shim::sys::sync::lock;
use crate::trace::{KernelId, ModuleId, Span};

/// Counts the changes that may have outdated a `RecentKernel`. Each is counted once it has been made.
static CHANGES: AtomicU64 = AtomicU64::new(0);

/// Past this many, a thread's recent kernels are looked up again.
const REMEMBERED: usize = 1 << 13;

/// One kernel of one module, whichever of its handles the program uses.
#[derive(Default)]
pub struct Function {
    pub module: Option<ModuleId>,
    pub name: String,
    /// A bit for each struct parameter in which a freed address has been found. It is not searched
    /// again, since the unused part of a struct holds whatever was on the stack.
    pub skipped_structs: AtomicU64,
    /// For each call site, a bit for each parameter whose slot has been looked at for its type.
    pub typed_slots: SiteBits,
    pub layout: OnceLock<Vec<Span>>,
    pub settings: Mutex<FunctionAttributes>,
}

#[derive(Default)]
pub struct FunctionAttributes {
    pub attributes: BTreeMap<u32, i32>,
    /// The record that has these attributes, if there is one yet.
    pub current: Option<KernelId>,
    pub earlier: HashMap<BTreeMap<u32, i32>, KernelId>,
}

impl Function {
    pub fn set_attribute(&self, attribute: u32, value: i32) {
        let settings = &mut *lock(&self.settings);
        if settings.attributes.insert(attribute, value) != Some(value) {
            settings.current = settings.earlier.get(&settings.attributes).copied();
            CHANGES.fetch_add(1, Release);
        }
    }

    /// Where its parameters lie, once it is on record.
    pub fn layout(&self) -> &[Span] {
        self.layout.get().map_or(&[], Vec::as_slice)
    }

    /// Of its parameter buffer.
    pub fn size(&self) -> u32 {
        self.layout().iter().map(|span| span.offset + span.size).max().unwrap_or(0)
    }
}

#[derive(Default)]
pub struct KernelTable {
    handles: WordMap<u64, Arc<Function>>,
    named: HashMap<String, Vec<Arc<Function>>>,
    pub count: u32,
}

impl KernelTable {
    pub fn knows(&self, handle: u64) -> bool {
        self.handles.contains_key(&handle)
    }

    pub fn get(&self, handle: u64) -> Option<Arc<Function>> {
        self.handles.get(&handle).cloned()
    }

    pub fn alias(&mut self, handle: u64, function: &Arc<Function>) {
        let earlier = self.handles.insert(handle, function.clone());
        if earlier.is_some_and(|earlier| !Arc::ptr_eq(&earlier, function)) {
            CHANGES.fetch_add(1, Release);
        }
    }

    pub fn bind(&mut self, handle: u64, module: Option<ModuleId>, name: String) -> Arc<Function> {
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
        self.alias(handle, &function);
        function
    }

    /// Forgets a module's kernels, and returns their handles.
    pub fn unload(&mut self, module: ModuleId) -> Vec<u64> {
        let gone = self.handles.extract_if(|_, function| function.module == Some(module));
        let (handles, functions): (Vec<_>, Vec<_>) = gone.unzip();
        CHANGES.fetch_add(1, Release);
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

/// What a launch needs of its kernel, in memory that no other thread touches.
pub struct RecentKernel {
    pub id: KernelId,
    pub layout: Box<[Span]>,
    pub size: u32,
    pub function: Arc<Function>,
    /// `CHANGES` from before it was looked up; `None` for a handle that may yet come to be a kernel's.
    as_of: Option<u64>,
}

/// The kernels that one thread has launched, by their handles.
#[derive(Default)]
pub struct RecentKernels(WordMap<u64, RecentKernel>);

impl RecentKernels {
    #[inline]
    pub fn get_or(
        &mut self,
        handle: u64,
        look_up: impl FnOnce() -> (Arc<Function>, KernelId),
    ) -> &RecentKernel {
        let changes = CHANGES.load(Acquire);
        if self.0.len() > REMEMBERED {
            self.0.clear();
        }
        match self.0.entry(handle) {
            Entry::Occupied(known) if known.get().as_of == Some(changes) => known.into_mut(),
            other => renew(other, changes, look_up()),
        }
    }
}

#[cold]
fn renew(
    entry: Entry<'_, u64, RecentKernel>,
    changes: u64,
    (function, id): (Arc<Function>, KernelId),
) -> &RecentKernel {
    let as_of = (!function.name.is_empty()).then_some(changes);
    entry
        .insert_entry(RecentKernel {
            id,
            layout: function.layout().into(),
            size: function.size(),
            function,
            as_of,
        })
        .into_mut()
}
