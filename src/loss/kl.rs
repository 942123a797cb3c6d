//! The generalized Kullback–Leibler divergence, which is the Poisson likelihood of counts.

use super::Formula;
use crate::norm::Norm;
use crate::tensor::{Summary, x_ln_x};

/// Σ x·ln(x/m) over the entries, plus Σ m, less Σ x.
pub(super) struct Kl;

impl Formula for Kl {
    fn name(&self) -> &'static str {
        "the KL loss"
    }

    fn wgsl(&self) -> &'static str {
        include_str!("../../shaders/loss_kl.wgsl")
    }

    fn norm(&self) -> Norm {
        Norm::Sum
    }

    fn degree(&self) -> i32 {
        1
    }

    fn pass_evaluates_model(&self) -> bool {
        true
    }

    fn pass_name(&self) -> &'static str {
        "KL pass"
    }

    fn takes_smoothing(&self) -> bool {
        true
    }

    fn at_cell(&self, x: f64, m: f64) -> f64 {
        x * (x / m.max(f64::MIN_POSITIVE.sqrt())).ln() + (m - x)
    }

    fn constant(&self, data: &Summary) -> f64 {
        -data.total
    }

    /// The best model of rank 1, which is the outer product of the marginals over total^(order − 1).
    fn trivial(&self, data: &Summary) -> f64 {
        let totals = data.marginals.iter().flat_map(|marginal| &marginal.totals);
        let spread = (data.marginals.len() - 1) as f64 * x_ln_x(data.total);
        (data.x_ln_x - totals.copied().map(x_ln_x).sum::<f64>() + spread).max(0.0)
    }

    fn rounded_terms(&self, data: &Summary) -> f64 {
        self.trivial(data) + data.total
    }
}
