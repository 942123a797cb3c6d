//! How well a model's scores agree with human ratings.

use std::path::Path;

use ndarray::Array1;
use serde::Serialize;

use super::rated_items::{Item, Items, RatingOptions, Task};
use super::statistics::spearman;
use crate::semantics::{Measure, Vectors};
use crate::{Error, Loss, Model, Result, ScoreBy};

/// One way of scoring the items.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Correlation {
    /// What the items were scored by.
    pub score: &'static str,
    /// Spearman's correlation with the ratings, unless all scores or all ratings are equal.
    pub spearman: Option<f64>,
}

/// The outcome of [`ratings`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RatingsReport {
    /// How the files were read, in words.
    pub how: String,
    /// The model's scores, the most apt first.
    pub results: Vec<Correlation>,
    /// The correlation of the product of the words' frequencies.
    pub baseline: Option<f64>,
    /// The ratings whose words the model knows. Only these count.
    pub items: usize,
    /// Their share of all ratings.
    pub coverage: f64,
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
            return Err(Error::data(cause).with_hint("if that reading is wrong, pass --slots"));
        }
        Ok(Self { words, ratings, all })
    }

    fn correlate(&self, name: &'static str, score: impl Fn(&Words) -> f64) -> Correlation {
        Correlation {
            score: name,
            spearman: spearman(
                &self.words.iter().map(|words| score(words)).collect::<Vec<_>>(),
                &self.ratings,
            ),
        }
    }

    fn report(self, results: Vec<Correlation>, frequency: impl Fn(usize, usize) -> f64) -> RatingsReport {
        let baseline = self
            .correlate("frequency", |words| words.iter().map(|&(mode, row)| frequency(mode, row)).product())
            .spearman;
        let items = self.words.len();
        RatingsReport {
            how: self.all.how,
            results,
            baseline,
            items,
            coverage: items as f64 / self.all.items.len() as f64,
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
        return Err(Error::data("these ratings are not of pairs of similar words")
            .with_hint("other ratings need a whole fitted model, without --mode"));
    }
    let covered = Covered::new(items, |_, word| vectors.find_in_any_case(word))?;
    let cosine = |words: &Words| {
        vectors.similarity(words[0].1, words[1].1, Measure::Cosine).map_or(f64::NAN, f64::from)
    };
    let results = vec![covered.correlate("similarity", cosine)];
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
        results.push(covered.correlate("similarity in context", |words| cosine(words, &slots(words))));
        results.push(
            covered.correlate("similarity without it", |words| cosine(words, &vec![None; model.order()])),
        );
    }
    let is_kl = model.training().options.loss == Loss::Kl;
    let plausibility = |name, by| covered.correlate(name, |words| model.score_rows(&slots(words)).by(by));
    results.extend(is_kl.then(|| plausibility("association", ScoreBy::Association)));
    results.push(plausibility(if is_kl { "probability" } else { "value" }, ScoreBy::Value));
    Ok(covered.report(results, |mode, row| model.frequencies(mode)[row]))
}
