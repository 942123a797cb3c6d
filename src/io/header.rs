//! Tells a header from a first row of data.

use std::collections::HashMap;

use super::names;
use super::number::{is_placeholder, loosely};
use super::sample::{FEW_ROWS, Row, numbers};
use super::text::quoted;
use crate::{Error, Hint, Result, Setting, Value};

/// Whether `first` names the columns of `rows`.
pub(super) fn is_header(first: Row, rows: &[Row]) -> Result<bool> {
    let mut counts: Vec<HashMap<&str, usize>> = vec![HashMap::new(); first.len()];
    for row in rows {
        for (counts, cell) in counts.iter_mut().zip(*row) {
            *counts.entry(cell).or_default() += 1;
        }
    }
    let cells =
        first.iter().map(AsRef::as_ref).enumerate().filter(|(_, cell): &(usize, &str)| !cell.is_empty());
    let (above_numbers, above_words): (Vec<_>, Vec<_>) =
        cells.partition(|&(column, _)| numbers(rows, column).is_some());
    // How pandas names columns that have no names.
    let counts_up =
        first.iter().skip_while(|cell| cell.is_empty()).zip(0..).all(|(cell, at)| *cell == at.to_string());
    let evidence = Evidence { rows, counts, above_words };
    let verdict = match above_numbers[..] {
        _ if counts_up && !evidence.above_words.is_empty() && !rows.is_empty() => Some(true),
        [] => evidence.among_words(first),
        _ => evidence.above_numbers(&above_numbers),
    };
    verdict.ok_or_else(|| {
        Error::ambiguous(format!("the first row, {}, may be a header or data", quoted(&first.join(" "))))
            .with_hint(Hint::pass(Setting::Header.to(Value::Answer(true))))
            .with_hint(Hint::pass(Setting::Header.to(Value::Answer(false))))
    })
}

fn is_word(cell: &str) -> bool {
    loosely(cell).is_none() && !is_placeholder(cell)
}

struct Evidence<'a> {
    rows: &'a [Row<'a>],
    /// Of each column's cells, below the first row.
    counts: Vec<HashMap<&'a str, usize>>,
    /// The first row's cells that do not stand above a column of numbers.
    above_words: Vec<(usize, &'a str)>,
}

impl Evidence<'_> {
    fn recurring(&self) -> usize {
        self.above_words.iter().filter(|(column, cell)| self.counts[*column].contains_key(cell)).count()
    }

    /// The cells that are usual names, unlike `user1` above `user2`.
    fn usual(&self) -> usize {
        let stem = |cell: &'_ str| cell.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        let is_numbered = |column: usize, cell: &str| {
            stem(cell) != cell && self.counts[column].keys().any(|other| stem(other) == stem(cell))
        };
        self.above_words
            .iter()
            .filter(|&&(column, cell)| names::is_usual(cell) && !is_numbered(column, cell))
            .count()
    }

    fn above_numbers(&self, cells: &[(usize, &str)]) -> Option<bool> {
        let (words, recurring) = (self.above_words.len(), self.recurring());
        if !cells.iter().any(|(_, cell)| is_word(cell) && !cell.starts_with(|c: char| c.is_ascii_digit())) {
            // As in "user item 2020".
            let has_names =
                words > 1 && self.usual() == words && recurring == 0 && self.rows.len() >= FEW_ROWS;
            return (!has_names).then_some(false);
        }
        // A row of data with a slip in its value has labels that come again.
        match recurring {
            _ if self.usual() > 0 || cells.iter().any(|(_, cell)| names::is_usual(cell)) => Some(true),
            0 => Some(true),
            _ => (recurring == words).then_some(false),
        }
    }

    fn among_words(&self, first: Row) -> Option<bool> {
        let (rows, words, usual, recurring) =
            (self.rows, self.above_words.len(), self.usual(), self.recurring());
        // Rows of data hold such words too, as in "object court subject". Then others of them will.
        let is_name = |cell: &str| names::is_usual(cell) && !cell.contains(|c: char| c.is_ascii_digit());
        let is_like_names = |row: &&Row| 2 * row.iter().filter(|cell| is_name(cell)).count() > row.len();
        let is_typical = || 10 * rows.iter().filter(is_like_names).count() > rows.len();
        if !self.above_words.iter().all(|(_, cell)| is_word(cell)) {
            return Some(false);
        } else if usual == words && (recurring < usual || !is_typical())
            || 2 * usual > words && recurring == 0 && !is_typical()
        {
            return Some(true);
        } else if recurring > 0 || rows.len() < FEW_ROWS {
            return Some(false);
        }
        // None of the first row's cells comes again. How usual is that for a row of this table?
        let is_lone =
            |row: &&Row| self.counts.iter().zip(**row).all(|(counts, cell)| counts[cell.as_ref()] == 1);
        let sorts_first = first[0] <= rows[0][0] && rows.is_sorted_by_key(|row| &row[0]);
        match rows.iter().filter(is_lone).count() as f64 / rows.len() as f64 {
            0.3.. => Some(false),
            ..0.02 if !sorts_first => Some(true),
            _ => None,
        }
    }
}
