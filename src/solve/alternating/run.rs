//! One run of alternating updates.

use super::momentum::{Course, GIVEN_OPENING, OPENING, momentum};
use super::record::{CHECK_INTERVAL, End, Record};
use super::worker::Updates;
use crate::backend::{Backend, Measure, Pass, Precision, Regularization, Rule, Setup, State};
use crate::dense::not_finite;
use crate::solve::{Job, Run, start};
use crate::{Result, Stop};

/// Iterations with less regularization, which would crush a random start before it has any shape.
const WARM_UP: usize = 8;
/// During those, a component's pseudo-counts in one mode come to at most this fraction of its counts. With
/// more, as at a high rank, all components stay nearly flat, and the first few to take shape starve the rest.
const WARM_UP_SMOOTHING: f64 = 0.5;

/// `stopping.rs` has its checks of the objective, and `search.rs` its moves.
pub(crate) struct UpdateRun<'a> {
    pub backend: &'a mut dyn Backend,
    pub(super) updates: &'a Updates<'a>,
    pub(super) job: &'a Job,
    pub(super) setup: &'a Setup,
    /// The multiplicative iterations before the setup's own rule.
    opening: usize,
    pub(super) record: Record,
    /// How many of the backend's measures have been read.
    measures_read: usize,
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
        let Updates { job, setup, has_given_start, .. } = updates;
        let opening = match setup.rule {
            Rule::Hals if setup.extrapolates && *has_given_start => GIVEN_OPENING,
            Rule::Hals if setup.extrapolates => OPENING,
            Rule::Multiplicative | Rule::Hals | Rule::LeastSquares => 0,
        };
        let is_new = record.iterations == 0 && job.plan.run_options.iterations > 0;
        let mut run = Self { backend, updates, job, setup, opening, record, measures_read: 0 };
        run.load(&state)?;
        let rows = job.problem.shape().iter().sum::<usize>() as f64 / job.problem.order() as f64;
        let most_smoothing = (WARM_UP_SMOOTHING * job.problem.total() / setup.rank as f64 / rows) as f32;
        let smoothing =
            if setup.extrapolates { setup.smoothing.min(most_smoothing) } else { setup.smoothing };
        let gentle = Regularization { l1: 0.0, l2: 0.0, smoothing };
        if gentle != setup.regularization() && !has_given_start && is_new {
            run.backend.set_rule(run.rule().0, gentle);
            for _ in 0..WARM_UP {
                run.sweep(0.0)?;
            }
            run.backend.set_rule(run.rule().0, setup.regularization());
            let warm = run.backend.state(false)?;
            run.load(&start::balanced(warm.factors, warm.weights))?;
        }
        Ok(run)
    }

    /// The rule of the next iteration, and the iteration at which that rule began.
    pub(super) fn rule(&self) -> (Rule, usize) {
        if self.record.iterations < self.opening {
            (Rule::Multiplicative, 0)
        } else {
            (self.setup.rule, self.opening)
        }
    }

    /// All measures so far must have been read.
    pub(super) fn load(&mut self, state: &State) -> Result<()> {
        self.backend.load(state)?;
        self.measures_read = 0;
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
    pub(super) fn sweep(&mut self, momentum: f32) -> Result<()> {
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

    /// Whether the gain was larger than the loss at the last check. Later losses may have been read, or not.
    pub(super) fn is_close_fit(&self) -> bool {
        let checked = (self.record.iterations / CHECK_INTERVAL).saturating_sub(1) * CHECK_INTERVAL;
        let scaling = &self.job.scaling;
        self.record.losses[..checked].last().is_some_and(|&loss| scaling.gain(loss) > scaling.loss(loss))
    }

    /// The momentum of a sweep that follows so many others in a row.
    pub(super) fn momentum(&self, sweeps: usize) -> f32 {
        let restarts = self.record.momentum_restarts.len();
        momentum(self.setup, self.rule().0, Course { sweeps, restarts, is_close_fit: self.is_close_fit() })
    }

    /// The mode whose sums the backend holds after a sweep.
    fn measured_mode(&self) -> usize {
        let free = &self.setup.free;
        if self.setup.pass_evaluates_model() { free[0] } else { free[free.len() - 1] }
    }

    /// Measures the model after a sweep or a pass, apart from the record, which must be up to date.
    pub(super) fn measure_now(&mut self) -> Result<Measure> {
        self.backend.measure(self.measured_mode(), self.setup.is_regularized())?;
        self.measures_read += 1;
        finite(self.backend.measures(self.measures_read)?[self.measures_read - 1])
    }

    /// Brings the record up to an iteration.
    pub(super) fn read_measures(&mut self, iteration: usize) -> Result<()> {
        let count = self.measures_read + iteration.saturating_sub(self.record.losses.len());
        for measure in &self.backend.measures(count)?[self.measures_read..] {
            self.record.add(finite(*measure)?);
            self.measures_read += 1;
        }
        Ok(())
    }
}

impl Run<(State, Record)> for UpdateRun<'_> {
    fn iterations(&self) -> usize {
        self.record.iterations
    }

    fn loss(&self) -> Option<f64> {
        self.record.losses.last().map(|&loss| self.job.scaling.loss(loss))
    }

    fn step(&mut self) -> Result<bool> {
        let (done, (rule, began)) = (self.record.iterations, self.rule());
        let momentum = self.momentum(done - self.record.momentum_began().max(began));
        let is_check = (done + 1).is_multiple_of(CHECK_INTERVAL);
        self.backend.set_rule(rule, self.setup.regularization());
        self.sweep(momentum)?;
        self.backend.measure(self.measured_mode(), is_check && self.setup.is_regularized())?;
        self.record.iterations += 1;
        if !is_check {
            return Ok(false);
        }
        self.read_measures(self.record.iterations - CHECK_INTERVAL)?;
        let pace = self.check()?;
        // A run that has used all its iterations is not called converged.
        Ok(self.record.iterations < self.job.plan.run_options.iterations && self.search(pace)?)
    }

    fn pause(&mut self) -> Result<(State, Record)> {
        self.read_measures(self.record.iterations)?;
        Ok((self.backend.state(true)?, self.record.clone()))
    }

    fn finish(mut self: Box<Self>, stop: Stop) -> Result<(State, Record)> {
        self.read_measures(self.record.iterations)?;
        let Measure { loss, penalty } = match self.record.losses.last() {
            Some(&loss) if self.setup.precision == Precision::F32 && !self.setup.is_regularized() => {
                Measure { loss, penalty: 0.0 }
            }
            _ => {
                self.backend.sparse_pass(self.measured_mode(), Pass::Exact)?;
                self.measure_now()?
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
