//! A table's rows as they stand, for files that are lists and not tensors.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::ReadOptions;
use super::dialect::Dialect;
use super::number::Numbers;
use super::source::{Source, Text, display_name};
use super::table::{Body, Top};
use crate::tensor::composed;
use crate::{Error, Result};

pub(crate) struct Rows {
    path: PathBuf,
    text: Text,
    body: Body,
    numbers: Numbers,
}

impl Rows {
    /// `is_header` may know, from the first full row, what would otherwise be guessed.
    pub fn open(
        path: &Path,
        options: &ReadOptions,
        is_header: impl Fn(&[&str]) -> Option<bool>,
    ) -> Result<Self> {
        let open = || {
            let mut text = Text::new(Source::open(path)?, options.encoding.as_deref())?;
            let dialect = Dialect::detect(text.head()?, text.newline, options.separator)?;
            let top = Top::read(dialect, &text, |cells| options.header.or_else(|| is_header(cells)))?;
            let (body, start) = (top.body(dialect, None), top.start);
            text.skip(start)?;
            let numbers = Numbers { decimal: options.decimal, points_may_group: false };
            Ok(Self { path: display_name(path).to_owned(), text, body, numbers })
        };
        open().map_err(|error: Error| error.in_file(display_name(path)))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn width(&self) -> usize {
        self.body.width
    }

    /// Each column's name, which is empty without a header.
    pub fn names(&self) -> Vec<&str> {
        (0..self.width())
            .map(|column| {
                self.body.header.as_ref().and_then(|names| names.get(column)).map_or("", String::as_str)
            })
            .collect()
    }

    /// Calls `visit` with the cells of some rows at a time, and with those rows' lines.
    pub fn for_each_batch(
        mut self,
        mut visit: impl FnMut(&[Cow<str>], &mut dyn Iterator<Item = u64>) -> Result<()>,
    ) -> Result<()> {
        let (body, mut buffer) = (&self.body, Vec::new());
        let in_file = |error: Error| error.in_file(&self.path);
        while let Some((chunk, first_line)) =
            self.text.next_text(&mut buffer, |bytes| body.dialect.cut(bytes)).map_err(in_file)?
        {
            let (mut cells, mut starts) = (Vec::new(), Vec::new());
            body.for_each_row(chunk, first_line, |row, start| {
                cells.extend_from_slice(&row[..body.width]);
                starts.push(start);
                Ok(())
            })
            .map_err(in_file)?;
            let mut lines = starts.into_iter().scan((0, first_line), |(at, line), start| {
                (*at, *line) = (start, body.line_at(&chunk[*at..], *line, start - *at));
                Some(*line)
            });
            visit(&cells, &mut lines)?;
        }
        Ok(())
    }
}

/// A small table, whole.
pub(crate) struct Sheet {
    pub path: PathBuf,
    /// Empty where a column has none.
    pub names: Vec<String>,
    pub rows: Vec<Vec<String>>,
    lines: Vec<u64>,
    numbers: Numbers,
}

impl Sheet {
    pub fn read(
        path: &Path,
        options: &ReadOptions,
        is_header: impl Fn(&[&str]) -> Option<bool>,
    ) -> Result<Self> {
        let table = Rows::open(path, options, is_header)?;
        let names = table.names().iter().map(|name| name.to_string()).collect();
        let mut sheet = Self {
            path: table.path.clone(),
            names,
            rows: Vec::new(),
            lines: Vec::new(),
            numbers: table.numbers,
        };
        table.for_each_batch(|cells, lines| {
            let owned = |row: &[Cow<str>]| row.iter().map(|cell| composed(cell).into_owned()).collect();
            sheet.rows.extend(cells.chunks_exact(sheet.names.len()).map(owned));
            sheet.lines.extend(lines);
            Ok(())
        })?;
        Ok(sheet)
    }

    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row[column].as_str())
    }

    /// Whether most of a column's cells are numbers.
    pub fn is_numeric(&self, column: usize) -> bool {
        let filled = || self.cells(column).filter(|cell| !cell.is_empty());
        2 * filled().filter_map(super::number::loosely).count() > filled().count()
    }

    /// The first column with one of these names, in any letter case.
    pub fn column_named(&self, names: &[&str]) -> Option<usize> {
        names
            .iter()
            .find_map(|name| self.names.iter().position(|own| own.to_lowercase() == name.to_lowercase()))
    }

    pub fn find_column(&self, column: &super::TableColumn) -> Result<usize> {
        column.find(&self.names).map_err(|error| error.in_file(&self.path))
    }

    pub fn numbers(&self, column: usize) -> Result<Vec<f64>> {
        let numbers = self.numbers.settled_by(self.cells(column));
        let parse = |(cell, &line)| {
            numbers.parse(cell).map_err(|error| error.on_line(line).in_file(&self.path).without_hints())
        };
        self.cells(column).zip(&self.lines).map(parse).collect()
    }

    /// Drops the rows in which one of these columns is empty.
    pub fn keep_filled(&mut self, columns: &[usize]) {
        let is_filled = |row: &Vec<String>| columns.iter().all(|&column| !row[column].is_empty());
        (self.rows, self.lines) = std::mem::take(&mut self.rows)
            .into_iter()
            .zip(self.lines.clone())
            .filter(|(row, _)| is_filled(row))
            .unzip();
    }
}
