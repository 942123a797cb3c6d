//! The contraction of a Tucker model.
//!
//! With one column of each other factor but the last, the sparse pass yields a *slab* of the
//! unfolding Y: as many of its columns as the last factor has. So a contraction is tiled and
//! streamed as any pass is. The device holds all slabs of as many rows as fit, uses them for both
//! A = Y·P and Aᵀ·Y, and goes on to the next rows.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::Gpu;
use super::entries::Gather;
use super::matrix::{BlockedMatrix, cut};
use super::memory::{Memory, Region};
use super::products::{CrossSum, Outcome, Products, row_work};
use crate::Result;
use crate::backend::Contraction;
use crate::tensor::ROW_ALIGNMENT;

/// How a row of one mode's unfolding is laid out. Each slab is padded to whole `vec4`s.
struct Slabs {
    /// Those of the other modes but the last.
    ranks: Vec<usize>,
    columns: usize,
    own_vecs: usize,
}

impl Slabs {
    fn of(ranks: &[usize], mode: usize) -> Self {
        let mut ranks = ranks.to_vec();
        let own_vecs = ranks.remove(mode).div_ceil(4);
        Self { columns: ranks.pop().unwrap_or(1), ranks, own_vecs }
    }

    fn count(&self) -> usize {
        self.ranks.iter().product()
    }

    fn vecs(&self) -> usize {
        self.columns.div_ceil(4)
    }

    fn row_vecs(&self) -> usize {
        self.count() * self.vecs()
    }

    fn row_bytes(&self) -> u64 {
        16 * self.row_vecs() as u64
    }

    /// The fewest rows that the device holds at a time. A power of two, so blocks end between runs.
    fn run_rows(&self) -> usize {
        1 << ((4 << 20) / self.row_bytes()).clamp(1, ROW_ALIGNMENT as u64).ilog2()
    }

    fn core_sum(&self, rows: usize) -> CrossSum {
        CrossSum::new(rows, self.run_rows(), self.row_vecs(), self.own_vecs)
    }

    /// The one column that a slab reads of each factor but the last.
    fn columns_of(&self, slab: usize) -> [u32; 8] {
        let (mut columns, mut rest) = ([0; 8], slab);
        for (column, rank) in columns.iter_mut().zip(&self.ranks).rev() {
            (*column, rest) = ((rest % rank) as u32, rest / rank);
        }
        columns
    }

    /// The place of each of the unfolding's columns in a padded row.
    fn places(&self) -> Vec<usize> {
        let place = |column: usize| column / self.columns * 4 * self.vecs() + column % self.columns;
        (0..self.count() * self.columns).map(place).collect()
    }
}

#[derive(Clone)]
pub struct TuckerBuffers {
    ranks: Vec<usize>,
    unfolding: Region,
    products: Products,
}

impl TuckerBuffers {
    pub fn new(memory: &mut Memory, ranks: &[usize], shape: &[usize], free: &[usize]) -> Result<Self> {
        let most = |bytes: fn(&Slabs, usize) -> u64| {
            free.iter().map(|&mode| bytes(&Slabs::of(ranks, mode), shape[mode])).max().unwrap_or(0)
        };
        let core_bytes = most(|slabs, _| 4 * slabs.row_bytes() * slabs.own_vecs as u64);
        let products =
            Products::new(memory, core_bytes, most(|slabs, rows| slabs.core_sum(rows).bytes(rows)))?;
        let whole = most(|slabs, rows| slabs.row_bytes() * rows.next_multiple_of(slabs.run_rows()) as u64);
        let least = most(|slabs, _| slabs.row_bytes() * slabs.run_rows() as u64);
        let unfolding = memory.allocate(memory.scratch_bytes().clamp(least, whole.max(least)))?;
        Ok(Self { ranks: ranks.to_vec(), unfolding, products })
    }
}

impl Gpu {
    pub(super) fn contract_unfolding(
        &mut self,
        buffers: &TuckerBuffers,
        mode: usize,
        projection: ArrayView2<f32>,
    ) -> Result<Contraction> {
        let (slabs, products) = (Slabs::of(&buffers.ranks, mode), &buffers.products);
        let (places, core) = (slabs.places(), slabs.core_sum(self.held[mode]));
        let mut padded = Array2::zeros((4 * slabs.row_vecs(), 4 * slabs.own_vecs));
        for (&place, row) in places.iter().zip(projection.rows()) {
            padded.slice_mut(s![place, ..row.len()]).assign(&row);
        }
        products.set_multiplier(&mut self.recorder, padded.view())?;

        let unfolding = BlockedMatrix::within(buffers.unfolding.clone(), slabs.row_bytes());
        let in_time = self.recorder.work_limit() / row_work(slabs.row_vecs(), slabs.own_vecs);
        let at_a_time =
            (unfolding.block_rows.min(in_time as usize) / slabs.run_rows()).max(1) * slabs.run_rows();
        for rows in cut(0..self.held[mode], &[self.model.fresh.block_rows, at_a_time]) {
            if self.entries.adds_to_sums() {
                self.recorder.clear(&unfolding.rows(&(0..rows.len())));
            }
            for slab in 0..slabs.count() {
                let target = unfolding.view(0, slab * slabs.vecs()..(slab + 1) * slabs.vecs());
                self.pass_into(mode, &rows, Gather::Slab(slabs.columns_of(slab)), &target)?;
            }
            let (y, a) = (
                unfolding.view(0, 0..slabs.row_vecs()),
                self.model.fresh.view(rows.start, 0..slabs.own_vecs),
            );
            products.multiply(&mut self.recorder, rows.len(), &y, &a, Outcome::Replaces)?;
            products.add_to(&mut self.recorder, &core, &rows, &y, &a)?;
        }
        let mut core = products.total(&mut self.recorder, &core)?.select(Axis(0), &places);
        core.slice_axis_inplace(Axis(1), (..projection.ncols()).into());
        let rows =
            self.model.fresh.download(&mut self.recorder, (self.held[mode], projection.ncols()), 1.0)?;
        Ok(Contraction { rows, core: core.reversed_axes() })
    }
}
