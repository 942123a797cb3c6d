//! The front door: options, then a checked job, then runs, then a model.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checkpoint::{Checkpoints, Keeper};
use super::job::Job;
use super::run::Record;
use super::{Watch, defaults, gibbs, reduce};
use crate::backend::{Backend, Demand, Device, DeviceKind, Precision, Shared};
use crate::io::ReadProgress;
use crate::limits::{MAX_MODE_LEN, ensure_order};
use crate::model::{Kind, Loss, Model, Options, Solver};
use crate::tensor::{Cuts, Problem, Share, Tensor, Weigher, Weighting};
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
    /// Whether these options were set. If not, they follow from the others and the data.
    has_smoothing: bool,
    has_iterations: bool,
    pub(super) device: Option<Device>,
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
    /// The most that it will do.
    pub limit: usize,
    /// Its latest known loss, which is a few iterations old.
    pub loss: Option<f64>,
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

    /// The truncated singular value decomposition of a matrix.
    pub fn svd(rank: usize) -> Self {
        Self::new(Kind::Svd, rank)
    }

    /// A Tucker model with these ranks, one per mode.
    pub fn tucker(ranks: &[usize]) -> Self {
        Self::new(Kind::Tucker, 0).ranks(ranks)
    }

    /// Sets the rank, or for Tucker one per mode.
    #[must_use]
    pub fn ranks(mut self, ranks: &[usize]) -> Self {
        self.options.rank = ranks.iter().copied().max().unwrap_or(0);
        self.options.ranks = if ranks.len() > 1 { ranks.to_vec() } else { Vec::new() };
        self
    }

    /// A model of any kind, with that kind's defaults.
    pub fn new(model: Kind, rank: usize) -> Self {
        let options = Options {
            model,
            rank,
            ranks: Vec::new(),
            cuts: Cuts::default(),
            weight: Weighting::None,
            loss: if model == Kind::Ntf { Loss::Kl } else { Loss::Frobenius },
            solver: Solver::Auto,
            iterations: Self::ITERATIONS,
            tolerance: Self::TOLERANCE,
            smoothing: 0.0,
            l1: 0.0,
            l2: 0.0,
            penalty_shares: Vec::new(),
            seed: 0,
            restarts: 1,
            ensemble: 1,
            precision: Precision::F32,
            init: None,
            fixed: Vec::new(),
        };
        Self {
            options,
            has_smoothing: false,
            has_iterations: false,
            device: None,
            init: None,
            checkpoints: None,
        }
    }

    setters! {
        /// What to leave out of the tensor first.
        cuts: Cuts,
        /// How to weight the rest. The model remembers it for [new rows](Model::transform).
        weight: Weighting,
        /// What to minimize.
        loss: Loss,
        /// How to minimize it.
        solver: Solver,
        /// Ends a run when an iteration changes the objective by less than this share of the
        /// [gain](crate::Training::gain). With 0, a run goes on to the limit.
        tolerance: f64,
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
        fixed: Vec<usize>,
    }

    /// The most iterations of a run. The default is [`Fit::ITERATIONS`], or 200 for the Gibbs sampler.
    #[must_use]
    pub fn iterations(mut self, iterations: usize) -> Self {
        (self.options.iterations, self.has_iterations) = (iterations, true);
        self
    }

    /// Under KL, adds this pseudo-count to every factor cell. By default, a large sparse table of
    /// counts gets as much as suits its share of tuples that occur once, and any other gets none.
    #[must_use]
    pub fn smoothing(mut self, smoothing: f64) -> Self {
        (self.options.smoothing, self.has_smoothing) = (smoothing, true);
        self
    }

    /// Where to run. The default is [`Device::auto`], which takes the CPU for the Gibbs sampler.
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
        let samples = self.options.solver == Solver::Gibbs;
        if samples
            && self
                .device
                .as_ref()
                .is_some_and(|device| !device.is_auto() && device.kind() != DeviceKind::Cpu)
        {
            return Err(
                Error::options("the Gibbs sampler runs on the CPU only").with_hint("leave out --device")
            );
        }
        if (samples || self.options.model.is_orthogonal())
            && self.checkpoints.as_ref().is_some_and(|saved| saved.resume)
        {
            return Err(Error::options("svd, tucker and gibbs save no checkpoints to resume from"));
        }
        let Some(init) = &self.init else { return Ok(()) };
        if init.kind() == Kind::Tucker {
            return Err(Error::options("a Tucker model cannot be the start of another"));
        }
        if init.rank() != self.options.rank {
            let cause =
                format!("the rank is {}, but the initial model's is {}", self.options.rank, init.rank());
            return Err(Error::options(cause).with_hint("leave out --rank"));
        }
        if self.options.fixed.iter().any(|&mode| mode >= init.order())
            || (0..init.order()).all(|mode| self.options.fixed.contains(&mode))
        {
            return Err(Error::options("the fixed modes must be some of the initial model's, but not all"));
        }
        if init.kind() != Kind::Ntf && self.options.model == Kind::Ntf && !self.options.fixed.is_empty() {
            return Err(Error::options("a signed factor cannot be held fixed in a non-negative model")
                .with_hint("pass --model parafac"));
        }
        Ok(())
    }

    /// Starts this fit's GPU and compiles its kernels while the input is read, from the reports of
    /// [`ReadOptions::with_progress`](crate::ReadOptions::with_progress). It returns once the kernels
    /// are ready or the reports end, and changes no result.
    pub fn warm_up(&self, reports: impl IntoIterator<Item = ReadProgress>) {
        if self.check().is_err() || self.options.solver == Solver::Gibbs {
            return;
        }
        let (device, mut entries) = (self.device.clone().unwrap_or_else(Device::auto), 0);
        for ReadProgress { order, new_entries } in reports {
            if ensure_order(order).is_err() {
                return;
            }
            entries += new_entries;
            let options = &self.options;
            // No kernel depends on the scale or the shape, unless a short mode cuts a Tucker rank.
            let setup = options.setup(&vec![MAX_MODE_LEN; order], 1.0);
            let work = Demand::work(&setup, order, entries as f64, 0.0, options.iterations);
            if device.warm_up(work * options.runs() as f64, order, &setup) {
                return;
            }
        }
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
        watch: impl FnMut(Progress) -> ControlFlow<()> + Send,
    ) -> Result<Fitted> {
        self.run_owned(tensor.clone(), watch)
    }

    /// As [`Fit::run_with`], for each process of a group. All get the same model, and only the first
    /// writes checkpoints. A process that fails leaves the others waiting, so it must end them.
    pub fn run_share(
        &self,
        Share(tensor): Share,
        watch: impl FnMut(Progress) -> ControlFlow<()> + Send,
    ) -> Result<Fitted> {
        let Options { model, solver, fixed, .. } = &self.options;
        if model.is_orthogonal() || *solver == Solver::Gibbs || !fixed.is_empty() {
            return Err(Error::options("svd, tucker, gibbs and --fix run in one process only"));
        }
        if self
            .device
            .as_ref()
            .is_some_and(|device| !device.is_auto() && device.kind() == DeviceKind::Reference)
        {
            return Err(Error::options("the reference runs in one process only"));
        }
        self.run_owned(tensor, watch)
    }

    fn run_owned(
        &self,
        tensor: Tensor,
        mut watch: impl FnMut(Progress) -> ControlFlow<()> + Send,
    ) -> Result<Fitted> {
        let (began, group) = (Instant::now(), tensor.group().cloned());
        let mut watch = |progress: Progress| match group
            .iter()
            .fold(watch(progress).is_break(), |own, group| group.any(own))
        {
            false => Ok(()),
            true => Err(Error::new(
                ErrorKind::Interrupted,
                crate::Cause::Interrupted { iterations: progress.iteration },
            )),
        };
        let (tensor, weigher) = self.treat(tensor)?;
        self.with_treated(tensor, |job| {
            let (backend, device) = match self.options.solver {
                Solver::Gibbs => (None, Device::cpu()),
                _ => job.backend().map(|(backend, device)| (Some(backend), device))?,
            };
            let prepare = began.elapsed();
            let runs = match backend {
                None => gibbs::sample(job, &mut watch)?.into_iter().map(|model| (model, 0.0)).collect(),
                Some(backend) if self.options.model.is_orthogonal() => reduce::runs(job, backend, watch)?,
                Some(backend) => {
                    self.alternate(job, Shared::wrap(backend, job.problem, &job.setup), &device, watch)?
                }
            };
            let model = job.final_model(runs)?.with_weigher(weigher);
            Ok(Fitted { model, device, prepare, solve: began.elapsed() - prepare })
        })
    }

    /// The runs of `ntf` or `parafac`, each with its objective.
    fn alternate(
        &self,
        job: &Job,
        mut backend: Box<dyn Backend + '_>,
        device: &Device,
        mut watch: impl Watch,
    ) -> Result<Vec<(Model, f64)>> {
        let mut keeper = Keeper::new(self.checkpoints.as_ref(), job, device);
        let (mut runs, mut unfinished) = keeper.resume()?;
        while runs.len() < self.options.runs() {
            let (state, record) =
                unfinished.take().unwrap_or_else(|| (job.start(runs.len()), Record::default()));
            let mut run = job.run(&mut *backend, state, record)?;
            while run.step()? {
                let loss = run.record.losses.last().map(|&loss| job.yardstick.loss(loss));
                let onward = watch(Progress {
                    restart: runs.len(),
                    iteration: run.record.iterations,
                    limit: job.options.iterations,
                    loss,
                });
                keeper.save_if_due(&runs, &mut run, onward.is_err())?;
                onward?;
            }
            runs.push((run.backend.state(false)?, run.record));
        }
        drop(backend);
        runs.into_iter().map(|run| job.model(run)).collect()
    }

    /// The tensor that the solver sees: cut, in the terms of the initial model, and weighted.
    fn treat(&self, tensor: Tensor) -> Result<(Tensor, Weigher)> {
        self.check()?;
        let mut tensor = tensor.cut(&self.options.cuts)?;
        if let Some(init) = &self.init {
            tensor = init.align(&tensor, &self.options.fixed)?.complete()?;
        }
        let weigher = Weigher::new(self.options.weight, &tensor)?;
        Ok((weigher.apply(&tensor)?, weigher))
    }

    /// Checks everything that can be checked before the work, then does `work`, which checks or times
    /// a device. So `auto` stands for its GPU, however small the tensor is.
    pub(super) fn with_job<T: Send>(
        &self,
        tensor: &Tensor,
        work: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> Result<T> {
        if self.options.solver == Solver::Gibbs {
            return Err(Error::options("the Gibbs sampler has no kernels to check or time")
                .with_hint("leave out --solver"));
        }
        let device = self.device.clone().unwrap_or_else(Device::auto).for_large_jobs();
        self.clone().device(device).with_treated(self.treat(tensor.clone())?.0, work)
    }

    fn with_treated<T: Send>(
        &self,
        tensor: Tensor,
        work: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> Result<T> {
        // Inside the pool, the many short parallel steps need not wake it each time.
        rayon::scope(|_| {
            let (mut options, samples) = (self.options.clone(), self.options.solver == Solver::Gibbs);
            if !self.has_smoothing {
                options.smoothing = defaults::smoothing(&options, &tensor);
            }
            if !self.has_iterations && samples {
                options.iterations = defaults::SWEEPS;
            }
            options.check_data(&tensor)?;
            let device =
                if samples { Device::cpu() } else { self.device.clone().unwrap_or_else(Device::auto) };
            // Only an ensemble looks at the entries again.
            let tensor = tensor.laid_out(options.rank, options.ensemble > 1)?;
            work(&Job::new(&options, &Problem::new(&tensor, &options.fixed), device, self.init.as_deref())?)
        })
    }
}
