//! How a run of alternating updates tells whether its objective still falls.

use super::record::CHECK_INTERVAL;
use super::run::UpdateRun;
use crate::Result;
use crate::backend::{Measure, Precision, State};
use crate::model::{Measurement, Parts};
use crate::solve::run_options::Change;

/// A run is slow once an iteration gains less than this fraction of the stake.
const SLOW: f64 = 3e-4;
/// The host's measures are costly, so they are at least this many iterations apart.
const HOST_INTERVAL: usize = 16;
/// A value of the model jitters by some roundings in `f32`, even once it has settled.
const JITTER: f64 = 8.0 * f32::EPSILON as f64;

/// How quickly the objective falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    Quick,
    /// The model has its shape, and is being refined.
    Slow,
    /// By less than the tolerance.
    AtRest,
}

impl UpdateRun<'_> {
    /// The most that rounding moves a backend's measure.
    pub(super) fn noise(&self, loss: f64) -> f64 {
        // The mirror's errors cancel over many small terms, but not over the heavy ones of a close fit.
        let roundings = match self.setup.precision {
            Precision::Mixed if self.is_close_fit() => 64.0,
            Precision::F32 | Precision::Mixed => 2.0,
        };
        roundings * f64::from(f32::EPSILON) * self.job.scaling.cancelled_terms(loss) * self.job.scaling.scale
    }

    /// What a change of the objective is judged against. On sparse data the loss hardly moves, so that is
    /// the gain. Once most of the data is explained, what matters is what is left.
    pub(super) fn stake(&self, loss: f64) -> f64 {
        let scaling = &self.job.scaling;
        scaling.gain(loss).abs().min(scaling.loss(loss)) * scaling.scale
    }

    /// The objective and the stake by the host's measure, given the backend's of the same state. The
    /// objective includes the loss's constant.
    pub(super) fn measure_on_host(&self, state: &State, measure: Measure) -> (f64, f64) {
        let how = Measurement { loss: self.setup.loss, is_in_run: true, slack: JITTER, accuracy: 1e-5 };
        let loss = Parts { factors: &state.factors, weights: &state.weights, core: None }
            .loss(&self.job.problem, how);
        // A few components may hold nearly all of the gain. The rest then have as much as the median suggests.
        let usual_gain = state.live_components() as f64
            * f64::from(state.median_weight()).powi(self.setup.loss.formula().degree());
        (loss + measure.penalty, loss.min(usual_gain))
    }

    /// Restarts the momentum if the objective has risen, and says how quickly it falls.
    pub(super) fn check(&mut self) -> Result<Pace> {
        let began = self.rule().1.max(self.record.search.map_or(0, |search| search.kept_at + CHECK_INTERVAL));
        let known = self.record.iterations - CHECK_INTERVAL;
        let (first_check, checks) =
            (began.saturating_sub(CHECK_INTERVAL) / CHECK_INTERVAL, known / CHECK_INTERVAL);
        let [.., first, second, last] = self.record.objectives[first_check.min(checks)..checks] else {
            return Ok(Pace::Quick);
        };
        let loss = self.record.losses[known - 1];
        let (noise, relative_to) = (self.noise(loss), CHECK_INTERVAL as f64 * self.stake(loss));
        // The effect of the last restart shows only two checks later.
        if last > second + noise && self.record.momentum_restarts.last() != Some(&known) {
            self.record.momentum_restarts.push(self.record.iterations);
        }
        // Twice in a row, since momentum can make an objective pause as it turns.
        let changes = [first - second, second - last].map(|amount| Change { amount, relative_to, noise });
        let run_options = &self.job.plan.run_options;
        if run_options.has_converged(changes) {
            let is_resolved = noise <= run_options.tolerance * relative_to;
            Ok(if is_resolved || self.is_at_rest_on_host()? { Pace::AtRest } else { Pace::Slow })
        } else if second - last <= noise.max(SLOW * relative_to) {
            Ok(Pace::Slow)
        } else {
            Ok(Pace::Quick)
        }
    }

    /// For changes that the backend's measures are too coarse to show.
    fn is_at_rest_on_host(&mut self) -> Result<bool> {
        let iterations = self.record.iterations;
        let earlier = self.record.host_objective;
        if earlier.is_some_and(|(then, _)| iterations < then + HOST_INTERVAL.max(then / 8)) {
            return Ok(false);
        }
        self.read_measures(iterations)?;
        let (state, measure) = (self.backend.state(false)?, self.record.last_measure());
        let (objective, stake) = self.measure_on_host(&state, measure);
        self.record.host_objective = Some((iterations, objective));
        let Some((then, before)) = earlier else { return Ok(objective == 0.0) };
        // A rise that the backend cannot see is jitter, with no fall left beneath it.
        let change = Change {
            amount: (before - objective).max(0.0),
            relative_to: (iterations - then) as f64 * stake,
            noise: JITTER * measure.penalty.abs(),
        };
        Ok(self.job.plan.run_options.has_converged([change]))
    }
}
