//! The families of models, and the solvers that fit them.

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use crate::Choice;
use crate::norm::Norm;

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
    /// Non-negative tensor factorization; on a matrix, NMF.
    #[default]
    #[strum(to_string = "ntf", serialize = "nmf")]
    Ntf,
    /// Factors of any sign, by least squares.
    Parafac,
    /// Orthonormal factors, each of a rank of its own, around a dense core.
    Tucker,
    /// Truncated singular value decomposition of a matrix, as in LSA.
    #[strum(to_string = "svd", serialize = "lsa")]
    Svd,
}

impl Choice for Kind {}

impl Kind {
    /// Whether the model is a projection on orthonormal columns, which has a solver of its own.
    pub fn is_orthogonal(self) -> bool {
        match self {
            Self::Tucker | Self::Svd => true,
            Self::Ntf | Self::Parafac => false,
        }
    }

    /// Whether every cell and weight is 0 or more.
    pub fn is_non_negative(self) -> bool {
        match self {
            Self::Ntf => true,
            Self::Parafac | Self::Tucker | Self::Svd => false,
        }
    }

    /// The norm of a stored model's columns.
    pub(crate) fn norm(self) -> Norm {
        if self.is_non_negative() { Norm::Sum } else { Norm::Length }
    }
}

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
    /// `mu` for KL and `hals` for Frobenius, each with momentum, or `als` for PARAFAC. It also puts wasted
    /// components to use.
    #[default]
    Auto,
    /// Plain multiplicative updates.
    Mu,
    /// Plain hierarchical alternating least squares, for the Frobenius loss.
    Hals,
    /// Alternating least squares, for PARAFAC.
    Als,
    /// Gibbs sampling, for KL on counts. It predicts unseen tuples best, and runs on the CPU.
    Gibbs,
}

impl Choice for Solver {}
