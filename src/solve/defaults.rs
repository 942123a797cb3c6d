//! The defaults that depend on the data. `docs/preferences.md` has the measurements behind them.

use crate::model::{Kind, Loss, Options, Solver};
use crate::tensor::Tensor;

/// The pseudo-count of a cell, if every tuple occurs once.
const PSEUDO_COUNT: f64 = 0.1;
/// The sampler does best with this many for a label over all components.
const SAMPLED_PSEUDO_COUNTS: f64 = 4.0;
/// A table with fewer entries is something to describe, not a sample to generalize from.
const FEWEST_ENTRIES: u64 = 1000;

/// The sampler's sweeps. More did not predict better.
pub(super) const SWEEPS: usize = 200;

/// Smoothing sets aside probability for unseen tuples. By Good and Turing, they are about as
/// likely as those that were seen once.
pub(super) fn smoothing(options: &Options, tensor: &Tensor) -> f64 {
    let seen_once = || {
        tensor.in_all(tensor.values().iter().filter(|&&value| value == 1.0).count() as f64)
            / tensor.summary().total
    };
    let smoothing = match options.solver {
        _ if options.model != Kind::Ntf || options.loss != Loss::Kl => 0.0,
        Solver::Gibbs => SAMPLED_PSEUDO_COUNTS / options.rank as f64,
        _ if tensor.all_nonzeros() < FEWEST_ENTRIES || !tensor.holds_counts() => 0.0,
        _ => PSEUDO_COUNT * seen_once(),
    };
    // Two digits, so that the summary's value repeats the run.
    format!("{smoothing:.1e}").parse().unwrap_or(0.0)
}
