//! The checks of `ntf` and `parafac`.

use std::panic::resume_unwind;

use ndarray::{Array2, Axis, aview1};

use super::verdict::{Check, GAIN_LIMIT, KERNEL_LIMIT, Subject, Verdict, row_error, row_sizes};
use crate::backend::{Backend, Pass, Precision, Reference, Rule, Setup, State};
use crate::dense::product;
use crate::solve::alternating::{CHECK_INTERVAL, Record, UpdateRun, Updates};
use crate::solve::{Job, Run, run_to_end};
use crate::{Loss, Result, Stop};

/// After one check interval of a run: relative, in the Frobenius norm.
const FACTOR_LIMIT: f64 = 1e-4;
/// A cell of the mirror is off by at most this fraction, if the device rounds toward zero.
const HALF_ROUNDING: f64 = 1.0 / 1024.0;
const MIXED_GAIN_LIMIT: f64 = 5e-3;

pub(super) fn verify(updates: &Updates, backend: &mut dyn Backend) -> Result<Verdict> {
    let Updates { job, setup, .. } = updates;
    let start = updates.start(job.plan.run_options.seed);
    let mut verdict = check_kernels(updates, backend, &start)?;

    let unbroken = || {
        let mut reference = Reference::new(&job.problem, setup)?;
        let run = UpdateRun::new(updates, &mut reference, start.clone(), Record::default())?;
        run_to_end(Box::new(run), &job.plan.run_options)
    };
    let (followed, expected) = std::thread::scope(|scope| {
        let expected = scope.spawn(unbroken);
        (follow(updates, backend, start.clone()), expected.join())
    });
    let ((record, errors), expected) = (followed?, expected.unwrap_or_else(|panic| resume_unwind(panic))?.1);
    let [gain, expected_gain] =
        [record, expected].map(|record| record.end.map_or(f64::NAN, |end| job.scaling.gain(end.loss)));
    let (name, error) = (
        format!("gain after {} iterations", job.plan.run_options.iterations),
        gain_error(job, gain, expected_gain),
    );
    match setup.precision {
        // The mirror's rounding may send a component to another optimum that is as good.
        Precision::Mixed => verdict.add(Subject::Fit, name, error, MIXED_GAIN_LIMIT),
        Precision::F32 => {
            verdict.add(Subject::Fit, name, error, GAIN_LIMIT);
            for &mode in &setup.free {
                let name = format!(
                    "{} factor, every {CHECK_INTERVAL} iterations",
                    job.problem.data.modes()[mode].name()
                );
                verdict.add(Subject::Factor, name, errors[mode], FACTOR_LIMIT);
            }
        }
    }
    Ok(verdict)
}

/// Runs the device to the end, and has the reference repeat each check interval from where the device
/// began it. Over a whole run, momentum can blow a rounding error up until two sound runs part for
/// good. Gives each factor's largest error.
fn follow(updates: &Updates, backend: &mut dyn Backend, start: State) -> Result<(Record, Vec<f64>)> {
    let (job, limit) = (updates.job, updates.job.plan.run_options.iterations);
    let mut reference = Reference::new(&job.problem, &updates.setup)?;
    let mut run = Box::new(UpdateRun::new(updates, backend, start.clone(), Record::default())?);
    let (mut from, mut errors) = ((start, Record::default()), vec![0.0; job.problem.order()]);
    while run.iterations() < limit {
        let mut repeated = UpdateRun::new(updates, &mut reference, from.0, from.1)?;
        for _ in 0..CHECK_INTERVAL.min(limit - run.iterations()) {
            run.step()?;
            repeated.step()?;
        }
        from = run.pause()?;
        let pairs = from.0.factors.iter().zip(repeated.backend.state(false)?.factors);
        for (worst, (found, expected)) in errors.iter_mut().zip(pairs) {
            let norm = |matrix: &Array2<f32>| matrix.mapv(f64::from).pow2().sum().sqrt();
            let error = norm(&(found - &expected)) / norm(&expected).max(1e-30);
            if error.is_nan() || error > *worst {
                *worst = error;
            }
        }
    }
    Ok((run.finish(Stop::IterationLimit)?.1, errors))
}

/// A gain near 0 is a difference of far larger numbers, so then it is judged by their size.
fn gain_error(job: &Job, gain: f64, expected: f64) -> f64 {
    (gain - expected).abs() / expected.abs().max(0.01 * job.scaling.rounded_terms).max(f64::MIN_POSITIVE)
}

/// Runs each step of each mode on both, from the same state.
pub(super) fn check_kernels(updates: &Updates, backend: &mut dyn Backend, state: &State) -> Result<Verdict> {
    let Updates { job, setup, .. } = updates;
    let (mut verdict, reference) = (Verdict::default(), &mut Reference::new(&job.problem, setup)?);
    let Setup { rule, precision, .. } = *setup;
    let is_signed =
        job.problem.data.summary().smallest < 0.0 || state.factors.iter().flatten().any(|&cell| cell < 0.0);
    for &mode in &setup.free {
        let name = |kernel: &str| format!("{kernel}, {}", job.problem.data.modes()[mode].name());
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

        backend.measure(mode, setup.is_regularized())?;
        reference.measure(mode, setup.is_regularized())?;
        let (measure, expected) = (backend.measures(1)?[0], reference.measures(1)?[0]);
        // The size of the two parts of the loss: the data's or the model's total, or ⟨|X|, |M|⟩.
        let own = (&state.factors[mode] * &aview1(&state.weights)).abs();
        let size = match setup.loss {
            Loss::Kl => job.problem.total(),
            Loss::Frobenius => (&own * &terms).iter().copied().map(f64::from).sum(),
        };
        let error = ((measure.loss - expected.loss).abs() + (measure.penalty - expected.penalty).abs())
            / (size + expected.loss.abs() + expected.penalty.abs()).max(f64::MIN_POSITIVE);
        verdict.add(Subject::Kernel, name("loss"), error, KERNEL_LIMIT);

        let mut inverse = None;
        if setup.has_grams() {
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
    Ok(verdict)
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
pub(crate) fn pass_check(
    job: &Job,
    mode: usize,
    precision: Precision,
    found: &Array2<f32>,
    expected: &Array2<f32>,
    terms: &Array2<f32>,
) -> Check {
    let formula = job.plan.loss.formula();
    // Where the pass evaluates the model, the rounded product also divides.
    let (pass, uses) = (formula.pass_name(), if formula.pass_evaluates_model() { 2 } else { 1 });
    let (source, limit) = match precision {
        Precision::F32 => ("", KERNEL_LIMIT),
        Precision::Mixed => (" from the mirror", (uses * (job.problem.order() - 1)) as f64 * HALF_ROUNDING),
    };
    let name = format!("{pass}{source}, {}", job.problem.data.modes()[mode].name());
    Check::new(Subject::Kernel, name, row_error(found, expected, &row_sizes(terms)), limit)
}
