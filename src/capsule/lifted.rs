//! The PTX that a launch's machine code was lifted to.

use std::sync::Arc;

use super::{BufferKind, Capsule, Case, Contents, Data, Extent, Launch};
use crate::code::ptx::Space;
use crate::frameworks::is_nvidia_library;
use crate::trace::StackId;

impl Case {
    /// Whether the launch's kernel may be from one of NVIDIA's libraries, and so must not be lifted.
    pub fn is_nvidias(&self, launch: &Launch) -> bool {
        let stacks = launch.stacks().filter_map(|id| self.stacks.get(&id));
        is_nvidia_library(&launch.kernel.name, stacks.flatten())
    }
}

impl Launch {
    /// Where it was launched, and where it was put in its graph.
    pub(super) fn stacks(&self) -> impl Iterator<Item = StackId> {
        self.origin().into_iter().chain(self.made.stack)
    }
}

impl Capsule {
    pub fn lifted(&self) -> Option<&Arc<str>> {
        self.case.launch()?.lifted.as_ref()
    }

    pub fn drop_lifted(&mut self) {
        self.case.suspects.iter_mut().for_each(|launch| launch.lifted = None);
    }

    /// Also adds the variables that it declares and the program never asked for, as the module
    /// defines them. The others keep their contents.
    pub fn set_lifted(&mut self, text: Arc<str>) {
        let Some(launch) = self.case.suspects.first_mut() else { return };
        launch.lifted = Some(text);
        let (Some(module), Ok(Some(program))) = (launch.kernel.module, self.program()) else {
            return;
        };
        for variable in program.ptx().variables() {
            let kind = BufferKind::Variable { module, symbol: variable.name.clone() };
            let is_new = self.case.buffers.iter().all(|buffer| buffer.kind != kind);
            if is_new && matches!(variable.space, Space::Global | Space::Const) {
                let id = self.case.add_variable(Default::default(), kind, variable.size, None);
                let extents = vec![Extent { offset: 0, size: variable.size, data: Data::Initial }];
                self.memory.insert(id, Contents { extents, rebuilt: true, ..Contents::default() });
            }
        }
    }
}
