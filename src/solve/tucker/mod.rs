//! Tucker decomposition by higher-order orthogonal iteration, with one step of subspace iteration
//! in the place of each SVD (HOQRI). So the unfolding Y is never held whole.

mod decomposition;
mod start;

use ndarray::ArrayD;
use serde::{Deserialize, Serialize};

pub(crate) use self::decomposition::Decomposition;
use super::combine::Outcome;
use super::driver::Driver;
use super::method::{Method, Profile};
use super::request::Request;
use super::run_options::Change;
use super::{Job, Plan, Run, Worker};
use crate::backend::{Projector, Setup, Task};
use crate::dense::RowMajor;
use crate::io::container::{Container, Contents, damaged};
use crate::limits::MAX_CORE_CELLS;
use crate::tensor::Partition;
use crate::{Error, Hint, Model, OptionsV1, Result, Setting, Stop};

pub(crate) struct Tucker {
    /// One for each mode, or empty if all have the plan's rank.
    ranks: Vec<usize>,
}

impl Tucker {
    pub(super) fn take(request: &mut Request) -> Self {
        Self { ranks: if request.ranks.len() > 1 { std::mem::take(&mut request.ranks) } else { Vec::new() } }
    }

    /// A factor cannot use more columns than it has rows, or than the others have combinations.
    fn usable_ranks(&self, rank: usize, shape: &[usize]) -> Vec<usize> {
        let asked = |(mode, &rows): (usize, &usize)| self.ranks.get(mode).copied().unwrap_or(rank).min(rows);
        let ranks: Vec<usize> = shape.iter().enumerate().map(asked).collect();
        let cells = core_cells(&ranks);
        ranks.iter().map(|&rank| (cells / rank as u128).min(rank as u128) as usize).collect()
    }

    pub fn setup(&self, rank: usize, shape: &[usize]) -> Setup {
        let ranks = self.usable_ranks(rank, shape);
        let widest = ranks.iter().copied().max().unwrap_or(1);
        Setup::projection(Task::Tucker { ranks }, shape.len(), widest)
    }
}

fn core_cells(ranks: &[usize]) -> u128 {
    ranks.iter().map(|&rank| rank as u128).product()
}

impl Method for Tucker {
    fn profile(&self) -> Profile {
        Profile {
            name: "a Tucker model".into(),
            iterations: 500,
            starts_from_a_model: false,
            has_restarts: true,
            has_ensembles: false,
            has_checkpoints: true,
            runs_on_every_device: true,
            runs_in_several_processes: false,
        }
    }

    fn settle(&mut self, rank: usize, data: &Partition) -> Result<()> {
        if ![0, data.order()].contains(&self.ranks.len()) {
            return Err(Error::wrong_length(Setting::Rank, self.ranks.len(), data.order()));
        }
        let cells = core_cells(&self.usable_ranks(rank, &data.shape()));
        if cells > MAX_CORE_CELLS as u128 {
            let cause = format!("the core would have {cells} cells, but the limit is {MAX_CORE_CELLS}");
            return Err(Error::too_large(cause).with_hint(Hint::Lower(Setting::Rank)));
        }
        Ok(())
    }

    fn record(&self, options: &mut OptionsV1) {
        options.ranks.clone_from(&self.ranks);
    }

    fn kernels(&self, plan: &Plan, shape: &[usize], _: f64) -> Option<Setup> {
        Some(self.setup(plan.rank, shape))
    }

    fn run(&self, job: &Job, driver: &mut Driver) -> Result<Vec<Outcome>> {
        let setup = &self.setup(job.plan.rank, &job.problem.shape());
        let (mut projector, device) = job.backend(setup)?;
        let states = driver.drive(vec![TuckerWorker { job, setup, projector: &mut *projector }], device)?;
        drop(projector);
        let outcome = |state: TuckerState| {
            let model = state.into_model(job)?;
            Ok(Outcome { objective: model.training().loss, model })
        };
        states.into_iter().map(outcome).collect()
    }
}

#[derive(Clone)]
pub(crate) struct TuckerState {
    decomposition: Decomposition,
    record: Record,
}

/// Checkpoints store it.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    /// ‖M‖² after each iteration.
    squared_norms: Vec<f64>,
    /// For the last three iterations, the squared singular values of all the core's unfoldings.
    spectra: Vec<Vec<f64>>,
    stop: Option<Stop>,
}

impl Record {
    /// How ‖M‖² has changed in the last two iterations, and each singular value too: a heavy one makes up
    /// nearly all of the norm, and comes to rest long before the others.
    fn changes(&self) -> Option<Vec<Change>> {
        /// A value is judged as if the norm were that of no more than so many of its size.
        const VALUES: f64 = 64.0;
        const ROUNDING: f64 = 4.0 * f32::EPSILON as f64;
        let (&norms, [first, second, last]) =
            (self.squared_norms.last_chunk::<3>()?, self.spectra.last_chunk()?);
        if first.len() != last.len() || second.len() != last.len() {
            return None;
        }
        let (norm, mut changes) = (norms[2], Vec::new());
        let mut add = |[first, second, last]: [f64; 3], times: f64| {
            let (relative_to, noise) = (norm.min(times * last), ROUNDING * last);
            changes.extend([second - first, last - second].map(|amount| Change {
                amount,
                relative_to,
                noise,
            }));
        };
        add(norms, 1.0);
        let (mut faint, series) = ([0.0; 3], || (0..last.len()).map(|at| [first[at], second[at], last[at]]));
        let is_faint = |values: &[f64; 3]| values[2] < ROUNDING * norm;
        for values in series().filter(is_faint) {
            faint = std::array::from_fn(|at| faint[at] + values[at]);
        }
        // Faint values carry the rounding errors of the heavy ones. Once they stop rising, only those move them.
        for values in series().filter(|values| !is_faint(values) || faint.is_sorted()) {
            add(values, VALUES);
        }
        Some(changes)
    }
}

impl TuckerState {
    pub fn into_model(self, job: &Job) -> Result<Model> {
        let Self { mut decomposition, record } = self;
        decomposition.make_unique()?;
        let losses: Vec<f64> = record.squared_norms.iter().map(|norm| -0.5 * norm).collect();
        let (stop, loss) =
            (record.stop.unwrap_or(Stop::IterationLimit), losses.last().copied().unwrap_or(0.0));
        let (Decomposition { factors, core }, training) = (decomposition, job.training(stop, loss, &losses));
        Ok(job.with_true_loss(Model::from_tucker(&job.problem, factors, &core, training)?, loss))
    }
}

pub(crate) struct TuckerWorker<'a> {
    pub job: &'a Job,
    pub setup: &'a Setup,
    pub projector: &'a mut dyn Projector,
}

impl Worker for TuckerWorker<'_> {
    type State = TuckerState;

    fn start(&mut self, seed: u64) -> Result<Box<dyn Run<TuckerState> + '_>> {
        let decomposition = Decomposition::start(&self.job.problem, self.setup, self.projector, seed)?;
        self.resume(seed, TuckerState { decomposition, record: Record::default() })
    }

    fn resume(&mut self, _: u64, state: TuckerState) -> Result<Box<dyn Run<TuckerState> + '_>> {
        state.decomposition.load(self.projector)?;
        Ok(Box::new(TuckerRun { job: self.job, projector: self.projector, state }))
    }

    fn has_ended(state: &TuckerState) -> bool {
        state.record.stop.is_some()
    }

    fn write<'s>(
        state: &'s TuckerState,
        prefix: &str,
        contents: &mut Contents<'s>,
    ) -> Result<serde_json::Value> {
        contents.add_matrices(&format!("{prefix}factor"), &state.decomposition.factors);
        contents.add(format!("{prefix}core"), state.decomposition.core.cells());
        Ok(serde_json::json!(state.record))
    }

    fn read(&self, file: &Container, prefix: &str, record: serde_json::Value) -> Result<TuckerState> {
        let shape = self.job.problem.shape();
        let ranks: Vec<usize> = (0..shape.len()).map(|mode| self.setup.columns(mode)).collect();
        let factors = file.matrices(&format!("{prefix}factor"), shape.into_iter().zip(ranks.clone()))?;
        let cells = file.array(&format!("{prefix}core"), &[ranks.iter().product()])?.to_vec();
        let core = ArrayD::from_shape_vec(ranks, cells).map_err(damaged)?;
        Ok(TuckerState {
            decomposition: Decomposition { factors, core },
            record: serde_json::from_value(record).map_err(damaged)?,
        })
    }
}

struct TuckerRun<'a> {
    job: &'a Job,
    projector: &'a mut dyn Projector,
    state: TuckerState,
}

impl Run<TuckerState> for TuckerRun<'_> {
    fn iterations(&self) -> usize {
        self.state.record.squared_norms.len()
    }

    fn loss(&self) -> Option<f64> {
        self.state.record.squared_norms.last().map(|norm| self.job.scaling.loss(-0.5 * norm))
    }

    fn step(&mut self) -> Result<bool> {
        let TuckerState { decomposition, record } = &mut self.state;
        let mut spectrum = Vec::new();
        for mode in 0..self.job.problem.order() {
            spectrum.extend(decomposition.refit(self.projector, mode)?.pow2());
        }
        record.squared_norms.push(decomposition.core.pow2().sum());
        record.spectra.push(spectrum);
        record.spectra.drain(..record.spectra.len().saturating_sub(3));
        Ok(record.changes().is_some_and(|changes| self.job.plan.run_options.has_converged(changes)))
    }

    fn pause(&mut self) -> Result<TuckerState> {
        Ok(self.state.clone())
    }

    fn finish(mut self: Box<Self>, stop: Stop) -> Result<TuckerState> {
        self.state.record.stop = Some(stop);
        Ok(self.state)
    }
}
