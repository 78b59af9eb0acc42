//! Gives a launch that has only machine code its lifted PTX.
//!
//! NVIDIA's licence sets two limits, and both are kept here. Its own libraries are never
//! disassembled, and lifted code serves only to explain a launch on an NVIDIA GPU.

use std::borrow::Cow;
use std::sync::Arc;
use std::thread;

use anyhow::{Result, anyhow, ensure};

use crate::capsule::{Capsule, Launch};
use crate::code::Program;
use crate::code::container::Image;
use crate::code::sass::{self, Disassembly, Unavailable};
use crate::gpu::{Backend, caught};
use crate::replay::Replayer;

/// The capsule as `replayer`'s device may use it: with lifted code on a GPU, where the kernel needs
/// and allows that, and with none on the CPU device.
pub fn for_device<'a>(capsule: &'a Capsule, replayer: &Replayer) -> Cow<'a, Capsule> {
    let mut capsule = Cow::Borrowed(capsule);
    if replayer.backend() == Backend::Cpu && capsule.lifted().is_some() {
        capsule.to_mut().drop_lifted();
    } else if let Ok(Some(text)) = lift(&capsule, replayer) {
        capsule.to_mut().set_lifted(text);
    }
    capsule
}

/// `None` if the kernel has code already, or there is no GPU to explain its launch on. An error is
/// worded as a note for the report.
pub fn lift(capsule: &Capsule, replayer: &Replayer) -> Result<Option<Arc<str>>> {
    let (Some(launch), Some(image)) = (capsule.case.launch(), capsule.image()) else {
        return Ok(None);
    };
    let is_needed = !launch.kernel.name.is_empty() && matches!(capsule.program(), Ok(None));
    if replayer.backend() == Backend::Cpu || !is_needed {
        return Ok(None);
    }
    let device = &capsule.case.device;
    let lift = || {
        ensure!(!capsule.case.is_nvidias(launch), Unavailable::NvidiaLibrary);
        replayer.announce("disassembling the kernel");
        let disassemble = || {
            Ok(sass::disassemble(&Image::parse(image)?, &launch.kernel.name, device.architecture)?)
        };
        // nvdisasm takes about as long as the driver does to start.
        let (has_gpu, disassembly) = thread::scope(|scope| {
            let opening = scope.spawn(|| replayer.open(device.uuid).is_ok());
            let disassembly = caught(disassemble);
            (opening.join().unwrap_or(false), disassembly)
        });
        if !has_gpu {
            return Ok(None);
        }
        caught(|| fitted(disassembly?, capsule, launch)).map(|text| Some(text.into()))
    };
    capsule
        .programs
        .get_or_lift(image, &launch.kernel.name, device.architecture, || lift().map_err(note))
}

/// Why a kernel was not lifted, for the report.
fn note(error: anyhow::Error) -> anyhow::Error {
    match error.is::<Unavailable>() {
        true => error,
        false => anyhow!("the kernel's machine code cannot be lifted: {error:#}"),
    }
}

/// The lifted kernel, with the stack and the variables that it had in the program.
fn fitted(kernel: Disassembly, capsule: &Capsule, launch: &Launch) -> Result<String> {
    let text = sass::lift_with_stack(kernel, launch.stack_limit)?;
    let program = Program::parse(&text)?;
    // A kernel may be handed the address of a variable that its own code never names.
    let variables = capsule.case.buffers.iter().filter(|buffer| buffer.is_variable_of(launch));
    let declarations = variables.filter_map(|buffer| {
        let symbol = buffer.variable().filter(|name| program.ptx().variable(name).is_none())?;
        Some(format!("\n.visible .global .align 16 .b8 {symbol}[{}];", buffer.size.max(1)))
    });
    Ok(text + &declarations.collect::<String>())
}

#[cfg(test)]
mod tests;
