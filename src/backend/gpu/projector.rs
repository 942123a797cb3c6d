//! The operations of SVD and Tucker on the GPU.
//!
//! With one column of each other factor but the last, the sparse pass yields a *slab* of the
//! unfolding: as many of its columns as the last factor has. So a contraction is tiled and streamed
//! as any pass is, and holds one slab at a time.

use ndarray::{Array2, ArrayView2};

use super::entries::Gather;
use super::kernels::{Kernel, Kernels, Params};
use super::memory::Memory;
use super::model::{Columns, Tall};
use super::recorder::Access::{Read, Write};
use super::{Gpu, LEAST_SPAN, most_partials};
use crate::Result;
use crate::backend::{Contraction, Projector};

/// For each mode, room for a matrix of the core's size with a column for each of the mode's own.
pub fn core_buffers(memory: &mut Memory, kernels: &Kernels) -> Result<Vec<Tall>> {
    let (ranks, cells) = (&kernels.setup.ranks, kernels.setup.ranks.iter().product::<usize>());
    ranks.iter().map(|rank| Tall::whole(memory, cells / rank, 16 * rank.div_ceil(4) as u64)).collect()
}

impl Gpu {
    /// Makes the rows of `from` a factor as they are.
    fn store_as_they_are(&mut self, mode: usize, from: &Tall) -> Result<()> {
        let (normalizer, row) =
            (vec![self.unit(); self.kernels.width()], Columns::NORMALIZER..Columns::NORMALIZER + 1);
        self.recorder.upload(&self.model.columns.rows(&row), &[bytemuck::cast_slice(&normalizer)])?;
        self.store_rows(mode, from, f32::MIN)
    }

    /// Leaves each slab in the sums in turn, and passes `visit` its place in the unfolding.
    fn for_each_slab(&mut self, mode: usize, visit: impl Fn(&mut Self, Params) -> Result<()>) -> Result<()> {
        let mut ranks = self.kernels.setup.ranks.clone();
        let vecs = ranks.remove(mode).div_ceil(4) as u32;
        let slab_width = ranks.pop().unwrap_or(1);
        for slab in 0..ranks.iter().product() {
            let (mut columns, mut rest) = ([0; 8], slab);
            for (column, rank) in columns.iter_mut().zip(&ranks).rev() {
                (*column, rest) = ((rest % rank) as u32, rest / rank);
            }
            self.entries.pass(&mut self.recorder, &self.model, &mut self.log, mode, Gather::Slab(columns))?;
            let (first, slab_width) = ((slab * slab_width) as u32, slab_width as u32);
            visit(self, Params { first, slab_width, vecs, ..Params::default() })?;
        }
        Ok(())
    }

    /// fresh ← fresh + slab·projection.
    fn project(&mut self, mode: usize, slab: Params) -> Result<()> {
        for rows in self.pieces(mode) {
            let (sums, fresh) = (self.model.sums.rows(&rows), self.model.fresh.rows(&rows));
            let bindings = [Read(&sums), Read(&self.cores[mode].blocks[0]), Write(&fresh)];
            let params = Params { count: rows.len() as u32, add: (slab.first > 0).into(), ..slab };
            self.recorder.expect_work(rows.len() as u64 * self.row_work())?;
            self.recorder.dispatch(
                Kernel::Project,
                &bindings,
                params,
                (rows.len() * slab.vecs as usize).div_ceil(256),
            )?;
        }
        Ok(())
    }

    /// The core's rows for this slab ← slabᵀ·fresh.
    fn cross(&mut self, mode: usize, slab: Params) -> Result<()> {
        let pieces = self.pieces(mode);
        let span = pieces[0].len().div_ceil(most_partials(&self.kernels)).max(LEAST_SPAN);
        for rows in &pieces {
            let (sums, fresh) = (self.model.sums.rows(rows), self.model.fresh.rows(rows));
            let params =
                Params { count: rows.len() as u32, span: span as u32, add: (rows.start > 0).into(), ..slab };
            let threads = rows.len().div_ceil(span) * (slab.slab_width.div_ceil(4) * slab.vecs) as usize;
            self.recorder.expect_work(rows.len() as u64 * self.row_work())?;
            let bindings = [Read(&sums), Read(&fresh), Write(&self.partials)];
            self.recorder.dispatch(Kernel::Cross, &bindings, params, threads.div_ceil(64))?;
        }
        let (count, span) = (pieces[0].len().div_ceil(span) as u32, slab.slab_width * slab.vecs);
        let params = Params { count, span, first: slab.first * slab.vecs, ..Params::default() };
        let bindings = [Read(&self.partials), Write(&self.cores[mode].blocks[0])];
        self.recorder.dispatch(Kernel::Total, &bindings, params, span.div_ceil(8) as usize)
    }
}

impl Projector for Gpu {
    fn set_factor(&mut self, mode: usize, factor: ArrayView2<f32>) -> Result<()> {
        self.model.fresh.upload(&mut self.recorder, factor)?;
        self.store_as_they_are(mode, &self.model.fresh.clone())
    }

    fn factor(&mut self, mode: usize) -> Result<Array2<f32>> {
        let (shape, times) = ((self.shape[mode], self.kernels.setup.rank), 1.0 / self.unit());
        self.model.factors[mode].download(&mut self.recorder, shape, times)
    }

    fn adopt_sums(&mut self, mode: usize) -> Result<()> {
        self.store_as_they_are(mode, &self.model.sums.clone())
    }

    fn contract(&mut self, mode: usize, projection: ArrayView2<f32>) -> Result<Contraction> {
        self.cores[mode].upload(&mut self.recorder, projection)?;
        self.for_each_slab(mode, |gpu, slab| gpu.project(mode, slab))?;
        self.for_each_slab(mode, |gpu, slab| gpu.cross(mode, slab))?;
        Ok(Contraction {
            rows: self.model.fresh.download(
                &mut self.recorder,
                (self.shape[mode], projection.ncols()),
                1.0,
            )?,
            core: self.cores[mode].download(&mut self.recorder, projection.dim(), 1.0)?.reversed_axes(),
        })
    }
}
