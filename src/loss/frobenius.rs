//! Half the squared distance between the tensor and the model.

use super::Formula;
use crate::norm::Norm;
use crate::tensor::Summary;

/// −Σ x·m over the entries, plus ½ Σ m², plus ½ Σ x².
pub(super) struct Frobenius;

impl Formula for Frobenius {
    fn name(&self) -> &'static str {
        "the Frobenius loss"
    }

    fn wgsl(&self) -> &'static str {
        include_str!("../../shaders/loss_frobenius.wgsl")
    }

    fn norm(&self) -> Norm {
        Norm::Length
    }

    fn degree(&self) -> i32 {
        2
    }

    fn pass_evaluates_model(&self) -> bool {
        false
    }

    fn pass_name(&self) -> &'static str {
        "MTTKRP"
    }

    fn takes_smoothing(&self) -> bool {
        false
    }

    fn at_cell(&self, x: f64, m: f64) -> f64 {
        (x - m) * (x - m) / 2.0
    }

    fn constant(&self, data: &Summary) -> f64 {
        data.squares / 2.0
    }

    /// The model of all zeros.
    fn trivial(&self, data: &Summary) -> f64 {
        data.squares / 2.0
    }

    /// A measure is the gain with its sign turned, so no larger terms cancel in it.
    fn rounded_terms(&self, _: &Summary) -> f64 {
        0.0
    }
}
