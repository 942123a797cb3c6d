//! A fit that has met its tensor: its backend, its starts, and the model that its runs come to.

use super::run::{End, Record, Run, Yardstick};
use super::start;
use crate::Result;
use crate::backend::{Backend, Demand, Device, Projector, Setup, State, Task};
use crate::limits::ensure_memory;
use crate::model::{Model, Options, Restart, Solver, Stop, Training};
use crate::tensor::{INDICES_AS_LABELS, Problem};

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
        let setup = options.setup(&problem.shape(), problem.scale);
        let job = Self { options, problem, setup, device, yardstick: Yardstick::new(options, problem), init };
        job.ensure_memory(&job.device).map(|()| job)
    }

    /// The host's memory that the job needs, with a backend that takes this much of it for each row.
    fn host_bytes(&self, backend_bytes_per_row: u64) -> u64 {
        let (options, problem, tensor) = (self.options, self.problem, self.problem.tensor);
        let rows = |shape: Vec<usize>| shape.iter().sum::<usize>() as u64;
        let (held, used, all) = (rows(problem.held_rows()), rows(problem.shape()), rows(tensor.shape()));
        let models = (options.runs() as u64)
            .saturating_mul(if options.ensemble > 1 { 8 } else { 4 } * options.rank as u64);
        let basis = match self.setup.task {
            Task::Svd { mode, columns } if backend_bytes_per_row > 0 => {
                4 * problem.modes[mode].len() * columns
            }
            _ => 0,
        };
        let running = used.saturating_mul(models).saturating_add(held * backend_bytes_per_row + basis as u64);
        // The backend is gone by the time that the models get their empty rows back.
        let factors = running.max(all.saturating_mul(models));
        factors.saturating_add(16 * all + tensor.bytes_in_memory(self.setup.free.len()))
    }

    fn ensure_memory(&self, device: &Device) -> Result<()> {
        let (tensor, rank) = (self.problem.tensor, self.options.rank);
        let [used, all] = [self.problem.shape(), tensor.shape()].map(|shape| shape.iter().sum::<usize>());
        let job =
            || format!("a model of rank {rank} with {all} rows, fitted to {} entries,", tensor.nonzeros());
        ensure_memory(self.host_bytes(device.host_bytes_per_row(&self.setup)), job).map_err(|error| {
            error.with_hint(if all > 2 * used {
                INDICES_AS_LABELS
            } else {
                "lower --rank, or `polyad convert` the input to a .polyad file, which stays on disk"
            })
        })
    }

    /// Lays the tensor out, and says on which device.
    pub fn backend(&self) -> Result<(Box<dyn Projector + 'a>, Device)> {
        let (problem, tensor) = (self.problem, self.problem.tensor);
        let (entries, rows) = (tensor.all_nonzeros() as f64, problem.shape().iter().sum::<usize>() as f64);
        let run = Demand::work(&self.setup, problem.order(), entries, rows, self.options.iterations);
        let processes = tensor.group().map_or(1, |group| group.size());
        let work = run * self.options.runs() as f64 / processes as f64;
        self.device.place(Demand { work, host_bytes: self.host_bytes(0) }, tensor.group(), |device| {
            self.ensure_memory(device)?;
            device.backend(problem, &self.setup)
        })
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
