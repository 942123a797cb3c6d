//! Times a fit's kernels on its device, and checks the results that it times.

use std::time::{Duration, Instant};

use ndarray::s;
use serde::Serialize;

use super::fit::Fit;
use super::job::Job;
use super::run::{CHECK_EVERY, Record};
use super::verify::{Verdict, pass_check};
use crate::backend::{Backend, Pass, Precision, Reference, State};
use crate::model::Options;
use crate::tensor::Tensor;
use crate::{Error, Result};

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

impl Fit {
    fn alternating(&self) -> Result<Self> {
        match self.options.model.is_orthogonal() {
            true => Err(Error::options("only ntf and parafac have these kernels to time")),
            false => Ok(self.clone()),
        }
    }

    /// The time that each of [`Timings::KERNELS`] takes in all, over this many iterations.
    pub fn time_kernels(&self, tensor: &Tensor, iterations: u64) -> Result<[Duration; 3]> {
        self.alternating()?.with_job(tensor, |job| {
            let (mut backend, _) = job.backend()?;
            backend.load(&job.start(0))?;
            time_round(job, &mut *backend)?;
            (0..iterations).try_fold([Duration::ZERO; 3], |total, _| {
                let round = time_round(job, &mut *backend)?;
                Ok(std::array::from_fn(|step| total[step] + Duration::from_secs_f64(round[step])))
            })
        })
    }

    /// Times this fit on a tensor, repeating each measurement for about `duration`.
    pub fn bench(&self, tensor: &Tensor, duration: Duration) -> Result<Timings> {
        let began = Instant::now();
        self.alternating()?.tolerance(0.0).iterations(usize::MAX).with_job(tensor, |job| {
            let (mut backend, _) = job.backend()?;
            backend.finish()?;
            let (prepare, start) = (began.elapsed().as_secs_f64(), job.start(0));
            let verdict = check_sample(job, &mut *backend, &start)?;
            let iteration = time_iterations(job, &mut *backend, start, duration)?;
            let kernels = time_kernels(job, &mut *backend, duration)?;
            Ok(Timings {
                prepare,
                kernels,
                iteration,
                pass_bytes: pass_bytes(job),
                lanes: job.device.lanes(&job.setup),
                verdict,
            })
        })
    }
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

fn time_iterations(job: &Job, backend: &mut dyn Backend, start: State, duration: Duration) -> Result<f64> {
    let mut run = job.run(backend, start, Record::default())?;
    run.step()?;
    run.backend.finish()?;
    let (began, mut seconds, mut batch) = (Instant::now(), Vec::new(), 1);
    while seconds.is_empty() || began.elapsed() < duration {
        let batch_began = Instant::now();
        (0..batch).try_for_each(|_| run.step().map(drop))?;
        run.backend.finish()?;
        let each = batch_began.elapsed().as_secs_f64() / batch as f64;
        seconds.push(each);
        // Batches long enough to hide the wait at their end.
        batch = ((0.02 / each) as usize).clamp(1, 16 * CHECK_EVERY);
    }
    Ok(median(seconds))
}

/// The seconds of each of [`Timings::KERNELS`] in one sweep over the modes.
fn time_round(job: &Job, backend: &mut dyn Backend) -> Result<[f64; 3]> {
    let mut round = [0.0; 3];
    backend.set_rule(job.setup.rule, job.setup.l1, job.setup.l2);
    for &mode in &job.setup.free {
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

fn time_kernels(job: &Job, backend: &mut dyn Backend, duration: Duration) -> Result<Vec<Timing>> {
    // The first round may compile a kernel.
    time_round(job, backend)?;
    let (began, mut rounds) = (Instant::now(), Vec::new());
    while rounds.is_empty() || began.elapsed() < duration {
        rounds.push(time_round(job, backend)?);
    }
    let timing =
        |(step, name)| Timing { name, seconds: median(rounds.iter().map(|round| round[step]).collect()) };
    Ok(Timings::KERNELS.into_iter().enumerate().map(timing).collect())
}

fn pass_bytes(job: &Job) -> f64 {
    let (Options { rank, precision, .. }, problem) = (job.options, job.problem);
    let cell = if *precision == Precision::Mixed { 2 } else { 4 };
    let per_entry = 4 * problem.order() + (problem.order() - 1) * rank * cell;
    job.setup
        .free
        .iter()
        .map(|&mode| (problem.tensor.nonzeros() * per_entry + problem.modes[mode].len() * rank * 4) as f64)
        .sum()
}

/// The reference is slow, so it does only every so many rows.
fn check_sample(job: &Job, backend: &mut dyn Backend, start: &State) -> Result<Verdict> {
    const CELLS: usize = 1 << 24;
    let stride = (job.problem.tensor.nonzeros() * job.setup.rank).div_ceil(CELLS);
    let (mut verdict, mut reference) =
        (Verdict::default(), Reference::new(job.problem, &job.setup).only_every(stride));
    backend.load(start)?;
    reference.load(start)?;
    for &mode in &job.setup.free {
        backend.sparse_pass(mode, Pass::Sums)?;
        reference.sparse_pass(mode, Pass::Sums)?;
        let (sums, is_signed) = (reference.sums(mode)?, job.problem.tensor.summary().smallest < 0.0);
        let terms = if is_signed { reference.magnitudes(mode) } else { sums.clone() };
        let [found, sums, terms] =
            [backend.sums(mode)?, sums, terms].map(|matrix| matrix.slice(s![..;stride, ..]).to_owned());
        verdict.checks.push(pass_check(job, mode, job.setup.precision, &found, &sums, &terms));
    }
    Ok(verdict)
}
