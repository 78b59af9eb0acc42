//! C++ names, cut down to what tells one from another.

use std::sync::LazyLock;

use regex::Regex;

/// Without namespaces. A template's arguments stay, since a framework's kernels differ in those.
pub fn unqualified(name: &str) -> String {
    static SCOPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([A-Za-z_0-9]+|\(anonymous namespace\))::").unwrap());
    SCOPE.replace_all(name, "").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespaces_go_and_template_arguments_stay() {
        let name =
            "at::native::(anonymous namespace)::each<4, at::native::Add<c10::Half>><<<1, 64>>>";
        assert_eq!(unqualified(name), "each<4, Add<Half>><<<1, 64>>>");
    }
}
