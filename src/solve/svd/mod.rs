//! Truncated SVD. The device multiplies by X·Xᵀ along the matrix's shorter side, and keeps the vectors.

mod lanczos;

use ndarray::{Array1, Array2, Axis, s};

use self::lanczos::{Estimates, Lanczos, basis_columns, block_size};
use super::combine::Outcome;
use super::driver::Driver;
use super::method::{Method, Profile};
use super::run_options::Change;
use super::{Job, Plan, Run, Worker};
use crate::backend::{Pass, Projector, Setup, Task};
use crate::dense::{cross, eigen, rotate};
use crate::tensor::Partition;
use crate::{Error, Hint, Kind, Model, Operation, OptionsV1, Result, Setting, Stop, message};

/// A singular value below this fraction of the largest is rounding error.
const NOISE: f64 = 1e-6;

/// It has no options of its own.
pub(crate) struct Svd;

fn shorter_mode(shape: &[usize]) -> usize {
    usize::from(shape[0] > shape[1])
}

impl Svd {
    pub fn setup(rank: usize, shape: &[usize]) -> Setup {
        let mode = shorter_mode(shape);
        Setup::projection(Task::Svd { mode, columns: basis_columns(shape[mode], rank) }, 2, block_size(rank))
    }
}

impl Method for Svd {
    fn profile(&self) -> Profile {
        Profile {
            name: "an SVD".into(),
            iterations: 500,
            starts_from_a_model: false,
            has_restarts: true,
            has_ensembles: false,
            has_checkpoints: false,
            runs_on_every_device: true,
            runs_in_several_processes: false,
        }
    }

    fn settle(&mut self, _: usize, data: &Partition) -> Result<()> {
        if data.order() > 2 {
            return Err(Error::options(format!(
                "an SVD needs a matrix, but this tensor has {} modes",
                data.order()
            ))
            .with_hint(Hint::pass(Setting::Model.to(Kind::Tucker)))
            .with_hint(message![
                "make a matrix with ",
                Setting::Modes,
                " or ",
                Operation::Unfold
            ]));
        }
        Ok(())
    }

    fn record(&self, _: &mut OptionsV1) {}

    fn kernels(&self, plan: &Plan, shape: &[usize], _: f64) -> Option<Setup> {
        Some(Self::setup(plan.rank, shape))
    }

    fn run(&self, job: &Job, driver: &mut Driver) -> Result<Vec<Outcome>> {
        let (mut projector, device) = job.backend(&Self::setup(job.plan.rank, &job.problem.shape()))?;
        let models = driver.drive(vec![SvdWorker { job, projector: &mut *projector }], device)?;
        Ok(models.into_iter().map(|model| Outcome { objective: -model.training().gain, model }).collect())
    }
}

pub(crate) struct SvdWorker<'a> {
    pub job: &'a Job,
    pub projector: &'a mut dyn Projector,
}

impl Worker for SvdWorker<'_> {
    type State = Model;

    fn start(&mut self, seed: u64) -> Result<Box<dyn Run<Model> + '_>> {
        let (job, shape) = (self.job, self.job.problem.shape());
        let (short, rank) = (shorter_mode(&shape), job.plan.rank);
        let vectors = self.projector.krylov(short, basis_columns(shape[short], rank))?;
        let lanczos = Lanczos::new(vectors, shape[short], rank, seed)?;
        Ok(Box::new(SvdRun { job, lanczos, losses: Vec::new(), tied_values: None }))
    }
}

struct SvdRun<'a> {
    job: &'a Job,
    lanczos: Lanczos<'a>,
    /// As a backend would measure them: −½‖M‖².
    losses: Vec<f64>,
    /// The last cycle's values, if they have converged but some may have further copies.
    tied_values: Option<Array1<f64>>,
}

impl SvdRun<'_> {
    fn has_converged(&self, Estimates { values, residuals }: &Estimates) -> bool {
        let Some(residuals) = residuals else { return true };
        let is_above_noise =
            |(value, residual): &(&f64, &f64)| *value + *residual > NOISE * NOISE * values[0];
        // A value's error goes with the square of its residual.
        let change = |(value, residual): (&f64, &f64)| Change {
            amount: residual * residual,
            relative_to: value * value,
            noise: 0.0,
        };
        self.job
            .plan
            .run_options
            .has_converged(values.iter().zip(residuals).filter(is_above_noise).map(change))
    }
}

impl Run<Model> for SvdRun<'_> {
    fn iterations(&self) -> usize {
        self.losses.len()
    }

    fn loss(&self) -> Option<f64> {
        self.losses.last().map(|&loss| self.job.scaling.loss(loss))
    }

    fn step(&mut self) -> Result<bool> {
        if let Some(values) = self.tied_values.take() {
            self.lanczos.restart_with_ties(&values)?;
        }
        let estimates = self.lanczos.cycle()?;
        self.losses.push(-0.5 * estimates.values.sum());
        if !self.has_converged(&estimates) {
            return Ok(false);
        }
        if self.lanczos.may_lack_ties(&estimates.values) {
            self.tied_values = Some(estimates.values);
        }
        Ok(self.tied_values.is_none())
    }

    /// X·Xᵀ squares the range of the values. This last step works on X itself, which restores the small
    /// ones' digits.
    fn finish(self: Box<Self>, stop: Stop) -> Result<Model> {
        let Self { job, mut lanczos, mut losses, .. } = *self;
        let (shape, asked) = (job.problem.shape(), job.plan.rank);
        let (short, long) = (shorter_mode(&shape), 1 - shorter_mode(&shape));
        let left = lanczos.leading_vectors()?;
        let projector = lanczos.into_projector();
        let mut factors = [0, 1].map(|mode| Array2::zeros((shape[mode], asked)));
        let (rank, block) = (left.ncols(), block_size(asked));
        for (first, left) in (0..).step_by(block).zip(left.axis_chunks_iter(Axis(1), block)) {
            projector.set_factor(short, left)?;
            projector.sparse_pass(long, Pass::Sums)?;
            let columns = s![.., first..first + left.ncols()];
            factors[long].slice_mut(columns).assign(&projector.sums(long)?.slice(s![.., ..left.ncols()]));
            factors[short].slice_mut(columns).assign(&left);
        }
        let right = factors[long].slice(s![.., ..rank]);
        let (squares, rotation) = eigen(cross(right, right).view())?;
        for factor in &mut factors {
            rotate(factor.slice_mut(s![.., ..rank]), &rotation);
        }
        let is_live = |r: usize| squares.get(r).is_some_and(|&square| square > NOISE * NOISE * squares[0]);
        let weights: Vec<f32> = (0..asked).map(|r| is_live(r).into()).collect();
        let loss = -0.5 * squares.sum();
        if let Some(last) = losses.last_mut() {
            *last = loss;
        }
        Model::from_solution(&job.problem, factors.into(), &weights, None, job.training(stop, loss, &losses))
    }
}
