//! Finds the column of values, by its name or by how its numbers are spread.

use std::collections::{BTreeMap, HashSet};

use super::columns::{Row, name_of};
use super::names;
use super::number::{is_placeholder, loosely};
use crate::{Error, Result};

/// Too few rows to judge by how their numbers are spread.
pub(super) const FEW_ROWS: usize = 20;

/// A column's numbers, if it is a column of numbers: one bad cell must be an error, not a label.
pub(super) fn numbers(rows: &[Row], column: usize) -> Option<Vec<f64>> {
    let cells = || rows.iter().filter_map(|row| row.get(column)).filter(|cell| !is_placeholder(cell));
    let bare = |cell: &str| loosely(cell.trim_matches(['$', '€', '£', '%', ' ']));
    let numbers: Vec<f64> = cells().filter_map(|cell| bare(cell)).collect();
    let share = if rows.len() < FEW_ROWS { 0.5 } else { 0.9 };
    (!numbers.is_empty() && numbers.len() as f64 >= share * cells().count() as f64).then_some(numbers)
}

#[derive(Clone, Copy, PartialEq)]
enum Spread {
    /// With fractions or negative numbers.
    Measured,
    /// Very many at the least of several values, as only counts are.
    Heaped,
    /// Most in the lowest quarter of their range, as counts are, and ids given by frequency.
    Skewed,
    /// Even and small, as ratings are, and months.
    Small,
    /// Years, dates, or even and large.
    Ids,
}

/// How often each number occurs, in rising order.
fn tally(numbers: &[f64]) -> Vec<(u64, usize)> {
    let mut counts = BTreeMap::new();
    numbers.iter().for_each(|&number| *counts.entry(number as u64).or_default() += 1);
    counts.into_iter().collect()
}

impl Spread {
    fn of(numbers: &[f64]) -> Self {
        if numbers.iter().any(|&number| number < 0.0 || number.fract() != 0.0) {
            return Self::Measured;
        }
        let (tally, is_few) = (tally(numbers), numbers.len() < FEW_ROWS);
        let (Some(&(least, at_least)), Some(&(most, _))) = (tally.first(), tally.last()) else {
            return Self::Small;
        };
        // Counts in another unit are still counts.
        let unit = tally.iter().fold(0, |unit, &(number, _)| common_divisor(unit, number)).max(1);
        let low: usize = tally
            .iter()
            .take_while(|(number, _)| number - least <= (most - least) / 4)
            .map(|(_, count)| count)
            .sum();
        match () {
            () if least >= 1500 && most < 2200 || least / unit >= if is_few { 10_000_000 } else { 1500 } => {
                Self::Ids
            }
            () if !is_few && tally.len() >= 5 && 10 * at_least >= 3 * numbers.len() => Self::Heaped,
            () if 2 * low >= numbers.len() && (least < most || most == 1) => Self::Skewed,
            () if is_few || most / unit <= 1000 => Self::Small,
            () => Self::Ids,
        }
    }

    fn is_like_counts(self) -> bool {
        matches!(self, Self::Heaped | Self::Skewed)
    }
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

/// For columns that are all numbers and have no names, where the last holds the values by custom.
/// Refuses a last column that is spread like ids. A format that promises values `is_trusted` more.
pub(super) fn check_last(columns: &[Vec<f64>], is_trusted: bool) -> Result<()> {
    let Some((last, others)) = columns.split_last() else { return Ok(()) };
    let (spread, tally) = (Spread::of(last), tally(last));
    let distinct: Vec<usize> = others
        .iter()
        .map(|other| other.iter().map(|number| number.to_bits()).collect::<HashSet<_>>().len())
        .collect();
    let is_as_varied_as_a_mode =
        distinct.iter().any(|&other| other >= FEW_ROWS && (other / 2..=other * 2).contains(&tally.len()))
            || distinct.iter().all(|&other| other >= FEW_ROWS && other <= tally.len());
    let is_piled_up = 5 * tally.iter().take(3).map(|(_, count)| count).sum::<usize>() >= last.len();
    // The top of a list of counts, sorted by size, has no small ones yet.
    let is_wide = tally.first().zip(tally.last()).is_some_and(|(least, most)| least.0 < most.0 / 4);
    let is_top_of_counts = is_wide && last.is_sorted_by(|a, b| a >= b);
    let is_like_ids = spread != Spread::Measured
        && tally.len() >= FEW_ROWS
        && is_as_varied_as_a_mode
        && !is_piled_up
        && !is_top_of_counts;
    let has_rival = spread == Spread::Small && others.iter().any(|other| Spread::of(other) == Spread::Heaped);
    if is_like_ids || !is_trusted && (spread == Spread::Ids && !is_top_of_counts || has_rival) {
        let help = format!(
            "pass --value none if it is a mode, or name the column of values, as in --value {}",
            columns.len()
        );
        return Err(Error::ambiguous(
            "the last column looks like ids, not values: it has no pile-up at small numbers",
        )
        .with_hint(help));
    }
    Ok(())
}

pub(super) struct Search<'a> {
    /// Empty where a column has no name.
    pub names: &'a [String],
    pub rows: &'a [Row<'a>],
    pub candidates: &'a [usize],
    pub has_header: bool,
}

impl Search<'_> {
    /// A column `n` or `f` of words, as for nouns, is none.
    pub fn is_named_value(&self, column: usize) -> bool {
        let name = &self.names[column];
        let has_a_number =
            || self.rows.iter().any(|row| row.get(column).is_some_and(|cell| loosely(cell).is_some()));
        names::is_of_values(name)
            && (numbers(self.rows, column).is_some()
                || name.len() > 1 && (self.rows.len() < FEW_ROWS || has_a_number()))
    }

    /// Whether this is the column of values as this crate writes it, whatever the modes are called.
    pub fn is_as_written_here(&self, column: usize) -> bool {
        Some(&column) == self.candidates.last() && ["count", "value"].contains(&&*self.names[column])
    }

    pub fn value(&self) -> Result<Option<usize>> {
        let named: Vec<usize> =
            self.candidates.iter().copied().filter(|&column| self.is_named_value(column)).collect();
        match named[..] {
            [] => self.by_spread(),
            [.., last] if self.is_as_written_here(last) => Ok(Some(last)),
            _ => self.only(&named),
        }
    }

    fn by_spread(&self) -> Result<Option<usize>> {
        let (columns, all): (Vec<usize>, Vec<Vec<f64>>) =
            self.candidates.iter().filter_map(|&column| Some((column, numbers(self.rows, column)?))).unzip();
        let spreads: Vec<(usize, Spread)> =
            columns.iter().copied().zip(all.iter().map(|numbers| Spread::of(numbers))).collect();
        let those = |test: &dyn Fn(usize, Spread) -> bool| -> Vec<usize> {
            spreads
                .iter()
                .filter(|&&(column, spread)| test(column, spread))
                .map(|&(column, _)| column)
                .collect()
        };
        let (is_label, last) =
            (|column: usize| names::is_of_labels(&self.names[column]), self.candidates.last().copied());
        let measured =
            those(&|column, spread| spread == Spread::Measured && (!is_label(column) || columns.len() == 1));
        if !measured.is_empty() {
            return self.only(&measured);
        } else if !self.has_header && columns.len() > 1 && columns == self.candidates {
            return check_last(&all, false).map(|()| last);
        }
        let open =
            those(&|column, spread| !is_label(column) || spread == Spread::Heaped && Some(column) == last);
        let possible = those(&|column, spread| !is_label(column) && spread != Spread::Ids);
        let counts = those(&|column, spread| !is_label(column) && spread.is_like_counts());
        let is_few = self.rows.len() < FEW_ROWS;
        match (&possible[..], &counts[..]) {
            _ if open.is_empty() => Ok(None),
            (&[only], [_]) => Ok(Some(only)),
            (&[only], [])
                if Some(only) == last && (is_few || !self.has_header)
                    || is_few && only == self.candidates[0] =>
            {
                Ok(Some(only))
            }
            (_, &[only]) if Some(only) == last => Ok(Some(only)),
            _ => Err(self.undecided(&open)),
        }
    }

    fn only(&self, columns: &[usize]) -> Result<Option<usize>> {
        if let [only] = columns { Ok(Some(*only)) } else { Err(self.undecided(columns)) }
    }

    fn undecided(&self, columns: &[usize]) -> Error {
        let names =
            columns.iter().map(|&column| name_of(self.names, column)).collect::<Vec<_>>().join(" or ");
        let example = columns.last().map_or(1, |column| column + 1);
        Error::ambiguous(format!("the numbers in {names} may be values or labels")).with_hint(format!(
            "name the values, as in --value {example}, or pass --value none to count each row as 1"
        ))
    }
}
