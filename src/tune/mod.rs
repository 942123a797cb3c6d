//! Chooses a fit's settings by how well its models predict data that they have not seen.

mod fold;
mod held_out;

use std::ops::ControlFlow;

use serde::Serialize;

use self::fold::{Fold, Score};
use self::held_out::{Parts, Split, Unit, are_counts, too_little};
use crate::solve::Plan;
use crate::tensor::{Cuts, Tensor, Weighting};
use crate::{Error, ErrorKind, Fit, Hint, Loss, Model, Note, Result, Setting, Solver, message};

/// The settings that [`Search::run`] tries: every combination of these lists.
#[derive(Clone, Debug)]
pub struct Search {
    /// If there are none, ranks that about double from 2, until two in a row do no better.
    pub ranks: Vec<usize>,
    /// Only under KL. If there are none, it climbs to the best.
    pub smoothings: Vec<f64>,
    /// If there are none, the fit's own.
    pub solvers: Vec<Solver>,
    /// If there are none, the fit's own.
    pub l1: Vec<f64>,
    /// If there are none, the fit's own.
    pub l2: Vec<f64>,
    /// The fraction of the data to hold out.
    pub held_out: f64,
    /// Entries to judge by, in the place of any that are held out.
    pub validation: Option<Tensor>,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            ranks: Vec::new(),
            smoothings: Vec::new(),
            solvers: Vec::new(),
            l1: Vec::new(),
            l2: Vec::new(),
            held_out: 0.1,
            validation: None,
        }
    }
}

/// Further parts are held out in turn, until so many entries can be scored.
const ENOUGH_HELD_OUT: usize = 1000;
const MOST_FOLDS: usize = 10;
/// Fewer entries say too little about their own spread for a standard error to mean anything.
const FEWEST_HELD_OUT: usize = 10;
const RANKS: [usize; 9] = [2, 5, 10, 20, 50, 100, 200, 500, 1000];
const SMOOTHINGS: [f64; 12] = [0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];
/// Where the climb begins.
const USUAL_SMOOTHING: f64 = 0.03;

/// How one setting did on the held-out data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The rank.
    pub rank: usize,
    /// The smoothing.
    pub smoothing: f64,
    /// The solver.
    pub solver: Solver,
    /// The penalty on Σ|a|.
    pub l1: f64,
    /// The penalty on ½Σa².
    pub l2: f64,
    /// Higher is better: see [`Tuning::is_likelihood`].
    pub score: f64,
    /// The standard error of the score's lead over the baseline's.
    pub standard_error: f64,
}

impl Trial {
    const BASELINE: Self = Self {
        rank: 1,
        smoothing: 0.0,
        solver: Solver::Auto,
        l1: 0.0,
        l2: 0.0,
        score: 0.0,
        standard_error: 0.0,
    };

    fn apply(&self, fit: &Fit) -> Fit {
        let fit =
            fit.clone().rank(self.rank).smoothing(self.smoothing).solver(self.solver).l1(self.l1).l2(self.l2);
        if self.l1 + self.l2 > 0.0 { fit } else { fit.penalty_shares(Vec::new()) }
    }

    /// A lower rank is simpler, and at one rank more regularization.
    fn by_simplicity(&self, other: &Self) -> std::cmp::Ordering {
        let regularization = |trial: &Self| [trial.smoothing, trial.l1, trial.l2];
        let by_regularization = regularization(other).partial_cmp(&regularization(self));
        self.rank.cmp(&other.rank).then(by_regularization.unwrap_or(std::cmp::Ordering::Equal))
    }
}

/// The outcome of [`Search::run`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// By rank, then by smoothing.
    pub trials: Vec<Trial>,
    /// The simplest whose score is within one standard error of the highest.
    pub best: Trial,
    /// The score of the model of rank 1, which knows only how frequent each label is.
    pub baseline: f64,
    /// Whether the highest score is above the baseline's by more than two standard errors. If not, the
    /// baseline is the best.
    pub beats_baseline: bool,
    /// Whether a score is the mean ln of a held-out count's probability, as for KL on unweighted
    /// values. Otherwise it is the cosine between the model and the held-out tensor.
    pub is_likelihood: bool,
    /// Whether counts were split one occurrence at a time. Otherwise each entry is in one part.
    pub splits_counts: bool,
    /// The parts that were held out in turn. There are several only for small data.
    pub folds: usize,
    /// The held-out entries that were scored.
    pub held_out: usize,
    /// Their fraction of all held-out entries. The others have a label that occurs nowhere else.
    pub coverage: f64,
    /// The fit with the best setting, to be run on all the data.
    #[serde(skip)]
    pub fit: Fit,
}

impl Tuning {
    /// What is worth knowing about this outcome.
    pub fn notes(&self) -> Vec<Note> {
        if self.beats_baseline { Vec::new() } else { vec![Note::NoBetterThanFrequency] }
    }
}

impl Search {
    /// Checks the settings against each other and the fit, which needs no data.
    pub fn check(&self, fit: &Fit) -> Result<()> {
        self.plan(fit).map(drop)
    }

    /// Each combination of a solver and penalties.
    fn methods(&self, fit: &Fit) -> Vec<Trial> {
        fn or_own<T: Copy>(given: &[T], own: T) -> Vec<T> {
            if given.is_empty() { vec![own] } else { given.to_vec() }
        }
        let mut methods = Vec::new();
        for solver in or_own(&self.solvers, fit.request.solver) {
            for l1 in or_own(&self.l1, fit.request.l1.unwrap_or(0.0)) {
                for l2 in or_own(&self.l2, fit.request.l2.unwrap_or(0.0)) {
                    methods.push(Trial { solver, l1, l2, ..Trial::BASELINE });
                }
            }
        }
        methods
    }

    fn smoothings(&self, loss: Loss, solver: Solver) -> &[f64] {
        if !self.smoothings.is_empty() {
            &self.smoothings
        } else if !loss.formula().takes_smoothing() {
            &[0.0]
        } else if solver == Solver::Gibbs {
            // The sampler cannot do without any.
            &SMOOTHINGS[1..]
        } else {
            &SMOOTHINGS
        }
    }

    /// The plan of one setting. All have its loss, cuts and weighting.
    fn plan(&self, fit: &Fit) -> Result<Plan> {
        if !(self.held_out > 0.0 && self.held_out < 1.0) {
            return Err(Error::out_of_range(Setting::HeldOut, self.held_out, "between 0 and 1"));
        }
        if fit.request.init.is_some() {
            return Err(Error::inapplicable(Setting::Init, "tuning, which tries several ranks")
                .with_hint(Hint::LeaveOut(Setting::Init)));
        }
        let methods = self.methods(fit);
        // The strongest penalties stand for all, so that their multipliers are not refused for a 0 among them.
        let strongest = |penalty: fn(&Trial) -> f64| methods.iter().map(penalty).fold(0.0, f64::max);
        let usual = fit.clone().rank(1).l1(strongest(|method| method.l1)).l2(strongest(|method| method.l2));
        let plan = Plan::new(&usual.clone().solver(methods[0].solver))?;
        for method in &methods {
            if Plan::new(&usual.clone().solver(method.solver))?.loss != plan.loss {
                return Err(Error::options(
                    "these solvers have different losses, whose scores cannot be compared",
                )
                .with_hint(message!["choose one with ", Setting::Loss]));
            }
            for &smoothing in self.smoothings(plan.loss, method.solver) {
                for &rank in self.ranks.iter().chain([&1]) {
                    Trial { rank, smoothing, ..*method }.apply(fit).check()?;
                }
            }
        }
        Ok(plan)
    }

    /// Tries the settings of a fit on part of a tensor, and scores them on the rest. `watch` hears of
    /// each, and may stop the search. To get the model, run [`Tuning::fit`].
    pub fn run(
        &self,
        fit: &Fit,
        tensor: &Tensor,
        mut watch: impl FnMut(Trial) -> ControlFlow<()>,
    ) -> Result<Tuning> {
        let plan = self.plan(fit)?;
        let tensor = tensor.cut(&plan.cuts)?.weighted(plan.weight)?;
        let is_likelihood = match plan.loss {
            Loss::Kl => plan.weight == Weighting::None,
            Loss::Frobenius => false,
        };
        let has_counts = is_likelihood && are_counts(&tensor);
        let fit = fit.clone().loss(plan.loss);
        let on_part = fit.clone().cuts(Cuts::default()).weight(Weighting::None);
        let baseline_fit = Trial::BASELINE.apply(&on_part).ensemble(1);
        let (folds, all_held_out) = self.folds(tensor, &plan, &baseline_fit, is_likelihood, has_counts)?;
        let held_out = scored_entries(&folds);
        let score = |fit: &Fit| -> Result<Score> {
            Ok(Score::mean(&folds.iter().map(|fold| fold.score(fit)).collect::<Result<Vec<_>>>()?))
        };
        let baseline = score(&baseline_fit)?;

        let mut trials = self.explore(&fit, plan.loss, |setting| {
            let score = score(&setting.apply(&on_part))?;
            let trial =
                Trial { score: score.value, standard_error: score.error_beside(&baseline), ..setting };
            Error::unless_onward(watch(trial)).map(|()| trial)
        })?;
        trials.sort_by(|a, b| a.rank.cmp(&b.rank).then(a.smoothing.total_cmp(&b.smoothing)));

        // Scores that differ by rounding alone count as equal.
        let top = trials.iter().max_by(|a, b| a.score.total_cmp(&b.score));
        let errors_below_top = |errors: f64| {
            top.map_or(baseline.value, |top| top.score - errors * top.standard_error - 1e-6 * top.score.abs())
        };
        // The highest of many scores is above the baseline by one standard error all too often by chance.
        let (least, beats_baseline) =
            (errors_below_top(1.0), baseline.value < errors_below_top(2.0) && held_out >= FEWEST_HELD_OUT);
        let close = trials.iter().filter(|trial| trial.score >= least && beats_baseline);
        let best = close.min_by(|a, b| a.by_simplicity(b).then(b.score.total_cmp(&a.score))).copied();
        let best = best.unwrap_or(Trial { score: baseline.value, ..Trial::BASELINE });
        Ok(Tuning {
            trials,
            best,
            baseline: baseline.value,
            beats_baseline,
            is_likelihood,
            splits_counts: has_counts && self.validation.is_none(),
            folds: folds.len(),
            held_out,
            coverage: held_out as f64 / all_held_out as f64,
            fit: if beats_baseline { best.apply(&fit) } else { best.apply(&fit).ensemble(1) },
        })
    }

    /// Also gives the number of held-out entries, with those that cannot be scored.
    fn folds(
        &self,
        tensor: Tensor,
        plan: &Plan,
        baseline: &Fit,
        is_likelihood: bool,
        has_counts: bool,
    ) -> Result<(Vec<Fold>, usize)> {
        let (mut folds, mut all_held_out) = (Vec::new(), 0);
        if let Some(validation) = &self.validation {
            let validation = validation.weighted(plan.weight)?;
            all_held_out = validation.nonzeros();
            let aligned = in_terms_of(&baseline.run(&tensor)?, &validation)?;
            folds.extend(Fold::new(Split::given(tensor, aligned), baseline, is_likelihood, has_counts)?);
        } else {
            let unit = if has_counts { Unit::Occurrence } else { Unit::for_values(&tensor) };
            let mut parts = Parts::new(&tensor, unit, plan.run_options.seed);
            for _ in 0..MOST_FOLDS.min(self.held_out.recip() as usize) {
                if let Some(split) = parts.next(self.held_out)? {
                    all_held_out += split.held_out.nonzeros();
                    folds.extend(Fold::new(split, baseline, is_likelihood, has_counts)?);
                }
                if scored_entries(&folds) >= ENOUGH_HELD_OUT {
                    break;
                }
            }
        }
        if folds.is_empty() { Err(too_little()) } else { Ok((folds, all_held_out)) }
    }

    /// Has `attempt` score one setting after another, rank by rank.
    fn explore(
        &self,
        fit: &Fit,
        loss: Loss,
        mut attempt: impl FnMut(Trial) -> Result<Trial>,
    ) -> Result<Vec<Trial>> {
        let (methods, chooses_ranks) = (self.methods(fit), self.ranks.is_empty());
        // Each method climbs from the smoothing that was its best at the last rank.
        let place_of = |method: &Trial, smoothing: f64| {
            self.smoothings(loss, method.solver).partition_point(|&own| own < smoothing)
        };
        let mut places: Vec<usize> = methods.iter().map(|method| place_of(method, USUAL_SMOOTHING)).collect();
        let (mut trials, mut highest, mut failures) = (Vec::new(), f64::NEG_INFINITY, 0);
        if !loss.formula().takes_smoothing() {
            places.fill(0);
        } else if chooses_ranks && self.smoothings.is_empty() {
            // Smoothing alone may beat the baseline, and then no higher rank should take the credit.
            let mut at = SMOOTHINGS.partition_point(|&own| own < 1.0);
            climb(&mut at, SMOOTHINGS.len(), |at| {
                trials.push(attempt(Trial { smoothing: SMOOTHINGS[at], ..Trial::BASELINE })?);
                Ok(trials[trials.len() - 1].score)
            })?;
        }
        for &rank in if chooses_ranks { &RANKS[..] } else { &self.ranks } {
            let mut top = f64::NEG_INFINITY;
            for (method, at) in methods.iter().zip(&mut places) {
                let smoothings = self.smoothings(loss, method.solver);
                let score_at = |at: usize| {
                    let trial = attempt(Trial { rank, smoothing: smoothings[at], ..*method })?;
                    trials.push(trial);
                    Ok(trial.score)
                };
                let found = if self.smoothings.is_empty() {
                    climb(at, smoothings.len(), score_at)
                } else {
                    try_all(smoothings.len(), score_at)
                };
                // The search may outgrow the machine, or a Tucker core's limit.
                let is_too_large =
                    |error: &Error| matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::OutOfMemory);
                if chooses_ranks && rank > RANKS[0] && found.as_ref().is_err_and(is_too_large) {
                    return Ok(trials);
                }
                top = top.max(found?);
            }
            failures = if top > highest + 1e-4 * top.abs() { 0 } else { failures + 1 };
            highest = highest.max(top);
            if chooses_ranks && failures == 2 {
                break;
            }
        }
        Ok(trials)
    }
}

fn scored_entries(folds: &[Fold]) -> usize {
    folds.iter().map(|fold| fold.test.nonzeros()).sum()
}

/// The entries whose labels a model has, in its modes.
fn in_terms_of(model: &Model, tensor: &Tensor) -> Result<Tensor> {
    if model.has_probabilities() && tensor.summary().smallest < 0.0 {
        return Err(Error::data("a held-out value is below 0, which the KL loss cannot judge"));
    }
    model.align(tensor, &(0..model.order()).collect::<Vec<_>>())?.data.into_whole()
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
