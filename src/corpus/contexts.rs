//! The tuples that each context finds in a unit of text.

use super::encoded::{Item, flag};
use super::options::{Context, Count, Side, Unit};
use super::vocabulary::{Corpus, NO_ROW, Rows};
use crate::limits::{MAX_TRIGRAM_WINDOW, MAX_WINDOW};
use crate::{Choice, Error, Hint, Result, Setting, Value};

/// Calls `visit` with the number of the tensor and the rows of each tuple in a block.
pub(super) fn for_each_tuple(
    count: &Count,
    corpus: &Corpus,
    block: usize,
    mut visit: impl FnMut(usize, &[u32]) -> Result<()>,
) -> Result<()> {
    let reach = count.reach();
    let mut emit =
        |tensor: usize, rows: &[u32]| if rows.contains(&NO_ROW) { Ok(()) } else { visit(tensor, rows) };
    match count.context {
        Context::Document => corpus.for_each_unit(block, |unit, _| {
            for word in unit.iter().skip(1) {
                emit(0, &[word[0], unit[0][1]])?;
            }
            Ok(())
        }),
        Context::Window => corpus.for_each_unit(block, |unit, _| {
            for (word, left, right) in windows(unit, reach, MAX_WINDOW)? {
                let left = if count.side == Side::Right { &[] } else { left };
                let right = if count.side == Side::Left { &[] } else { right };
                left.iter().chain(right).try_for_each(|other| emit(0, &[unit[word][0], other[1]]))?;
            }
            Ok(())
        }),
        Context::Trigram => corpus.for_each_unit(block, |unit, _| {
            for (word, left, right) in windows(unit, reach, MAX_TRIGRAM_WINDOW)? {
                for left in left.iter().filter(|left| left[1] != NO_ROW) {
                    for right in right {
                        emit(0, &[unit[word][0], left[1], right[2]])?;
                    }
                }
            }
            Ok(())
        }),
        Context::Interleaved => {
            corpus.for_each_unit(block, |unit, items| interleaved(unit, items, reach, &mut emit))
        }
        Context::Svo | Context::Syntax | Context::VerbPreposition | Context::VerbObject => {
            corpus.for_each_tuple(block, |tuple| emit(0, tuple))
        }
    }
}

/// The position of each word that has a row, with the words to its left and to its right.
fn windows(
    unit: &[Rows],
    reach: usize,
    limit: usize,
) -> Result<impl Iterator<Item = (usize, &[Rows], &[Rows])>> {
    let reach = reach.min(unit.len());
    if reach > limit {
        let line = Value::Named { name: Unit::Line.name(), in_rust: "Window::Whole(Unit::Line)".into() };
        return Err(Error::too_large(format!("a window spans {reach} words, but the limit is {limit}"))
            .with_hint(
                Hint::pass(Setting::Window.to(line))
                    .when("paragraphs end at blank lines; if each line is one"),
            ));
    }
    let window = move |at: usize| {
        (at, &unit[at.saturating_sub(reach)..at], &unit[at + 1..unit.len().min(at + 1 + reach)])
    };
    Ok((0..unit.len()).filter(|&at| unit[at][0] != NO_ROW).map(window))
}

/// Nouns × dependencies, nouns × window words, and dependencies × the window words of their nouns.
fn interleaved(
    unit: &[Rows],
    items: &[Item],
    reach: usize,
    emit: &mut impl FnMut(usize, &[u32]) -> Result<()>,
) -> Result<()> {
    let places: Vec<usize> =
        (0..unit.len()).filter(|&at| items[at] & flag(1) == 0).chain([unit.len()]).collect();
    let words: Vec<Rows> = places.iter().filter_map(|&at| unit.get(at).copied()).collect();
    for (at, left, right) in windows(&words, reach, MAX_WINDOW)? {
        let (noun, features) = (words[at][0], &unit[places[at] + 1..places[at + 1]]);
        for feature in features {
            emit(0, &[noun, feature[1]])?;
        }
        for other in left.iter().chain(right).filter(|other| other[2] != NO_ROW) {
            emit(1, &[noun, other[2]])?;
            for feature in features {
                emit(2, &[feature[1], other[2]])?;
            }
        }
    }
    Ok(())
}
