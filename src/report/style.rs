//! Colour, and keeping a program's text from driving the terminal.

use anstyle::{AnsiColor, Style};

use crate::regress::is_control;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const UNSURE: Style = AnsiColor::Yellow.on_default().bold();
pub const GUTTER: Style = AnsiColor::Blue.on_default().bold();

/// `text` with each control and direction character spelled out.
pub fn printable(text: &str) -> String {
    let escape = |c: char| if is_control(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// As `printable`, but it keeps its lines.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(|line| printable(&line.replace('\t', " "))).collect::<Vec<_>>().join("\n")
}

/// JSON with the same value, and with escapes for the characters that JSON lets stand as they are.
pub fn printable_json(json: &str) -> String {
    let escape = |c: char| match c != '\n' && is_control(c) {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.into(),
    };
    json.chars().map(escape).collect()
}

/// Text in which the only escape sequences are its own styles.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, parts: &[(Style, &str)]) {
        for (style, text) in parts {
            self.0 += &format!("{style}{}{style:#}", printable(text));
        }
        self.0.truncate(self.0.trim_end_matches(' ').len());
        self.0.push('\n');
    }

    /// An indented line that opens with a label. Further lines of `text` line up under the first.
    pub fn labelled(&mut self, style: Style, label: &str, text: &str) {
        let (mut lines, indent) = (text.lines(), " ".repeat(label.len() + 4));
        self.line(&[
            (PLAIN, "  "),
            (style, label),
            (PLAIN, ": "),
            (PLAIN, lines.next().unwrap_or_default()),
        ]);
        lines.for_each(|line| self.line(&[(PLAIN, &indent), (PLAIN, line)]));
    }

    /// One empty line, however often it is asked for.
    pub fn gap(&mut self) {
        if !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub fn finish(self) -> String {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_clear_the_screen() {
        let mut page = Page::default();
        page.line(&[(PLAIN, "größe\x1b[2J\u{9b}")]);
        assert_eq!(page.finish(), "größe\\u{1b}[2J\\u{9b}\n");
    }

    #[test]
    fn a_name_cannot_turn_the_line_around() {
        assert_eq!(printable("a\u{202e}b\u{2066}\u{2028}שלום"), r"a\u{202e}b\u{2066}\u{2028}שלום");
    }

    #[test]
    fn json_keeps_its_value() {
        let value = serde_json::json!({"name": "\\\u{202e}\u{9b}\u{7f}\n\x1bé"});
        let text = printable_json(&format!("{value:#}"));
        assert!(!text.replace('\n', "").contains(is_control), "{text}");
        assert_eq!(text.parse::<serde_json::Value>().unwrap(), value);
    }
}
