//! Totals over a tensor's entries.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Tensor;

/// Totals over all entries, and over each row of each mode.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The sum of the values.
    pub total: f64,
    /// The smallest stored value.
    pub smallest: f64,
    /// The largest stored value.
    pub largest: f64,
    /// Σ x².
    pub(crate) squares: f64,
    /// Σ x·ln x.
    pub(crate) x_ln_x: f64,
    /// One per mode.
    #[serde(skip)]
    pub marginals: Vec<Marginal>,
}

/// What each row of one mode holds.
#[derive(Clone, Debug)]
pub struct Marginal {
    /// The number of entries.
    pub entries: Vec<u64>,
    /// The sum of their values.
    pub totals: Vec<f64>,
}

impl Summary {
    pub(super) fn of(tensor: &Tensor) -> Self {
        let empty = || Self {
            total: 0.0,
            smallest: f64::INFINITY,
            largest: f64::NEG_INFINITY,
            squares: 0.0,
            x_ln_x: 0.0,
            marginals: Vec::new(),
        };
        let single = |&x: &f64| Self {
            total: x,
            smallest: x,
            largest: x,
            squares: x * x,
            x_ln_x: x_ln_x(x),
            ..empty()
        };
        // Fixed chunks, joined in order, give the same sums on any number of threads.
        let chunks = || -> Vec<Self> {
            let chunks = tensor.values().par_chunks(1 << 16);
            chunks.map(|chunk| chunk.iter().map(single).fold(empty(), Self::join)).collect()
        };
        let marginals =
            || (0..tensor.order()).into_par_iter().map(|mode| Marginal::of(tensor, mode)).collect();
        let (chunks, marginals) = rayon::join(chunks, marginals);
        Self { marginals, ..chunks.into_iter().fold(empty(), Self::join) }
    }

    /// The summary of all processes' entries.
    pub(super) fn all_reduced(mut self, group: &(dyn crate::Group + 'static)) -> Self {
        let all = group.gather(&[self.total, self.smallest, self.largest, self.squares, self.x_ln_x]);
        let of_process = |own: &Vec<f64>| Self {
            total: own[0],
            smallest: own[1],
            largest: own[2],
            squares: own[3],
            x_ln_x: own[4],
            marginals: Vec::new(),
        };
        for Marginal { entries, totals } in &mut self.marginals {
            group.all_reduce(entries);
            group.all_reduce(totals);
        }
        Self {
            marginals: self.marginals,
            ..all[1..].iter().map(of_process).fold(of_process(&all[0]), Self::join)
        }
    }

    #[inline]
    fn join(mut self, other: Self) -> Self {
        self.total += other.total;
        self.smallest = self.smallest.min(other.smallest);
        self.largest = self.largest.max(other.largest);
        self.squares += other.squares;
        self.x_ln_x += other.x_ln_x;
        self
    }
}

impl Marginal {
    fn of(tensor: &Tensor, mode: usize) -> Self {
        let len = tensor.modes[mode].len;
        let (mut entries, mut totals) = (vec![0; len], vec![0.0; len]);
        for (&row, value) in tensor.indices(mode).iter().zip(tensor.values()) {
            entries[row as usize] += 1;
            totals[row as usize] += value;
        }
        Self { entries, totals }
    }
}

#[inline]
pub(crate) fn x_ln_x(x: f64) -> f64 {
    // Most counts are 1, and a logarithm costs more than the rest of the summary.
    if x > 0.0 && x != 1.0 { x * x.ln() } else { 0.0 }
}
