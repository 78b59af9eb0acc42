//! What the supervisor put in the environment, and how it is put back for a child that would lack
//! it.
//!
//! A child is started from signal handlers and after `vfork`, so `with_restored` takes no lock and
//! does not use the heap.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::OnceLock;

use memmap2::MmapMut;
use rustix::fs::{Access, access};

use crate::trace::link::{DEFAULT_PREFIX, FIRST_PREFIX, SOCKET_VARIABLE, VARIABLES};

/// C strings, up to a null pointer. The kernel takes a null list for an empty one.
pub type Strings = *const *const c_char;

/// A variable that each process of the run must have.
struct RequiredVariable {
    name: Vec<u8>,
    value: Vec<u8>,
    /// Whether `value` is one item of a list, to which the program may add its own.
    is_item: bool,
}

/// One `NAME=VALUE` of a child's environment.
enum Assignment<'a> {
    Given(&'a CStr),
    /// The needed value, and then the items that the program gave.
    Restored(&'a RequiredVariable, &'a [u8]),
}

/// Copies the variables, before the program can clear or overwrite them.
pub fn remember() {
    required();
}

fn required() -> &'static [RequiredVariable] {
    static REQUIRED: OnceLock<Vec<RequiredVariable>> = OnceLock::new();
    REQUIRED.get_or_init(|| {
        let mut all = Vec::new();
        for (name, value) in std::env::vars_os() {
            let (name, value) = (name.as_bytes(), value.into_vec());
            let mut add = |name: &[u8], is_item| {
                all.push(RequiredVariable { name: name.to_vec(), value: value.clone(), is_item })
            };
            if let Some(list) = name.strip_prefix(FIRST_PREFIX.as_bytes()) {
                add(list, true);
            } else if let Some(variable) = name.strip_prefix(DEFAULT_PREFIX.as_bytes()) {
                add(variable, false);
            } else if !VARIABLES.iter().any(|own| own.as_bytes() == name) {
                continue;
            }
            add(name, false);
        }
        all
    })
}

/// What the supervisor set `name` to, unless that is nothing.
pub fn variable(name: &str) -> Option<&'static OsStr> {
    let found = required().iter().find(|required| required.name == name.as_bytes())?;
    (!found.value.is_empty()).then(|| OsStr::from_bytes(&found.value))
}

fn value_of<'a>(entry: &'a CStr, name: &[u8]) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name)?.strip_prefix(b"=")
}

/// A child's environment as the program gave it.
#[derive(Clone, Copy)]
pub struct ChildEnvironment(Strings);

impl ChildEnvironment {
    /// # Safety
    /// The list must be valid for as long as the result is used.
    pub unsafe fn new(list: Strings) -> Self {
        Self(list)
    }

    fn strings(&self) -> impl Iterator<Item = &CStr> {
        // SAFETY: `new` was promised a valid list, and this stops at its end.
        (0..).map_while(|index| unsafe {
            let string = if self.0.is_null() { std::ptr::null() } else { *self.0.add(index) };
            (!string.is_null()).then(|| CStr::from_ptr(string))
        })
    }

    fn entries(&self) -> impl Iterator<Item = Assignment<'_>> {
        let given = self.strings().map(|entry| {
            let lacking =
                required().iter().filter(|required| required.is_item).find_map(|required| {
                    let items = value_of(entry, &required.name)?;
                    let has_it =
                        items.split(|byte| b": ".contains(byte)).any(|it| it == required.value);
                    (!has_it).then_some(Assignment::Restored(required, items))
                });
            lacking.unwrap_or(Assignment::Given(entry))
        });
        let is_absent = |required: &&RequiredVariable| self.get(&required.name).is_none();
        given.chain(
            required().iter().filter(is_absent).map(|required| Assignment::Restored(required, b"")),
        )
    }

    fn get(&self, name: &[u8]) -> Option<&[u8]> {
        self.strings().find_map(|entry| value_of(entry, name))
    }

    /// Whether something is missing that should be put back.
    pub fn needs_restoring(&self) -> bool {
        let Some(socket) = variable(SOCKET_VARIABLE) else { return false };
        // Another socket means that a cufault inside this run has taken the child over.
        self.get(SOCKET_VARIABLE.as_bytes()).is_none_or(|given| given == socket.as_bytes())
            && self.entries().any(|entry| matches!(entry, Assignment::Restored(..)))
            // After the run, as another user or under another root, the loader would only complain.
            && access(socket, Access::EXISTS).is_ok()
    }

    /// Each `NAME=VALUE` that is put back.
    pub fn restored(&self) -> impl Iterator<Item = Vec<u8>> {
        self.entries().filter_map(|entry| match entry {
            Assignment::Given(_) => None,
            Assignment::Restored(required, items) => Some(required.pieces(items).concat()),
        })
    }

    /// Calls `start` with an environment in which the child is recorded.
    pub fn with_restored<T>(self, start: impl FnOnce(Strings) -> T) -> T {
        if self.needs_restoring() { self.rebuilt(start) } else { start(self.0) }
    }

    #[inline(never)]
    fn rebuilt<T>(self, start: impl FnOnce(Strings) -> T) -> T {
        const POINTER: usize = size_of::<usize>();
        #[repr(align(8))]
        struct Aligned([u8; 4096]);

        let table = POINTER * (self.entries().count() + 1);
        let text = self.entries().map(|entry| match entry {
            Assignment::Given(_) => 0,
            Assignment::Restored(required, items) => {
                required.pieces(items).iter().map(|piece| piece.len()).sum::<usize>() + 1
            }
        });
        let size = table + text.sum::<usize>();
        // The stack is better, since what a child of `vfork` maps stays behind in its parent.
        let (mut on_stack, mut mapped) = (Aligned([0; 4096]), None);
        let zeros = match on_stack.0.get_mut(..size) {
            Some(zeros) => zeros,
            None => match MmapMut::map_anon(size) {
                Ok(map) => &mut mapped.insert(map)[..],
                Err(_) => return start(self.0),
            },
        };
        let (table, text) = zeros.split_at_mut(table);
        let mut used = 0;
        for (entry, slot) in self.entries().zip(table.as_chunks_mut::<POINTER>().0) {
            let address = match entry {
                Assignment::Given(string) => string.as_ptr() as usize,
                Assignment::Restored(required, items) => {
                    let first = used;
                    for piece in required.pieces(items) {
                        text[used..][..piece.len()].copy_from_slice(piece);
                        used += piece.len();
                    }
                    used += 1;
                    text[first..].as_ptr() as usize
                }
            };
            *slot = address.to_ne_bytes();
        }
        start(table.as_ptr().cast())
    }
}

impl RequiredVariable {
    fn pieces<'a>(&'a self, items: &'a [u8]) -> [&'a [u8]; 5] {
        [&self.name, b"=", &self.value, if items.is_empty() { b"" } else { b":" }, items]
    }
}
