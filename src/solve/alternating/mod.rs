//! `ntf` and `parafac` by refitting one mode at a time.

mod momentum;
mod moves;
mod record;
mod run;
mod search;
mod stopping;
mod worker;

use std::mem::take;

pub(crate) use self::record::{CHECK_INTERVAL, Record};
pub(crate) use self::run::UpdateRun;
use self::worker::UpdateWorker;
pub(crate) use self::worker::Updates;
use super::combine::Outcome;
use super::driver::Driver;
use super::job::Job;
use super::method::{Method, Profile};
use super::plan::Plan;
use super::request::Request;
use crate::backend::{Distributed, Precision, Rule, Setup, Task};
use crate::tensor::Partition;
use crate::{Error, Hint, Loss, Model, OptionsV1, Result, Setting, message};

pub(crate) struct Alternating {
    loss: Loss,
    rule: Rule,
    /// Whether it adds momentum, where the rule bears that, and moves.
    is_auto: bool,
    precision: Precision,
    /// `None` until the data has settled it.
    smoothing: Option<f64>,
    l1: f64,
    l2: f64,
    /// By mode, or empty if all are 1.
    penalty_multipliers: Vec<f64>,
}

impl Alternating {
    pub(super) fn take(request: &mut Request, loss: Loss, rule: Rule, is_auto: bool) -> Result<Self> {
        // Smoothing and penalties are amounts of one loss. A model that was never fitted has none of its own.
        let trained = request.init.as_deref().map(Model::training);
        let like =
            trained.filter(|like| like.options.loss == loss && like.nonzeros > 0).map(|like| &like.options);
        let l1 = match rule {
            Rule::Multiplicative | Rule::Hals => {
                request.l1.take().or(like.map(|like| like.l1)).unwrap_or(0.0)
            }
            Rule::LeastSquares => 0.0,
        };
        let l2 = request.l2.take().or(like.map(|like| like.l2)).unwrap_or(0.0);
        // Each of an ensemble's components has only its part of the counts.
        let inherited_smoothing = like.map(|like| like.smoothing / like.ensemble as f64);
        let mut penalty_multipliers = take(&mut request.penalty_shares);
        if let Some(like) = like
            && penalty_multipliers.is_empty()
            && l1 + l2 > 0.0
        {
            penalty_multipliers.clone_from(&like.penalty_shares);
        }
        if !penalty_multipliers.is_empty() && l1 + l2 + request.l1.unwrap_or(0.0) == 0.0 {
            return Err(Error::options(message![
                Setting::PenaltyShares,
                " multiplies a penalty, but there is none"
            ])
            .with_hint(Hint::pass(Setting::L1))
            .with_hint(Hint::pass(Setting::L2)));
        }
        Ok(Self {
            loss,
            rule,
            is_auto,
            precision: take(&mut request.precision),
            smoothing: if loss.formula().takes_smoothing() {
                request.smoothing.take().or(inherited_smoothing)
            } else {
                Some(0.0)
            },
            l1,
            l2,
            penalty_multipliers,
        })
    }

    fn setup(&self, plan: &Plan, shape: &[usize], scale: f64) -> Setup {
        // Scaling the values by s scales the loss by a power of s, and each factor by s^(1/order).
        let (loss_scale, per_factor) =
            (scale.powi(self.loss.formula().degree()), scale.powf(1.0 / shape.len() as f64));
        let scaled = |option: f64, power| (option * loss_scale / per_factor.powi(power)).min(1e30) as f32;
        Setup {
            rank: plan.rank,
            loss: self.loss,
            rule: self.rule,
            precision: self.precision,
            free: (0..shape.len()).filter(|mode| !plan.fixed.contains(mode)).collect(),
            // Least squares has components that nearly cancel, and momentum throws them out of balance.
            extrapolates: self.is_auto && self.rule != Rule::LeastSquares,
            l1: scaled(self.l1, 1),
            l2: scaled(self.l2, 2),
            // With no penalty at all, a mode's scale would not be kept up.
            penalty_multipliers: self
                .penalty_multipliers
                .iter()
                .map(|&times| times.max(1e-12) as f32)
                .collect(),
            smoothing: scaled(self.smoothing.unwrap_or(0.0), 0).min(1e25),
            shrink: Vec::new(),
            task: Task::Updates,
        }
    }

    pub fn updates<'a>(&self, job: &'a Job) -> Updates<'a> {
        let setup = self.setup(&job.plan, &job.problem.shape(), job.problem.scale);
        Updates { job, setup, has_given_start: job.plan.init.is_some(), clues: Default::default() }
    }
}

impl Method for Alternating {
    fn profile(&self) -> Profile {
        Profile {
            name: match self.rule {
                Rule::Multiplicative | Rule::Hals => self.loss.formula().name().into(),
                Rule::LeastSquares => "least squares".into(),
            },
            iterations: 500,
            starts_from_a_model: true,
            has_restarts: true,
            has_ensembles: true,
            has_checkpoints: true,
            runs_on_every_device: true,
            runs_in_several_processes: true,
        }
    }

    fn settle(&mut self, _: usize, data: &Partition) -> Result<()> {
        if ![0, data.order()].contains(&self.penalty_multipliers.len()) {
            return Err(Error::wrong_length(
                Setting::PenaltyShares,
                self.penalty_multipliers.len(),
                data.order(),
            ));
        }
        self.smoothing.get_or_insert_with(|| default_smoothing(data));
        Ok(())
    }

    fn record(&self, options: &mut OptionsV1) {
        options.smoothing = self.smoothing.unwrap_or(0.0);
        (options.l1, options.l2, options.precision) = (self.l1, self.l2, self.precision);
        options.penalty_shares.clone_from(&self.penalty_multipliers);
    }

    fn kernels(&self, plan: &Plan, shape: &[usize], scale: f64) -> Option<Setup> {
        Some(self.setup(plan, shape, scale))
    }

    fn run(&self, job: &Job, driver: &mut Driver) -> Result<Vec<Outcome>> {
        let updates = self.updates(job);
        // A move changes a component in all modes.
        let searches = self.is_auto && job.plan.fixed.is_empty() && job.plan.rank > 1;
        let factor_bytes = 4 * job.plan.rank * job.problem.shape().iter().sum::<usize>();
        let working = if searches { moves::FACTOR_COPIES * factor_bytes } else { 0 };
        let (backend, device) = job.backend_beside(working as u64, &updates.setup)?;
        let backend = Distributed::wrap(backend, &job.problem, &updates.setup);
        let runs = driver.drive(vec![UpdateWorker { updates: &updates, backend, searches }], device)?;
        runs.into_iter().map(|(state, record)| updates.outcome(state, &record)).collect()
    }
}

/// Smoothing sets aside probability for unseen tuples. By Good and Turing, they are about as likely as
/// those that were seen once. `docs/preferences.md` has the measurements behind the constants.
fn default_smoothing(data: &Partition) -> f64 {
    /// The pseudo-count of a cell, if every tuple occurs once.
    const PSEUDO_COUNT: f64 = 0.1;
    /// A table with fewer entries is something to describe, not a sample to generalize from.
    const FEWEST_ENTRIES: u64 = 1000;

    if data.nonzeros() < FEWEST_ENTRIES || !data.holds_counts() {
        return 0.0;
    }
    let seen_once = data.count(|entry| entry.value == 1.0) as f64 / data.summary().total;
    two_digits(PSEUDO_COUNT * seen_once)
}

/// A default is rounded, so that the value in a fit's summary repeats that fit.
pub(super) fn two_digits(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}
