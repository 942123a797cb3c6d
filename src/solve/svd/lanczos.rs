//! The leading eigenvectors of a symmetric operator, by the block Lanczos method with thick restarts.
//!
//! The spectrum of a weighted count matrix is nearly flat. Subspace iteration needs tens of passes
//! at the full rank to resolve that; a Krylov space needs the worth of about four.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, s};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::deflation::{Deflation, remove_span};
use crate::Result;
use crate::backend::Columns::{Basis, Block, Residual};
use crate::backend::{Krylov, Projector};
use crate::dense::{cross, eigen, product, whitener};
use crate::norm::Norm;

/// The vectors that the operator takes at a time.
pub(super) fn block_size(rank: usize) -> usize {
    if rank <= 16 { 16 } else { 32 }
}

/// The most vectors in the basis, and how many of them a restart keeps.
fn basis_size(rank: usize) -> (usize, usize) {
    let block = block_size(rank);
    let kept = (rank + rank / 3 + block / 2).next_multiple_of(block);
    (kept + rank.next_multiple_of(block).max(4 * block), kept)
}

/// The vectors that a device must have room for: none, if they would span the whole space.
pub(super) fn basis_columns(dimension: usize, rank: usize) -> usize {
    let columns = basis_size(rank).0 + block_size(rank);
    if dimension <= columns { 0 } else { columns }
}

pub(super) struct Lanczos<'a> {
    /// The basis has orthonormal columns. The block is the next to be applied, and a copy of it
    /// follows the first `len` of them.
    vectors: Box<dyn Krylov<'a> + 'a>,
    pub deflation: Deflation<'a>,
    dimension: usize,
    /// The vectors that are wanted, with those that have been set aside.
    rank: usize,
    random: Pcg64Mcg,
    /// For a small operator, which is solved as a whole: all of its eigenvectors.
    whole: Option<Array2<f32>>,
    len: usize,
    /// How many tied vectors the latest start was given.
    locked: usize,
    /// The lower half of basisᵀ·A·basis.
    projected: Array2<f64>,
}

/// What is known after a cycle, of each of the leading vectors.
pub(super) struct Estimates {
    pub values: Array1<f64>,
    /// ‖A·u − value·u‖, or `None` if the basis spans everything, so that more cycles cannot help.
    pub residuals: Option<Array1<f64>>,
}

impl<'a> Lanczos<'a> {
    /// `vectors` must have [`basis_columns`].
    pub fn new(
        vectors: Box<dyn Krylov<'a> + 'a>,
        deflation: Deflation<'a>,
        rank: usize,
        seed: u64,
    ) -> Result<Self> {
        let dimension = deflation.left.nrows();
        let columns = basis_columns(dimension, rank);
        let side = if columns == 0 { dimension } else { columns };
        let mut lanczos = Self {
            vectors,
            deflation,
            dimension,
            rank: rank.min(dimension),
            random: Pcg64Mcg::seed_from_u64(seed),
            whole: (columns == 0).then(|| Array2::eye(dimension)),
            len: 0,
            locked: 0,
            projected: Array2::zeros((side, side)),
        };
        if columns > 0 {
            lanczos.start()?;
        }
        Ok(lanczos)
    }

    /// Puts a random block after the basis. Two plain steps give the heaviest directions columns of
    /// their own. Else their rounding errors would swamp the lighter ones.
    fn start(&mut self) -> Result<()> {
        let block = block_size(self.rank);
        self.vectors.set_block(Array2::zeros((self.dimension, block)).view())?;
        self.orthonormalize()?;
        for _ in 0..2 {
            self.deflation.apply(&mut *self.vectors)?;
            let (_, rotation) = eigen(self.vectors.overlaps(Block, Block)?.view())?;
            self.vectors.rotate(Block, &rotation)?;
            self.orthonormalize()?;
        }
        self.vectors.copy_block(Basis(self.len..self.len + block))
    }

    /// One start finds only as many copies of a value as a block has vectors. So where it has found
    /// that many, there may be more.
    pub fn may_lack_ties(&self, values: &Array1<f64>) -> bool {
        self.whole.is_none() && tied_blocks(values, block_size(self.rank)).len() > self.locked
    }

    /// Keeps only the vectors of tied values, which must have converged, and starts again.
    pub fn restart_with_ties(&mut self, values: &Array1<f64>) -> Result<()> {
        let tied = tied_blocks(values, block_size(self.rank));
        self.projected.fill(0.0);
        let mut selection = Array2::zeros((self.len, tied.len()));
        for (to, &from) in tied.iter().enumerate() {
            selection[[from, to]] = 1.0;
            self.projected[[to, to]] = values[from];
        }
        self.vectors.rotate(Basis(0..self.len), &selection)?;
        (self.len, self.locked) = (tied.len(), tied.len());
        self.start()
    }

    /// Sets the leading vectors aside, which must have converged, and starts again for the rest.
    pub fn restart_without(&mut self, count: usize) -> Result<()> {
        let leading = self.leading_vectors(count)?;
        self.deflation.add(&leading, false)?;
        self.projected.fill(0.0);
        (self.len, self.locked) = (0, 0);
        if self.whole.is_some() { Ok(()) } else { self.start() }
    }

    /// A block of the smallest values, with residuals that come from a product and not from the recurrence,
    /// which knows nothing of rounding. They leave out what lies along the other wanted vectors, since the
    /// last step of an SVD mends that.
    pub fn measure_smallest(&mut self, values: &Array1<f64>) -> Result<Estimates> {
        let (wanted, next) = (self.leading_vectors(self.wanted())?, self.vectors.block()?);
        let first = wanted.ncols().saturating_sub(block_size(self.rank));
        self.vectors.set_block(wanted.slice(s![.., first..]))?;
        self.deflation.apply(&mut *self.vectors)?;
        let mut products = self.vectors.block()?;
        self.vectors.set_block(next.view())?;
        let values = values.slice(s![first..]).to_owned();
        let quotients = cross(wanted.slice(s![.., first..]), products.view());
        remove_span(&mut products, &wanted);
        let outside = Norm::Length.of_columns(&products);
        let residuals =
            (0..values.len()).map(|at| outside[at].hypot(quotients[[at, at]] - values[at])).collect();
        Ok(Estimates { values, residuals: Some(residuals) })
    }

    /// The vectors that are still to be found.
    pub fn wanted(&self) -> usize {
        self.rank - self.deflation.squares.len()
    }

    /// Fills the basis, then shrinks it to the best vectors in its span.
    pub fn cycle(&mut self) -> Result<Estimates> {
        let (block, (most, kept), rank) = (block_size(self.rank), basis_size(self.rank), self.wanted());
        if self.whole.is_some() {
            return self.solve_whole();
        }
        let mut coupled = 0;
        while self.len < most {
            let own = self.len..self.len + block;
            self.deflation.apply(&mut *self.vectors)?;
            let overlaps = self.project_out(coupled..own.end)?;
            self.projected
                .slice_mut(s![own.clone(), own.clone()])
                .assign(&overlaps.slice(s![own.start - coupled.., ..]));
            (coupled, self.len) = (own.start, own.end);

            let next = own.end..own.end + block;
            self.vectors.copy_block(Residual)?;
            self.orthonormalize()?;
            self.projected.slice_mut(s![next.clone(), own]).assign(&self.vectors.overlaps(Block, Residual)?);
            self.vectors.copy_block(Basis(next))?;
        }
        let (values, vectors) = eigen(self.projected.slice(s![..most, ..most]))?;
        let vectors = vectors.slice(s![.., ..kept]).to_owned();
        let coupling = product(self.projected.slice(s![most.., ..most]), vectors.view());
        self.vectors.rotate(Basis(0..most), &vectors)?;
        self.vectors.copy_block(Basis(kept..kept + block))?;
        self.projected.fill(0.0);
        self.projected.diag_mut().slice_mut(s![..kept]).assign(&values.slice(s![..kept]));
        self.projected.slice_mut(s![kept..kept + block, ..kept]).assign(&coupling);
        self.len = kept;
        let residuals = coupling.slice(s![.., ..rank]).pow2().sum_axis(Axis(0)).sqrt();
        Ok(Estimates { values: values.slice_move(s![..rank]), residuals: Some(residuals) })
    }

    fn solve_whole(&mut self) -> Result<Estimates> {
        let (block, identity) = (block_size(self.rank), Array2::eye(self.dimension));
        let blocks = self.projected.axis_chunks_iter_mut(Axis(1), block);
        for (mut projected, unit_vectors) in blocks.zip(identity.axis_chunks_iter(Axis(1), block)) {
            self.vectors.set_block(unit_vectors)?;
            self.deflation.apply(&mut *self.vectors)?;
            projected.assign(&self.vectors.block()?.slice(s![.., ..unit_vectors.ncols()]).mapv(f64::from));
        }
        let (values, vectors) = eigen(self.projected.view())?;
        self.whole = Some(vectors.mapv(|cell| cell as f32));
        Ok(Estimates { values: values.slice_move(s![..self.wanted()]), residuals: None })
    }

    /// Makes the block orthonormal, and orthogonal to the basis.
    fn orthonormalize(&mut self) -> Result<()> {
        const MOST_ROUNDS: usize = 8;
        for round in 0..MOST_ROUNDS {
            if round > 0 && self.len > 0 {
                self.project_out(0..self.len)?;
            }
            let gram = self.vectors.overlaps(Block, Block)?;
            let (values, whitener) = whitener(&gram, f32::EPSILON.into())?;
            self.vectors.rotate(Block, &whitener)?;
            if round > 0 && values.iter().chain(gram.diag()).all(|&value| value > 0.25) {
                break;
            }
            self.replace_empty_columns(&values)?;
        }
        Ok(())
    }

    /// Columns that add nothing, as when the operator's rank is used up, give way to random ones.
    /// `values` say how independent the block's columns were before they were whitened.
    fn replace_empty_columns(&mut self, values: &Array1<f64>) -> Result<()> {
        let mut empty: Vec<usize> = (0..values.len()).filter(|&column| values[column] < 1e-4).collect();
        if !empty.is_empty() {
            let gram = self.vectors.overlaps(Block, Block)?;
            empty.retain(|&column| gram[[column, column]] < 1e-6);
        }
        if empty.is_empty() {
            return Ok(());
        }
        let mut block = self.vectors.block()?;
        for column in empty {
            block.column_mut(column).map_inplace(|cell| *cell = self.random.random::<f32>() - 0.5);
        }
        self.vectors.set_block(block.view())
    }

    /// Takes from the block what lies in the span of some of the basis, and gives their overlaps.
    fn project_out(&mut self, columns: Range<usize>) -> Result<Array2<f64>> {
        let overlaps = self.vectors.overlaps(Basis(columns.clone()), Block)?;
        self.vectors.subtract_from_block(columns, &overlaps)?;
        Ok(overlaps)
    }

    /// Frees the vectors.
    pub fn into_parts(self) -> (&'a mut dyn Projector, Deflation<'a>) {
        (self.vectors.into_projector(), self.deflation)
    }

    /// The leading vectors as columns.
    pub fn leading_vectors(&mut self, count: usize) -> Result<Array2<f32>> {
        match &self.whole {
            _ if count == 0 => Ok(Array2::zeros((self.dimension, 0))),
            Some(whole) => Ok(whole.slice(s![.., ..count]).to_owned()),
            None => self.vectors.basis(count),
        }
    }
}

/// The places of whole blocks of falling values that lie much closer to each other than to the last.
/// Further copies of the last value would change nothing.
fn tied_blocks(values: &Array1<f64>, block: usize) -> Vec<usize> {
    const ROUNDING: f64 = 1e-5;
    let (mut tied, mut first) = (Vec::new(), 0);
    while first + block < values.len() {
        let (high, low, last) = (values[first], values[first + block - 1], values[values.len() - 1]);
        if low - last > 32.0 * (high - low) + ROUNDING * high.abs() {
            tied.extend(first..first + block);
            first += block;
        } else {
            first += 1;
        }
    }
    tied
}
