//! The options as a caller gave them, before any check.
//!
//! Checking takes each option out of the request. Whatever nothing has taken is then refused, so a new
//! option applies to no method until that method takes it.

use std::sync::Arc;

use super::Checkpoints;
use crate::limits::MAX_RANK;
use crate::tensor::{Cuts, Weighting};
use crate::{Error, Hint, Kind, Loss, Model, Precision, Result, Setting, Solver};

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub model: Option<Kind>,
    /// None, one, or one for each mode.
    pub ranks: Vec<usize>,
    pub loss: Option<Loss>,
    pub solver: Solver,
    pub cuts: Option<Cuts>,
    pub weight: Option<Weighting>,
    pub smoothing: Option<f64>,
    pub l1: Option<f64>,
    pub l2: Option<f64>,
    pub penalty_shares: Vec<f64>,
    pub precision: Precision,
    pub init: Option<Arc<Model>>,
    pub fix: Vec<usize>,
    pub seed: u64,
    pub iterations: Option<usize>,
    pub tolerance: Option<f64>,
    pub restarts: Option<usize>,
    pub ensemble: Option<usize>,
    pub checkpoints: Option<Checkpoints>,
}

impl Request {
    const RANK: usize = 50;

    /// Refuses a value that is wrong whatever the method.
    pub fn check_ranges(&self) -> Result<()> {
        if let Some(rank) =
            self.ranks.iter().chain([&self.rank()]).find(|rank| !(1..=MAX_RANK).contains(rank))
        {
            return Err(Error::out_of_range(Setting::Rank, rank, format!("from 1 to {MAX_RANK}")));
        }
        let mut amounts = vec![(Setting::L1, self.l1.unwrap_or(0.0)), (Setting::L2, self.l2.unwrap_or(0.0))];
        amounts.extend(self.tolerance.map(|tolerance| (Setting::Tolerance, tolerance)));
        amounts.extend(self.smoothing.map(|smoothing| (Setting::Smoothing, smoothing)));
        amounts.extend(self.penalty_shares.iter().map(|&multiplier| (Setting::PenaltyShares, multiplier)));
        for (setting, amount) in amounts {
            if !(amount >= 0.0 && amount.is_finite()) {
                return Err(Error::out_of_range(setting, amount, "a finite number of 0 or more"));
            }
        }
        for (setting, runs) in [(Setting::Restarts, self.restarts), (Setting::Ensemble, self.ensemble)] {
            if runs == Some(0) {
                return Err(Error::out_of_range(setting, 0, "1 or more, since it counts the runs"));
            }
        }
        self.cuts.iter().try_for_each(|cuts| cuts.most_labels(cuts.keep.len()).map(drop))
    }

    /// The number of components. If each mode has its own, the largest.
    pub fn rank(&self) -> usize {
        let given = self.ranks.iter().copied().max();
        given.or(self.init.as_deref().map(Model::rank)).unwrap_or(Self::RANK)
    }

    /// Refuses the first option that is still here and would have made a difference.
    pub fn refuse_the_rest(self, method: &str) -> Result<()> {
        // Every field is named, so that a new one cannot be passed over.
        let Self {
            model,
            ranks,
            loss,
            solver,
            cuts,
            weight,
            smoothing,
            l1,
            l2,
            penalty_shares,
            precision,
            init,
            fix,
            seed: _,
            iterations: _,
            tolerance: _,
            restarts,
            ensemble,
            checkpoints,
        } = self;
        if ranks.len() > 1 {
            return Err(
                Error::options("only a Tucker model has a rank for each mode").with_hint("pass one rank")
            );
        }
        let cuts = cuts.unwrap_or_default();
        let options = [
            (Setting::Model, model.is_some()),
            (Setting::Loss, loss.is_some()),
            (Setting::Solver, solver != Solver::Auto),
            (Setting::MinCount, cuts.min_count > 0.0),
            (Setting::Keep, !cuts.keep.is_empty()),
            (Setting::Weight, weight.is_some_and(|weight| weight != Weighting::None)),
            (Setting::Smoothing, smoothing.is_some_and(|smoothing| smoothing > 0.0)),
            (Setting::L1, l1.is_some_and(|l1| l1 > 0.0)),
            (Setting::L2, l2.is_some_and(|l2| l2 > 0.0)),
            (Setting::PenaltyShares, !penalty_shares.is_empty()),
            (Setting::Precision, precision != Precision::F32),
            (Setting::Init, init.is_some()),
            (Setting::Fix, !fix.is_empty()),
            (Setting::Restarts, restarts.is_some_and(|runs| runs > 1)),
            (Setting::Ensemble, ensemble.is_some_and(|runs| runs > 1)),
            (Setting::Resume, checkpoints.is_some_and(|checkpoints| checkpoints.resume)),
        ];
        match options.into_iter().find(|(_, is_left)| *is_left) {
            Some((setting, _)) => {
                Err(Error::inapplicable(setting, method).with_hint(Hint::LeaveOut(setting)))
            }
            None => Ok(()),
        }
    }
}
