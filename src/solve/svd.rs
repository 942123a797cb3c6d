//! Truncated SVD. The device multiplies by X·Xᵀ along the matrix's shorter side, and keeps the vectors.

use ndarray::{Array2, Axis, s};

use super::job::Job;
use super::lanczos::{Estimates, Lanczos, basis_columns, block_size};
use super::reduce::{Listener, Trace};
use crate::Result;
use crate::backend::{Pass, Projector};
use crate::dense::{cross, eigen, rotate};
use crate::model::{Model, Stop};

/// A singular value below this share of the largest is rounding error.
const NOISE: f64 = 1e-6;

pub(super) fn fit(job: &Job, projector: &mut dyn Projector, seed: u64, watch: Listener) -> Result<Model> {
    let (shape, options) = (job.problem.shape(), job.options);
    let (short, long) = if shape[0] <= shape[1] { (0, 1) } else { (1, 0) };
    let vectors = projector.krylov(short, basis_columns(shape[short], options.rank))?;
    let (mut lanczos, mut trace) =
        (Lanczos::new(vectors, shape[short], options.rank, seed)?, Trace::new(job, watch));
    let stop = loop {
        let estimates = lanczos.cycle()?;
        trace.push(estimates.values.sum())?;
        let is_converged = has_converged(&estimates, options.tolerance);
        if is_converged && !lanczos.may_lack_ties(&estimates.values) {
            break Stop::Converged;
        } else if trace.len() >= options.iterations {
            break Stop::IterationLimit;
        } else if is_converged {
            lanczos.restart_with_ties(&estimates.values)?;
        }
    };

    // X·Xᵀ squares the range of the values. The last step works on X itself, which restores the
    // small ones' digits.
    let (left, mut factors) =
        (lanczos.into_vectors()?, [0, 1].map(|mode| Array2::zeros((shape[mode], options.rank))));
    let (rank, block) = (left.ncols(), block_size(options.rank));
    for (first, left) in (0..).step_by(block).zip(left.axis_chunks_iter(Axis(1), block)) {
        projector.set_factor(short, left)?;
        projector.sparse_pass(long, Pass::Sums)?;
        let columns = s![.., first..first + left.ncols()];
        factors[long].slice_mut(columns).assign(&projector.sums(long)?.slice(s![.., ..left.ncols()]));
        factors[short].slice_mut(columns).assign(&left);
    }
    let right = factors[long].slice(s![.., ..rank]);
    let (squares, rotation) = eigen(cross(right, right).view())?;
    factors.iter_mut().for_each(|factor| rotate(factor.slice_mut(s![.., ..rank]), &rotation));
    let is_live = |r: usize| squares.get(r).is_some_and(|&square| square > NOISE * NOISE * squares[0]);
    let weights: Vec<f32> = (0..options.rank).map(|r| is_live(r).into()).collect();
    Model::from_solution(job.problem, factors.into(), &weights, None, trace.finish(stop, squares.sum()))
}

/// A value's error goes with the square of its residual.
fn has_converged(Estimates { values, residuals }: &Estimates, tolerance: f64) -> bool {
    let noise = NOISE * NOISE * values[0];
    let is_small =
        |(&residual, &value): (&f64, &f64)| residual <= tolerance.sqrt() * value || value + residual <= noise;
    residuals.as_ref().is_none_or(|residuals| tolerance > 0.0 && residuals.iter().zip(values).all(is_small))
}
