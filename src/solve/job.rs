//! A fit that has met its tensor: its backend, its starts, and the model that its runs come to.

use super::lanczos::basis_size;
use super::momentum::OPENING;
use super::run::{End, Record, Run, Yardstick};
use super::start;
use crate::Result;
use crate::backend::{Backend, Device, Projector, Rule, Setup, State};
use crate::limits::ensure_memory;
use crate::model::{Kind, Model, Options, Restart, Solver, Stop, Training};
use crate::tensor::{INDICES_AS_LABELS, Problem, Tensor};

pub(super) struct Job<'a> {
    pub options: &'a Options,
    pub problem: &'a Problem<'a>,
    pub setup: Setup,
    pub device: Device,
    pub yardstick: Yardstick,
    init: Option<&'a Model>,
}

impl<'a> Job<'a> {
    pub fn new(
        options: &'a Options,
        problem: &'a Problem,
        device: Device,
        init: Option<&'a Model>,
    ) -> Result<Self> {
        let (setup, tensor) = (options.setup(problem), problem.tensor);
        let (used, all) =
            (problem.shape().iter().sum::<usize>() as u64, tensor.shape().iter().sum::<usize>() as u64);
        let models = (options.runs() as u64)
            .saturating_mul(if options.ensemble > 1 { 8 } else { 4 } * options.rank as u64);
        // The backend is gone by the time that the models get their empty rows back.
        let factors = used
            .saturating_mul(models.saturating_add(device.host_bytes_per_row(&setup)))
            .max(all.saturating_mul(models));
        let shortest = problem.shape().into_iter().min().unwrap_or(0);
        let basis = if options.model == Kind::Svd {
            4 * shortest * basis_size(options.rank).0.min(shortest)
        } else {
            0
        };
        let factors = factors.saturating_add(basis as u64);
        let job = || {
            format!(
                "a model of rank {} with {all} rows, fitted to {} entries,",
                options.rank,
                tensor.nonzeros()
            )
        };
        ensure_memory(factors.saturating_add(16 * all + tensor.bytes_in_memory(setup.free.len())), job)
            .map_err(|error| {
                error.with_help(if all > 2 * used {
                    INDICES_AS_LABELS
                } else {
                    "lower --rank, or `polyad convert` the input to a .polyad file, which stays on disk"
                })
            })?;
        Ok(Self { options, problem, setup, device, yardstick: Yardstick::new(options, problem), init })
    }

    pub fn backend(&self) -> Result<Box<dyn Projector + 'a>> {
        let compile =
            || (self.device.is_gpu() && !self.options.model.is_orthogonal()).then(|| self.compile_kernels());
        rayon::join(|| self.device.backend(self.problem, &self.setup), compile).0
    }

    /// Kernels depend on the setup and the order alone. So a short run on a tiny tensor, with one
    /// row long enough to be folded, compiles them all while the real tensor is being laid out.
    /// Any failure will recur in the real run.
    fn compile_kernels(&self) -> Result<()> {
        let (order, free) = (self.problem.order(), self.setup.free[0]);
        let index = |row: u32| (0..order).map(|mode| if mode == free { 0 } else { row }).collect::<Vec<_>>();
        let tensor = Tensor::from_entries(&vec![128; order], (0..128).map(|row| (index(row), 1.0)))?;
        let options = Options {
            iterations: if self.setup.rule == Rule::Hals { OPENING + 1 } else { 1 },
            tolerance: 0.0,
            ..self.options.clone()
        };
        let problem = Problem::new(&tensor, &[]);
        let mut backend = self.device.backend(&problem, &self.setup)?;
        let state = start::random(&problem, &self.setup, 0);
        Run::new(&mut *backend, &self.setup, &options, self.yardstick, &state, Record::default())?
            .finish()
            .map(drop)
    }

    pub fn start(&self, restart: usize) -> State {
        match self.init {
            Some(model) => start::from_model(self.problem, &self.setup, model, self.options.seed, None),
            None => start::random(self.problem, &self.setup, self.options.seed.wrapping_add(restart as u64)),
        }
    }

    /// Takes the state, so that its memory is free during the run.
    pub fn run<'b>(&'b self, backend: &'b mut dyn Backend, state: State, record: Record) -> Result<Run<'b>> {
        Run::new(backend, &self.setup, self.options, self.yardstick, &state, record)
    }

    /// From losses as a backend measures them.
    pub fn training(&self, stop: Stop, loss: f64, losses: &[f64]) -> Training {
        Training {
            options: self.options.clone(),
            nonzeros: self.problem.tensor.all_nonzeros(),
            total: self.problem.tensor.summary().total,
            stop,
            loss: self.yardstick.loss(loss),
            gain: self.yardstick.gain(loss),
            history: losses.iter().map(|&loss| self.yardstick.loss(loss)).collect(),
            restarts: Vec::new(),
            stability: Vec::new(),
        }
    }

    /// A finished run's model, with its objective.
    pub fn model(&self, (state, record): (State, Record)) -> Result<(Model, f64)> {
        let End { stop, loss, objective } = record.end.unwrap_or(End {
            stop: Stop::IterationLimit,
            loss: f64::NAN,
            objective: f64::INFINITY,
        });
        let (training, scales) =
            (self.training(stop, loss, &record.losses), self.setup.has_penalties().then_some(state.scales));
        Ok((Model::from_solution(self.problem, state.factors, &state.weights, scales, training)?, objective))
    }

    /// The mean of an ensemble's runs, or else the best.
    pub fn final_model(&self, mut runs: Vec<(Model, f64)>) -> Result<Model> {
        if self.options.ensemble == 1 && self.options.solver != Solver::Gibbs {
            return self.best_model(runs);
        }
        let first = runs.remove(0).0;
        Ok(first.mean_with(runs.into_iter().map(|run| run.0).collect()).measured_on(self.problem.tensor))
    }

    /// The model with the lowest objective, and how well the others agree with it.
    fn best_model(&self, runs: Vec<(Model, f64)>) -> Result<Model> {
        let best = (0..runs.len()).min_by(|&a, &b| runs[a].1.total_cmp(&runs[b].1)).unwrap_or(0);
        let mut models: Vec<Model> = runs.into_iter().map(|(model, _)| model).collect();
        let (mut restarts, mut stability) = (Vec::new(), Vec::new());
        for (run, model) in models.iter().enumerate().filter(|_| models.len() > 1) {
            let comparison = models[best].compare(model)?;
            let seed = self.options.seed.wrapping_add(run as u64);
            restarts.push(Restart { seed, loss: model.training().loss, score: comparison.score });
            stability.resize(model.rank(), 0.0);
            for pair in comparison.pairs.iter().filter(|_| run != best) {
                stability[pair.first] += pair.congruence / (models.len() - 1) as f64;
            }
        }
        Ok(models.swap_remove(best).with_restarts(restarts, stability))
    }
}
