//! What SVD and Tucker share: they project the tensor on orthonormal columns, and gain what is left
//! of its squared norm.

use super::job::Job;
use super::{Progress, svd, tucker};
use crate::Result;
use crate::backend::Projector;
use crate::model::{Kind, Model, Stop, Training};

/// Hears of each iteration's number and loss, and may end the run.
pub(super) type Listener<'a> = &'a mut (dyn FnMut(usize, f64) -> Result<()> + Send);

/// Each run's model, with its objective.
pub(super) fn runs(
    job: &Job,
    mut projector: Box<dyn Projector + '_>,
    mut watch: impl super::Watch + Send,
) -> Result<Vec<(Model, f64)>> {
    let run = |restart| {
        let mut watch = |iteration, loss| {
            watch(Progress { restart, iteration, limit: job.options.iterations, loss: Some(loss) })
        };
        let model = fit(job, &mut *projector, restart, &mut watch)?;
        let gain = model.training().gain;
        Ok((model, -gain))
    };
    (0..job.options.restarts).map(run).collect()
}

pub(super) fn fit(
    job: &Job,
    projector: &mut dyn Projector,
    restart: usize,
    watch: Listener,
) -> Result<Model> {
    let fit = if job.options.model == Kind::Svd { svd::fit } else { tucker::fit };
    fit(job, projector, job.options.seed.wrapping_add(restart as u64), watch)
}

/// The course of one run.
pub(super) struct Trace<'a> {
    job: &'a Job<'a>,
    watch: Listener<'a>,
    /// As a backend would measure them: −½‖M‖².
    losses: Vec<f64>,
}

impl<'a> Trace<'a> {
    pub fn new(job: &'a Job, watch: Listener<'a>) -> Self {
        Self { job, watch, losses: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.losses.len()
    }

    /// Ends an iteration whose model has this squared norm.
    pub fn push(&mut self, energy: f64) -> Result<()> {
        self.losses.push(-0.5 * energy);
        (self.watch)(self.losses.len(), self.job.yardstick.loss(-0.5 * energy))
    }

    pub fn finish(mut self, stop: Stop, energy: f64) -> Training {
        self.losses.last_mut().into_iter().for_each(|last| *last = -0.5 * energy);
        self.job.training(stop, -0.5 * energy, &self.losses)
    }
}
