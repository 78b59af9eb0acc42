//! Finds the user's own Python line for a fraction of what a whole stack costs.

use super::python::{FramePosition, Interpreter};
use crate::frameworks::python::{is_installed, is_lasting};
use crate::shim::sys::hashing::WordMap;
use crate::trace::{PythonFrame, StackId};

/// Past this many lines, they are looked at again.
const REMEMBERED: usize = 1 << 16;
/// Few enough to stay in the nearer caches.
const SETS: usize = 128;

pub struct UserLines {
    /// Code objects of installed functions, each in the set that its address gives. In a deep stack two
    /// are likely to share one.
    installed: [[u64; 2]; SETS],
    lines: WordMap<FramePosition, Line>,
    /// One line of the user's makes many tensors.
    last: Option<(FramePosition, StackId)>,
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
        Self { installed: [[0; 2]; SETS], lines: WordMap::default(), last: None }
    }
}

impl UserLines {
    /// `record` puts a line that is new on record.
    pub fn find(
        &mut self,
        python: &Interpreter,
        record: impl Fn(FramePosition) -> StackId,
    ) -> Option<StackId> {
        for (frame, code) in python.own_frames() {
            let [newer, older] = self.installed[set_of(code)];
            if (newer != code) & (older != code)
                && let Some(stack) = self.look_at(python, frame, &record)
            {
                return Some(stack);
            }
        }
        None
    }

    #[inline(never)]
    fn look_at(
        &mut self,
        python: &Interpreter,
        frame: u64,
        record: &dyn Fn(FramePosition) -> StackId,
    ) -> Option<StackId> {
        let position @ [code, ..] = python.position(frame)?;
        if let Some((_, stack)) = self.last.filter(|(last, _)| *last == position) {
            return Some(stack);
        }
        match self.line(python, position, record) {
            Line::Own(stack) => return Some(self.last.insert((position, stack)).1),
            Line::Installed { lasts: true } => {
                let set = &mut self.installed[set_of(code)];
                *set = [code, set[0]];
            }
            Line::Installed { lasts: false } => {}
        }
        None
    }

    #[inline(never)]
    fn line(
        &mut self,
        python: &Interpreter,
        position: FramePosition,
        record: &dyn Fn(FramePosition) -> StackId,
    ) -> Line {
        if self.lines.len() > REMEMBERED {
            self.lines.clear();
        }
        *self.lines.entry(position).or_insert_with(|| match python.describe(&[position]).pop() {
            Some(PythonFrame { file, .. }) if !is_installed(&file) => Line::Own(record(position)),
            other => Line::Installed {
                lasts: other.is_some_and(|it| is_lasting(&it.file, &it.function)),
            },
        })
    }
}

fn set_of(code: u64) -> usize {
    ((code >> 4) ^ (code >> 11)) as usize % SETS
}
