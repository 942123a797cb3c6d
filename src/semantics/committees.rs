//! The committees of Pantel and Lin's Clustering by Committee: small, tight clusters that are far
//! from each other.

use rayon::prelude::*;

use super::centroids::Centroid;
use super::measure::Measure;
use super::neighbours::{Neighbour, Search};
use super::postings::Postings;
use super::vectors::{Matrix, dot};
use crate::Result;

/// The neighbours of a word among which a committee is sought.
const NEIGHBOURS: usize = 10;
const MOST_ROUNDS: usize = 8;

/// Cosines shrink with the corpus. So Pantel and Lin's thresholds are taken relative to the median
/// cosine of a word with its nearest neighbour, as if theirs had been this.
const THEIR_MEDIAN: f32 = 0.25;

pub(super) struct CommitteeThresholds {
    /// θ₁: the most that two committees may be alike.
    pub apart: f32,
    /// θ₂: a word that is no nearer to any committee is left for the next round.
    covered: f32,
    /// σ: the least cosine of a word with one of its senses.
    pub sense: f32,
}

type Committee = (Vec<usize>, Centroid);

pub(super) fn committees(unit: &Matrix) -> Result<(Vec<Committee>, CommitteeThresholds)> {
    let mut residues: Vec<usize> = (0..unit.len()).collect();
    let neighbours = Search::new(unit, Measure::Cosine, true)?.nearest(&residues, NEIGHBOURS);
    let mut nearest: Vec<f32> =
        neighbours.iter().map(|near| near.first().map_or(0.0, |nearest| nearest.score)).collect();
    let (_, &mut median, _) = nearest.select_nth_unstable_by(unit.len() / 2, f32::total_cmp);
    let scale = (median / THEIR_MEDIAN).min(1.0);
    let thresholds = CommitteeThresholds { apart: 0.35 * scale, covered: 0.25 * scale, sense: 0.18 * scale };

    let (mut committees, mut postings) = (Vec::new(), Postings::new(unit.width));
    for _ in 0..MOST_ROUNDS {
        let is_residue = |word: &usize| residues.binary_search(word).is_ok();
        let among_residues = |word: &usize| {
            tightest(
                unit,
                neighbours[*word].iter().map(|near: &Neighbour| near.word).filter(is_residue).collect(),
            )
        };
        let mut candidates: Vec<(f32, Vec<usize>)> = residues.par_iter().filter_map(among_residues).collect();
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let before = postings.len();
        for (_, words) in candidates {
            let centroid = Centroid::of(unit, &words);
            if postings.dots(centroid.row()).iter().all(|&cosine| cosine < thresholds.apart) {
                postings.push(centroid.row());
                committees.push((words, centroid));
            }
        }
        if postings.len() == before {
            break;
        }
        residues = residues
            .into_par_iter()
            .filter(|&word| postings.dots(unit.row(word)).iter().all(|&cosine| cosine < thresholds.covered))
            .collect();
    }
    Ok((committees, thresholds))
}

/// Of the clusters that average linkage forms, the one with the highest size times mean cosine.
fn tightest(unit: &Matrix, words: Vec<usize>) -> Option<(f32, Vec<usize>)> {
    if words.len() < 2 {
        return None;
    }
    let pairs = (0..words.len()).flat_map(|a| (a + 1..words.len()).map(move |b| (a, b)));
    let mut distances: Vec<f32> =
        pairs.map(|(a, b)| 1.0 - dot(unit.row(words[a]), unit.row(words[b]))).collect();
    let dendrogram = kodama::linkage(&mut distances, words.len(), kodama::Method::Average);
    // Each cluster with the sum of the cosines between its members.
    let mut clusters: Vec<(f32, Vec<usize>)> = words.iter().map(|&word| (0.0, vec![word])).collect();
    for step in dendrogram.steps() {
        let (a, b) = (&clusters[step.cluster1], &clusters[step.cluster2]);
        let between = (1.0 - step.dissimilarity) * (a.1.len() * b.1.len()) as f32;
        clusters.push((a.0 + b.0 + between, [&a.1[..], &b.1].concat()));
    }
    let scored =
        clusters.drain(words.len()..).map(|(sum, members)| (2.0 * sum / (members.len() - 1) as f32, members));
    scored.max_by(|a, b| a.0.total_cmp(&b.0))
}
