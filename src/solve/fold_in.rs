//! Factor rows for new labels of one mode, with the rest of a model held fixed.

use std::path::Path;

use ndarray::{Array2, Axis, aview1};

use super::alternating::{Record, UpdateRun};
use super::{Checked, Fit, Job, Plan, run_to_end, start};
use crate::backend::{Demand, Device, Setup, Task};
use crate::io::results::write_results;
use crate::limits::MAX_RANK;
use crate::model::{DEAD_FRACTION, Model, unfold, with_empty_rows, write_rows};
use crate::tensor::{Entry, Mode, Partition, Problem, Tensor};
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
    /// The entries that were left out, as in training, for being below the model's `min_count`.
    pub too_rare: usize,
}

impl FoldedRows {
    /// What is worth knowing about these rows.
    pub fn notes(&self) -> Vec<Note> {
        let skipped = (self.skipped > 0).then_some(Note::EntriesLeftOut(self.skipped));
        skipped
            .into_iter()
            .chain((self.too_rare > 0).then_some(Note::EntriesTooRare(self.too_rare)))
            .collect()
    }

    /// Writes a TSV or CSV table, as [`Model::export`] does for a factor. `-` is standard output.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write_results(path.as_ref(), |file, sep| write_rows(&self.mode, self.rows.view(), sep, file))
    }
}

impl Model {
    /// Folds the labels of one mode of `tensor` into the model, under its cuts, weighting, loss and penalties.
    /// Each row depends on its own entries only, and the training rows come back as they are.
    pub fn transform(&self, tensor: &Tensor, mode: usize, device: &Device) -> Result<FoldedRows> {
        if mode >= self.order() {
            return Err(Error::options(format!("the model has no mode {}", mode + 1)));
        }
        let fixed: Vec<usize> = (0..self.order()).filter(|&other| other != mode).collect();
        let aligned = self.align(tensor, &fixed)?;
        let least = self.training().options.cuts.min_count;
        let is_rare = |entry: Entry| entry.value.abs() < least;
        // A cut leaves indices in place, as rows of zeros.
        let is_trained: Vec<Vec<bool>> = (0..self.order()).map(|mode| self.trained_rows(mode)).collect();
        let is_unknown = |entry: Entry| fixed.iter().any(|&other| !is_trained[other][entry.row(other)]);
        let (unknown, too_rare) = (
            aligned.data.count(is_unknown),
            aligned.data.count(|entry| is_rare(entry) && !is_unknown(entry)),
        );
        let labels = aligned.data.modes()[mode].clone();
        let usable = match unknown + too_rare {
            0 => Some(aligned.data),
            _ => aligned
                .data
                .mapped(|entry| if is_rare(entry) || is_unknown(entry) { 0.0 } else { entry.value })?,
        };
        let rows = match usable {
            Some(usable) => {
                self.rows_for(self.weigher().apply_to_new_rows(&usable, mode)?, mode, &fixed, device)?
            }
            None => Array2::zeros((labels.len(), self.factor(mode).ncols())),
        };
        Ok(FoldedRows {
            mode: labels,
            rows,
            skipped: aligned.skipped + unknown as usize,
            too_rare: too_rare as usize,
        })
    }

    fn rows_for(
        &self,
        weighted: Partition,
        mode: usize,
        fixed: &[usize],
        device: &Device,
    ) -> Result<Array2<f32>> {
        if self.kind().is_orthogonal() {
            return self.project(&Problem::new(weighted, fixed), mode, device);
        }
        let refit =
            |model: &Model| rayon::scope(|_| model.refit(weighted.clone(), mode, fixed.to_vec(), device));
        let mut members = self.members().peekable();
        if members.peek().is_none() {
            return refit(self);
        }
        // Each run of an ensemble explained all of the data by itself.
        let mut rows = Array2::zeros((weighted.modes()[mode].len(), self.rank()));
        for (places, member) in members {
            for (&place, column) in places.iter().zip(refit(&member)?.columns()) {
                rows.column_mut(place).assign(&column);
            }
        }
        Ok(rows)
    }

    /// Y·G⁺, where the rows of the core's unfolding G are orthogonal. An SVD's core is diagonal.
    fn project(&self, problem: &Problem, mode: usize, device: &Device) -> Result<Array2<f32>> {
        let core =
            self.core().map_or_else(|| Array2::from_diag(&aview1(self.weights())), |core| unfold(core, mode));
        let (core, order) = (core.mapv(f64::from), self.order());
        let norms = core.pow2().sum_axis(Axis(1)).sqrt();
        // A Tucker core's faintest slices are rounding errors, whose inverses would be huge.
        let least = norms[0] * if self.core().is_some() { 1e-6 } else { f64::from(DEAD_FRACTION) };
        let inverse = norms.mapv(|norm| if norm > least { norm.recip() } else { 0.0 });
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
