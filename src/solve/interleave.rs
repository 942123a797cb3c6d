//! Interleaved NMF of three matrices (thesis 9.3.2): nouns × dependencies, nouns × window words, and
//! dependencies × window words.
//!
//! Each matrix refits one factor, and hands it to the next. So an iteration is three half iterations
//! of plain NMF. The matrices share their columns, but each weighs them in its own way.

use std::ops::ControlFlow;

use ndarray::Array2;

use super::alternating::CHECK_INTERVAL;
use super::combine::{Outcome, best};
use super::driver::Driver;
use super::job::check_data;
use super::method::Profile;
use super::plan::plain_record;
use super::run_options::{Change, RunOptions};
use super::{Fit, Progress, Run, Worker, start};
use crate::backend::{Demand, Device, Pass, Projector, Rule, Setup};
use crate::dense::not_finite;
use crate::group::Processes;
use crate::limits::ensure_memory;
use crate::loss::LossScaling;
use crate::tensor::{Mode, Partition, Problem, Tensor};
use crate::{Error, ErrorKind, Kind, Loss, Model, Result, Solver, Stop, Training};

/// For each matrix, its two modes among nouns, dependencies and words, and which of them it refits.
const MATRICES: [([usize; 2], usize); 3] = [([0, 1], 0), ([0, 2], 1), ([1, 2], 0)];

/// For nouns, dependencies and words, the two matrices that have them, each with its mode.
const PLACES: [[(usize, usize); 2]; 3] = [[(0, 0), (1, 0)], [(0, 1), (2, 0)], [(1, 1), (2, 1)]];

impl Fit {
    /// Factorizes nouns × dependencies, nouns × words and dependencies × words together, by plain
    /// multiplicative updates under KL. It takes this fit's rank, iterations, tolerance, seed, restarts
    /// and device. The model has the three modes, and the weights of the first matrix.
    pub fn interleave(
        &self,
        matrices: [&Tensor; 3],
        mut watch: impl FnMut(Progress) -> ControlFlow<()> + Send,
    ) -> Result<Model> {
        let (rank, run_options) = self.checked_for_interleaving()?;
        if matrices.iter().any(|matrix| matrix.order() != 2) {
            return Err(Error::options("interleaving takes three matrices"));
        }
        let matrices = matrices.map(Partition::from);
        for matrix in &matrices {
            check_data(Kind::Ntf, rank, matrix)?;
        }
        let problems = aligned(matrices)?.map(|matrix| Problem::new(matrix, &[]));
        let bytes = problems.iter().map(|problem| problem.bytes_in_memory(1)).sum();
        ensure_memory(bytes, || "interleaving these matrices".into())?;
        rayon::scope(|_| {
            let (worker, device) = InterleavedWorker::new(&problems, rank, run_options, &self.device)?;
            let models = Driver::new(run_options, Processes::alone(), None, None, &mut watch)
                .drive(vec![worker], device)?;
            best(
                models.into_iter().map(|model| Outcome { objective: model.training().loss, model }).collect(),
                &run_options,
            )
        })
    }

    fn checked_for_interleaving(&self) -> Result<(usize, RunOptions)> {
        let profile = Profile {
            name: "interleaving".into(),
            iterations: 200,
            starts_from_a_model: false,
            has_restarts: true,
            has_ensembles: false,
            has_checkpoints: false,
            runs_on_every_device: true,
            runs_in_several_processes: false,
        };
        let mut request = self.request.clone();
        request.check_ranges()?;
        request.model.take_if(|kind| *kind == Kind::Ntf);
        request.loss.take_if(|loss| *loss == Loss::Kl);
        if request.solver == Solver::Mu {
            request.solver = Solver::Auto;
        }
        let (rank, run_options) = (request.rank(), RunOptions::take(&mut request, &profile)?);
        request.refuse_the_rest(&profile.name)?;
        Ok((rank, run_options))
    }
}

/// The matrices with only the labels that have entries in both of theirs.
fn aligned(mut matrices: [Partition; 3]) -> Result<[Partition; 3]> {
    // Dropping a label can leave another without entries.
    loop {
        let common = |[(a, i), (b, j)]: [(usize, usize); 2]| {
            common_labels(&matrices[a].modes()[i], &matrices[b].modes()[j])
        };
        let modes = PLACES.into_iter().map(common).collect::<Result<Vec<Mode>>>()?;
        let mut is_settled = true;
        for (matrix, (own, _)) in matrices.iter_mut().zip(MATRICES) {
            let is_kept: Vec<Vec<bool>> =
                (0..2).map(|at| is_among(&matrix.modes()[at], &modes[own[at]])).collect();
            let has_empty_rows =
                matrix.summary().marginals.iter().any(|marginal| marginal.entries.contains(&0));
            if has_empty_rows || is_kept.iter().any(|is_kept| is_kept.contains(&false)) {
                (*matrix, is_settled) = (matrix.retaining(&is_kept, 0.0)?, false);
            }
        }
        if is_settled {
            return Ok(matrices);
        }
    }
}

/// For each label of a mode, whether another has it.
fn is_among(mode: &Mode, other: &Mode) -> Vec<bool> {
    (0..mode.len()).map(|row| other.find(&mode.label(row)).is_some()).collect()
}

fn common_labels(first: &Mode, second: &Mode) -> Result<Mode> {
    let is_kept = is_among(first, second);
    if first.labels().is_none() || !is_kept.contains(&true) {
        return Err(Error::data(format!("the matrices share no label in the mode {}", first.name()))
            .with_hint("give nouns × dependencies, nouns × words and dependencies × words, in this order"));
    }
    Ok(first.retaining(&is_kept).0)
}

/// One backend for each matrix, all on one device.
struct InterleavedWorker<'a> {
    problems: &'a [Problem; 3],
    setups: [Setup; 3],
    scalings: [LossScaling; 3],
    run_options: RunOptions,
    backends: Vec<Box<dyn Projector + 'a>>,
}

impl<'a> InterleavedWorker<'a> {
    fn new(
        problems: &'a [Problem; 3],
        rank: usize,
        run_options: RunOptions,
        device: &Device,
    ) -> Result<(Self, Device)> {
        let plain = Setup::plain(Loss::Kl, Rule::Multiplicative, 2, rank);
        let setups = MATRICES.map(|(_, free)| Setup { free: vec![free], ..plain.clone() });
        let rows = problems.each_ref().map(|problem| problem.shape().iter().sum::<usize>() as f64);
        let mut demand = Demand { work: 0.0, host_bytes: 0 };
        for ((problem, setup), rows) in problems.iter().zip(&setups).zip(rows) {
            let run = Demand::work(setup, 2, problem.data.nonzeros() as f64, rows, run_options.iterations);
            demand.work += run * run_options.run_count() as f64;
            demand.host_bytes += problem.bytes_in_memory(1);
        }
        // Entries can be streamed and factors cannot, so the budget is divided by the rows. A little is
        // divided equally, for what each backend needs whatever its size.
        let fractions = rows.map(|own| 0.05 + 0.85 * own / rows.iter().sum::<f64>());
        let build_one = |device: &Device, at: usize| {
            let built = device.with_part_of_budget(fractions[at]).backend(&problems[at], &setups[at]);
            built.map_err(|error| match error.kind() {
                ErrorKind::OutOfMemory => error.in_context(format!(
                    "matrix {} gets {:.0}% of the budget, and",
                    at + 1,
                    100.0 * fractions[at]
                )),
                _ => error,
            })
        };
        let build = |device: &Device| (0..3).map(|at| build_one(device, at)).collect();
        let (backends, device) = device.place(demand, &Processes::alone(), build)?;
        let scalings = problems.each_ref().map(|problem| LossScaling::new(Loss::Kl, problem));
        Ok((Self { problems, setups, scalings, run_options, backends }, device))
    }
}

impl Worker for InterleavedWorker<'_> {
    type State = Model;

    fn start(&mut self, seed: u64) -> Result<Box<dyn Run<Model> + '_>> {
        for (at, backend) in self.backends.iter_mut().enumerate() {
            backend.load(&start::random(
                &self.problems[at],
                &self.setups[at],
                seed.wrapping_add(at as u64),
            ))?;
        }
        Ok(Box::new(InterleavedRun { worker: self, losses: Vec::new(), gains: Vec::new() }))
    }
}

struct InterleavedRun<'w, 'a> {
    worker: &'w mut InterleavedWorker<'a>,
    /// Of the three matrices together, after each iteration.
    losses: Vec<f64>,
    gains: Vec<f64>,
}

impl Run<Model> for InterleavedRun<'_, '_> {
    fn iterations(&self) -> usize {
        self.losses.len()
    }

    fn loss(&self) -> Option<f64> {
        self.losses.last().copied()
    }

    fn step(&mut self) -> Result<bool> {
        let InterleavedWorker { backends, scalings, run_options, .. } = &mut *self.worker;
        for (at, (_, free)) in MATRICES.into_iter().enumerate() {
            let backend = &mut backends[at];
            backend.sparse_pass(free, Pass::Measured)?;
            backend.measure(free, false)?;
            backend.update_rows(free, 0.0, None)?;
            backend.normalize(free)?;
            let (factor, next) = (backend.lend_factor(free)?, (at + 1) % 3);
            backends[next].copy_factor(1 - MATRICES[next].1, factor)?;
        }
        let (done, mut loss, mut gain) = (self.losses.len(), 0.0, 0.0);
        for (backend, scaling) in backends.iter_mut().zip(&*scalings) {
            let measured = backend.measures(done + 1)?[done].loss;
            loss += scaling.loss(measured);
            gain += scaling.gain(measured);
        }
        if !gain.is_finite() {
            return Err(not_finite(()));
        }
        self.losses.push(loss);
        self.gains.push(gain);
        let Some(recent) = self.gains.last_chunk::<{ CHECK_INTERVAL + 1 }>() else { return Ok(false) };
        let changes = recent.map(|earlier| Change { amount: gain - earlier, relative_to: gain, noise: 0.0 });
        // A random start lingers near the model of rank 1, with a gain below 0 that hardly moves.
        Ok(gain > 0.0 && run_options.has_converged(changes))
    }

    fn finish(self: Box<Self>, stop: Stop) -> Result<Model> {
        let Self { worker: InterleavedWorker { problems, setups, run_options, backends, .. }, losses, gains } =
            *self;
        let (state, words, rank) = (backends[0].state(false)?, backends[1].factor(1)?, setups[0].rank);
        let training = Training {
            options: plain_record((Kind::Ntf, Loss::Kl, Solver::Mu), rank, run_options),
            nonzeros: problems.iter().map(|problem| problem.data.nonzeros()).sum(),
            total: problems[0].data.summary().total,
            stop,
            loss: losses[losses.len() - 1],
            gain: gains[gains.len() - 1],
            history: losses,
            restarts: Vec::new(),
            stability: Vec::new(),
        };
        let mut heaviest_first: Vec<usize> = (0..rank).collect();
        heaviest_first.sort_by(|&a, &b| state.weights[b].total_cmp(&state.weights[a]));
        let sorted = |factor: &Array2<f32>| {
            Array2::from_shape_fn(factor.dim(), |(row, r)| factor[[row, heaviest_first[r]]])
        };
        let factors = state.factors.iter().chain([&words]).map(sorted).collect();
        let weights = heaviest_first
            .iter()
            .map(|&r| (f64::from(state.weights[r]) / problems[0].scale) as f32)
            .collect();
        let modes = PLACES.map(|[(matrix, mode), _]| problems[matrix].data.modes()[mode].clone());
        let totals =
            PLACES.map(|[(matrix, mode), _]| problems[matrix].data.summary().marginals[mode].totals.clone());
        Model::of_parts(modes.into(), factors, weights, totals.into(), training)
    }
}
