//! Splits PTX into words, strings and punctuation, leaving out white space and comments.

/// A position in PTX text from which tokens are taken one at a time.
#[derive(Clone)]
pub struct Tokens<'a> {
    text: &'a str,
    /// Just past the last token taken.
    end: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, end: 0 }
    }

    /// The offset just past the last token taken.
    pub fn end(&self) -> usize {
        self.end
    }

    /// The offset of the next token.
    pub fn start(&self) -> usize {
        let mut rest = &self.text[self.end..];
        loop {
            rest = rest.trim_start_matches(|c: char| c <= ' ' || c == '\u{feff}');
            rest = if rest.starts_with("//") || rest.starts_with('#') {
                rest.split_once('\n').map_or("", |(_, after)| after)
            } else if let Some(comment) = rest.strip_prefix("/*") {
                comment.split_once("*/").map_or("", |(_, after)| after)
            } else {
                return self.text.len() - rest.len();
            };
        }
    }

    pub fn peek(&self) -> Option<&'a str> {
        self.clone().next()
    }

    /// Takes the next token if it is `expected`.
    pub fn eat(&mut self, expected: &str) -> bool {
        let found = self.peek() == Some(expected);
        if found {
            self.next();
        }
        found
    }

    /// Takes an integer literal.
    pub fn integer(&mut self) -> Option<u64> {
        integer(self.next()?)
    }

    /// Takes tokens up to and including `last`; false if the text ends first.
    pub fn skip_past(&mut self, last: &str) -> bool {
        self.any(|token| token == last)
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let start = self.start();
        let rest = &self.text[start..];
        let first = rest.chars().next()?;
        let length = match first {
            '"' => string_length(rest.as_bytes()),
            _ if is_word(rest) => word_length(rest.as_bytes()),
            _ => first.len_utf8(),
        };
        self.end = start + length;
        Some(&rest[..length])
    }
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.')
}

pub fn is_word(token: &str) -> bool {
    token.bytes().next().is_some_and(in_word)
}

/// Whether this can name a register, a variable, a label or a function.
pub fn is_name(token: &str) -> bool {
    is_word(token) && !token.starts_with(|c: char| c == '.' || c.is_ascii_digit())
}

fn word_length(bytes: &[u8]) -> usize {
    let is_mantissa = |digits: &[u8]| {
        !digits.is_empty() && digits.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.')
    };
    let mut length = 0;
    loop {
        length += match bytes[length..] {
            [b':', b':', ..] => 2,
            [b'e' | b'E', b'+' | b'-', ..] if is_mantissa(&bytes[..length]) => 2,
            [byte, ..] if in_word(byte) => 1,
            _ => return length,
        };
    }
}

fn string_length(bytes: &[u8]) -> usize {
    let mut length = 1;
    while let Some(&byte) = bytes.get(length) {
        length += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' || byte == b'\n' {
            break;
        }
    }
    length.min(bytes.len())
}

pub fn integer(token: &str) -> Option<u64> {
    let digits = token.strip_suffix('U').unwrap_or(token);
    match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => u64::from_str_radix(&digits[2..], 2),
        [b'0', _, ..] => u64::from_str_radix(&digits[1..], 8),
        _ => digits.parse(),
    }
    .ok()
}

/// The text of a string token, with C's escapes undone.
pub fn unquote(token: &str) -> Option<String> {
    let mut rest = token.strip_prefix('"')?.strip_suffix('"')?.as_bytes();
    let mut bytes = Vec::new();
    loop {
        rest = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [b'\\', byte @ (b'\\' | b'"'), rest @ ..] | [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return Some(String::from_utf8_lossy(&bytes).into_owned()),
        };
    }
}
