//! The builder through which callers ask for a model.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checkpoint::{Checkpoint, Checkpointer, Checkpoints};
use super::combine::combine;
use super::driver::{Driver, Progress};
use super::job::Job;
use super::plan::Plan;
use super::request::Request;
use crate::backend::{Demand, Device, Precision};
use crate::io::ReadProgress;
use crate::limits::{MAX_MODE_LEN, ensure_order};
use crate::tensor::{Cuts, Partition, Tensor, Weighting};
use crate::{Kind, Loss, MappedFile, Model, Result, Solver};

/// A factorization, ready to run on any tensor.
///
/// ```
/// use polyad::{Device, Fit, Loss, Tensor};
///
/// let counts = Tensor::from_entries(&[2, 2], [([0, 0], 3.0), ([1, 1], 1.0)])?;
/// let model = Fit::ntf(2).loss(Loss::Kl).device(Device::cpu()).run(&counts)?;
/// assert!((model.weights()[0] - 3.0).abs() < 1e-3);
/// # Ok::<(), polyad::Error>(())
/// ```
///
/// An option that is not set follows from the others, from the [initial model](Fit::init) and from the
/// data. One that would have no effect is refused.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Fit {
    pub(crate) request: Request,
    pub(super) device: Device,
}

/// A model, and what it cost.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fitted {
    /// The best model of all runs.
    pub model: Model,
    /// Where they ran. This is never [`Device::auto`], but the device that it chose.
    pub device: Device,
    /// The time to lay the tensor out on the device.
    pub prepare: Duration,
    /// The time of the runs, until the model was back on the host.
    pub solve: Duration,
    /// The fit's checkpoint, if it wrote one or went on from one. Discard it once the model is safe.
    pub checkpoint: Option<Checkpoint>,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $type) -> Self {
            self.request.$name = $name.into();
            self
        }
    )*};
}

impl Fit {
    /// A non-negative model, by default under the KL loss.
    pub fn ntf(rank: usize) -> Self {
        Self::default().model(Kind::Ntf).rank(rank)
    }

    /// A signed model under the Frobenius loss.
    pub fn parafac(rank: usize) -> Self {
        Self::default().model(Kind::Parafac).rank(rank)
    }

    /// The truncated singular value decomposition of a matrix.
    pub fn svd(rank: usize) -> Self {
        Self::default().model(Kind::Svd).rank(rank)
    }

    /// A Tucker model with these ranks, one per mode.
    pub fn tucker(ranks: &[usize]) -> Self {
        Self::default().model(Kind::Tucker).ranks(ranks)
    }

    /// The number of components. The default is 50.
    pub fn rank(self, rank: usize) -> Self {
        self.ranks(&[rank])
    }

    setters! {
        /// As [`Fit::rank`], or for Tucker one rank per mode.
        ranks: &[usize],
        /// The family of the model. The default is [`Kind::Ntf`].
        model: Kind,
        /// What to leave out of the tensor first.
        cuts: Cuts,
        /// How to weight the rest. The model remembers it for [new rows](Model::transform).
        weight: Weighting,
        /// What to minimize. The default is KL wherever the model and the solver can have it.
        loss: Loss,
        /// How to minimize it.
        solver: Solver,
        /// The most iterations of a run. The default is 500, or 200 for the Gibbs sampler and for
        /// [interleaving](Fit::interleave).
        iterations: usize,
        /// Ends a run when an iteration changes the objective by less than this fraction of the
        /// [gain](crate::Training::gain), or of the loss if that is less. The default is 1e-5. With 0, a
        /// run goes on to the limit.
        tolerance: f64,
        /// Under KL, adds this pseudo-count to every factor cell. By default, a large sparse table of
        /// counts gets as much as suits its fraction of tuples that occur once, and any other gets none.
        smoothing: f64,
        /// Adds this times Σ|a| over the factors' cells to the objective.
        l1: f64,
        /// Adds this times ½Σa² over the factors' cells to the objective.
        l2: f64,
        /// Multiplies both penalties by one number for each mode.
        penalty_shares: Vec<f64>,
        /// Chooses the random start, which is the same on every device.
        seed: u64,
        /// Runs from this many starts, with consecutive seeds, and keeps the best.
        restarts: usize,
        /// Runs from this many starts, and keeps their mean: one model of all their components.
        ensemble: usize,
        /// What the gathers read.
        precision: Precision,
        /// Holds these modes of the [initial model](Fit::init) fixed, counted from 0.
        fix: Vec<usize>,
    }

    /// Where to run. The default is [`Device::auto`], which takes the CPU for the Gibbs sampler.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Starts from a model of the same order, whose family, rank, loss, cuts, weighting, smoothing and
    /// penalties become the defaults. Rows are matched by their labels.
    pub fn init(mut self, model: Model) -> Self {
        self.request.init = Some(Arc::new(model));
        self
    }

    /// Saves the state of a long fit now and then, so that it can be resumed. An SVD, which takes only a
    /// few iterations, saves none.
    pub fn checkpoints(mut self, checkpoints: Checkpoints) -> Self {
        self.request.checkpoints = Some(checkpoints);
        self
    }

    /// Checks the options against each other, which needs no data.
    pub fn check(&self) -> Result<()> {
        Plan::new(self).map(drop)
    }

    /// Starts this fit's GPU and compiles its kernels while the input is read, from the reports of
    /// [`ReadOptions::with_progress`](crate::ReadOptions::with_progress). It returns once the kernels
    /// are ready or the reports end, and changes no result.
    pub fn warm_up(&self, reports: impl IntoIterator<Item = ReadProgress>) {
        // The fit itself reports what is wrong with its options or its input.
        let Ok(plan) = Plan::new(self) else { return };
        let mut entries = 0;
        for ReadProgress { order, new_entries } in reports {
            if ensure_order(order).is_err() {
                return;
            }
            entries += new_entries;
            // No kernel depends on the scale or the shape, unless a short mode cuts a Tucker rank.
            let Some(setup) = plan.checked.method().kernels(&plan, &vec![MAX_MODE_LEN; order], 1.0) else {
                return;
            };
            let work = Demand::work(&setup, order, entries as f64, 0.0, plan.run_options.iterations);
            if plan.device.warm_up(work * plan.run_options.run_count() as f64, order, &setup) {
                return;
            }
        }
    }

    /// Factorizes a tensor.
    pub fn run(&self, tensor: &Tensor) -> Result<Model> {
        Ok(self.run_with(tensor, |_| ControlFlow::Continue(()))?.model)
    }

    /// As [`Fit::run`], calling `watch` after each iteration. If that breaks, the fit saves a checkpoint
    /// if it has a place for one, and fails as [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted).
    pub fn run_with(
        &self,
        tensor: &Tensor,
        watch: impl FnMut(Progress) -> ControlFlow<()> + Send,
    ) -> Result<Fitted> {
        self.run_partition(tensor.into(), watch)
    }

    /// As [`Fit::run_with`], for each process of a group. All must have the same options, and all get
    /// the same model. A process that fails leaves the others waiting, so it must end them.
    pub fn run_partition(
        &self,
        data: Partition,
        mut watch: impl FnMut(Progress) -> ControlFlow<()> + Send,
    ) -> Result<Fitted> {
        let (began, plan) = (Instant::now(), Plan::new(self)?);
        if data.processes().group().is_some() {
            plan.check_several_processes()?;
        }
        let input = data.mapped_file().cloned();
        // Inside the pool, the many short parallel steps need not wake it each time.
        rayon::scope(|_| {
            let job = Job::new(plan, data)?;
            let (run_options, data) = (job.plan.run_options, &job.problem.data);
            let mut driver = Driver::new(
                run_options,
                data.processes().clone(),
                Checkpointer::of(&job),
                input.clone(),
                &mut watch,
            );
            let outcomes = job.plan.checked.method().run(&job, &mut driver)?;
            let model = combine(outcomes, &run_options, &job.problem)?.with_weigher(job.weigher.clone());
            let (device, ready) = driver.started.expect("a method hands its workers to the driver");
            input.iter().try_for_each(MappedFile::check)?;
            let checkpoint = driver.checkpointer.and_then(|checkpointer| checkpointer.own);
            Ok(Fitted { model, device, prepare: ready - began, solve: ready.elapsed(), checkpoint })
        })
    }
}
