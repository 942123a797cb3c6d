//! One run of alternating updates, and the checks of its objective.

use serde::{Deserialize, Serialize};

use super::momentum::{GIVEN_OPENING, OPENING, momentum};
use super::worker::Updates;
use crate::backend::{Backend, Measure, Pass, Precision, Rule, Setup, State};
use crate::dense::not_finite;
use crate::loss::LossScaling;
use crate::solve::run_options::{Change, RunOptions};
use crate::solve::{Run, start};
use crate::{Result, Stop};

/// A run checks its objective once in this many iterations. The host reads the loss one check behind,
/// so that a GPU never waits for it, and timing never changes a result.
pub(crate) const CHECK_INTERVAL: usize = 4;

/// Iterations without penalties, which would crush a random start before it has any shape.
const WARM_UP: usize = 8;

/// What has happened in a run so far. With the backend's state, it decides all that follows.
/// Checkpoints store it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub iterations: usize,
    /// [`Measure::loss`] after each iteration that has been read back.
    pub losses: Vec<f64>,
    /// The same plus the penalties, after every [`CHECK_INTERVAL`] iterations.
    objectives: Vec<f64>,
    /// The iterations at which the objective was seen to have risen, so that momentum began again.
    #[serde(rename = "setbacks")]
    momentum_restarts: Vec<usize>,
    pub end: Option<End>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct End {
    pub stop: Stop,
    pub loss: f64,
    pub objective: f64,
}

pub(crate) struct UpdateRun<'a> {
    pub backend: &'a mut dyn Backend,
    setup: &'a Setup,
    run_options: &'a RunOptions,
    scaling: LossScaling,
    /// The multiplicative iterations before the setup's own rule.
    opening: usize,
    record: Record,
    /// The iteration of the backend's first measure.
    loaded_at: usize,
}

impl<'a> UpdateRun<'a> {
    /// Starts at `state`, or goes on from it if `record` is not empty. It takes the state, so that its
    /// memory is free during the run.
    pub fn new(
        updates: &'a Updates,
        backend: &'a mut dyn Backend,
        state: State,
        record: Record,
    ) -> Result<Self> {
        let Updates { job, setup, has_given_start } = updates;
        let opening = match setup.rule {
            Rule::Hals if setup.extrapolates && *has_given_start => GIVEN_OPENING,
            Rule::Hals if setup.extrapolates => OPENING,
            Rule::Multiplicative | Rule::Hals | Rule::LeastSquares => 0,
        };
        let (run_options, loaded_at) = (&job.plan.run_options, record.iterations);
        let mut run = Self { backend, setup, run_options, scaling: job.scaling, opening, record, loaded_at };
        run.load(&state)?;
        if setup.has_penalties() && !has_given_start && loaded_at == 0 && run_options.iterations > 0 {
            run.backend.set_rule(run.rule().0, 0.0, 0.0);
            for _ in 0..WARM_UP {
                run.sweep(0.0)?;
            }
            let warm = run.backend.state(false)?;
            run.load(&start::balanced(warm.factors, warm.weights))?;
        }
        Ok(run)
    }

    /// The rule of the next iteration, and the iteration at which that rule began.
    fn rule(&self) -> (Rule, usize) {
        if self.record.iterations < self.opening {
            (Rule::Multiplicative, 0)
        } else {
            (self.setup.rule, self.opening)
        }
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.backend.load(state)?;
        self.pass_ahead()
    }

    /// A pass that evaluates the model also yields its loss. So the first mode's pass is made at the
    /// end of the sweep before its own, where it measures the model as it stands.
    fn pass_ahead(&mut self) -> Result<()> {
        if self.setup.pass_evaluates_model() {
            self.backend.sparse_pass(self.setup.free[0], Pass::Measured)?;
        }
        Ok(())
    }

    /// Refits each free mode in turn.
    fn sweep(&mut self, momentum: f32) -> Result<()> {
        for &mode in &self.setup.free {
            if self.setup.pass_evaluates_model() && mode == self.setup.free[0] {
                self.backend.update_rows(mode, momentum, None)?;
            } else {
                self.backend.pass_and_update(mode, momentum)?;
            }
            self.backend.normalize(mode)?;
        }
        self.pass_ahead()
    }

    /// The mode whose sums the backend holds after a sweep.
    fn measured_mode(&self) -> usize {
        let free = &self.setup.free;
        if self.setup.pass_evaluates_model() { free[0] } else { free[free.len() - 1] }
    }

    /// Restarts the momentum if the objective has risen, and says whether the run has converged.
    fn check(&mut self) -> bool {
        let checks_before_rule = self.rule().1.saturating_sub(CHECK_INTERVAL) / CHECK_INTERVAL;
        let Record { iterations, losses, objectives, momentum_restarts, .. } = &mut self.record;
        let known = *iterations - CHECK_INTERVAL;
        let checks = known / CHECK_INTERVAL;
        let [.., first, second, last] = objectives[checks_before_rule.min(checks)..checks] else {
            return false;
        };
        let LossScaling { scale, rounded_terms, .. } = self.scaling;
        let gain = self.scaling.gain(losses[known - 1]).abs();
        let noise = 2.0 * f64::from(f32::EPSILON) * (rounded_terms + gain) * scale;
        // The effect of the last restart shows only two checks later.
        if last > second + noise && momentum_restarts.last() != Some(&known) {
            momentum_restarts.push(*iterations);
        }
        let change = |amount| Change { amount, relative_to: CHECK_INTERVAL as f64 * gain * scale, noise };
        // Twice in a row, since momentum can make an objective pause as it turns.
        self.run_options.has_converged([change(first - second), change(second - last)])
    }

    /// Brings the record up to an iteration.
    fn read_measures(&mut self, iteration: usize) -> Result<()> {
        let measures = self.backend.measures(iteration.saturating_sub(self.loaded_at))?;
        for measure in measures.iter().skip(self.record.losses.len() - self.loaded_at) {
            let Measure { loss, penalty } = finite(*measure)?;
            self.record.losses.push(loss);
            if self.record.losses.len().is_multiple_of(CHECK_INTERVAL) {
                self.record.objectives.push(loss + penalty);
            }
        }
        Ok(())
    }
}

impl Run<(State, Record)> for UpdateRun<'_> {
    fn iterations(&self) -> usize {
        self.record.iterations
    }

    fn loss(&self) -> Option<f64> {
        self.record.losses.last().map(|&loss| self.scaling.loss(loss))
    }

    fn step(&mut self) -> Result<bool> {
        let (done, (rule, began), restarts) =
            (self.record.iterations, self.rule(), &self.record.momentum_restarts);
        let since = done - restarts.last().map_or(began, |&restart| restart.max(began));
        let momentum = if self.setup.extrapolates {
            momentum(self.setup.loss, rule, since, restarts.len())
        } else {
            0.0
        };
        let is_check = (done + 1).is_multiple_of(CHECK_INTERVAL);
        self.backend.set_rule(rule, self.setup.l1, self.setup.l2);
        self.sweep(momentum)?;
        self.backend.measure(self.measured_mode(), is_check && self.setup.is_regularized())?;
        self.record.iterations += 1;
        if !is_check {
            return Ok(false);
        }
        self.read_measures(self.record.iterations - CHECK_INTERVAL)?;
        // A run that has used all its iterations is not called converged.
        Ok(self.check() && self.record.iterations < self.run_options.iterations)
    }

    fn pause(&mut self) -> Result<(State, Record)> {
        self.read_measures(self.record.iterations)?;
        Ok((self.backend.state(true)?, self.record.clone()))
    }

    fn finish(mut self: Box<Self>, stop: Stop) -> Result<(State, Record)> {
        let iterations = self.record.iterations;
        self.read_measures(iterations)?;
        let Measure { loss, penalty } = match self.record.losses.last() {
            Some(&loss) if self.setup.precision == Precision::F32 && !self.setup.is_regularized() => {
                Measure { loss, penalty: 0.0 }
            }
            _ => {
                self.backend.sparse_pass(self.measured_mode(), Pass::Exact)?;
                self.backend.measure(self.measured_mode(), self.setup.is_regularized())?;
                let count = iterations - self.loaded_at + 1;
                finite(self.backend.measures(count)?[count - 1])?
            }
        };
        if let Some(last) = self.record.losses.last_mut() {
            *last = loss;
        }
        self.record.end = Some(End { stop, loss, objective: loss + penalty });
        Ok((self.backend.state(false)?, self.record))
    }
}

fn finite(measure: Measure) -> Result<Measure> {
    if (measure.loss + measure.penalty).is_finite() { Ok(measure) } else { Err(not_finite(())) }
}
