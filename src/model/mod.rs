//! A fitted model: what it holds, how it is stored, and what it answers.

mod align;
mod compare;
mod complete;
mod core;
mod ensemble;
mod export;
mod kind;
mod measure;
mod report;
mod score;
mod score_table;
mod store;
mod stored_options;
mod training;

use std::sync::OnceLock;

use ndarray::Array2;
use rayon::prelude::*;

pub use compare::{Comparison, Pair};
pub use complete::Completion;
pub(crate) use complete::mode_at;
pub(crate) use core::{fold, unfold};
pub use export::ExportFormat;
pub(crate) use export::write_rows;
pub use kind::{Kind, Solver};
pub(crate) use measure::{Measurement, Parts};
pub use score::{Score, ScoreBy, ScoreSummary};
pub use score_table::{OPEN_SLOT, ScoredTuple};
pub use stored_options::OptionsV1;
pub use training::{Restart, Stop, Training};

use self::core::Core;
use crate::dense::RowMajor;
use crate::norm::Norm;
use crate::tensor::{Mode, Problem, Weigher, position_of};
use crate::{Error, Loss, Note, Result};

/// A component lighter than this fraction of the heaviest is dead.
pub(crate) const DEAD_FRACTION: f32 = 1e-9;

/// A sum of components, each a weight times the outer product of one column per mode.
///
/// A Tucker model has one for every cell of its [core](Model::core). Its values use them all, but
/// it lists as its components only the largest for each column of its widest factor.
#[derive(Clone, Debug)]
pub struct Model {
    modes: Vec<Mode>,
    weights: Vec<f32>,
    factors: Vec<Array2<f32>>,
    /// The sum of each row's values in the training data.
    totals: Vec<Vec<f64>>,
    /// Order × rank: how each weight is divided among the modes. Only penalties make that matter.
    scales: Option<Array2<f32>>,
    /// For an ensemble, the run that each component comes from. Otherwise empty.
    members: Vec<u16>,
    core: Option<Core>,
    weigher: Weigher,
    margins: OnceLock<score::Margins>,
    training: Training,
}

impl Model {
    /// Puts a solver's result in the data's units and the stored form: unit columns, falling
    /// weights, and zeros in the rows that had no entries.
    pub(crate) fn from_solution(
        problem: &Problem,
        mut factors: Vec<Array2<f32>>,
        weights: &[f32],
        scales: Option<Array2<f32>>,
        training: Training,
    ) -> Result<Self> {
        let (order, norm) = (factors.len(), training.options.model.norm());
        let norms: Vec<Vec<f64>> = factors.iter().map(|factor| norm.of_columns(factor)).collect();
        let weight = |r: usize| {
            norms.iter().fold(f64::from(weights[r]) / problem.scale, |weight, norms| weight * norms[r]) as f32
        };
        let mut ranked: Vec<usize> = (0..weights.len()).collect();
        ranked.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));

        let signs = match norm {
            Norm::Sum => vec![vec![1.0; weights.len()]; order],
            Norm::Length => signs(&factors, &training.options.fixed),
        };
        for (mode, factor) in factors.iter_mut().enumerate() {
            // A dead component's columns are flat, so that they too have the stated norm.
            let flat = norm.flat_cell(factor.nrows());
            let column = |&r: &usize| {
                if norms[mode][r] > 0.0 {
                    (r, (signs[mode][r] / norms[mode][r]) as f32, 0.0)
                } else {
                    (r, 0.0, flat)
                }
            };
            let columns: Vec<(usize, f32, f32)> = ranked.iter().map(column).collect();
            let rows = factor.cells_mut().par_chunks_exact_mut(columns.len()).with_min_len(512);
            rows.for_each_init(Vec::new, |old, row| {
                row.clone_into(old);
                for (cell, &(r, times, plus)) in row.iter_mut().zip(&columns) {
                    *cell = old[r] * times + plus;
                }
            });
            *factor = with_empty_rows(problem, mode, std::mem::take(factor));
        }
        let per_factor = problem.scale.powf(1.0 / order as f64);
        let rescaled = |scales: Array2<f32>| {
            Array2::from_shape_fn(scales.dim(), |(mode, at)| {
                (f64::from(scales[[mode, ranked[at]]]) * norms[mode][ranked[at]] / per_factor) as f32
            })
        };
        let weights = ranked.iter().map(|&r| weight(r)).collect();
        Ok(Self { scales: scales.map(rescaled), ..Self::assembled(problem, factors, weights, training)? })
    }

    fn assembled(
        problem: &Problem,
        factors: Vec<Array2<f32>>,
        weights: Vec<f32>,
        training: Training,
    ) -> Result<Self> {
        let totals =
            problem.data.summary().marginals.iter().map(|marginal| marginal.totals.clone()).collect();
        Self::of_parts(problem.data.modes().to_vec(), factors, weights, totals, training)
    }

    pub(crate) fn of_parts(
        modes: Vec<Mode>,
        factors: Vec<Array2<f32>>,
        weights: Vec<f32>,
        totals: Vec<Vec<f64>>,
        training: Training,
    ) -> Result<Self> {
        if !weights.iter().all(|weight| weight.is_finite()) {
            return Err(Error::too_large("a weight of the model is past the range of f32")
                .with_hint("change the unit of the values"));
        }
        Ok(Self {
            modes,
            weights,
            factors,
            totals,
            scales: None,
            members: Vec::new(),
            core: None,
            weigher: Weigher::default(),
            margins: OnceLock::new(),
            training,
        })
    }

    pub(crate) fn with_scales(self, scales: Array2<f32>) -> Self {
        Self { scales: Some(scales), ..self }
    }

    /// How often each row occurred, as far as the weighting lets that be known.
    pub(crate) fn frequencies(&self, mode: usize) -> &[f64] {
        if self.weigher.rows.len() == self.order() { &self.weigher.rows[mode] } else { &self.totals[mode] }
    }

    pub(crate) fn with_weigher(self, weigher: Weigher) -> Self {
        Self { weigher, ..self }
    }

    pub(crate) fn weigher(&self) -> &Weigher {
        &self.weigher
    }

    pub(crate) fn with_restarts(self, restarts: Vec<Restart>, stability: Vec<f64>) -> Self {
        Self { training: Training { restarts, stability, ..self.training }, ..self }
    }

    /// The family of the model.
    pub fn kind(&self) -> Kind {
        self.training.options.model
    }

    /// The modes, with their labels.
    pub fn modes(&self) -> &[Mode] {
        &self.modes
    }

    /// The position of a mode given by its name, in any letter case, or by its number from 1.
    pub fn find_mode(&self, name: &str) -> Result<usize> {
        position_of(name, self.modes.iter().map(Mode::name), "mode")
    }

    /// The number of modes.
    pub fn order(&self) -> usize {
        self.modes.len()
    }

    /// The number of components.
    pub fn rank(&self) -> usize {
        self.weights.len()
    }

    /// One per component, falling in size. In a non-negative model, the part of the total that it
    /// explains. In an SVD, its singular value. Only a Tucker model has negative ones.
    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    /// Labels × rank. Columns sum to 1 in a non-negative model, and have length 1 otherwise.
    ///
    /// # Panics
    /// If the model has no such mode.
    pub fn factor(&self, mode: usize) -> &Array2<f32> {
        &self.factors[mode]
    }

    /// The column of a mode's factor that a component uses. Only in a Tucker model can it have another
    /// number than the component.
    ///
    /// # Panics
    /// If a Tucker model has no such mode or component.
    pub fn column(&self, mode: usize, component: usize) -> usize {
        self.core.as_ref().map_or(component, |core| core.leading[component][mode])
    }

    /// A mode's labels as vectors: the factor, each column times its weight. In an SVD or a Tucker
    /// model, they have the same lengths and angles as the model's rows or slices.
    ///
    /// # Panics
    /// If the model has no such mode.
    pub fn vectors(&self, mode: usize) -> Array2<f32> {
        let weights = self.core.as_ref().map_or_else(|| self.weights.clone(), |core| core.slice_norms(mode));
        &self.factors[mode] * &ndarray::aview1(&weights)
    }

    /// The sum of each row's values in the training data.
    ///
    /// # Panics
    /// If the model has no such mode.
    pub fn totals(&self, mode: usize) -> &[f64] {
        &self.totals[mode]
    }

    pub(crate) fn scales(&self) -> Option<&Array2<f32>> {
        self.scales.as_ref()
    }

    /// How the model came about.
    pub fn training(&self) -> &Training {
        &self.training
    }

    /// The number of components that carry weight. They come first; the rest are dead.
    pub fn live_components(&self) -> usize {
        self.weights.iter().take_while(|weight| weight.abs() > DEAD_FRACTION * self.weights[0].abs()).count()
    }

    /// What is worth knowing about this model.
    pub fn notes(&self) -> Vec<Note> {
        let dead = self.rank() - self.live_components();
        if dead > 0 && self.training.options.smoothing > 0.0 {
            vec![Note::DeadComponents { dead, rank: self.rank() }]
        } else {
            Vec::new()
        }
    }

    /// For each component, the `count` rows of a mode with the largest cells by absolute value,
    /// largest first. Cells below a millionth of the column's largest are left out.
    ///
    /// # Panics
    /// If the model has no such mode.
    pub fn top_rows(&self, mode: usize, count: usize) -> Vec<Vec<(usize, f32)>> {
        let by_size =
            |a: &(usize, f32), b: &(usize, f32)| b.1.abs().total_cmp(&a.1.abs()).then(a.0.cmp(&b.0));
        let columns = self.factors[mode].ncols();
        let (mut tops, mut thresholds) = (vec![Vec::new(); columns], vec![0.0; columns]);
        // One pass along the rows, since a column of a large factor touches every cache line.
        for (row, cells) in self.factors[mode].rows().into_iter().enumerate() {
            for ((&cell, top), threshold) in cells.iter().zip(&mut tops).zip(&mut thresholds) {
                if cell.abs() > *threshold {
                    top.push((row, cell));
                    if top.len() / 2 > count {
                        *threshold = top.select_nth_unstable_by(count, by_size).1.1.abs();
                        top.truncate(count);
                    }
                }
            }
        }
        for top in &mut tops {
            top.sort_unstable_by(by_size);
            let least = top.first().map_or(0.0, |largest| largest.1.abs() * 1e-6);
            top.truncate(count.min(top.partition_point(|(_, cell)| cell.abs() >= least)));
        }
        (0..self.rank()).map(|component| tops[self.column(mode, component)].clone()).collect()
    }
}

/// A factor over all of a mode's rows, from one over those that took part.
pub(crate) fn with_empty_rows(problem: &Problem, mode: usize, factor: Array2<f32>) -> Array2<f32> {
    let (len, indices) = (problem.data.modes()[mode].len(), &problem.modes[mode].indices);
    if indices.len() == len {
        return factor;
    }
    let mut whole = Array2::zeros((len, factor.ncols()));
    for (&index, row) in indices.iter().zip(factor.rows()) {
        whole.row_mut(index as usize).assign(&row);
    }
    whole
}

/// Signs that make each column's sum positive, but for the last free mode's, which makes up for
/// the others. Fixed modes keep theirs.
fn signs(factors: &[Array2<f32>], fixed: &[usize]) -> Vec<Vec<f64>> {
    let mut signs = vec![vec![1.0; factors[0].ncols()]; factors.len()];
    let free: Vec<usize> = (0..factors.len()).filter(|mode| !fixed.contains(mode)).collect();
    if let Some((&last, others)) = free.split_last() {
        for &mode in others {
            for (r, _) in
                Norm::Sum.of_columns(&factors[mode]).into_iter().enumerate().filter(|&(_, sum)| sum < 0.0)
            {
                (signs[mode][r], signs[last][r]) = (-1.0, -signs[last][r]);
            }
        }
    }
    signs
}
