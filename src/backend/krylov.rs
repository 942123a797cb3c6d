//! The tall matrices of the Lanczos method, wherever they are kept.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};

use super::{Pass, Projector};
use crate::Result;
use crate::dense::{add_product, cross, rotate};

/// Some vectors along one mode of a matrix X. Ranges and rotations cover whole blocks.
#[derive(Clone, Debug)]
pub(crate) enum Columns {
    Basis(Range<usize>),
    /// The vectors that are being worked on, as many as the backend's rank.
    Block,
    /// Room for a copy of the block.
    Residual,
}

pub(crate) trait Krylov<'a>: Send {
    /// Gives back the backend that multiplies by X.
    fn into_projector(self: Box<Self>) -> &'a mut dyn Projector;

    /// Columns that `block` lacks are zero.
    fn set_block(&mut self, block: ArrayView2<f32>) -> Result<()>;

    fn block(&mut self) -> Result<Array2<f32>>;

    /// The first columns of the basis.
    fn basis(&mut self, columns: usize) -> Result<Array2<f32>>;

    /// block ← X·Xᵀ·block.
    fn apply(&mut self) -> Result<()>;

    fn copy_block(&mut self, to: Columns) -> Result<()>;

    /// leftᵀ·right, where the right is no wider than a block.
    fn overlaps(&mut self, left: Columns, right: Columns) -> Result<Array2<f64>>;

    /// block ← block − basis·amounts, for some columns of the basis.
    fn subtract_from_block(&mut self, columns: Range<usize>, amounts: &Array2<f64>) -> Result<()>;

    /// Puts columns·rotation in the place of the first of those columns.
    fn rotate(&mut self, columns: Columns, rotation: &Array2<f64>) -> Result<()>;
}

/// For the backends whose factors are in the host's memory anyway.
pub(super) struct HostKrylov<'a> {
    projector: &'a mut dyn Projector,
    mode: usize,
    basis: Array2<f32>,
    block: Array2<f32>,
    residual: Array2<f32>,
}

impl<'a> HostKrylov<'a> {
    /// `block` is the shape of the mode's factor.
    pub fn new(projector: &'a mut dyn Projector, mode: usize, block: (usize, usize), columns: usize) -> Self {
        let basis = Array2::zeros((block.0, columns));
        Self { projector, mode, basis, block: Array2::zeros(block), residual: Array2::zeros(block) }
    }

    fn view(&self, columns: Columns) -> ArrayView2<'_, f32> {
        match columns {
            Columns::Basis(range) => self.basis.slice(s![.., range]),
            Columns::Block => self.block.view(),
            Columns::Residual => self.residual.view(),
        }
    }
}

impl<'a> Krylov<'a> for HostKrylov<'a> {
    fn into_projector(self: Box<Self>) -> &'a mut dyn Projector {
        self.projector
    }

    fn set_block(&mut self, block: ArrayView2<f32>) -> Result<()> {
        self.block.fill(0.0);
        self.block.slice_mut(s![.., ..block.ncols()]).assign(&block);
        Ok(())
    }

    fn block(&mut self) -> Result<Array2<f32>> {
        Ok(self.block.clone())
    }

    fn basis(&mut self, columns: usize) -> Result<Array2<f32>> {
        Ok(self.view(Columns::Basis(0..columns)).to_owned())
    }

    fn apply(&mut self) -> Result<()> {
        let (short, long) = (self.mode, 1 - self.mode);
        self.projector.set_factor(short, self.block.view())?;
        self.projector.sparse_pass(long, Pass::Sums)?;
        self.projector.adopt_sums(long)?;
        self.projector.sparse_pass(short, Pass::Sums)?;
        self.block = self.projector.sums(short)?;
        Ok(())
    }

    fn copy_block(&mut self, to: Columns) -> Result<()> {
        match to {
            Columns::Basis(range) => self.basis.slice_mut(s![.., range]).assign(&self.block),
            Columns::Block => {}
            Columns::Residual => self.residual.assign(&self.block),
        }
        Ok(())
    }

    fn overlaps(&mut self, left: Columns, right: Columns) -> Result<Array2<f64>> {
        Ok(cross(self.view(left), self.view(right)))
    }

    fn subtract_from_block(&mut self, columns: Range<usize>, amounts: &Array2<f64>) -> Result<()> {
        let amounts = amounts.mapv(|cell| cell as f32);
        add_product(self.block.view_mut(), self.basis.slice(s![.., columns]), amounts.view(), -1.0);
        Ok(())
    }

    fn rotate(&mut self, columns: Columns, rotation: &Array2<f64>) -> Result<()> {
        let columns = match columns {
            Columns::Basis(range) => self.basis.slice_mut(s![.., range]),
            Columns::Block => self.block.view_mut(),
            Columns::Residual => self.residual.view_mut(),
        };
        rotate(columns, rotation);
        Ok(())
    }
}
