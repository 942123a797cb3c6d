//! Products of tall matrices that stay on the device, for SVD and Tucker.

use ndarray::{Array2, ArrayView2};

use super::kernels::{Kernel, Params, Window};
use super::matrix::{BlockedMatrix, View};
use super::memory::{Memory, Region};
use super::pace::OPERATIONS_PER_BYTE;
use super::recorder::Recorder;
use crate::Result;

/// Enough to fill a large card.
const THREADS: usize = 1 << 16;
/// The most `vec4`s that a thread of a product sums in one dispatch. Lavapipe ends longer loops early.
const MOST_DEPTH: usize = 1 << 14;

/// The work of multiplying one row of `left_vecs` by, or with, one of `right_vecs`.
pub fn row_work(left_vecs: usize, right_vecs: usize) -> u64 {
    16 * left_vecs as u64 + 32 * (left_vecs * right_vecs) as u64 / OPERATIONS_PER_BYTE
}

/// to ← times·from.
pub fn copy(recorder: &mut Recorder, rows: usize, from: &View, to: &View, times: f32) -> Result<()> {
    let vecs = rows * from.window.vecs as usize;
    let params =
        Params { count: rows as u32, left: from.window, result: to.window, times, ..Params::default() };
    recorder.expect_work(32 * vecs as u64)?;
    recorder.dispatch(Kernel::Copy, &[&from.region, &to.region], params, vecs.div_ceil(256))
}

/// What becomes of a product.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Replaces,
    IsSubtracted,
}

/// The small matrices that go with tall ones.
#[derive(Clone)]
pub struct Products {
    /// What tall matrices are multiplied by, and the product of two.
    small: Region,
    partials: Region,
}

/// The sum leftᵀ·right, whose rows come in pieces.
pub struct CrossSum {
    left_vecs: usize,
    right_vecs: usize,
    /// Every piece but the last must have a multiple of this many rows.
    run_rows: usize,
    parts: usize,
}

impl CrossSum {
    pub fn new(rows: usize, run_rows: usize, left_vecs: usize, right_vecs: usize) -> Self {
        let parts = (THREADS / (left_vecs * right_vecs)).clamp(1, 1024).min(rows.div_ceil(run_rows).max(1));
        Self { left_vecs, right_vecs, run_rows, parts }
    }

    fn vecs(&self) -> usize {
        4 * self.left_vecs * self.right_vecs
    }

    /// The room for the partial sums of this one, and of any that has fewer columns.
    pub fn bytes(&self, rows: usize) -> u64 {
        let most_parts = rows.div_ceil(self.run_rows).clamp(1, 1024);
        16 * (most_parts * self.vecs()).min(4 * THREADS).max(self.vecs()) as u64
    }
}

impl Products {
    pub fn new(memory: &mut Memory, small_bytes: u64, partial_bytes: u64) -> Result<Self> {
        Ok(Self { small: memory.allocate(small_bytes)?, partials: memory.allocate(partial_bytes)? })
    }

    fn small(&self, columns: usize) -> BlockedMatrix {
        BlockedMatrix::within(self.small.clone(), 16 * columns.div_ceil(4) as u64)
    }

    /// Sets what [`Products::multiply`] multiplies by. Its rows must come in fours.
    pub fn set_multiplier(&self, recorder: &mut Recorder, matrix: ArrayView2<f32>) -> Result<()> {
        self.small(matrix.ncols()).upload(recorder, matrix)
    }

    /// Multiplies rows of `left` by the multiplier, which is as wide as `result`.
    pub fn multiply(
        &self,
        recorder: &mut Recorder,
        rows: usize,
        left: &View,
        result: &View,
        outcome: Outcome,
    ) -> Result<()> {
        let (depth, vecs) = (left.window.vecs as usize, result.window.vecs as usize);
        for first in (0..depth).step_by(MOST_DEPTH) {
            let count = MOST_DEPTH.min(depth - first);
            let params = Params {
                count: rows as u32,
                add: (first > 0 || outcome == Outcome::IsSubtracted).into(),
                times: if outcome == Outcome::IsSubtracted { -1.0 } else { 1.0 },
                left: Window::new(left.window.first as usize + first, left.window.stride as usize, count),
                right: Window::new(4 * first * vecs, vecs, vecs),
                result: result.window,
                ..Params::default()
            };
            recorder.expect_work(rows as u64 * row_work(count, vecs))?;
            let bindings = [&left.region, &self.small, &result.region];
            recorder.dispatch(Kernel::Multiply, &bindings, params, (rows.div_ceil(4) * vecs).div_ceil(64))?;
        }
        Ok(())
    }

    /// Adds the next `rows` to a sum, or begins it if they are the first.
    pub fn add_to(
        &self,
        recorder: &mut Recorder,
        sum: &CrossSum,
        rows: &std::ops::Range<usize>,
        left: &View,
        right: &View,
    ) -> Result<()> {
        let params = Params {
            count: rows.len() as u32,
            first: (rows.start / sum.run_rows % sum.parts) as u32,
            span: sum.run_rows as u32,
            parts: sum.parts as u32,
            add: (rows.start > 0).into(),
            left: left.window,
            right: right.window,
            ..Params::default()
        };
        recorder.expect_work(rows.len() as u64 * row_work(sum.left_vecs, sum.right_vecs))?;
        let threads = sum.parts * sum.left_vecs * sum.right_vecs;
        let bindings = [&left.region, &right.region, &self.partials];
        recorder.dispatch(Kernel::Cross, &bindings, params, threads.div_ceil(64))
    }

    /// Reads a finished sum back. It takes the multiplier's place.
    pub fn total(&self, recorder: &mut Recorder, sum: &CrossSum) -> Result<Array2<f32>> {
        let params = Params { parts: sum.parts as u32, span: sum.vecs() as u32, ..Params::default() };
        recorder.dispatch(Kernel::Total, &[&self.partials, &self.small], params, sum.vecs().div_ceil(8))?;
        let shape = (4 * sum.left_vecs, 4 * sum.right_vecs);
        self.small(shape.1).download(recorder, shape, 1.0)
    }
}
