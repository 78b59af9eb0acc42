//! Colour, and keeping a program's text from driving the terminal.

use anstyle::{AnsiColor, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const UNSURE: Style = AnsiColor::Yellow.on_default().bold();
pub const GUTTER: Style = AnsiColor::Blue.on_default().bold();

/// `text` with each control character spelled out.
pub fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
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
}
