//! The options that a stored file records. A field may join with a default, but none may change.

use serde::{Deserialize, Serialize};

use super::{Kind, Solver};
use crate::tensor::{Cuts, Weighting};
use crate::{Loss, Precision};

/// Everything that shaped a model besides its data, as format version 1 of a model file or a checkpoint
/// records it. No solver reads it, so [`Fit`](crate::Fit) can change while old files still open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OptionsV1 {
    /// The family of the model.
    pub model: Kind,
    /// The number of components of one run. For Tucker, the most columns of any factor.
    pub rank: usize,
    /// For Tucker, the columns of each factor, unless all have `rank`.
    #[serde(default)]
    pub ranks: Vec<usize>,
    /// What was left out of the tensor first.
    #[serde(flatten)]
    pub cuts: Cuts,
    /// How the rest was weighted.
    #[serde(default)]
    pub weight: Weighting,
    /// What is minimized.
    pub loss: Loss,
    /// How it is minimized.
    pub solver: Solver,
    /// The most iterations of one run.
    pub iterations: usize,
    /// The change per iteration, relative to the gain, that ends a run.
    pub tolerance: f64,
    /// The pseudo-count that KL adds to every factor cell.
    pub smoothing: f64,
    /// The penalty on Σ|a| over the factors' cells.
    pub l1: f64,
    /// The penalty on ½Σa² over the factors' cells.
    pub l2: f64,
    /// By mode, what both penalties are multiplied by, unless that is 1 for all.
    #[serde(default)]
    pub penalty_shares: Vec<f64>,
    /// The seed of the first random start.
    pub seed: u64,
    /// The number of runs, of which the best is kept.
    pub restarts: usize,
    /// The number of runs whose mean is the model.
    #[serde(default = "one")]
    pub ensemble: usize,
    /// What the gathers read.
    pub precision: Precision,
    /// The checksum of the model that the run started from, if it was not a random start.
    pub init: Option<u32>,
    /// The modes of that model which were held fixed, counted from 0.
    pub fixed: Vec<usize>,
}

fn one() -> usize {
    1
}
