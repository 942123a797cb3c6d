//! How a table's text falls into cells, and how to tell that from its first lines.
//!
//! This is not left to a CSV library because corpus tables hold quotes as words, and because
//! cells may be separated by runs of spaces or follow the count of `uniq -c`.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memrchr};

use super::{ReadOptions, Separator, number};
use crate::{Error, Result};

/// Stands for any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';
const SAMPLE_ROWS: usize = ReadOptions::SAMPLE_ROWS;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub separator: u8,
    pub newline: u8,
    /// Whether a quote at the start of a cell always opens a quoted cell, as in CSV.
    pub quotes: bool,
    /// Whether each line starts with a count and a space, whatever the separator.
    pub counted: bool,
}

/// One row of the sample.
#[derive(Clone)]
pub(super) struct Record<'a> {
    pub cells: Vec<Cow<'a, str>>,
    /// Where it starts in the sample.
    pub start: usize,
}

impl Dialect {
    pub fn detect(head: &str, newline: u8, separator: Option<Separator>) -> Result<Self> {
        let with = |separator| {
            Self { separator, newline, quotes: matches!(separator, b',' | b';'), counted: false }.settle(head)
        };
        if let Some(separator) = separator {
            return Ok(with(separator.byte()?).0);
        }
        let is_outside_quotes =
            |separator: u8| head.split('"').step_by(2).any(|text| text.as_bytes().contains(&separator));
        let fitting = |separator| {
            is_outside_quotes(separator)
                .then(|| with(separator))
                .filter(|(_, evenness)| evenness.fraction >= 0.5)
        };
        // Of equals the last wins: a semicolon, beside which commas are decimal marks.
        let punctuation = || {
            [b'|', b',', b';']
                .into_iter()
                .filter_map(fitting)
                .max_by(|a, b| a.1.fraction.total_cmp(&b.1.fraction).then(a.1.rows.cmp(&b.1.rows)))
        };
        let found = fitting(b'\t').or_else(punctuation).map(|(dialect, _)| dialect);
        Ok(found.filter(|dialect| !dialect.splits_decimals(head)).unwrap_or_else(|| with(SPACES).0))
    }

    /// Whether the only commas are those of `a b 1,5`.
    fn splits_decimals(self, head: &str) -> bool {
        let ends_in_number = |line: &str| {
            let cells: Vec<&str> = line.split_whitespace().collect();
            cells.len() >= 3
                && cells.split_last().is_some_and(|(last, rest)| {
                    number::loosely(last).is_some() && !rest.concat().contains(',')
                })
        };
        let mut lines = head.split(self.newline as char).filter(|line| line.contains(',')).take(SAMPLE_ROWS);
        self.separator == b',' && lines.all(ends_in_number)
    }

    /// Settles counts and quotes for this separator, and says how even that makes the rows.
    fn settle(mut self, head: &str) -> (Self, Evenness) {
        let lines =
            || head.split(self.newline as char).filter(|line| !line.trim().is_empty()).take(SAMPLE_ROWS);
        // `uniq -c` pads its counts to the right of a column four or seven wide.
        let count_width = |line: &str| leading_count(line.as_bytes()).map(|(_, end)| end);
        let is_counted = |line: &str| {
            count_width(line).is_some_and(|end| end == 7 || end == 4 || end > 4 && !line.starts_with(' '))
        };
        self.counted = lines().all(is_counted) && lines().any(|line| line.starts_with(' '));
        let (records, quoted) = (self.sample(head), Self { quotes: true, ..self });
        let even = evenness(&records);
        if self.quotes || !head.contains('"') {
            return (self, even);
        }
        // Here a quote is a character like any other, unless the file shows otherwise.
        let is_wrapped = |cell: &str| cell.len() >= 2 && cell.starts_with('"') && cell.ends_with('"');
        let words = || {
            records
                .iter()
                .rev()
                .take((records.len() / 2).max(1))
                .flat_map(|record| &record.cells)
                .filter(|cell| !cell.is_empty())
        };
        let all_quoted = words().any(|cell| is_wrapped(cell))
            && words().all(|cell| is_wrapped(cell) || number::loosely(cell).is_some());
        let quoted_even = evenness(&quoted.sample(head));
        if quoted_even > even || quoted_even == even && all_quoted {
            (quoted, quoted_even)
        } else {
            (self, even)
        }
    }

    /// The first rows that are not blank. One that does not parse has a single cell.
    pub fn sample(self, head: &str) -> Vec<Record<'_>> {
        let (mut records, mut start) = (Vec::new(), 0);
        while start < head.len() && records.len() < SAMPLE_ROWS {
            let mut cells = Vec::new();
            let next = self.split(head, start, &mut cells).unwrap_or_else(|_| {
                cells = vec!["\"".into()];
                memchr(self.newline, &head.as_bytes()[start..]).map_or(head.len(), |len| start + len + 1)
            });
            if cells.iter().any(|cell| !cell.is_empty()) {
                records.push(Record { cells, start });
            }
            start = next;
        }
        records
    }

    #[inline]
    fn is_separator(self, byte: u8) -> bool {
        byte == self.separator || self.separator == SPACES && byte == b'\t'
    }

    /// Puts the trimmed cells of the record at `at` into `cells`, and gives where the next starts.
    #[inline]
    pub fn split<'a>(self, text: &'a str, mut at: usize, cells: &mut Vec<Cow<'a, str>>) -> Result<usize> {
        let bytes = text.as_bytes();
        cells.clear();
        if self.counted
            && let Some((start, end)) = leading_count(&bytes[at..])
        {
            cells.push(text[at + start..at + end].into());
            at += end + 1;
        }
        loop {
            while bytes.get(at).is_some_and(|&byte| byte == b' ' || byte == b'\t' && self.separator != b'\t')
            {
                at += 1;
            }
            let start = at;
            if self.quotes && bytes.get(at) == Some(&b'"') {
                at = closing_quote(bytes, at + 1)
                    .ok_or_else(|| Error::data("a quote opens here and never closes"))?
                    + 1;
            }
            let quoted_end = at;
            at += bytes[at..]
                .iter()
                .position(|&byte| byte == self.newline || self.is_separator(byte))
                .unwrap_or(bytes.len() - at);
            let cell = trimmed(&text[start..at]);
            let is_last = bytes.get(at).is_none_or(|&byte| byte == self.newline);
            if cell.starts_with('"') {
                cells.push(self.unquoted(cell, quoted_end - start)?);
            } else if !(cell.is_empty() && self.separator == SPACES) {
                cells.push(cell.into());
            }
            at += 1;
            if is_last {
                return Ok(at.min(bytes.len()));
            }
        }
    }

    /// `quoted_len` is how much of the cell lay between quotes that count.
    fn unquoted(self, cell: &str, quoted_len: usize) -> Result<Cow<'_, str>> {
        // Doubled quotes inside show a writer that quotes, even where the rest of the file does not.
        let is_quoted = match quoted_len {
            0 => {
                closing_quote(cell.as_bytes(), 1) == Some(cell.len() - 1)
                    && cell[1..cell.len() - 1].contains('"')
            }
            len if len == cell.len() => true,
            _ => {
                return Err(Error::data("there is text after a closing quote")
                    .with_hint("double each quote within a quoted cell"));
            }
        };
        if !is_quoted {
            return Ok(cell.into());
        }
        let inner = trimmed(&cell[1..cell.len() - 1]);
        if inner.contains(['"', '\r']) {
            Ok(inner.replace("\"\"", "\"").replace("\r\n", "\n").into())
        } else {
            Ok(inner.into())
        }
    }

    /// The end of the last whole record.
    pub fn cut(self, bytes: &[u8]) -> Option<usize> {
        let (mut end, mut outside) = (None, 0);
        let last_line_end =
            |from: usize, to: usize| memrchr(self.newline, &bytes[from..to]).map(|at| from + at + 1);
        if !self.quotes {
            return last_line_end(0, bytes.len());
        }
        for quote in memchr_iter(b'"', bytes) {
            let before = bytes[..quote]
                .iter()
                .rev()
                .find(|&&byte| self.is_separator(byte) || !matches!(byte, b' ' | b'\t'));
            if quote >= outside && before.is_none_or(|&byte| byte == self.newline || self.is_separator(byte))
            {
                end = last_line_end(outside, quote).or(end);
                let Some(closing) = closing_quote(bytes, quote + 1) else { return end };
                outside = closing + 1;
            }
        }
        last_line_end(outside, bytes.len()).or(end)
    }

    pub fn describe(self) -> String {
        let separator = match self.separator {
            b'\t' => "tab".into(),
            SPACES => "space".into(),
            b',' => "comma".into(),
            b';' => "semicolon".into(),
            other => format!("{:?}", other as char),
        };
        format!("{separator}-separated{}", if self.counted { " after the counts of uniq -c" } else { "" })
    }
}

#[inline]
fn trimmed(cell: &str) -> &str {
    match cell.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => cell,
        // Files joined by `cat` have byte order marks in the middle.
        _ => cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'),
    }
}

fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += bytes.get(at..)?.iter().position(|&byte| byte == b'"')?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// Where the digits start and end, in a line like `    12 word`.
fn leading_count(line: &[u8]) -> Option<(usize, usize)> {
    let start = line.iter().position(|&byte| byte != b' ')?;
    let end = start + line[start..].iter().position(|byte| !byte.is_ascii_digit())?;
    (end > start && line[end] == b' ' && line.get(end + 1).is_some_and(|next| !b" \t,;|".contains(next)))
        .then_some((start, end))
}

/// The most common number of cells past 1; of equals, the one that comes first.
pub(super) fn usual_width(records: &[Record]) -> Option<usize> {
    let mut counts = std::collections::BTreeMap::new();
    for (at, record) in records
        .iter()
        .enumerate()
        .filter(|(_, record)| record.cells.len() > 1 && !record.cells[0].starts_with("# "))
    {
        counts.entry(record.cells.len()).or_insert((0, std::cmp::Reverse(at))).0 += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(width, _)| width)
}

/// How well a dialect fits a sample.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Evenness {
    /// The fraction of rows that have the usual width. A few lines of title and any comments do not count.
    fraction: f64,
    rows: usize,
}

fn evenness(records: &[Record]) -> Evenness {
    let Some(width) = usual_width(records) else { return Evenness::default() };
    let titles = records.iter().take(10).take_while(|record| record.cells.len() != width).count();
    let rows = records.iter().filter(|record| record.cells.len() == width).count();
    let is_misfit = |record: &&Record| record.cells.len() != width && !record.cells[0].starts_with('#');
    let misfits = records[titles..].iter().filter(is_misfit).count();
    Evenness {
        fraction: if rows == 1 && titles > 0 { 0.0 } else { rows as f64 / (rows + misfits) as f64 },
        rows,
    }
}
