//! A model from factors that were found elsewhere, and back.

use ndarray::{Array2, Axis};

use super::fit::Fit;
use super::plan::Plan;
use crate::model::{Model, Stop, Training};
use crate::tensor::{Weighting, indexed_modes};
use crate::{Error, Result};

impl Fit {
    /// The sum of the outer products of these factors' columns, in their order, as a model with this
    /// fit's options and no weighting. It can [start](Fit::init) a fit, or [take new rows](Model::transform).
    pub fn model_of(&self, mut factors: Vec<Array2<f32>>) -> Result<Model> {
        let modes = indexed_modes(&factors.iter().map(Array2::nrows).collect::<Vec<_>>())?;
        let options = Plan::new(&self.clone().rank(factors[0].ncols()).weight(Weighting::None))?.record();
        let least = if options.model.is_non_negative() { 0.0 } else { f32::MIN };
        let is_sound = |factor: &Array2<f32>| {
            factor.nrows() > 0
                && factor.ncols() == options.rank
                && factor.iter().all(|cell| (least..=f32::MAX).contains(cell))
        };
        if options.model.is_orthogonal() || options.ensemble > 1 || !factors.iter().all(is_sound) {
            return Err(Error::data(
                "the factors of ntf or parafac need the same columns and finite cells, and for ntf none below 0",
            ));
        }
        let (mut scales, mut totals) = (Array2::zeros((factors.len(), options.rank)), Vec::new());
        for (factor, mut scales) in factors.iter_mut().zip(scales.rows_mut()) {
            *factor = factor.as_standard_layout().into_owned();
            totals.push(factor.map_axis(Axis(1), |row| f64::from(row.sum())).to_vec());
            for (scale, norm) in scales.iter_mut().zip(options.model.norm().normalize(factor)) {
                *scale = norm as f32;
            }
        }
        let training = Training {
            options,
            nonzeros: 0,
            total: 0.0,
            stop: Stop::IterationLimit,
            loss: 0.0,
            gain: 0.0,
            history: Vec::new(),
            restarts: Vec::new(),
            stability: Vec::new(),
        };
        Model::of_parts(modes, factors, scales.product_axis(Axis(0)).to_vec(), totals, training)
            .map(|model| model.with_scales(scales))
    }
}

impl Model {
    /// Factors whose columns' outer products sum to the model, with no weights. Each weight is divided
    /// among the modes as the penalties had it, or else equally. `None` for a Tucker model.
    pub fn scaled_factors(&self) -> Option<Vec<Array2<f32>>> {
        let equal = ndarray::aview1(self.weights()).powf(1.0 / self.order() as f32);
        let scaled =
            |mode: usize| self.factor(mode) * &self.scales().map_or(equal.view(), |scales| scales.row(mode));
        self.core().is_none().then(|| (0..self.order()).map(scaled).collect())
    }
}
