//! Fixed expressions (thesis chapter 8): a verb and a noun that prefer each other, although the
//! verb has no use for the nouns most like it.

use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use hashbrown::HashMap;
use serde::Serialize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::clustering::{Clusterer, Clustering};
use super::vectors::Vectors;
use crate::io::output::write_lines;
use crate::io::results::write_results;
use crate::io::text::{Shortest, cell};
use crate::{Choice, Context, Error, Note, Operation, Result, Setting, Tensor, Weighting, message};

/// Without given clusters, only so many of the most frequent nouns are clustered, which bounds the time.
const MOST_CLUSTERED_NOUNS: usize = 10_000;

/// A verb, perhaps with a preposition, and a noun.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Expression {
    /// The label in the first mode.
    pub verb: String,
    /// The label in the second.
    pub noun: String,
    /// How often they occur together.
    pub count: f64,
    /// A(v→n): the noun's part in the divergence of the verb's nouns from all nouns.
    pub verb_preference: f64,
    /// R(v→n): that as a fraction of the verb's preference for the noun's whole cluster.
    pub verb_ratio: f64,
    /// A(n→v): the verb's part in the divergence of the noun's verbs from all verbs.
    pub noun_preference: f64,
    /// R(n→v): that as a fraction of the whole cluster's preference for the verb.
    pub noun_ratio: f64,
    /// Their pointwise mutual information.
    pub pmi: f64,
    /// How many deviations their PMI lies above the verb's mean with the cluster.
    pub fixedness: f64,
}

/// What to rank expressions by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumMessage, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ExpressionScore {
    /// The product of both ratios, the roots of both preferences, and ln(1 + count).
    #[default]
    Combined,
    /// A(v→n).
    VerbPreference,
    /// R(v→n).
    VerbRatio,
    /// A(n→v).
    NounPreference,
    /// R(n→v).
    NounRatio,
    /// Baseline: pointwise mutual information.
    Pmi,
    /// Baseline: lexical fixedness.
    Fixedness,
    /// Baseline: the count.
    Frequency,
}

impl Choice for ExpressionScore {}

/// The least A(v→n), R(v→n), A(n→v) and R(n→v) of an expression. A 0 sets no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Thresholds(pub [f64; 4]);

impl FromStr for Thresholds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers: Option<Vec<f64>> = text.split(',').map(|number| number.trim().parse().ok()).collect();
        let numbers =
            numbers.filter(|numbers| numbers.len() <= 4).ok_or("give up to four numbers, as in 0.1,0.8")?;
        Ok(Self(std::array::from_fn(|at| numbers.get(at).copied().unwrap_or(0.0))))
    }
}

/// Which expressions to keep, and in what order.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// What they are ranked by.
    pub by: ExpressionScore,
    /// What their measures must reach.
    pub thresholds: Thresholds,
    /// A noun or a verb that they must have. A verb also matches with any particle or preposition.
    pub word: Option<String>,
}

/// The outcome of [`expressions`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Expressions {
    /// In the matrix's order, until [`Expressions::select`] ranks them.
    pub candidates: Vec<Expression>,
    /// What was left out.
    pub notes: Vec<Note>,
}

impl Expressions {
    /// The default of the least count of a candidate.
    pub const MIN_FREQUENCY: f64 = 3.0;

    /// Keeps some of the candidates, and ranks them.
    #[must_use]
    pub fn select(mut self, selection: &Selection) -> Self {
        self.candidates.retain(|candidate| candidate.passes(selection.thresholds));
        if let Some(word) = &selection.word {
            self.candidates.retain(|candidate| candidate.has_word(word));
        }
        if self.candidates.is_empty() {
            self.notes.push(Note::NoCandidateLeft);
        }
        Expression::rank(&mut self.candidates, selection.by);
        self
    }
}

impl Expression {
    /// One of its scores.
    pub fn score(&self, by: ExpressionScore) -> f64 {
        match by {
            ExpressionScore::Combined => {
                let preferences = self.verb_preference.max(0.0) * self.noun_preference.max(0.0);
                self.verb_ratio * self.noun_ratio * preferences.sqrt() * self.count.ln_1p()
            }
            ExpressionScore::VerbPreference => self.verb_preference,
            ExpressionScore::VerbRatio => self.verb_ratio,
            ExpressionScore::NounPreference => self.noun_preference,
            ExpressionScore::NounRatio => self.noun_ratio,
            ExpressionScore::Pmi => self.pmi,
            ExpressionScore::Fixedness => self.fixedness,
            ExpressionScore::Frequency => self.count,
        }
    }

    /// A(v→n), R(v→n), A(n→v), R(n→v), PMI and fixedness.
    pub fn measures(&self) -> [f64; 6] {
        [
            self.verb_preference,
            self.verb_ratio,
            self.noun_preference,
            self.noun_ratio,
            self.pmi,
            self.fixedness,
        ]
    }

    /// Whether it reaches all four thresholds.
    pub fn passes(&self, thresholds: Thresholds) -> bool {
        self.measures().iter().zip(thresholds.0).all(|(&measure, least)| least == 0.0 || measure >= least)
    }

    fn has_word(&self, word: &str) -> bool {
        self.noun == word || self.verb == word || self.verb.split(['+', '_']).next() == Some(word)
    }

    /// Sorts expressions by a score, falling, and equal ones by their counts.
    pub fn rank(expressions: &mut [Self], by: ExpressionScore) {
        expressions.sort_by(|a, b| b.score(by).total_cmp(&a.score(by)).then(b.count.total_cmp(&a.count)));
    }

    /// Writes expressions as TSV, or CSV if the name says so. `-` is standard output.
    pub fn write(expressions: &[Self], path: impl AsRef<Path>) -> Result<()> {
        write_results(path.as_ref(), |file, sep| {
            let header =
                "verb noun count verb_preference verb_ratio noun_preference noun_ratio pmi fixedness";
            writeln!(file, "{}", header.replace(' ', &sep.to_string()))?;
            write_lines(file, expressions.len(), |at, line| {
                let Self { verb, noun, count, .. } = &expressions[at];
                write!(line, "{}{sep}{}{sep}{}", cell(verb, sep), cell(noun, sep), Shortest(*count))?;
                for measure in expressions[at].measures() {
                    write!(line, "{sep}{}", Shortest(measure as f32))?;
                }
                writeln!(line)
            })
        })
    }
}

/// Scores each entry of a verb × noun matrix that counts at least `min_frequency` and whose noun has a
/// cluster. In a cluster's sums, a negative preference or PMI is 0, as that of an unseen pair is.
///
/// Without `clusters`, the 10,000 most frequent nouns are clustered by their PMI with these verbs.
pub fn expressions(pairs: &Tensor, clusters: Option<&Clustering>, min_frequency: f64) -> Result<Expressions> {
    if pairs.order() != 2 || pairs.summary().smallest < 0.0 {
        let [first, second] =
            [Context::VerbPreposition, Context::VerbObject].map(|context| Setting::Context.to(context));
        return Err(Error::data("expressions need a matrix of counts, verbs by nouns").with_hint(message![
            Operation::Count,
            " makes one with ",
            first,
            " or ",
            second
        ]));
    }
    let clusters = match clusters {
        Some(given) => given,
        None => &cluster_nouns(pairs)?,
    };
    let candidates = score_candidates(pairs, clusters, min_frequency)?;
    let frequent = pairs.values().iter().filter(|&&count| count >= min_frequency).count();
    let mut notes = Vec::new();
    if frequent > candidates.len() {
        notes.push(Note::CandidatesWithoutScore {
            unclustered: frequent - candidates.len(),
            candidates: frequent,
        });
    }
    Ok(Expressions { candidates, notes })
}

fn cluster_nouns(pairs: &Tensor) -> Result<Clustering> {
    let nouns =
        Vectors::of_tensor(pairs, 1, Weighting::Pmi)?.most_frequent(MOST_CLUSTERED_NOUNS, |_| true)?;
    Clusterer::default().run(&nouns, None)
}

fn score_candidates(pairs: &Tensor, nouns: &Clustering, min_frequency: f64) -> Result<Vec<Expression>> {
    let mut cluster_of = vec![None; pairs.shape()[1]];
    for (cluster, members) in nouns.clusters.iter().enumerate() {
        for (noun, _) in members {
            if let Some(row) = pairs.modes()[1].find(noun) {
                cluster_of[row] = Some(cluster);
            }
        }
    }
    let (summary, counts) = (pairs.summary(), pairs.values());
    let rows = |entry: usize| [0, 1].map(|mode| pairs.indices(mode)[entry] as usize);
    let total = |mode: usize, entry: usize| summary.marginals[mode].totals[rows(entry)[mode]];
    let pmi = |entry: usize| (counts[entry] * summary.total / (total(0, entry) * total(1, entry))).ln();
    // p(n|v)·ln(p(n|v) / p(n)), or the same from the noun's side.
    let term = |mode: usize, entry: usize| counts[entry] / total(mode, entry) * pmi(entry);
    let mut strengths = [0, 1].map(|mode| vec![0.0; pairs.shape()[mode]]);
    for entry in 0..counts.len() {
        for (mode, strengths) in strengths.iter_mut().enumerate() {
            strengths[rows(entry)[mode]] += term(mode, entry);
        }
    }
    let ratio = |part: f64, whole: f64| if whole > 1e-12 { part / whole } else { 0.0 };
    let preference = |mode: usize, entry: usize| ratio(term(mode, entry), strengths[mode][rows(entry)[mode]]);
    let parts = |entry: usize| {
        [preference(0, entry), preference(1, entry), pmi(entry), pmi(entry).max(0.0).powi(2)]
            .map(|part| part.max(0.0))
    };

    let clustered =
        || (0..counts.len()).filter_map(|entry| Some((entry, (rows(entry)[0], cluster_of[rows(entry)[1]]?))));
    let mut sums: HashMap<(usize, usize), [f64; 4]> = HashMap::new();
    for (entry, key) in clustered() {
        for (sum, part) in sums.entry(key).or_default().iter_mut().zip(parts(entry)) {
            *sum += part;
        }
    }
    if sums.is_empty() {
        return Err(Error::data(format!("no {} of the matrix is in a cluster", pairs.modes()[1].name())));
    }
    let expression = |(entry, key): (usize, (usize, usize))| {
        let (own, sums, size) = (parts(entry), sums[&key], nouns.clusters[key.1].len() as f64);
        let variance = ratio(sums[3] - sums[2] * sums[2] / size, size - 1.0);
        Expression {
            verb: pairs.modes()[0].label(rows(entry)[0]).into_owned(),
            noun: pairs.modes()[1].label(rows(entry)[1]).into_owned(),
            count: counts[entry],
            verb_preference: preference(0, entry),
            verb_ratio: ratio(own[0], sums[0]),
            noun_preference: preference(1, entry),
            noun_ratio: ratio(own[1], sums[1]),
            pmi: pmi(entry),
            fixedness: if variance > 1e-12 { (own[2] - sums[2] / size) / variance.sqrt() } else { 0.0 },
        }
    };
    Ok(clustered().filter(|&(entry, _)| counts[entry] >= min_frequency).map(expression).collect())
}
