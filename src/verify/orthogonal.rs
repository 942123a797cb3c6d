//! The checks of SVD and Tucker.

use ndarray::Array2;

use super::verdict::{GAIN_LIMIT, KERNEL_LIMIT, Subject, Verdict, row_error, row_sizes};
use crate::backend::{Columns, Krylov, Pass, Projector, Reference, Setup, Task};
use crate::solve::svd::{Svd, SvdWorker};
use crate::solve::tucker::{Decomposition, Tucker, TuckerWorker};
use crate::solve::{Job, Worker, run_to_end, start};
use crate::tensor::Problem;
use crate::{Device, Fit, Model, Result, Tensor};

/// Smaller singular values are judged by this fraction of the largest.
const LEAST_FRACTION: f32 = 1e-6;

/// What some kernels gave, by their names.
type Results = Vec<(&'static str, Array2<f32>)>;

pub(super) fn verify_svd(job: &Job) -> Result<Verdict> {
    let (setup, run_options) = (&Svd::setup(job.plan.rank, &job.problem.shape()), &job.plan.run_options);
    let (mut projector, mut reference) = (job.backend(setup)?.0, Reference::new(&job.problem, setup)?);
    let mut verdict = check_kernels(job, setup, &mut *projector, sparse_products)?;
    if let Task::Svd { mode, columns: columns @ 1.. } = setup.task {
        let found = basis_products(job, setup, &mut *projector.krylov(mode, columns)?, mode)?;
        let expected = basis_products(job, setup, &mut *reference.krylov(mode, columns)?, mode)?;
        for ((kernel, found), (_, expected)) in found.iter().zip(&expected) {
            verdict.add(
                Subject::Kernel,
                (*kernel).into(),
                row_error(found, expected, &row_sizes(expected)),
                KERNEL_LIMIT,
            );
        }
    }
    let fit = |projector: &mut dyn Projector| {
        run_to_end(SvdWorker { job, projector }.start(run_options.seed)?, run_options)
    };
    let (model, expected) = (fit(&mut *projector)?, fit(&mut reference)?);
    check_gain(&model, &expected, &mut verdict);
    check_values(model.weights(), expected.weights(), &mut verdict);
    Ok(verdict)
}

fn check_values(found: &[f32], expected: &[f32], verdict: &mut Verdict) {
    let least = LEAST_FRACTION * expected[0];
    let error = |(found, &expected): (&f32, &f32)| (found - expected).abs() / expected.max(least);
    let worst = found.iter().zip(expected).map(error).fold(0.0, f32::max);
    verdict.add(Subject::Fit, "singular values".into(), worst.into(), GAIN_LIMIT);
}

/// The reference shares the method of an SVD, and so would share its faults. This matrix is made of cosine
/// waves, which are orthonormal, so that its singular values are known: one far above a crowd of others.
pub(super) fn verify_known_spectrum(device: &Device) -> Result<Verdict> {
    const SHAPE: [usize; 2] = [130, 150];
    const RANK: usize = 10;
    let values: Vec<f64> = (0..100).map(|r| if r == 0 { 5e3 } else { 1.0 - 0.005 * f64::from(r) }).collect();
    let [left, right] = SHAPE.map(|len| {
        Array2::from_shape_fn((len, values.len()), |(row, r)| {
            let angle = std::f64::consts::PI * (row as f64 + 0.5) * r as f64 / len as f64;
            angle.cos() * (if r == 0 { 1.0 } else { 2.0 } / len as f64).sqrt()
        })
    });
    let matrix = (left * ndarray::aview1(&values)).dot(&right.t());
    let entries = matrix.indexed_iter().map(|((row, column), &value)| ([row as u32, column as u32], value));
    let model = Fit::svd(RANK).device(device.clone()).run(&Tensor::from_entries(&SHAPE, entries)?)?;
    let (expected, mut verdict): (Vec<f32>, _) =
        (values.iter().map(|&value| value as f32).collect(), Verdict::default());
    check_values(model.weights(), &expected, &mut verdict);
    Ok(verdict)
}

pub(super) fn verify_tucker(job: &Job, method: &Tucker) -> Result<Verdict> {
    let (setup, run_options) = (&method.setup(job.plan.rank, &job.problem.shape()), &job.plan.run_options);
    let (mut projector, mut reference) = (job.backend(setup)?.0, Reference::new(&job.problem, setup)?);
    let mut verdict = check_kernels(job, setup, &mut *projector, contraction)?;
    let fit = |projector: &mut dyn Projector| {
        run_to_end(TuckerWorker { job, setup, projector }.start(run_options.seed)?, run_options)?
            .into_model(job)
    };
    check_gain(&fit(&mut *projector)?, &fit(&mut reference)?, &mut verdict);
    Ok(verdict)
}

fn check_gain(model: &Model, expected: &Model, verdict: &mut Verdict) {
    let name = format!("gain after {} iterations", model.training().history.len());
    verdict.add(
        Subject::Fit,
        name,
        (model.training().gain / expected.training().gain - 1.0).abs(),
        GAIN_LIMIT,
    );
}

/// `kernels` runs those that refit a mode, from a random start without signs.
fn check_kernels(
    job: &Job,
    setup: &Setup,
    projector: &mut dyn Projector,
    kernels: fn(&Job, &Setup, &mut dyn Projector, usize) -> Result<Results>,
) -> Result<Verdict> {
    let (mut verdict, data) = (Verdict::default(), &job.problem.data);
    // Signed terms cancel, so errors go by the size of the terms: by the same steps on |X|.
    let sizes = Problem::new(data.mapped(|entry| entry.value.abs())?.unwrap_or_else(|| data.clone()), &[]);
    let (mut reference, mut magnitudes) =
        (Reference::new(&job.problem, setup)?, Reference::new(&sizes, setup)?);
    for (mode, name) in data.modes().iter().map(|mode| mode.name()).enumerate() {
        let (found, expected) =
            (kernels(job, setup, projector, mode)?, kernels(job, setup, &mut reference, mode)?);
        let terms = kernels(job, setup, &mut magnitudes, mode)?;
        for (((kernel, found), (_, expected)), (_, terms)) in found.iter().zip(&expected).zip(&terms) {
            let error = row_error(found, expected, &row_sizes(terms));
            verdict.add(Subject::Kernel, format!("{kernel}, {name}"), error, KERNEL_LIMIT);
        }
    }
    Ok(verdict)
}

/// The dense products of the Lanczos method, on two blocks of positive cells, so that no terms cancel.
fn basis_products(job: &Job, setup: &Setup, vectors: &mut dyn Krylov, mode: usize) -> Result<Results> {
    let block = setup.rank;
    for at in 0..2 {
        let start = start::random(&job.problem, setup, job.plan.run_options.seed_of(at));
        vectors.set_block(start.factors[mode].view())?;
        vectors.copy_block(Columns::Basis(at * block..(at + 1) * block))?;
    }
    let overlaps = vectors.overlaps(Columns::Basis(0..2 * block), Columns::Block)?;
    let small = Array2::from_shape_fn(overlaps.dim(), |(row, column)| (1 + row * (column + 2) % 7) as f64);
    vectors.subtract_from_block(0..2 * block, &-&small)?;
    vectors.rotate(Columns::Basis(0..2 * block), &small)?;
    Ok(vec![
        ("overlaps with the basis", overlaps.mapv(|cell| cell as f32)),
        ("product with the basis", vectors.block()?),
        ("rotation of the basis", vectors.basis(2 * block)?),
    ])
}

fn sparse_products(job: &Job, setup: &Setup, projector: &mut dyn Projector, mode: usize) -> Result<Results> {
    let start = start::random(&job.problem, setup, job.plan.run_options.seed);
    projector.set_factor(1 - mode, start.factors[1 - mode].view())?;
    projector.sparse_pass(mode, Pass::Sums)?;
    let product = projector.sums(mode)?;
    projector.adopt_sums(mode)?;
    projector.sparse_pass(1 - mode, Pass::Sums)?;
    Ok(vec![("sparse product", product), ("product and back", projector.sums(1 - mode)?)])
}

fn contraction(job: &Job, setup: &Setup, projector: &mut dyn Projector, mode: usize) -> Result<Results> {
    let mut start = Decomposition::random(&job.problem.shape(), setup, job.plan.run_options.seed)?;
    for factor in &mut start.factors {
        factor.mapv_inplace(f32::abs);
    }
    start.load(projector)?;
    let contraction = projector.contract(mode, start.projection(mode)?.1.abs().view())?;
    Ok(vec![("Kronecker contraction", contraction.rows), ("core", contraction.core)])
}
