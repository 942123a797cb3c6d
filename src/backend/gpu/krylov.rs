//! The Lanczos method's vectors on the device. Only small matrices travel during an SVD.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::Gpu;
use super::entries::Gather;
use super::kernels::Kernels;
use super::matrix::{BlockedMatrix, View, aligned_rows, cut};
use super::memory::{Memory, Region};
use super::products::{CrossSum, Outcome, Products, copy, row_work};
use crate::Result;
use crate::backend::{Columns, Krylov, Pass, Projector};
use crate::tensor::ROW_ALIGNMENT;

#[derive(Clone)]
pub struct KrylovBuffers {
    /// The mode along which the vectors lie.
    mode: usize,
    rows: usize,
    basis: BlockedMatrix,
    block: BlockedMatrix,
    residual: BlockedMatrix,
    /// A product that replaces its own operand goes through here.
    scratch: Region,
    products: Products,
}

impl KrylovBuffers {
    pub fn new(
        memory: &mut Memory,
        kernels: &Kernels,
        factor_block_rows: usize,
        (mode, rows): (usize, usize),
        columns: usize,
    ) -> Result<Self> {
        let vecs = columns.div_ceil(4).max(kernels.vecs());
        let row_bytes = 16 * vecs as u64;
        // With no basis, the method works on the block alone.
        let basis_rows = if columns > 0 { rows } else { 0 };
        let partial_bytes = CrossSum::new(rows, ROW_ALIGNMENT, vecs, kernels.vecs()).bytes(rows);
        let basis =
            BlockedMatrix::new(memory, basis_rows, aligned_rows(memory.binding, row_bytes), row_bytes)?;
        let block = BlockedMatrix::new(memory, rows, factor_block_rows, kernels.row_bytes())?;
        let residual = BlockedMatrix::new(memory, rows, factor_block_rows, kernels.row_bytes())?;
        let products = Products::new(memory, 4 * vecs as u64 * row_bytes, partial_bytes)?;
        let scratch_rows =
            aligned_rows(memory.scratch_bytes(), row_bytes).min(rows.next_multiple_of(ROW_ALIGNMENT));
        let scratch = memory.allocate(scratch_rows as u64 * row_bytes)?;
        Ok(Self { mode, rows, basis, block, residual, scratch, products })
    }

    fn view(&self, columns: &Columns, first_row: usize) -> View {
        match columns {
            Columns::Basis(range) => self.basis.view(first_row, range.start / 4..range.end / 4),
            Columns::Block => self.block.view(first_row, 0..self.block.vecs()),
            Columns::Residual => self.residual.view(first_row, 0..self.residual.vecs()),
        }
    }

    fn vecs(&self, columns: &Columns) -> usize {
        self.view(columns, 0).window.vecs as usize
    }
}

pub struct GpuKrylov<'a> {
    pub gpu: &'a mut Gpu,
    pub buffers: KrylovBuffers,
}

impl GpuKrylov<'_> {
    /// Pieces of at most `most` rows, which lie in one block of each matrix and fit a submission.
    fn pieces(&self, row_work: u64, most: usize) -> Vec<Range<usize>> {
        let KrylovBuffers { rows, basis, block, .. } = &self.buffers;
        let in_time = aligned_rows(self.gpu.recorder.work_limit(), row_work);
        cut(0..*rows, &[basis.block_rows, block.block_rows, in_time.min(most)])
    }
}

impl<'a> Krylov<'a> for GpuKrylov<'a> {
    fn into_projector(self: Box<Self>) -> &'a mut dyn Projector {
        self.gpu
    }

    fn set_block(&mut self, block: ArrayView2<f32>) -> Result<()> {
        self.buffers.block.upload(&mut self.gpu.recorder, block)
    }

    fn block(&mut self) -> Result<Array2<f32>> {
        let KrylovBuffers { rows, block, .. } = &self.buffers;
        block.download(&mut self.gpu.recorder, (*rows, 4 * block.vecs()), 1.0)
    }

    fn basis(&mut self, columns: usize) -> Result<Array2<f32>> {
        self.buffers.basis.download(&mut self.gpu.recorder, (self.buffers.rows, columns), 1.0)
    }

    fn apply(&mut self) -> Result<()> {
        let (gpu, short, long) = (&mut *self.gpu, self.buffers.mode, 1 - self.buffers.mode);
        gpu.store_as_factor(short, &self.buffers.block)?;
        gpu.pass_rows(long, 0..gpu.own[long], Gather::Rows(Pass::Sums), &gpu.model.sums.clone())?;
        gpu.adopt_sums(long)?;
        gpu.pass_rows(short, 0..gpu.own[short], Gather::Rows(Pass::Sums), &self.buffers.block)
    }

    fn copy_block(&mut self, to: Columns) -> Result<()> {
        for rows in self.pieces(32 * self.buffers.block.vecs() as u64, usize::MAX) {
            let (from, to) =
                (self.buffers.view(&Columns::Block, rows.start), self.buffers.view(&to, rows.start));
            copy(&mut self.gpu.recorder, rows.len(), &from, &to, 1.0)?;
        }
        Ok(())
    }

    fn overlaps(&mut self, left: Columns, right: Columns) -> Result<Array2<f64>> {
        let buffers = &self.buffers;
        let (left_vecs, right_vecs) = (buffers.vecs(&left), buffers.vecs(&right));
        let sum = CrossSum::new(buffers.rows, ROW_ALIGNMENT, left_vecs, right_vecs);
        for rows in self.pieces(row_work(left_vecs, right_vecs), usize::MAX) {
            let (left, right) = (buffers.view(&left, rows.start), buffers.view(&right, rows.start));
            buffers.products.add_to(&mut self.gpu.recorder, &sum, &rows, &left, &right)?;
        }
        Ok(buffers.products.total(&mut self.gpu.recorder, &sum)?.mapv(f64::from))
    }

    fn subtract_from_block(&mut self, columns: Range<usize>, amounts: &Array2<f64>) -> Result<()> {
        let (buffers, columns) = (&self.buffers, Columns::Basis(columns));
        buffers.products.set_multiplier(&mut self.gpu.recorder, amounts.mapv(|cell| cell as f32).view())?;
        for rows in self.pieces(row_work(buffers.vecs(&columns), buffers.block.vecs()), usize::MAX) {
            let (basis, block) =
                (buffers.view(&columns, rows.start), buffers.view(&Columns::Block, rows.start));
            buffers.products.multiply(
                &mut self.gpu.recorder,
                rows.len(),
                &basis,
                &block,
                Outcome::IsSubtracted,
            )?;
        }
        Ok(())
    }

    fn rotate(&mut self, columns: Columns, rotation: &Array2<f64>) -> Result<()> {
        let (buffers, vecs) = (&self.buffers, rotation.ncols() / 4);
        buffers.products.set_multiplier(&mut self.gpu.recorder, rotation.mapv(|cell| cell as f32).view())?;
        let scratch = BlockedMatrix::within(buffers.scratch.clone(), 16 * vecs as u64);
        for rows in self.pieces(row_work(buffers.vecs(&columns), vecs), scratch.block_rows) {
            let (own, product) = (buffers.view(&columns, rows.start), scratch.view(0, 0..vecs));
            buffers.products.multiply(
                &mut self.gpu.recorder,
                rows.len(),
                &own,
                &product,
                Outcome::Replaces,
            )?;
            copy(&mut self.gpu.recorder, rows.len(), &product, &own, 1.0)?;
        }
        Ok(())
    }
}
