//! The front door: options, then a checked job, then runs, then a model.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checkpoint::{Checkpoints, Keeper};
use super::job::Job;
use super::run::Record;
use crate::backend::{Device, Precision};
use crate::model::{Kind, Loss, Model, Options, Solver};
use crate::tensor::{Problem, Tensor};
use crate::{Error, ErrorKind, Result};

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
#[derive(Clone, Debug)]
pub struct Fit {
    pub(super) options: Options,
    device: Option<Device>,
    init: Option<Arc<Model>>,
    checkpoints: Option<Checkpoints>,
}

/// Where a fit stands, after each iteration.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The run, counted from 0.
    pub restart: usize,
    /// The iterations that it has done.
    pub iteration: usize,
    /// Its latest known loss, which is a few iterations old.
    pub loss: Option<f64>,
}

/// A model, and what it cost.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fitted {
    /// The best model of all runs.
    pub model: Model,
    /// The time to lay the tensor out on the device.
    pub prepare: Duration,
    /// The time of the runs, until the model was back on the host.
    pub solve: Duration,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.options.$name = $name;
            self
        }
    )*};
}

impl Fit {
    /// The default of [`Fit::iterations`].
    pub const ITERATIONS: usize = 500;
    /// The default of [`Fit::tolerance`].
    pub const TOLERANCE: f64 = 1e-5;

    /// A non-negative model, by default under the KL loss.
    pub fn ntf(rank: usize) -> Self {
        Self::new(Kind::Ntf, rank)
    }

    /// A signed model under the Frobenius loss.
    pub fn parafac(rank: usize) -> Self {
        Self::new(Kind::Parafac, rank)
    }

    /// A model of either kind, with that kind's defaults.
    pub fn new(model: Kind, rank: usize) -> Self {
        let options = Options {
            model,
            rank,
            loss: if model == Kind::Ntf { Loss::Kl } else { Loss::Frobenius },
            solver: Solver::Auto,
            iterations: Self::ITERATIONS,
            tolerance: Self::TOLERANCE,
            smoothing: 0.0,
            l1: 0.0,
            l2: 0.0,
            seed: 0,
            restarts: 1,
            precision: Precision::F32,
            init: None,
            fixed: Vec::new(),
        };
        Self { options, device: None, init: None, checkpoints: None }
    }

    setters! {
        /// What to minimize.
        loss: Loss,
        /// How to minimize it.
        solver: Solver,
        /// The most iterations of a run.
        iterations: usize,
        /// Ends a run when an iteration changes the objective by less than this share of the
        /// [gain](crate::Training::gain). With 0, a run goes on to the limit.
        tolerance: f64,
        /// Under KL, adds this pseudo-count to every factor cell.
        smoothing: f64,
        /// Adds this times Σ|a| over the factors' cells to the objective.
        l1: f64,
        /// Adds this times ½Σa² over the factors' cells to the objective.
        l2: f64,
        /// Chooses the random start, which is the same on every device.
        seed: u64,
        /// Runs from this many starts, with consecutive seeds, and keeps the best.
        restarts: usize,
        /// What the gathers read.
        precision: Precision,
        /// Holds these modes of the [initial model](Fit::init) fixed, counted from 0.
        fixed: Vec<usize>,
    }

    /// Where to run. The default is [`Device::auto`].
    #[must_use]
    pub fn device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Starts from a model of the same order and rank. Rows are matched by their labels.
    #[must_use]
    pub fn init(mut self, model: Model) -> Self {
        self.options.init = Some(model.checksum());
        Self { init: Some(Arc::new(model)), ..self }
    }

    /// Saves the state of a long fit now and then, so that it can be resumed.
    #[must_use]
    pub fn checkpoints(self, checkpoints: Checkpoints) -> Self {
        Self { checkpoints: Some(checkpoints), ..self }
    }

    /// The options so far.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Checks the options against each other, which needs no data.
    pub fn check(&self) -> Result<()> {
        self.options.check()?;
        let Some(init) = &self.init else { return Ok(()) };
        if init.rank() != self.options.rank {
            let cause =
                format!("the rank is {}, but the initial model's is {}", self.options.rank, init.rank());
            return Err(Error::options(cause).with_help("leave out --rank"));
        }
        if self.options.fixed.iter().any(|&mode| mode >= init.order())
            || (0..init.order()).all(|mode| self.options.fixed.contains(&mode))
        {
            return Err(Error::options("the fixed modes must be some of the initial model's, but not all"));
        }
        if init.kind() == Kind::Parafac && self.options.model == Kind::Ntf && !self.options.fixed.is_empty() {
            return Err(Error::options("a signed factor cannot be held fixed in a non-negative model")
                .with_help("pass --model parafac"));
        }
        Ok(())
    }

    /// Factorizes a tensor.
    pub fn run(&self, tensor: &Tensor) -> Result<Model> {
        Ok(self.run_with(tensor, |_| ControlFlow::Continue(()))?.model)
    }

    /// As [`Fit::run`], calling `watch` after each iteration. If that breaks, the fit saves a
    /// checkpoint if it has a place for one, and fails as [`ErrorKind::Interrupted`].
    pub fn run_with(
        &self,
        tensor: &Tensor,
        mut watch: impl FnMut(Progress) -> ControlFlow<()> + Send,
    ) -> Result<Fitted> {
        let began = Instant::now();
        self.with_job(tensor, |job| {
            let mut keeper = Keeper::new(self.checkpoints.as_ref(), job);
            let (mut runs, mut unfinished) = keeper.resume()?;
            let mut backend = job.backend()?;
            let prepare = began.elapsed();
            while runs.len() < self.options.restarts {
                let (state, record) =
                    unfinished.take().unwrap_or_else(|| (job.start(runs.len()), Record::default()));
                let mut run = job.run(&mut *backend, state, record)?;
                while run.step()? {
                    let loss = run.record.losses.last().map(|&loss| job.yardstick.loss(loss));
                    let interrupted =
                        watch(Progress { restart: runs.len(), iteration: run.record.iterations, loss })
                            .is_break();
                    keeper.save_if_due(&runs, &mut run, interrupted)?;
                    if interrupted {
                        return Err(Error::new(
                            ErrorKind::Interrupted,
                            format!("stopped after {} iterations", run.record.iterations),
                        ));
                    }
                }
                runs.push((run.backend.state(false)?, run.record));
            }
            drop(backend);
            let model = job.best_model(runs)?;
            Ok(Fitted { model, prepare, solve: began.elapsed() - prepare })
        })
    }

    /// Checks everything that can be checked before the work, then does `work`.
    pub(super) fn with_job<T: Send>(
        &self,
        tensor: &Tensor,
        work: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> Result<T> {
        self.check()?;
        // Inside the pool, the many short parallel steps need not wake it each time.
        rayon::scope(|_| {
            self.options.check_data(tensor)?;
            let aligned = self
                .init
                .as_ref()
                .map(|init| init.align(tensor, &self.options.fixed)?.complete())
                .transpose()?;
            let problem = Problem::new(aligned.as_ref().unwrap_or(tensor), &self.options.fixed);
            work(&Job::new(
                &self.options,
                &problem,
                self.device.clone().unwrap_or_else(Device::auto),
                self.init.as_deref(),
            )?)
        })
    }
}
