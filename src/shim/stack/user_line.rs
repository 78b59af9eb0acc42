//! Finds the user's own Python line for a fraction of what a whole stack costs.

use super::python::{FramePosition, Interpreter};
use crate::frameworks::python::{is_installed, is_lasting};
use crate::shim::sys::hashing::WordMap;
use crate::trace::{PythonFrame, StackId};

/// Past this many lines, they are looked at again.
const REMEMBERED: usize = 1 << 16;
/// Few enough to stay in the nearer caches.
const SLOTS: usize = 256;

pub struct UserLines {
    /// Code objects of installed functions, each in the slot that its address gives.
    installed: [u64; SLOTS],
    lines: WordMap<FramePosition, Line>,
}

#[derive(Clone, Copy)]
enum Line {
    /// With a stack of that one frame.
    Own(StackId),
    /// `lasts` if no other code can come to have its address.
    Installed { lasts: bool },
}

impl Default for UserLines {
    fn default() -> Self {
        Self { installed: [0; SLOTS], lines: WordMap::default() }
    }
}

impl UserLines {
    /// `record` puts a line that is new on record.
    pub fn find(
        &mut self,
        python: &Interpreter,
        record: impl Fn(FramePosition) -> StackId,
    ) -> Option<StackId> {
        if self.lines.len() > REMEMBERED {
            self.lines.clear();
        }
        python.own_frames().find_map(|frame| {
            let code = python.code(frame);
            let slot = &mut self.installed[((code >> 4) ^ (code >> 12)) as usize % SLOTS];
            let position = (*slot != code).then(|| python.position(frame))??;
            let look_at = || match python.describe(&[position]).pop() {
                Some(PythonFrame { file, .. }) if !is_installed(&file) => {
                    Line::Own(record(position))
                }
                other => Line::Installed {
                    lasts: other.is_some_and(|it| is_lasting(&it.file, &it.function)),
                },
            };
            match *self.lines.entry(position).or_insert_with(look_at) {
                Line::Own(stack) => return Some(stack),
                Line::Installed { lasts: true } => *slot = code,
                Line::Installed { lasts: false } => {}
            }
            None
        })
    }
}
