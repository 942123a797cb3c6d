//! Precision and recall of word senses against WordNet (thesis 9.5.1).

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use serde::Serialize;

use super::wordnet::WordNet;
use crate::semantics::{Inventory, Vectors};
use crate::{Error, Result};

/// The members that stand for a cluster, as for Pantel and Lin.
const MEMBERS: usize = 4;

/// Means over the words, in percent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SenseScore {
    /// The Wu-Palmer similarity that a cluster must exceed to stand for a sense.
    pub threshold: f64,
    /// The fraction of a word's clusters that stand for a sense of their own.
    pub precision: f64,
    /// The fraction of its senses that have a cluster.
    pub recall: f64,
}

/// The outcome of [`senses`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SenseReport {
    /// For each threshold.
    pub results: Vec<SenseScore>,
    /// The same for one random cluster per word.
    pub baseline: Vec<SenseScore>,
    /// The mean number of clusters of a word.
    pub senses_per_word: f64,
    /// The nouns that WordNet has.
    pub words: usize,
    /// Their fraction of all nouns.
    pub coverage: f64,
}

impl SenseReport {
    /// The default thresholds of [`senses`].
    pub const THRESHOLDS: [f64; 2] = [0.4, 0.6];
}

impl WordNet {
    /// A word's precision and recall, from the members of each of its clusters. A cluster goes by its
    /// first four members that WordNet has.
    pub fn evaluate_senses<S: AsRef<str>>(
        &self,
        word: &str,
        clusters: &[Vec<S>],
        threshold: f64,
    ) -> Option<(f64, f64)> {
        let own = self.senses(word);
        if own.is_empty() {
            return None;
        }
        let sense_of = |members: &Vec<S>| {
            let members: Vec<&[u32]> = members
                .iter()
                .map(|member| self.senses(member.as_ref()))
                .filter(|senses| !senses.is_empty())
                .take(MEMBERS)
                .collect();
            let to_word = |sense: u32, member: &[u32]| {
                member.iter().map(|&other| self.wu_palmer_of(sense, other)).fold(0.0, f64::max)
            };
            let to_cluster = |&sense: &u32| {
                (
                    sense,
                    members.iter().map(|member| to_word(sense, member)).sum::<f64>()
                        / members.len().max(1) as f64,
                )
            };
            let (sense, similarity) = own.iter().map(to_cluster).max_by(|a, b| a.1.total_cmp(&b.1))?;
            (similarity > threshold).then_some(sense)
        };
        let found = clusters.iter().filter_map(sense_of).collect::<hashbrown::HashSet<u32>>().len() as f64;
        Some((found / clusters.len().max(1) as f64, found / own.len() as f64))
    }
}

/// Evaluates an inventory. A word is never taken as a member of its own clusters.
pub fn senses(
    nouns: &Vectors,
    inventory: &Inventory,
    wordnet: &WordNet,
    thresholds: &[f64],
    seed: u64,
) -> Result<SenseReport> {
    let words: Vec<usize> =
        (0..nouns.len()).filter(|&word| !wordnet.senses(&nouns.label(word)).is_empty()).collect();
    if words.is_empty() || inventory.clusters.is_empty() || inventory.senses.len() != nouns.len() {
        return Err(Error::data("no noun is both in WordNet and in a cluster"));
    }
    let evaluate = |clusters_of: &(dyn Fn(usize) -> Vec<usize> + Sync)| {
        let at_threshold = |&threshold: &f64| {
            let of_word = |&word: &usize| {
                let label = nouns.label(word).to_lowercase();
                let others = |cluster: usize| {
                    inventory.clusters[cluster]
                        .iter()
                        .map(|&member| nouns.label(member))
                        .filter(|other| other.to_lowercase() != label)
                        .collect()
                };
                wordnet.evaluate_senses(
                    &label,
                    &clusters_of(word).into_iter().map(others).collect::<Vec<_>>(),
                    threshold,
                )
            };
            let scores: Vec<(f64, f64)> = words.par_iter().filter_map(of_word).collect();
            let mean = |part: fn(&(f64, f64)) -> f64| {
                100.0 * scores.iter().map(part).sum::<f64>() / scores.len() as f64
            };
            SenseScore { threshold, precision: mean(|score| score.0), recall: mean(|score| score.1) }
        };
        thresholds.iter().map(at_threshold).collect()
    };
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let drawn: Vec<usize> =
        (0..nouns.len()).map(|_| random.random_range(0..inventory.clusters.len())).collect();
    Ok(SenseReport {
        results: evaluate(&|word| inventory.senses[word].iter().map(|sense| sense.cluster).collect()),
        baseline: evaluate(&|word| vec![drawn[word]]),
        senses_per_word: words.iter().map(|&word| inventory.senses[word].len()).sum::<usize>() as f64
            / words.len() as f64,
        words: words.len(),
        coverage: words.len() as f64 / nouns.len() as f64,
    })
}
