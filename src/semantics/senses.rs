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
use super::postings::Postings;
use super::vectors::{Cells, Vectors, dot, length};
use crate::io::output::write_lines;
use crate::io::results::write_results;
use crate::io::text::cell;
use crate::{Choice, Error, Kind, Model, Result, Tensor, Weighting};

const MOST_SENSES: usize = 8;

/// One of the four systems of thesis 9.5.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumMessage, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum SenseMethod {
    /// k-means, then subtraction of each cluster's dimensions
    #[default]
    KmeansNmf,
    /// Committees, then subtraction of each one's dimensions
    CbcNmf,
    /// k-means alone, which gives each word one sense
    Kmeans,
    /// Clustering by Committee, which subtracts each committee's features
    Cbc,
}

impl Choice for SenseMethod {}

/// How senses are found.
#[derive(Clone, Debug, clap::Args)]
#[non_exhaustive]
pub struct SenseOptions {
    /// The number of k-means clusters [default: 12 per 100 nouns]
    #[arg(long, short = 'k', value_name = "N")]
    pub clusters: Option<usize>,
    /// A dimension is subtracted if it explains more than this share of a cluster
    #[arg(long, default_value_t = Self::default().salience, value_name = "SHARE")]
    pub salience: f32,
    /// Chooses the starts
    #[arg(long, default_value_t, value_name = "N")]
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
    /// The most central other nouns of a word's sense, which say what it is.
    pub fn members(&self, word: usize, sense: Sense) -> impl Iterator<Item = usize> {
        self.clusters[sense.cluster].iter().copied().filter(move |&member| member != word)
    }

    /// Writes a TSV or CSV table with a row for each sense. `-` is standard output.
    pub fn write(&self, nouns: &Vectors, path: impl AsRef<Path>) -> Result<()> {
        write_results(path.as_ref(), |file, sep| {
            writeln!(file, "word{sep}sense{sep}cluster{sep}similarity{sep}members")?;
            write_lines(file, self.senses.len(), |word, lines| {
                self.senses[word].iter().zip(1..).try_for_each(|(&sense, number)| {
                    let members = self
                        .members(word, sense)
                        .take(10)
                        .map(|member| nouns.label(member))
                        .collect::<Vec<_>>()
                        .join(" ");
                    let (label, cluster) = (nouns.label(word), sense.cluster + 1);
                    writeln!(
                        lines,
                        "{}{sep}{number}{sep}{cluster}{sep}{:.4}{sep}{}",
                        cell(&label, sep),
                        sense.similarity,
                        cell(&members, sep)
                    )
                })
            })
        })
    }
}

/// Nouns by their dependencies, with the latent dimensions of both.
#[derive(Debug)]
pub struct SenseSpace {
    nouns: Vectors,
    unit: Cells,
    /// Nouns × dimensions: the occurrences that each dimension explains.
    noun_loads: Array2<f32>,
    /// Dependencies × dimensions: the share of each that a dimension explains.
    feature_loads: Array2<f32>,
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
        centroids.iter().for_each(|centroid| postings.push(centroid.row()));
        Self { members, centroids, postings }
    }
}

fn nearest(cosines: impl IntoIterator<Item = (usize, f32)>) -> Option<Sense> {
    let best = cosines.into_iter().reduce(|best, other| if other.1 > best.1 { other } else { best });
    best.filter(|best| best.1 > 0.0).map(|(cluster, similarity)| Sense { cluster, similarity })
}

impl SenseSpace {
    /// From counts of nouns × dependencies, and a non-negative model whose first two modes are those,
    /// such as [`Fit::interleave`](crate::Fit::interleave) makes.
    pub fn new(counts: &Tensor, model: &Model) -> Result<Self> {
        if counts.order() != 2 || model.kind() != Kind::Ntf {
            return Err(Error::data(
                "senses need a matrix of nouns by dependencies, and a non-negative model",
            ));
        }
        let nouns = Vectors::of_tensor(counts, 0, Weighting::Pmi)?;
        let loads = |mode: usize, rows: &mut dyn ExactSizeIterator<Item = usize>| {
            let (vectors, mut loads) = (model.vectors(mode), Array2::zeros((rows.len(), model.rank())));
            let found = rows.map(|row| model.modes()[mode].find(&counts.modes()[mode].label(row)));
            loads
                .rows_mut()
                .into_iter()
                .zip(found)
                .for_each(|(mut loads, row)| row.iter().for_each(|&row| loads.assign(&vectors.row(row))));
            match loads.sum() > 0.0 {
                true => Ok(loads),
                false => Err(Error::data(format!(
                    "the model knows no {} of the matrix",
                    counts.modes()[mode].name()
                ))),
            }
        };
        let (noun_loads, features) = (
            loads(0, &mut (0..nouns.len()).map(|word| nouns.row(word)))?,
            loads(1, &mut (0..counts.shape()[1]))?,
        );
        let feature_loads = &features
            / &features.sum_axis(Axis(1)).mapv(|sum| sum.max(f32::MIN_POSITIVE)).insert_axis(Axis(1));
        Ok(Self { unit: nouns.cells.unit(), nouns, noun_loads, feature_loads })
    }

    /// The nouns, weighted by PMI.
    pub fn nouns(&self) -> &Vectors {
        &self.nouns
    }

    /// A noun's nearest others once these dimensions are switched off (thesis equation 9.2).
    ///
    /// # Panics
    /// If there is no such noun or dimension.
    pub fn neighbours_without(
        &self,
        word: usize,
        dimensions: &[usize],
        count: usize,
    ) -> Vec<super::Neighbour> {
        let (features, mut values) = (self.unit.row(word).0, self.unit.row(word).1.to_vec());
        self.subtract(features, &mut values, dimensions);
        let left = (length(&values) as f32).max(f32::MIN_POSITIVE);
        let near = |other| super::Neighbour {
            word: other,
            score: dot((features, &values), self.unit.row(other)) / left,
        };
        let mut all: Vec<_> = (0..self.unit.len()).filter(|&other| other != word).map(near).collect();
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all.truncate(count);
        all
    }

    fn subtract(&self, features: &[u32], values: &mut [f32], dimensions: &[usize]) {
        for (&feature, value) in features.iter().zip(values) {
            let explained: f32 =
                dimensions.iter().map(|&dimension| self.feature_loads[[feature as usize, dimension]]).sum();
            *value *= (1.0 - explained).max(0.0);
        }
    }

    /// The dimensions that explain much of a cluster, leaving out the word itself. Summing the
    /// members' loads is one step of folding their counts into the model.
    fn salient(&self, members: &[usize], word: usize, least: f32) -> Vec<usize> {
        let others = members.iter().filter(|&&member| member != word || members.len() == 1);
        let loads = others.fold(Array1::zeros(self.noun_loads.ncols()), |sum: Array1<f32>, &member| {
            sum + self.noun_loads.row(member)
        });
        let least = least * loads.sum();
        (0..loads.len()).filter(|&dimension| loads[dimension] > least).collect()
    }

    /// The inventory of each method. Those that start from the same clusters find them once.
    pub fn inventories(&self, methods: &[SenseMethod], options: &SenseOptions) -> Result<Vec<Inventory>> {
        use SenseMethod::*;
        let (words, is_asked) =
            (self.unit.len(), |any: [SenseMethod; 2]| methods.iter().any(|method| any.contains(method)));
        let mut inventories = Vec::new();
        let mut add = |method, clusters: &Clusters, senses: &(dyn Fn(usize) -> Vec<Sense> + Sync)| {
            let senses = methods.contains(&method).then(|| (0..words).into_par_iter().map(senses).collect());
            inventories.extend(
                senses.map(|senses| (method, Inventory { clusters: clusters.members.clone(), senses })),
            );
        };
        if is_asked([Kmeans, KmeansNmf]) {
            let clusterer = Clusterer { method: ClusterMethod::Kmeans, restarts: None, seed: options.seed };
            let found = clusterer.find(&self.unit, options.clusters.unwrap_or((words * 12).div_ceil(100)))?;
            let (clusters, mut own) = (Clusters::new(self.unit.width, found.into_iter()), vec![0; words]);
            clusters
                .members
                .iter()
                .enumerate()
                .for_each(|(cluster, members)| members.iter().for_each(|&word| own[word] = cluster));
            add(Kmeans, &clusters, &|word| self.by_dimensions(word, &clusters, Some(own[word]), 1, options));
            add(KmeansNmf, &clusters, &|word| {
                self.by_dimensions(word, &clusters, Some(own[word]), MOST_SENSES, options)
            });
        }
        if is_asked([Cbc, CbcNmf]) {
            let (found, thresholds) = committees(&self.unit)?;
            let ranked =
                found.into_iter().map(|(words, centroid)| (centroid.rank(&self.unit, &words), centroid));
            let clusters = Clusters::new(self.unit.width, ranked);
            add(Cbc, &clusters, &|word| self.by_features(word, &clusters, thresholds.sense));
            add(CbcNmf, &clusters, &|word| self.by_dimensions(word, &clusters, None, MOST_SENSES, options));
        }
        Ok(methods
            .iter()
            .filter_map(|method| Some(inventories.iter().find(|found| found.0 == *method)?.1.clone()))
            .collect())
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
            let first = own
                .filter(|_| senses.is_empty())
                .map(|own| Sense { cluster: own, similarity: dots[own] / left });
            let next = first.or_else(|| nearest(dots.iter().map(|dot| dot / left).enumerate()));
            let Some(sense) = next.filter(|next| senses.iter().all(|sense| sense.cluster != next.cluster))
            else {
                break;
            };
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
            let next = nearest(dots.iter().map(|dot| dot / left).enumerate());
            let Some(sense) = next.filter(|next| senses.is_empty() || next.similarity >= least) else {
                break;
            };
            let shared = clusters.centroids[sense.cluster].row().0;
            features
                .iter()
                .zip(&mut values)
                .filter(|(feature, _)| shared.binary_search(feature).is_ok())
                .for_each(|(_, value)| *value = 0.0);
            senses.push(sense);
        }
        senses
    }
}
