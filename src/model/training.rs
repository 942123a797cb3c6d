//! How a model came about.

use serde::{Deserialize, Serialize};

use super::OptionsV1;

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stop {
    /// The objective changed by less than the tolerance.
    Converged,
    /// The iterations ran out first.
    IterationLimit,
}

/// How a model came about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Training {
    /// The options of the fit.
    pub options: OptionsV1,
    /// The number of entries of the tensor.
    pub nonzeros: u64,
    /// The sum of its values.
    pub total: f64,
    /// Why the run ended.
    pub stop: Stop,
    /// The loss of this model, without penalties.
    pub loss: f64,
    /// A trivial model's loss minus this one's. The trivial model is the best one of rank 1 under
    /// KL, and all zeros under Frobenius.
    pub gain: f64,
    /// The loss after each iteration; of an ensemble, that of its first run. The Gibbs sampler leaves
    /// each count out of the model that predicts it, so its losses are higher.
    pub history: Vec<f64>,
    /// Each run, if there were several.
    pub restarts: Vec<Restart>,
    /// For each component, its mean congruence with its match in the other runs.
    pub stability: Vec<f64>,
}

/// One of several runs from different starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Restart {
    /// The seed that repeats this run alone.
    pub seed: u64,
    /// Its loss.
    pub loss: f64,
    /// Its factor match score against the run that was kept.
    pub score: f64,
}
