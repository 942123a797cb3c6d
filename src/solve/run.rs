//! One run from one start: the alternating updates, and when they stop.

use serde::{Deserialize, Serialize};

use super::momentum::{GIVEN_OPENING, OPENING, momentum};
use crate::backend::{Backend, Measure, Pass, Precision, Rule, Setup, State};
use crate::model::{Loss, Options, Stop};
use crate::tensor::Problem;
use crate::{Error, Result};

/// A run looks at its objective once in this many iterations, and then only at what was measured
/// by the look before. So a GPU always has work queued, and timing never changes a result.
pub(super) const CHECK_EVERY: usize = 4;

/// Iterations without penalties, which would crush a random start before it has any shape.
const WARM_UP: usize = 8;

/// What has happened in a run so far. With the backend's state, it decides all that follows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub iterations: usize,
    /// [`Measure::loss`] after each iteration that has been read back.
    pub losses: Vec<f64>,
    /// The same plus the penalties, after every [`CHECK_EVERY`] iterations.
    objectives: Vec<f64>,
    /// The iterations at which the objective was seen to have risen.
    setbacks: Vec<usize>,
    pub end: Option<End>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct End {
    pub stop: Stop,
    pub loss: f64,
    pub objective: f64,
}

/// Turns a backend's measure into the data's own loss and gain.
#[derive(Clone, Copy)]
pub(super) struct Yardstick {
    scale: f64,
    /// The part of the loss that no model changes.
    constant: f64,
    /// The trivial model's loss, less that constant.
    trivial: f64,
    /// The size of the terms whose rounding errors a KL loss carries.
    pub magnitude: f64,
}

impl Yardstick {
    pub fn new(options: &Options, problem: &Problem) -> Self {
        let (summary, scale) = (problem.tensor.summary(), options.loss_scale(problem.scale));
        match options.loss {
            Loss::Kl => {
                let trivial = summary.rank_one_kl() + summary.total;
                Self { scale, constant: -summary.total, trivial, magnitude: trivial }
            }
            Loss::Frobenius => Self { scale, constant: summary.squares / 2.0, trivial: 0.0, magnitude: 0.0 },
        }
    }

    pub fn loss(&self, measured: f64) -> f64 {
        (measured / self.scale + self.constant).max(0.0)
    }

    pub fn gain(&self, measured: f64) -> f64 {
        self.trivial - measured / self.scale
    }
}

pub(super) struct Run<'a> {
    pub backend: &'a mut dyn Backend,
    setup: &'a Setup,
    options: &'a Options,
    yardstick: Yardstick,
    pub record: Record,
    /// The iteration of the backend's first measure.
    loaded_at: usize,
}

impl<'a> Run<'a> {
    /// Starts at `state`, or goes on from it if `record` is not empty.
    pub fn new(
        backend: &'a mut dyn Backend,
        setup: &'a Setup,
        options: &'a Options,
        yardstick: Yardstick,
        state: &State,
        record: Record,
    ) -> Result<Self> {
        let mut run = Self { backend, setup, options, yardstick, loaded_at: record.iterations, record };
        run.load(state)?;
        if setup.has_penalties()
            && options.init.is_none()
            && run.record.iterations == 0
            && options.iterations > 0
        {
            run.backend.set_rule(run.rule().0, 0.0, 0.0);
            (0..WARM_UP).try_for_each(|_| run.sweep(0.0))?;
            let warm = run.backend.state(false)?;
            run.load(&super::start::balanced(warm.factors, warm.weights))?;
        }
        Ok(run)
    }

    /// The rule of the next iteration, and the iteration at which that rule began.
    fn rule(&self) -> (Rule, usize) {
        let has_opening = self.setup.rule == Rule::Hals && self.setup.extrapolates;
        let opening = if self.options.init.is_some() { GIVEN_OPENING } else { OPENING };
        match self.record.iterations {
            _ if !has_opening => (self.setup.rule, 0),
            done if done < opening => (Rule::Multiplicative, 0),
            _ => (Rule::Hals, opening),
        }
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.backend.load(state)?;
        if self.setup.rule == Rule::Kl {
            self.backend.sparse_pass(self.setup.free[0], Pass::Measured)
        } else {
            Ok(())
        }
    }

    /// Refits each free mode in turn. Under KL the first mode's pass comes last, one sweep ahead,
    /// because it also yields the loss of the model as it stands.
    fn sweep(&mut self, momentum: f32) -> Result<()> {
        let (backend, Setup { rule, free, .. }) = (&mut *self.backend, self.setup);
        for &mode in free {
            if *rule == Rule::Kl && mode == free[0] {
                backend.update_rows(mode, momentum, None)?;
            } else {
                backend.pass_and_update(mode, momentum)?;
            }
            backend.normalize(mode)?;
        }
        if *rule == Rule::Kl { backend.sparse_pass(free[0], Pass::Measured) } else { Ok(()) }
    }

    /// The mode whose sums the backend holds after a sweep.
    fn measured_mode(&self) -> usize {
        self.setup.free[if self.setup.rule == Rule::Kl { 0 } else { self.setup.free.len() - 1 }]
    }

    /// Runs one iteration, or ends the run. Says whether it goes on.
    pub fn step(&mut self) -> Result<bool> {
        let done = self.record.iterations;
        if done >= self.options.iterations {
            return self.end(Stop::IterationLimit);
        }
        let is_check = (done + 1).is_multiple_of(CHECK_EVERY);
        let ((rule, began), setbacks) = (self.rule(), &self.record.setbacks);
        let since = done - setbacks.last().map_or(began, |&setback| setback.max(began));
        let momentum = if self.setup.extrapolates { momentum(rule, since, setbacks.len()) } else { 0.0 };
        self.backend.set_rule(rule, self.setup.l1, self.setup.l2);
        self.sweep(momentum)?;
        self.backend.measure(self.measured_mode(), is_check && self.setup.is_regularized())?;
        self.record.iterations += 1;
        if is_check {
            self.read_measures(self.record.iterations - CHECK_EVERY)?;
            if self.check() && self.record.iterations < self.options.iterations {
                return self.end(Stop::Converged);
            }
        }
        Ok(true)
    }

    /// Notes a setback, and says whether the run has converged.
    fn check(&mut self) -> bool {
        let looks_before_rule = self.rule().1.saturating_sub(CHECK_EVERY) / CHECK_EVERY;
        let Record { iterations, losses, objectives, setbacks, .. } = &mut self.record;
        let known = *iterations - CHECK_EVERY;
        let [.., first, second, last] =
            objectives[looks_before_rule.min(known / CHECK_EVERY)..known / CHECK_EVERY]
        else {
            return false;
        };
        let Yardstick { scale, magnitude, .. } = self.yardstick;
        let gain = self.yardstick.gain(losses[known - 1]).abs();
        let noise = 2.0 * f64::from(f32::EPSILON) * (magnitude + gain) * scale;
        // The answer to the last setback shows only two looks later.
        if last > second + noise && setbacks.last() != Some(&known) {
            setbacks.push(*iterations);
        }
        let small = noise.max(self.options.tolerance * CHECK_EVERY as f64 * gain * scale);
        // Twice in a row, since momentum can make an objective pause as it turns.
        self.options.tolerance > 0.0 && (first - second).abs() <= small && (second - last).abs() <= small
    }

    /// Brings the record up to an iteration.
    pub fn read_measures(&mut self, iteration: usize) -> Result<()> {
        let measures = self.backend.measures(iteration.saturating_sub(self.loaded_at))?;
        for measure in measures.iter().skip(self.record.losses.len() - self.loaded_at) {
            let Measure { loss, penalty } = finite(*measure)?;
            self.record.losses.push(loss);
            if self.record.losses.len().is_multiple_of(CHECK_EVERY) {
                self.record.objectives.push(loss + penalty);
            }
        }
        Ok(())
    }

    fn end(&mut self, stop: Stop) -> Result<bool> {
        let iterations = self.record.iterations;
        self.read_measures(iterations)?;
        let loss = self.record.losses.last().copied();
        let Measure { loss, penalty } = match loss {
            Some(loss) if self.setup.precision == Precision::F32 && !self.setup.is_regularized() => {
                Measure { loss, penalty: 0.0 }
            }
            _ => {
                self.backend.sparse_pass(self.measured_mode(), Pass::Exact)?;
                self.backend.measure(self.measured_mode(), self.setup.is_regularized())?;
                let count = iterations - self.loaded_at + 1;
                finite(self.backend.measures(count)?[count - 1])?
            }
        };
        self.record.losses.last_mut().into_iter().for_each(|last| *last = loss);
        self.record.end = Some(End { stop, loss, objective: loss + penalty });
        Ok(false)
    }

    /// Runs to the end.
    pub fn finish(mut self) -> Result<(State, Record)> {
        while self.step()? {}
        Ok((self.backend.state(false)?, self.record))
    }
}

fn finite(measure: Measure) -> Result<Measure> {
    if !(measure.loss + measure.penalty).is_finite() {
        let help = "`polyad verify` on the same input shows whether the device is at fault";
        return Err(Error::device("the loss is no longer a finite number").with_hint(help));
    }
    Ok(measure)
}
