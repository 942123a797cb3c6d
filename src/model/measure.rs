//! How well a model fits a tensor.

use ndarray::Axis;

use super::{Model, Training};
use crate::dense::cross;
use crate::limits::MAX_ORDER;
use crate::norm::Norm;
use crate::tensor::Partition;

impl Model {
    /// Σ term(x, m) over the entries of a tensor with the model's modes.
    pub(crate) fn sum_over(&self, data: &Partition, term: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
        data.sum(|entry| {
            let mut index = [0; MAX_ORDER];
            for (mode, row) in index[..self.order()].iter_mut().enumerate() {
                *row = entry.row(mode);
            }
            term(entry.value, self.value(&index[..self.order()]).unwrap_or(0.0))
        })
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
    pub(crate) fn measured_on(self, data: &Partition) -> Self {
        let formula = self.training.options.loss.formula();
        let size = match formula.norm() {
            Norm::Sum => self.weights.iter().copied().map(f64::from).sum(),
            Norm::Length => self.squared_norm(),
        };
        let loss = formula.total(data.summary(), self.sum_over(data, |x, m| formula.entry_term(x, m)), size);
        let trivial = formula.trivial(data.summary());
        Self { training: Training { loss: loss.max(0.0), gain: trivial - loss, ..self.training }, ..self }
    }
}
