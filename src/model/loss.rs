//! How well a model fits a tensor.

use ndarray::Axis;
use rayon::prelude::*;

use super::{Loss, Model, Training};
use crate::dense::cross;
use crate::limits::MAX_ORDER;
use crate::tensor::Tensor;

impl Model {
    /// Σ term(x, m) over the entries of a tensor with the model's modes.
    pub(crate) fn sum_over(&self, tensor: &Tensor, term: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
        const CHUNK: usize = 4096;
        let part = |(chunk, values): (usize, &[f64])| {
            let of_entry = |(entry, &value): (usize, &f64)| {
                let mut index = [0; MAX_ORDER];
                (0..self.order()).for_each(|mode| index[mode] = tensor.indices(mode)[entry] as usize);
                term(value, self.value(&index[..self.order()]).unwrap_or(0.0))
            };
            (chunk * CHUNK..).zip(values).map(of_entry).sum::<f64>()
        };
        tensor
            .in_all(tensor.values().par_chunks(CHUNK).enumerate().map(part).collect::<Vec<_>>().iter().sum())
    }

    /// Σ m² over all cells.
    pub(crate) fn squared_norm(&self) -> f64 {
        if let Some(core) = self.core() {
            return core.fold(0.0, |sum, &cell| sum + f64::from(cell).powi(2));
        }
        let weights = ndarray::aview1(&self.weights).mapv(f64::from);
        let products = &weights * &weights.view().insert_axis(Axis(1));
        self.factors
            .iter()
            .fold(products, |products, factor| products * cross(factor.view(), factor.view()))
            .sum()
    }

    /// The model with its loss and gain as measured on its training tensor.
    pub(crate) fn measured_on(self, tensor: &Tensor) -> Self {
        let summary = tensor.summary();
        let (loss, trivial) = match self.training.options.loss {
            Loss::Kl => {
                let mass: f64 = self.weights.iter().copied().map(f64::from).sum();
                let divergence = self.sum_over(tensor, |x, m| x * (x / m.max(f64::MIN_POSITIVE)).ln());
                (divergence - summary.total + mass, summary.rank_one_kl())
            }
            Loss::Frobenius => (
                (summary.squares + self.squared_norm()) / 2.0 - self.sum_over(tensor, |x, m| x * m),
                summary.squares / 2.0,
            ),
        };
        Self { training: Training { loss: loss.max(0.0), gain: trivial - loss, ..self.training }, ..self }
    }
}
