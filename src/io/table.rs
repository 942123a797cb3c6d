//! Labelled tables: one column per mode, and perhaps a column of values.

use std::borrow::Cow;

use memchr::memchr_iter;

use super::ReadOptions;
use super::collect::Collector;
use super::columns::Columns;
use super::dialect::{Dialect, Record, SPACES, usual_width};
use super::header::is_header;
use super::number::{Numbers, loosely};
use super::sample::Row;
use super::source::Text;
use crate::{Error, Hint, Message, Result, Setting, message};

pub(super) fn read(text: Text, options: &ReadOptions, collector: &mut Collector) -> Result<Message> {
    let dialect = Dialect::detect(text.head()?, text.newline, options.separator)?;
    read_as(dialect, text, options, collector)
}

pub(super) fn read_as(
    dialect: Dialect,
    mut text: Text,
    options: &ReadOptions,
    collector: &mut Collector,
) -> Result<Message> {
    let top = Top::read(dialect, &text, |_| options.header)?;
    let rows: Vec<Row> = top.sample.iter().map(|record| &record.cells[..]).collect();
    let style = Numbers { decimal: options.decimal, points_may_group: dialect.separator == b';' };
    let columns = Columns::choose(
        top.header.as_deref(),
        &rows,
        top.width,
        options,
        style,
        dialect.counted.then_some(0),
    )?;

    let titles = match top.titles {
        0 => String::new(),
        1 => ", a title line".into(),
        lines => format!(", {lines} title lines"),
    };
    let header = if top.header.is_some() { "a" } else { "no" };
    let how = message![format!("{}{titles}, {header} header; ", dialect.describe()), columns.describe()];
    let (body, start) = (top.body(dialect, Some(columns.needed())), top.start);
    text.skip(start)?;
    collector.take_turns(&mut text);
    collector.collect_labels(columns, |columns, workers| {
        text.for_each_chunk(
            workers,
            |bytes| dialect.cut(bytes),
            |worker, chunk, first_line| {
                body.for_each_row(chunk, first_line, |cells, start| {
                    worker.push(columns, cells, || body.line_at(chunk, first_line, start))
                })
            },
        )
    })?;
    Ok(how)
}

/// What it takes to read the rows below the top.
pub(super) struct Body {
    pub dialect: Dialect,
    pub width: usize,
    /// The cells that a row must have.
    pub needed: usize,
    pub header: Option<Vec<String>>,
}

impl Body {
    pub fn line_at(&self, chunk: &str, first_line: u64, at: usize) -> u64 {
        first_line + memchr_iter(self.dialect.newline, &chunk.as_bytes()[..at]).count() as u64
    }

    /// Calls `visit` with the cells of each row of data, and where in the chunk it starts.
    #[inline]
    pub fn for_each_row<'a>(
        &self,
        chunk: &'a str,
        first_line: u64,
        mut visit: impl FnMut(&[Cow<'a, str>], usize) -> Result<()>,
    ) -> Result<()> {
        // Files joined by `cat` repeat their header.
        let is_header = |cells: Row| {
            self.header.as_ref().is_some_and(|header| cells[0] == header[0] && cells.iter().eq(header))
        };
        let (mut at, mut cells) = (0, Vec::new());
        while at < chunk.len() {
            let start = at;
            let on_line = |error: Error| error.on_line(self.line_at(chunk, first_line, start));
            at = self.dialect.split(chunk, at, &mut cells).map_err(on_line)?;
            let used = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
            let fits = cells.len() >= self.needed && used <= self.width;
            if used == 0 || cells[0].starts_with('#') && (!fits || used == 1) || is_header(&cells) {
                continue;
            } else if !fits {
                return Err(on_line(wrong_width(cells.len(), self.needed, self.dialect)));
            }
            visit(&cells, start)?;
        }
        Ok(())
    }
}

fn wrong_width(found: usize, expected: usize, dialect: Dialect) -> Error {
    let cells = if found == 1 { "is 1 cell".into() } else { format!("are {found} cells") };
    let error = Error::data(format!("there {cells}, but the table has {expected} columns"));
    let clause = format!("the table was read as {}; if it is not", dialect.describe());
    error.with_hint(Hint::pass(Setting::Separator).when(clause))
}

/// What stands above the data.
pub(super) struct Top<'a> {
    width: usize,
    titles: usize,
    header: Option<Vec<Cow<'a, str>>>,
    /// Where the data start, and their first rows.
    pub start: usize,
    sample: Vec<Record<'a>>,
}

impl<'a> Top<'a> {
    /// Without `needed`, a row must have all its cells.
    pub fn body(&self, dialect: Dialect, needed: Option<usize>) -> Body {
        let header = self.header.as_ref().map(|header| header.iter().map(|name| name.to_string()).collect());
        Body { dialect, width: self.width, needed: needed.unwrap_or(self.width), header }
    }

    /// `has_header` gets the first full row, and may settle what would otherwise be guessed.
    pub fn read(
        dialect: Dialect,
        text: &'a Text,
        has_header: impl Fn(&[&str]) -> Option<bool>,
    ) -> Result<Self> {
        let head = text.head()?;
        let line_at =
            |at: usize| text.line() + memchr_iter(dialect.newline, &head.as_bytes()[..at]).count() as u64;
        let records = dialect.sample(head);
        // Between spaces, a comment may well have as many words as the table has columns.
        let comments =
            records.iter().take_while(|record| dialect.separator == SPACES && record.cells[0] == "#").count();
        let records = &records[comments..];
        let Some(width) = usual_width(records) else {
            let cause = if records.is_empty() {
                "there are no entries: every row is blank"
            } else {
                "the rows have one column, but a tensor needs at least 2 modes"
            };
            return Err(Error::data(cause).with_hint(
                Hint::pass(Setting::Separator).when("if the cells are separated by something unusual"),
            ));
        };
        let filled = |record: &Record| record.cells.iter().filter(|cell| !cell.is_empty()).count();
        let fullest =
            records.iter().filter(|record| record.cells.len() == width).map(filled).max().unwrap_or(0);
        // A header may leave one column unnamed; a spreadsheet pads a title with empty cells.
        let is_row = |record: &Record| {
            record.cells.len() == width && filled(record) > 1 && filled(record) + 1 >= fullest
        };
        let first = records.iter().position(is_row).unwrap_or(0);
        let rows: Vec<Row> = records[first..]
            .iter()
            .filter(|record| record.cells.len() == width)
            .map(|record| &record.cells[..])
            .collect();
        let named = |record: &Record<'a>, unnamed: usize| {
            let mut names = vec![Cow::Borrowed(""); unnamed];
            names.extend(record.cells.iter().cloned());
            names[unnamed] = names[unnamed].trim_start_matches(['#', ' ']).to_owned().into();
            Some(names)
        };

        let top = |titles, header, data: usize| {
            let sample =
                records[data..].iter().filter(|record| record.cells.len() == width).cloned().collect();
            Ok(Self {
                width,
                titles,
                header,
                start: records.get(data).map_or(head.len(), |record| record.start),
                sample,
            })
        };

        let has_header = has_header(&records[first].cells.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        let guess = || {
            is_header(&records[first].cells, &rows[1..])
                .map_err(|error| error.on_line(line_at(records[first].start)))
        };
        let has_row_names = is_above_row_names(records, first, &rows);
        if has_header.map_or_else(guess, Ok)? && !has_row_names {
            return top(first, named(&records[first], 0), first + 1);
        }
        if has_row_names && has_header != Some(false) {
            return top(first - 1, named(&records[first - 1], 1), first);
        }
        // Without a header, a line of several cells is more likely a damaged row than a title.
        let titles = records[..first]
            .iter()
            .take_while(|record| filled(record) == 1 || record.cells[0].starts_with('#'))
            .count();
        top(titles, None, titles)
    }
}

/// Whether the rows count up from 1 under a header that is a cell short, as R writes them.
fn is_above_row_names(records: &[Record], first: usize, rows: &[Row]) -> bool {
    let is_short_header = |above: &Record| {
        above.cells.len() + 1 == rows[0].len() && above.cells.iter().all(|cell| loosely(cell).is_none())
    };
    first > 0
        && is_short_header(&records[first - 1])
        && rows.iter().zip(1..).all(|(row, number)| loosely(&row[0]) == Some(number.into()))
}
