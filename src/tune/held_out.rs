//! The data that settings are judged on, and a model's score there.

use hashbrown::HashSet;
use ndarray::aview1;
use rand::{Rng, SeedableRng};
use rand_distr::{Binomial, Distribution};
use rand_pcg::Pcg64Mcg;

use crate::tensor::{Partition, Tensor};
use crate::{Error, Model, Result};

/// Whether the values can be a sample of counts, which ratings cannot, although they are whole too.
///
/// Counts have no ceiling. In any mixture of Poisson distributions, k!·n(k) is log-convex, with n(k) the
/// number of entries that count k. So where many share the largest value, some would lie above it.
pub(super) fn are_counts(tensor: &Tensor) -> bool {
    /// Of so many expected entries, the chance of seeing none is two in a billion.
    const TOO_MANY: f64 = 20.0;
    let (data, largest) = (Partition::from(tensor), tensor.summary().largest);
    let [below, at] = [largest - 1.0, largest].map(|value| data.count(|entry| entry.value == value) as f64);
    let expected_above = at * at / below.max(1.0) * largest / (largest + 1.0);
    data.holds_counts() && (largest == 1.0 || expected_above < TOO_MANY)
}

/// Deals a tensor out in parts that do not overlap, one after another.
///
/// Counts are dealt one occurrence at a time, as samples of one corpus would be. Other values go to one
/// part whole, or the training data would give them away.
pub(super) struct Parts<'a> {
    tensor: &'a Tensor,
    by_occurrence: bool,
    random: Pcg64Mcg,
    /// What has not been dealt yet, and its fraction of all.
    left: Vec<f64>,
    fraction_left: f64,
}

impl<'a> Parts<'a> {
    pub fn new(tensor: &'a Tensor, by_occurrence: bool, seed: u64) -> Self {
        let random = Pcg64Mcg::seed_from_u64(seed);
        Self { tensor, by_occurrence, random, left: tensor.values().to_vec(), fraction_left: 1.0 }
    }

    /// All but the next part, and that part, unless one of the two is empty.
    pub fn next(&mut self, fraction: f64) -> Result<Option<[Tensor; 2]>> {
        let chance = (fraction / self.fraction_left).clamp(0.0, 1.0);
        self.fraction_left -= fraction;
        let deal = |left: &mut f64| {
            let part = match Binomial::new(*left as u64, chance) {
                Ok(binomial) if self.by_occurrence => binomial.sample(&mut self.random) as f64,
                _ => *left * f64::from(self.random.random::<f64>() < chance),
            };
            *left -= part;
            part
        };
        let part: Vec<f64> = self.left.iter_mut().map(deal).collect();
        let rest = self.tensor.mapped(|entry, value| value - part[entry])?;
        Ok(rest.zip(self.tensor.mapped(|entry, _| part[entry])?).map(Into::into))
    }
}

pub(super) fn too_little() -> Error {
    Error::data("there is too little data: no held-out entry has only labels that occur in the training data")
}

/// Training data, and the entries on which its models are scored.
pub(super) struct Fold {
    pub training: Tensor,
    /// The held-out entries whose labels occur in the training data.
    pub test: Tensor,
    /// Training entries that cannot be held-out ones, so that what a model puts there is neither right nor
    /// wrong. There are none if occurrences were split.
    taken: Option<Tensor>,
    is_likelihood: bool,
    by_occurrence: bool,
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
    /// `held_out` must have the training tensor's modes. `None` if each of its entries has a new label.
    pub fn new(
        training: Tensor,
        held_out: &Tensor,
        is_likelihood: bool,
        by_occurrence: bool,
    ) -> Result<Option<Self>> {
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
        let mut taken = None;
        if !by_occurrence {
            // A validation file may measure some of the training cells again.
            let index = |tensor: &Tensor, entry: usize| -> [u32; crate::limits::MAX_ORDER] {
                std::array::from_fn(
                    |mode| if mode < tensor.order() { tensor.indices(mode)[entry] } else { 0 },
                )
            };
            let tested: HashSet<_> = (0..test.nonzeros()).map(|entry| index(&test, entry)).collect();
            taken = training.mapped(|entry, _| f64::from(!tested.contains(&index(&training, entry))))?;
        }
        Ok(Some(Self { training, test, taken, is_likelihood, by_occurrence }))
    }

    pub fn score(&self, model: &Model) -> Score {
        let (values, predicted) = (self.test.values(), model.values_at(&self.test));
        let size_of = |m: &f64| if self.is_likelihood { *m } else { m * m };
        let whole = if self.is_likelihood {
            model.weights().iter().copied().map(f64::from).sum()
        } else {
            model.squared_norm()
        };
        let taken: f64 =
            self.taken.iter().flat_map(|taken| model.values_at(taken)).map(|m| size_of(&m)).sum();
        // What rounding leaves of a difference is no prediction.
        let size = (whole - taken)
            .max(predicted.iter().map(size_of).sum())
            .max(1e-12 * whole)
            .max(f64::MIN_POSITIVE);
        let pairs = || values.iter().zip(&predicted);
        if self.is_likelihood {
            let (total, ln) = (self.test.summary().total, |m: &f64| (m / size).max(f64::MIN_POSITIVE).ln());
            let value = pairs().map(|(x, m)| x * ln(m)).sum::<f64>() / total;
            // Each occurrence of a count is a draw of its own.
            let spread = |x: f64| if self.by_occurrence { x.sqrt() } else { x };
            return Score {
                value,
                influences: pairs().map(|(&x, m)| spread(x) * (ln(m) - value) / total).collect(),
            };
        }
        let (length, model_length) = (self.test.summary().squares.sqrt(), size.sqrt());
        let units = || pairs().map(|(x, m)| (x / length, m / model_length));
        let value: f64 = units().map(|(x, m)| x * m).sum();
        Score { value, influences: units().map(|(x, m)| x * m - 0.5 * value * (x * x + m * m)).collect() }
    }
}
