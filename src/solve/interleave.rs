//! Interleaved NMF of three matrices (thesis 9.3.2): nouns × dependencies, nouns × window words, and
//! dependencies × window words.
//!
//! Each matrix refits one factor, and hands it to the next. So an iteration is three half iterations
//! of plain NMF. The matrices share their columns, but each weighs them in its own way.

use std::ops::ControlFlow;

use super::fit::{Fit, Progress};
use super::run::{CHECK_EVERY, Yardstick};
use super::start;
use crate::backend::{Demand, Device, Pass, Projector, Rule, Setup};
use crate::limits::ensure_memory;
use crate::model::{Model, Options, Solver, Stop, Training};
use crate::tensor::{Mode, Problem, Tensor};
use crate::{Error, ErrorKind, Result};

/// For each matrix, its two modes among nouns, dependencies and words, and which of them it refits.
const MATRICES: [([usize; 2], usize); 3] = [([0, 1], 0), ([0, 2], 1), ([1, 2], 0)];

/// The matrices with only the labels that have entries in both of theirs.
fn aligned(mut matrices: [Tensor; 3]) -> Result<[Tensor; 3]> {
    let places = |of: usize| {
        (0..3)
            .filter_map(move |matrix| Some((matrix, MATRICES[matrix].0.iter().position(|&mode| mode == of)?)))
    };
    loop {
        let shared = |of: usize| {
            let [(a, i), (b, j)] = [0, 1].map(|at| places(of).nth(at).unwrap_or_default());
            let (first, second) = (&matrices[a].modes()[i], &matrices[b].modes()[j]);
            let is_kept: Vec<bool> =
                (0..first.len()).map(|row| second.find(&first.label(row)).is_some()).collect();
            match first.labels().is_some() && is_kept.contains(&true) {
                true => Ok(first.retaining(&is_kept).0),
                false => Err(Error::data(format!(
                    "the matrices share no label in the mode {}",
                    first.name()
                ))
                .with_hint(
                    "give nouns × dependencies, nouns × words and dependencies × words, in this order",
                )),
            }
        };
        let modes: [Mode; 3] = [shared(0)?, shared(1)?, shared(2)?];
        let mut is_settled = true;
        for (matrix, (own, _)) in matrices.iter_mut().zip(MATRICES) {
            let is_kept = |at: usize| {
                (0..matrix.shape()[at])
                    .map(|row| modes[own[at]].find(&matrix.modes()[at].label(row)).is_some())
                    .collect()
            };
            let is_kept: Vec<Vec<bool>> = (0..2).map(is_kept).collect();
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

impl Fit {
    /// Factorizes nouns × dependencies, nouns × words and dependencies × words together, by plain
    /// multiplicative updates under KL. It takes this fit's rank, iterations, tolerance, seed and
    /// device. The model has the three modes, and the weights of the first matrix.
    pub fn interleave(
        &self,
        matrices: [&Tensor; 3],
        mut watch: impl FnMut(Progress) -> ControlFlow<()> + Send,
    ) -> Result<Model> {
        let options = Options { solver: Solver::Mu, ..self.options.clone() };
        options.check()?;
        let Options { rank, iterations, tolerance, seed, .. } = self.options;
        let plain = Fit::ntf(rank).iterations(iterations).tolerance(tolerance).seed(seed);
        if self.options != plain.options || matrices.iter().any(|matrix| matrix.order() != 2) {
            return Err(Error::options(
                "interleaving takes three matrices, and no option but rank, iterations, tolerance, seed and device",
            ));
        }
        matrices.iter().try_for_each(|matrix| options.check_data(matrix))?;
        let (matrices, device) =
            (aligned(matrices.map(Tensor::clone))?, self.device.clone().unwrap_or_else(Device::auto));
        ensure_memory(matrices.iter().map(|matrix| matrix.bytes_in_memory(1)).sum(), || {
            "interleaving these matrices".into()
        })?;
        rayon::scope(|_| run(&matrices, &options, &device, &mut watch))
    }
}

/// One backend for each matrix, all on one device.
fn backends<'a>(
    problems: &'a [Problem; 3],
    setups: &[Setup; 3],
    options: &Options,
    device: &Device,
) -> Result<Vec<Box<dyn Projector + 'a>>> {
    let rows = problems.each_ref().map(|problem| problem.shape().iter().sum::<usize>() as f64);
    let mut demand = Demand { work: 0.0, host_bytes: 0 };
    for ((problem, setup), rows) in problems.iter().zip(setups).zip(rows) {
        demand.work += Demand::work(setup, 2, problem.tensor.nonzeros() as f64, rows, options.iterations);
        demand.host_bytes += problem.tensor.bytes_in_memory(1);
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
    Ok(device.place(demand, None, build)?.0)
}

fn run(
    matrices: &[Tensor; 3],
    options: &Options,
    device: &Device,
    watch: &mut impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Model> {
    let problems = matrices.each_ref().map(|matrix| Problem::new(matrix, &[]));
    let yardsticks = problems.each_ref().map(|problem| Yardstick::new(options, problem));
    let setups =
        MATRICES.map(|(_, free)| Setup { free: vec![free], ..Setup::plain(Rule::Kl, 2, options.rank) });
    let mut backends = backends(&problems, &setups, options, device)?;
    for (at, backend) in backends.iter_mut().enumerate() {
        backend.load(&start::random(&problems[at], &setups[at], options.seed.wrapping_add(at as u64)))?;
    }
    let (mut history, mut gains, mut stop) = (Vec::new(), Vec::new(), Stop::IterationLimit);
    while history.len() < options.iterations.max(1) && stop == Stop::IterationLimit {
        for (at, (_, free)) in MATRICES.into_iter().enumerate() {
            let backend = &mut backends[at];
            backend.sparse_pass(free, Pass::Measured)?;
            backend.measure(free, false)?;
            backend.update_rows(free, 0.0, None)?;
            backend.normalize(free)?;
            let (factor, next) = (backend.lend_factor(free)?, (at + 1) % 3);
            backends[next].copy_factor(1 - MATRICES[next].1, factor)?;
        }
        let (mut loss, mut gain) = (0.0, 0.0);
        for (backend, yardstick) in backends.iter_mut().zip(&yardsticks) {
            let measured = backend.measures(history.len() + 1)?[history.len()].loss;
            (loss, gain) = (loss + yardstick.loss(measured), gain + yardstick.gain(measured));
        }
        history.push(Some(loss).filter(|_| gain.is_finite()).ok_or(()).map_err(crate::dense::not_finite)?);
        gains.push(gain);
        Error::unless_onward(watch(Progress {
            restart: 0,
            iteration: history.len(),
            limit: options.iterations,
            loss: Some(loss),
        }))?;
        // A random start lingers near the model of rank 1, with a gain below 0 that hardly moves.
        let is_calm = |recent: &[f64; CHECK_EVERY + 1]| {
            recent.iter().all(|earlier| (earlier - gain).abs() < options.tolerance * gain)
        };
        stop = if gains.last_chunk().is_some_and(is_calm) { Stop::Converged } else { stop };
    }
    let (state, words) = (backends[0].state(false)?, backends[1].factor(1)?);
    let training = Training {
        options: options.clone(),
        nonzeros: matrices.iter().map(|matrix| matrix.nonzeros() as u64).sum(),
        total: matrices[0].summary().total,
        stop,
        loss: history[history.len() - 1],
        gain: gains[gains.len() - 1],
        history,
        restarts: Vec::new(),
        stability: Vec::new(),
    };
    let mut heaviest_first: Vec<usize> = (0..options.rank).collect();
    heaviest_first.sort_by(|&a, &b| state.weights[b].total_cmp(&state.weights[a]));
    let sorted = |factor: &ndarray::Array2<f32>| {
        ndarray::Array2::from_shape_fn(factor.dim(), |(row, r)| factor[[row, heaviest_first[r]]])
    };
    let weights =
        heaviest_first.iter().map(|&r| (f64::from(state.weights[r]) / problems[0].scale) as f32).collect();
    let places = [(0, 0), (0, 1), (1, 1)];
    let modes = places.map(|(matrix, mode)| matrices[matrix].modes()[mode].clone());
    let totals = places.map(|(matrix, mode)| matrices[matrix].summary().marginals[mode].totals.clone());
    Model::of_parts(
        modes.into(),
        state.factors.iter().chain([&words]).map(sorted).collect(),
        weights,
        totals.into(),
        training,
    )
}
