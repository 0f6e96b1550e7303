//! A value or a heading, made fit for a terminal and measured.

use std::iter::repeat_n;

use unicode_width::UnicodeWidthChar;

/// The columns that a printable character takes on a terminal.
pub(super) fn char_width(c: char) -> usize {
    c.width().unwrap_or(0).min(2)
}

/// One line of a cell.
#[derive(Default)]
pub(super) struct Line {
    pub(super) text: String,
    pub(super) width: usize,
}

/// A cell has at least one line.
pub(super) struct Cell {
    pub(super) lines: Vec<Line>,
}

impl Cell {
    pub(super) fn new(text: &str) -> Self {
        Self { lines: text.split('\n').map(Line::new).collect() }
    }

    pub(super) fn width(&self) -> usize {
        self.lines.iter().map(|line| line.width).max().unwrap_or(0)
    }

    /// Whether there is a line after line `index`, which psql marks with a plus.
    pub(super) fn continues_after(&self, index: usize) -> bool {
        index + 1 < self.lines.len()
    }
}

impl Line {
    fn new(text: &str) -> Self {
        let mut line = Self { text: String::with_capacity(text.len()), width: 0 };
        for c in text.chars() {
            let replacement = match c {
                '\t' => repeat_n(' ', 8 - line.width % 8).collect(),
                '\r' => "\\r".to_owned(),
                _ if c.is_ascii_control() => format!("\\x{:02X}", u32::from(c)),
                _ if c.is_control() => format!("\\u{:04X}", u32::from(c)),
                _ => {
                    line.text.push(c);
                    line.width += char_width(c);
                    continue;
                }
            };
            line.text.push_str(&replacement);
            line.width += replacement.len();
        }
        line
    }
}
