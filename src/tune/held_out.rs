//! What is held out of a tensor.

use ndarray::Dimension;
use rand::{Rng, SeedableRng};
use rand_distr::{Binomial, Distribution};
use rand_pcg::Pcg64Mcg;

use crate::tensor::{Partition, Tensor};
use crate::{Error, Result};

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

pub(super) struct Split {
    pub training: Tensor,
    pub held_out: Tensor,
    /// The cells that were held out, zeros too, if the training tensor must not be taken to have zeros there.
    pub hidden: Option<Tensor>,
}

fn cell_count(tensor: &Tensor) -> f64 {
    tensor.shape().iter().map(|&len| len as f64).product()
}

impl Split {
    /// Two tensors with the same modes. Where they make one dense tensor, each has holes and not zeros.
    pub fn given(training: Tensor, validation: Tensor) -> Self {
        let filled = (training.nonzeros() + validation.nonzeros()) as f64 / cell_count(&training);
        let hidden = (0.95..=1.0).contains(&filled).then(|| validation.clone());
        Self { training, held_out: validation, hidden }
    }
}

/// What goes to one part whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    /// One of an entry's count, as in two samples of one corpus.
    Occurrence,
    /// Any other value, or the training data would give it away.
    Entry,
    /// In a dense tensor, zeros too. Its holes must be filled, and would else tell where the entries are.
    Cell,
}

impl Unit {
    pub fn for_values(tensor: &Tensor) -> Self {
        /// Below this, a zero in the place of an entry is no worse than the noise that the tensor has anyway.
        const LEAST_DENSITY: f64 = 0.25;
        if tensor.nonzeros() as f64 >= LEAST_DENSITY * cell_count(tensor) { Self::Cell } else { Self::Entry }
    }
}

/// Deals a tensor out in parts that do not overlap, one after another.
pub(super) struct Parts<'a> {
    tensor: &'a Tensor,
    unit: Unit,
    random: Pcg64Mcg,
    /// What has not been dealt yet of each entry, or of a 1 in each cell, and its fraction of all.
    left: Vec<f64>,
    fraction_left: f64,
}

impl<'a> Parts<'a> {
    pub fn new(tensor: &'a Tensor, unit: Unit, seed: u64) -> Self {
        let left = if unit == Unit::Cell {
            vec![1.0; cell_count(tensor) as usize]
        } else {
            tensor.values().to_vec()
        };
        Self { tensor, unit, random: Pcg64Mcg::seed_from_u64(seed), left, fraction_left: 1.0 }
    }

    /// Holds the next part out, unless it or the rest is empty.
    pub fn next(&mut self, fraction: f64) -> Result<Option<Split>> {
        let chance = (fraction / self.fraction_left).clamp(0.0, 1.0);
        self.fraction_left -= fraction;
        let deal = |left: &mut f64| {
            let part = match Binomial::new(*left as u64, chance) {
                Ok(binomial) if self.unit == Unit::Occurrence => binomial.sample(&mut self.random) as f64,
                _ => *left * f64::from(self.random.random::<f64>() < chance),
            };
            *left -= part;
            part
        };
        let (tensor, shape, part) =
            (self.tensor, self.tensor.shape(), self.left.iter_mut().map(deal).collect::<Vec<_>>());
        let cell = |entry: usize| {
            (0..shape.len()).fold(0, |cell, mode| cell * shape[mode] + tensor.indices(mode)[entry] as usize)
        };
        let held = |entry: usize, value: f64| {
            if self.unit == Unit::Cell { value * part[cell(entry)] } else { part[entry] }
        };
        let Some((training, held_out)) =
            tensor.mapped(|entry, value| value - held(entry, value))?.zip(tensor.mapped(held)?)
        else {
            return Ok(None);
        };
        let hidden = (self.unit == Unit::Cell).then(|| {
            let cells = ndarray::indices(&shape[..]).into_iter().zip(&part).filter(|(_, part)| **part > 0.0);
            Tensor::from_entries(
                &shape,
                cells
                    .map(|(index, _)| (index.slice().iter().map(|&row| row as u32).collect::<Vec<_>>(), 1.0)),
            )
        });
        Ok(Some(Split { training, held_out, hidden: hidden.transpose()? }))
    }
}

pub(super) fn too_little() -> Error {
    Error::data("there is too little data: no held-out entry has only labels that occur in the training data")
}
