//! Chooses rank and smoothing by how well a model predicts data that it has not seen.

use std::ops::ControlFlow;

use rand::{Rng, SeedableRng};
use rand_distr::{Binomial, Distribution};
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

use crate::solve::Plan;
use crate::tensor::{Cuts, Partition, Tensor, Weighting};
use crate::{Error, ErrorKind, Fit, Hint, Loss, Model, Note, Result, Setting, Solver};

/// The settings that [`Search::run`] tries.
#[derive(Clone, Debug)]
pub struct Search {
    /// Each of these. If there are none, ranks that about double from 2, until two in a row do no better.
    pub ranks: Vec<usize>,
    /// Under KL, each of these for each rank. If there are none, it climbs to the best.
    pub smoothings: Vec<f64>,
    /// The fraction of the data to hold out.
    pub held_out: f64,
}

impl Default for Search {
    fn default() -> Self {
        Self { ranks: Vec::new(), smoothings: Vec::new(), held_out: 0.1 }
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

/// The outcome of [`Search::run`].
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
    /// Their fraction of all held-out entries. The others have a label that occurs nowhere else.
    pub coverage: f64,
}

impl Tuning {
    /// What is worth knowing about this outcome.
    pub fn notes(&self) -> Vec<Note> {
        if self.best.score < self.baseline { vec![Note::NoBetterThanFrequency] } else { Vec::new() }
    }
}

/// Counts are split one occurrence at a time, as two samples of one corpus would be. Other values
/// go to one part whole.
fn split(tensor: &Tensor, fraction: f64, seed: u64) -> Result<(Tensor, Tensor, f64)> {
    let (mut random, are_counts) = (Pcg64Mcg::seed_from_u64(seed), Partition::from(tensor).holds_counts());
    let held_part = |&value: &f64| match Binomial::new(value as u64, fraction) {
        Ok(binomial) if are_counts => binomial.sample(&mut random) as f64,
        _ => value * f64::from(random.random::<f64>() < fraction),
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

impl Search {
    /// Tries the settings of a fit on part of a tensor, and scores them on the rest. `watch` hears of
    /// each, and may stop the search. To get the model, run the fit with the best rank and smoothing.
    pub fn run(
        &self,
        fit: &Fit,
        tensor: &Tensor,
        mut watch: impl FnMut(Trial) -> ControlFlow<()>,
    ) -> Result<Tuning> {
        if !(self.held_out > 0.0 && self.held_out < 1.0) {
            return Err(Error::out_of_range(Setting::HeldOut, self.held_out, "between 0 and 1"));
        }
        if fit.request.init.is_some() {
            return Err(Error::inapplicable(Setting::Init, "tuning, which tries several ranks")
                .with_hint(Hint::LeaveOut(Setting::Init)));
        }
        let (plan, fit) = (Plan::new(fit)?, fit.clone().cuts(Cuts::default()));
        let (training, test, coverage) =
            split(&tensor.cut(&plan.cuts)?, self.held_out, plan.run_options.seed)?;
        let test = Partition::from(&test.weighted(plan.weight)?);
        let is_likelihood = match plan.loss {
            Loss::Kl => plan.weight == Weighting::None,
            Loss::Frobenius => false,
        };
        let score = |model: Model| {
            if is_likelihood {
                let total = training.summary().total;
                test.summary().total.recip()
                    * model.sum_over(&test, |x, m| x * (m / total).max(f64::MIN_POSITIVE).ln())
            } else {
                model.sum_over(&test, |x, m| x * m) / (test.summary().squares * model.squared_norm()).sqrt()
            }
        };
        let smoothings = if !self.smoothings.is_empty() {
            &self.smoothings[..]
        } else if !plan.loss.formula().takes_smoothing() {
            &[0.0]
        } else if plan.solver == Solver::Gibbs {
            // The sampler cannot do without any.
            &SMOOTHINGS[1..]
        } else {
            &SMOOTHINGS
        };
        let mut trials: Vec<Trial> = Vec::new();
        let mut attempt = |rank: usize, smoothing: f64| -> Result<f64> {
            let score = score(fit.clone().rank(rank).smoothing(smoothing).run(&training)?);
            trials.push(Trial { rank, smoothing, score });
            Error::unless_onward(watch(Trial { rank, smoothing, score }))?;
            Ok(score)
        };
        let chooses_ranks = self.ranks.is_empty();
        let (mut at, mut highest, mut failures) = (smoothings.len() / 2, f64::NEG_INFINITY, 0);
        for &rank in if chooses_ranks { &RANKS[..] } else { &self.ranks } {
            let score_at = |at: usize| attempt(rank, smoothings[at]);
            let top = if self.smoothings.is_empty() {
                climb(&mut at, smoothings.len(), score_at)
            } else {
                try_all(smoothings.len(), score_at)
            };
            // The search may outgrow the machine, or a Tucker core's limit.
            let is_too_large =
                |error: &Error| matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::OutOfMemory);
            if chooses_ranks && rank > RANKS[0] && top.as_ref().is_err_and(is_too_large) {
                break;
            }
            let top = top?;
            failures = if top > highest + 1e-4 * top.abs() { 0 } else { failures + 1 };
            highest = highest.max(top);
            if chooses_ranks && failures == 2 {
                break;
            }
        }
        trials.sort_by(|a, b| a.rank.cmp(&b.rank).then(a.smoothing.total_cmp(&b.smoothing)));
        let best = trials.iter().fold(trials[0], |best, &trial| {
            if trial.score > best.score + 1e-6 * best.score.abs() { trial } else { best }
        });
        let baseline = score(
            fit.rank(1).loss(plan.loss).solver(Solver::Auto).smoothing(0.0).ensemble(1).run(&training)?,
        );
        Ok(Tuning { trials, best, baseline, is_likelihood, held_out: test.nonzeros() as usize, coverage })
    }
}

/// The highest score of all places below `len`.
fn try_all(len: usize, mut score: impl FnMut(usize) -> Result<f64>) -> Result<f64> {
    let mut top = f64::NEG_INFINITY;
    for at in 0..len {
        top = top.max(score(at)?);
    }
    Ok(top)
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
