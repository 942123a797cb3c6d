//! How well a model's scores agree with human ratings.

use std::path::Path;

use ndarray::Array1;
use serde::Serialize;

use super::rated_items::{Item, Items, RatingOptions, Task};
use super::statistics::spearman;
use crate::semantics::{Measure, Vectors};
use crate::{Error, Hint, Model, Note, Result, ScoreBy, Setting, message};

/// What rated items are scored by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ItemScore {
    /// The cosine of two words.
    Similarity,
    /// The cosine of a word and its paraphrase, given the rest of the sentence.
    SimilarityInContext,
    /// Their cosine with the rest of the sentence summed out.
    SimilarityWithoutContext,
    /// The words' association, in a KL model.
    Association,
    /// Their probability, in a KL model.
    Probability,
    /// Their value, in any other model.
    Value,
}

impl ItemScore {
    /// Its name in a report.
    pub fn name(self) -> &'static str {
        match self {
            Self::Similarity => "similarity",
            Self::SimilarityInContext => "similarity in context",
            Self::SimilarityWithoutContext => "similarity without it",
            Self::Association => "association",
            Self::Probability => "probability",
            Self::Value => "value",
        }
    }
}

impl Serialize for ItemScore {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// One way of scoring the items.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Correlation {
    /// What the items were scored by.
    pub score: ItemScore,
    /// Spearman's correlation with the ratings, unless all scores or all ratings are equal.
    pub spearman: Option<f64>,
}

/// The outcome of [`ratings`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RatingsReport {
    /// How the first file was read, in words.
    pub how: String,
    /// The model's scores, the most apt first.
    pub results: Vec<Correlation>,
    /// The correlation of the product of the words' frequencies.
    pub baseline: Option<f64>,
    /// The ratings whose words the model knows. Only these count.
    pub items: usize,
    /// Their fraction of all ratings.
    pub coverage: f64,
    /// How each file was read.
    #[serde(skip)]
    pub notes: Vec<Note>,
}

/// An item's words as modes and rows.
type Words = [(usize, usize)];

/// The items whose words are all known.
struct Covered {
    words: Vec<Vec<(usize, usize)>>,
    ratings: Vec<f64>,
    all: Items,
}

impl Covered {
    fn new(all: Items, find: impl Fn(usize, &str) -> Option<usize>) -> Result<Self> {
        let find = |(mode, word): &(Option<usize>, String)| Some(((*mode)?, find((*mode)?, word)?));
        let covered =
            |item: &Item| Some((item.words.iter().map(find).collect::<Option<Vec<_>>>()?, item.rating));
        let (words, ratings): (Vec<_>, Vec<f64>) = all.items.iter().filter_map(covered).unzip();
        if words.len() < 2 {
            let cause = format!(
                "the words of {} of the {} items are known, read with {}",
                words.len(),
                all.items.len(),
                all.how
            );
            return Err(
                Error::data(cause).with_hint(Hint::pass(Setting::Slots).when("if that reading is wrong"))
            );
        }
        Ok(Self { words, ratings, all })
    }

    fn spearman(&self, score: impl Fn(&Words) -> f64) -> Option<f64> {
        let scores: Vec<f64> = self.words.iter().map(|words| score(words)).collect();
        spearman(&scores, &self.ratings)
    }

    fn correlate(&self, by: ItemScore, score: impl Fn(&Words) -> f64) -> Correlation {
        Correlation { score: by, spearman: self.spearman(score) }
    }

    fn report(self, results: Vec<Correlation>, frequency: impl Fn(usize, usize) -> f64) -> RatingsReport {
        let baseline = self.spearman(|words| words.iter().map(|&(mode, row)| frequency(mode, row)).product());
        let items = self.words.len();
        RatingsReport {
            how: self.all.how,
            results,
            baseline,
            items,
            coverage: items as f64 / self.all.items.len() as f64,
            notes: self.all.notes,
        }
    }
}

/// Correlates cosines with ratings of pairs of words.
pub fn similarity_ratings(
    vectors: &Vectors,
    paths: &[impl AsRef<Path>],
    options: &RatingOptions,
) -> Result<RatingsReport> {
    by_similarity(vectors, Items::read(paths, std::slice::from_ref(vectors.mode()), options)?)
}

fn by_similarity(vectors: &Vectors, items: Items) -> Result<RatingsReport> {
    if items.task != Task::Similarity {
        return Err(Error::data("these ratings are not of pairs of similar words").with_hint(message![
            "other ratings need a whole fitted model, and not the vectors of one ",
            Setting::Mode
        ]));
    }
    let covered = Covered::new(items, |_, word| vectors.find_in_any_case(word))?;
    let cosine = |words: &Words| {
        vectors.similarity(words[0].1, words[1].1, Measure::Cosine).map_or(f64::NAN, f64::from)
    };
    let results = vec![covered.correlate(ItemScore::Similarity, cosine)];
    Ok(covered.report(results, |_, word| vectors.frequency(word)))
}

/// Correlates a model with ratings of plausibility, thematic fit, paraphrase or similarity.
pub fn ratings(model: &Model, paths: &[impl AsRef<Path>], options: &RatingOptions) -> Result<RatingsReport> {
    let items = Items::read(paths, model.modes(), options)?;
    let (task, last_mode) =
        (items.task, items.items.first().and_then(|item| item.words.last()?.0).unwrap_or(0));
    if task == Task::Similarity {
        return by_similarity(&Vectors::of_model(model, last_mode)?, items);
    }
    let covered = Covered::new(items, |mode, word| {
        model.modes()[mode].find_in_any_case(word).filter(|&row| model.knows(mode, row))
    })?;
    // Of two words in one mode, the later takes the slot.
    let slots = |words: &Words| {
        (0..model.order())
            .map(|mode| words.iter().rfind(|word| word.0 == mode).map(|word| word.1))
            .collect::<Vec<_>>()
    };
    let mut results = Vec::new();
    if task == Task::Paraphrase {
        // The cosine of the two words' rows, each times what the rest of the sentence makes of the columns.
        let cosine = |words: &Words, slots: &[Option<usize>]| {
            let (loadings, mut own) = (
                Array1::from(model.loadings(slots, last_mode)),
                words.iter().filter(|word| word.0 == last_mode),
            );
            let [a, b] = [own.next(), own.next_back()].map(|word| {
                model.factor(last_mode).row(word.map_or(0, |word| word.1)).mapv(f64::from) * &loadings
            });
            a.dot(&b) / (a.dot(&a) * b.dot(&b)).sqrt().max(f64::MIN_POSITIVE)
        };
        results.push(covered.correlate(ItemScore::SimilarityInContext, |words| cosine(words, &slots(words))));
        results.push(covered.correlate(ItemScore::SimilarityWithoutContext, |words| {
            cosine(words, &vec![None; model.order()])
        }));
    }

    let plausibility = |name, by| covered.correlate(name, |words| model.score_rows(&slots(words)).by(by));
    if model.has_probabilities() {
        results.push(plausibility(ItemScore::Association, ScoreBy::Association));
        results.push(plausibility(ItemScore::Probability, ScoreBy::Value));
    } else {
        results.push(plausibility(ItemScore::Value, ScoreBy::Value));
    }
    Ok(covered.report(results, |mode, row| model.frequencies(mode)[row]))
}
