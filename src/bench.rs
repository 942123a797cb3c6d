//! Times a fit's kernels on its device, and checks the results that it times.

use std::time::{Duration, Instant};

use ndarray::s;
use serde::Serialize;

use crate::backend::{Backend, Pass, Precision, Reference, State};
use crate::solve::alternating::{CHECK_INTERVAL, Record, UpdateRun, Updates};
use crate::solve::{Checked, Job, Plan, Run};
use crate::verify::{Verdict, pass_check};
use crate::{Error, Fit, Result, Tensor};

/// One step of an iteration, over all modes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// What the step is.
    pub name: &'static str,
    /// Its median time.
    pub seconds: f64,
}

/// What one iteration of a fit costs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Timings {
    /// The time to lay the tensor out on the device, in seconds.
    pub prepare: f64,
    /// One for each of [`Timings::KERNELS`].
    /// Each is waited for, which costs a GPU some 0.07 ms per mode that a real run does not pay.
    pub kernels: Vec<Timing>,
    /// The median time of an iteration of a real run, in seconds.
    pub iteration: f64,
    /// The bytes that the sparse passes of one iteration read and write, were nothing cached.
    pub pass_bytes: f64,
    /// On a GPU, the threads that shared a row in the sparse pass.
    pub lanes: Option<usize>,
    /// The sparse pass against the reference, on a sample of rows.
    pub verdict: Verdict,
}

impl Timings {
    /// The steps that refit a mode. The update includes its Gram matrix or column sums.
    pub const KERNELS: [&str; 3] = ["sparse pass", "row update", "normalize"];
}

/// Times a fit on a tensor, repeating each measurement for about `duration`.
pub fn fit(fit: &Fit, tensor: &Tensor, duration: Duration) -> Result<Timings> {
    let began = Instant::now();
    with_backend(fit, tensor, |updates, backend| {
        backend.finish()?;
        let (prepare, start) =
            (began.elapsed().as_secs_f64(), updates.start(updates.job.plan.run_options.seed));
        let verdict = check_sample(updates, backend, &start)?;
        let iteration = time_iterations(updates, backend, start, duration)?;
        let kernels = time_kernels(updates, backend, duration)?;
        let lanes = updates.job.plan.device.lanes(&updates.setup);
        Ok(Timings { prepare, kernels, iteration, pass_bytes: pass_bytes(updates), lanes, verdict })
    })
}

/// The time that each of [`Timings::KERNELS`] takes in all, over this many iterations of a fit.
pub fn kernels(fit: &Fit, tensor: &Tensor, iterations: u64) -> Result<[Duration; 3]> {
    with_backend(fit, tensor, |updates, backend| {
        backend.load(&updates.start(updates.job.plan.run_options.seed))?;
        time_round(updates, backend)?;
        let mut totals = [Duration::ZERO; 3];
        for _ in 0..iterations {
            for (total, seconds) in totals.iter_mut().zip(time_round(updates, backend)?) {
                *total += Duration::from_secs_f64(seconds);
            }
        }
        Ok(totals)
    })
}

/// Here `auto` stands for its GPU, however small the tensor is, and a run never ends by itself.
fn with_backend<T: Send>(
    fit: &Fit,
    tensor: &Tensor,
    time: impl FnOnce(&Updates, &mut dyn Backend) -> Result<T> + Send,
) -> Result<T> {
    let mut plan = Plan::new(&fit.clone().tolerance(0.0).iterations(usize::MAX))?;
    plan.device = plan.device.for_large_jobs();
    rayon::scope(|_| {
        let job = Job::new(plan, tensor.into())?;
        match &job.plan.checked {
            Checked::Alternating(method) => {
                let updates = method.updates(&job);
                time(&updates, &mut *job.backend(&updates.setup)?.0)
            }
            Checked::Gibbs(_) | Checked::Svd(_) | Checked::Tucker(_) => {
                Err(Error::options("only the updates of ntf and parafac have these kernels to time"))
            }
        }
    })
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

fn time_iterations(
    updates: &Updates,
    backend: &mut dyn Backend,
    start: State,
    duration: Duration,
) -> Result<f64> {
    let mut run = UpdateRun::new(updates, backend, start, Record::default())?;
    run.step()?;
    run.backend.finish()?;
    let (began, mut seconds, mut batch) = (Instant::now(), Vec::new(), 1);
    while seconds.is_empty() || began.elapsed() < duration {
        let batch_began = Instant::now();
        for _ in 0..batch {
            run.step()?;
        }
        run.backend.finish()?;
        let each = batch_began.elapsed().as_secs_f64() / batch as f64;
        seconds.push(each);
        // Batches long enough to hide the wait at their end.
        batch = ((0.02 / each) as usize).clamp(1, 16 * CHECK_INTERVAL);
    }
    Ok(median(seconds))
}

/// The seconds of each of [`Timings::KERNELS`] in one sweep over the modes.
fn time_round(updates: &Updates, backend: &mut dyn Backend) -> Result<[f64; 3]> {
    let (setup, mut round) = (&updates.setup, [0.0; 3]);
    backend.set_rule(setup.rule, setup.regularization());
    for &mode in &setup.free {
        for (step, seconds) in round.iter_mut().enumerate() {
            let began = Instant::now();
            match step {
                0 => backend.sparse_pass(mode, Pass::Sums),
                1 => backend.update_rows(mode, 0.0, None),
                _ => backend.normalize(mode),
            }?;
            backend.finish()?;
            *seconds += began.elapsed().as_secs_f64();
        }
    }
    Ok(round)
}

fn time_kernels(updates: &Updates, backend: &mut dyn Backend, duration: Duration) -> Result<Vec<Timing>> {
    // The first round may compile a kernel.
    time_round(updates, backend)?;
    let (began, mut rounds) = (Instant::now(), Vec::new());
    while rounds.is_empty() || began.elapsed() < duration {
        rounds.push(time_round(updates, backend)?);
    }
    let timing =
        |(step, name)| Timing { name, seconds: median(rounds.iter().map(|round| round[step]).collect()) };
    Ok(Timings::KERNELS.into_iter().enumerate().map(timing).collect())
}

fn pass_bytes(updates: &Updates) -> f64 {
    let (setup, problem) = (&updates.setup, &updates.job.problem);
    let (rank, entries) = (setup.rank, problem.data.nonzeros() as usize);
    let cell = match setup.precision {
        Precision::F32 => 4,
        Precision::Mixed => 2,
    };
    let per_entry = 4 * problem.order() + (problem.order() - 1) * rank * cell;
    setup.free.iter().map(|&mode| (entries * per_entry + problem.modes[mode].len() * rank * 4) as f64).sum()
}

/// The reference is slow, so it does only every so many rows.
fn check_sample(updates: &Updates, backend: &mut dyn Backend, start: &State) -> Result<Verdict> {
    const CELLS: usize = 1 << 24;
    let Updates { job, setup, .. } = updates;
    let stride = (job.problem.data.nonzeros() as usize * setup.rank).div_ceil(CELLS);
    let (mut verdict, mut reference) =
        (Verdict::default(), Reference::new(&job.problem, setup)?.only_every(stride));
    backend.load(start)?;
    reference.load(start)?;
    for &mode in &setup.free {
        backend.sparse_pass(mode, Pass::Sums)?;
        reference.sparse_pass(mode, Pass::Sums)?;
        let (sums, is_signed) = (reference.sums(mode)?, job.problem.data.summary().smallest < 0.0);
        let terms = if is_signed { reference.magnitudes(mode) } else { sums.clone() };
        let [found, sums, terms] =
            [backend.sums(mode)?, sums, terms].map(|matrix| matrix.slice(s![..;stride, ..]).to_owned());
        verdict.checks.push(pass_check(job, mode, setup.precision, &found, &sums, &terms));
    }
    Ok(verdict)
}
