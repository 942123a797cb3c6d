//! Which of a table's columns are modes and which holds the values, and rows as entries.

use std::collections::HashSet;

use super::number::Numbers;
use super::options::{column_named_twice, no_value_column};
use super::sample::{Row, name_of, numbers};
use super::text::unguarded;
use super::value_column::Search;
use super::{Decimal, ReadOptions, ValueColumn, names};
use crate::limits::ensure_order;
use crate::tensor::Builder;
use crate::{Error, Message, Result, Setting, Term, message};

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
        let chosen = options.modes.iter().map(|mode| mode.find(&names)).collect::<Result<Vec<_>>>()?;
        let rest: Vec<usize> = (0..width)
            .filter(|column| !blank.contains(column) && !is_row_number(*column) && !chosen.contains(column))
            .collect();

        let guess = Search { names: &names, rows, candidates: &rest, has_header: header.is_some() };
        let is_pair_of_modes =
            chosen.is_empty() && rest.len() == 2 && !rest.iter().any(|&column| guess.is_named_value(column));
        let value = match &options.value {
            ValueColumn::None => None,
            ValueColumn::Column(column) => Some(column.find(&names)?),
            ValueColumn::Auto if is_pair_of_modes => None,
            ValueColumn::Auto if value.is_some_and(|value| rest.contains(&value)) => value,
            ValueColumn::Auto => guess.value()?,
        };
        let modes = if chosen.is_empty() {
            rest.iter().copied().filter(|&column| Some(column) != value).collect()
        } else {
            chosen
        };
        if modes.iter().chain(&value).collect::<HashSet<_>>().len() < modes.len() + value.iter().len() {
            return Err(column_named_twice());
        }
        ensure_order(modes.len()).map_err(|error| {
            error.with_hint(message![
                Setting::Modes,
                " names the columns that are modes, and ",
                no_value_column(),
                " says that none holds values"
            ])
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
        if options.modes.is_empty()
            && options.value == ValueColumn::Auto
            && let Some(&column) = modes.iter().find(has_fractions)
        {
            let cause = message![name_of(&names, column), " holds fractions, which are unlikely labels"];
            let hint =
                message!["name the modes with ", Setting::Modes, ", and the values with ", Setting::Value];
            return Err(Error::ambiguous(cause).with_hint(hint));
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
            return Err(self.empty_label(column));
        }
        if let Some(&column) =
            self.blank.iter().find(|&&column| row.get(column).is_some_and(|cell| !cell.is_empty()))
        {
            return Err(no_longer_blank(column));
        }
        let value = self.value.map_or(Ok(1.0), |column| self.numbers.parse(&row[column]))?;
        builder.push(self.modes.iter().map(|&column| unguarded(&row[column])), value).map(|()| value)
    }

    #[cold]
    fn empty_label(&self, column: usize) -> Error {
        Error::data(message![
            name_of(&self.names, column),
            " is empty, but every entry needs a label in each mode"
        ])
    }

    /// The cells that a row must have.
    pub fn needed(&self) -> usize {
        (0..self.names.len()).rfind(|column| !self.blank.contains(column)).map_or(0, |last| last + 1)
    }

    pub fn describe(&self) -> Message {
        let short = |&column: &usize| {
            if self.names[column].is_empty() {
                message![Term::Position(column)]
            } else {
                message![&self.names[column]]
            }
        };
        let modes = message!["modes from columns ", Message::join(self.modes.iter().map(short), ", ")];
        let comma = if self.numbers.decimal == Some(Decimal::Comma) { " with decimal commas" } else { "" };
        match self.value {
            Some(column) => message![modes, "; values from ", name_of(&self.names, column), comma],
            None => modes.then("; each row counts 1"),
        }
    }
}

#[cold]
fn no_longer_blank(column: usize) -> Error {
    Error::data(message!["column ", Term::Position(column), " was empty up to here"])
        .with_hint(message!["name the modes with ", Setting::Modes])
}
