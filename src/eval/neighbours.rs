//! Evaluates each word's nearest neighbours: are they the same kind of thing (thesis 5.3), and are they
//! about the same topic (chapter 7)?

use std::path::Path;

use hashbrown::{HashMap, HashSet};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use serde::Serialize;
use strum::IntoStaticStr;

use super::statistics::Spread;
use super::wordnet::{WordClass, WordNet, key};
use crate::io::source::for_each_line;
use crate::semantics::{Measure, Vectors};
use crate::{Error, Result, Setting, message};

const RANDOM_RUNS: u64 = 5;

/// Which words are evaluated, and by which neighbours.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Neighbourhood {
    /// How many of the most frequent words take part.
    pub words: usize,
    /// How their neighbours are found.
    pub measure: Measure,
    /// The seed of the baseline's random neighbours.
    pub seed: u64,
}

impl Default for Neighbourhood {
    fn default() -> Self {
        Self { words: 10_000, measure: Measure::default(), seed: 0 }
    }
}

/// What neighbours are scored by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum NeighbourMeasure {
    /// Their [Wu-Palmer similarity](WordNet::wu_palmer) to the word.
    WuPalmer,
    /// Their [Lin similarity](WordNet::lin) to the word.
    Lin,
    /// Their [coherence](Domains::coherence) with the word.
    Domains,
}

impl NeighbourMeasure {
    /// Its name, in kebab case.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A mean score of neighbours.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NeighbourScore {
    /// What they were scored by.
    pub measure: NeighbourMeasure,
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
    /// The words that were evaluated.
    pub words: usize,
    /// Their fraction of the frequent words. The resource lacks the others.
    pub coverage: f64,
}

/// Each word's neighbours.
struct Lists {
    nearest: Vec<Vec<usize>>,
    /// For each run of the baseline.
    random: Vec<Vec<Vec<usize>>>,
}

impl Lists {
    fn evaluate(
        &self,
        measure: NeighbourMeasure,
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
            score: mean(&self.nearest),
            baseline: Spread::of(self.random.iter().map(mean)),
        }
    }
}

impl Neighbourhood {
    /// The default numbers of neighbours for [`Neighbourhood::wordnet`].
    pub const WORDNET_TOP: [usize; 3] = [1, 3, 5];
    /// The default number of neighbours for [`Neighbourhood::domains`].
    pub const DOMAINS_TOP: usize = 10;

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
        match words {
            Ok(words) if words.len() > 1 => Ok((words, frequent.len())),
            _ => Err(too_few()),
        }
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
        Ok(Lists { nearest: nearest.collect(), random: (0..RANDOM_RUNS).map(random).collect() })
    }

    /// The mean Wu-Palmer and Lin similarity of each word to its k nearest, for each k in `top`, among the
    /// frequent words that WordNet has. A missing neighbour scores 0.
    pub fn wordnet(&self, vectors: &Vectors, wordnet: &WordNet, top: &[usize]) -> Result<NeighbourReport> {
        if top.contains(&0) {
            return Err(Error::out_of_range(Setting::Top, 0, "1 or more"));
        }
        let (words, frequent) = self.test_set(vectors, |word| !wordnet.senses(word).is_empty())?;
        let information = wordnet
            .information((0..vectors.len()).map(|word| (vectors.label(word), vectors.frequency(word))));
        let (lists, mut results) = (self.lists(&words, top.iter().copied().max().unwrap_or(1))?, Vec::new());
        type Similarity<'a> = &'a (dyn Fn(&str, &str) -> Option<f64> + Sync);
        let measures: [(_, Similarity); 2] = [
            (NeighbourMeasure::WuPalmer, &|a, b| wordnet.wu_palmer(a, b)),
            (NeighbourMeasure::Lin, &|a, b| wordnet.lin(a, b, &information)),
        ];
        for (name, similarity) in measures {
            let sum = |word, near: &[usize]| {
                near.iter()
                    .filter_map(|&other| similarity(&words.label(word), &words.label(other)))
                    .sum::<f64>()
            };
            for &k in top {
                results.push(
                    lists.evaluate(name, k, |word, near| {
                        Some(sum(word, near) / k.min(words.len() - 1) as f64)
                    }),
                );
            }
        }
        Ok(NeighbourReport { results, words: words.len(), coverage: words.len() as f64 / frequent as f64 })
    }

    /// The mean [coherence](Domains::coherence) of each frequent word with its `top` nearest.
    pub fn domains(&self, vectors: &Vectors, domains: &Domains, top: usize) -> Result<NeighbourReport> {
        if top == 0 {
            return Err(Error::out_of_range(Setting::Top, 0, "1 or more"));
        }
        let (words, frequent) = self.test_set(vectors, |_| true)?;
        let coherence = |word, near: &[usize]| {
            domains.coherence(&words.label(word), near.iter().map(|&other| words.label(other)))
        };
        let lists = self.lists(&words, top)?;
        let evaluated =
            lists.nearest.iter().enumerate().filter_map(|(word, near)| coherence(word, near)).count();
        let report = NeighbourReport {
            results: vec![lists.evaluate(NeighbourMeasure::Domains, top, coherence)],
            words: evaluated,
            coverage: evaluated as f64 / frequent as f64,
        };
        if evaluated > 0 { Ok(report) } else { Err(too_few()) }
    }
}

fn too_few() -> Error {
    Error::data("too few of the words are in the resource to evaluate any").with_hint(message![
        "check ",
        Setting::Mode,
        " and ",
        Setting::Pos,
        ", and the language"
    ])
}

/// The topics that each word can belong to.
#[derive(Clone, Debug, Default)]
pub struct Domains(HashMap<String, Vec<String>>);

impl Domains {
    /// Reads lines of `offset lemma#pos#sense domain…`, or plainly of `word domain…`.
    pub fn read(path: impl AsRef<Path>, pos: WordClass, encoding: Option<&str>) -> Result<Self> {
        let mut domains = Self::default();
        let wanted = match pos {
            WordClass::Noun => "n",
            WordClass::Verb => "v",
        };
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
            let Some(sense) = fields.get(at) else { return Ok(()) };
            let mut parts = sense.split('#');
            if let Some(word) = parts.next()
                && parts.next().is_none_or(|pos| pos.eq_ignore_ascii_case(wanted))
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

    /// The largest fraction of the neighbours that have one of the word's domains (thesis 7.1). Those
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
