//! Keeps parsed code, so that a capsule and its copies parse it once.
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
pub struct ProgramCache(Arc<Mutex<VecDeque<Parsed>>>);

struct Parsed {
    /// Compared by address, which no other image can take while this holds it.
    image: Arc<[u8]>,
    kernel: String,
    architecture: u32,
    program: Option<Arc<Program>>,
}

impl ProgramCache {
    pub(super) fn get_or_parse(
        &self,
        image: &Arc<[u8]>,
        kernel: &str,
        architecture: u32,
        parse: impl FnOnce() -> Result<Option<Program>>,
    ) -> Result<Option<Arc<Program>>> {
        // A panic in `parse` leaves the entries as they were.
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |it: &&Parsed| {
            Arc::ptr_eq(&it.image, image) && it.kernel == kernel && it.architecture == architecture
        };
        if let Some(parsed) = entries.iter().find(is_same) {
            return Ok(parsed.program.clone());
        }
        let program = parse()?.map(Arc::new);
        let (image, kernel) = (image.clone(), kernel.to_owned());
        entries.truncate(CAPACITY - 1);
        entries.push_front(Parsed { image, kernel, architecture, program: program.clone() });
        Ok(program)
    }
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
