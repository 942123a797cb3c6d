//! Pseudo-disambiguation (thesis 10.4.3): does a model prefer a held-out triple to made-up ones?

use std::ops::ControlFlow;

use serde::Serialize;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::folds::{Fold, Folds, Rivals};
use super::pair_counts::PairCounts;
use super::statistics::Spread;
use crate::{Choice, Device, Error, Fit, Loss, Model, Result, ScoreBy, Solver, Tensor, Weighting};

/// A row of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumMessage, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// Baseline: how frequent the subject and the object are.
    Frequency,
    /// Baseline: discounted verb-subject and verb-object counts.
    Pairs,
    /// The thesis's SVD of verbs × subjects and objects, weighted by PMI.
    Svd,
    /// The thesis's NMF of that matrix, under KL.
    Nmf,
    /// The thesis's PARAFAC of the tensor, weighted by PMI.
    Parafac,
    /// The thesis's NTF of that tensor, under the Frobenius loss.
    Ntf,
    /// Smoothed KL on the counts, which is what a fit does by default.
    Kl,
    /// An ensemble of KL models from the Gibbs sampler.
    Gibbs,
}

impl Choice for Method {}

/// What [`Pseudo::run`] compares.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pseudo {
    /// The ranks to fit.
    pub ranks: Vec<usize>,
    /// The number of parts, each of which is held out in turn.
    pub folds: usize,
    /// The rows of the table. By default it has them all.
    pub methods: Vec<Method>,
    /// The number of models in the ensemble.
    pub ensemble: usize,
    /// The ranks of the ensemble's models. `None` takes the middle one of `ranks`.
    pub ensemble_ranks: Option<Vec<usize>>,
    /// The smoothing of [`Method::Kl`] and [`Method::Gibbs`]. `None` leaves it to [`Fit`].
    pub smoothing: Option<f64>,
    /// The most iterations of each fit.
    pub iterations: usize,
    /// The seed of the folds, the rivals and the starts.
    pub seed: u64,
}

impl Default for Pseudo {
    fn default() -> Self {
        Self {
            ranks: vec![50, 100, 300],
            folds: 10,
            methods: Method::all().to_vec(),
            ensemble: 8,
            ensemble_ranks: None,
            smoothing: None,
            iterations: 200,
            seed: 0,
        }
    }
}

/// One method's accuracies in percent, over the folds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PseudoResult {
    /// The method.
    pub method: Method,
    /// Its rank, unless it is a baseline.
    pub rank: Option<usize>,
    /// Against uniform rivals, by the method's value.
    pub uniform: Spread,
    /// Against rivals drawn by frequency, by its value.
    pub frequency_by_value: Spread,
    /// Against those, by association, if the method gives probabilities of triples.
    pub frequency_by_association: Option<Spread>,
}

/// Flat, with `frequency` by association where there is one.
impl Serialize for PseudoResult {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let frequency = self.frequency_by_association.unwrap_or(self.frequency_by_value);
        let mut fields = serde_json::json!({ "method": self.method, "rank": self.rank });
        for (name, spread) in [
            ("uniform", self.uniform),
            ("frequency", frequency),
            ("frequency_by_value", self.frequency_by_value),
        ] {
            fields[name] = spread.mean.into();
            fields[format!("{name}_deviation")] = spread.deviation.into();
        }
        fields.serialize(serializer)
    }
}

/// The table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PseudoReport {
    /// By method, then by rank.
    pub results: Vec<PseudoResult>,
    /// The fraction of the triples for which rivals were found, of either kind.
    pub coverage: f64,
}

/// One method on one fold, as [`PseudoResult`] names them.
#[derive(Clone)]
struct Accuracies {
    uniform: f64,
    frequency_by_value: f64,
    frequency_by_association: Option<f64>,
}

impl Pseudo {
    fn rows(&self) -> Vec<(Method, Option<usize>)> {
        let middle = self.ranks.get(self.ranks.len().saturating_sub(1) / 2).copied();
        let mut rows = Vec::new();
        for &method in Method::all().iter().filter(|method| self.methods.contains(method)) {
            let ranks = match method {
                Method::Frequency | Method::Pairs => {
                    rows.push((method, None));
                    continue;
                }
                Method::Gibbs => self.ensemble_ranks.as_deref().unwrap_or(middle.as_slice()),
                Method::Svd | Method::Nmf | Method::Parafac | Method::Ntf | Method::Kl => &self.ranks,
            };
            rows.extend(ranks.iter().map(|&rank| (method, Some(rank))));
        }
        rows
    }

    /// `watch` hears how many of all the fits are done, and which is next. It may stop the run.
    pub fn run(
        &self,
        triples: &Tensor,
        device: &Device,
        mut watch: impl FnMut(usize, usize, Method) -> ControlFlow<()>,
    ) -> Result<PseudoReport> {
        let rows = self.rows();
        for &(method, rank) in &rows {
            self.fit(method, rank.unwrap_or(1), device).check()?;
        }
        let (mut accuracies, mut trials) = (vec![Vec::new(); rows.len()], 0);
        for (part, fold) in Folds::new(triples, self.folds, self.seed)?.iter().enumerate() {
            let fold = fold?;
            trials += fold.trials(Rivals::Uniform).len() + fold.trials(Rivals::ByFrequency).len();
            for (at, &(method, rank)) in rows.iter().enumerate() {
                Error::unless_onward(watch(part * rows.len() + at, self.folds * rows.len(), method))?;
                accuracies[at].push(evaluate(&fold, method, &self.fit(method, rank.unwrap_or(1), device))?);
            }
        }
        let result = |(&(method, rank), folds): (&(Method, Option<usize>), &Vec<Accuracies>)| PseudoResult {
            method,
            rank,
            uniform: Spread::of(folds.iter().map(|fold| fold.uniform)),
            frequency_by_value: Spread::of(folds.iter().map(|fold| fold.frequency_by_value)),
            frequency_by_association: folds
                .iter()
                .map(|fold| fold.frequency_by_association)
                .collect::<Option<Vec<_>>>()
                .map(Spread::of),
        };
        let results = rows.iter().zip(&accuracies).map(result).collect();
        Ok(PseudoReport { results, coverage: trials as f64 / (2 * triples.nonzeros()) as f64 })
    }

    fn fit(&self, method: Method, rank: usize, device: &Device) -> Fit {
        let mut smoothed = Fit::ntf(rank);
        if let Some(smoothing) = self.smoothing {
            smoothed = smoothed.smoothing(smoothing);
        }
        let fit = match method {
            Method::Svd => Fit::svd(rank).weight(Weighting::Pmi),
            Method::Nmf => Fit::ntf(rank).weight(Weighting::Pmi).smoothing(0.0),
            Method::Parafac => Fit::parafac(rank).weight(Weighting::Pmi),
            Method::Ntf => Fit::ntf(rank).weight(Weighting::Pmi).loss(Loss::Frobenius),
            Method::Gibbs => smoothed.solver(Solver::Gibbs).ensemble(self.ensemble),
            Method::Kl | Method::Frequency | Method::Pairs => smoothed,
        };
        let device = if method == Method::Gibbs { Device::cpu() } else { device.clone() };
        fit.iterations(self.iterations).tolerance(1e-4).seed(self.seed).device(device)
    }
}

/// Everything here is made from the fold's training part alone, the weights too.
fn evaluate(fold: &Fold, method: Method, fit: &Fit) -> Result<Accuracies> {
    let by = |value: &(dyn Fn([usize; 3]) -> f64 + Sync),
              association: Option<&(dyn Fn([usize; 3]) -> f64 + Sync)>| {
        Accuracies {
            uniform: fold.accuracy(Rivals::Uniform, value),
            frequency_by_value: fold.accuracy(Rivals::ByFrequency, value),
            frequency_by_association: association.map(|score| fold.accuracy(Rivals::ByFrequency, score)),
        }
    };
    let value = |model: &Model, index: &[usize]| model.value(index).unwrap_or(f64::NAN);
    Ok(match method {
        Method::Frequency | Method::Pairs => {
            let (subjects, objects) =
                (PairCounts::new(&fold.training, 1)?, PairCounts::new(&fold.training, 2)?);
            let frequency = |[_, s, o]: [usize; 3]| subjects.frequency(s) * objects.frequency(o);
            let lift = |[v, s, o]: [usize; 3]| subjects.lift(v, s) * objects.lift(v, o);
            if method == Method::Frequency {
                by(&frequency, None)
            } else {
                by(&|triple| lift(triple) * frequency(triple), Some(&lift))
            }
        }
        Method::Svd | Method::Nmf => {
            let (model, subjects) = (fit.run(&side_by_side(&fold.training)?)?, fold.training.shape()[1]);
            by(&|[v, s, o]| value(&model, &[v, s]) + value(&model, &[v, subjects + o]), None)
        }
        Method::Parafac | Method::Ntf | Method::Kl | Method::Gibbs => {
            let model = fit.run(&fold.training)?;
            let association =
                |triple: [usize; 3]| model.score_rows(&triple.map(Some)).by(ScoreBy::Association);
            by(&|triple| value(&model, &triple), model.has_probabilities().then_some(&association))
        }
    })
}

/// Verbs × subjects, and beside it verbs × objects.
fn side_by_side(triples: &Tensor) -> Result<Tensor> {
    let ([verbs, subjects, objects], shape) = ([0, 1, 2].map(|mode| triples.indices(mode)), triples.shape());
    let pairs = |(entry, &count): (usize, &f64)| {
        [([verbs[entry], subjects[entry]], count), ([verbs[entry], shape[1] as u32 + objects[entry]], count)]
    };
    Tensor::from_entries(
        &[shape[0], shape[1] + shape[2]],
        triples.values().iter().enumerate().flat_map(pairs),
    )
}
