//! The options that shape a model, for the commands that fit one.

use std::path::PathBuf;

use polyad::{Choice, Fit, Kind, Loss, Model, Precision, Result, Search, Solver};

use super::terms::choice;
use super::treatment::Treatment;

#[derive(clap::Args)]
#[command(next_help_heading = "The model")]
pub struct ModelArgs {
    /// The number of components, from 1 to 1024. Tucker may have one per mode, as in 50,100,100
    /// [default: 50, or that of --init]
    #[arg(long, short, value_name = "N", value_delimiter = ',')]
    rank: Vec<usize>,
    /// Under KL, a pseudo-count added to every factor cell; 0 gives the plain objective [default:
    /// up to 0.1 for a large sparse table of counts, else 0]
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    smoothing: Option<f64>,
    /// How to minimize it
    #[arg(long, ignore_case = true, value_parser = choice::<Solver>(), default_value = Solver::default().name())]
    solver: Solver,
    /// A penalty on the sum of the factors' cells, which makes them sparse
    #[arg(long, value_name = "WEIGHT", allow_negative_numbers = true)]
    l1: Option<f64>,
    /// A penalty on half the sum of their squares
    #[arg(long, value_name = "WEIGHT", allow_negative_numbers = true)]
    l2: Option<f64>,
    /// Start from this model, matching rows by their labels. Its rank, family, loss, cuts,
    /// weighting, smoothing and penalties become the defaults
    #[arg(long, value_name = "MODEL")]
    init: Option<PathBuf>,
    /// Modes of --init to hold fixed, by name or by number from 1
    #[arg(long, value_name = "MODE", value_delimiter = ',')]
    fix: Vec<String>,
    #[command(flatten)]
    method: MethodArgs,
}

impl ModelArgs {
    /// A start that is in memory takes the place of --init.
    pub fn fit(&self, init: Option<Model>) -> Result<Fit> {
        // A start may be anything, such as a model edited in NumPy. A fixed factor is kept for good.
        let load =
            |path: &PathBuf| if self.fix.is_empty() { Model::load_edited(path) } else { Model::load(path) };
        let init = init.map(Ok).or_else(|| self.init.as_ref().map(load)).transpose()?;
        let mut fit = self.method.fit().ranks(&self.rank).solver(self.solver);
        if let Some(l1) = self.l1 {
            fit = fit.l1(l1);
        }
        if let Some(l2) = self.l2 {
            fit = fit.l2(l2);
        }
        if let Some(smoothing) = self.smoothing {
            fit = fit.smoothing(smoothing);
        }
        let Some(init) = init else {
            // The fit's own check says what is missing.
            return Ok(fit.fix(vec![0; self.fix.len()]));
        };
        let fixed = self.fix.iter().map(|mode| init.find_mode(mode)).collect::<Result<_>>()?;
        Ok(fit.init(init).fix(fixed))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "The model")]
pub struct MethodArgs {
    /// The family of the model [default: ntf]
    #[arg(long, ignore_case = true, value_parser = choice::<Kind>())]
    model: Option<Kind>,
    /// What to minimize [default: kl for ntf, unless the solver is hals]
    #[arg(long, ignore_case = true, value_parser = choice::<Loss>())]
    loss: Option<Loss>,
    /// Multiplies both penalties by one number for each mode, as in 1,0,0
    #[arg(long, value_delimiter = ',', value_name = "NUMBERS")]
    penalty_shares: Vec<f64>,
    /// Chooses the random start, which is the same on every device
    #[arg(long, default_value_t, value_name = "N")]
    seed: u64,
    /// What the gathers read
    #[arg(long, ignore_case = true, value_parser = choice::<Precision>(), default_value = Precision::default().name())]
    precision: Precision,
    #[command(flatten)]
    treatment: Treatment,
}

impl MethodArgs {
    pub fn fit(&self) -> Fit {
        let mut fit = Fit::default();
        if let Some(kind) = self.model {
            fit = fit.model(kind);
        }
        if let Some(loss) = self.loss {
            fit = fit.loss(loss);
        }
        if let Some(weight) = self.treatment.weight {
            fit = fit.weight(weight);
        }
        if self.treatment.cuts.are_given() {
            fit = fit.cuts(self.treatment.cuts.cuts());
        }
        fit.penalty_shares(self.penalty_shares.clone()).seed(self.seed).precision(self.precision)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "The search")]
pub struct SearchArgs {
    /// The ranks to try [default: 2, 5, 10, 20 and so on, until two in a row do no better]
    #[arg(long, short, value_delimiter = ',', value_name = "N")]
    rank: Vec<usize>,
    /// Under KL, the pseudo-counts to try [default: it climbs to the best]
    #[arg(long, value_delimiter = ',', value_name = "COUNT", allow_negative_numbers = true)]
    smoothing: Vec<f64>,
    /// The solvers to try [default: auto]
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = choice::<Solver>())]
    solver: Vec<Solver>,
    /// The penalties on the sum of the factors' cells to try [default: 0]
    #[arg(long, value_delimiter = ',', value_name = "WEIGHT", allow_negative_numbers = true)]
    l1: Vec<f64>,
    /// The penalties on half the sum of their squares to try [default: 0]
    #[arg(long, value_delimiter = ',', value_name = "WEIGHT", allow_negative_numbers = true)]
    l2: Vec<f64>,
    /// The fraction of the data to hold out
    #[arg(long, default_value_t = Search::default().held_out, value_name = "FRACTION")]
    held_out: f64,
}

impl SearchArgs {
    pub fn search(&self) -> Search {
        Search {
            ranks: self.rank.clone(),
            smoothings: self.smoothing.clone(),
            solvers: self.solver.clone(),
            l1: self.l1.clone(),
            l2: self.l2.clone(),
            held_out: self.held_out,
            validation: None,
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "The run")]
pub struct RunArgs {
    /// The most iterations of a run [default: 500, or 200 for gibbs]
    #[arg(long, value_name = "N")]
    iterations: Option<usize>,
    /// Stop when an iteration changes the objective by less than this fraction of the gain, or of
    /// the loss if that is less; 0 runs to the limit [default: 0.00001]
    #[arg(long, value_name = "FRACTION", allow_negative_numbers = true)]
    tolerance: Option<f64>,
    /// Run from this many starts, keep the best, and report how well they agree
    #[arg(long, default_value_t = 1, value_name = "N")]
    restarts: usize,
    /// Run from this many starts, and keep their mean as one model of N times the rank
    #[arg(long, default_value_t = 1, value_name = "N")]
    ensemble: usize,
}

impl RunArgs {
    pub fn apply(&self, mut fit: Fit) -> Fit {
        if let Some(iterations) = self.iterations {
            fit = fit.iterations(iterations);
        }
        if let Some(tolerance) = self.tolerance {
            fit = fit.tolerance(tolerance);
        }
        fit.restarts(self.restarts).ensemble(self.ensemble)
    }
}
