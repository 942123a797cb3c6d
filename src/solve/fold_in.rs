//! Factor rows for new labels of one mode, with the rest of a model held fixed.

use std::path::Path;

use ndarray::{Array2, Axis, aview1};

use super::job::Job;
use super::run::Record;
use super::start;
use crate::backend::{Demand, Device, Precision, Rule, Setup, Task};
use crate::io::results::write_results;
use crate::limits::MAX_RANK;
use crate::model::{Model, Options, Solver, unfold, with_empty_rows, write_rows};
use crate::tensor::{Mode, Problem, Tensor};
use crate::{Error, Result};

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
        let weighted = self.weigher().apply_to_new_rows(&aligned.tensor, mode)?;
        let problem = Problem::new(&weighted, &fixed);
        let used = match self.kind().is_orthogonal() {
            true => self.project(&problem, mode, device)?,
            false => self.refit(&problem, mode, fixed, device)?,
        };
        let rows = with_empty_rows(&problem, mode, used);
        Ok(FoldedRows { mode: weighted.modes()[mode].clone(), rows, skipped: aligned.skipped })
    }

    /// Y·G⁺, where the rows of the core's unfolding G are orthogonal. An SVD's core is diagonal.
    fn project(&self, problem: &Problem, mode: usize, device: &Device) -> Result<Array2<f32>> {
        let core =
            self.core().map_or_else(|| Array2::from_diag(&aview1(self.weights())), |core| unfold(core, mode));
        let (core, order) = (core.mapv(f64::from), self.order());
        let norms = core.pow2().sum_axis(Axis(1)).sqrt();
        let inverse = norms.mapv(|norm| if norm > 1e-6 * norms[0] { norm.recip() } else { 0.0 });
        let ranks = (0..order).map(|mode| self.factor(mode).ncols()).collect();
        let plain = Setup::plain(Rule::LeastSquares, order, self.rank());
        let setup = Setup { task: Task::Tucker { ranks }, free: vec![mode], ..plain };
        let (entries, rows) = (problem.tensor.nonzeros() as f64, problem.modes[mode].len() as f64);
        // One mode of one iteration.
        let work = Demand::work(&setup, 1, entries, rows, 1);
        let demand = Demand { work, host_bytes: problem.tensor.bytes_in_memory(1) };
        let (mut projector, _) = device.place(demand, None, |device| device.backend(problem, &setup))?;
        for other in (0..order).filter(|&other| other != mode) {
            projector.set_factor(other, self.factor(other).view())?;
        }
        let rows = projector.contract(mode, (&core.t() * &inverse).mapv(|cell| cell as f32).view())?.rows;
        Ok((rows.mapv(f64::from) * inverse / problem.scale).mapv(|cell| cell as f32))
    }

    fn refit(
        &self,
        problem: &Problem,
        mode: usize,
        fixed: Vec<usize>,
        device: &Device,
    ) -> Result<Array2<f32>> {
        let options = Options {
            // The problem is convex, so the way there does not matter. Rare rows settle last.
            solver: Solver::Auto,
            iterations: 1000,
            tolerance: 1e-9,
            precision: Precision::F32,
            restarts: 1,
            ensemble: 1,
            rank: self.rank(),
            smoothing: self.training().options.smoothing / self.training().options.ensemble as f64,
            init: Some(0),
            fixed,
            ..self.training().options.clone()
        };
        options.check_data(problem.tensor)?;
        // An ensemble's rows may be longer than a shader's.
        let device = if self.rank() > MAX_RANK && (device.is_gpu() || device.is_auto()) {
            Device::cpu()
        } else {
            device.clone()
        };
        let mut job = Job::new(&options, problem, device, None)?;
        if options.smoothing > 0.0 {
            let prior =
                options.smoothing * self.totals(mode).iter().filter(|&&total| total != 0.0).count() as f64;
            let shrink = |&weight: &f32| {
                ((f64::from(weight) / (f64::from(weight) + prior)) as f32).max(f32::MIN_POSITIVE)
            };
            job.setup.shrink = self.weights().iter().map(shrink).collect();
        }
        let state = start::from_model(problem, &job.setup, self, 0, Some(mode));
        let (mut state, _) =
            rayon::scope(|_| job.run(&mut *job.backend()?.0, state, Record::default())?.finish())?;

        // The run's fixed columns may have another norm than the model's.
        let mut times: Vec<f64> =
            state.weights.iter().map(|&weight| f64::from(weight) / problem.scale).collect();
        let mut weights: Vec<f64> = self.weights().iter().copied().map(f64::from).collect();
        for &other in &options.fixed {
            weights
                .iter_mut()
                .zip(start::norm_of(&job.setup).of_columns(self.factor(other)))
                .for_each(|(weight, norm)| *weight *= norm);
        }
        times
            .iter_mut()
            .zip(weights)
            .for_each(|(times, weight)| *times = if weight > 0.0 { *times / weight } else { 0.0 });
        let mut rows = state.factors.swap_remove(mode);
        rows.zip_mut_with(&aview1(&times), |cell, times| *cell = (f64::from(*cell) * times) as f32);
        Ok(rows)
    }
}
