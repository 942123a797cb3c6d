//! Words in clusters, each word in one.

use std::io::Write;
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::centroids::{Centroid, Ranked};
use super::kmeans::{bisect, kmeans};
use super::vectors::{Matrix, Vectors};
use crate::io::output::write_lines;
use crate::io::results::write_results;
use crate::io::rows::Sheet;
use crate::io::text::{cell, unguarded};
use crate::{Choice, Error, ReadOptions, Result, Setting};

/// How clusters are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ClusterMethod {
    /// Repeated bisection, then k-means on the whole.
    #[default]
    Bisection,
    /// Spherical k-means from random words.
    Kmeans,
}

impl Choice for ClusterMethod {}

/// Clusters words by their cosines.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Clusterer {
    /// How the clusters are found.
    pub method: ClusterMethod,
    /// The starts, of which the best is kept. By default there are 6 for each bisection, and 2 to 20 for
    /// k-means, by the size of the job.
    pub restarts: Option<usize>,
    /// The seed of the starts.
    pub seed: u64,
}

/// Clusters of labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Clustering {
    /// The tightest first. Each lists its labels with their cosines to its centroid, falling.
    pub clusters: Vec<Vec<(String, f32)>>,
}

impl Clusterer {
    /// Puts each word in one of so many clusters. By default there is one per 10 words, and at most 1000.
    pub fn run(&self, vectors: &Vectors, clusters: Option<usize>) -> Result<Clustering> {
        let count = clusters.unwrap_or((vectors.len() / 10).clamp(2, 1000).min(vectors.len()));
        let labelled = |(words, _): (Ranked, _)| {
            words.into_iter().map(|(word, cosine)| (vectors.label(word).into_owned(), cosine)).collect()
        };
        Ok(Clustering {
            clusters: self.find(&vectors.matrix.unit(), count)?.into_iter().map(labelled).collect(),
        })
    }

    pub(super) fn find(&self, unit: &Matrix, count: usize) -> Result<Vec<(Ranked, Centroid)>> {
        if !(1..=unit.len()).contains(&count) {
            let allowed = format!("from 1 to {}, the number of words", unit.len());
            return Err(Error::out_of_range(Setting::Clusters, count, allowed));
        }
        if self.restarts == Some(0) {
            return Err(Error::out_of_range(Setting::Restarts, 0, "1 or more"));
        }
        let partition = match self.method {
            ClusterMethod::Bisection => bisect(unit, count, self.restarts, self.seed)?,
            ClusterMethod::Kmeans => kmeans(unit, count, self.restarts, self.seed)?,
        };
        let mut members = vec![Vec::new(); count];
        for (word, &cluster) in partition.cluster_of.iter().enumerate() {
            members[cluster].push(word);
        }
        let ranked = |words: &Vec<usize>| {
            let centroid = Centroid::of(unit, words);
            (centroid.rank(unit, words), centroid)
        };
        let mut clusters: Vec<_> = members.par_iter().map(ranked).collect();
        // The mean cosine between two different members.
        let tightness = |(words, centroid): &(Vec<_>, Centroid)| match words.len() as f32 {
            1.0 => f32::NEG_INFINITY,
            size => (centroid.length.powi(2) - size) / (size * (size - 1.0)),
        };
        clusters.sort_by(|a, b| tightness(b).total_cmp(&tightness(a)));
        Ok(clusters)
    }
}

impl Clustering {
    /// Writes a TSV or CSV table of `word`, `cluster` and `similarity`. `-` is standard output.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write_results(path.as_ref(), |file, sep| {
            writeln!(file, "word{sep}cluster{sep}similarity")?;
            write_lines(file, self.clusters.len(), |at, lines| {
                for (word, cosine) in &self.clusters[at] {
                    writeln!(lines, "{}{sep}{}{sep}{cosine:.4}", cell(word, sep), at + 1)?;
                }
                Ok(())
            })
        })
    }

    /// Reads a table of words and their classes. Gives a clustering for each column of classes, with
    /// that column's name. A word that is listed twice keeps its first class.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Vec<(String, Self)>> {
        const WORDS: &[&str] = &["word", "noun", "verb", "lemma", "label", "item"];
        let is_class = |name: &str| {
            ["class", "categor", "cluster", "group"]
                .iter()
                .any(|start| name.to_lowercase().starts_with(start))
        };
        let is_header = |cells: &[&str]| {
            Some(cells.iter().any(|cell| is_class(cell) || WORDS.contains(&&*cell.to_lowercase())))
        };
        let mut sheet = Sheet::read(path.as_ref(), options, is_header)?;
        let columns = || 0..sheet.names.len();
        let is_candidate = |&column: &usize| !is_class(&sheet.names[column]) && !sheet.is_numeric(column);
        let distinct = |&column: &usize| sheet.cells(column).collect::<std::collections::HashSet<_>>().len();
        let words = sheet
            .column_named(WORDS)
            .or_else(|| columns().rev().filter(is_candidate).max_by_key(distinct))
            .unwrap_or(0);
        let mut classes: Vec<usize> = columns().filter(|&column| is_class(&sheet.names[column])).collect();
        if classes.is_empty() {
            classes.extend(
                columns().filter(|&column| column != words).min_by_key(|&column| sheet.is_numeric(column)),
            );
        }
        sheet.keep_filled(&[words]);
        let listed = sheet.rows.len();
        sheet.keep_filled(&classes);
        if 2 * sheet.rows.len() <= listed {
            let cause = format!("only {} of the {listed} words have a class beside them", sheet.rows.len());
            return Err(Error::data(cause)
                .in_file(&sheet.path)
                .with_hint("give each word a row with its class"));
        }
        let clustering = |&class: &usize| {
            let mut place_of = hashbrown::HashMap::new();
            let mut seen = hashbrown::HashSet::new();
            let mut clusters = Vec::new();
            for (word, class) in sheet.cells(words).zip(sheet.cells(class)) {
                if !seen.insert(word) {
                    continue;
                }
                let place = *place_of.entry(class.to_lowercase()).or_insert(clusters.len());
                if place == clusters.len() {
                    clusters.push(Vec::new());
                }
                clusters[place].push((unguarded(word).to_owned(), 1.0));
            }
            let name = if sheet.names[class].is_empty() { "class" } else { &sheet.names[class] };
            (name.to_owned(), Self { clusters })
        };
        Ok(classes.iter().map(clustering).collect())
    }
}
