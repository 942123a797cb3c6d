//! What every method of fitting one tensor has, and which models, losses and solvers each stands for.

use super::alternating::Alternating;
use super::combine::Outcome;
use super::driver::Driver;
use super::gibbs::Gibbs;
use super::job::Job;
use super::plan::Plan;
use super::request::Request;
use super::svd::Svd;
use super::tucker::Tucker;
use crate::backend::{Rule, Setup};
use crate::tensor::Partition;
use crate::{Error, Hint, Kind, Loss, OptionsV1, Result, Setting, Solver, message};

/// A method with its own options, which have been checked.
pub(crate) trait Method: Sync {
    fn profile(&self) -> Profile;

    /// Checks the options against the data, and settles the defaults that depend on it.
    fn settle(&mut self, rank: usize, data: &Partition) -> Result<()>;

    /// Puts its own options into what a file will record.
    fn record(&self, options: &mut OptionsV1);

    /// What its backend is built for, on a problem of this shape whose values are multiplied by
    /// `scale`. `None` if it has no kernels.
    fn kernels(&self, plan: &Plan, shape: &[usize], scale: f64) -> Option<Setup>;

    /// Hands its workers to the driver, and makes a model of each finished run.
    fn run(&self, job: &Job, driver: &mut Driver) -> Result<Vec<Outcome>>;
}

/// A method's defaults, which general options apply to it, and where it can run. All run on the CPU.
pub(crate) struct Profile {
    /// Its name in a sentence.
    pub name: String,
    /// The default of the most iterations.
    pub iterations: usize,
    /// Whether a start is a model already. Then one can be given, and a run may have no iterations.
    pub starts_from_a_model: bool,
    pub has_restarts: bool,
    pub has_ensembles: bool,
    pub has_checkpoints: bool,
    /// Whether it runs on a GPU and on the reference.
    pub runs_on_every_device: bool,
    pub runs_in_several_processes: bool,
}

pub(crate) enum Checked {
    Alternating(Alternating),
    Gibbs(Gibbs),
    Svd(Svd),
    Tucker(Tucker),
}

impl Checked {
    pub fn method(&self) -> &dyn Method {
        match self {
            Self::Alternating(method) => method,
            Self::Gibbs(method) => method,
            Self::Svd(method) => method,
            Self::Tucker(method) => method,
        }
    }

    pub fn method_mut(&mut self) -> &mut dyn Method {
        match self {
            Self::Alternating(method) => method,
            Self::Gibbs(method) => method,
            Self::Svd(method) => method,
            Self::Tucker(method) => method,
        }
    }
}

#[derive(Clone, Copy)]
enum Algorithm {
    Updates(Rule),
    AutoUpdates(Rule),
    Gibbs,
    Svd,
    Tucker,
}

/// Everything that can be fitted. Any other combination is refused. A model's and a solver's first
/// row has their default loss.
const COMBINATIONS: &[(Kind, Loss, Solver, Algorithm)] = &[
    (Kind::Ntf, Loss::Kl, Solver::Auto, Algorithm::AutoUpdates(Rule::Multiplicative)),
    (Kind::Ntf, Loss::Kl, Solver::Mu, Algorithm::Updates(Rule::Multiplicative)),
    (Kind::Ntf, Loss::Kl, Solver::Gibbs, Algorithm::Gibbs),
    (Kind::Ntf, Loss::Frobenius, Solver::Auto, Algorithm::AutoUpdates(Rule::Hals)),
    (Kind::Ntf, Loss::Frobenius, Solver::Mu, Algorithm::Updates(Rule::Multiplicative)),
    (Kind::Ntf, Loss::Frobenius, Solver::Hals, Algorithm::Updates(Rule::Hals)),
    (Kind::Parafac, Loss::Frobenius, Solver::Auto, Algorithm::AutoUpdates(Rule::LeastSquares)),
    (Kind::Parafac, Loss::Frobenius, Solver::Als, Algorithm::Updates(Rule::LeastSquares)),
    (Kind::Svd, Loss::Frobenius, Solver::Auto, Algorithm::Svd),
    (Kind::Tucker, Loss::Frobenius, Solver::Auto, Algorithm::Tucker),
];

/// The row for what was given. A loss that was not given may be any.
fn find(kind: Kind, loss: Option<Loss>, solver: Solver) -> Option<(Loss, Algorithm)> {
    let row = COMBINATIONS
        .iter()
        .find(|row| row.0 == kind && loss.is_none_or(|loss| row.1 == loss) && row.2 == solver);
    row.map(|&(_, loss, _, algorithm)| (loss, algorithm))
}

/// Finds the method for a request, which takes its own options from it. Also gives its loss.
pub(super) fn choose(kind: Kind, solver: Solver, request: &mut Request) -> Result<(Checked, Loss)> {
    let given = request.loss.take();
    let init = request.init.as_deref().filter(|init| init.kind() == kind);
    let preferred = given.or(init.map(|init| init.training().options.loss));
    let Some((loss, algorithm)) = find(kind, preferred, solver).or(find(kind, given, solver)) else {
        return Err(no_such_method(kind, given, solver));
    };
    let method = match algorithm {
        Algorithm::Updates(rule) => Checked::Alternating(Alternating::take(request, loss, rule, false)?),
        Algorithm::AutoUpdates(rule) => Checked::Alternating(Alternating::take(request, loss, rule, true)?),
        Algorithm::Gibbs => Checked::Gibbs(Gibbs::take(request)?),
        Algorithm::Svd => Checked::Svd(Svd),
        Algorithm::Tucker => Checked::Tucker(Tucker::take(request)),
    };
    Ok((method, loss))
}

/// Names two options that clash, and each single change that would lead to a method.
fn no_such_method(kind: Kind, loss: Option<Loss>, solver: Solver) -> Error {
    let (model_term, solver_term) = (Setting::Model.to(kind), Setting::Solver.to(solver));
    let mut error = match loss {
        Some(loss) if find(kind, Some(loss), Solver::Auto).is_none() => {
            Error::conflict(model_term, Setting::Loss.to(loss), "that model cannot have that loss")
        }
        Some(loss) if find(kind, None, solver).is_some() => {
            Error::conflict(solver_term, Setting::Loss.to(loss), "that solver does not minimize that loss")
        }
        _ => Error::conflict(model_term, solver_term, "that solver does not fit that model"),
    };
    if let Some(row) = COMBINATIONS.iter().find(|row| find(row.0, loss, solver).is_some()) {
        error = error.with_hint(Hint::pass(Setting::Model.to(row.0)));
    }
    if let Some((loss, _)) = find(kind, None, solver) {
        error = error.with_hint(Hint::pass(Setting::Loss.to(loss)));
    }
    if find(kind, loss, Solver::Auto).is_some() {
        error = error.with_hint(Hint::LeaveOut(Setting::Solver));
    }
    if error.hints().is_empty() {
        error = error.with_hint(message!["leave out ", Setting::Loss, " and ", Setting::Solver]);
    }
    error
}
