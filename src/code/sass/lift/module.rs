//! Puts the lifted statements into a module, with their declarations and source lines.

use super::body::{TEMPORARIES, tidy};
use super::emitter::{Emitter, Width};
use crate::code::sass::disassembly::Disassembly;

/// PTX wants a name for each inlined function, which the machine code's line table may not have.
const NO_NAME: &str = "$L_inlined";

#[derive(Default)]
pub struct SourceMap {
    files: Vec<String>,
    has_inlining: bool,
}

impl SourceMap {
    /// The `.loc` directives that go before an instruction, outermost first.
    pub fn directives(&mut self, kernel: &Disassembly, offset: u32) -> Vec<String> {
        let mut outer = None;
        let mut directives = Vec::new();
        for (file, line) in kernel.lines.get(&offset).into_iter().flatten().rev() {
            let position = format!("{} {line} 0", self.number(file));
            directives.push(match outer.replace(position.clone()) {
                Some(at) => {
                    format!("    .loc {position}, function_name {NO_NAME}, inlined_at {at}")
                }
                None => format!("    .loc {position}"),
            });
        }
        self.has_inlining |= directives.len() > 1;
        directives
    }

    fn number(&mut self, file: &str) -> usize {
        1 + self.files.iter().position(|known| known == file).unwrap_or_else(|| {
            self.files.push(file.to_owned());
            self.files.len() - 1
        })
    }
}

pub fn text(e: Emitter, sources: &SourceMap) -> String {
    let Disassembly { symbol, architecture, .. } = e.kernel;
    let parameter_size =
        e.frame.parameters.last().map_or(0, |last| last.end() - e.kernel.parameter_base);
    let mut lines = vec![
        format!("// Lifted by cufault from sm_{architecture} machine code."),
        format!(".version {}", version(*architecture, parameter_size)),
        format!(".target sm_{architecture}"),
        ".address_size 64\n".to_owned(),
    ];
    lines.extend(e.module_declarations.iter().map(|declaration| format!("{declaration};")));
    let parameters =
        e.frame.parameters.iter().map(|found| format!("\n    {}", found.declaration()));
    let parameters = parameters.collect::<Vec<_>>().join(",");
    lines.push(format!("\n.visible .entry {symbol}({parameters}\n)\n{{"));
    lines.push("    .reg .b32 %r<256>, %ur<256>;\n    .reg .pred %p<7>, %up<7>;".to_owned());
    for ((width, prefix), count) in Width::ALL.iter().zip(TEMPORARIES).zip(e.temporaries) {
        lines.extend((count > 0).then(|| format!("    .reg .{} {prefix}<{count}>;", width.name())));
    }
    lines.extend(e.declarations.iter().map(|declaration| format!("    {declaration};")));
    lines.extend(tidy(e.lines).iter().map(ToString::to_string));
    lines.push("}".to_owned());
    for (number, file) in sources.files.iter().enumerate() {
        let is_unfit = |found: char| !matches!(found, ' '..='~') || found == '"';
        let file = file.replace('\\', "/").replace(is_unfit, "?");
        lines.push(format!(".file {} \"{file}\"", number + 1));
    }
    if sources.has_inlining {
        lines.push(format!(".section .debug_str\n{{\n{NO_NAME}:\n.b8 0\n}}"));
    }
    lines.join("\n") + "\n"
}

/// The oldest PTX that has the architecture and room for the parameters, since a driver refuses any
/// that is newer than itself.
fn version(architecture: u32, parameter_size: u32) -> &'static str {
    match architecture {
        88 | 110 => "9.0",
        ..=90 if parameter_size > 4096 => "8.1",
        ..=90 => "8.0",
        100 | 101 | 120 => "8.7",
        _ => "8.8",
    }
}
