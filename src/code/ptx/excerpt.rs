//! Cuts a module down to one kernel and what that refers to.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use super::token::Tokens;
use super::{Declaration, Kind, Module, Statement, apply};

/// Stands for the name of every inlined function, which a `.loc` must give and nothing reads.
const INLINED: &str = "$L__inlined";

/// Without comments or debug sections, and with each source file's path passed through `rename`.
pub fn excerpt(module: &Module, kernel: &str, mut rename: impl FnMut(&str) -> String) -> String {
    let items = items(module);
    let text = |statement: &Statement| &module.text()[statement.span.clone()];
    let mut defining = HashMap::<&str, Vec<usize>>::new();
    for (number, item) in items.iter().enumerate() {
        names(&item[0]).into_iter().for_each(|name| defining.entry(name).or_default().push(number));
    }
    let is_section = |item: &[Statement]| text(&item[0]).starts_with(".section");
    let mut pending: Vec<_> = (0..items.len())
        .filter(|&number| names(&items[number][0]).is_empty() && !is_section(items[number]))
        .chain(defining.remove(kernel).into_iter().flatten())
        .collect();
    let mut kept = BTreeSet::new();
    while let Some(number) = pending.pop() {
        kept.insert(number);
        let words = items[number].iter().flat_map(|statement| Tokens::new(text(statement)));
        pending.extend(words.filter_map(|word| defining.remove(word)).flatten());
    }

    let statements = || kept.iter().flat_map(|&number| items[number]);
    let places = statements().filter_map(|statement| match statement.kind {
        Kind::Loc { at, inlined_at } => Some([Some(at), inlined_at]),
        _ => None,
    });
    let files: BTreeSet<_> = places.flatten().flatten().map(|[file, ..]| file).collect();
    let (mut out, mut depth) = (String::new(), 0usize);
    for statement in statements() {
        let line = match &statement.kind {
            Kind::File(number, _) if !files.contains(number) => continue,
            Kind::File(number, path) => format!(".file {number} \"{}\"", escaped(&rename(path))),
            Kind::Loc { at: [file, line, column], inlined_at: Some([a, b, c]) } => format!(
                ".loc {file} {line} {column}, function_name {INLINED}, inlined_at {a} {b} {c}"
            ),
            // `debug` promises the sections that are gone.
            _ if text(statement).starts_with(".target") => {
                let words = Tokens::new(text(statement)).skip(1);
                let targets: Vec<_> =
                    words.filter(|word| !matches!(*word, "," | "debug")).collect();
                format!(".target {}", targets.join(", "))
            }
            _ => text(statement).to_owned(),
        };
        depth = depth.saturating_sub(matches!(statement.kind, Kind::Close).into());
        let indent = if matches!(statement.kind, Kind::Label(_)) { 0 } else { depth.min(8) };
        _ = writeln!(out, "{}{line}", "\t".repeat(indent));
        depth += usize::from(matches!(statement.kind, Kind::Open));
    }
    if out.contains(INLINED) {
        _ = writeln!(out, ".section .debug_str {{\n{INLINED}:\n.b8 63, 0\n}}");
    }
    out
}

/// The whole text, with each source file's path passed through `rename`.
pub fn with_paths(module: &Module, mut rename: impl FnMut(&str) -> String) -> String {
    let edits = module.statements().iter().filter_map(|statement| {
        let Kind::File(number, path) = &statement.kind else { return None };
        Some((statement.span.clone(), format!(".file {number} \"{}\"", escaped(&rename(path)))))
    });
    apply(module.text(), edits.collect())
}

/// The statements outside any function, each with the body or the `;` that belongs to it.
pub(super) fn items(module: &Module) -> Vec<&[Statement]> {
    let mut depth = 0usize;
    let continues = |last: &Statement, next: &Statement| {
        depth += usize::from(matches!(last.kind, Kind::Open));
        depth = depth.saturating_sub(matches!(last.kind, Kind::Close).into());
        depth > 0
            || matches!(last.kind, Kind::Header(_))
            || &module.text()[next.span.clone()] == ";"
    };
    module.statements().chunk_by(continues).collect()
}

pub(super) fn names(statement: &Statement) -> Vec<&str> {
    match &statement.kind {
        Kind::Header(header) => vec![&header.name],
        Kind::Declarations(declarations) => {
            let variables = declarations.iter().filter_map(Declaration::variable);
            variables.map(|variable| variable.name.as_str()).collect()
        }
        _ => Vec::new(),
    }
}

/// The inside of a string literal, in PTX or in C, that holds exactly these bytes.
pub fn escaped(bytes: &(impl AsRef<[u8]> + ?Sized)) -> String {
    let mut text = String::new();
    for &byte in bytes.as_ref() {
        match byte {
            b' '..=b'~' if !b"\"\\?".contains(&byte) => text.push(byte.into()),
            _ => _ = write!(text, "\\{byte:03o}"),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = r#"// a secret
.version 8.0
.target sm_90, debug
.address_size 64
.func helper();
.global .u32 far = 1;
.global .u64 near = generic(far);
.global .u32 unused = 7;
.entry other() { .loc 3 1 1
    ld.global.u32 %r, [unused]; }
.func helper() { ld.global.u64 %rd, [near]; }
.entry wanted() {
    .loc 1 12 3
    .loc 2 5 1, function_name $L__s0, inlined_at 1 12 3
    { call helper, (); }
}
.file 1 "/home/a/caf\303\251.cu"
.file 2 "/home/a/b.h"
.file 3 "/home/a/other.cu"
.section .debug_str { $L__s0: .b8 95,0 }
"#;

    #[test]
    fn only_what_the_kernel_refers_to_is_left() {
        let module = Module::parse(MODULE).unwrap();
        let text = excerpt(&module, "wanted", |path| path.replace("/home/a/", ""));
        for gone in ["secret", "other", "unused", "/home", "$L__s0", ", debug"] {
            assert!(!text.contains(gone), "{gone} in\n{text}");
        }
        let cut = Module::parse(&text).unwrap();
        let variables: Vec<_> = cut.variables().iter().map(|found| &found.name).collect();
        assert_eq!(variables, ["far", "near"]);
        assert!(cut.functions().iter().all(|function| !function.body.is_empty()));
        let call = text.lines().position(|line| line.contains("call")).unwrap() as u32 + 1;
        let places: Vec<_> =
            cut.source_line(call).into_iter().map(|at| (at.file, at.line)).collect();
        assert_eq!(places, [("b.h".into(), 5), ("café.cu".into(), 12)]);
    }
}
