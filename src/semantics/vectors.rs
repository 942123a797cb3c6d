//! The labels of one mode as vectors, from a model or from a tensor.

use std::sync::Arc;

use rayon::prelude::*;

use crate::dense::RowMajor;
use crate::limits::MAX_VALUE;
use crate::model::mode_at;
use crate::tensor::{Mode, Weighting, most_frequent, unknown_label};
use crate::{Error, Model, Result, Tensor};

/// A vector for each word: dense from a model, sparse from a tensor.
///
/// ```
/// use polyad::semantics::{Measure, Vectors};
///
/// let rows = [(["cat", "purr"], 3.0), (["cat", "fur"], 4.0), (["dog", "fur"], 1.0)];
/// let counts = polyad::Tensor::from_labels(&["word", "context"], rows)?;
/// let vectors = Vectors::of_tensor(&counts, 0, polyad::Weighting::None)?;
/// let nearest = vectors.neighbours(vectors.find("cat")?, 5, Measure::Cosine)?.nearest[0];
/// assert_eq!((&*vectors.label(nearest.word), nearest.score), ("dog", 0.8));
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Vectors {
    mode: Mode,
    /// By the mode's rows, how often each occurred.
    frequencies: Arc<[f64]>,
    /// Each word's row in the mode, rising. A row of zeros is no word.
    rows: Vec<u32>,
    pub(super) matrix: Matrix,
}

/// Rows of values. Dense ones all have the same features.
#[derive(Clone, Debug)]
pub(super) struct Matrix {
    starts: Vec<usize>,
    features: Vec<u32>,
    pub values: Vec<f32>,
    pub width: usize,
    pub is_dense: bool,
}

/// A vector's features, rising, and their values.
pub(super) type Row<'a> = (&'a [u32], &'a [f32]);

impl Matrix {
    fn new(width: usize, is_dense: bool) -> Self {
        let features = if is_dense { (0..width as u32).collect() } else { Vec::new() };
        Self { starts: vec![0], features, values: Vec::new(), width, is_dense }
    }

    fn push(&mut self, (features, values): Row) {
        if !self.is_dense {
            self.features.extend(features);
        }
        self.values.extend(values);
        self.starts.push(self.values.len());
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn row(&self, at: usize) -> Row<'_> {
        let span = self.starts[at]..self.starts[at + 1];
        (if self.is_dense { &self.features } else { &self.features[span.clone()] }, &self.values[span])
    }

    /// Each row over its `size`.
    pub fn scaled(&self, size: impl Fn(&[f32]) -> f64 + Sync) -> Self {
        let mut scaled = self.clone();
        let rows =
            crate::pages::parts_mut(&mut scaled.values, self.starts.windows(2).map(|row| row[1] - row[0]));
        rows.into_par_iter().with_min_len(64).for_each(|row| {
            let size = size(row);
            for cell in row {
                *cell = (f64::from(*cell) / size) as f32;
            }
        });
        scaled
    }

    pub fn unit(&self) -> Self {
        self.scaled(length)
    }

    pub fn subset(&self, rows: &[usize]) -> Self {
        let mut subset = Self::new(self.width, self.is_dense);
        for &row in rows {
            subset.push(self.row(row));
        }
        subset
    }

    /// The rows without the features that only one of them has, which no product of two needs.
    pub fn without_unique_features(&self) -> Self {
        if self.is_dense {
            return self.clone();
        }
        let mut holders = vec![0u32; self.width];
        for &feature in &self.features {
            holders[feature as usize] += 1;
        }
        let (mut places, mut width) = (vec![None; self.width], 0u32);
        for (place, &holders) in places.iter_mut().zip(&holders) {
            if holders > 1 {
                *place = Some(width);
                width += 1;
            }
        }
        let mut shared = Self::new(width as usize, false);
        for (features, values) in (0..self.len()).map(|row| self.row(row)) {
            let kept = features
                .iter()
                .zip(values)
                .filter_map(|(&feature, &value)| Some((places[feature as usize]?, value)));
            let (features, values): (Vec<u32>, Vec<f32>) = kept.unzip();
            shared.push((&features, &values));
        }
        shared
    }
}

pub(super) fn length(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}

/// Calls `visit` with the two values of each feature that both rows have.
pub(super) fn for_each_shared(a: Row, b: Row, mut visit: impl FnMut(f32, f32)) {
    let (mut i, mut j) = (0, 0);
    while let (Some(x), Some(y)) = (a.0.get(i), b.0.get(j)) {
        if x == y {
            visit(a.1[i], b.1[j]);
        }
        (i, j) = (i + usize::from(x <= y), j + usize::from(y <= x));
    }
}

pub(super) fn dot(a: Row, b: Row) -> f32 {
    let mut sum = 0.0;
    for_each_shared(a, b, |a, b| sum += a * b);
    sum
}

impl Vectors {
    /// The rows of [`Model::vectors`].
    pub fn of_model(model: &Model, mode: usize) -> Result<Self> {
        let own = mode_at(model.modes(), mode)?;
        let (vectors, mut rows) = (model.vectors(mode), Vec::new());
        let mut matrix = Matrix::new(vectors.ncols(), true);
        for (values, row) in vectors.cells().chunks_exact(vectors.ncols()).zip(0..) {
            if values.iter().any(|&value| value != 0.0) {
                matrix.push((&[], values));
                rows.push(row);
            }
        }
        if rows.is_empty() {
            return Err(Error::data("the model is all zeros, so no word has a vector"));
        }
        Ok(Self { mode: own.clone(), frequencies: model.frequencies(mode).into(), rows, matrix })
    }

    /// The slices of a tensor after weighting. Above order 2, each is laid out as one long vector,
    /// so the cosine of two is that of their matrices.
    pub fn of_tensor(tensor: &Tensor, mode: usize, weighting: Weighting) -> Result<Self> {
        let own = mode_at(tensor.modes(), mode)?;
        let (mut weighted, last) = (tensor.weighted(weighting)?, tensor.order() - 1);
        if weighted.values().iter().any(|value| value.abs() > MAX_VALUE) {
            return Err(Error::too_large(format!("a value is past the limit of {MAX_VALUE:e}"))
                .with_hint("change the unit of the values"));
        }
        let (words, features, width) = if last == 1 {
            (weighted.indices(mode), weighted.indices(1 - mode).to_vec(), tensor.shape()[1 - mode])
        } else {
            // With the word last, the entries of each context stand together.
            let order: Vec<usize> = (0..=last).filter(|&other| other != mode).chain([mode]).collect();
            let modes = order.iter().map(|&mode| tensor.modes()[mode].clone()).collect();
            weighted = weighted.rebuilt(modes, |entry, to| Some(weighted.indices(order[to])[entry]))?;
            let contexts: Vec<&[u32]> = (0..last).map(|mode| weighted.indices(mode)).collect();
            let is_new =
                |entry: usize| entry > 0 && contexts.iter().any(|rows| rows[entry] != rows[entry - 1]);
            let (mut features, mut feature) = (Vec::with_capacity(weighted.nonzeros()), 0);
            for entry in 0..weighted.nonzeros() {
                feature += u32::from(is_new(entry));
                features.push(feature);
            }
            (weighted.indices(last), features, feature as usize + 1)
        };
        let (mut next, mut rows, mut matrix) = (vec![0; own.len()], Vec::new(), Matrix::new(width, false));
        // A counting sort by word: `next` has each row's length, and then the place of its next value.
        for &word in words {
            next[word as usize] += 1;
        }
        for (next, row) in next.iter_mut().zip(0..).filter(|(len, _)| **len > 0) {
            let start = matrix.starts[rows.len()];
            matrix.starts.push(start + std::mem::replace(next, start));
            rows.push(row);
        }
        (matrix.features, matrix.values) = (vec![0; words.len()], vec![0.0; words.len()]);
        for ((&word, feature), &value) in words.iter().zip(features).zip(weighted.values()) {
            let at = &mut next[word as usize];
            // A value too small for `f32` must still be told from an absent one.
            (matrix.features[*at], matrix.values[*at]) =
                (feature, (value.abs() as f32).max(f32::MIN_POSITIVE).copysign(value as f32));
            *at += 1;
        }
        Ok(Self { mode: own.clone(), frequencies: tensor.row_sums(mode, f64::abs).into(), rows, matrix })
    }

    /// The mode that the words belong to.
    pub fn mode(&self) -> &Mode {
        &self.mode
    }

    /// The number of words. They are numbered from 0, in the mode's order.
    #[expect(clippy::len_without_is_empty, reason = "there is always a word")]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// A word's label.
    ///
    /// # Panics
    /// If there is no such word.
    pub fn label(&self, word: usize) -> std::borrow::Cow<'_, str> {
        self.mode.label(self.row(word))
    }

    /// How often a word occurred. Of a model that was not weighted by PMI, the sum of its weights.
    ///
    /// # Panics
    /// If there is no such word.
    pub fn frequency(&self, word: usize) -> f64 {
        self.frequencies[self.row(word)].abs()
    }

    pub(super) fn row(&self, word: usize) -> usize {
        self.rows[word] as usize
    }

    fn word_in(&self, row: usize) -> Option<usize> {
        self.rows.binary_search(&(row as u32)).ok()
    }

    /// The word with this label. For any other, an error that suggests some.
    pub fn find(&self, label: &str) -> Result<usize> {
        self.mode.find(label).and_then(|row| self.word_in(row)).ok_or_else(|| {
            let mut totals = vec![0.0; self.mode.len()];
            for word in 0..self.len() {
                totals[self.row(word)] = self.frequency(word);
            }
            unknown_label(label, &[(&self.mode, &totals)])
        })
    }

    pub(crate) fn find_in_any_case(&self, label: &str) -> Option<usize> {
        self.word_in(self.mode.find_in_any_case(label)?)
    }

    /// Only the `most` most frequent of the words that pass a test.
    pub fn most_frequent(&self, most: usize, is_wanted: impl Fn(usize) -> bool) -> Result<Self> {
        let words: Vec<usize> = (0..self.len()).filter(|&word| is_wanted(word)).collect();
        let is_kept =
            most_frequent(&words.iter().map(|&word| self.frequency(word)).collect::<Vec<_>>(), most);
        let words: Vec<usize> =
            words.into_iter().zip(is_kept).filter_map(|(word, is_kept)| is_kept.then_some(word)).collect();
        if words.is_empty() {
            return Err(Error::data(format!("no {} is left to compare", self.mode.name())));
        }
        let (mode, frequencies) = (self.mode.clone(), self.frequencies.clone());
        Ok(Self {
            mode,
            frequencies,
            rows: words.iter().map(|&word| self.rows[word]).collect(),
            matrix: self.matrix.subset(&words),
        })
    }
}
