//! Each word's nearest others, by exact search.

use std::io::Write;
use std::path::Path;

use faer::Accum;
use ndarray::{Array2, ArrayView2, Axis, s};
use rayon::prelude::*;
use serde::Serialize;

use super::measure::{Magnitude, Measure, Overlap, specialized};
use super::postings::Postings;
use super::vectors::{Matrix, Vectors, for_each_shared};
use crate::dense::{RowMajor, multiply, vectorized};
use crate::io::output::write_lines;
use crate::io::results::write_results;
use crate::io::text::{Shortest, cell};
use crate::{Error, Note, Result};

/// The words that one task takes, and the others that it compares them with at a time. Both stay in the cache.
const QUERIES: usize = 192;
const TILE: usize = 1024;
/// About how many neighbours are held before they are written.
const MOST_HELD: usize = 1 << 22;

/// A word near another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Neighbour {
    /// Its number among the [`Vectors`].
    pub word: usize,
    /// Its similarity, or its distance.
    pub score: f32,
}

/// The outcome of [`Vectors::neighbours`]. It iterates over the nearest words.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Neighbours {
    /// The nearest first.
    pub nearest: Vec<Neighbour>,
    /// Why there are none, if the measure is the reason.
    pub notes: Vec<Note>,
}

impl Neighbours {
    /// How many are listed by default.
    pub const TOP: usize = 10;
}

impl IntoIterator for Neighbours {
    type Item = Neighbour;
    type IntoIter = std::vec::IntoIter<Neighbour>;

    fn into_iter(self) -> Self::IntoIter {
        self.nearest.into_iter()
    }
}

/// One word's best scores so far, where higher is better.
struct Best {
    word: usize,
    count: usize,
    /// What a score must exceed.
    least: f32,
    found: Vec<Neighbour>,
}

impl Best {
    #[inline(always)]
    fn offer(&mut self, word: usize, score: f32) {
        if score > self.least && word != self.word {
            self.found.push(Neighbour { word, score });
            if self.found.len() / 2 >= self.count {
                self.prune();
            }
        }
    }

    /// Most lines hold no candidate, which one vector comparison shows.
    #[inline(always)]
    fn offer_all(&mut self, first: usize, scores: &[f32]) {
        let (lines, rest) = scores.as_chunks::<16>();
        for (line, first) in lines.iter().zip((first..).step_by(16)) {
            if line.iter().fold(false, |any, &score| any | (score > self.least)) {
                for (&score, word) in line.iter().zip(first..) {
                    self.offer(word, score);
                }
            }
        }
        for (&score, word) in rest.iter().zip(first + 16 * lines.len()..) {
            self.offer(word, score);
        }
    }

    /// The sort is stable, so of equals the first words stay.
    fn prune(&mut self) {
        self.found.sort_by(|a, b| b.score.total_cmp(&a.score));
        self.found.truncate(self.count);
        if self.found.len() == self.count
            && let Some(last) = self.found.last()
        {
            self.least = last.score;
        }
    }
}

pub(super) struct Search {
    measure: Measure,
    matrix: Matrix,
    magnitudes: Vec<Magnitude>,
    /// For sparse vectors, unless only one pair is compared.
    postings: Option<Postings>,
}

impl Search {
    pub fn new(matrix: &Matrix, measure: Measure, is_indexed: bool) -> Result<Self> {
        let matrix = measure.prepare(matrix)?;
        let magnitudes =
            (0..matrix.len()).into_par_iter().map(|word| measure.magnitude(matrix.row(word).1)).collect();
        let is_indexed = is_indexed && !matrix.is_dense;
        let matrix = if is_indexed { matrix.without_unique_features() } else { matrix };
        Ok(Self { measure, postings: is_indexed.then(|| Postings::of(&matrix)), matrix, magnitudes })
    }

    pub fn nearest(&self, words: &[usize], count: usize) -> Vec<Vec<Neighbour>> {
        let sign = if self.measure.is_distance() { -1.0 } else { 1.0 };
        let task = |words: &[usize]| {
            let best = |&word: &usize| Best { word, count, least: f32::NEG_INFINITY, found: Vec::new() };
            let mut best: Vec<Best> = words.iter().map(best).collect();
            match &self.postings {
                None if self.matrix.is_dense && self.measure == Measure::Cosine => {
                    self.by_products(&mut best)
                }
                None => {
                    specialized!(self.measure, MEASURE => vectorized(#[inline(always)] || self.by_pairs(MEASURE, sign, &mut best)))
                }
                Some(postings) => {
                    specialized!(self.measure, MEASURE => self.by_postings(MEASURE, sign, postings, &mut best))
                }
            }
            best.into_iter().map(move |mut best| {
                best.prune();
                let most = if self.measure == Measure::Cosine { 1.0 } else { f32::INFINITY };
                best.found
                    .iter()
                    // Adding 0 turns −0 into 0.
                    .map(|found| Neighbour { score: (sign * found.score).min(most) + 0.0, ..*found })
                    .collect()
            })
        };
        words.par_chunks(QUERIES).flat_map_iter(task).collect()
    }

    fn by_products(&self, best: &mut [Best]) {
        let all = ArrayView2::from_shape((self.matrix.len(), self.matrix.width), &self.matrix.values)
            .expect("dense rows all have the same width");
        let queries = all.select(Axis(0), &best.iter().map(|best| best.word).collect::<Vec<_>>());
        let mut scores = Array2::zeros((best.len(), TILE));
        for (tile, first) in all.axis_chunks_iter(Axis(0), TILE).zip((0..).step_by(TILE)) {
            let mut scores = scores.slice_mut(s![.., ..tile.nrows()]);
            multiply(scores.view_mut(), Accum::Replace, queries.view(), tile.t(), 1.0);
            vectorized(
                #[inline(always)]
                || {
                    for (best, scores) in best.iter_mut().zip(scores.rows()) {
                        best.offer_all(first, scores.cells());
                    }
                },
            );
        }
    }

    #[inline(always)]
    fn overlap(&self, measure: Measure, word: usize, other: usize) -> Overlap {
        let (a, b, mut overlap) = (self.matrix.row(word), self.matrix.row(other), Overlap::default());
        if self.matrix.is_dense {
            return measure.overlap(a.1, b.1);
        }
        for_each_shared(a, b, |v, w| {
            overlap.sum += measure.term(v, w);
            overlap.features += 1;
        });
        overlap
    }

    /// Words that share nothing are all equally far by most measures, and so are no neighbours.
    #[inline(always)]
    fn offer(&self, measure: Measure, sign: f32, best: &mut Best, other: usize, overlap: Overlap) {
        if overlap.features > 0 || measure.is_geometric() {
            best.offer(
                other,
                sign * measure.finish(overlap, self.magnitudes[best.word], self.magnitudes[other]),
            );
        }
    }

    #[inline(always)]
    fn by_pairs(&self, measure: Measure, sign: f32, best: &mut [Best]) {
        for other in 0..self.matrix.len() {
            for best in best.iter_mut() {
                let overlap = self.overlap(measure, best.word, other);
                self.offer(measure, sign, best, other, overlap);
            }
        }
    }

    #[inline(always)]
    fn by_postings(&self, measure: Measure, sign: f32, postings: &Postings, best: &mut [Best]) {
        let mut overlaps = vec![Overlap::default(); self.matrix.len()];
        for best in best {
            postings.for_each_shared(self.matrix.row(best.word), |other, v, w| {
                overlaps[other].sum += measure.term(v, w);
                overlaps[other].features += 1;
            });
            for (other, overlap) in overlaps.iter_mut().enumerate() {
                self.offer(measure, sign, best, other, std::mem::take(overlap));
            }
        }
    }
}

impl Vectors {
    pub(super) fn check(&self, words: &[usize]) -> Result<()> {
        match words.iter().find(|&&word| word >= self.len()) {
            Some(word) => Err(Error::options(format!("there is no word {word} among {}", self.len()))),
            None => Ok(()),
        }
    }

    /// How near the second word is to the first.
    pub fn similarity(&self, word: usize, other: usize, measure: Measure) -> Result<f32> {
        self.check(&[word, other])?;
        let search = Search::new(&self.matrix.subset(&[word, other]), measure, false)?;
        Ok(measure.finish(search.overlap(measure, 0, 1), search.magnitudes[0], search.magnitudes[1]))
    }

    /// A word's `count` nearest others. There are fewer if few words overlap with it.
    pub fn neighbours(&self, word: usize, count: usize, measure: Measure) -> Result<Neighbours> {
        self.check(&[word])?;
        let nearest = Search::new(&self.matrix, measure, true)?.nearest(&[word], count).concat();
        let mut notes = Vec::new();
        if nearest.is_empty() && count > 0 && measure == Measure::Kl {
            notes.push(Note::NoFiniteDivergence);
        }
        Ok(Neighbours { nearest, notes })
    }

    /// As [`Vectors::neighbours`], for every word.
    pub fn all_neighbours(&self, count: usize, measure: Measure) -> Result<Vec<Vec<Neighbour>>> {
        Ok(Search::new(&self.matrix, measure, true)?.nearest(&(0..self.len()).collect::<Vec<_>>(), count))
    }

    /// Writes every word's neighbours as TSV, or CSV if the name says so, holding only some at a time.
    pub fn write_neighbours(&self, count: usize, measure: Measure, path: impl AsRef<Path>) -> Result<()> {
        let search = Search::new(&self.matrix, measure, true)?;
        write_results(path.as_ref(), |file, sep| {
            let labels: Vec<String> =
                (0..self.len()).map(|word| cell(&self.label(word), sep).into_owned()).collect();
            let name = if measure.is_distance() { "distance" } else { "similarity" };
            writeln!(file, "{}{sep}neighbour{sep}{name}", cell(self.mode().name(), sep))?;
            for words in
                (0..self.len()).collect::<Vec<_>>().chunks((MOST_HELD / count.clamp(1, self.len())).max(1))
            {
                let nearest = search.nearest(words, count);
                write_lines(file, words.len(), |at, lines| {
                    let label = &labels[words[at]];
                    for near in &nearest[at] {
                        writeln!(lines, "{label}{sep}{}{sep}{}", labels[near.word], Shortest(near.score))?;
                    }
                    Ok(())
                })?;
            }
            Ok(())
        })
    }
}
