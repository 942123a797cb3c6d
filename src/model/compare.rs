//! Matches the components of two models.

use ndarray::{Array2, Axis};
use pathfinding::prelude::{Matrix, kuhn_munkres};
use serde::Serialize;

use super::{Model, Norm};
use crate::dense::cross;
use crate::{Error, Result};

/// Two components that were matched, counted from 0.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pair {
    /// The component of the first model.
    pub first: usize,
    /// The component of the second.
    pub second: usize,
    /// The product over the modes of their columns' cosines: 1 if they differ only in weight.
    pub congruence: f64,
}

/// The one-to-one matching of live components with the highest total congruence.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The factor match score: the mean congruence of the pairs.
    pub score: f64,
    /// As many as the smaller model has live components, in the first model's order.
    pub pairs: Vec<Pair>,
}

impl Model {
    /// Matches components, going by labels. A label that one model lacks counts as a zero there.
    pub fn compare(&self, other: &Self) -> Result<Comparison> {
        let positions = self.positions_in(&other.modes)?;
        let sign = |(ours, theirs): (usize, usize)| {
            f64::from(self.weights[ours].signum() * other.weights[theirs].signum())
        };
        let mut congruence = Array2::from_shape_fn((self.rank(), other.rank()), sign);
        for (mode, &position) in positions.iter().enumerate() {
            congruence *= &self.cosines(mode, other, position)?;
        }
        let (ours, theirs) = (self.live_components(), other.live_components());
        // The assignment wants whole numbers, and no more rows than columns.
        let pair = |(row, column)| if ours <= theirs { (row, column) } else { (column, row) };
        let weights = Matrix::from_fn(ours.min(theirs), ours.max(theirs), |cell| {
            (congruence[pair(cell)] * 1e12) as i64
        });
        let columns = if weights.rows == 0 { Vec::new() } else { kuhn_munkres(&weights).1 };
        let pairs = columns.into_iter().enumerate().map(pair);
        let mut pairs: Vec<Pair> = pairs
            .map(|(first, second)| Pair { first, second, congruence: congruence[[first, second]].min(1.0) })
            .collect();
        pairs.sort_by_key(|pair| pair.first);
        Ok(Comparison {
            score: pairs.iter().map(|pair| pair.congruence).sum::<f64>() / pairs.len().max(1) as f64,
            pairs,
        })
    }

    fn cosines(&self, mode: usize, other: &Self, other_mode: usize) -> Result<Array2<f64>> {
        let (ours, theirs) = (&self.modes[mode], &other.modes[other_mode]);
        let (a, b) = (&self.factors[mode], &other.factors[other_mode]);
        let is_same = ours == theirs;
        let find = |row| if is_same { Some((row, row)) } else { Some((row, theirs.find(&ours.label(row))?)) };
        let (our_rows, their_rows): (Vec<usize>, Vec<usize>) = (0..ours.len()).filter_map(find).unzip();
        if our_rows.is_empty() {
            return Err(Error::data(format!("the models share no label in the mode {}", ours.name())));
        }
        let products = if is_same {
            cross(a.view(), b.view())
        } else {
            cross(a.select(Axis(0), &our_rows).view(), b.select(Axis(0), &their_rows).view())
        };
        let (our_lengths, their_lengths) = (Norm::Length.of_columns(a), Norm::Length.of_columns(b));
        let cosine = |(ours, theirs): (usize, usize)| {
            let (j, k) = (self.column(mode, ours), other.column(other_mode, theirs));
            products[[j, k]] / (our_lengths[j] * their_lengths[k]).max(f64::MIN_POSITIVE)
        };
        Ok(Array2::from_shape_fn((self.rank(), other.rank()), cosine))
    }
}
