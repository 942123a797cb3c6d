//! Labels and numbers as text that other programs read back unchanged.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;

use super::output::write_lines;
use crate::tensor::Mode;
use crate::{Error, Result};

/// Whether a spreadsheet would run this cell, after any apostrophes that guard it.
fn is_formula(cell: &str) -> bool {
    let bare = cell.trim_start_matches('\'');
    bare.starts_with('=') || bare.starts_with(['+', '-', '@']) && bare.contains(['(', '|', '!'])
}

/// A label as a table's cell: quoted if it must be, and with an apostrophe before a formula, which
/// is how spreadsheets mark text.
pub(crate) fn cell(label: &str, separator: char) -> Cow<'_, str> {
    // In a comma-separated file, any other separator could mislead a reader.
    let separators: &[char] = if separator == ',' { &[',', ';', '|', '\t'] } else { &[separator] };
    if label.bytes().any(|byte| matches!(byte, b'"' | b'\n' | b'\r') || separators.contains(&byte.into())) {
        quoted_cell(label).into()
    } else {
        guarded(label)
    }
}

pub(super) fn quoted_cell(label: &str) -> String {
    format!("\"{}\"", guarded(label).replace('"', "\"\""))
}

fn guarded(label: &str) -> Cow<'_, str> {
    if is_formula(label) { format!("'{label}").into() } else { label.into() }
}

/// Undoes the apostrophe of [`cell`].
#[inline]
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|label| is_formula(label)).unwrap_or(cell)
}

/// Text for a message: in quotes, and cut short if it is long.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// One label per line, as it is.
pub(crate) fn write_label_file(mode: &Mode, file: &mut dyn Write) -> Result<()> {
    if let Some(label) =
        mode.labels().and_then(|labels| labels.iter().find(|label| label.contains(['\n', '\r'])))
    {
        let cause = format!("a list of labels cannot hold the line break in {}", quoted(label));
        return Err(Error::data(cause).with_hint("TSV keeps every label"));
    }
    write_lines(file, mode.len(), |row, line| writeln!(line, "{}", mode.label(row)))
}

/// A number in the fewest digits that read back as the same.
pub(crate) struct Shortest<T>(pub T);

impl<T: Copy + Into<f64> + fmt::Display + fmt::LowerExp> fmt::Display for Shortest<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value: f64 = self.0.into();
        match value.abs() {
            // Counts are whole, and whole numbers are far quicker to write.
            size if size < 1e15 && value.fract() == 0.0 => write!(f, "{}", value as i64),
            1e-4..1e15 => write!(f, "{}", self.0),
            _ => write!(f, "{:e}", self.0),
        }
    }
}
