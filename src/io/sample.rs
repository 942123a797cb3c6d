//! A table's first rows, by which its header and its columns are judged.

use std::borrow::Cow;

use super::number::{is_placeholder, loosely};
use crate::{Message, Term, message};

pub(super) type Row<'a> = &'a [Cow<'a, str>];

/// Too few rows to judge by how their numbers are spread.
pub(super) const FEW_ROWS: usize = 20;

/// A column's numbers, if it is a column of numbers: one bad cell must be an error, not a label.
pub(super) fn numbers(rows: &[Row], column: usize) -> Option<Vec<f64>> {
    let cells = || rows.iter().filter_map(|row| row.get(column)).filter(|cell| !is_placeholder(cell));
    let bare = |cell: &str| loosely(cell.trim_matches(['$', '€', '£', '%', ' ']));
    let numbers: Vec<f64> = cells().filter_map(|cell| bare(cell)).collect();
    let fraction = if rows.len() < FEW_ROWS { 0.5 } else { 0.9 };
    (!numbers.is_empty() && numbers.len() as f64 >= fraction * cells().count() as f64).then_some(numbers)
}

/// A column by its position, and by its name if it has one.
pub(super) fn name_of(names: &[String], column: usize) -> Message {
    let by_position = message!["column ", Term::Position(column)];
    if names[column].is_empty() { by_position } else { by_position.then(format!(" ({})", names[column])) }
}
