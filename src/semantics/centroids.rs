//! The mean direction of some words.

use super::vectors::{Matrix, Row, dot, length};

/// Words with their cosines to a centroid, falling.
pub(super) type Ranked = Vec<(usize, f32)>;

/// A sum of unit vectors, scaled to length 1.
pub(super) struct Centroid {
    features: Vec<u32>,
    values: Vec<f32>,
    /// The length of the sum.
    pub length: f32,
}

impl Centroid {
    pub fn of(unit: &Matrix, words: &[usize]) -> Self {
        let rows = words.iter().map(|&word| unit.row(word));
        let mut cells: Vec<(u32, f32)> = rows
            .flat_map(|(features, values)| features.iter().copied().zip(values.iter().copied()))
            .collect();
        cells.sort_by_key(|cell| cell.0);
        let sums = cells
            .chunk_by(|a, b| a.0 == b.0)
            .map(|same| (same[0].0, same.iter().map(|cell| cell.1).sum::<f32>()));
        let (features, mut values): (Vec<u32>, Vec<f32>) = sums.unzip();
        let length = (length(&values) as f32).max(f32::MIN_POSITIVE);
        for value in &mut values {
            *value /= length;
        }
        Self { features, values, length }
    }

    pub fn row(&self) -> Row<'_> {
        (&self.features, &self.values)
    }

    pub fn rank(&self, unit: &Matrix, words: &[usize]) -> Ranked {
        let mut ranked: Ranked =
            words.iter().map(|&word| (word, self.dot(unit.row(word)).min(1.0))).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked
    }

    fn dot(&self, row: Row) -> f32 {
        if self.features.len() <= 16 * row.0.len() {
            return dot(self.row(), row);
        }
        // A centroid of very many words has far more features than any of them, so a search beats a merge.
        let product = |(feature, value): (&u32, &f32)| {
            Some(value * self.values[self.features.binary_search(feature).ok()?])
        };
        row.0.iter().zip(row.1).filter_map(product).sum()
    }
}
