//! Spherical k-means and repeated bisection. Both maximize I₂ = Σ |D| (thesis 6.1), where D is the
//! sum of a cluster's unit vectors.
//!
//! Words move one at a time, by what the move does to I₂. Moving all at once to their nearest
//! centroids stalls on sparse vectors, because each word is most of its own centroid.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::vectors::Cells;
use crate::Result;
use crate::dense::vectorized;
use crate::limits::{ensure_memory, free_memory};
use crate::pages::Pages;

const MOST_PASSES: usize = 30;
/// A move must gain more than rounding could.
const LEAST_GAIN: f32 = 1e-5;
/// About how many products the default number of restarts may cost in a pass.
const RESTART_WORK: usize = 1 << 28;

pub(super) struct Partition {
    pub cluster_of: Vec<usize>,
    pub objective: f64,
}

/// Unit vectors, of which `cells` holds the part that they share.
struct Sums<'a> {
    cells: &'a Cells,
    count: usize,
    /// Features × clusters: each cluster's D.
    sums: Pages<f32>,
    /// Each |D|².
    squares: Vec<f32>,
    sizes: Vec<usize>,
    dots: Vec<f32>,
}

impl Sums<'_> {
    #[inline(always)]
    fn shift(&mut self, word: usize, cluster: usize, sign: f32) {
        let ((features, values), sums) = (self.cells.row(word), &mut *self.sums);
        features
            .iter()
            .zip(values)
            .for_each(|(&feature, value)| sums[feature as usize * self.count + cluster] += sign * value);
        self.squares[cluster] = (self.squares[cluster] + sign * (2.0 * self.dots[cluster] + 1.0)).max(0.0);
        self.sizes[cluster] = self.sizes[cluster].saturating_add_signed(sign as isize);
    }

    /// The word's product with each D, as that is without the word.
    #[inline(always)]
    fn meet(&mut self, word: usize, own: Option<usize>) {
        let ((features, values), sums) = (self.cells.row(word), &*self.sums);
        if self.count == 2 {
            let (pairs, mut dots) = (sums.as_chunks::<2>().0, [0.0; 2]);
            for (&feature, value) in features.iter().zip(values) {
                dots = [0, 1].map(|side| dots[side] + value * pairs[feature as usize][side]);
            }
            self.dots.copy_from_slice(&dots);
        } else {
            self.dots.fill(0.0);
            for (&feature, value) in features.iter().zip(values) {
                self.dots
                    .iter_mut()
                    .zip(&sums[feature as usize * self.count..])
                    .for_each(|(dot, sum)| *dot += value * sum);
            }
        }
        own.into_iter()
            .for_each(|own| self.dots[own] -= values.iter().map(|value| value * value).sum::<f32>());
    }

    /// Where the word adds the most to I₂.
    #[inline(always)]
    fn best(&self, own: Option<usize>) -> usize {
        let gain = |square: f32, dot: f32| {
            (2.0 * dot + 1.0) / ((square + 2.0 * dot + 1.0).max(0.0).sqrt() + square.sqrt())
        };
        let staying = |own: usize| {
            (
                own,
                gain((self.squares[own] - 2.0 * self.dots[own] - 1.0).max(0.0), self.dots[own]) + LEAST_GAIN,
            )
        };
        let others = (0..self.count)
            .filter(|&cluster| Some(cluster) != own)
            .map(|cluster| (cluster, gain(self.squares[cluster], self.dots[cluster])));
        others
            .fold(
                own.map_or((0, f32::NEG_INFINITY), staying),
                |best, other| if other.1 > best.1 { other } else { best },
            )
            .0
    }
}

/// Improves a partition. Without one, random words found the clusters and the others join in turn.
fn optimize(cells: &Cells, count: usize, start: Option<&[usize]>, seed: u64) -> Result<Partition> {
    let (squares, sizes, dots) = (vec![0.0; count], vec![0; count], vec![0.0; count]);
    let mut sums = Sums { cells, count, sums: Pages::zeroed(cells.width * count)?, squares, sizes, dots };
    let (mut random, mut cluster_of) = (Pcg64Mcg::seed_from_u64(seed), vec![None; cells.len()]);
    let mut words: Vec<usize> = (0..cells.len()).collect();
    for pass in 0..MOST_PASSES {
        words.shuffle(&mut random);
        let mut moves = 0;
        vectorized(
            #[inline(always)]
            || {
                for (at, &word) in words.iter().enumerate() {
                    let own: Option<usize> = cluster_of[word];
                    if own.is_some_and(|own| sums.sizes[own] == 1) {
                        continue;
                    }
                    sums.meet(word, own);
                    let given =
                        start.map(|start| start[word]).or((at < count).then_some(at)).filter(|_| pass == 0);
                    let best = given.unwrap_or_else(|| sums.best(own));
                    if Some(best) != own {
                        own.into_iter().for_each(|own| sums.shift(word, own, -1.0));
                        sums.shift(word, best, 1.0);
                        (cluster_of[word], moves) = (Some(best), moves + 1);
                    }
                }
            },
        );
        if 500 * moves < cells.len() {
            break;
        }
    }
    let objective = sums.squares.iter().map(|&square| f64::from(square).sqrt()).sum();
    Ok(Partition { cluster_of: cluster_of.into_iter().flatten().collect(), objective })
}

fn bytes(cells: &Cells, count: usize) -> Result<u64> {
    let bytes = 4 * (cells.width * count).max(1) as u64;
    ensure_memory(bytes, || format!("{count} clusters over {} features", cells.width))
        .map_err(|error| error.with_hint("cut the features with --keep"))?;
    Ok(bytes)
}

/// The best of several starts. `unit` has rows of length 1, and at least `count` of them.
pub(super) fn kmeans(unit: &Cells, count: usize, restarts: Option<usize>, seed: u64) -> Result<Partition> {
    let cells = unit.shared();
    let restarts =
        restarts.unwrap_or((RESTART_WORK / (cells.values.len() * count.max(16)).max(1)).clamp(2, 20));
    let bytes = bytes(&cells, count)?;
    let at_once = if bytes < 1 << 24 { restarts } else { (free_memory() / 2 / bytes).max(1) as usize };
    let mut best: Option<Partition> = None;
    for runs in (0..restarts as u64).collect::<Vec<_>>().chunks(at_once) {
        let runs: Vec<Partition> = runs
            .par_iter()
            .map(|run| optimize(&cells, count, None, seed.wrapping_add(*run)))
            .collect::<Result<_>>()?;
        best = best
            .into_iter()
            .chain(runs)
            .reduce(|best, run| if run.objective > best.objective { run } else { best });
    }
    best.ok_or_else(|| crate::Error::options("--restarts must be 1 or more"))
}

/// Splits in two whichever cluster gains the most by it, and at last improves the whole.
pub(super) fn bisect(unit: &Cells, count: usize, restarts: Option<usize>, seed: u64) -> Result<Partition> {
    /// A cluster's words, its halves, and what splitting it gains.
    type Candidate = (Vec<usize>, Vec<usize>, f64);
    let candidate = |words: Vec<usize>| -> Result<Candidate> {
        if words.len() < 2 {
            return Ok((words, Vec::new(), f64::NEG_INFINITY));
        }
        let own = unit.subset(&words);
        let (halves, whole) =
            (kmeans(&own, 2, restarts.or(Some(6)), seed)?, optimize(&own.shared(), 1, None, seed)?);
        Ok((words, halves.cluster_of, halves.objective - whole.objective))
    };
    let shared = unit.shared();
    bytes(&shared, count)?;
    let mut clusters = vec![candidate((0..unit.len()).collect())?];
    while clusters.len() < count {
        let best = (0..clusters.len()).max_by(|&a, &b| clusters[a].2.total_cmp(&clusters[b].2)).unwrap_or(0);
        let (words, halves, _) = clusters.swap_remove(best);
        let half = |side| {
            words.iter().zip(&halves).filter_map(|(&word, &half)| (half == side).then_some(word)).collect()
        };
        let (first, second) = rayon::join(|| candidate(half(0)), || candidate(half(1)));
        clusters.extend([first?, second?]);
    }
    let mut cluster_of = vec![0; unit.len()];
    clusters
        .iter()
        .enumerate()
        .for_each(|(at, (words, ..))| words.iter().for_each(|&word| cluster_of[word] = at));
    optimize(&shared, count, Some(&cluster_of), seed)
}
