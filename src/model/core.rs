//! The core of a Tucker model, which weighs every combination of the factors' columns.

use ndarray::{Array2, ArrayD, ArrayView1, Axis, Dimension};

use super::{Model, Norm, Training, with_empty_rows};
use crate::Result;
use crate::tensor::Problem;

#[derive(Clone, Debug)]
pub(super) struct Core {
    pub cells: ArrayD<f32>,
    /// The cells that are listed as the model's components, by their column in each mode.
    pub leading: Vec<Vec<usize>>,
}

impl Core {
    pub fn new(cells: ArrayD<f32>) -> Self {
        let (shape, by_size) = (cells.shape(), |a: &f32, b: &f32| b.abs().total_cmp(&a.abs()));
        let widest = (0..shape.len()).rev().max_by_key(|&mode| shape[mode]).unwrap_or(0);
        let largest = |(column, slice): (usize, ndarray::ArrayViewD<f32>)| {
            let (others, _) = slice.indexed_iter().min_by(|a, b| by_size(a.1, b.1))?;
            let mut index = others.slice().to_vec();
            index.insert(widest, column);
            Some(index)
        };
        let mut leading: Vec<Vec<usize>> =
            cells.axis_iter(Axis(widest)).enumerate().filter_map(largest).collect();
        leading.sort_by(|a, b| by_size(&cells[&a[..]], &cells[&b[..]]));
        Self { cells, leading }
    }

    pub fn leading_cells(&self) -> Vec<f32> {
        self.leading.iter().map(|index| self.cells[&index[..]]).collect()
    }

    /// The size of each slice along a mode.
    pub fn slice_norms(&self, mode: usize) -> Vec<f32> {
        let norm = |slice: ndarray::ArrayViewD<f32>| {
            slice.fold(0.0, |sum, &cell| sum + f64::from(cell).powi(2)).sqrt() as f32
        };
        self.cells.axis_iter(Axis(mode)).map(norm).collect()
    }

    /// The core times one row in each mode but `open`.
    pub fn contract(&self, rows: &[ArrayView1<f32>], open: usize) -> Vec<f64> {
        let mut cells: Vec<f64> = self.cells.iter().copied().map(f64::from).collect();
        for row in rows[open + 1..].iter().rev() {
            let dot =
                |fiber: &[f64]| fiber.iter().zip(row).map(|(cell, &weight)| cell * f64::from(weight)).sum();
            cells = cells.chunks_exact(row.len()).map(dot).collect();
        }
        for row in &rows[..open] {
            let mut sums = vec![0.0; cells.len() / row.len()];
            for (slice, &weight) in cells.chunks_exact(sums.len()).zip(row) {
                for (sum, cell) in sums.iter_mut().zip(slice) {
                    *sum += cell * f64::from(weight);
                }
            }
            cells = sums;
        }
        cells
    }
}

/// A matrix with a row for each slice along `mode`. Of the other modes, the last varies fastest.
pub(crate) fn unfold<T: Copy + Default>(core: &ArrayD<T>, mode: usize) -> Array2<T> {
    let mut matrix = Array2::default((core.shape()[mode], core.len() / core.shape()[mode]));
    for (mut row, slice) in matrix.rows_mut().into_iter().zip(core.axis_iter(Axis(mode))) {
        for (to, &cell) in row.iter_mut().zip(slice) {
            *to = cell;
        }
    }
    matrix
}

/// The inverse of [`unfold`].
pub(crate) fn fold(matrix: Array2<f64>, mode: usize, shape: &[usize]) -> ArrayD<f64> {
    let mut core = ArrayD::zeros(shape);
    for (row, mut slice) in matrix.rows().into_iter().zip(core.axis_iter_mut(Axis(mode))) {
        for (to, &cell) in slice.iter_mut().zip(row) {
            *to = cell;
        }
    }
    core
}

impl Model {
    /// As [`Model::from_solution`], for factors whose columns are orthonormal.
    pub(crate) fn from_tucker(
        problem: &Problem,
        mut factors: Vec<Array2<f32>>,
        core: &ArrayD<f64>,
        training: Training,
    ) -> Result<Self> {
        let norms: Vec<Vec<f64>> = factors.iter_mut().map(|factor| Norm::Length.normalize(factor)).collect();
        let cell = |index: ndarray::IxDyn| {
            index
                .slice()
                .iter()
                .zip(&norms)
                .fold(core[&index] / problem.scale, |cell, (&column, norms)| cell * norms[column])
                as f32
        };
        let core = Core::new(ArrayD::from_shape_fn(core.shape(), cell));
        let factors =
            factors.into_iter().enumerate().map(|(mode, factor)| with_empty_rows(problem, mode, factor));
        Ok(Self {
            core: Some(core.clone()),
            ..Self::assembled(problem, factors.collect(), core.leading_cells(), training)?
        })
    }

    /// A Tucker model's core. Along each mode, its slices are orthogonal and fall in size.
    pub fn core(&self) -> Option<&ArrayD<f32>> {
        self.core.as_ref().map(|core| &core.cells)
    }
}
