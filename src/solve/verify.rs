//! Checks a device against the reference: each kernel from the same input, then a whole run.

mod built_in;
mod orthogonal;

use std::panic::resume_unwind;

use ndarray::{Array1, Array2, Axis, aview1};
use serde::Serialize;

pub use self::built_in::CaseVerdict;
use super::fit::Fit;
use super::job::Job;
use super::run::{CHECK_EVERY as LEG, Record};
use crate::Result;
use crate::backend::{Backend, Pass, Precision, Reference, Rule, Setup, State};
use crate::dense::product;
use crate::model::Kind;
use crate::tensor::Tensor;

/// The largest difference in a row of a kernel's output, over that row's largest value.
const KERNEL_LIMIT: f64 = 1e-5;
const GAIN_LIMIT: f64 = 1e-4;
/// After one leg of a run: relative, in the Frobenius norm.
const FACTOR_LIMIT: f64 = 1e-4;
/// A cell of the mirror is off by at most this share, if the device rounds toward zero.
const HALF_ROUNDING: f64 = 1.0 / 1024.0;
const MIXED_GAIN_LIMIT: f64 = 5e-3;

/// The largest error of one kind, beside its limit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was compared.
    pub name: String,
    /// What sort of thing that is.
    pub subject: Subject,
    /// Relative to the reference. Not a number if the device's result was not.
    pub error: f64,
    /// The most that rounding explains.
    pub limit: f64,
    /// Whether the error is within the limit.
    pub passed: bool,
}

/// What a [`Check`] compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    /// One operation, from the same input.
    Kernel,
    /// How well a whole run fits.
    Fit,
    /// The factors along a whole run.
    Factor,
}

impl Check {
    fn new(subject: Subject, name: String, error: f64, limit: f64) -> Self {
        Self { name, subject, error, limit, passed: error <= limit }
    }
}

/// How a device compares with the reference.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The kernels first, then the whole run.
    pub checks: Vec<Check>,
}

impl Verdict {
    /// Whether every error is within its limit.
    pub fn passed(&self) -> bool {
        self.checks.iter().all(|check| check.passed)
    }

    fn add(&mut self, subject: Subject, name: String, error: f64, limit: f64) {
        self.checks.push(Check::new(subject, name, error, limit));
    }
}

impl Fit {
    /// Compares this fit's device with the reference on a tensor. The run has exactly
    /// [`Fit::iterations`] iterations, and its limits are meant for about 20.
    pub fn verify(&self, tensor: &Tensor) -> Result<Verdict> {
        // An SVD is the same from any start, so it is compared once it has converged.
        let fit = if self.options.model == Kind::Svd { self.clone() } else { self.clone().tolerance(0.0) };
        fit.with_job(tensor, |job| match job.options.model.is_orthogonal() {
            true => orthogonal::verify(job, &mut *job.backend()?.0),
            false => verify(job, &mut *job.backend()?.0),
        })
    }
}

fn verify(job: &Job, backend: &mut dyn Backend) -> Result<Verdict> {
    let (mut verdict, mut reference) = (Verdict::default(), Reference::new(job.problem, &job.setup));
    let start = job.start(0);
    check_kernels(job, backend, &mut reference, &start, &mut verdict)?;

    let unbroken =
        || job.run(&mut Reference::new(job.problem, &job.setup), start.clone(), Record::default())?.finish();
    let (followed, expected) = std::thread::scope(|scope| {
        let expected = scope.spawn(unbroken);
        (follow(job, backend, &mut reference, start.clone()), expected.join())
    });
    let ((record, errors), expected) = (followed?, expected.unwrap_or_else(|panic| resume_unwind(panic))?.1);
    let [gain, expected_gain] =
        [record, expected].map(|record| record.end.map_or(f64::NAN, |end| job.yardstick.gain(end.loss)));
    let (is_mixed, iterations) = (job.setup.precision == Precision::Mixed, job.options.iterations);
    verdict.add(
        Subject::Fit,
        format!("gain after {iterations} iterations"),
        gain_error(job, gain, expected_gain),
        if is_mixed { MIXED_GAIN_LIMIT } else { GAIN_LIMIT },
    );
    // The mirror's rounding may send a component to another optimum that is as good.
    for &mode in job.setup.free.iter().filter(|_| !is_mixed) {
        let name = job.problem.tensor.modes()[mode].name();
        verdict.add(
            Subject::Factor,
            format!("{name} factor, every {LEG} iterations"),
            errors[mode],
            FACTOR_LIMIT,
        );
    }
    Ok(verdict)
}

/// Runs the device to the end, and has the reference repeat each leg from where the device began it.
/// Over a whole run, momentum can blow a rounding error up until two sound runs part for good.
/// Gives each factor's largest error.
fn follow(
    job: &Job,
    backend: &mut dyn Backend,
    reference: &mut Reference,
    start: State,
) -> Result<(Record, Vec<f64>)> {
    let mut run = job.run(backend, start.clone(), Record::default())?;
    let (mut from, mut errors) = ((start, Record::default()), vec![0.0; job.problem.order()]);
    while run.record.iterations < job.options.iterations {
        let mut repeated = job.run(reference, from.0, from.1)?;
        for _ in 0..LEG.min(job.options.iterations - run.record.iterations) {
            run.step()?;
            repeated.step()?;
        }
        run.read_measures(run.record.iterations)?;
        from = (run.backend.state(true)?, run.record.clone());
        let pairs = from.0.factors.iter().zip(repeated.backend.state(false)?.factors);
        for (worst, (found, expected)) in errors.iter_mut().zip(pairs) {
            let norm = |matrix: &Array2<f32>| matrix.mapv(f64::from).pow2().sum().sqrt();
            let error = norm(&(found - &expected)) / norm(&expected).max(1e-30);
            *worst = if error.is_nan() || error > *worst { error } else { *worst };
        }
    }
    Ok((run.finish()?.1, errors))
}

/// A gain near 0 is a difference of far larger numbers, so then it is judged by their size.
fn gain_error(job: &Job, gain: f64, expected: f64) -> f64 {
    (gain - expected).abs() / expected.abs().max(0.01 * job.yardstick.magnitude).max(f64::MIN_POSITIVE)
}

/// Runs each step of each mode on both, from the same state.
fn check_kernels(
    job: &Job,
    backend: &mut dyn Backend,
    reference: &mut Reference,
    state: &State,
    verdict: &mut Verdict,
) -> Result<()> {
    let Setup { rule, precision, .. } = job.setup;
    let is_signed =
        job.problem.tensor.summary().smallest < 0.0 || state.factors.iter().flatten().any(|&cell| cell < 0.0);
    for &mode in &job.setup.free {
        let name = |kernel: &str| format!("{kernel}, {}", job.problem.tensor.modes()[mode].name());
        backend.load(state)?;
        reference.load(state)?;

        reference.sparse_pass(mode, Pass::Exact)?;
        let sums = reference.sums(mode)?;
        // Where terms cancel, rounding goes by the size of the terms and not by that of the result.
        let terms = if is_signed { reference.magnitudes(mode) } else { sums.clone() };
        if precision == Precision::Mixed {
            backend.sparse_pass(mode, Pass::Sums)?;
            verdict.checks.push(pass_check(job, mode, precision, &backend.sums(mode)?, &sums, &terms));
        }
        backend.sparse_pass(mode, Pass::Exact)?;
        verdict.checks.push(pass_check(job, mode, Precision::F32, &backend.sums(mode)?, &sums, &terms));

        backend.measure(mode, job.setup.is_regularized())?;
        reference.measure(mode, job.setup.is_regularized())?;
        let (measure, expected) = (backend.measures(1)?[0], reference.measures(1)?[0]);
        // The size of the two parts of the loss: the data's or the model's total, or ⟨|X|, |M|⟩.
        let own = (&state.factors[mode] * &aview1(&state.weights)).abs();
        let size = if rule == Rule::Kl {
            job.problem.total()
        } else {
            (&own * &terms).iter().copied().map(f64::from).sum()
        };
        let error = ((measure.loss - expected.loss).abs() + (measure.penalty - expected.penalty).abs())
            / (size + expected.loss.abs() + expected.penalty.abs()).max(f64::MIN_POSITIVE);
        verdict.add(Subject::Kernel, name("loss"), error, KERNEL_LIMIT);

        let mut inverse = None;
        if rule != Rule::Kl {
            let system = reference.system(mode)?;
            verdict.add(
                Subject::Kernel,
                name("Gram product"),
                row_error(&backend.system(mode)?, &system, &row_sizes(&system)),
                KERNEL_LIMIT,
            );
            if rule == Rule::LeastSquares {
                let expected = reference.inverse(mode)?;
                let error = inverse_error(&backend.inverse(mode)?, &expected, &system);
                verdict.add(Subject::Kernel, name("inverse"), error, KERNEL_LIMIT);
                inverse = Some(expected);
            }
        }
        let refit = |backend: &mut dyn Backend| -> Result<Array2<f32>> {
            backend.update_rows(mode, 0.0, inverse.as_ref())?;
            backend.normalize(mode)?;
            let mut state = backend.state(false)?;
            Ok(state.factors.swap_remove(mode) * aview1(&state.weights))
        };
        let (rows, expected) = (refit(backend)?, refit(reference)?);
        let sizes = match &inverse {
            Some(inverse) => row_sizes(&terms.dot(&inverse.abs())),
            None if rule == Rule::Hals => row_sizes(&expected) + row_sizes(&terms) + own.sum_axis(Axis(1)),
            None => row_sizes(&expected),
        };
        verdict.add(Subject::Kernel, name("row update"), row_error(&rows, &expected, &sizes), KERNEL_LIMIT);
    }
    Ok(())
}

/// The rounding errors of H move its inverse X by up to |X|·|H|·|X| times their size, and by any
/// amount in directions where H is zero. H·X·H has neither trouble.
fn inverse_error(found: &Array2<f32>, expected: &Array2<f32>, system: &Array2<f32>) -> f64 {
    let between = |inverse: &Array2<f32>, system: &Array2<f32>| {
        let (inverse, system) = (inverse.mapv(f64::from), system.mapv(f64::from));
        product(product(system.view(), inverse.view()).view(), system.view()).mapv(|cell| cell as f32)
    };
    let terms = between(&expected.abs(), &system.abs());
    row_error(&between(found, system), &between(expected, system), &row_sizes(&terms))
}

/// Compares the sums of a sparse pass. `terms` are the sums of the terms' absolute values.
pub(super) fn pass_check(
    job: &Job,
    mode: usize,
    precision: Precision,
    found: &Array2<f32>,
    expected: &Array2<f32>,
    terms: &Array2<f32>,
) -> Check {
    // Under KL the rounded product also divides.
    let (pass, uses) = if job.setup.rule == Rule::Kl { ("KL pass", 2) } else { ("MTTKRP", 1) };
    let (source, limit) = match precision {
        Precision::F32 => ("", KERNEL_LIMIT),
        Precision::Mixed => (" from the mirror", (uses * (job.problem.order() - 1)) as f64 * HALF_ROUNDING),
    };
    let name = format!("{pass}{source}, {}", job.problem.tensor.modes()[mode].name());
    Check::new(Subject::Kernel, name, row_error(found, expected, &row_sizes(terms)), limit)
}

fn row_sizes(matrix: &Array2<f32>) -> Array1<f32> {
    matrix.map_axis(Axis(1), |row| row.fold(0.0, |size: f32, cell| size.max(cell.abs())))
}

/// The largest difference in a row over that row's size, in the worst row.
fn row_error(found: &Array2<f32>, expected: &Array2<f32>, sizes: &Array1<f32>) -> f64 {
    if !found.iter().all(|cell| cell.is_finite()) {
        return f64::NAN;
    }
    let differences = row_sizes(&(found - expected));
    differences
        .iter()
        .zip(sizes)
        .map(|(&difference, &size)| f64::from(difference) / f64::from(size.max(f32::MIN_POSITIVE)))
        .fold(0.0, f64::max)
}

#[cfg(test)]
mod tests;
