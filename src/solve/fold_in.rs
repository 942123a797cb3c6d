//! Factor rows for new labels of one mode, with the rest of a model held fixed.

use std::path::Path;

use ndarray::{Array2, Axis, aview1};

use super::alternating::{Record, UpdateRun};
use super::{Checked, Fit, Job, Plan, run_to_end, start};
use crate::backend::{Demand, Device, Setup, Task};
use crate::io::results::write_results;
use crate::limits::MAX_RANK;
use crate::model::{Model, unfold, with_empty_rows, write_rows};
use crate::tensor::{Mode, Partition, Problem, Tensor};
use crate::{Error, Note, Result};

/// Rows in the terms of a model's factor: its components, in its order, at its scale.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FoldedRows {
    /// The labels of the rows.
    pub mode: Mode,
    /// Labels × rank. A row none of whose entries could be used is all zeros.
    pub rows: Array2<f32>,
    /// The entries that were left out, because the model lacks one of their other labels.
    pub skipped: usize,
}

impl FoldedRows {
    /// What is worth knowing about these rows.
    pub fn notes(&self) -> Vec<Note> {
        if self.skipped > 0 { vec![Note::EntriesLeftOut(self.skipped)] } else { Vec::new() }
    }

    /// Writes a TSV or CSV table, as [`Model::export`] does for a factor. `-` is standard output.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write_results(path.as_ref(), |file, sep| write_rows(&self.mode, self.rows.view(), sep, file))
    }
}

impl Model {
    /// Folds the labels of one mode of `tensor` into the model, under its weighting, loss and penalties.
    /// Each row depends on its own entries only, and the training rows come back as they are.
    pub fn transform(&self, tensor: &Tensor, mode: usize, device: &Device) -> Result<FoldedRows> {
        if mode >= self.order() {
            return Err(Error::options(format!("the model has no mode {}", mode + 1)));
        }
        let fixed: Vec<usize> = (0..self.order()).filter(|&other| other != mode).collect();
        let aligned = self.align(tensor, &fixed)?;
        let weighted = self.weigher().apply_to_new_rows(&aligned.data, mode)?;
        let labels = weighted.modes()[mode].clone();
        let rows = if self.kind().is_orthogonal() {
            self.project(&Problem::new(weighted, &fixed), mode, device)?
        } else {
            rayon::scope(|_| self.refit(weighted, mode, fixed, device))?
        };
        Ok(FoldedRows { mode: labels, rows, skipped: aligned.skipped })
    }

    /// Y·G⁺, where the rows of the core's unfolding G are orthogonal. An SVD's core is diagonal.
    fn project(&self, problem: &Problem, mode: usize, device: &Device) -> Result<Array2<f32>> {
        let core =
            self.core().map_or_else(|| Array2::from_diag(&aview1(self.weights())), |core| unfold(core, mode));
        let (core, order) = (core.mapv(f64::from), self.order());
        let norms = core.pow2().sum_axis(Axis(1)).sqrt();
        let inverse = norms.mapv(|norm| if norm > 1e-6 * norms[0] { norm.recip() } else { 0.0 });
        let ranks = (0..order).map(|mode| self.factor(mode).ncols()).collect();
        let setup =
            Setup { free: vec![mode], ..Setup::projection(Task::Tucker { ranks }, order, self.rank()) };
        let (entries, rows) = (problem.data.nonzeros() as f64, problem.modes[mode].len() as f64);
        // One mode of one iteration.
        let work = Demand::work(&setup, 1, entries, rows, 1);
        let demand = Demand { work, host_bytes: problem.bytes_in_memory(1) };
        let (mut projector, _) =
            device.place(demand, problem.data.processes(), |device| device.backend(problem, &setup))?;
        for other in (0..order).filter(|&other| other != mode) {
            projector.set_factor(other, self.factor(other).view())?;
        }
        let rows = projector.contract(mode, (&core.t() * &inverse).mapv(|cell| cell as f32).view())?.rows;
        let rows = (rows.mapv(f64::from) * inverse / problem.scale).mapv(|cell| cell as f32);
        Ok(with_empty_rows(problem, mode, rows))
    }

    /// The plan of a fit with this model's objective, in which only one mode is free.
    fn plan_for_new_rows(&self, fixed: Vec<usize>, device: &Device) -> Result<Plan> {
        let trained = &self.training().options;
        // An ensemble's rows may be longer than a shader's, and than a fit's may be.
        let needs_cpu = self.rank() > MAX_RANK && !device.is_reference();
        let fit = Fit::default()
            .model(trained.model)
            .loss(trained.loss)
            .smoothing(trained.smoothing / trained.ensemble as f64)
            .l1(trained.l1)
            .l2(trained.l2)
            .penalty_shares(trained.penalty_shares.clone())
            // The problem is convex, so the solver does not matter. Rare rows settle last.
            .iterations(1000)
            .tolerance(1e-9)
            .device(if needs_cpu { Device::cpu() } else { device.clone() });
        Ok(Plan { rank: self.rank(), fixed, ..Plan::new(&fit)? })
    }

    fn refit(
        &self,
        weighted: Partition,
        mode: usize,
        fixed: Vec<usize>,
        device: &Device,
    ) -> Result<Array2<f32>> {
        let job = Job::of_weighted(self.plan_for_new_rows(fixed, device)?, weighted, self.weigher().clone())?;
        let mut updates = match &job.plan.checked {
            Checked::Alternating(method) => method.updates(&job),
            Checked::Gibbs(_) | Checked::Svd(_) | Checked::Tucker(_) => {
                return Err(Error::options("this model cannot take new rows by updates"));
            }
        };
        updates.has_given_start = true;
        let smoothing = job.plan.record().smoothing;
        if smoothing > 0.0 {
            let prior = smoothing * self.totals(mode).iter().filter(|&&total| total != 0.0).count() as f64;
            let shrink = |&weight: &f32| {
                ((f64::from(weight) / (f64::from(weight) + prior)) as f32).max(f32::MIN_POSITIVE)
            };
            updates.setup.shrink = self.weights().iter().map(shrink).collect();
        }
        let (mut backend, _) = job.backend(&updates.setup)?;
        let start = start::from_model(&job.problem, &updates.setup, self, 0, Some(mode));
        let run = UpdateRun::new(&updates, &mut *backend, start, Record::default())?;
        let (mut state, _) = run_to_end(Box::new(run), &job.plan.run_options)?;

        // The run's fixed columns may have another norm than the model's.
        let mut weights: Vec<f64> = self.weights().iter().copied().map(f64::from).collect();
        for &other in &job.plan.fixed {
            for (weight, norm) in weights.iter_mut().zip(updates.setup.norm().of_columns(self.factor(other)))
            {
                *weight *= norm;
            }
        }
        let ratio =
            |(&new, old): (&f32, f64)| if old > 0.0 { f64::from(new) / job.problem.scale / old } else { 0.0 };
        let times: Vec<f64> = state.weights.iter().zip(weights).map(ratio).collect();
        let mut rows = state.factors.swap_remove(mode);
        rows.zip_mut_with(&aview1(&times), |cell, times| *cell = (f64::from(*cell) * times) as f32);
        Ok(with_empty_rows(&job.problem, mode, rows))
    }
}
