//! Spherical k-means and repeated bisection. Both maximize I₂ = Σ |D| (thesis 6.1), where D is the
//! sum of a cluster's unit vectors.
//!
//! Words move one at a time, by what the move does to I₂. Moving all at once to their nearest
//! centroids stalls on sparse vectors, because each word is most of its own centroid.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::vectors::Matrix;
use crate::dense::vectorized;
use crate::limits::{ensure_memory, free_memory};
use crate::pages::Pages;
use crate::{Result, Setting, message};

const MOST_PASSES: usize = 30;
/// A move must gain more than rounding could.
const LEAST_GAIN: f32 = 1e-5;
/// About how many products the default number of restarts may cost in a pass.
const RESTART_WORK: usize = 1 << 28;
const BISECTION_RESTARTS: usize = 6;

pub(super) struct Partition {
    pub cluster_of: Vec<usize>,
    pub objective: f64,
}

/// The sums of clusters of unit vectors. `matrix` has only the features that several vectors have.
struct Sums<'a> {
    matrix: &'a Matrix,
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
        let ((features, values), sums) = (self.matrix.row(word), &mut *self.sums);
        for (&feature, value) in features.iter().zip(values) {
            sums[feature as usize * self.count + cluster] += sign * value;
        }
        self.squares[cluster] = (self.squares[cluster] + sign * (2.0 * self.dots[cluster] + 1.0)).max(0.0);
        self.sizes[cluster] = self.sizes[cluster].saturating_add_signed(sign as isize);
    }

    /// Sets `dots` to the word's product with each D, as that is without the word.
    #[inline(always)]
    fn find_dots(&mut self, word: usize, own: Option<usize>) {
        let ((features, values), sums) = (self.matrix.row(word), &*self.sums);
        if self.count == 2 {
            let (pairs, mut dots) = (sums.as_chunks::<2>().0, [0.0; 2]);
            for (&feature, value) in features.iter().zip(values) {
                dots = [0, 1].map(|side| dots[side] + value * pairs[feature as usize][side]);
            }
            self.dots.copy_from_slice(&dots);
        } else {
            self.dots.fill(0.0);
            for (&feature, value) in features.iter().zip(values) {
                for (dot, sum) in self.dots.iter_mut().zip(&sums[feature as usize * self.count..]) {
                    *dot += value * sum;
                }
            }
        }
        if let Some(own) = own {
            self.dots[own] -= values.iter().map(|value| value * value).sum::<f32>();
        }
    }

    /// Where the word adds the most to I₂.
    #[inline(always)]
    fn best(&self, own: Option<usize>) -> usize {
        let gain = |square: f32, dot: f32| {
            (2.0 * dot + 1.0) / ((square + 2.0 * dot + 1.0).max(0.0).sqrt() + square.sqrt())
        };
        let (mut best, mut best_gain) = (0, f32::NEG_INFINITY);
        if let Some(own) = own {
            let square_without = (self.squares[own] - 2.0 * self.dots[own] - 1.0).max(0.0);
            (best, best_gain) = (own, gain(square_without, self.dots[own]) + LEAST_GAIN);
        }
        for (cluster, (&square, &dot)) in self.squares.iter().zip(&self.dots).enumerate() {
            let gain = gain(square, dot);
            if gain > best_gain && Some(cluster) != own {
                (best, best_gain) = (cluster, gain);
            }
        }
        best
    }
}

/// Improves a partition. Without one, random words found the clusters and the others join in turn.
fn optimize(matrix: &Matrix, count: usize, start: Option<&[usize]>, seed: u64) -> Result<Partition> {
    let (squares, sizes, dots) = (vec![0.0; count], vec![0; count], vec![0.0; count]);
    let mut sums = Sums { matrix, count, sums: Pages::zeroed(matrix.width * count)?, squares, sizes, dots };
    let (mut random, mut cluster_of) = (Pcg64Mcg::seed_from_u64(seed), vec![None; matrix.len()]);
    let mut words: Vec<usize> = (0..matrix.len()).collect();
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
                    sums.find_dots(word, own);
                    let best = match start {
                        Some(start) if pass == 0 => start[word],
                        None if pass == 0 && at < count => at,
                        _ => sums.best(own),
                    };
                    if Some(best) != own {
                        if let Some(own) = own {
                            sums.shift(word, own, -1.0);
                        }
                        sums.shift(word, best, 1.0);
                        cluster_of[word] = Some(best);
                        moves += 1;
                    }
                }
            },
        );
        // Fewer than one word in 500 has moved.
        if 500 * moves < matrix.len() {
            break;
        }
    }
    let objective = sums.squares.iter().map(|&square| f64::from(square).sqrt()).sum();
    Ok(Partition { cluster_of: cluster_of.into_iter().flatten().collect(), objective })
}

/// The bytes of the sums, unless they are more than the machine has.
fn ensure_room(matrix: &Matrix, count: usize) -> Result<u64> {
    let bytes = 4 * (matrix.width * count).max(1) as u64;
    ensure_memory(bytes, || format!("{count} clusters over {} features", matrix.width))
        .map_err(|error| error.with_hint(message!["cut the features with ", Setting::Keep]))?;
    Ok(bytes)
}

/// The best of several starts. `unit` has rows of length 1, and at least `count` of them.
/// `restarts` is not 0.
pub(super) fn kmeans(unit: &Matrix, count: usize, restarts: Option<usize>, seed: u64) -> Result<Partition> {
    let matrix = unit.without_unique_features();
    let restarts =
        restarts.unwrap_or((RESTART_WORK / (matrix.values.len() * count.max(16)).max(1)).clamp(2, 20));
    let bytes = ensure_room(&matrix, count)?;
    let at_once = if bytes < 1 << 24 { restarts } else { (free_memory() / 2 / bytes).max(1) as usize };
    let mut best: Option<Partition> = None;
    for runs in (0..restarts as u64).collect::<Vec<_>>().chunks(at_once) {
        let runs: Vec<Partition> = runs
            .par_iter()
            .map(|run| optimize(&matrix, count, None, seed.wrapping_add(*run)))
            .collect::<Result<_>>()?;
        for run in runs {
            if best.as_ref().is_none_or(|best| run.objective > best.objective) {
                best = Some(run);
            }
        }
    }
    Ok(best.expect("there is at least one start"))
}

/// Splits in two whichever cluster gains the most by it, and at last improves the whole.
pub(super) fn bisect(unit: &Matrix, count: usize, restarts: Option<usize>, seed: u64) -> Result<Partition> {
    /// A cluster, and its best split.
    struct Split {
        words: Vec<usize>,
        half_of: Vec<usize>,
        gain: f64,
    }
    let split = |words: Vec<usize>| -> Result<Split> {
        if words.len() < 2 {
            return Ok(Split { words, half_of: Vec::new(), gain: f64::NEG_INFINITY });
        }
        let members = unit.subset(&words);
        let halves = kmeans(&members, 2, restarts.or(Some(BISECTION_RESTARTS)), seed)?;
        let whole = optimize(&members.without_unique_features(), 1, None, seed)?;
        Ok(Split { words, half_of: halves.cluster_of, gain: halves.objective - whole.objective })
    };
    let matrix = unit.without_unique_features();
    ensure_room(&matrix, count)?;
    let mut clusters = vec![split((0..unit.len()).collect())?];
    while clusters.len() < count {
        let best =
            (0..clusters.len()).max_by(|&a, &b| clusters[a].gain.total_cmp(&clusters[b].gain)).unwrap_or(0);
        let Split { words, half_of, .. } = clusters.swap_remove(best);
        let mut halves = [Vec::new(), Vec::new()];
        for (word, half) in words.into_iter().zip(half_of) {
            halves[half].push(word);
        }
        let [first, second] = halves;
        let (first, second) = rayon::join(|| split(first), || split(second));
        clusters.extend([first?, second?]);
    }
    let mut cluster_of = vec![0; unit.len()];
    for (cluster, Split { words, .. }) in clusters.iter().enumerate() {
        for &word in words {
            cluster_of[word] = cluster;
        }
    }
    optimize(&matrix, count, Some(&cluster_of), seed)
}
