//! Scores the tuples of a file, in its order.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use hashbrown::HashMap;
use rayon::prelude::*;
use serde::Serialize;

use super::{Model, Score, ScoreSummary};
use crate::io::output::write_lines;
use crate::io::results::write_results;
use crate::io::rows::Rows;
use crate::io::text::{cell, unguarded};
use crate::limits::MAX_ORDER;
use crate::tensor::{places_among, slot_name};
use crate::{Error, ReadOptions, Result};

/// Marks a slot that is summed out, or to be filled.
pub const OPEN_SLOT: &str = "_";

/// One row of a file of tuples.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScoredTuple {
    /// Its labels, in the model's order of modes.
    pub tuple: Vec<String>,
    /// `None` if the model lacks one of them.
    #[serde(flatten)]
    pub score: Option<Score>,
    /// Those that it lacks.
    pub unknown: Vec<String>,
}

/// A table's columns as a model's slots.
struct Slots<'a> {
    model: &'a Model,
    columns: Vec<usize>,
    /// By mode. A search of the sorted labels would take longer than the score.
    rows: Vec<HashMap<&'a str, u32>>,
}

impl Slots<'_> {
    fn labels<'c>(&self, cells: &'c [Cow<str>]) -> impl Iterator<Item = &'c str> {
        self.columns.iter().map(|&column| unguarded(&cells[column]))
    }

    /// The score, or else the labels that are unknown.
    fn score<'c>(&self, cells: &'c [Cow<str>]) -> Result<Score, Vec<&'c str>> {
        let (mut slots, mut unknown) = ([None; MAX_ORDER], Vec::new());
        for (mode, label) in self.labels(cells).enumerate().filter(|(_, label)| *label != OPEN_SLOT) {
            let row = self.rows[mode]
                .get(label)
                .map(|&row| row as usize)
                .or_else(|| self.model.modes[mode].find(label));
            slots[mode] = row.filter(|&row| self.model.knows(mode, row));
            if slots[mode].is_none() {
                unknown.push(label);
            }
        }
        if unknown.is_empty() {
            Ok(self.model.score_rows(&slots[..self.columns.len()]))
        } else {
            Err(unknown)
        }
    }
}

impl Model {
    fn open_tuples(&self, path: &Path, options: &ReadOptions) -> Result<(Rows, Slots<'_>)> {
        let names: Vec<&str> = self.modes.iter().map(|mode| mode.name()).collect();
        let has_all_names = |cells: &[&str]| {
            names.iter().all(|name| cells.iter().any(|cell| slot_name(cell) == slot_name(name)))
        };
        let is_label =
            |cell: &&str| *cell == OPEN_SLOT || self.modes.iter().any(|mode| mode.find(cell).is_some());
        let is_header = |cells: &[&str]| {
            if has_all_names(cells) {
                Some(true)
            } else if cells.iter().any(is_label) {
                Some(false)
            } else {
                None
            }
        };
        let rows = Rows::open(path, options, is_header)?;
        let header = rows.names();
        let columns = match &options.modes[..] {
            [] => places_among(&names, &header),
            chosen => chosen.iter().map(|column| column.find(&header)).collect::<Result<_>>()?,
        };
        if columns.len() != self.order() {
            let cause = format!(
                "the tuples have {} slots, but the model has {}: {}",
                columns.len(),
                self.order(),
                names.join(", ")
            );
            return Err(Error::data(cause).in_file(rows.path()).with_hint("mark a slot to sum out with _"));
        }
        let labels = self
            .modes
            .iter()
            .map(|mode| mode.labels().iter().flat_map(|labels| labels.iter().zip(0..)).collect());
        self.margins();
        Ok((rows, Slots { model: self, columns, rows: labels.collect() }))
    }

    /// Scores each row of a table, in any dialect. Its columns go by the names of the modes, or else
    /// by their order, and `_` is summed out. `-` is standard input.
    pub fn score_table(
        &self,
        path: impl AsRef<Path>,
        options: &ReadOptions,
    ) -> Result<(Vec<ScoredTuple>, ScoreSummary)> {
        let (rows, slots) = self.open_tuples(path.as_ref(), options)?;
        let mut scored = Vec::new();
        let width = rows.width();
        rows.for_each_batch(|cells, _| {
            scored.par_extend(cells.par_chunks_exact(width).map(|cells| {
                let score = slots.score(cells);
                let unknown = score.clone().err().unwrap_or_default();
                let [tuple, unknown] = [slots.labels(cells).collect(), unknown]
                    .map(|labels| labels.into_iter().map(str::to_owned).collect());
                ScoredTuple { tuple, score: score.ok(), unknown }
            }));
            Ok(())
        })?;
        let unknown = scored.iter().filter(|tuple| tuple.score.is_none()).count();
        let summary = ScoreSummary::new(scored.len(), unknown);
        Ok((scored, summary))
    }

    /// As [`Model::score_table`], streamed to a TSV or CSV table.
    pub fn write_scores(
        &self,
        input: impl AsRef<Path>,
        options: &ReadOptions,
        output: impl AsRef<Path>,
    ) -> Result<ScoreSummary> {
        let (rows, slots) = self.open_tuples(input.as_ref(), options)?;
        let parts: &[&str] =
            if self.has_probabilities() { &["value", "probability", "association"] } else { &["value"] };
        let (width, mut tuples, unknown) = (rows.width(), 0, AtomicUsize::new(0));
        let write_row = |cells: &[Cow<str>], sep: char, line: &mut Vec<u8>| {
            for label in slots.labels(cells) {
                line.extend(cell(label, sep).as_bytes());
                line.push(sep as u8);
            }
            match slots.score(cells) {
                Ok(Score { value, probability, association }) => {
                    for part in [Some(value), probability, association].into_iter().flatten() {
                        write_number(part, sep, line)?;
                    }
                }
                Err(labels) => {
                    unknown.fetch_add(1, Ordering::Relaxed);
                    write!(
                        line,
                        "{}{}",
                        format!("NA{sep}").repeat(parts.len()),
                        cell(&labels.join(" "), sep)
                    )?;
                }
            }
            line.write_all(b"\n")
        };
        write_results(output.as_ref(), |file, sep| {
            for mode in &self.modes {
                write!(file, "{}{sep}", cell(mode.name(), sep))?;
            }
            writeln!(file, "{}{sep}unknown", parts.join(&sep.to_string()))?;
            rows.for_each_batch(|cells, _| {
                tuples += cells.len() / width;
                write_lines(file, cells.len() / width, |row, line| {
                    write_row(&cells[row * width..][..width], sep, line)
                })
            })
        })?;
        Ok(ScoreSummary::new(tuples, unknown.into_inner()))
    }
}

/// With the digits of an `f32`, as the factors have, and then the separator.
fn write_number(number: f64, sep: char, line: &mut Vec<u8>) -> std::io::Result<()> {
    if (number as f32).is_normal() {
        line.extend(zmij::Buffer::new().format_finite(number as f32).as_bytes());
    } else if number == 0.0 {
        line.push(b'0');
    } else {
        write!(line, "{number:.7e}")?;
    }
    line.write_all(&[sep as u8])
}
