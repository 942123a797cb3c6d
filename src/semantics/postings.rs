//! Sparse vectors by feature, so that one vector is compared only with those that it overlaps.

use super::vectors::{Matrix, Row};

pub(super) struct Postings {
    /// By feature: the vectors that have it, each with its value.
    lists: Vec<Vec<(u32, f32)>>,
    len: usize,
}

impl Postings {
    pub fn new(width: usize) -> Self {
        Self { lists: vec![Vec::new(); width], len: 0 }
    }

    pub fn of(matrix: &Matrix) -> Self {
        let mut postings = Self::new(matrix.width);
        for row in 0..matrix.len() {
            postings.push(matrix.row(row));
        }
        postings
    }

    pub fn push(&mut self, (features, values): Row) {
        for (&feature, &value) in features.iter().zip(values) {
            self.lists[feature as usize].push((self.len as u32, value));
        }
        self.len += 1;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Calls `visit` with a vector, the row's value and its own, for each feature that they share.
    #[inline(always)]
    pub fn for_each_shared(&self, (features, values): Row, mut visit: impl FnMut(usize, f32, f32)) {
        for (&feature, &value) in features.iter().zip(values) {
            for &(vector, other) in &self.lists[feature as usize] {
                visit(vector as usize, value, other);
            }
        }
    }

    /// A row's product with each vector.
    pub fn dots(&self, row: Row) -> Vec<f32> {
        let mut dots = vec![0.0; self.len];
        self.for_each_shared(row, |vector, a, b| dots[vector] += a * b);
        dots
    }
}
