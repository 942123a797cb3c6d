//! A baseline without any factorization: verb-subject and verb-object counts, smoothed.

use crate::Result;
use crate::tensor::Tensor;

/// The usual amount that absolute discounting takes from each count that was seen.
const DISCOUNT: f64 = 0.75;

/// P(noun | verb) for one slot, backing off to the noun's own frequency.
pub(super) struct PairCounts {
    pairs: Tensor,
    /// What the discount takes from each verb.
    freed: Vec<f64>,
}

impl PairCounts {
    pub fn new(triples: &Tensor, slot: usize) -> Result<Self> {
        let modes = [0, slot];
        let pairs = triples
            .rebuilt(modes.map(|mode| triples.modes()[mode].clone()).into(), |entry, to| {
                Some(triples.indices(modes[to])[entry])
            })?;
        Ok(Self { freed: pairs.row_sums(0, |count| count.min(DISCOUNT)), pairs })
    }

    /// P(noun | verb) / P(noun). It is the same number for all nouns that the verb was not seen with.
    pub fn lift(&self, verb: usize, noun: usize) -> f64 {
        let kept = (self.pairs.get(&[verb, noun]) - DISCOUNT).max(0.0);
        (kept / self.frequency(noun) + self.freed[verb]) / self.pairs.summary().marginals[0].totals[verb]
    }

    pub fn frequency(&self, noun: usize) -> f64 {
        self.pairs.summary().marginals[1].totals[noun] / self.pairs.summary().total
    }
}
