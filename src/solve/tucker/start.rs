//! Where a Tucker run begins: near the higher-order SVD, whose factors are the leading singular vectors of
//! the tensor's unfoldings. From a random start, orthogonal iteration often ends in a poorer optimum.

use ndarray::{Array2, Axis};

use crate::solve::run_options::RunOptions;
use crate::tensor::{Entry, Problem, indexed_modes, scatter};
use crate::{Device, Fit, Result};

/// An unfolding's columns are hashed into this many, which bounds the memory and keeps their span.
const MOST_COLUMNS: usize = 1 << 16;
/// A start need not be exact. Where the leading vectors stand out, this finds them. Where they do not, each
/// seed has a start of its own.
const TOLERANCE: f64 = 0.1;

/// Up to `count` orthonormal columns. They come from the CPU, and so are the same for every device.
pub(super) fn leading_vectors(
    problem: &Problem,
    mode: usize,
    count: usize,
    seed: u64,
) -> Result<Array2<f32>> {
    let (data, shape) = (&problem.data, problem.shape());
    let others = || (0..shape.len()).filter(|&other| other != mode);
    let fibers = others().fold(1, |fibers: usize, other| fibers.saturating_mul(shape[other]));
    // A matrix's start is its answer, which the iteration would be slow to refine.
    let (columns, tolerance) = match shape.len() {
        2 => (fibers, RunOptions::TOLERANCE),
        _ => (fibers.min(MOST_COLUMNS), TOLERANCE),
    };
    let row = |entry: Entry, mode: usize| problem.modes[mode].row(entry.row(mode) as u32);
    let column = |entry: Entry| {
        if columns == fibers {
            others().fold(0, |column, other| column * shape[other] as u32 + row(entry, other))
        } else {
            scatter(others().map(|other| row(entry, other)).chain([seed as u32])) % MOST_COLUMNS as u32
        }
    };
    let modes = indexed_modes(&[shape[mode], columns])?;
    let unfolding =
        data.rebuilt(modes, |entry, side| Some(if side == 0 { row(entry, mode) } else { column(entry) }))?;
    let svd =
        Fit::svd(count).tolerance(tolerance).seed(seed).device(Device::cpu()).run(unfolding.whole()?)?;
    Ok(svd.factor(0).slice_axis(Axis(1), (..svd.live_components()).into()).to_owned())
}
