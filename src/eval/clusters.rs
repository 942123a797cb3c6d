//! Entropy and purity of clusters against a list of classes (thesis 6.3).

use hashbrown::HashMap;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

use super::statistics::Spread;
use super::wordnet::WordClass;
use crate::semantics::{ChosenMode, Clusterer, Clustering, Vectors};
use crate::{Error, Mode, Result, Setting, message};

const SHUFFLES: usize = 200;

/// How well clusters keep classes apart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Quality {
    /// The mean entropy of a cluster's classes, from 0 for perfect to 1.
    pub entropy: f64,
    /// The fraction of the words that are of their cluster's largest class.
    pub purity: f64,
}

impl Quality {
    /// From each word's cluster and class.
    pub fn of(clusters: &[usize], classes: &[usize]) -> Self {
        let mut pairs: Vec<(usize, usize)> = clusters.iter().copied().zip(classes.iter().copied()).collect();
        pairs.sort_unstable();
        let (words, classes) =
            (pairs.len() as f64, classes.iter().collect::<hashbrown::HashSet<_>>().len().max(2) as f64);
        let mut quality = Self { entropy: 0.0, purity: 0.0 };
        for cluster in pairs.chunk_by(|a, b| a.0 == b.0) {
            let sizes = || cluster.chunk_by(|a, b| a == b).map(|class| class.len() as f64);
            quality.entropy += sizes().map(|size| size * (cluster.len() as f64 / size).ln()).sum::<f64>()
                / (classes.ln() * words);
            quality.purity += sizes().fold(0.0, f64::max) / words;
        }
        quality
    }
}

/// The outcome of [`clusters`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ClusterReport {
    /// The number of classes, and so of clusters.
    pub classes: usize,
    /// Of the clusters that were found.
    #[serde(flatten)]
    pub quality: Quality,
    /// Of random clusters of the same sizes.
    pub baseline: Quality,
    /// The listed words that have a vector.
    pub words: usize,
    /// Their fraction of the list.
    pub coverage: f64,
    /// The clusters themselves.
    #[serde(flatten)]
    pub clustering: Clustering,
}

/// The mode that has most of the words that [`Clustering::read`] gave. Of several or none, one that
/// does not hold verbs.
pub fn mode_of_classes(modes: &[Mode], lists: &[(String, Clustering)]) -> ChosenMode {
    let listed = || lists.iter().flat_map(|(_, list)| list.clusters.iter().flatten());
    ChosenMode::best(modes, |mode| {
        let known = listed().filter(|(word, _)| modes[mode].find(word).is_some()).count();
        2 * usize::from(2 * known > listed().count()) + usize::from(WordClass::Noun.suits(&modes[mode]))
    })
}

/// Clusters the listed words alone, into as many clusters as they have classes.
pub fn clusters(vectors: &Vectors, classes: &Clustering, clusterer: &Clusterer) -> Result<ClusterReport> {
    let listed = || {
        classes
            .clusters
            .iter()
            .enumerate()
            .flat_map(|(class, words)| words.iter().map(move |word| (&word.0, class)))
    };
    let class_of: HashMap<usize, usize> =
        listed().rev().filter_map(|(word, class)| Some((vectors.find_in_any_case(word)?, class))).collect();
    let count = class_of.values().collect::<hashbrown::HashSet<_>>().len();
    if count < 2 {
        return Err(Error::data(format!(
            "{} of the listed words have vectors, in fewer than 2 classes",
            class_of.len()
        ))
        .with_hint(message!["check ", Setting::Mode]));
    } else if count == class_of.len() {
        return Err(Error::data("no two of the words that have vectors have the same class")
            .with_hint("the list needs a column of words, and one of their classes"));
    }
    let clustering = clusterer
        .run(&vectors.most_frequent(usize::MAX, |word| class_of.contains_key(&word))?, Some(count))?;
    let members = clustering
        .clusters
        .iter()
        .enumerate()
        .flat_map(|(cluster, words)| words.iter().map(move |word| (cluster, &word.0)));
    let (mut found, right): (Vec<usize>, Vec<usize>) = members
        .map(|(cluster, word)| Ok((cluster, class_of[&vectors.find(word)?])))
        .collect::<Result<_>>()?;
    let (quality, mut random) = (Quality::of(&found, &right), Pcg64Mcg::seed_from_u64(clusterer.seed));
    let mut shuffled = Vec::new();
    for _ in 0..SHUFFLES {
        found.shuffle(&mut random);
        shuffled.push(Quality::of(&found, &right));
    }
    let mean = |part: fn(&Quality) -> f64| Spread::of(shuffled.iter().map(part)).mean;
    Ok(ClusterReport {
        classes: count,
        quality,
        baseline: Quality {
            entropy: mean(|quality| quality.entropy),
            purity: mean(|quality| quality.purity),
        },
        words: right.len(),
        coverage: right.len() as f64 / listed().count() as f64,
        clustering,
    })
}
