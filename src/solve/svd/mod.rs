//! Truncated SVD. The device multiplies by X·Xᵀ along the matrix's shorter side, and keeps the vectors.

mod deflation;
mod lanczos;
mod run;

use self::deflation::Deflation;
use self::lanczos::{Lanczos, basis_columns, block_size};
use self::run::SvdRun;
use super::combine::Outcome;
use super::driver::Driver;
use super::method::{Method, Profile};
use super::{Job, Plan, Run, Worker};
use crate::backend::{Projector, Setup, Task};
use crate::tensor::Partition;
use crate::{Error, Hint, Kind, Model, Operation, OptionsV1, Result, Setting, message};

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
        Ok(models.into_iter().map(|model| Outcome { objective: model.training().loss, model }).collect())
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
        let lanczos = Lanczos::new(vectors, Deflation::new(&job.problem, short), rank, seed)?;
        Ok(Box::new(SvdRun::new(job, lanczos)))
    }
}
