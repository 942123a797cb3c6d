//! Precision and recall of fixed expressions against a list of idioms (thesis 8.4.1).

use std::path::Path;

use hashbrown::HashSet;
use serde::Serialize;

use crate::io::source::for_each_line;
use crate::semantics::{Expression, ExpressionScore, Thresholds};
use crate::{Choice, Error, Result, Tensor};

/// English and Dutch words that a dictionary's form has, and a verb with its noun has not.
pub const FILLERS: &[&str] = &[
    "a",
    "an",
    "the",
    "one's",
    "someone's",
    "somebody's",
    "someone",
    "somebody",
    "something",
    "oneself",
    "de",
    "het",
    "een",
    "zijn",
    "iemand",
    "iets",
];

/// The settings of the thesis's table 8.3.
const SETTINGS: [[f64; 4]; 6] = [
    [0.1, 0.8, 0.0, 0.0],
    [0.1, 0.9, 0.0, 0.0],
    [0.1, 0.8, 0.0, 0.8],
    [0.1, 0.9, 0.0, 0.9],
    [0.1, 0.8, 0.01, 0.8],
    [0.2, 0.99, 0.05, 0.99],
];
const LEAST_FIXEDNESS: f64 = 3.0;

/// A list of idioms, each as its words in small letters.
#[derive(Clone, Debug, Default)]
pub struct Idioms(Vec<Vec<String>>);

/// How well one choice of expressions matches the list. Fractions are in percent.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Retrieval {
    /// The rule that chose them.
    pub method: String,
    /// How many it chose.
    pub found: usize,
    /// The fraction of those that are idioms.
    pub precision: f64,
    /// The fraction of the idioms that it chose.
    pub recall: f64,
    /// The harmonic mean of the two.
    pub f: f64,
}

/// The outcome of [`Idioms::evaluate`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct IdiomReport {
    /// The thesis's thresholds, each ranking at one length, and last all candidates.
    pub results: Vec<Retrieval>,
    /// The idioms whose verb and noun are labels of the matrix. Only these count.
    pub idioms: usize,
    /// Their fraction of the list.
    pub coverage: f64,
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| c.is_whitespace() || "_+,;|\"".contains(c))
        .filter(|word| !word.is_empty())
        .map(|word| word.to_lowercase().replace('’', "'"))
}

impl Idioms {
    /// Reads one idiom per line, bare or as a JSON string, and takes the `fillers` out.
    pub fn read(path: impl AsRef<Path>, fillers: &[impl AsRef<str>], encoding: Option<&str>) -> Result<Self> {
        let (mut idioms, fillers) =
            (Vec::new(), fillers.iter().flat_map(|filler| words(filler.as_ref())).collect::<HashSet<_>>());
        for_each_line(path.as_ref(), encoding, |line| {
            let line = serde_json::from_str(line).unwrap_or_else(|_| line.to_owned());
            let idiom: Vec<String> = words(&line).filter(|word| !fillers.contains(word)).collect();
            if !idiom.is_empty() {
                idioms.push(idiom);
            }
            Ok(())
        })?;
        Ok(Self(idioms))
    }

    /// An idiom matches a verb label and a noun that spell it out, the noun last and perhaps without a final s.
    fn among(&self, pairs: &Tensor) -> HashSet<(String, String)> {
        let spellings = |mode: usize| -> HashSet<String> {
            (0..pairs.shape()[mode]).map(|row| spelled(&pairs.modes()[mode].label(row))).collect()
        };
        let (verbs, nouns) = (spellings(0), spellings(1));
        let pair = |idiom: &Vec<String>| {
            let idiom = idiom.strip_prefix(&["to".to_owned()]).unwrap_or(idiom);
            let (noun, verb) = idiom.split_last()?;
            let noun = [noun.strip_suffix('s'), Some(noun)]
                .into_iter()
                .flatten()
                .find(|noun| nouns.contains(*noun))?;
            let verb = verb.join(" ");
            verbs.contains(&verb).then(|| (verb, noun.to_owned()))
        };
        self.0.iter().filter_map(pair).collect()
    }

    /// Evaluates the candidates that came from a matrix.
    pub fn evaluate(&self, pairs: &Tensor, candidates: &[Expression]) -> Result<IdiomReport> {
        let idioms = self.among(pairs);
        if idioms.is_empty() {
            return Err(Error::data(format!(
                "none of the {} idioms is a verb and a noun of the matrix",
                self.0.len()
            ))
            .with_hint("write one to a line, with the verb first and the noun last, as in \"take place\""));
        }
        let retrieval = |method: String, chosen: &mut dyn Iterator<Item = &Expression>| {
            let chosen: HashSet<(String, String)> =
                chosen.map(|found| (spelled(&found.verb), spelled(&found.noun))).collect();
            let (found, right) = (chosen.len(), 100.0 * chosen.intersection(&idioms).count() as f64);
            let (precision, recall) = (right / found.max(1) as f64, right / idioms.len() as f64);
            Retrieval { method, found, precision, recall, f: 2.0 * right / (found + idioms.len()) as f64 }
        };
        let by_thresholds = |least: [f64; 4]| {
            let name = format!("thresholds {}", least.map(|least| least.to_string()).join(","));
            retrieval(name, &mut candidates.iter().filter(|found| found.passes(Thresholds(least))))
        };
        let mut results: Vec<Retrieval> = SETTINGS.map(by_thresholds).into();
        results.push(retrieval(
            format!("fixedness {LEAST_FIXEDNESS}"),
            &mut candidates.iter().filter(|found| found.fixedness >= LEAST_FIXEDNESS),
        ));
        // With as many as there are idioms, no ranking gets a length that was tuned for it.
        for &by in ExpressionScore::all() {
            let mut ranked = candidates.to_vec();
            Expression::rank(&mut ranked, by);
            results.push(retrieval(format!("top by {}", by.name()), &mut ranked.iter().take(idioms.len())));
        }
        results.push(retrieval("baseline: all candidates".into(), &mut candidates.iter()));
        Ok(IdiomReport { results, idioms: idioms.len(), coverage: idioms.len() as f64 / self.0.len() as f64 })
    }
}

fn spelled(label: &str) -> String {
    words(label).collect::<Vec<_>>().join(" ")
}
