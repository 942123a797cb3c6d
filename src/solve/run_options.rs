//! How many runs a fit has, and when each of them stops.

use super::method::Profile;
use super::request::Request;
use crate::limits::MAX_ENSEMBLE_RANK;
use crate::{Error, Hint, Result, Setting};

#[derive(Clone, Copy, Debug)]
pub(crate) struct RunOptions {
    /// The most iterations of one run.
    pub iterations: usize,
    pub tolerance: f64,
    pub runs: Runs,
    /// Of the first run.
    pub seed: u64,
}

/// How many runs there are, and how they become one model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Runs {
    /// A single run is the best of one.
    BestOf(usize),
    MeanOf(usize),
}

/// How much something moved that should come to rest, such as the objective between two checks.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub amount: f64,
    /// What the tolerance is a fraction of.
    pub relative_to: f64,
    /// The most that rounding explains.
    pub noise: f64,
}

impl RunOptions {
    pub const TOLERANCE: f64 = 1e-5;

    pub(super) fn take(request: &mut Request, profile: &Profile) -> Result<Self> {
        let iterations = request.iterations.take().unwrap_or(profile.iterations);
        if iterations == 0 && !profile.starts_from_a_model {
            return Err(Error::inapplicable(Setting::Iterations.to(0.0), &profile.name)
                .with_hint(Hint::LeaveOut(Setting::Iterations)));
        }
        let restarts = if profile.has_restarts { request.restarts.take() } else { None };
        let ensemble = if profile.has_ensembles { request.ensemble.take() } else { None };
        let runs = match (restarts.unwrap_or(1), ensemble.unwrap_or(1)) {
            (restarts, 1) => Runs::BestOf(restarts),
            (1, members) if members.saturating_mul(request.rank()) <= MAX_ENSEMBLE_RANK => {
                Runs::MeanOf(members)
            }
            (1, members) => {
                let most = MAX_ENSEMBLE_RANK / request.rank();
                let allowed =
                    format!("at most {most}, for no more than {MAX_ENSEMBLE_RANK} components in all");
                return Err(Error::out_of_range(Setting::Ensemble, members, allowed));
            }
            _ => {
                let reason = "one keeps the best run, and the other keeps them all";
                return Err(Error::conflict(Setting::Restarts, Setting::Ensemble, reason)
                    .with_hint("pass only one of them"));
            }
        };
        let tolerance = request.tolerance.take().unwrap_or(Self::TOLERANCE);
        Ok(Self { iterations, tolerance, runs, seed: request.seed })
    }

    pub fn run_count(&self) -> usize {
        match self.runs {
            Runs::BestOf(count) | Runs::MeanOf(count) => count,
        }
    }

    /// Runs have consecutive seeds.
    pub fn seed_of(&self, run: usize) -> u64 {
        self.seed.wrapping_add(run as u64)
    }

    /// The stopping rule of every method. Each says which changes show whether it has come to rest.
    pub fn has_converged(&self, changes: impl IntoIterator<Item = Change>) -> bool {
        let is_small =
            |change: Change| change.amount.abs() <= change.noise.max(self.tolerance * change.relative_to);
        self.tolerance > 0.0 && changes.into_iter().all(is_small)
    }
}
