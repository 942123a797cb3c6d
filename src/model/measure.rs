//! How well a model fits a tensor, measured on the host.
//!
//! A backend gets the loss as a difference of sums in `f32`. Where a few values dominate, or the fit is
//! close, nothing is left of that but rounding. Here each entry's loss is taken by itself, in `f64`. Only
//! the absent cells need a difference, and that gets as many digits as it needs.

use std::ops::AddAssign;

use bytemuck::Pod;
use faer::fx128;
use ndarray::{Array1, Array2, ArrayD, Axis, LinalgScalar, aview1};
use rayon::prelude::*;

use super::{Model, Training};
use crate::Loss;
use crate::dense::RowMajor;
use crate::limits::MAX_ORDER;
use crate::norm::Norm;
use crate::tensor::{Problem, Tensor};

/// The most that a long sum in `f64` is off, as a fraction of its terms.
const F64_ERROR: f64 = 1e-14;

/// `f64`, or a pair of them with twice the digits.
trait Real: LinalgScalar + From<f64> + AddAssign + Pod + Send + Sync {
    fn rounded(self) -> f64;

    fn of(cell: f32) -> Self {
        f64::from(cell).into()
    }
}

impl Real for f64 {
    fn rounded(self) -> f64 {
        self
    }
}

impl Real for fx128 {
    fn rounded(self) -> f64 {
        self.0 + self.1
    }
}

/// What a model's values are made of.
#[derive(Clone, Copy)]
pub(crate) struct Parts<'a> {
    pub factors: &'a [Array2<f32>],
    pub weights: &'a [f32],
    /// A Tucker model has this in the place of its weights.
    pub core: Option<&'a ArrayD<f32>>,
}

/// How a loss is measured.
#[derive(Clone, Copy)]
pub(crate) struct Measurement {
    pub loss: Loss,
    /// Whether the model has the problem's rows and scale, as in a run, and not the tensor's.
    pub is_in_run: bool,
    /// A value that the model misses by no more than this fraction of it counts as met.
    pub slack: f64,
    /// The error that the result may have, as a fraction of it.
    pub accuracy: f64,
}

impl Parts<'_> {
    /// The loss over all cells, in the model's own scale.
    pub fn loss(self, problem: &Problem, how: Measurement) -> f64 {
        let (loss, cancelled) = self.loss_in::<f64>(problem, how);
        if F64_ERROR * cancelled <= how.accuracy * loss {
            loss
        } else {
            self.loss_in::<fx128>(problem, how).0
        }
    }

    /// Also gives the size of the terms that cancelled.
    fn loss_in<T: Real>(self, problem: &Problem, how: Measurement) -> (f64, f64) {
        let (formula, order) = (how.loss.formula(), problem.order());
        let (norm, to_model) = (formula.norm(), if how.is_in_run { 1.0 } else { problem.scale.recip() });
        let terms = |values: &mut Values<T>, rows: &[u32], x: f64| {
            let mut index = [0; MAX_ORDER];
            for (mode, &row) in rows.iter().enumerate() {
                index[mode] = if how.is_in_run { row } else { problem.modes[mode].indices[row as usize] };
            }
            let (x, m) = (x * to_model, values.at(&index[..order]));
            let reach = how.slack * x.abs();
            let nearest = m.rounded() + (x - m.rounded()).clamp(-reach, reach);
            let size = match norm {
                Norm::Sum => m,
                Norm::Length => m * m,
            };
            [formula.at_cell(x, nearest).into(), size]
        };
        let [at_entries, size_at_entries] = problem.sums(|| Values::new(self), terms);
        let cells: f64 = self.factors.iter().map(|factor| factor.nrows() as f64).product();
        if cells == problem.data.nonzeros() as f64 {
            return (at_entries.rounded().max(0.0), 0.0);
        }
        // One process speaks for all, so that all have the same bits whatever their CPUs.
        let mut size = [if problem.is_first() { self.size::<T>(norm) } else { T::zero() }];
        problem.data.processes().all_reduce(&mut size);
        let elsewhere = (size[0] - size_at_entries).rounded() / f64::from(formula.degree());
        (at_entries.rounded().max(0.0) + elsewhere.max(0.0), size[0].rounded())
    }

    /// Σ m or Σ m² over all cells.
    fn size<T: Real>(self, norm: Norm) -> T {
        let weights = aview1(self.weights).mapv(T::of);
        if norm == Norm::Sum {
            let sums =
                |factor: &Array2<f32>| factor.fold_axis(Axis(0), T::zero(), |&sum, &cell| sum + T::of(cell));
            return self.factors.iter().fold(weights, |products, factor| products * sums(factor)).sum();
        }
        let Some(core) = self.core else {
            let ones = Array2::ones((weights.len(), weights.len()));
            let grams = self.factors.iter().fold(ones, |product, factor| product * gram::<T>(factor));
            return weights.dot(&grams.dot(&weights));
        };
        // Rounding leaves the factors not quite orthonormal. Each product moves its mode to the end.
        let core: Array1<T> = core.iter().copied().map(T::of).collect();
        let mut turned = core.clone();
        for factor in self.factors {
            let (columns, rest) = (factor.ncols(), core.len() / factor.ncols());
            let unfolding = Array2::from_shape_fn((rest, columns), |(at, column)| turned[column * rest + at]);
            turned = unfolding.dot(&gram::<T>(factor)).into_iter().collect();
        }
        core.dot(&turned)
    }
}

fn gram<T: Real>(factor: &Array2<f32>) -> Array2<T> {
    const BLOCK_ROWS: usize = 512;
    const MOST_PARTS: usize = 16;
    let zeros = || Array2::zeros((factor.ncols(), factor.ncols()));
    let part_rows = factor.nrows().div_ceil(MOST_PARTS).max(BLOCK_ROWS);
    let parts: Vec<_> = factor.axis_chunks_iter(Axis(0), part_rows).collect();
    let part = |rows: ndarray::ArrayView2<f32>| {
        let blocks = rows.axis_chunks_iter(Axis(0), BLOCK_ROWS).map(|block| block.mapv(T::of));
        blocks.fold(zeros(), |sum, block| sum + block.t().dot(&block))
    };
    let parts: Vec<Array2<T>> = parts.into_par_iter().map(part).collect();
    parts.into_iter().fold(zeros(), |sum, part| sum + part)
}

/// A model's values at one cell after another. Sorted entries share their first rows, and so the work.
struct Values<'a, T> {
    parts: Parts<'a>,
    last_index: [u32; MAX_ORDER],
    /// After each mode: the weights or the core, times the rows of the modes so far.
    products: Vec<Vec<T>>,
}

impl<'a, T: Real> Values<'a, T> {
    fn new(parts: Parts<'a>) -> Self {
        let first = parts.core.map_or(parts.weights, |core| core.cells());
        let mut products = vec![first.iter().copied().map(T::of).collect::<Vec<T>>()];
        for (mode, factor) in parts.factors.iter().enumerate() {
            let len = products[mode].len();
            products.push(vec![T::zero(); if parts.core.is_some() { len / factor.ncols() } else { len }]);
        }
        Self { parts, last_index: [u32::MAX; MAX_ORDER], products }
    }

    fn at(&mut self, index: &[u32]) -> T {
        let shared = index.iter().zip(self.last_index).take_while(|&(&row, last)| row == last).count();
        for (mode, &row) in index.iter().enumerate().skip(shared) {
            let factor = &self.parts.factors[mode];
            let cells = &factor.cells()[row as usize * factor.ncols()..][..factor.ncols()];
            let (before, after) = self.products.split_at_mut(mode + 1);
            let (before, after) = (&before[mode], &mut after[0]);
            if self.parts.core.is_some() {
                after.fill(T::zero());
                for (slice, &cell) in before.chunks_exact(after.len()).zip(cells) {
                    for (sum, &product) in after.iter_mut().zip(slice) {
                        *sum += product * T::of(cell);
                    }
                }
            } else {
                for ((after, &before), &cell) in after.iter_mut().zip(before).zip(cells) {
                    *after = before * T::of(cell);
                }
            }
            self.last_index[mode] = row;
        }
        aview1(&self.products[index.len()]).sum()
    }
}

impl Model {
    fn parts(&self) -> Parts<'_> {
        Parts { factors: &self.factors, weights: &self.weights, core: self.core() }
    }

    /// The model at each entry of a tensor with its modes.
    pub(crate) fn values_at(&self, tensor: &Tensor) -> Vec<f64> {
        let value =
            |values: &mut Values<f64>, entry: usize| values.at(&tensor.index_of(entry)[..self.order()]);
        (0..tensor.nonzeros())
            .into_par_iter()
            .with_min_len(1 << 12)
            .map_init(|| Values::new(self.parts()), value)
            .collect()
    }

    /// Σ m² over all cells.
    pub(crate) fn squared_norm(&self) -> f64 {
        self.parts().size(Norm::Length)
    }

    /// The model with its loss and gain as measured on its training tensor.
    pub(crate) fn measured_on(self, problem: &Problem) -> Self {
        let how =
            Measurement { loss: self.training.options.loss, is_in_run: false, slack: 0.0, accuracy: 1e-3 };
        let loss = self.parts().loss(problem, how);
        let gain = how.loss.formula().trivial(problem.data.summary()) - loss;
        Self { training: Training { loss, gain, ..self.training }, ..self }
    }

    /// As [`Model::measured_on`], for a model whose history ends with its loss.
    pub(crate) fn measured_again(self, problem: &Problem) -> Self {
        let mut model = self.measured_on(problem);
        if let Some(last) = model.training.history.last_mut() {
            *last = model.training.loss;
        }
        model
    }
}
