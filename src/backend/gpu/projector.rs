//! Factors that are set from outside, for SVD, Tucker and interleaved NMF.

use ndarray::{Array2, ArrayView2};

use super::krylov::GpuKrylov;
use super::matrix::{BlockedMatrix, cut};
use super::products::copy;
use super::{Gpu, TaskBuffers};
use crate::backend::{Contraction, Krylov, LentFactor, Projector};
use crate::{Error, Result};

impl Gpu {
    /// Makes the rows of `from` a factor as they are.
    pub(super) fn store_as_factor(&mut self, mode: usize, from: &BlockedMatrix) -> Result<()> {
        let (factor, unit) = (&self.model.factors.full[mode], self.unit());
        for rows in cut(0..self.held[mode], &[from.block_rows, factor.block_rows]) {
            let [from, to] = [from, factor].map(|matrix| matrix.view(rows.start, 0..factor.vecs()));
            copy(&mut self.recorder, rows.len(), &from, &to, unit)?;
        }
        Ok(())
    }
}

impl Projector for Gpu {
    fn set_factor(&mut self, mode: usize, factor: ArrayView2<f32>) -> Result<()> {
        self.model.fresh.upload(&mut self.recorder, factor)?;
        self.store_as_factor(mode, &self.model.fresh.clone())
    }

    fn factor(&mut self, mode: usize) -> Result<Array2<f32>> {
        let (shape, times) = ((self.held[mode], self.kernels.setup.rank), 1.0 / self.unit());
        self.model.factors.full[mode].download(&mut self.recorder, shape, times)
    }

    fn lend_factor(&mut self, mode: usize) -> Result<LentFactor> {
        // Both backends submit to one queue, so the borrower's copy comes after this work.
        self.recorder.submit()?;
        Ok(LentFactor::OnDevice(self.model.factors.full[mode].clone()))
    }

    fn copy_factor(&mut self, mode: usize, lent: LentFactor) -> Result<()> {
        let from = match lent {
            LentFactor::OnHost(factor) => return self.set_factor(mode, factor.view()),
            LentFactor::OnDevice(from) => from,
        };
        let to = &self.model.factors.full[mode];
        for rows in cut(0..self.held[mode], &[from.block_rows, to.block_rows]) {
            self.recorder.copy(&from.rows(&rows), &to.rows(&rows));
        }
        Ok(())
    }

    fn adopt_sums(&mut self, mode: usize) -> Result<()> {
        self.store_as_factor(mode, &self.model.sums.clone())
    }

    fn contract(&mut self, mode: usize, projection: ArrayView2<f32>) -> Result<Contraction> {
        match self.task.clone() {
            TaskBuffers::Tucker(buffers) => self.contract_unfolding(&buffers, mode, projection),
            _ => Err(Error::device("this backend was not built for a Tucker model")),
        }
    }

    fn krylov(&mut self, _mode: usize, _columns: usize) -> Result<Box<dyn Krylov<'_> + '_>> {
        match self.task.clone() {
            TaskBuffers::Svd(buffers) => Ok(Box::new(GpuKrylov { gpu: self, buffers: *buffers })),
            _ => Err(Error::device("this backend was not built for an SVD")),
        }
    }
}
