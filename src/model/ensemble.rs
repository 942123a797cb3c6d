//! The mean of several models, which is a model of all their components.

use ndarray::Array2;
use rayon::prelude::*;

use super::Model;

impl Model {
    /// The mean of this model and others of the same tensor. It keeps this one's history.
    pub(crate) fn mean_with(self, others: Vec<Self>) -> Self {
        let models: Vec<&Self> = std::iter::once(&self).chain(&others).collect();
        let mut components: Vec<(usize, usize)> =
            (0..models.len()).flat_map(|member| (0..self.rank()).map(move |r| (member, r))).collect();
        let weight = |&(member, r): &(usize, usize)| models[member].weights[r] / models.len() as f32;
        components.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        let joined = |matrices: Vec<&Array2<f32>>| {
            Array2::from_shape_fn((matrices[0].nrows(), components.len()), |(row, at)| {
                matrices[components[at].0][[row, components[at].1]]
            })
        };
        let factor = |mode: usize| joined(models.iter().map(|model| &model.factors[mode]).collect());
        let factors = (0..self.order()).into_par_iter().map(factor).collect();
        let scales: Option<Vec<_>> = models.iter().map(|model| model.scales.as_ref()).collect();
        let scales = scales.map(|scales| joined(scales) / self.per_mode(models.len()));
        let (weights, members) =
            components.iter().map(|component| (weight(component), component.0 as u16)).unzip();
        Self { factors, weights, scales, members, margins: Default::default(), ..self }
    }

    /// One mode's part of a factor that multiplies the weights.
    fn per_mode(&self, times: usize) -> f32 {
        (times as f32).powf(1.0 / self.order() as f32)
    }

    /// The models of which this is the mean, each with the places of its components. There are none for a
    /// single model, or for an ensemble of release 0.1.0, which did not record them.
    pub(crate) fn members(&self) -> impl Iterator<Item = (Vec<usize>, Self)> {
        let count = self.training.options.ensemble;
        (0..if self.members.is_empty() { 0 } else { count }).map(move |member| {
            let places: Vec<usize> =
                (0..self.rank()).filter(|&r| usize::from(self.members[r]) == member).collect();
            let columns = |matrix: &Array2<f32>| {
                Array2::from_shape_fn((matrix.nrows(), places.len()), |(row, at)| matrix[[row, places[at]]])
            };
            let mut training = self.training.clone();
            training.options.ensemble = 1;
            let model = Self {
                modes: self.modes.clone(),
                weights: places.iter().map(|&r| self.weights[r] * count as f32).collect(),
                factors: self.factors.iter().map(columns).collect(),
                totals: self.totals.clone(),
                scales: self.scales.as_ref().map(|scales| columns(scales) * self.per_mode(count)),
                members: Vec::new(),
                core: None,
                weigher: self.weigher.clone(),
                margins: Default::default(),
                training,
            };
            (places, model)
        })
    }
}
