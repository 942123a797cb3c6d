//! Seeded random tensors for benchmarks and tests.

use std::num::NonZeroUsize;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::{Batches, Tensor, indexed_modes};
use crate::Result;
use crate::limits::{ensure_memory, machine_memory};
use crate::pages::{Pages, Space};

/// A recipe for a random tensor. Repeated draws merge, with the value 1 + ln(count).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    /// The length of each mode.
    pub shape: Vec<usize>,
    /// The number of tuples drawn.
    pub draws: usize,
    /// Whether a draw from a mode of length n is ⌊(n + 1)^u − 1⌋, as words are distributed,
    /// rather than ⌊n·u⌋.
    pub zipf: bool,
}

impl Workload {
    /// The names that [`Workload::named`] knows.
    pub const NAMES: [&str; 9] = [
        "zipf-50k",
        "zipf-300k",
        "zipf-1m",
        "zipf-8m",
        "zipf",
        "uniform",
        "matrix-8m",
        "matrix",
        "order5-8m",
    ];

    /// One of the standard workloads.
    pub fn named(name: &str) -> Option<Self> {
        const WORDS: &[usize] = &[10_000, 100_000, 100_000];
        const MATRIX: &[usize] = &[30_000, 170_000];
        let (shape, thousands): (&[usize], usize) = match name {
            "zipf-50k" => (&[1_000, 5_000, 5_000], 50),
            "zipf-300k" => (&[3_780, 16_700, 16_850], 300),
            "zipf-1m" => (&[2_000, 20_000, 20_000], 1_000),
            "zipf-8m" => (WORDS, 8_000),
            "zipf" => (WORDS, 80_000),
            "uniform" => (&[1_000_000; 3], 50_000),
            "matrix-8m" => (MATRIX, 8_000),
            "matrix" => (MATRIX, 30_000),
            "order5-8m" => (&[10_000, 50_000, 50_000, 100, 2], 8_000),
            _ => return None,
        };
        Some(Self { shape: shape.to_vec(), draws: thousands * 1_000, zipf: name != "uniform" })
    }

    /// The same with this many times fewer draws and rows, but still a few of each.
    #[must_use]
    pub fn shrunk(mut self, times: NonZeroUsize) -> Self {
        for len in &mut self.shape {
            *len = (*len / times).max(20.min(*len));
        }
        Self { draws: (self.draws / times).max(200), ..self }
    }

    /// The name of a workload that this machine can hold, and that a device times within
    /// seconds, whether or not it `is_fast`.
    pub fn sized_for(is_fast: bool) -> &'static str {
        if is_fast && machine_memory() >= 3 << 30 { "zipf-8m" } else { "zipf-1m" }
    }

    /// Draws the tensor. The result depends on the seed alone.
    pub fn generate(&self, seed: u64) -> Result<Tensor> {
        const BLOCK: usize = 1 << 16;
        let modes = indexed_modes(&self.shape)?;
        let bytes = (self.draws as u64).saturating_mul(8 * self.shape.len() as u64 + 16);
        ensure_memory(bytes, || format!("drawing {} tuples", self.draws))?;
        let spans: Vec<f64> = self.shape.iter().map(|&len| (len as f64).ln_1p()).collect();
        let draw_block = |block: usize| {
            let mut random = Pcg64Mcg::seed_from_u64(seed.rotate_left(32) ^ block as u64);
            let mut batches = Batches::new(self.shape.len(), Space::Memory);
            let mut index = vec![0; self.shape.len()];
            for _ in 0..BLOCK.min(self.draws - block * BLOCK) {
                for ((at, &len), span) in index.iter_mut().zip(&self.shape).zip(&spans) {
                    let u: f64 = random.random();
                    let row = if self.zipf { (span * u).exp() - 1.0 } else { len as f64 * u };
                    *at = (row as u32).min((len as u32).saturating_sub(1));
                }
                batches.push(&index, 1.0)?;
            }
            Ok(batches)
        };
        let blocks = if self.shape.contains(&0) { 0 } else { self.draws.div_ceil(BLOCK) };
        let batches = (0..blocks).into_par_iter().map(draw_block).collect::<Result<_>>()?;
        let counts = Tensor::assemble(modes, batches)?;
        let mut values = Pages::zeroed(counts.nonzeros())?;
        values.par_iter_mut().zip(counts.values()).for_each(|(value, count)| *value = 1.0 + count.ln());
        Ok(Tensor { values: values.freeze()?, ..counts })
    }
}
