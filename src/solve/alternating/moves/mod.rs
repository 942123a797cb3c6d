//! Moves that take a run out of a poor optimum, by putting wasted components to better use.
//!
//! Updates change a model a little at a time. They never part two frames that share a component, and
//! never revive a dead one. A move frees the components that cost the least to lose, by merging each into
//! its nearest neighbour, and spends them where they gain the most. Gains and costs are only estimated
//! here: the run keeps a move if it then finds its objective lower.

mod frobenius;
mod kl;

use std::sync::OnceLock;

use ndarray::{Array1, Array2, Axis, aview1};
use rand_pcg::Pcg64Mcg;

use crate::backend::{Backend, Setup, State};
use crate::solve::start;
use crate::tensor::{Problem, Sample};
use crate::{Loss, Result};

/// The copies of the factors that the host holds while it tries a move.
pub(super) const FACTOR_COPIES: usize = 3;

/// What moves need to know of the data. Each part is worked out when it is first needed.
#[derive(Default)]
pub(crate) struct Clues {
    sample: OnceLock<Sample>,
    row_squares: OnceLock<Vec<Vec<f64>>>,
}

/// Which swaps are worth proposing. Amounts are in the problem's scaled units.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub least_gain: f64,
    pub most_cost: f64,
}

/// What swapping one component for another is expected to do to the objective.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    /// Of the new one.
    pub gain: f64,
    /// Of losing the old one.
    pub cost: f64,
}

impl Estimate {
    /// An estimate leaves out that all other components adapt, which raises a gain and lowers a cost.
    fn is_promising(self, bounds: Bounds) -> bool {
        self.gain > bounds.least_gain && self.cost <= bounds.most_cost.min(2.0 * self.gain)
    }
}

/// Swaps that can be made together, the most promising first.
pub(super) trait Swaps {
    fn estimates(&self) -> Vec<Estimate>;

    /// Makes the first `count` in the state for which they were proposed. Columns need not stay unit ones.
    fn apply(&self, state: &mut State, count: usize);
}

pub(super) struct Proposer<'a> {
    pub problem: &'a Problem,
    pub setup: &'a Setup,
    pub clues: &'a Clues,
    pub state: &'a State,
    pub bounds: Bounds,
}

impl Proposer<'_> {
    /// It may leave another model in the backend.
    pub fn swaps(&self, backend: &mut dyn Backend, random: &mut Pcg64Mcg) -> Result<Box<dyn Swaps>> {
        Ok(match self.setup.loss {
            Loss::Kl => Box::new(kl::propose(self, random)),
            Loss::Frobenius => Box::new(frobenius::propose(self, backend, random)?),
        })
    }

    /// Each row's fraction of the total.
    fn frequencies(&self, mode: usize) -> Array1<f32> {
        let summary = self.problem.data.summary();
        let of_row = |&index: &u32| (summary.marginals[mode].totals[index as usize] / summary.total) as f32;
        self.problem.modes[mode].indices.iter().map(of_row).collect()
    }

    /// Whether cells that have fallen to zero hold the run back. Under KL they change only by factors, so
    /// they stay there, unless smoothing keeps them up.
    pub fn has_stuck_zeros(&self) -> bool {
        /// Pseudo-counts below this fraction of the counts do not.
        const SLIGHT: f64 = 0.05;
        let Self { problem, setup, .. } = self;
        let cells = (setup.rank * problem.shape().iter().sum::<usize>()) as f64 / problem.order() as f64;
        match setup.loss {
            Loss::Kl => f64::from(setup.smoothing) * cells < SLIGHT * problem.total(),
            Loss::Frobenius => false,
        }
    }

    /// The state with each column drawn toward the rows' frequencies. It keeps its theme, and all rows can
    /// choose again.
    pub fn softened(&self) -> State {
        const DRAWN: f32 = 0.93;
        let mut state = self.state.clone();
        for (mode, factor) in state.factors.iter_mut().enumerate() {
            let frequencies = self.frequencies(mode).insert_axis(Axis(1));
            factor.zip_mut_with(&frequencies, |cell, frequency| *cell += DRAWN * (frequency - *cell));
        }
        state
    }

    /// The model against which gains are measured, with all other components dead.
    pub fn trivial_model(&self) -> State {
        let Self { problem, setup, .. } = self;
        let mut factors: Vec<_> =
            problem.shape().into_iter().map(|rows| Array2::zeros((rows, setup.rank))).collect();
        let mut weights = vec![0.0; setup.rank];
        match setup.loss {
            Loss::Kl => {
                for (mode, factor) in factors.iter_mut().enumerate() {
                    factor.column_mut(0).assign(&self.frequencies(mode));
                }
                weights[0] = problem.total() as f32;
            }
            Loss::Frobenius => {}
        }
        start::balanced(factors, weights)
    }

    /// The state after the first `count` swaps.
    pub fn moved(&self, swaps: &dyn Swaps, count: usize) -> State {
        let (mut state, order) = (self.state.clone(), self.problem.order());
        swaps.apply(&mut state, count);
        for factor in &mut state.factors {
            for (weight, norm) in state.weights.iter_mut().zip(self.setup.norm().normalize(factor)) {
                *weight *= norm as f32;
            }
        }
        // A dead component stays dead, where flat columns would bring it back as a twin of the other dead ones.
        let (is_live, floor) =
            (aview1(&state.weights).mapv(|weight| f32::from(weight > 0.0)), self.setup.floor());
        for factor in &mut state.factors {
            factor.zip_mut_with(&is_live, |cell, is_live| *cell = (*cell * is_live).max(floor));
        }
        // Penalties divide a weight unevenly among the modes. A component whose weight has changed divides
        // it as the heaviest one does.
        let old = self.state;
        let heaviest = (0..old.weights.len()).max_by(|&a, &b| old.weights[a].total_cmp(&old.weights[b]));
        state.scales = Array2::from_shape_fn(old.scales.dim(), |(mode, r)| {
            let has_stayed = (state.weights[r] - old.weights[r]).abs() < 0.01 * old.weights[r];
            let like = old.scales.column(if has_stayed { r } else { heaviest.unwrap_or(r) });
            let root = |weight: f32| weight.powf(1.0 / order as f32);
            root(state.weights[r])
                * if like.product() > 0.0 { like[mode] / root(like.product()) } else { 1.0 }
        });
        state
    }
}

/// The places of some amounts, from the least to the most.
fn ascending(amounts: &[f64]) -> Vec<usize> {
    let mut places: Vec<usize> = (0..amounts.len()).collect();
    places.sort_by(|&a, &b| amounts[a].total_cmp(&amounts[b]));
    places
}
