//! Chooses rank and smoothing by how well a model predicts data that it has not seen.

use std::ops::ControlFlow;

use rand::{Rng, SeedableRng};
use rand_distr::{Binomial, Distribution};
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

use super::fit::Fit;
use crate::model::{Loss, Model, Solver};
use crate::tensor::{Cuts, Tensor, Weighting};
use crate::{Error, Result};

/// The settings that [`Fit::tune`] tries.
#[derive(Clone, Debug)]
pub struct Search {
    /// Each of these. If there are none, ranks that about double from 2, until two in a row do no better.
    pub ranks: Vec<usize>,
    /// Under KL, each of these for each rank. If there are none, it climbs to the best.
    pub smoothings: Vec<f64>,
    /// The share of the data to hold out.
    pub share: f64,
}

impl Default for Search {
    fn default() -> Self {
        Self { ranks: Vec::new(), smoothings: Vec::new(), share: 0.1 }
    }
}

const RANKS: [usize; 9] = [2, 5, 10, 20, 50, 100, 200, 500, 1000];
const SMOOTHINGS: [f64; 9] = [0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0];

/// How one setting did on the held-out data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The rank.
    pub rank: usize,
    /// The smoothing.
    pub smoothing: f64,
    /// Higher is better: see [`Tuning::is_likelihood`].
    pub score: f64,
}

/// The outcome of [`Fit::tune`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// By rank, then by smoothing.
    pub trials: Vec<Trial>,
    /// The one with the highest score.
    pub best: Trial,
    /// The score of the model of rank 1, which knows only how frequent each label is.
    pub baseline: f64,
    /// Whether a score is the mean ln of a held-out count's probability, as for KL on unweighted
    /// values. Otherwise it is the cosine between the model and the held-out tensor.
    pub is_likelihood: bool,
    /// The held-out entries that were scored.
    pub held_out: usize,
    /// Their share of all held-out entries. The others have a label that occurs nowhere else.
    pub coverage: f64,
}

/// Counts are split one occurrence at a time, as two samples of one corpus would be. Other values
/// go to one part whole.
fn split(tensor: &Tensor, share: f64, seed: u64) -> Result<(Tensor, Tensor, f64)> {
    let (mut random, are_counts) = (Pcg64Mcg::seed_from_u64(seed), tensor.holds_counts());
    let held_part = |&value: &f64| match Binomial::new(value as u64, share) {
        Ok(binomial) if are_counts => binomial.sample(&mut random) as f64,
        _ => value * f64::from(random.random::<f64>() < share),
    };
    let held: Vec<f64> = tensor.values().iter().map(held_part).collect();
    let too_small = || Error::data("there is too little data to hold any out");
    let training = tensor.mapped(|entry, value| value - held[entry])?.ok_or_else(too_small)?;
    let marginals = training.summary().marginals.iter().enumerate();
    let is_known = |entry: usize| {
        marginals.clone().all(|(mode, own)| own.entries[tensor.indices(mode)[entry] as usize] > 0)
    };
    let test =
        tensor.mapped(|entry, _| if is_known(entry) { held[entry] } else { 0.0 })?.ok_or_else(too_small)?;
    let coverage = test.nonzeros() as f64 / held.iter().filter(|&&part| part != 0.0).count() as f64;
    Ok((training, test, coverage))
}

impl Fit {
    /// Tries settings on part of a tensor, and scores them on the rest. `watch` hears of each, and may stop it. To
    /// get the model, run this fit with the best rank and smoothing.
    pub fn tune(
        &self,
        tensor: &Tensor,
        search: &Search,
        mut watch: impl FnMut(Trial) -> ControlFlow<()>,
    ) -> Result<Tuning> {
        if !(search.share > 0.0 && search.share < 1.0) {
            return Err(Error::options("the share to hold out must lie between 0 and 1"));
        }
        let (options, fit) = (&self.options, self.clone().cuts(Cuts::default()));
        let (training, test, coverage) = split(&tensor.cut(&options.cuts)?, search.share, options.seed)?;
        let test = test.weighted(options.weight)?;
        let is_likelihood = options.loss == Loss::Kl && options.weight == Weighting::None;
        let score = |model: Model| match is_likelihood {
            true => {
                test.summary().total.recip()
                    * model.sum_over(&test, |x, m| {
                        x * (m / training.summary().total).max(f64::MIN_POSITIVE).ln()
                    })
            }
            false => {
                model.sum_over(&test, |x, m| x * m) / (test.summary().squares * model.squared_norm()).sqrt()
            }
        };
        let smoothings = match options.loss {
            _ if !search.smoothings.is_empty() => &search.smoothings[..],
            Loss::Kl => &SMOOTHINGS[usize::from(options.solver == Solver::Gibbs)..],
            Loss::Frobenius => &[0.0],
        };
        let mut trials: Vec<Trial> = Vec::new();
        let mut attempt = |rank: usize, smoothing: f64| -> Result<f64> {
            let score = score(fit.clone().ranks(&[rank]).smoothing(smoothing).run(&training)?);
            trials.push(Trial { rank, smoothing, score });
            Error::unless_onward(watch(Trial { rank, smoothing, score }))?;
            Ok(score)
        };
        let (mut at, mut highest, mut setbacks) = (smoothings.len() / 2, f64::NEG_INFINITY, 0);
        for &rank in if search.ranks.is_empty() { &RANKS[..] } else { &search.ranks } {
            let top = match search.smoothings.is_empty() {
                true => climb(&mut at, smoothings.len(), |at| attempt(rank, smoothings[at])),
                false => smoothings
                    .iter()
                    .try_fold(f64::NEG_INFINITY, |top, &smoothing| Ok(top.max(attempt(rank, smoothing)?))),
            };
            let top = match top {
                // The search has outgrown the machine, or a Tucker core's limit.
                Err(error)
                    if matches!(error.kind(), crate::ErrorKind::TooLarge | crate::ErrorKind::OutOfMemory)
                        && search.ranks.is_empty()
                        && rank > RANKS[0] =>
                {
                    break;
                }
                top => top?,
            };
            setbacks = if top > highest + 1e-4 * top.abs() { 0 } else { setbacks + 1 };
            highest = highest.max(top);
            if setbacks == 2 && search.ranks.is_empty() {
                break;
            }
        }
        trials.sort_by(|a, b| a.rank.cmp(&b.rank).then(a.smoothing.total_cmp(&b.smoothing)));
        let best = trials.iter().fold(trials[0], |best, &trial| {
            if trial.score > best.score + 1e-6 * best.score.abs() { trial } else { best }
        });
        let baseline = score(fit.ranks(&[1]).solver(Solver::Auto).smoothing(0.0).ensemble(1).run(&training)?);
        Ok(Tuning { trials, best, baseline, is_likelihood, held_out: test.nonzeros(), coverage })
    }
}

/// Moves `at` to a place below `len` that scores no less than its neighbours, and gives that score.
fn climb(at: &mut usize, len: usize, mut score: impl FnMut(usize) -> Result<f64>) -> Result<f64> {
    let (start, mut top) = (*at, score(*at)?);
    for step in [-1, 1] {
        while let Some(next) = at.checked_add_signed(step).filter(|&next| next < len) {
            let found = score(next)?;
            if found <= top {
                break;
            }
            (*at, top) = (next, found);
        }
        if *at != start {
            break;
        }
    }
    Ok(top)
}
