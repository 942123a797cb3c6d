//! Where a run begins: at a seeded random model, or at a given one.

use ndarray::Array2;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use crate::Model;
use crate::backend::{Setup, State};
use crate::dense::RowMajor;
use crate::norm::Norm;
use crate::tensor::Problem;

/// Rows drawn from one generator. Fixed, so that the thread count does not matter.
const BLOCK_ROWS: usize = 1024;

/// Uniform cells in (0, 1].
fn random_factor(rows: usize, rank: usize, seed: u64, mode: usize) -> Array2<f32> {
    let mut factor = Array2::zeros((rows, rank));
    let blocks = factor.cells_mut().par_chunks_mut(BLOCK_ROWS * rank);
    blocks.enumerate().for_each(|(block, cells)| {
        let stream = Pcg64Mcg::seed_from_u64(seed).random::<u64>() ^ (block as u64) << 3 ^ mode as u64;
        let mut random = Pcg64Mcg::seed_from_u64(stream);
        cells.fill_with(|| 1.0 - random.random::<f32>());
    });
    factor
}

/// A model whose total is the data's, divided equally among its components.
pub(crate) fn random(problem: &Problem, setup: &Setup, seed: u64) -> State {
    let mut weights = vec![problem.total().abs().max(1.0) / setup.rank as f64; setup.rank];
    let factor = |(mode, rows)| {
        let mut factor = random_factor(rows, setup.rank, seed, mode);
        let (sums, norms) = (Norm::Sum.of_columns(&factor), setup.norm().normalize(&mut factor));
        for (weight, (norm, sum)) in weights.iter_mut().zip(norms.iter().zip(sums)) {
            *weight *= norm / sum;
        }
        factor
    };
    let factors = problem.shape().into_iter().enumerate().map(factor).collect();
    balanced(factors, weights.into_iter().map(|weight| weight as f32).collect())
}

/// A state with each weight divided equally among the modes.
pub(crate) fn balanced(factors: Vec<Array2<f32>>, weights: Vec<f32>) -> State {
    let order = factors.len();
    let scales = Array2::from_shape_fn((order, weights.len()), |(_, r)| weights[r].powf(1.0 / order as f32));
    State { factors, weights, scales, grams: Vec::new(), previous: Vec::new() }
}

/// A given model, matched to the tensor by its labels. Labels that it lacks, and all of the mode
/// `afresh`, start at random, as large as its average row.
pub(crate) fn from_model(
    problem: &Problem,
    setup: &Setup,
    model: &Model,
    seed: u64,
    afresh: Option<usize>,
) -> State {
    let (order, per_factor) = (problem.order(), problem.scale.powf(1.0 / problem.order() as f64));
    let mut weights: Vec<f64> =
        model.weights().iter().map(|&weight| f64::from(weight) * problem.scale).collect();
    let mut scales = model.scales().cloned();
    let mut factors = Vec::new();
    for mode in 0..order {
        let (given, rows) = (model.factor(mode), &problem.modes[mode].indices);
        let (ours, theirs) = (&problem.data.modes()[mode], &model.modes()[mode]);
        let mut factor = random_factor(rows.len(), setup.rank, seed, mode) * (2.0 / given.nrows() as f32);
        if afresh != Some(mode) {
            let has_same_rows = ours == theirs;
            for (mut row, &index) in factor.rows_mut().into_iter().zip(rows) {
                let index = index as usize;
                if let Some(known) = if has_same_rows { Some(index) } else { theirs.find(&ours.label(index)) }
                {
                    row.assign(&given.row(known));
                }
            }
        }
        if setup.is_non_negative() {
            factor.mapv_inplace(f32::abs);
        }
        let norms = setup.norm().normalize(&mut factor);
        factor.mapv_inplace(|cell| cell.max(setup.floor()));
        for (weight, norm) in weights.iter_mut().zip(&norms) {
            *weight *= norm;
        }
        if let Some(scales) = &mut scales {
            for (scale, norm) in scales.row_mut(mode).iter_mut().zip(&norms) {
                *scale *= (norm * per_factor) as f32;
            }
        }
        factors.push(factor);
    }
    // A multiplicative rule could never raise a weight from zero.
    let least =
        weights.iter().fold(1.0, |most, &weight| weight.max(most)) * f64::from(setup.floor().max(0.0));
    let state =
        balanced(factors, weights.into_iter().map(|weight| weight.clamp(least, 1e18) as f32).collect());
    State { scales: scales.unwrap_or(state.scales), ..state }
}
