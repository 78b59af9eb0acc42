//! A kernel's code as lines to be shown.

use super::container::demangle;
use super::offsets::MachineInstruction;
use super::ptx::{Function, Operand};
use super::{CodeLoc, Program};

/// How the lines begin that say nothing of what the kernel does.
const HIDDEN: [&str; 4] = [".loc ", ".reg ", "//", ".pragma "];

pub struct ListedLine {
    pub at: CodeLoc,
    /// With single spaces.
    pub text: String,
}

impl Program {
    /// The body of `kernel`, and of each other function that holds one of the `visited` locations.
    /// `param_name` names a parameter by its number, in place of the compiler's `kernel_param_3`.
    /// Of lifted code it gives the machine instructions.
    pub fn listing(
        &self,
        kernel: &str,
        visited: &[CodeLoc],
        param_name: impl Fn(usize) -> Option<String>,
    ) -> Vec<ListedLine> {
        if let Some(map) = &self.offsets {
            let shown = map.instructions().filter(|it| it.text != "NOP");
            let line = |it: &MachineInstruction| ListedLine {
                at: CodeLoc::SassOffset(it.offset),
                text: it.text.clone(),
            };
            return shown.map(line).collect();
        }
        let module = self.ptx();
        let (lines, mut listed) = (Vec::from_iter(module.text().lines()), Vec::new());
        for function in module.functions() {
            let body = module.body(function);
            let Some((first, last)) = body.first().zip(body.last()) else { continue };
            let (name, extent) =
                (&function.header.name, self.location(first)..=self.location(last));
            if name != kernel && !visited.iter().any(|at| extent.contains(at)) {
                continue;
            }
            for number in first.line..=last.line {
                let line = lines.get(number as usize - 1).unwrap_or(&"");
                let mut text = line.split_whitespace().collect::<Vec<_>>().join(" ");
                if text.is_empty() || HIDDEN.iter().any(|start| text.starts_with(start)) {
                    continue;
                }
                let at = CodeLoc::PtxLine(number);
                if number == first.line && text == "{" {
                    text = format!("{} {{", demangle(name));
                } else if name == kernel
                    && let Some((index, generated)) = self.unnamed_param(function, at)
                    && let Some(name) = param_name(index)
                {
                    text = text.replacen(generated, &name, 1);
                }
                listed.push(ListedLine { at, text });
            }
        }
        listed
    }

    /// The parameter that is an operand at this location, if the compiler named it after its kernel:
    /// its number and that name.
    fn unnamed_param(&self, kernel: &Function, at: CodeLoc) -> Option<(usize, &str)> {
        let mut operands = self.instructions_at(at).flat_map(|instruction| instruction.operands);
        operands.find_map(|operand| {
            let (Operand::Name(name, _) | Operand::Address { base: Some(name), .. }) = operand
            else {
                return None;
            };
            let number = name.strip_prefix(&kernel.header.name)?.strip_prefix("_param_")?;
            Some((number.parse().ok()?, name))
        })
    }
}
