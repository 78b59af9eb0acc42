//! Keeps parsed and lifted code, so that a capsule and its copies make each once.
//!
//! An entry is found by all that decides the program: the image, the kernel and the architecture.
//! So a copy that was narrowed, shrunk or given another module never gets a stale one.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use crate::code::Program;

/// Enough for the recorded, the rebuilt and the shrunk module. A capsule's suspects may have
/// thousands of kernels, whose programs would not all fit in memory.
const CAPACITY: usize = 4;

/// A clone shares its entries with the original.
#[derive(Clone, Default)]
pub struct ProgramCache {
    parsed: Entries<Option<Arc<Program>>>,
    /// With the failures, each of which may have taken a run of nvdisasm.
    lifted: Entries<Result<Option<Arc<str>>, String>>,
}

type Entries<T> = Arc<Mutex<VecDeque<(Key, T)>>>;

struct Key {
    /// Compared by address, which no other image can take while this holds it.
    image: Arc<[u8]>,
    kernel: String,
    architecture: u32,
}

impl ProgramCache {
    pub(super) fn get_or_parse(
        &self,
        image: &Arc<[u8]>,
        kernel: &str,
        architecture: u32,
        parse: impl FnOnce() -> Result<Option<Program>>,
    ) -> Result<Option<Arc<Program>>> {
        let key = Key { image: image.clone(), kernel: kernel.into(), architecture };
        get_or_make(&self.parsed, key, || Ok(parse()?.map(Arc::new)))
    }

    pub fn get_or_lift(
        &self,
        image: &Arc<[u8]>,
        kernel: &str,
        architecture: u32,
        lift: impl FnOnce() -> Result<Option<Arc<str>>>,
    ) -> Result<Option<Arc<str>>> {
        let key = Key { image: image.clone(), kernel: kernel.into(), architecture };
        let lift = || Ok(lift().map_err(|error| format!("{error:#}")));
        get_or_make(&self.lifted, key, lift)?.map_err(anyhow::Error::msg)
    }
}

fn get_or_make<T: Clone>(
    entries: &Entries<T>,
    key: Key,
    make: impl FnOnce() -> Result<T>,
) -> Result<T> {
    // A panic in `make` leaves the entries as they were.
    let mut entries = entries.lock().unwrap_or_else(PoisonError::into_inner);
    let is_same = |it: &Key| {
        Arc::ptr_eq(&it.image, &key.image)
            && it.kernel == key.kernel
            && it.architecture == key.architecture
    };
    if let Some((_, known)) = entries.iter().find(|(it, _)| is_same(it)) {
        return Ok(known.clone());
    }
    let made = make()?;
    entries.truncate(CAPACITY - 1);
    entries.push_front((key, made.clone()));
    Ok(made)
}

impl fmt::Debug for ProgramCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProgramCache").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_reuses_a_program_only_for_the_same_image_kernel_and_architecture() {
        let (cache, [image, other]) = (ProgramCache::default(), [[1], [2]].map(Arc::<[u8]>::from));
        let get = |image, kernel, architecture| {
            let parse = || Program::parse(".version 8.0").map(Some);
            cache.clone().get_or_parse(image, kernel, architecture, parse).unwrap().unwrap()
        };
        let first = get(&image, "k", 90);
        let later = [(&other, "k", 90), (&image, "j", 90), (&image, "k", 80), (&image, "k", 90)];
        let reused =
            later.map(|(image, kernel, gpu)| Arc::ptr_eq(&first, &get(image, kernel, gpu)));
        assert_eq!(reused, [false, false, false, true]);
    }
}
