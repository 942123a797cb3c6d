//! The few statistics that evaluations report.

use serde::Serialize;

/// A mean with its sample standard deviation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spread {
    /// The mean.
    pub mean: f64,
    /// The deviation, which is 0 for a single value.
    pub deviation: f64,
}

impl Spread {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<f64> = values.into_iter().collect();
        let mean = values.iter().fold(0.0, |sum, value| sum + value) / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self { mean, deviation: (squares / (values.len().max(2) - 1) as f64).sqrt() }
    }
}

/// Each value's rank less the mean rank. Equal values get the mean of theirs.
fn centred_ranks(values: &[f64]) -> Vec<f64> {
    let (mut order, mut ranks): (Vec<usize>, _) = ((0..values.len()).collect(), vec![0.0; values.len()]);
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    let mut before = 0;
    for equal in order.chunk_by(|&a, &b| values[a] == values[b]) {
        for &at in equal {
            ranks[at] = before as f64 + (equal.len() as f64 - values.len() as f64) / 2.0;
        }
        before += equal.len();
    }
    ranks
}

/// Spearman's rank correlation, or `None` if either side is constant.
///
/// ```
/// assert_eq!(polyad::eval::spearman(&[1.0, 2.0, 3.0], &[10.0, 40.0, 20.0]), Some(0.5));
/// ```
pub fn spearman(a: &[f64], b: &[f64]) -> Option<f64> {
    let (a, b) = (centred_ranks(a), centred_ranks(b));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let correlation = dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt();
    correlation.is_finite().then_some(correlation)
}
