//! A plan that has met its tensor.

use super::plan::Plan;
use super::run_options::Runs;
use crate::backend::{Demand, Device, Projector, Setup, Task};
use crate::limits::{MAX_VALUE, ensure_memory};
use crate::loss::LossScaling;
use crate::tensor::{Partition, Problem, Weigher, indices_as_labels};
use crate::{
    Cause, Error, ErrorKind, Hint, Kind, Model, Operation, Result, Setting, Stop, Training, message,
};

pub(crate) struct Job {
    pub plan: Plan,
    pub problem: Problem,
    pub scaling: LossScaling,
    /// How the values were weighted.
    pub weigher: Weigher,
}

impl Job {
    /// Cuts the tensor, brings it into the terms of the initial model, and weights it.
    pub fn new(plan: Plan, data: Partition) -> Result<Self> {
        let mut data = data.cut(&plan.cuts)?;
        if let Some(init) = &plan.init {
            data = init.align(data, &plan.fixed)?.complete()?;
        }
        let weigher = Weigher::new(plan.weight, &data)?;
        data = weigher.apply(&data)?;
        Self::of_weighted(plan, data, weigher).map_err(|error| match error.cause() {
            Cause::NegativeValue(_) => {
                error.with_hint(Hint::pass(Setting::Model.to(Kind::Parafac)).when("to factorize signed data"))
            }
            _ => error,
        })
    }

    pub fn of_weighted(mut plan: Plan, data: Partition, weigher: Weigher) -> Result<Self> {
        check_data(plan.kind, plan.rank, &data)?;
        plan.checked.method_mut().settle(plan.rank, &data)?;
        let problem = Problem::new(data, &plan.fixed).distributed(plan.rank)?;
        Ok(Self { scaling: LossScaling::new(plan.loss, &problem), plan, problem, weigher })
    }

    /// The host's memory that the job needs, while its workers take `working` bytes and this many layouts.
    fn host_bytes(&self, working: u64, layouts: usize) -> u64 {
        let (plan, problem) = (&self.plan, &self.problem);
        let [used, all] =
            [problem.shape(), problem.data.shape()].map(|shape| shape.iter().sum::<usize>() as u64);
        let bytes_per_cell = match plan.run_options.runs {
            Runs::BestOf(_) => 4,
            Runs::MeanOf(_) => 8,
        };
        let models = (plan.run_options.run_count() as u64).saturating_mul(bytes_per_cell * plan.rank as u64);
        let running = used.saturating_mul(models).saturating_add(working);
        // The workers are gone by the time that the models get their empty rows back.
        let factors = running.max(all.saturating_mul(models));
        factors.saturating_add(16 * all + problem.bytes_in_memory(layouts))
    }

    /// Refuses the job if the machine has no room for it.
    pub fn ensure_memory(&self, working: u64, layouts: usize) -> Result<()> {
        let (data, rank) = (&self.problem.data, self.plan.rank);
        let [used, all] = [self.problem.shape(), data.shape()].map(|shape| shape.iter().sum::<usize>());
        let job =
            || format!("a model of rank {rank} with {all} rows, fitted to {} entries,", data.nonzeros());
        ensure_memory(self.host_bytes(working, layouts), job).map_err(|error| {
            if all > 2 * used {
                return error.with_hint(indices_as_labels());
            }
            let prepare =
                message!["have ", Operation::Write, " make a .polyad file of the input, which stays on disk"];
            error.with_hint(Hint::Lower(Setting::Rank)).with_hint(prepare)
        })
    }

    /// What a backend on this device keeps in the host's memory.
    fn backend_bytes(&self, device: &Device, setup: &Setup) -> u64 {
        let per_row = device.host_bytes_per_row(setup);
        let basis = match setup.task {
            Task::Svd { mode, columns } if per_row > 0 => 4 * self.problem.modes[mode].len() * columns,
            Task::Svd { .. } | Task::Updates | Task::Tucker { .. } => 0,
        };
        self.problem.held_rows().iter().sum::<usize>() as u64 * per_row + basis as u64
    }

    /// Lays the tensor out, and says on which device.
    pub fn backend(&self, setup: &Setup) -> Result<(Box<dyn Projector + '_>, Device)> {
        self.backend_beside(0, setup)
    }

    /// As [`Job::backend`], for a worker that takes `working` bytes of the host's memory itself.
    pub fn backend_beside(&self, working: u64, setup: &Setup) -> Result<(Box<dyn Projector + '_>, Device)> {
        let (problem, run_options, layouts) = (&self.problem, &self.plan.run_options, setup.free.len());
        // A job that no device could take is refused before one is opened.
        self.ensure_memory(working, layouts)?;
        let (entries, rows) = (problem.data.nonzeros() as f64, problem.shape().iter().sum::<usize>() as f64);
        let processes = problem.data.processes();
        let run = Demand::work(setup, problem.order(), entries, rows, run_options.iterations);
        let work = run * run_options.run_count() as f64 / processes.count() as f64;
        self.plan.device.place(
            Demand { work, host_bytes: self.host_bytes(working, layouts) },
            processes,
            |device| {
                self.ensure_memory(working + self.backend_bytes(device, setup), layouts)?;
                device.backend(problem, setup)
            },
        )
    }

    /// The model with its true loss, where rounding has blurred the one that a backend measured.
    pub fn with_true_loss(&self, model: Model, measured: f64) -> Model {
        if self.scaling.is_blurred(measured) { model.measured_again(&self.problem) } else { model }
    }

    /// From losses as a backend measures them.
    pub fn training(&self, stop: Stop, loss: f64, losses: &[f64]) -> Training {
        Training {
            options: self.plan.record(),
            nonzeros: self.problem.data.nonzeros(),
            total: self.problem.data.summary().total,
            stop,
            loss: self.scaling.loss(loss),
            gain: self.scaling.gain(loss),
            history: losses.iter().map(|&loss| self.scaling.loss(loss)).collect(),
            restarts: Vec::new(),
            stability: Vec::new(),
        }
    }
}

/// What every method asks of its data.
pub(super) fn check_data(kind: Kind, rank: usize, data: &Partition) -> Result<()> {
    // First, since even a pass over the rows takes seconds if there are a billion.
    let rows: usize = data.shape().iter().sum();
    let job = || format!("a model of rank {rank} with {rows} rows");
    ensure_memory(rows as u64 * (32 + 4 * rank as u64), job).map_err(|error| {
        let has_gaps = rows as u64 > data.order() as u64 * data.nonzeros();
        error.with_hint(if has_gaps { indices_as_labels() } else { Hint::Lower(Setting::Rank) })
    })?;
    if kind.is_non_negative()
        && let Some((value, place)) = data.negative_value()
    {
        return Err(Error::new(ErrorKind::Data, Cause::NegativeValue(value)).at(place));
    }
    let (largest, least) = (data.summary().largest.max(-data.summary().smallest), 1.0 / MAX_VALUE);
    if !(least..=MAX_VALUE).contains(&largest) {
        let cause =
            format!("the largest value is {largest:e}, but it must be from {least:.0e} to {MAX_VALUE:e}");
        return Err(Error::too_large(cause).with_hint("change the unit of the values"));
    }
    Ok(())
}
