//! The mean of several models, which is a model of all their components.

use ndarray::Array2;
use rayon::prelude::*;

use super::Model;

impl Model {
    /// The mean of this model and others of the same tensor. It keeps this one's history.
    pub(crate) fn mean_with(self, others: Vec<Self>) -> Self {
        let members: Vec<&Self> = std::iter::once(&self).chain(&others).collect();
        let mut components: Vec<(&Self, usize)> =
            members.iter().flat_map(|&model| (0..model.rank()).map(move |r| (model, r))).collect();
        components.sort_by(|a, b| b.0.weights[b.1].total_cmp(&a.0.weights[a.1]));
        let factor = |mode: usize| {
            Array2::from_shape_fn((self.modes[mode].len(), components.len()), |(row, at)| {
                components[at].0.factors[mode][[row, components[at].1]]
            })
        };
        let factors = (0..self.order()).into_par_iter().map(factor).collect();
        let weights = components.iter().map(|(model, r)| model.weights[*r] / members.len() as f32).collect();
        Self { factors, weights, scales: None, margins: Default::default(), ..self }
    }
}
