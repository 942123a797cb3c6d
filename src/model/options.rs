//! The options that shape a model, as its file records them.

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use crate::Choice;
use crate::backend::Precision;
use crate::tensor::{Cuts, Weighting};

/// The family of a model.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumMessage,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Non-negative tensor factorization; on a matrix, NMF
    #[default]
    #[strum(to_string = "ntf", serialize = "nmf")]
    Ntf,
    /// Factors of any sign, by least squares
    Parafac,
    /// Orthonormal factors, each of a rank of its own, around a dense core
    Tucker,
    /// Truncated singular value decomposition of a matrix, as in LSA
    #[strum(to_string = "svd", serialize = "lsa")]
    Svd,
}

impl Choice for Kind {}

impl Kind {
    /// Whether the model is a projection on orthonormal columns, which has a solver of its own.
    pub fn is_orthogonal(self) -> bool {
        matches!(self, Self::Tucker | Self::Svd)
    }
}

/// What a fit minimizes, over all cells. An absent entry is a zero.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumMessage, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Loss {
    /// Σ x·ln(x/m) − x + m, which suits counts
    Kl,
    /// ½ Σ (x − m)²
    Frobenius,
}

impl Choice for Loss {}

/// How the loss is minimized.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumMessage,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Solver {
    /// The quickest to converge: `mu` for KL and `hals` for Frobenius, each with momentum; `als` for PARAFAC
    #[default]
    Auto,
    /// Plain multiplicative updates
    Mu,
    /// Plain hierarchical alternating least squares, for the Frobenius loss
    Hals,
    /// Alternating least squares, for PARAFAC
    Als,
    /// Gibbs sampling, for KL on counts. It predicts unseen tuples best, and runs on the CPU
    Gibbs,
}

impl Choice for Solver {}

/// Everything that shapes a model besides its data. [`Fit`](crate::Fit) sets each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Options {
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

impl Options {
    /// The runs of a fit, from consecutive seeds.
    pub fn runs(&self) -> usize {
        self.restarts.max(self.ensemble)
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
    pub options: Options,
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
