//! Works out from a table's first rows whether it has a header, and what each column is.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::ReadOptions;
use super::number::{Numbers, is_placeholder, loosely};
use super::text::{quoted, unguarded};
use crate::limits::ensure_order;
use crate::tensor::{Builder, position_of};
use crate::{Error, Result};

pub(super) type Row<'a> = &'a [Cow<'a, str>];

/// Words in the names of columns of values.
const VALUE_WORDS: &str = "count counts cnt freq frequency frequencies f n value values val weight weights rating score total sum amount \
    quantity qty occurrences tf tfidf pmi ppmi probability aantal anzahl frequentie fréquence häufigkeit";
/// Words in the names of columns of labels.
const MODE_WORDS: &str = "verb verbs subject subjects subj object objects obj noun adjective word words lemma term token context relation rel \
    predicate head tail dependent left right user item product movie tag category entity source target src dst from to row col column \
    doc document sentence id idx index key i j k mode year month week day hour date time timestamp s v o p";

/// Too few rows to judge by how their numbers are spread.
const FEW_ROWS: usize = 20;

fn has_word(name: &str, words: &str) -> bool {
    // As in user_id, userId, "User ID" and word2.
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    spaced
        .to_lowercase()
        .split(|c: char| !c.is_alphabetic())
        .any(|part| words.split_whitespace().any(|word| word == part))
}

/// A column's numbers, if it is a column of numbers: one bad cell must be an error, not a label.
fn numbers(rows: &[Row], column: usize) -> Option<Vec<f64>> {
    let cells = || rows.iter().filter_map(|row| row.get(column)).filter(|cell| !is_placeholder(cell));
    let numbers: Vec<f64> = cells().filter_map(|cell| loosely(cell)).collect();
    let share = if rows.len() < FEW_ROWS { 0.5 } else { 0.9 };
    (!numbers.is_empty() && numbers.len() as f64 >= share * cells().count() as f64).then_some(numbers)
}

/// Whether `first` names the columns of `rows`.
pub(super) fn is_header(first: Row, rows: &[Row]) -> Result<bool> {
    let mut counts: Vec<HashMap<&str, usize>> = vec![HashMap::new(); first.len()];
    for row in rows {
        counts.iter_mut().zip(*row).for_each(|(counts, cell)| *counts.entry(cell).or_default() += 1);
    }
    let named = || first.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
    let is_word = |cell: &str| loosely(cell).is_none() && !is_placeholder(cell);
    let is_known = |cell: &str| has_word(cell, VALUE_WORDS) || has_word(cell, MODE_WORDS);
    let recurring = named().filter(|(column, cell)| counts[*column].contains_key(cell.as_ref())).count();
    let known = named().filter(|(_, cell)| is_known(cell)).count();

    let above_numbers: Vec<&str> = named()
        .filter(|&(column, _)| numbers(rows, column).is_some())
        .map(|(_, cell)| cell.as_ref())
        .collect();
    if !above_numbers.is_empty() {
        // A row of data with a slip in its value has labels that come again.
        let is_slip = recurring > 0 && known == 0
            || above_numbers.iter().any(|cell| cell.starts_with(|c: char| c.is_ascii_digit()));
        return Ok(above_numbers.iter().any(|cell| is_word(cell)) && !is_slip);
    }
    // Rows of data hold such words too, as in "object court subject". Then others of them will.
    let share_known = |row: &Row| {
        2 * row.iter().filter(|cell| is_known(cell) && !cell.contains(|c: char| c.is_ascii_digit())).count()
            > row.len()
    };
    let are_numbered_labels = named().all(|(column, cell)| {
        let stem = cell.trim_end_matches(|c: char| c.is_ascii_digit());
        stem.len() < cell.len() && counts[column].keys().any(|other| other.starts_with(stem))
    });
    if !named().all(|(_, cell)| is_word(cell)) || are_numbered_labels {
        return Ok(false);
    }
    let is_typical = 10 * rows.iter().filter(|row| share_known(row)).count() > rows.len();
    if known == named().count() && (recurring < known || !is_typical)
        || 2 * known > named().count() && recurring == 0 && !is_typical
    {
        return Ok(true);
    }
    if recurring > 0 || rows.len() < FEW_ROWS {
        return Ok(false);
    }
    // None of the first row's cells comes again. How usual is that for a row of this table?
    let is_lone = |row: &&Row| counts.iter().zip(**row).all(|(counts, cell)| counts[cell.as_ref()] == 1);
    match rows.iter().filter(is_lone).count() as f64 / rows.len() as f64 {
        ..0.02 => Ok(true),
        0.3.. => Ok(false),
        _ => Err(Error::ambiguous(format!(
            "the first row, {}, may be a header or data",
            quoted(&first.join(" "))
        ))
        .with_help("pass --header yes or --header no")),
    }
}

/// Whether the last of several columns of numbers is spread like ids: whole, as many distinct ones
/// as another column has, and not piled up at the smallest, as counts are.
pub(super) fn last_is_like_ids(columns: &[Vec<f64>]) -> bool {
    let distinct =
        |column: &Vec<f64>| column.iter().map(|number| number.to_bits()).collect::<HashSet<_>>().len();
    let Some((last, others)) = columns.split_last() else { return false };
    let mut counts = BTreeMap::<u64, usize>::new();
    last.iter().for_each(|&number| *counts.entry(number as u64).or_default() += 1);
    let is_piled_up = 5 * counts.values().take(3).sum::<usize>() >= last.len();
    let is_like_a_mode = others
        .iter()
        .map(distinct)
        .any(|other| other >= FEW_ROWS && (other / 2..=other * 2).contains(&counts.len()))
        || others.iter().map(distinct).all(|other| other >= FEW_ROWS && other <= counts.len());
    let is_falling = last.is_sorted_by(|a, b| a >= b);
    last.iter().all(|&number| is_natural(number))
        && counts.len() >= FEW_ROWS
        && is_like_a_mode
        && !is_piled_up
        && !is_falling
}

pub(super) fn ids_or_values(column: usize) -> Error {
    Error::ambiguous(
        "the last column looks like ids, not values: it has many different whole numbers and few small ones",
    )
    .with_help(format!("pass --value none if it is a mode, or --value {column} if it holds the values"))
}

fn is_natural(number: f64) -> bool {
    number >= 0.0 && number.fract() == 0.0
}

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
                && (column == 0 && names[0].is_empty() && numbers(rows, 0).is_some()
                    || names[column].starts_with("__index_level_"))
        };
        let chosen = options.modes.iter().map(|mode| find(mode)).collect::<Result<Vec<_>>>()?;
        let rest: Vec<usize> = (0..width)
            .filter(|column| !blank.contains(column) && !is_row_number(*column) && !chosen.contains(column))
            .collect();

        let guess = Guess { names: &names, rows, candidates: &rest, has_header: header.is_some() };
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
            error
                .with_help("--modes names the columns that are modes, and --separator what lies between them")
        })?;
        let has_fractions = |&&column: &&usize| {
            numbers(rows, column).is_some_and(|numbers| numbers.iter().any(|number| number.fract() != 0.0))
        };
        if let Some(&column) =
            modes.iter().filter(|_| options.modes.is_empty() && options.value.is_none()).find(has_fractions)
        {
            return Err(Error::ambiguous(format!(
                "{} holds fractions, which are unlikely labels",
                guess.name(column)
            ))
            .with_help("name the modes with --modes, and the values with --value"));
        }
        let cells = || rows.iter().filter_map(|row| Some(row.get(value?)?.as_ref()));
        // No program writes 1.200 beside 3 for a fraction, and counts are whole.
        let are_counts =
            value.is_some_and(|column| has_word(&names[column], "count counts freq frequency n"));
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
                .with_help("name the modes with --modes"));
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

fn name_of(names: &[String], column: usize) -> String {
    if names[column].is_empty() {
        format!("column {}", column + 1)
    } else {
        format!("column {} ({})", column + 1, names[column])
    }
}

/// The search for the column of values.
struct Guess<'a> {
    names: &'a [String],
    rows: &'a [Row<'a>],
    candidates: &'a [usize],
    has_header: bool,
}

impl Guess<'_> {
    fn name(&self, column: usize) -> String {
        name_of(self.names, column)
    }

    /// A column `n` or `f` of words, as for nouns, is none.
    fn is_named_value(&self, column: usize) -> bool {
        let (name, is_clear) =
            (&self.names[column], self.names[column].len() > 1 && self.rows.len() < FEW_ROWS);
        let is_id = name.to_lowercase().ends_with("id");
        has_word(name, VALUE_WORDS)
            && !is_id
            && (is_clear
                || self.rows.iter().any(|row| row.get(column).is_some_and(|cell| loosely(cell).is_some())))
    }

    fn value(&self) -> Result<Option<usize>> {
        let named: Vec<usize> =
            self.candidates.iter().copied().filter(|&column| self.is_named_value(column)).collect();
        if !named.is_empty() {
            return self.only(&named);
        }
        let all: Vec<(usize, Vec<f64>)> = self
            .candidates
            .iter()
            .filter_map(|&column| Some((column, numbers(self.rows, column)?)))
            .collect();
        let open: Vec<&(usize, Vec<f64>)> =
            all.iter().filter(|(column, _)| !has_word(&self.names[*column], MODE_WORDS)).collect();
        let those = |test: fn(&[f64]) -> bool| {
            open.iter().filter(|(_, numbers)| test(numbers)).map(|(column, _)| *column).collect::<Vec<_>>()
        };
        let measured = those(|numbers| !numbers.iter().all(|&number| is_natural(number)));
        let Some((last, last_numbers)) = open.last() else { return Ok(None) };
        if !measured.is_empty() {
            return self.only(&measured);
        }
        let is_at_end = Some(last) == self.candidates.last();
        if !self.has_header && all.len() == self.candidates.len() && all.len() > 1 {
            let columns: Vec<Vec<f64>> = all.iter().map(|(_, numbers)| numbers.clone()).collect();
            if last_is_like_ids(&columns) {
                return Err(ids_or_values(last + 1));
            } else if !are_years(last_numbers) {
                return Ok(Some(*last));
            }
        }
        let (possible, counts) = (those(|numbers| !are_years(numbers)), those(are_counts));
        let is_at_edge =
            |column: &usize| [self.candidates.first(), self.candidates.last()].contains(&Some(column));
        match (&possible[..], &counts[..]) {
            ([only], [_]) => Ok(Some(*only)),
            ([only], [])
                if is_at_edge(only) && !self.has_header || self.rows.len() < FEW_ROWS && is_at_edge(only) =>
            {
                Ok(Some(*only))
            }
            (_, [only]) if is_at_end && only == last => Ok(Some(*only)),
            _ => Err(self.undecided(&those(|_| true))),
        }
    }

    fn only(&self, columns: &[usize]) -> Result<Option<usize>> {
        if let [only] = columns { Ok(Some(*only)) } else { Err(self.undecided(columns)) }
    }

    fn undecided(&self, columns: &[usize]) -> Error {
        let names = columns.iter().map(|&column| self.name(column)).collect::<Vec<_>>().join(" or ");
        let example = columns.last().map_or(1, |column| column + 1);
        Error::ambiguous(format!("the numbers in {names} may be values or labels")).with_help(format!(
            "name the values, as in --value {example}, or pass --value none to count each row as 1"
        ))
    }
}

fn are_years(numbers: &[f64]) -> bool {
    numbers.iter().all(|number| (1500.0..2200.0).contains(number))
}

/// Whether most lie in the lowest quarter of their range, or all are 1.
fn are_counts(numbers: &[f64]) -> bool {
    let (least, most) = numbers
        .iter()
        .fold((f64::MAX, 0.0_f64), |(least, most), &number| (least.min(number), most.max(number)));
    let low = numbers.iter().filter(|&&number| number <= least + (most - least) / 4.0).count();
    !are_years(numbers) && 2 * low >= numbers.len() && (least < most || most == 1.0)
}
