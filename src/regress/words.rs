//! Which characters are never written as they are, and paths as words of a shell command.

use std::ffi::OsStr;
use std::path::Path;

/// Whether it would drive a terminal, break a line, or reorder the text around it.
pub fn is_control(c: char) -> bool {
    let sets_direction = matches!(
        c,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{206f}'
    );
    c.is_control() || sets_direction || matches!(c, '\u{2028}' | '\u{2029}')
}

/// `path` as one argument of a command that the user may paste, and never as an option.
pub fn quoted_path(path: &Path) -> String {
    match path.as_os_str().as_encoded_bytes().starts_with(b"-") {
        true => quoted(Path::new(".").join(path).as_os_str()),
        false => quoted(path.as_os_str()),
    }
}

pub fn quoted(word: &OsStr) -> String {
    let text = word.to_str().filter(|text| !text.contains(is_control));
    match text.map(shlex::try_quote) {
        Some(Ok(quoted)) => quoted.into(),
        // What cannot be printed is spelled out, in the form that the shell reads back.
        _ => format!("$'{}'", word.as_encoded_bytes().escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_shell_reads_a_quoted_word_back_as_it_was() {
        let words: [&[u8]; 5] =
            [b"a b;c", b"it's $HOME!", b"\x1b[2Jab\n'\\", b"\xff\xfe", "x\u{202e}y".as_bytes()];
        for word in words {
            let quoted = quoted(OsStr::from_bytes(word));
            assert!(!quoted.contains(is_control), "{quoted}");
            let mut shell = std::process::Command::new("bash");
            shell.arg("-c").arg(format!("printf %s {quoted}"));
            assert_eq!(shell.output().unwrap().stdout, word, "{quoted}");
        }
        assert_eq!(quoted_path(Path::new("-o")), "./-o");
    }
}
