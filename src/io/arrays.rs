//! To and from the arrays of `ndarray` and `sprs`.

use ndarray::{ArrayBase, ArrayD, Data, Dimension, IxDyn};
use sprs::{CsMat, CsMatViewI, SpIndex};

use crate::limits::{MAX_ORDER, ensure_memory};
use crate::tensor::Tensor;
use crate::{Error, Result};

/// Every index of a shape within the limits, the first or the last mode varying fastest.
pub(super) fn cells(
    shape: &[usize],
    first_fastest: bool,
) -> impl Iterator<Item = [u32; MAX_ORDER]> + Send + use<> {
    let mut modes: Vec<(usize, usize)> = shape.iter().copied().take(MAX_ORDER).enumerate().collect();
    if !first_fastest {
        modes.reverse();
    }
    std::iter::successors((!shape.contains(&0)).then_some([0; MAX_ORDER]), move |&(mut index)| {
        for &(mode, len) in &modes {
            index[mode] += 1;
            if (index[mode] as usize) < len {
                return Some(index);
            }
            index[mode] = 0;
        }
        None
    })
}

impl Tensor {
    /// The nonzero cells of a dense array.
    ///
    /// ```
    /// let tensor = polyad::Tensor::from_array(&ndarray::array![[1.0, 0.0], [0.0, 2.0]])?;
    /// assert_eq!(tensor.to_sparse_matrix()?.get(1, 1), Some(&2.0));
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn from_array<S: Data<Elem: Copy + Into<f64>>, D: Dimension>(
        array: &ArrayBase<S, D>,
    ) -> Result<Self> {
        let (shape, values) = (array.shape(), array.iter().map(|&value| value.into()));
        let entries = cells(shape, false).zip(values).filter(|&(_, value)| value != 0.0);
        Self::from_entries(shape, entries.map(|(index, value)| (Prefix(index, shape.len()), value)))
    }

    /// The entries of a sparse matrix, stored by rows or by columns.
    pub fn from_sparse_matrix<N: Copy + Into<f64>, I: SpIndex, P: SpIndex>(
        matrix: CsMatViewI<N, I, P>,
    ) -> Result<Self> {
        let entries = matrix
            .iter()
            .map(|(&value, (row, column))| ([row.index() as u32, column.index() as u32], value.into()));
        Self::from_entries(&[matrix.rows(), matrix.cols()], entries)
    }

    /// All cells, if they fit in memory.
    pub fn to_array(&self) -> Result<ArrayD<f64>> {
        let shape = self.shape();
        ensure_memory(shape.iter().fold(8, |bytes: u64, &len| bytes.saturating_mul(len as u64)), || {
            "the dense array".into()
        })?;
        let (mut array, mut index) = (ArrayD::zeros(IxDyn(&shape)), vec![0; shape.len()]);
        for (entry, &value) in self.values().iter().enumerate() {
            for (mode, at) in index.iter_mut().enumerate() {
                *at = self.indices(mode)[entry] as usize;
            }
            array[&index[..]] = value;
        }
        Ok(array)
    }

    /// A tensor of order 2, stored by rows. [`Tensor::regroup`] unfolds any other.
    pub fn to_sparse_matrix(&self) -> Result<CsMat<f64>> {
        let [rows, columns] = self.shape()[..] else {
            return Err(Error::data(format!("a matrix has 2 modes, but this tensor has {}", self.order())));
        };
        let ends = self.summary().marginals[0].entries.iter().scan(0, |end, &entries| {
            *end += entries as usize;
            Some(*end)
        });
        let indices = self.indices(1).iter().map(|&column| column as usize).collect();
        CsMat::try_new(
            (rows, columns),
            std::iter::once(0).chain(ends).collect(),
            indices,
            self.values().to_vec(),
        )
        .map_err(|error| Error::data(error.3))
    }
}

/// The used part of an index.
struct Prefix([u32; MAX_ORDER], usize);

impl AsRef<[u32]> for Prefix {
    fn as_ref(&self) -> &[u32] {
        &self.0[..self.1]
    }
}
