//! What a backend is built for.

use super::{FLOOR, Precision};
use crate::Loss;
use crate::norm::Norm;

/// How a row B = U∘λ of the factor being refitted follows from its sums M. H is the product of
/// the other modes' Gram matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rule {
    /// Each cell is multiplied by the ratio of the gradient's negative and positive parts. Under
    /// Frobenius that is B ← B∘M / (B·H). Under KL the pass has done it already, so B ← M.
    Multiplicative,
    /// Each cell in turn takes its best non-negative value, for a loss that is quadratic.
    Hals,
    /// B ← M·H⁺, for a loss that is quadratic.
    LeastSquares,
}

/// What a backend is built for. Penalties are in the problem's scaled units.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub rank: usize,
    pub loss: Loss,
    pub rule: Rule,
    pub precision: Precision,
    /// The modes that are refitted, in order.
    pub free: Vec<usize>,
    /// Whether any update has momentum, which needs each factor's previous value. Only
    /// non-negative rules have.
    pub extrapolates: bool,
    pub l1: f32,
    pub l2: f32,
    /// By mode, what the penalties are multiplied by. Empty if all are 1.
    pub penalty_multipliers: Vec<f32>,
    pub smoothing: f32,
    /// For new rows of a smoothed model: the weights are the smoothed column sums times these,
    /// as they were in training. That keeps the rows independent of each other. Otherwise empty.
    pub shrink: Vec<f32>,
    pub task: Task,
}

/// The part of a [`Setup`] that a run may lower for a while.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Regularization {
    pub l1: f32,
    pub l2: f32,
    pub smoothing: f32,
}

/// The operations that a backend must have room and kernels for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    /// Those of [`Backend`](super::Backend).
    Updates,
    /// Those of [`Krylov`](super::Krylov), with a basis of this many vectors along one mode. The setup's rank is
    /// the size of a block.
    Svd { mode: usize, columns: usize },
    /// [`Projector::contract`](super::Projector::contract), with this many columns in each factor. The setup's rank is the most.
    Tucker { ranks: Vec<usize> },
}

impl Setup {
    /// Every mode free, and no momentum or penalty.
    pub fn plain(loss: Loss, rule: Rule, order: usize, rank: usize) -> Self {
        Self {
            rank,
            loss,
            rule,
            precision: Precision::F32,
            free: (0..order).collect(),
            extrapolates: false,
            l1: 0.0,
            l2: 0.0,
            penalty_multipliers: Vec::new(),
            smoothing: 0.0,
            shrink: Vec::new(),
            task: Task::Updates,
        }
    }

    /// For a task that only multiplies the tensor by signed factors, which is MTTKRP.
    pub fn projection(task: Task, order: usize, rank: usize) -> Self {
        Self { task, ..Self::plain(Loss::Frobenius, Rule::LeastSquares, order, rank) }
    }

    pub fn regularization(&self) -> Regularization {
        Regularization { l1: self.l1, l2: self.l2, smoothing: self.smoothing }
    }

    pub fn set_rule(&mut self, rule: Rule, Regularization { l1, l2, smoothing }: Regularization) {
        (self.rule, self.l1, self.l2, self.smoothing) = (rule, l1, l2, smoothing);
    }

    pub fn norm(&self) -> Norm {
        self.loss.formula().norm()
    }

    /// Whether an update totals the new rows' Gram matrix, and not their column sums.
    pub fn has_grams(&self) -> bool {
        match self.norm() {
            Norm::Sum => false,
            Norm::Length => true,
        }
    }

    pub fn pass_evaluates_model(&self) -> bool {
        self.loss.formula().pass_evaluates_model()
    }

    /// Whether the rule keeps every cell at 0 or more.
    pub fn is_non_negative(&self) -> bool {
        self.floor() >= 0.0
    }

    /// The columns of a mode's factor.
    pub fn columns(&self, mode: usize) -> usize {
        match &self.task {
            Task::Updates | Task::Svd { .. } => self.rank,
            Task::Tucker { ranks } => ranks[mode],
        }
    }

    /// The least cell of a unit column.
    pub fn floor(&self) -> f32 {
        match self.rule {
            Rule::Multiplicative => FLOOR,
            Rule::Hals => 0.0,
            Rule::LeastSquares => f32::MIN,
        }
    }

    /// The L1 and L2 penalties of one mode.
    pub fn penalties(&self, mode: usize) -> (f32, f32) {
        let times = self.penalty_multipliers.get(mode).copied().unwrap_or(1.0);
        (self.l1 * times, self.l2 * times)
    }

    pub fn has_penalties(&self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0
    }

    /// Whether the objective is more than the loss.
    pub fn is_regularized(&self) -> bool {
        self.has_penalties() || self.smoothing > 0.0
    }
}
