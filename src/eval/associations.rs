//! Free associations (Giesbrecht, section 4): can cosines tell a stimulus's usual response from a
//! rare one, and from a word that nobody gave?

use std::path::Path;

use hashbrown::{HashMap, HashSet};
use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use serde::Serialize;

use crate::io::source::{Source, Text, for_each_line};
use crate::semantics::{Measure, Vectors};
use crate::{Error, Hint, ReadOptions, Result, Setting, Tensor, message};

/// How strongly two words are associated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strength {
    /// More than half of the people gave the response.
    First,
    /// One person did.
    Hapax,
    /// Nobody did, in either direction.
    Random,
}

/// How pairs that are sorted by their scores are cut into the three classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ThresholdRule {
    /// A third each.
    Equal,
    /// A quarter, a third, and the rest.
    Growing,
}

/// Accuracies in percent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Discrimination {
    /// The rule.
    pub rule: ThresholdRule,
    /// Among the pairs that it called first, hapax and random.
    pub by_class: [f64; 3],
    /// Among all pairs. Chance is a third.
    pub total: f64,
    /// Of telling first from the other two.
    pub first_or_not: f64,
    /// The least scores that it called first and hapax.
    pub thresholds: [f64; 2],
}

impl ThresholdRule {
    /// Classifies pairs by their scores. Of equal ones, the earlier count as higher.
    pub fn evaluate(self, pairs: &[(Strength, f64)]) -> Discrimination {
        let (mut pairs, len) = (pairs.to_vec(), pairs.len());
        pairs.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (first, rest) = pairs.split_at(match self {
            Self::Equal => len / 3,
            Self::Growing => len / 4,
        });
        let (hapax, random) = rest.split_at(len / 3);
        let count = |pairs: &[(Strength, f64)], class| pairs.iter().filter(|pair| pair.0 == class).count();
        let classes = [(first, Strength::First), (hapax, Strength::Hapax), (random, Strength::Random)];
        let percent = |part: usize, whole: usize| 100.0 * part as f64 / whole.max(1) as f64;
        Discrimination {
            rule: self,
            by_class: classes.map(|(pairs, class)| percent(count(pairs, class), pairs.len())),
            total: percent(classes.iter().map(|&(pairs, class)| count(pairs, class)).sum(), len),
            first_or_not: percent(
                count(first, Strength::First) + rest.len() - count(rest, Strength::First),
                len,
            ),
            thresholds: [first, hapax].map(|pairs| pairs.last().map_or(f64::NAN, |last| last.1)),
        }
    }
}

/// The outcome of [`Norms::evaluate`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AssociationReport {
    /// By each rule.
    pub results: [Discrimination; 2],
    /// The same with the product of the words' frequencies as the score.
    pub baseline: [Discrimination; 2],
    /// The pairs, a third of each class.
    pub pairs: usize,
    /// The fraction of the first associates whose words are frequent enough.
    pub coverage: f64,
}

/// Which pairs [`Norms::evaluate`] takes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AssociationOptions {
    /// How often both words of a pair must have occurred.
    pub min_word_count: f64,
    /// The seed that chooses the hapax and the random pairs.
    pub seed: u64,
}

impl Default for AssociationOptions {
    fn default() -> Self {
        Self { min_word_count: 50.0, seed: 0 }
    }
}

/// How many people gave each response to each stimulus.
#[derive(Clone, Debug)]
pub struct Norms(Tensor);

impl Norms {
    /// Reads a Pajek network, as the Edinburgh Associative Thesaurus is, or a table of stimulus,
    /// response and count.
    pub fn read(path: impl AsRef<Path>, encoding: Option<&str>) -> Result<Self> {
        let path = path.as_ref();
        let is_pajek = Source::open(path).and_then(|source| {
            Ok(Text::new(source, encoding)?.sample().to_lowercase().contains("*vertices"))
        });
        if !is_pajek.map_err(|error| error.in_file(path))? {
            let table =
                ReadOptions { encoding: encoding.map(Into::into), ..ReadOptions::default() }.read(&[path])?;
            return Self::of_table(&table).map_err(|error| error.in_file(path));
        }
        let (mut section, mut words, mut arcs) = (String::new(), HashMap::new(), Vec::new());
        for_each_line(path, encoding, |line| {
            let fields: Vec<&str> = line.split_whitespace().collect();
            let word = |id: &str| {
                words.get(id).cloned().ok_or_else(|| Error::data(format!("there is no vertex {id}")))
            };
            match (&*section, &fields[..]) {
                (_, [first, ..]) if first.starts_with('%') => {}
                (_, [first, ..]) if first.starts_with('*') => section = first.to_lowercase(),
                ("*vertices", &[id, label, ..]) => {
                    words.insert(id.to_owned(), line.split('"').nth(1).unwrap_or(label).to_lowercase());
                }
                ("*arcs", &[from, to, ref rest @ ..]) => {
                    let count = rest
                        .first()
                        .map_or(Ok(1.0), |count| count.parse())
                        .map_err(|_| Error::data("the arc's count is not a number"))?;
                    arcs.push(([word(from)?, word(to)?], count));
                }
                _ => {}
            }
            Ok(())
        })?;
        Tensor::from_labels(&["stimulus", "response"], arcs).map(Self).map_err(|error| error.in_file(path))
    }

    /// The columns go by their names, or else by their order. Letter case does not tell words apart.
    fn of_table(table: &Tensor) -> Result<Self> {
        let named = |names: [&str; 2]| names.into_iter().find_map(|name| table.find_mode(name).ok());
        let modes = match (named(["stimulus", "cue"]), named(["response", "target"])) {
            (Some(stimulus), Some(response)) => [stimulus, response],
            _ if table.order() == 2 => [0, 1],
            _ => {
                return Err(Error::data(
                    "of several columns of words, two must be named stimulus and response",
                ));
            }
        };
        let word = |mode: usize, entry: usize| {
            table.modes()[mode].label(table.indices(mode)[entry] as usize).to_lowercase()
        };
        let rows = table
            .values()
            .iter()
            .enumerate()
            .map(|(entry, &count)| (modes.map(|mode| word(mode, entry)), count));
        Tensor::from_labels(&["stimulus", "response"], rows).map(Self)
    }

    /// Takes every first associate whose words are frequent enough, and as many pairs of
    /// each other class at random.
    pub fn evaluate(&self, vectors: &Vectors, options: &AssociationOptions) -> Result<AssociationReport> {
        let (norms, mut random) = (&self.0, Pcg64Mcg::seed_from_u64(options.seed));
        let words = [0, 1].map(|mode| {
            let find = |row| {
                vectors
                    .find_in_any_case(&norms.modes()[mode].label(row))
                    .filter(|&word| vectors.frequency(word) >= options.min_word_count)
            };
            (0..norms.shape()[mode]).map(find).collect::<Vec<_>>()
        });
        let pair = |entry: usize| {
            let stimulus = words[0][norms.indices(0)[entry] as usize]?;
            let response = words[1][norms.indices(1)[entry] as usize]?;
            (stimulus != response).then_some([stimulus, response])
        };
        let is_first = |&entry: &usize| {
            norms.values()[entry]
                > (norms.summary().marginals[0].totals[norms.indices(0)[entry] as usize] / 2.0).max(1.0)
        };
        let entries = || 0..norms.nonzeros();
        let first: Vec<[usize; 2]> = entries().filter(is_first).filter_map(pair).collect();
        let hapax: Vec<[usize; 2]> =
            entries().filter(|&entry| norms.values()[entry] == 1.0).filter_map(pair).collect();
        let mut taken: HashSet<[usize; 2]> =
            entries().filter_map(pair).flat_map(|[a, b]| [[a, b], [b, a]]).collect();
        let [stimuli, responses] =
            words.each_ref().map(|words| words.iter().flatten().copied().collect::<Vec<_>>());
        let draws = (0..100 * first.len())
            .filter_map(|_| Some([*stimuli.choose(&mut random)?, *responses.choose(&mut random)?]));
        let unrelated: Vec<[usize; 2]> =
            draws.filter(|pair| pair[0] != pair[1] && taken.insert(*pair)).take(first.len()).collect();
        let each = first.len().min(hapax.len()).min(unrelated.len());
        if each < 2 {
            return Err(Error::data("too few pairs of one class have vectors for both words")
                .with_hint(Hint::Lower(Setting::MinWordCount))
                .with_hint(message!["check ", Setting::Mode]));
        }
        let mut pairs: Vec<(Strength, [usize; 2])> = Vec::new();
        for (class, all) in
            [(Strength::First, &first), (Strength::Hapax, &hapax), (Strength::Random, &unrelated)]
        {
            pairs.extend(all.choose_multiple(&mut random, each).map(|&pair| (class, pair)));
        }
        // Equal scores must not be told apart by their order.
        pairs.shuffle(&mut random);
        let evaluate = |score: &(dyn Fn(usize, usize) -> Result<f64> + Sync)| -> Result<[Discrimination; 2]> {
            let scored = pairs
                .par_iter()
                .map(|&(class, [a, b])| Ok((class, score(a, b)?)))
                .collect::<Result<Vec<_>>>()?;
            Ok([ThresholdRule::Equal, ThresholdRule::Growing].map(|rule| rule.evaluate(&scored)))
        };
        Ok(AssociationReport {
            results: evaluate(&|a, b| vectors.similarity(a, b, Measure::Cosine).map(f64::from))?,
            baseline: evaluate(&|a, b| Ok(vectors.frequency(a) * vectors.frequency(b)))?,
            pairs: pairs.len(),
            coverage: first.len() as f64 / entries().filter(is_first).count() as f64,
        })
    }
}
