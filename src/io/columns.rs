//! Which of a table's columns are modes and which holds the values, and rows as entries.

use std::borrow::Cow;
use std::collections::HashSet;

use super::number::Numbers;
use super::text::unguarded;
use super::value_column::{Search, numbers};
use super::{ReadOptions, names};
use crate::limits::ensure_order;
use crate::tensor::{Builder, position_of};
use crate::{Error, Result};

pub(super) type Row<'a> = &'a [Cow<'a, str>];

/// Which columns make the tensor.
#[derive(Clone, Debug)]
pub(super) struct Columns {
    pub modes: Vec<usize>,
    pub value: Option<usize>,
    /// Of all columns. Empty where the table has no header.
    names: Vec<String>,
    numbers: Numbers,
    /// Columns that were empty in the sample and must stay so.
    blank: Vec<usize>,
}

impl Columns {
    pub fn choose(
        header: Option<Row>,
        rows: &[Row],
        width: usize,
        options: &ReadOptions,
        style: Numbers,
        value: Option<usize>,
    ) -> Result<Self> {
        let names: Vec<String> = (0..width)
            .map(|column| {
                header
                    .and_then(|header| header.get(column))
                    .map(|name| unguarded(name).to_owned())
                    .unwrap_or_default()
            })
            .collect();
        let find = |wanted: &str| position_of(wanted, names.iter().map(String::as_str), "column");
        let is_blank = |&column: &usize| {
            names[column].is_empty()
                && rows.iter().all(|row| row.get(column).is_none_or(|cell| cell.is_empty()))
        };
        let blank: Vec<usize> = (0..width).filter(is_blank).collect();
        // pandas and R write row numbers under no name.
        let is_row_number = |column: usize| {
            header.is_some()
                && (column == 0 && matches!(&*names[0], "" | "Unnamed: 0") && numbers(rows, 0).is_some()
                    || names[column].starts_with("__index_level_"))
        };
        let chosen = options.modes.iter().map(|mode| find(mode)).collect::<Result<Vec<_>>>()?;
        let rest: Vec<usize> = (0..width)
            .filter(|column| !blank.contains(column) && !is_row_number(*column) && !chosen.contains(column))
            .collect();

        let guess = Search { names: &names, rows, candidates: &rest, has_header: header.is_some() };
        let value = match options.value.as_deref() {
            Some(none) if none.eq_ignore_ascii_case("none") => None,
            Some(column) => Some(find(column)?),
            None if chosen.is_empty()
                && rest.len() == 2
                && !rest.iter().any(|&column| guess.is_named_value(column)) =>
            {
                None
            }
            None => value
                .filter(|value| rest.contains(value))
                .map_or_else(|| guess.value(), |value| Ok(Some(value)))?,
        };
        let modes = if chosen.is_empty() {
            rest.iter().copied().filter(|&column| Some(column) != value).collect()
        } else {
            chosen
        };
        if modes.iter().chain(&value).collect::<HashSet<_>>().len() < modes.len() + value.iter().len() {
            return Err(Error::options("--modes and --value name a column twice"));
        }
        ensure_order(modes.len()).map_err(|error| {
            error.with_hint(
                "--modes names the columns that are modes, and --value none says that none holds values",
            )
        })?;
        // A sorted table of words begins with those that are numbers, such as 0.5.
        let is_settled = |column: usize| {
            let is_in_order = || rows.is_sorted_by_key(|row| row.get(modes[0]));
            names::is_of_labels(&names[column])
                || value.is_some_and(|value| guess.is_as_written_here(value)) && is_in_order()
        };
        let has_fractions = |&&column: &&usize| {
            !is_settled(column)
                && numbers(rows, column)
                    .is_some_and(|numbers| numbers.iter().any(|number| number.fract() != 0.0))
        };
        if let Some(&column) =
            modes.iter().filter(|_| options.modes.is_empty() && options.value.is_none()).find(has_fractions)
        {
            return Err(Error::ambiguous(format!(
                "{} holds fractions, which are unlikely labels",
                name_of(&names, column)
            ))
            .with_hint("name the modes with --modes, and the values with --value"));
        }
        let cells = || rows.iter().filter_map(|row| Some(row.get(value?)?.as_ref()));
        // No program writes 1.200 beside 3 for a fraction, and counts are whole.
        let are_counts = value.is_some_and(|column| names::is_of_counts(&names[column]));
        let is_grouped = are_counts || cells().any(|cell| cell.contains('.') && cell.ends_with('0'));
        let points_may_group =
            style.points_may_group || is_grouped && cells().any(|cell| !cell.contains('.'));
        let numbers = Numbers { points_may_group, ..style }.settled_by(cells());
        Ok(Self {
            modes,
            value,
            names,
            numbers,
            blank: if options.modes.is_empty() { blank } else { Vec::new() },
        })
    }

    /// The modes' names, if the header gave them all.
    pub fn mode_names(&self) -> Option<Vec<String>> {
        self.modes
            .iter()
            .map(|&column| Some(self.names[column].clone()).filter(|name| !name.is_empty()))
            .collect()
    }

    /// Adds a row's entry, and gives its value.
    #[inline]
    pub fn push(&self, row: Row, builder: &mut Builder) -> Result<f64> {
        if let Some(&column) = self.modes.iter().find(|&&column| row[column].is_empty()) {
            return Err(Error::data(format!(
                "{} is empty, but every entry needs a label in each mode",
                name_of(&self.names, column)
            )));
        }
        if let Some(column) =
            self.blank.iter().find(|&&column| row.get(column).is_some_and(|cell| !cell.is_empty()))
        {
            return Err(Error::data(format!("column {} was empty up to here", column + 1))
                .with_hint("name the modes with --modes"));
        }
        let value = self.value.map_or(Ok(1.0), |column| self.numbers.parse(&row[column]))?;
        builder.push(self.modes.iter().map(|&column| unguarded(&row[column])), value).map(|()| value)
    }

    /// The cells that a row must have.
    pub fn needed(&self) -> usize {
        (0..self.names.len()).rfind(|column| !self.blank.contains(column)).map_or(0, |last| last + 1)
    }

    pub fn describe(&self) -> String {
        let short = |&column: &usize| {
            if self.names[column].is_empty() { (column + 1).to_string() } else { self.names[column].clone() }
        };
        let modes = self.modes.iter().map(short).collect::<Vec<_>>().join(", ");
        let comma =
            if self.numbers.decimal == Some(super::Decimal::Comma) { " with decimal commas" } else { "" };
        match self.value {
            Some(column) => {
                format!("modes from columns {modes}; values from {}{comma}", name_of(&self.names, column))
            }
            None => format!("modes from columns {modes}; each row counts 1"),
        }
    }
}

pub(super) fn name_of(names: &[String], column: usize) -> String {
    if names[column].is_empty() {
        format!("column {}", column + 1)
    } else {
        format!("column {} ({})", column + 1, names[column])
    }
}
