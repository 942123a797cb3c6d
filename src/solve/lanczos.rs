//! The leading eigenvectors of a symmetric operator, by the block Lanczos method with thick restarts.
//!
//! The spectrum of a weighted count matrix is nearly flat. Subspace iteration needs tens of passes
//! at the full rank to resolve that; a Krylov space needs the worth of about four.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::Result;
use crate::dense::{add_product, cross, eigen, product, rotate, whitener};

/// The vectors that the operator takes at a time.
pub(super) fn block_size(rank: usize) -> usize {
    if rank <= 16 { 16 } else { 32 }
}

/// The most vectors in the basis, and how many of them a restart keeps.
pub(super) fn basis_size(rank: usize) -> (usize, usize) {
    let block = block_size(rank);
    let kept = (rank + rank / 3 + block / 2).next_multiple_of(block);
    (kept + rank.next_multiple_of(block).max(4 * block), kept)
}

pub(super) struct Lanczos<A> {
    apply: A,
    rank: usize,
    random: Pcg64Mcg,
    /// Orthonormal columns. The block after the first `len` is the next to be applied.
    basis: Array2<f32>,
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

impl<A: FnMut(ArrayView2<f32>) -> Result<Array2<f32>>> Lanczos<A> {
    /// `apply` multiplies at most [`block_size`] vectors of length `dimension` by the operator.
    pub fn new(apply: A, dimension: usize, rank: usize, seed: u64) -> Result<Self> {
        let (block, random) = (block_size(rank), Pcg64Mcg::seed_from_u64(seed));
        let columns = basis_size(rank).0 + block;
        let basis =
            if dimension <= columns { Array2::eye(dimension) } else { Array2::zeros((dimension, columns)) };
        let projected = Array2::zeros((basis.ncols(), basis.ncols()));
        let rank = rank.min(dimension);
        let mut lanczos = Self { apply, rank, random, basis, len: 0, locked: 0, projected };
        if dimension > columns {
            lanczos.start()?;
        }
        Ok(lanczos)
    }

    /// Puts a random block after the basis. Two plain steps give the heaviest directions columns of
    /// their own. Else their rounding errors would swamp the lighter ones.
    fn start(&mut self) -> Result<()> {
        let block = block_size(self.rank);
        let mut start = Array2::zeros((self.basis.nrows(), block));
        self.orthonormalize(&mut start)?;
        for _ in 0..2 {
            start = (self.apply)(start.view())?;
            let (_, vectors) = eigen(cross(start.view(), start.view()).view())?;
            rotate(start.view_mut(), &vectors);
            self.orthonormalize(&mut start)?;
        }
        self.basis.slice_mut(s![.., self.len..self.len + block]).assign(&start);
        Ok(())
    }

    /// One start finds only as many copies of a value as a block has vectors. So where it has found
    /// that many, there may be more.
    pub fn may_lack_ties(&self, values: &Array1<f64>) -> bool {
        !self.basis.is_square() && tied_blocks(values, block_size(self.rank)).len() > self.locked
    }

    /// Keeps only the vectors of tied values, which must have converged, and starts again.
    pub fn restart_with_ties(&mut self, values: &Array1<f64>) -> Result<()> {
        let tied = tied_blocks(values, block_size(self.rank));
        self.projected.fill(0.0);
        for (to, &from) in tied.iter().enumerate() {
            let vector = self.basis.column(from).to_owned();
            self.basis.column_mut(to).assign(&vector);
            self.projected[[to, to]] = values[from];
        }
        (self.len, self.locked) = (tied.len(), tied.len());
        self.start()
    }

    /// Fills the basis, then shrinks it to the best vectors in its span.
    pub fn cycle(&mut self) -> Result<Estimates> {
        let (block, (most, kept), rank) = (block_size(self.rank), basis_size(self.rank), self.rank);
        if self.basis.is_square() {
            return self.solve_whole();
        }
        let mut coupled = 0;
        while self.len < most {
            let own = self.len..self.len + block;
            let mut next = (self.apply)(self.basis.slice(s![.., own.clone()]))?;
            let overlaps = project_out(next.view_mut(), self.basis.slice(s![.., coupled..own.end]));
            self.projected
                .slice_mut(s![own.clone(), own.clone()])
                .assign(&overlaps.slice(s![own.start - coupled.., ..]));
            (coupled, self.len) = (own.start, own.end);

            let residual = next.clone();
            self.orthonormalize(&mut next)?;
            self.projected
                .slice_mut(s![own.end..own.end + block, own.clone()])
                .assign(&cross(next.view(), residual.view()));
            self.basis.slice_mut(s![.., own.end..own.end + block]).assign(&next);
        }
        let (values, vectors) = eigen(self.projected.slice(s![..most, ..most]))?;
        let vectors = vectors.slice(s![.., ..kept]).to_owned();
        let coupling = product(self.projected.slice(s![most.., ..most]), vectors.view());
        rotate(self.basis.slice_mut(s![.., ..most]), &vectors);
        let (mut to, from) = self.basis.multi_slice_mut((s![.., kept..kept + block], s![.., most..]));
        to.assign(&from);
        self.projected.fill(0.0);
        self.projected.diag_mut().slice_mut(s![..kept]).assign(&values.slice(s![..kept]));
        self.projected.slice_mut(s![kept..kept + block, ..kept]).assign(&coupling);
        self.len = kept;
        let residuals = coupling.slice(s![.., ..rank]).pow2().sum_axis(Axis(0)).sqrt();
        Ok(Estimates { values: values.slice_move(s![..rank]), residuals: Some(residuals) })
    }

    fn solve_whole(&mut self) -> Result<Estimates> {
        let block = block_size(self.rank);
        let blocks = self
            .projected
            .axis_chunks_iter_mut(Axis(1), block)
            .zip(self.basis.axis_chunks_iter(Axis(1), block));
        for (mut projected, unit_vectors) in blocks {
            projected.assign(&(self.apply)(unit_vectors)?.mapv(f64::from));
        }
        let (values, vectors) = eigen(self.projected.view())?;
        self.basis = vectors.mapv(|cell| cell as f32);
        Ok(Estimates { values: values.slice_move(s![..self.rank]), residuals: None })
    }

    /// Makes a block orthonormal, and orthogonal to the basis. Columns that add nothing, as when the
    /// operator's rank is used up, give way to random ones.
    fn orthonormalize(&mut self, block: &mut Array2<f32>) -> Result<()> {
        const MOST_ROUNDS: usize = 8;
        for round in 0..MOST_ROUNDS {
            if round > 0 {
                project_out(block.view_mut(), self.basis.slice(s![.., ..self.len]));
            }
            let gram = cross(block.view(), block.view());
            let (values, whitener) = whitener(&gram, f32::EPSILON.into())?;
            rotate(block.view_mut(), &whitener);
            if round > 0 && values.iter().chain(gram.diag()).all(|&value| value > 0.25) {
                break;
            }
            for column in (0..values.len()).filter(|&column| values[column] < 1e-4) {
                let mut column = block.column_mut(column);
                if column.dot(&column) < 1e-6 {
                    column.map_inplace(|cell| *cell = self.random.random::<f32>() - 0.5);
                }
            }
        }
        Ok(())
    }

    /// The leading vectors as columns.
    pub fn into_vectors(self) -> Array2<f32> {
        self.basis.slice(s![.., ..self.rank]).to_owned()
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

/// Takes from a block what lies in the span of orthonormal columns, and gives their overlaps.
fn project_out(block: ArrayViewMut2<f32>, columns: ArrayView2<f32>) -> Array2<f64> {
    let overlaps = cross(columns, block.view());
    add_product(block, columns, overlaps.mapv(|cell| cell as f32).view(), -1.0);
    overlaps
}
