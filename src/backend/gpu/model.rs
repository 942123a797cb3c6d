//! The model's buffers on the device.

use super::factors::{Factors, Storage};
use super::inverse::system_rows;
use super::kernels::{Kernels, Update};
use super::matrix::BlockedMatrix;
use super::memory::{Memory, Region};
use crate::Result;

/// The rows of `Columns` in `shaders/model.wgsl` that the host reads and writes.
pub struct Columns;

impl Columns {
    pub const WEIGHTS: usize = 0;
    pub const NORMALIZER: usize = 1;
    pub const SHRINK: usize = 2;
    pub const SCALES: usize = 3;

    fn rows(order: usize) -> usize {
        Self::SCALES + order + 3
    }
}

pub struct ModelBuffers {
    pub factors: Factors,
    /// Only for the free modes of a run with momentum.
    pub previous: Vec<Option<BlockedMatrix>>,
    pub sums: BlockedMatrix,
    /// New rows, before they are normalized.
    pub fresh: BlockedMatrix,
    pub columns: BlockedMatrix,
    pub grams: BlockedMatrix,
    pub system: BlockedMatrix,
    /// Fills a binding that a kernel declares but does not use in this run.
    pub unused: Region,
}

impl ModelBuffers {
    /// By mode, the device holds `held` rows and refits the first `own` of them.
    pub fn new(
        memory: &mut Memory,
        kernels: &Kernels,
        storage: Storage,
        held: &[usize],
        own: &[usize],
    ) -> Result<Self> {
        let (setup, row_bytes, order) = (&kernels.setup, kernels.row_bytes(), held.len());
        let longest = |shape: &[usize]| shape.iter().copied().max().unwrap_or(0);
        let previous_rows = |mode| (setup.extrapolates && setup.free.contains(&mode)).then_some(own[mode]);

        let factors = Factors::new(memory, kernels, storage, held)?;
        let mut matrix = |rows| BlockedMatrix::new(memory, rows, storage.block_rows, row_bytes);
        let previous =
            (0..order).map(|mode| previous_rows(mode).map(&mut matrix).transpose()).collect::<Result<_>>()?;
        let (sums, fresh) = (matrix(longest(own))?, matrix(longest(held))?);
        let (gram_rows, system_rows) = match kernels.update(setup.rule) {
            Update::Kl => (1, 1),
            Update::Multiplicative | Update::Hals => (kernels.width(), kernels.width()),
            Update::LeastSquares => (kernels.width(), system_rows(kernels)),
        };
        Ok(Self {
            factors,
            previous,
            sums,
            fresh,
            columns: BlockedMatrix::whole(memory, Columns::rows(order), row_bytes)?,
            grams: BlockedMatrix::whole(memory, order * gram_rows, row_bytes)?,
            system: BlockedMatrix::whole(memory, system_rows, row_bytes)?,
            unused: memory.allocate(0)?,
        })
    }
}
