//! Finds the column of values, by its name or by how its numbers are spread.

use std::collections::{BTreeMap, HashSet};

use super::names;
use super::number::loosely;
use super::options::no_value_column;
use super::sample::{FEW_ROWS, Row, name_of, numbers};
use crate::{Error, Hint, Message, Result, Setting, Value, message};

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
    for &number in numbers {
        *counts.entry(number as u64).or_default() += 1;
    }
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
        let are_years = least >= 1500 && most < 2200;
        let least_id = if is_few { 10_000_000 } else { 1500 };
        if are_years || least / unit >= least_id {
            Self::Ids
        } else if !is_few && tally.len() >= 5 && 10 * at_least >= 3 * numbers.len() {
            Self::Heaped
        } else if 2 * low >= numbers.len() && (least < most || most == 1) {
            Self::Skewed
        } else if is_few || most / unit <= 1000 {
            Self::Small
        } else {
            Self::Ids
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
        return Err(Error::ambiguous(
            "the last column looks like ids, not values: it has no pile-up at small numbers",
        )
        .with_hint(Hint::pass(no_value_column()).when("if it is a mode"))
        .with_hint(name_the_values(others.len())));
    }
    Ok(())
}

fn name_the_values(example: usize) -> Message {
    message!["name the column of values, as in ", Setting::Value.to(Value::Position(example))]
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
        let names = Message::join(columns.iter().map(|&column| name_of(self.names, column)), " or ");
        Error::ambiguous(message!["the numbers in ", names, " may be values or labels"])
            .with_hint(name_the_values(columns.last().copied().unwrap_or(0)))
            .with_hint(Hint::pass(no_value_column()).when("to count each row as 1"))
    }
}
