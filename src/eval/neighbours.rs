//! Judges each word's nearest neighbours: are they the same kind of thing (thesis 5.3), and are they
//! about the same topic (chapter 7)?

use std::path::Path;

use hashbrown::{HashMap, HashSet};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use serde::Serialize;

use super::statistics::Spread;
use super::wordnet::{WordClass, WordNet, key};
use crate::io::source::for_each_line;
use crate::semantics::{Measure, Vectors};
use crate::{Choice, Error, Result};

const RANDOM_RUNS: u64 = 5;

/// Which words are judged, and by which neighbours.
#[derive(Clone, Debug, clap::Args)]
#[non_exhaustive]
pub struct Neighbourhood {
    /// Take this many of the most frequent words
    #[arg(long, default_value_t = Self::default().words, value_name = "N")]
    pub words: usize,
    /// How neighbours are found
    #[arg(long, default_value = Measure::default().name(), ignore_case = true, value_parser = crate::cli::choice::<Measure>())]
    pub measure: Measure,
    /// Chooses the baseline's random neighbours
    #[arg(long, default_value_t, value_name = "N")]
    pub seed: u64,
}

impl Default for Neighbourhood {
    fn default() -> Self {
        Self { words: 10_000, measure: Measure::Cosine, seed: 0 }
    }
}

/// A mean score of neighbours.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NeighbourScore {
    /// `wu-palmer`, `lin` or `domains`.
    pub measure: &'static str,
    /// The neighbours of each word.
    pub k: usize,
    /// Of the nearest ones.
    pub score: f64,
    /// Of random ones, over five runs.
    pub baseline: Spread,
}

/// The outcome of [`Neighbourhood::wordnet`] or [`Neighbourhood::domains`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NeighbourReport {
    /// By measure, then by k.
    pub results: Vec<NeighbourScore>,
    /// The words that were judged.
    pub words: usize,
    /// Their share of the frequent words. The resource lacks the others.
    pub coverage: f64,
}

/// Each word's nearest others, and then random ones for each run of the baseline.
struct Lists(Vec<Vec<Vec<usize>>>);

impl Lists {
    fn judge(
        &self,
        measure: &'static str,
        k: usize,
        score: impl Fn(usize, &[usize]) -> Option<f64> + Sync,
    ) -> NeighbourScore {
        let mean = |lists: &Vec<Vec<usize>>| {
            let scores: Vec<f64> = lists
                .par_iter()
                .enumerate()
                .filter_map(|(word, near)| score(word, &near[..k.min(near.len())]))
                .collect();
            scores.iter().sum::<f64>() / scores.len().max(1) as f64
        };
        NeighbourScore {
            measure,
            k,
            score: mean(&self.0[0]),
            baseline: Spread::of(self.0[1..].iter().map(mean)),
        }
    }
}

impl Neighbourhood {
    /// The frequent words that pass a test, and how many were tested. Of spellings that differ only
    /// in case, which would be each other's synonyms, the most frequent stands for all.
    fn test_set(&self, vectors: &Vectors, is_wanted: impl Fn(&str) -> bool) -> Result<(Vectors, usize)> {
        let mut by_frequency: Vec<usize> = (0..vectors.len()).collect();
        by_frequency.sort_by(|&a, &b| vectors.frequency(b).total_cmp(&vectors.frequency(a)));
        let mut seen = HashSet::new();
        let frequent: HashSet<usize> = by_frequency
            .into_iter()
            .filter(|&word| seen.insert(key(&vectors.label(word))))
            .take(self.words)
            .collect();
        let words = vectors
            .most_frequent(usize::MAX, |word| frequent.contains(&word) && is_wanted(&vectors.label(word)));
        Ok((words.ok().filter(|words| words.len() > 1).ok_or_else(too_few)?, frequent.len()))
    }

    fn lists(&self, words: &Vectors, k: usize) -> Result<Lists> {
        let k = k.min(words.len() - 1);
        let nearest = words
            .all_neighbours(k, self.measure)?
            .into_iter()
            .map(|near| near.iter().map(|near| near.word).collect());
        let random = |run: u64| {
            let mut random = Pcg64Mcg::seed_from_u64(self.seed.wrapping_add(run));
            (0..words.len())
                .map(|word| {
                    (0..k).map(|_| (word + random.random_range(1..words.len())) % words.len()).collect()
                })
                .collect()
        };
        Ok(Lists([nearest.collect()].into_iter().chain((0..RANDOM_RUNS).map(random)).collect()))
    }

    /// The mean Wu-Palmer and Lin similarity of each word to its k nearest, among the frequent words
    /// that WordNet has. A missing neighbour scores 0.
    pub fn wordnet(&self, vectors: &Vectors, wordnet: &WordNet, ks: &[usize]) -> Result<NeighbourReport> {
        if ks.contains(&0) {
            return Err(Error::options("--top must be 1 or more"));
        }
        let (words, frequent) = self.test_set(vectors, |word| !wordnet.senses(word).is_empty())?;
        let information = wordnet
            .information((0..vectors.len()).map(|word| (vectors.label(word), vectors.frequency(word))));
        let (lists, mut results) = (self.lists(&words, ks.iter().copied().max().unwrap_or(1))?, Vec::new());
        type Similarity<'a> = &'a (dyn Fn(&str, &str) -> Option<f64> + Sync);
        let measures: [(_, Similarity); 2] = [
            ("wu-palmer", &|a, b| wordnet.wu_palmer(a, b)),
            ("lin", &|a, b| wordnet.lin(a, b, &information)),
        ];
        for ((name, similarity), &k) in
            measures.into_iter().flat_map(|measure| ks.iter().map(move |k| (measure, k)))
        {
            let sum = |word, near: &[usize]| {
                near.iter()
                    .filter_map(|&other| similarity(&words.label(word), &words.label(other)))
                    .sum::<f64>()
            };
            results.push(
                lists.judge(name, k, |word, near| Some(sum(word, near) / k.min(words.len() - 1) as f64)),
            );
        }
        Ok(NeighbourReport { results, words: words.len(), coverage: words.len() as f64 / frequent as f64 })
    }

    /// The mean [coherence](Domains::coherence) of each frequent word with its k nearest.
    pub fn domains(&self, vectors: &Vectors, domains: &Domains, k: usize) -> Result<NeighbourReport> {
        let (words, frequent) = self.test_set(vectors, |_| true)?;
        let coherence = |word, near: &[usize]| {
            domains.coherence(&words.label(word), near.iter().map(|&other| words.label(other)))
        };
        let lists = self.lists(&words, k)?;
        let judged = lists.0[0].iter().enumerate().filter_map(|(word, near)| coherence(word, near)).count();
        let report = NeighbourReport {
            results: vec![lists.judge("domains", k, coherence)],
            words: judged,
            coverage: judged as f64 / frequent as f64,
        };
        if judged > 0 { Ok(report) } else { Err(too_few()) }
    }
}

fn too_few() -> Error {
    Error::data("too few of the words are in the resource to judge any")
        .with_hint("check --mode and --pos, and the language")
}

/// The topics that each word can belong to.
#[derive(Clone, Debug, Default)]
pub struct Domains(HashMap<String, Vec<String>>);

impl Domains {
    /// Reads lines of `offset lemma#pos#sense domain…`, or plainly of `word domain…`.
    pub fn read(path: impl AsRef<Path>, class: WordClass, encoding: Option<&str>) -> Result<Self> {
        let (mut domains, wanted) = (Self::default(), if class == WordClass::Noun { "n" } else { "v" });
        for_each_line(path.as_ref(), encoding, |line| {
            // Between other separators, a word or a domain may hold a space.
            let marks = ['\t', ',', ';', '|'];
            let is_spaced = line.contains('#') || !line.contains(marks);
            let separators = |c: char| marks.contains(&c) || is_spaced && c == ' ';
            let fields: Vec<&str> = line
                .split(separators)
                .map(|field| field.trim().trim_matches('"'))
                .filter(|field| !field.is_empty())
                .collect();
            let at = fields.iter().position(|field| field.matches('#').count() == 2).unwrap_or(0);
            let mut sense = fields.get(at).into_iter().flat_map(|sense| sense.split('#'));
            if let Some(word) =
                sense.next().filter(|_| sense.next().is_none_or(|class| class.eq_ignore_ascii_case(wanted)))
            {
                let own = domains.0.entry(key(word)).or_default();
                own.extend(
                    fields[at + 1..].iter().map(|domain| key(domain)).filter(|domain| domain != "factotum"),
                );
            }
            Ok(())
        })?;
        domains.0.retain(|_, own| !own.is_empty());
        Ok(domains)
    }

    /// The largest share of the neighbours that have one of the word's domains (thesis 7.1). Those
    /// without any do not count. `None` if the word or all its neighbours have none.
    pub fn coherence<S: AsRef<str>>(
        &self,
        word: &str,
        neighbours: impl IntoIterator<Item = S>,
    ) -> Option<f64> {
        let others: Vec<&Vec<String>> =
            neighbours.into_iter().filter_map(|other| self.0.get(&key(other.as_ref()))).collect();
        let most = self
            .0
            .get(&key(word))?
            .iter()
            .map(|domain| others.iter().filter(|own| own.contains(domain)).count())
            .max()?;
        (!others.is_empty()).then(|| most as f64 / others.len() as f64)
    }
}
