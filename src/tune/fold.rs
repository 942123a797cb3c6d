//! Training data, the entries on which its models are judged, and their scores there.

use hashbrown::HashSet;
use ndarray::aview1;

use super::held_out::Split;
use crate::pages::Space;
use crate::tensor::{Batches, Tensor};
use crate::{Fit, Model, Result};

/// Each fit brings the hidden cells several times nearer to what a model of the others would put there.
const FILLING_ROUNDS: usize = 4;

pub(super) struct Fold {
    training: Tensor,
    /// The held-out entries whose labels occur in the training data.
    pub test: Tensor,
    /// The cells in which a held-out entry could have been. What a model puts elsewhere is neither right nor wrong.
    open: Open,
    is_likelihood: bool,
    by_occurrence: bool,
}

enum Open {
    All,
    /// All but those of the training entries.
    AllBut(Tensor),
    /// These, which a fit finds filled with the baseline's values at first.
    Hidden {
        cells: Tensor,
        values: Vec<f64>,
    },
}

pub(super) struct Score {
    pub value: f64,
    /// What each held-out entry adds to its sampling error.
    influences: Vec<f64>,
}

impl Score {
    /// The mean of several folds' scores, each by its number of entries.
    pub fn mean(scores: &[Self]) -> Self {
        let entries: usize = scores.iter().map(|score| score.influences.len()).sum();
        let weight = |score: &Self| score.influences.len() as f64 / entries as f64;
        let influences =
            scores.iter().flat_map(|score| score.influences.iter().map(|own| own * weight(score)));
        Self {
            value: scores.iter().map(|score| score.value * weight(score)).sum(),
            influences: influences.collect(),
        }
    }

    /// The standard error of the difference from another model's score. Most of what makes an entry easy
    /// or hard to predict is the same for both, and drops out.
    pub fn error_beside(&self, other: &Self) -> f64 {
        let differences = aview1(&self.influences).to_owned() - aview1(&other.influences);
        differences.dot(&differences).sqrt()
    }
}

impl Fold {
    /// `None` if each held-out entry has a new label.
    pub fn new(
        split: Split,
        baseline: &Fit,
        is_likelihood: bool,
        by_occurrence: bool,
    ) -> Result<Option<Self>> {
        let Split { training, held_out, hidden } = split;
        let marginals = &training.summary().marginals;
        let is_known = |entry: usize| {
            marginals
                .iter()
                .enumerate()
                .all(|(mode, own)| own.entries[held_out.indices(mode)[entry] as usize] > 0)
        };
        let Some(test) = held_out.mapped(|entry, value| if is_known(entry) { value } else { 0.0 })? else {
            return Ok(None);
        };
        let mut open = Open::All;
        if !by_occurrence {
            // A validation file may measure some of the training cells again.
            let tested: HashSet<_> = (0..test.nonzeros()).map(|entry| test.index_of(entry)).collect();
            let taken = training.mapped(|entry, _| f64::from(!tested.contains(&training.index_of(entry))))?;
            open = match (taken, hidden) {
                (Some(taken), Some(cells)) if taken.nonzeros() == training.nonzeros() => {
                    Open::Hidden { values: vec![0.0; cells.nonzeros()], cells }
                }
                (taken, _) => taken.map_or(Open::All, Open::AllBut),
            };
        }
        let mut fold = Self { training, test, open, is_likelihood, by_occurrence };
        if let Open::Hidden { cells, .. } = &fold.open {
            fold.open = Open::Hidden { values: fold.fit(baseline)?.values_at(cells), cells: cells.clone() };
        }
        Ok(Some(fold))
    }

    /// Hidden cells are filled with the last model's values for the next, as in expectation maximization.
    fn fit(&self, fit: &Fit) -> Result<Model> {
        let Open::Hidden { cells, values } = &self.open else { return fit.run(&self.training) };
        let filled = |values: &[f64]| {
            let mut entries = Batches::new(cells.order(), Space::Memory);
            for (tensor, values) in [(&self.training, self.training.values()), (cells, values)] {
                for (entry, &value) in values.iter().enumerate() {
                    entries.push(&tensor.index_of(entry)[..tensor.order()], value)?;
                }
            }
            Tensor::assemble(self.training.modes().to_vec(), vec![entries])
        };
        let mut model = fit.run(&filled(values)?)?;
        for _ in 1..FILLING_ROUNDS {
            model = fit.run(&filled(&model.values_at(cells))?)?;
        }
        Ok(model)
    }

    /// Σ m or Σ m² over the open cells, for a likelihood or a cosine.
    fn open_size(&self, model: &Model) -> f64 {
        let size_at = |cells: &Tensor| -> f64 {
            model.values_at(cells).iter().map(|&m| if self.is_likelihood { m } else { m * m }).sum()
        };
        let whole = || match self.is_likelihood {
            true => model.weights().iter().copied().map(f64::from).sum(),
            false => model.squared_norm(),
        };
        match &self.open {
            Open::All => whole(),
            Open::AllBut(taken) => {
                // What rounding leaves of a difference is no prediction.
                let whole = whole();
                (whole - size_at(taken)).max(size_at(&self.test)).max(1e-12 * whole)
            }
            Open::Hidden { cells, .. } => size_at(cells),
        }
    }

    pub fn score(&self, fit: &Fit) -> Result<Score> {
        let model = self.fit(fit)?;
        let (values, predicted) = (self.test.values(), model.values_at(&self.test));
        let size = self.open_size(&model).max(f64::MIN_POSITIVE);
        let pairs = || values.iter().zip(&predicted);
        if self.is_likelihood {
            let (total, ln) = (self.test.summary().total, |m: &f64| (m / size).max(f64::MIN_POSITIVE).ln());
            let value = pairs().map(|(x, m)| x * ln(m)).sum::<f64>() / total;
            // Each occurrence of a count is a draw of its own.
            let spread = |x: f64| if self.by_occurrence { x.sqrt() } else { x };
            let influences = pairs().map(|(&x, m)| spread(x) * (ln(m) - value) / total).collect();
            return Ok(Score { value, influences });
        }
        let (length, model_length) = (self.test.summary().squares.sqrt(), size.sqrt());
        let units = || pairs().map(|(x, m)| (x / length, m / model_length));
        let value: f64 = units().map(|(x, m)| x * m).sum();
        Ok(Score { value, influences: units().map(|(x, m)| x * m - 0.5 * value * (x * x + m * m)).collect() })
    }
}
