//! What a C++ symbol says: the kernel's name, and the types of its parameters.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::code::ptx::{Param, Signature};
use crate::trace::Span;

/// Templates such as CUTLASS's nest deeper than the demangler allows by default.
const MAX_DEPTH: u32 = 192;

/// The name with its namespaces and template arguments. A symbol that is not C++ stays as it is.
pub fn demangle(symbol: &str) -> String {
    let short = demangle_with(symbol, DemangleOptions::new().no_params());
    short.unwrap_or_else(|| symbol.to_owned())
}

/// The signature of a kernel of which only the driver's or the cubin's layout is known.
pub fn signature_from_layout(symbol: &str, layout: &[Span]) -> Signature {
    let param = |span: &Span| Param { offset: span.offset, size: span.size, ..Param::default() };
    let params = layout.iter().map(param).collect();
    described(Signature { symbol: symbol.to_owned(), name: String::new(), params })
}

/// `signature` with all that its symbol adds.
pub fn described(mut signature: Signature) -> Signature {
    signature.name = demangle(&signature.symbol);
    let full = demangle_with(&signature.symbol, DemangleOptions::new()).unwrap_or_default();
    let types = last_group(&full, '(', ')').map(|(_, list)| split_list(list)).unwrap_or_default();
    if types.len() == signature.params.len() {
        for (param, source_type) in signature.params.iter_mut().zip(types) {
            param.source_type = Some(source_type.to_owned());
        }
    }
    signature
}

fn demangle_with(symbol: &str, options: DemangleOptions) -> Option<String> {
    // Without this test a kernel named `f` would demangle to the type `float`.
    if !symbol.starts_with("_Z") {
        return None;
    }
    let limits = ParseOptions::default().recursion_limit(MAX_DEPTH);
    let parsed = Symbol::new_with_options(symbol, &limits).ok()?;
    let mut text = Bounded(String::new());
    parsed
        .structured_demangle(&mut text, &options.no_return_type().recursion_limit(MAX_DEPTH))
        .ok()?;
    Some(text.0)
}

/// Back-references let a short symbol stand for a name of any length.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 18 { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// `scale` for `ns::scale<float>`.
pub fn base_name(name: &str) -> &str {
    let plain = last_group(name, '<', '>').map_or(name, |(before, _)| before);
    plain.rsplit("::").next().unwrap_or(plain)
}

/// If `text` ends with a bracketed group: what stands before it, and what stands inside.
pub fn last_group(text: &str, open: char, close: char) -> Option<(&str, &str)> {
    let body = text.strip_suffix(close)?;
    let mut depth = 1;
    let start = body.rfind(|c| {
        depth += i32::from(c == close) - i32::from(c == open);
        depth == 0
    })?;
    Some((&body[..start], &body[start + 1..]))
}

/// The items of a parameter list, split at the commas that no bracket encloses.
pub fn split_list(list: &str) -> Vec<&str> {
    let mut open = Vec::new();
    let is_separator = |c| {
        match c {
            '(' | '[' | '{' => open.push(c),
            // Inside other brackets no comma separates, and `<` may be a comparison.
            '<' if open.last().is_none_or(|&last| last == '<') => open.push(c),
            '>' if open.last() == Some(&'<') => drop(open.pop()),
            ')' | ']' | '}' => drop(open.pop()),
            _ => {}
        }
        c == ',' && open.is_empty()
    };
    list.split(is_separator).map(str::trim).filter(|item| !item.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn types(symbol: &str, count: usize) -> Vec<Option<String>> {
        let layout = vec![Span { offset: 0, size: 8 }; count];
        signature_from_layout(symbol, &layout).params.into_iter().map(|it| it.source_type).collect()
    }

    #[test]
    fn names_keep_their_templates_and_lose_their_parameters() {
        assert_eq!(demangle("_ZN2ns5scaleIfLi3EEEvcPT_PKS1_1P"), "ns::scale<float, 3>");
        assert_eq!(base_name("ns::scale<a::b<float>, 3>"), "scale");
        assert_eq!(demangle("f"), "f");
    }

    #[test]
    fn types_have_their_template_parameters_resolved() {
        let expected = ["char", "float*", "float const*", "P"].map(|it| Some(it.to_owned()));
        assert_eq!(types("_ZN2ns5scaleIfLi3EEEvcPT_PKS1_1P", 4), expected);
        let expected = ["Pair<int, float>", "int (*)(int, int)"].map(|it| Some(it.to_owned()));
        assert_eq!(types("_Z1k4PairIifEPFiiiE", 2), expected);
    }

    #[test]
    fn types_that_do_not_match_the_layout_are_left_out() {
        assert_eq!(types("_Z1kii", 3), [None, None, None]);
    }
}
