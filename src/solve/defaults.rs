//! The defaults that depend on the data. `docs/preferences.md` has the measurements behind them.

use crate::model::{Kind, Loss, Options, Solver};
use crate::tensor::Tensor;

/// The pseudo-counts that a label gets over all components, if every tuple occurs once.
const PSEUDO_COUNTS: f64 = 5.0;
const SAMPLED_PSEUDO_COUNTS: f64 = 4.0;
/// A table with fewer entries is something to describe, not a sample to generalize from.
const FEWEST_ENTRIES: usize = 1000;

/// The sampler's sweeps. More did not predict better.
pub(super) const SWEEPS: usize = 200;

/// Smoothing sets aside probability for unseen tuples. By Good and Turing, they are about as
/// likely as those that were seen once.
pub(super) fn smoothing(options: &Options, tensor: &Tensor) -> f64 {
    let seen_once =
        || tensor.values().iter().filter(|&&value| value == 1.0).count() as f64 / tensor.summary().total;
    let per_label = match options.solver {
        _ if options.model != Kind::Ntf || options.loss != Loss::Kl => 0.0,
        Solver::Gibbs => SAMPLED_PSEUDO_COUNTS,
        _ if tensor.nonzeros() < FEWEST_ENTRIES || !tensor.holds_counts() => 0.0,
        _ => PSEUDO_COUNTS * seen_once(),
    };
    // Two digits, so that the summary's value repeats the run.
    format!("{:.1e}", per_label / options.rank as f64).parse().unwrap_or(0.0)
}
