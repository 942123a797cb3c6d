//! What a model says about one tuple, some of whose slots may be summed out.

use ndarray::{ArrayView1, aview1};
use rayon::prelude::*;
use serde::Serialize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::{Loss, Model, Norm};
use crate::dense::{RowMajor, vectorized};
use crate::limits::MAX_ORDER;
use crate::{Choice, Error, Note, Result, Term, message};

/// What a model says about a tuple.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The model's value, summed over any open slots. For counts, how often it expects the tuple.
    pub value: f64,
    /// Under KL, the value's fraction of the model's total: is this likely to be said?
    pub probability: Option<f64>,
    /// Under KL, ln of the probability over the product of the words' own (PMI): do they belong together?
    pub association: Option<f64>,
}

/// Which part of a [`Score`] to go by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumMessage, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ScoreBy {
    /// The model's value, or its probability, which favour frequent words.
    #[default]
    #[strum(to_string = "value", serialize = "probability")]
    Value,
    /// Pointwise mutual information, for KL models.
    #[strum(to_string = "association", serialize = "pmi")]
    Association,
}

impl Choice for ScoreBy {}

impl Score {
    /// One of its parts. A model that has no association gives its value.
    pub fn by(&self, by: ScoreBy) -> f64 {
        match by {
            ScoreBy::Value => self.value,
            ScoreBy::Association => self.association.unwrap_or(self.value),
        }
    }
}

/// How the scoring of many tuples went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScoreSummary {
    /// The number of tuples.
    pub tuples: usize,
    /// How many of them have no score, because the model lacks one of their labels.
    pub unknown: usize,
    /// That there are such tuples, if there are.
    pub notes: Vec<Note>,
}

impl ScoreSummary {
    pub(super) fn new(tuples: usize, unknown: usize) -> Self {
        let notes = if unknown > 0 { vec![Note::TuplesWithoutScore { unknown, tuples }] } else { Vec::new() };
        Self { tuples, unknown, notes }
    }
}

/// Sums over a model, worked out on first use.
#[derive(Clone, Debug)]
pub(super) struct Margins {
    /// By mode, each column's sum: the row of an open slot.
    sums: Vec<Vec<f32>>,
    /// Under KL, by mode, each row's probability. Otherwise none.
    probabilities: Vec<Vec<f64>>,
    total: f64,
    /// By mode, whether each row had any training data.
    is_known: Vec<Vec<bool>>,
}

/// Σ weight·a·b·… over the columns of some rows, in `f64` so that no order underflows.
#[inline(always)]
fn sum_of_products(weights: &[f32], rows: &[&[f32]]) -> f64 {
    const LANES: usize = 8;
    let (mut sums, (whole, rest)) = ([0.0; LANES], weights.as_chunks::<LANES>());
    for (at, weights) in whole.iter().enumerate() {
        let mut products = [0.0; LANES];
        for lane in 0..LANES {
            products[lane] = f64::from(weights[lane]);
        }
        for row in rows {
            let cells = &row.as_chunks::<LANES>().0[at];
            for lane in 0..LANES {
                products[lane] *= f64::from(cells[lane]);
            }
        }
        for lane in 0..LANES {
            sums[lane] += products[lane];
        }
    }
    let product =
        |r: usize| rows.iter().fold(f64::from(weights[r]), |product, row| product * f64::from(row[r]));
    sums.iter().sum::<f64>() + (weights.len() - rest.len()..weights.len()).map(product).sum::<f64>()
}

impl Model {
    /// Whether its values over their total are a distribution, so that scores have all their parts.
    pub(crate) fn has_probabilities(&self) -> bool {
        match self.training.options.loss {
            Loss::Kl => true,
            Loss::Frobenius => false,
        }
    }

    pub(super) fn margins(&self) -> &Margins {
        // Not `get_or_init`: a thread that waits for parallel work may steal a job that calls this.
        if self.margins.get().is_none() {
            let _ = self.margins.set(self.work_out_margins());
        }
        self.margins.wait()
    }

    fn work_out_margins(&self) -> Margins {
        let narrow = |sums: Vec<f64>| sums.into_iter().map(|sum| sum as f32).collect();
        let sums: Vec<Vec<f32>> =
            self.factors.iter().map(|factor| narrow(Norm::Sum.of_columns(factor))).collect();
        let rows: Vec<&[f32]> = sums.iter().map(Vec::as_slice).collect();
        let total = self.value_of_rows(&rows);
        let probabilities = |mode: usize| {
            let of_row = |row| {
                let mut rows: [&[f32]; MAX_ORDER] =
                    std::array::from_fn(|mode| rows.get(mode).copied().unwrap_or_default());
                rows[mode] = self.row(mode, row);
                self.value_of_rows(&rows[..self.order()]) / total
            };
            (0..self.modes[mode].len()).map(of_row).collect()
        };
        let is_known = |mode: usize| {
            let has_data = |(row, &total): (usize, &f64)| {
                total != 0.0 || self.row(mode, row).iter().any(|&cell| cell != 0.0)
            };
            self.totals[mode].iter().enumerate().map(has_data).collect()
        };
        Margins {
            probabilities: if self.has_probabilities() {
                (0..self.order()).map(probabilities).collect()
            } else {
                Vec::new()
            },
            is_known: (0..self.order()).map(is_known).collect(),
            sums,
            total,
        }
    }

    pub(super) fn row(&self, mode: usize, row: usize) -> &[f32] {
        let columns = self.factors[mode].ncols();
        &self.factors[mode].cells()[row * columns..][..columns]
    }

    fn rows(&self, slots: &[Option<usize>]) -> [&[f32]; MAX_ORDER] {
        std::array::from_fn(|mode| match slots.get(mode) {
            Some(&Some(row)) => self.row(mode, row),
            Some(None) => &self.margins().sums[mode],
            None => &[],
        })
    }

    fn value_of_rows(&self, rows: &[&[f32]]) -> f64 {
        match &self.core {
            None => vectorized(
                #[inline(always)]
                || sum_of_products(&self.weights, rows),
            ),
            Some(_) => self
                .loadings_of_rows(rows, 0)
                .iter()
                .zip(rows[0])
                .map(|(weight, &cell)| weight * f64::from(cell))
                .sum(),
        }
    }

    fn loadings_of_rows(&self, rows: &[&[f32]], open: usize) -> Vec<f64> {
        if let Some(core) = &self.core {
            return core
                .contract(&rows.iter().map(|row| aview1(row)).collect::<Vec<ArrayView1<f32>>>(), open);
        }
        let mut loadings: Vec<f64> = self.weights.iter().copied().map(f64::from).collect();
        for (_, row) in rows.iter().enumerate().filter(|&(mode, _)| mode != open) {
            for (loading, &cell) in loadings.iter_mut().zip(*row) {
                *loading *= f64::from(cell);
            }
        }
        loadings
    }

    /// What the other slots make of each column of the mode `open`. A filler's value is this times its row.
    pub(crate) fn loadings(&self, slots: &[Option<usize>], open: usize) -> Vec<f64> {
        self.loadings_of_rows(&self.rows(slots)[..self.order()], open)
    }

    /// Whether a row had any training data. The model knows nothing of one that had none.
    pub(crate) fn knows(&self, mode: usize, row: usize) -> bool {
        self.margins().is_known[mode][row]
    }

    pub(super) fn known_row(&self, mode: usize, label: &str) -> Option<usize> {
        self.modes[mode].find(label).filter(|&row| self.knows(mode, row))
    }

    /// The model's value at one cell, or `None` outside its shape.
    pub fn value(&self, index: &[usize]) -> Option<f64> {
        let is_inside =
            index.len() == self.order() && index.iter().zip(&self.modes).all(|(&row, mode)| row < mode.len());
        let slots: [Option<usize>; MAX_ORDER] = std::array::from_fn(|mode| index.get(mode).copied());
        is_inside.then(|| self.value_of_rows(&self.rows(&slots[..self.order()])[..self.order()]))
    }

    /// `slots` has a row of the model, or `None`, for each mode.
    pub(crate) fn score_rows(&self, slots: &[Option<usize>]) -> Score {
        self.score_of(slots, self.value_of_rows(&self.rows(slots)[..self.order()]))
    }

    pub(super) fn score_of(&self, slots: &[Option<usize>], value: f64) -> Score {
        let Margins { probabilities, total, .. } = self.margins();
        let probability = (!probabilities.is_empty()).then(|| value / total);
        let by_chance: f64 =
            probabilities.iter().zip(slots).filter_map(|(own, &row)| Some(own[row?])).product();
        Score {
            value,
            probability,
            association: probability.map(|probability| (probability / by_chance).ln()),
        }
    }

    /// The rows of a tuple's labels. An unknown one is an error that suggests others.
    pub(crate) fn slots(&self, tuple: &[Option<&str>]) -> Result<Vec<Option<usize>>> {
        if tuple.len() != self.order() {
            let names: Vec<&str> = self.modes.iter().map(|mode| mode.name()).collect();
            return Err(Error::options(format!(
                "the tuple has {} slots, but the model has {} modes",
                tuple.len(),
                self.order()
            ))
            .with_hint(message![
                "give ",
                names.join(", "),
                " in this order, with ",
                Term::OpenSlot,
                " for an open slot"
            ]));
        }
        tuple
            .iter()
            .enumerate()
            .map(|(mode, label)| label.map(|label| self.find(mode, label)).transpose())
            .collect()
    }

    /// Scores a tuple of labels, one per mode. A `None` is summed out.
    ///
    /// ```
    /// let rows = [(["eat", "dog", "bone"], 3.0), (["read", "child", "book"], 1.0)];
    /// let counts = polyad::Tensor::from_labels(&["verb", "subject", "object"], rows)?;
    /// let score = polyad::Fit::ntf(2).run(&counts)?.score(&[Some("eat"), None, Some("bone")])?;
    /// assert!((score.probability.unwrap() - 0.75).abs() < 1e-4);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn score(&self, tuple: &[Option<&str>]) -> Result<Score> {
        Ok(self.score_rows(&self.slots(tuple)?))
    }

    /// Scores many tuples on all threads. Each mode gives its distinct labels, and for each tuple the
    /// place of its own among those. A tuple with an unknown label gets no score.
    pub fn score_columns(
        &self,
        columns: &[(&[Option<&str>], &[u32])],
    ) -> Result<(Vec<Option<Score>>, ScoreSummary)> {
        let tuples = columns.first().map_or(0, |(_, places)| places.len());
        let is_sound = |(labels, places): &(&[_], &[u32])| {
            places.len() == tuples && places.iter().all(|&place| (place as usize) < labels.len())
        };
        if columns.len() != self.order() || !columns.iter().all(is_sound) {
            return Err(Error::data(format!(
                "each tuple needs one of the given labels in {} modes",
                self.order()
            )));
        }
        let slot = |mode: usize, label: Option<&str>| match label {
            Some(label) => self.known_row(mode, label).map(Some),
            None => Some(None),
        };
        let slots: Vec<Vec<_>> = (0..self.order())
            .map(|mode| columns[mode].0.iter().map(|&label| slot(mode, label)).collect())
            .collect();
        self.margins();
        let score = |tuple: usize| {
            let mut own = [None; MAX_ORDER];
            for (mode, (_, places)) in columns.iter().enumerate() {
                own[mode] = slots[mode][places[tuple] as usize]?;
            }
            Some(self.score_rows(&own[..self.order()]))
        };
        let scores: Vec<Option<Score>> = (0..tuples).into_par_iter().map(score).collect();
        let unknown = scores.par_iter().filter(|score| score.is_none()).count();
        Ok((scores, ScoreSummary::new(tuples, unknown)))
    }
}
