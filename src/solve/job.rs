//! A fit that has met its tensor: its backend, its starts, and the model that its runs come to.

use super::momentum::OPENING;
use super::run::{Record, Run, Yardstick};
use super::start;
use crate::Result;
use crate::backend::{Backend, Device, Rule, Setup, State};
use crate::limits::ensure_memory;
use crate::model::{Model, Options, Restart, Stop, Training};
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
        let models = (options.restarts as u64).saturating_mul(4 * options.rank as u64);
        // The backend is gone by the time that the models get their empty rows back.
        let factors = used
            .saturating_mul(models.saturating_add(device.host_bytes_per_row(&setup)))
            .max(all.saturating_mul(models));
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

    pub fn backend(&self) -> Result<Box<dyn Backend + 'a>> {
        let compile = || self.device.is_gpu().then(|| self.compile_kernels());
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

    fn model(&self, state: State, record: &Record) -> Result<Model> {
        let (summary, end) = (self.problem.tensor.summary(), record.end);
        let loss = end.map_or(f64::NAN, |end| end.loss);
        let training = Training {
            options: self.options.clone(),
            nonzeros: self.problem.tensor.nonzeros() as u64,
            total: summary.total,
            stop: end.map_or(Stop::IterationLimit, |end| end.stop),
            loss: self.yardstick.loss(loss),
            gain: self.yardstick.gain(loss),
            history: record.losses.iter().map(|&loss| self.yardstick.loss(loss)).collect(),
            restarts: Vec::new(),
            stability: Vec::new(),
        };
        let scales = self.setup.has_penalties().then_some(state.scales);
        Model::from_solution(self.problem, state.factors, &state.weights, scales, training)
    }

    /// The model with the lowest objective, and how well the others agree with it.
    pub fn best_model(&self, runs: Vec<(State, Record)>) -> Result<Model> {
        let objective = |run: &usize| runs[*run].1.end.map_or(f64::INFINITY, |end| end.objective);
        let best = (0..runs.len()).min_by(|a, b| objective(a).total_cmp(&objective(b))).unwrap_or(0);
        let mut models =
            runs.into_iter().map(|(state, record)| self.model(state, &record)).collect::<Result<Vec<_>>>()?;
        let (mut restarts, mut stability) = (Vec::new(), Vec::new());
        for (run, model) in models.iter().enumerate().filter(|_| models.len() > 1) {
            let comparison = models[best].compare(model)?;
            let seed = self.options.seed.wrapping_add(run as u64);
            restarts.push(Restart { seed, loss: model.training().loss, score: comparison.score });
            stability.resize(self.options.rank, 0.0);
            for pair in comparison.pairs.iter().filter(|_| run != best) {
                stability[pair.first] += pair.congruence / (models.len() - 1) as f64;
            }
        }
        Ok(models.swap_remove(best).with_restarts(restarts, stability))
    }
}
