//! Word senses (thesis chapter 9): a word joins its nearest cluster, loses the features that this
//! cluster explains, and looks for another.

use std::io::Write;
use std::path::Path;

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;
use serde::Serialize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::centroids::{Centroid, Ranked};
use super::clustering::{ClusterMethod, Clusterer};
use super::committees::committees;
use super::neighbours::Neighbour;
use super::postings::Postings;
use super::vectors::{Matrix, Vectors, dot, length};
use crate::io::output::write_lines;
use crate::io::results::write_results;
use crate::io::text::cell;
use crate::{Choice, Error, Kind, Model, Result, Setting, Tensor, Value, Weighting, message};

const MOST_SENSES: usize = 8;

/// One of the four systems of thesis 9.5.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumMessage, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum SenseMethod {
    /// Clusters from k-means, then subtraction of each cluster's dimensions.
    #[default]
    KmeansNmf,
    /// Committees, then subtraction of each one's dimensions.
    CbcNmf,
    /// Clusters from k-means alone, which give each word one sense.
    Kmeans,
    /// Clustering by Committee, which subtracts each committee's features.
    Cbc,
}

impl Choice for SenseMethod {}

/// How senses are found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SenseOptions {
    /// The number of k-means clusters. By default there are 12 per 100 nouns.
    pub clusters: Option<usize>,
    /// A dimension is subtracted if it explains more than this fraction of a cluster.
    pub salience: f32,
    /// The seed of the starts.
    pub seed: u64,
}

impl Default for SenseOptions {
    fn default() -> Self {
        Self { clusters: None, salience: 0.05, seed: 0 }
    }
}

/// A cluster that a word belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sense {
    /// Its place in [`Inventory::clusters`].
    pub cluster: usize,
    /// Its cosine with what was left of the word.
    pub similarity: f32,
}

/// Every noun's senses. Nouns go by their numbers in [`SenseSpace::nouns`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inventory {
    /// Each cluster's own nouns, the most central first.
    pub clusters: Vec<Vec<usize>>,
    /// By noun, the main sense first.
    pub senses: Vec<Vec<Sense>>,
}

impl Inventory {
    /// How many members stand for a sense in a table.
    pub const LISTED_MEMBERS: usize = 10;

    /// The most central other nouns of a word's sense, which say what it is.
    pub fn members(&self, word: usize, sense: Sense) -> impl Iterator<Item = usize> {
        self.clusters[sense.cluster].iter().copied().filter(move |&member| member != word)
    }

    /// Writes a TSV or CSV table with a row for each sense. `-` is standard output.
    pub fn write(&self, nouns: &Vectors, path: impl AsRef<Path>) -> Result<()> {
        write_results(path.as_ref(), |file, sep| {
            writeln!(file, "word{sep}sense{sep}cluster{sep}similarity{sep}members")?;
            write_lines(file, self.senses.len(), |word, lines| {
                let label = nouns.label(word);
                for (&sense, number) in self.senses[word].iter().zip(1..) {
                    let members = self.members(word, sense).take(Self::LISTED_MEMBERS);
                    let members = members.map(|member| nouns.label(member)).collect::<Vec<_>>().join(" ");
                    write!(lines, "{}{sep}{number}{sep}{}{sep}", cell(&label, sep), sense.cluster + 1)?;
                    writeln!(lines, "{:.4}{sep}{}", sense.similarity, cell(&members, sep))?;
                }
                Ok(())
            })
        })
    }
}

/// Nouns by their dependencies, with the latent dimensions of both.
#[derive(Debug)]
pub struct SenseSpace {
    nouns: Vectors,
    unit: Matrix,
    /// Nouns × dimensions: the occurrences that each dimension explains.
    noun_loadings: Array2<f32>,
    /// Dependencies × dimensions: the fraction of each that a dimension explains.
    feature_loadings: Array2<f32>,
}

/// Clusters, ready to take words.
struct Clusters {
    members: Vec<Vec<usize>>,
    centroids: Vec<Centroid>,
    postings: Postings,
}

impl Clusters {
    fn new(width: usize, found: impl Iterator<Item = (Ranked, Centroid)>) -> Self {
        let (members, centroids): (_, Vec<Centroid>) = found
            .map(|(ranked, centroid)| (ranked.iter().map(|member| member.0).collect::<Vec<_>>(), centroid))
            .unzip();
        let mut postings = Postings::new(width);
        for centroid in &centroids {
            postings.push(centroid.row());
        }
        Self { members, centroids, postings }
    }
}

/// The first cluster with the highest cosine, if that is above 0. `dots` are of a vector of this length.
fn nearest(dots: &[f32], length: f32) -> Option<Sense> {
    let mut best = Sense { cluster: 0, similarity: 0.0 };
    for (cluster, dot) in dots.iter().enumerate() {
        let similarity = dot / length;
        if similarity > best.similarity {
            best = Sense { cluster, similarity };
        }
    }
    (best.similarity > 0.0).then_some(best)
}

/// The model's vectors for some rows of a mode of the counts. A label that it lacks gets zeros.
fn loadings(
    model: &Model,
    counts: &Tensor,
    mode: usize,
    rows: impl ExactSizeIterator<Item = usize>,
) -> Result<Array2<f32>> {
    let (vectors, labels) = (model.vectors(mode), &counts.modes()[mode]);
    let mut loadings = Array2::zeros((rows.len(), model.rank()));
    for (at, row) in rows.enumerate() {
        if let Some(row) = model.modes()[mode].find(&labels.label(row)) {
            loadings.row_mut(at).assign(&vectors.row(row));
        }
    }
    if loadings.sum() > 0.0 {
        Ok(loadings)
    } else {
        Err(Error::data(format!("the model knows no {} of the matrix", labels.name())))
    }
}

impl SenseSpace {
    /// From counts of nouns × dependencies, and a non-negative model whose first two modes are those,
    /// such as [`Fit::interleave`](crate::Fit::interleave) makes.
    pub fn new(counts: &Tensor, model: &Model) -> Result<Self> {
        let is_non_negative = match model.kind() {
            Kind::Ntf => true,
            Kind::Parafac | Kind::Tucker | Kind::Svd => false,
        };
        if counts.order() != 2 || !is_non_negative {
            return Err(Error::data(
                "senses need a matrix of nouns by dependencies, and a non-negative model",
            ));
        }
        let nouns = Vectors::of_tensor(counts, 0, Weighting::Pmi)?;
        let noun_loadings = loadings(model, counts, 0, (0..nouns.len()).map(|word| nouns.row(word)))?;
        let features = loadings(model, counts, 1, 0..counts.shape()[1])?;
        let feature_loadings = &features
            / &features.sum_axis(Axis(1)).mapv(|sum| sum.max(f32::MIN_POSITIVE)).insert_axis(Axis(1));
        Ok(Self { unit: nouns.matrix.unit(), nouns, noun_loadings, feature_loadings })
    }

    /// The nouns, weighted by PMI.
    pub fn nouns(&self) -> &Vectors {
        &self.nouns
    }

    /// A noun's nearest others once the dimensions in `subtract` are switched off (thesis equation 9.2).
    pub fn neighbours_without(
        &self,
        word: usize,
        subtract: &[usize],
        count: usize,
    ) -> Result<Vec<Neighbour>> {
        self.nouns.check(&[word])?;
        let rank = self.noun_loadings.ncols();
        if let Some(&dimension) = subtract.iter().find(|&&dimension| dimension >= rank) {
            let given = Setting::Subtract.to(Value::Position(dimension));
            return Err(Error::options(message![
                given,
                format!(" is past the last of the {rank} dimensions")
            ]));
        }
        let dimensions: Vec<usize> = (0..rank).filter(|dimension| subtract.contains(dimension)).collect();
        let (features, mut values) = (self.unit.row(word).0, self.unit.row(word).1.to_vec());
        self.subtract(features, &mut values, &dimensions);
        let left = (length(&values) as f32).max(f32::MIN_POSITIVE);
        let near =
            |other| Neighbour { word: other, score: dot((features, &values), self.unit.row(other)) / left };
        let mut all: Vec<_> = (0..self.unit.len()).filter(|&other| other != word).map(near).collect();
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all.truncate(count);
        Ok(all)
    }

    fn subtract(&self, features: &[u32], values: &mut [f32], dimensions: &[usize]) {
        for (&feature, value) in features.iter().zip(values) {
            let explained: f32 = dimensions
                .iter()
                .map(|&dimension| self.feature_loadings[[feature as usize, dimension]])
                .sum();
            *value *= (1.0 - explained).max(0.0);
        }
    }

    /// The dimensions that explain much of a cluster, leaving out the word itself. Summing the
    /// members' loadings is one step of folding their counts into the model.
    fn salient(&self, members: &[usize], word: usize, least: f32) -> Vec<usize> {
        let mut loadings = Array1::<f32>::zeros(self.noun_loadings.ncols());
        for &member in members {
            if member != word || members.len() == 1 {
                loadings += &self.noun_loadings.row(member);
            }
        }
        let least = least * loadings.sum();
        (0..loadings.len()).filter(|&dimension| loadings[dimension] > least).collect()
    }

    /// The inventory of each method. Those that start from the same clusters find them once.
    pub fn inventories(&self, methods: &[SenseMethod], options: &SenseOptions) -> Result<Vec<Inventory>> {
        let (mut by_kmeans, mut by_committees) = (None, None);
        let mut inventories = Vec::new();
        for &method in methods {
            inventories.push(match method {
                SenseMethod::Kmeans | SenseMethod::KmeansNmf => {
                    let (clusters, cluster_of) = match &by_kmeans {
                        Some(found) => found,
                        None => &*by_kmeans.insert(self.kmeans(options)?),
                    };
                    let most = if method == SenseMethod::Kmeans { 1 } else { MOST_SENSES };
                    self.inventory(clusters, |word| {
                        self.by_dimensions(word, clusters, Some(cluster_of[word]), most, options)
                    })
                }
                SenseMethod::Cbc | SenseMethod::CbcNmf => {
                    let (clusters, least) = match &by_committees {
                        Some(found) => found,
                        None => &*by_committees.insert(self.committees()?),
                    };
                    if method == SenseMethod::Cbc {
                        self.inventory(clusters, |word| self.by_features(word, clusters, *least))
                    } else {
                        self.inventory(clusters, |word| {
                            self.by_dimensions(word, clusters, None, MOST_SENSES, options)
                        })
                    }
                }
            });
        }
        Ok(inventories)
    }

    fn inventory(&self, clusters: &Clusters, senses_of: impl Fn(usize) -> Vec<Sense> + Sync) -> Inventory {
        let senses = (0..self.unit.len()).into_par_iter().map(&senses_of).collect();
        Inventory { clusters: clusters.members.clone(), senses }
    }

    /// The clusters, and each word's.
    fn kmeans(&self, options: &SenseOptions) -> Result<(Clusters, Vec<usize>)> {
        let clusterer = Clusterer { method: ClusterMethod::Kmeans, restarts: None, seed: options.seed };
        let count = options.clusters.unwrap_or((self.unit.len() * 12).div_ceil(100));
        let clusters = Clusters::new(self.unit.width, clusterer.find(&self.unit, count)?.into_iter());
        let mut cluster_of = vec![0; self.unit.len()];
        for (cluster, members) in clusters.members.iter().enumerate() {
            for &word in members {
                cluster_of[word] = cluster;
            }
        }
        Ok((clusters, cluster_of))
    }

    /// The committees, and the least cosine of a word with one of its senses.
    fn committees(&self) -> Result<(Clusters, f32)> {
        let (found, thresholds) = committees(&self.unit)?;
        let ranked = found.into_iter().map(|(words, centroid)| (centroid.rank(&self.unit, &words), centroid));
        Ok((Clusters::new(self.unit.width, ranked), thresholds.sense))
    }

    /// Subtracts each sense's dimensions, until what is left is nearest to a sense already found.
    /// A word's `own` cluster comes first, and is measured without the word.
    fn by_dimensions(
        &self,
        word: usize,
        clusters: &Clusters,
        own: Option<usize>,
        most: usize,
        options: &SenseOptions,
    ) -> Vec<Sense> {
        let (whole, mut values, mut senses) =
            (self.unit.row(word), self.unit.row(word).1.to_vec(), Vec::<Sense>::new());
        while senses.len() < most && length(&values) > 1e-4 {
            let mut dots = clusters.postings.dots((whole.0, &values));
            if let Some(own) = own {
                let Centroid { length, .. } = clusters.centroids[own];
                let rest = (length * length - 2.0 * length * dot(clusters.centroids[own].row(), whole) + 1.0)
                    .max(0.0)
                    .sqrt();
                dots[own] = if clusters.members[own].len() > 1 {
                    (dots[own] * length - dot(whole, (whole.0, &values))) / rest.max(1e-3)
                } else {
                    0.0
                };
            }
            let left = length(&values) as f32;
            let next = match own {
                Some(own) if senses.is_empty() => Some(Sense { cluster: own, similarity: dots[own] / left }),
                _ => nearest(&dots, left),
            };
            let Some(sense) = next else { break };
            if senses.iter().any(|found| found.cluster == sense.cluster) {
                break;
            }
            self.subtract(
                whole.0,
                &mut values,
                &self.salient(&clusters.members[sense.cluster], word, options.salience),
            );
            senses.push(sense);
        }
        senses
    }

    /// Takes away the features that the word shares with each of its committees.
    fn by_features(&self, word: usize, clusters: &Clusters, least: f32) -> Vec<Sense> {
        let (features, mut values, mut senses) =
            (self.unit.row(word).0, self.unit.row(word).1.to_vec(), Vec::new());
        while senses.len() < MOST_SENSES && length(&values) > 0.0 {
            let (dots, left) = (clusters.postings.dots((features, &values)), length(&values) as f32);
            let Some(sense) = nearest(&dots, left) else { break };
            if !senses.is_empty() && sense.similarity < least {
                break;
            }
            let shared = clusters.centroids[sense.cluster].row().0;
            for (feature, value) in features.iter().zip(&mut values) {
                if shared.binary_search(feature).is_ok() {
                    *value = 0.0;
                }
            }
            senses.push(sense);
        }
        senses
    }
}
