//! Parameter names from a kernel's declaration in CUDA or Triton source.
//!
//! A wrong name misleads more than none, so any doubt leaves the signature as it was.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::mangled::{base_name, last_group, split_list};
use crate::code::ptx::Signature;
use crate::frameworks::triton;

const TYPE_WORDS: [&str; 12] = [
    "bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "const",
    "volatile", "void",
];
const ANNOTATIONS: [&str; 3] = ["__restrict__", "__restrict", "__grid_constant__"];

#[derive(PartialEq)]
struct Declared {
    name: Option<String>,
    source_type: Option<String>,
}

/// Fills in the names and types that `signature` lacks. `near_line` chooses among overloads.
pub fn name_params(signature: &mut Signature, source: &str, near_line: Option<u32>) {
    let name = base_name(&signature.name);
    let mut candidates = cuda_declarations(source, name, signature);
    candidates.extend(triton_declarations(source, name, signature));
    // A prototype that leaves its names out says nothing against the definition.
    candidates.retain(|(_, params)| params.iter().any(|param| param.name.is_some()));
    let agree = candidates.windows(2).all(|pair| pair[0].1 == pair[1].1);
    let chosen = match near_line {
        Some(near) => {
            candidates.into_iter().min_by_key(|&(line, _)| (line > near, line.abs_diff(near)))
        }
        None => candidates.pop().filter(|_| agree),
    };
    for (param, declared) in signature.params.iter_mut().zip(chosen.into_iter().flat_map(|it| it.1))
    {
        param.name = param.name.take().or(declared.name);
        param.source_type = param.source_type.take().or(declared.source_type);
    }
}

fn cuda_declarations(source: &str, name: &str, signature: &Signature) -> Vec<(u32, Vec<Declared>)> {
    static NOISE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'\\?.'|\\\r?\n"#));
    let code = blank(source, &NOISE);
    let mut found = Vec::new();
    for (start, list, after) in parameter_lists(&code, name) {
        let before = &code[..start];
        let head = &before[before.rfind([';', '{', '}']).map_or(0, |end| end + 1)..];
        // `__global__` may hide in a macro. Then the return type tells a declaration from a call,
        // and if the macro hides that too, the body does.
        let declares = head.contains("__global__")
            || head.split_whitespace().last() == Some("void")
            || after.trim_start().starts_with('{') && ends_in_macro(head);
        let params = split_list(list);
        // A pack or a conditional makes the count say nothing.
        if declares
            && params.len() == signature.params.len()
            && !list.contains("...")
            && !list.contains('#')
        {
            found.push((line_at(&code, start), params.into_iter().map(cuda_param).collect()));
        }
    }
    found
}

/// Whether the last word of `head`, attributes aside, can stand for the return type. The macro may
/// be defined in a header, so this takes any word that is not plainly another type.
fn ends_in_macro(head: &str) -> bool {
    let mut head = head.trim_end();
    while let Some((before, _)) = last_group(head, '(', ')') {
        head = before.trim_end();
        if !head.ends_with("__") {
            break;
        }
        head = head.trim_end_matches(is_word).trim_end();
    }
    let word = &head[head.trim_end_matches(is_word).len()..];
    !word.is_empty() && !TYPE_WORDS.contains(&word) && !word.ends_with("_t")
}

fn cuda_param(text: &str) -> Declared {
    let mut text = text.split('=').next().unwrap_or_default().to_owned();
    for annotation in ANNOTATIONS {
        text = text.replace(annotation, " ");
    }
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    // The name of a pointer to a function or an array stands inside the type.
    if let Some((_, inner)) = text.split_once("(*") {
        let name = inner.split(')').next().map(str::trim).filter(|it| it.chars().all(is_word));
        let name = name.filter(|name| !name.is_empty()).map(str::to_owned);
        return Declared { name, source_type: None };
    }
    let array = last_group(&text, '[', ']').map(|(before, _)| before.trim_end());
    let declarator = array.unwrap_or(&text);
    let (before, name) = declarator.split_at(declarator.trim_end_matches(is_word).len());
    let has_type = before.split_whitespace().any(|it| !matches!(it, "const" | "struct" | "enum"));
    if !has_type || name.is_empty() || before.ends_with("::") || TYPE_WORDS.contains(&name) {
        return Declared { name: None, source_type: array.is_none().then_some(text.clone()) };
    }
    let source_type = before.trim().replace(" *", "*") + if array.is_some() { "*" } else { "" };
    Declared { name: Some(name.to_owned()), source_type: Some(source_type) }
}

fn triton_declarations(
    source: &str,
    name: &str,
    signature: &Signature,
) -> Vec<(u32, Vec<Declared>)> {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"#.*|"""(?s:.*?)"""|'''(?s:.*?)'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#)
    });
    // Triton also drops each argument whose value was 1 or None. None was dropped only if the
    // parameters that cannot be its own pointers are already as many as the declared ones.
    let last = signature.params.iter().rev().take(triton::SCRATCH_POINTERS);
    let at_least = signature.params.len() - last.take_while(|param| param.size == 8).count();

    let code = blank(source, &NOISE);
    let mut found = Vec::new();
    for (start, list, _) in parameter_lists(&code, name) {
        let names: Vec<_> = (split_list(list).into_iter())
            .filter(|param| !param.split_once(':').is_some_and(|it| triton::is_compiled_in(it.1)))
            .map(|param| param.split([':', '=']).next().unwrap_or_default().trim())
            .collect();
        let is_def = code[..start].split_whitespace().next_back() == Some("def");
        if is_def && names.len() == at_least && names.iter().all(|name| name.chars().all(is_word)) {
            let declared = |name: &str| Declared { name: Some(name.to_owned()), source_type: None };
            found.push((line_at(&code, start), names.into_iter().map(declared).collect()));
        }
    }
    found
}

/// Each place where `name` is followed by parentheses, with what is inside and after them.
fn parameter_lists<'a>(
    code: &'a str,
    name: &'a str,
) -> impl Iterator<Item = (usize, &'a str, &'a str)> {
    code.match_indices(name).filter_map(move |(start, _)| {
        if name.is_empty() || code[..start].ends_with(is_word) {
            return None;
        }
        let rest = code[start + name.len()..].trim_start().strip_prefix('(')?;
        let mut depth = 1;
        let end = rest.find(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        })?;
        Some((start, &rest[..end], &rest[end + 1..]))
    })
}

/// `source` with its comments and strings turned to spaces, and its lines where they were.
fn blank(source: &str, noise: &Regex) -> String {
    let spaces = |found: &Captures| found[0].replace(|c| c != '\n', " ");
    noise.replace_all(source, spaces).into_owned()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed and valid")
}

fn line_at(code: &str, offset: usize) -> u32 {
    code[..offset].matches('\n').count() as u32 + 1
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::container::signature_from_layout;
    use crate::trace::Span;

    fn named(sizes: &[u32], source: &str, near: Option<u32>) -> Signature {
        let layout: Vec<_> = sizes.iter().map(|&size| Span { offset: 0, size }).collect();
        let mut signature = signature_from_layout("k", &layout);
        name_params(&mut signature, source, near);
        signature
    }

    fn names(sizes: &[u32], source: &str, near: Option<u32>) -> String {
        let params = named(sizes, source, near).params.into_iter();
        params.map(|it| it.name.unwrap_or("?".into())).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn reads_a_cuda_declaration_however_it_is_laid_out() {
        let source = "\u{feff}// __global__ void k(int a, int b, int c, int d, int e)\r\n\
            extern \"C\" __global__ void __launch_bounds__(128, 2)\r\n\
            k(const float *__restrict__ in, /* größe, */ Pair<int, 2> p,\r\n\
            \tunsigned int, double rows[], int n = f(1, 2)) {}\r\n\
            void host() { k(v, w, x, y, z); }";
        assert_eq!(names(&[8; 5], source, None), "in p ? rows n");
        let types =
            named(&[8; 5], source, None).params.into_iter().map(|it| it.source_type.unwrap());
        assert_eq!(
            types.collect::<Vec<_>>(),
            ["const float*", "Pair<int, 2>", "unsigned int", "double*", "int"]
        );
    }

    #[test]
    fn every_kernel_that_a_macro_declares_keeps_its_names() {
        let first = "#define KERNEL extern \"C\" __global__ void\nKERNEL first(int x) {}\n";
        for head in ["KERNEL", "KERNEL __launch_bounds__(64)", "from_header", "BOUNDED(64, 2)"] {
            let source = format!("{first}{head}\nk(float *out, int n)\n{{ }}");
            assert_eq!(names(&[8, 4], &source, None), "out n", "{head}");
        }
        let others = [
            "int host() { return k(a * b, c * d); }",
            "int k(float *host, int m) {}",
            "cudaError_t k(float *host, int m) {}",
            "Plan::Plan() : k(a * b, c * d) {}",
        ];
        for other in others {
            assert_eq!(names(&[8, 4], &format!("{first}{other}"), None), "? ?", "{other}");
        }
    }

    #[test]
    fn overloads_need_a_line_to_tell_them_apart() {
        let source = "__global__ void k(int a) {}\n\n__global__ void k(float b) {}";
        assert_eq!(names(&[4], source, None), "?");
        assert_eq!(names(&[4], source, Some(2)), "a");
        assert_eq!(names(&[4], source, Some(3)), "b");
    }

    #[test]
    fn triton_parameters_are_named_only_when_none_can_have_been_dropped() {
        let source =
            "@triton.jit\ndef k(x,  # input (fp32\n  out, n: tl.int32, B: tl.constexpr = 8,):";
        assert_eq!(names(&[8, 8, 4, 8, 8], source, None), "x out n ? ?");
        assert_eq!(names(&[8, 8, 4], source, None), "x out n");
        assert_eq!(names(&[8, 8, 8, 8], source, None), "? ? ? ?");
    }
}
