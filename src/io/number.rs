//! Values as people write them.

use super::Decimal;
use super::options::no_value_column;
use crate::{Error, Hint, Result, Setting};

/// Marks that only ever group thousands.
const GROUPERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Reads the values of one column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Numbers {
    /// The decimal mark, if an option or an unambiguous value has settled it.
    pub decimal: Option<Decimal>,
    /// Whether 1.234 may be a thousand, as it is in much of Europe.
    pub points_may_group: bool,
}

impl Numbers {
    /// Takes the decimal mark from the first value that only one mark can read.
    pub fn settled_by<'a>(self, mut cells: impl Iterator<Item = &'a str>) -> Self {
        let mark = |cell| match (with_mark(cell, Decimal::Point), with_mark(cell, Decimal::Comma)) {
            (Some(_), None) => Some(Decimal::Point),
            (None, Some(_)) => Some(Decimal::Comma),
            _ => None,
        };
        Self { decimal: self.decimal.or_else(|| cells.find_map(mark)), ..self }
    }

    #[inline]
    pub fn parse(self, cell: &str) -> Result<f64> {
        match whole(cell.as_bytes()) {
            Some(value) => Ok(value as f64),
            None => self.parse_marked(cell),
        }
    }

    fn parse_marked(self, cell: &str) -> Result<f64> {
        let is_plain =
            self.decimal == Some(Decimal::Point) || self.decimal.is_none() && !self.points_may_group;
        let plain = if is_plain { fast_float2::parse(cell).ok() } else { None };
        let value = match (plain, self.decimal) {
            (Some(value), _) => Some(value),
            (None, Some(mark)) => with_mark(cell, mark),
            (None, None) => match (with_mark(cell, Decimal::Point), with_mark(cell, Decimal::Comma)) {
                (Some(point), Some(comma)) if point != comma && point.is_finite() => {
                    return Err(Error::ambiguous(format!("the value {cell} may be {point} or {comma}"))
                        .with_hint(
                            Hint::pass(Setting::Decimal.to(Decimal::Point)).when(format!("for {point}")),
                        )
                        .with_hint(
                            Hint::pass(Setting::Decimal.to(Decimal::Comma)).when(format!("for {comma}")),
                        ));
                }
                (point, comma) => point.or(comma),
            },
        };
        match value {
            Some(value) if value.is_finite() => Ok(value),
            Some(_) => Err(Error::data(format!("the value {cell:?} is not a finite number"))),
            None if cell.is_empty() => Err(Error::data("the value is missing")),
            None if loosely(cell).is_some() => {
                Err(Error::data(format!("the value {cell} has another decimal mark than the others")))
            }
            None => Err(Error::data(format!("the value {} is not a number", super::text::quoted(cell)))
                .with_hint(Hint::pass(no_value_column()).when("if that column holds labels"))
                .with_hint("name another column")),
        }
    }
}

/// A value in a format that programs write, with a point and nothing else.
#[inline]
pub(super) fn plain(word: &str) -> Result<f64> {
    let value = fast_float2::parse::<f64, _>(word).ok().filter(|value| value.is_finite());
    value
        .ok_or_else(|| Error::data(format!("the value {} is not a finite number", super::text::quoted(word))))
}

/// Up to 15 plain digits, which an `f64` holds exactly.
#[inline]
fn whole(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, digit: &u8| digit.is_ascii_digit().then(|| 10 * sum + u64::from(digit - b'0'));
    if (1..=15).contains(&digits.len()) { digits.iter().try_fold(0, add) } else { None }
}

/// A cell's finite value under either mark, for telling columns of numbers from columns of words.
pub(super) fn loosely(cell: &str) -> Option<f64> {
    if !cell.starts_with(|first: char| first.is_ascii_digit() || "+-−.,".contains(first)) {
        return None;
    }
    with_mark(cell, Decimal::Point)
        .or_else(|| with_mark(cell, Decimal::Comma))
        .filter(|value| value.is_finite())
}

/// Whether a cell is how some program writes a missing or infinite value.
pub(super) fn is_placeholder(cell: &str) -> bool {
    let unsigned = cell.trim_start_matches(['+', '-']);
    ["", "nan", "inf", "infinity", "na", "n/a", "#n/a", "null", "none"]
        .iter()
        .any(|word| unsigned.eq_ignore_ascii_case(word))
        || cell.parse::<f64>().is_ok_and(f64::is_infinite)
}

fn with_mark(cell: &str, mark: Decimal) -> Option<f64> {
    let (mark, grouper) = if mark == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (sign, unsigned) = match cell.strip_prefix(['-', '−']) {
        Some(unsigned) => ("-", unsigned),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (integer, rest) = unsigned.split_at(unsigned.find([mark, 'e', 'E']).unwrap_or(unsigned.len()));
    let groups: Vec<&str> = integer.split(|c| c == grouper || GROUPERS.contains(&c)).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() > 1 && !is_grouped || rest.contains(grouper) || unsigned.starts_with(['+', '-']) {
        return None;
    }
    fast_float2::parse(format!("{sign}{}{}", groups.concat(), rest.replacen(mark, ".", 1))).ok()
}
