//! What a fit minimizes. Each loss has a module here, and a snippet `shaders/loss_*.wgsl`.

mod frobenius;
mod kl;

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use crate::Choice;
use crate::norm::Norm;
use crate::tensor::{Problem, Summary};

/// What a fit minimizes, over all cells. An absent entry is a zero.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, EnumMessage, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Loss {
    /// Σ x·ln(x/m) − x + m, which suits counts.
    Kl,
    /// ½ Σ (x − m)².
    Frobenius,
}

impl Choice for Loss {}

impl Loss {
    pub(crate) fn formula(self) -> &'static dyn Formula {
        match self {
            Self::Kl => &kl::Kl,
            Self::Frobenius => &frobenius::Frobenius,
        }
    }
}

/// All that solvers and models need to know about a loss, with x a value and m the model's.
///
/// A loss is a sum over the entries, plus a part that needs only the model, plus a part that needs
/// only the data. That is why an absent cell costs nothing.
pub(crate) trait Formula: Sync {
    /// Its name in a sentence.
    fn name(&self) -> &'static str;

    /// Its WGSL snippet. `shaders/model.wgsl` lists what that must define.
    fn wgsl(&self) -> &'static str;

    /// How the factors' columns are scaled to 1 during a run. That makes the model's part simple: the
    /// sum of the weights under [`Norm::Sum`], and under [`Norm::Length`] a product of Gram matrices.
    fn norm(&self) -> Norm;

    /// Multiplying x and m by s multiplies the loss by s to this power.
    fn degree(&self) -> i32;

    /// Whether the sparse pass works out m at each entry, and so yields the sum over the entries. If
    /// not, the pass is MTTKRP, and that sum follows from its result.
    fn pass_evaluates_model(&self) -> bool;

    /// What `verify` calls the sparse pass.
    fn pass_name(&self) -> &'static str;

    /// Whether a pseudo-count in the factors' cells is a prior that goes with this loss.
    fn takes_smoothing(&self) -> bool;

    /// The loss at one cell. At x = 0 it must be m to the [degree](Formula::degree), over that degree.
    fn at_cell(&self, x: f64, m: f64) -> f64;

    /// The part of the loss that no model changes. Backends leave it out.
    fn constant(&self, data: &Summary) -> f64;

    /// The loss of the trivial model, against which a gain is measured.
    fn trivial(&self, data: &Summary) -> f64;

    /// The size of the terms whose rounding errors a backend's measure carries, beside the gain's.
    fn rounded_terms(&self, data: &Summary) -> f64;
}

/// Turns a backend's measure into the data's own loss and gain.
#[derive(Clone, Copy)]
pub(crate) struct LossScaling {
    /// A backend's loss over the data's.
    pub scale: f64,
    constant: f64,
    /// The trivial model's loss, less the constant.
    trivial: f64,
    /// As [`Formula::rounded_terms`].
    pub rounded_terms: f64,
}

impl LossScaling {
    pub fn new(loss: Loss, problem: &Problem) -> Self {
        let (formula, data) = (loss.formula(), problem.data.summary());
        let constant = formula.constant(data);
        Self {
            scale: problem.scale.powi(formula.degree()),
            constant,
            trivial: formula.trivial(data) - constant,
            rounded_terms: formula.rounded_terms(data),
        }
    }

    pub fn loss(&self, measured: f64) -> f64 {
        (measured / self.scale + self.constant).max(0.0)
    }

    pub fn gain(&self, measured: f64) -> f64 {
        self.trivial - measured / self.scale
    }

    /// The size of the terms that cancel in a measure, in the data's units. Its error is some roundings
    /// of this.
    pub fn cancelled_terms(&self, measured: f64) -> f64 {
        self.rounded_terms + self.gain(measured).abs()
    }

    /// Whether rounding in `f32` may have moved a measure by more than a thousandth of the loss.
    pub fn is_blurred(&self, measured: f64) -> bool {
        self.loss(measured) < 2e-3 * self.cancelled_terms(measured)
    }
}
