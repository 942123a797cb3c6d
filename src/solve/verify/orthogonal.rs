//! The checks of SVD and Tucker.

use ndarray::Array2;

use super::{GAIN_LIMIT, KERNEL_LIMIT, Subject, Verdict, row_error, row_sizes};
use crate::Result;
use crate::backend::{Columns, Krylov, Pass, Projector, Reference, Task};
use crate::model::Kind;
use crate::solve::job::Job;
use crate::solve::tucker::Tucker;
use crate::solve::{reduce, start};
use crate::tensor::Problem;

/// Smaller singular values are judged by this share of the largest, whose rounding they carry.
const LEAST_SHARE: f32 = 1e-2;

pub(super) fn verify(job: &Job, projector: &mut dyn Projector) -> Result<Verdict> {
    let (mut verdict, mut reference) = (Verdict::default(), Reference::new(job.problem, &job.setup));
    // Signed terms cancel, so errors go by the size of the terms: by the same steps on |X|.
    let sizes =
        job.problem.tensor.mapped(|_, value| value.abs())?.unwrap_or_else(|| job.problem.tensor.clone());
    let sizes = Problem::new(&sizes, &[]);
    let mut magnitudes = Reference::new(&sizes, &job.setup);
    for (mode, name) in job.problem.tensor.modes().iter().map(|mode| mode.name()).enumerate() {
        let (found, expected) = (kernels(job, projector, mode)?, kernels(job, &mut reference, mode)?);
        let terms = kernels(job, &mut magnitudes, mode)?;
        for (((kernel, found), (_, expected)), (_, terms)) in found.iter().zip(&expected).zip(&terms) {
            verdict.add(
                Subject::Kernel,
                format!("{kernel}, {name}"),
                row_error(found, expected, &row_sizes(terms)),
                KERNEL_LIMIT,
            );
        }
    }
    if let Task::Svd { mode, columns: columns @ 1.. } = job.setup.task {
        let found = basis_products(job, &mut *projector.krylov(mode, columns)?, mode)?;
        let expected = basis_products(job, &mut *reference.krylov(mode, columns)?, mode)?;
        for ((kernel, found), (_, expected)) in found.iter().zip(&expected) {
            let error = row_error(found, expected, &row_sizes(expected));
            verdict.add(Subject::Kernel, (*kernel).into(), error, KERNEL_LIMIT);
        }
    }
    let fit = |projector: &mut dyn Projector| reduce::fit(job, projector, 0, &mut |_, _| Ok(()));
    let (model, expected) = (fit(projector)?, fit(&mut reference)?);
    let error = (model.training().gain / expected.training().gain - 1.0).abs();
    verdict.add(
        Subject::Fit,
        format!("gain after {} iterations", model.training().history.len()),
        error,
        GAIN_LIMIT,
    );
    if job.options.model == Kind::Svd {
        let least = LEAST_SHARE * expected.weights()[0];
        let errors = model
            .weights()
            .iter()
            .zip(expected.weights())
            .map(|(found, expected)| (found - expected).abs() / expected.max(least));
        verdict.add(Subject::Fit, "singular values".into(), errors.fold(0.0, f32::max).into(), GAIN_LIMIT);
    }
    Ok(verdict)
}

/// The dense products of the Lanczos method, on two blocks of positive cells, so that no terms cancel.
fn basis_products(
    job: &Job,
    vectors: &mut dyn Krylov,
    mode: usize,
) -> Result<[(&'static str, Array2<f32>); 3]> {
    let block = job.setup.rank;
    for at in 0..2 {
        let start = start::random(job.problem, &job.setup, job.options.seed.wrapping_add(at as u64));
        vectors.set_block(start.factors[mode].view())?;
        vectors.copy_block(Columns::Basis(at * block..(at + 1) * block))?;
    }
    let overlaps = vectors.overlaps(Columns::Basis(0..2 * block), Columns::Block)?;
    let small = Array2::from_shape_fn(overlaps.dim(), |(row, column)| (1 + row * (column + 2) % 7) as f64);
    vectors.subtract_from_block(0..2 * block, &-&small)?;
    vectors.rotate(Columns::Basis(0..2 * block), &small)?;
    Ok([
        ("overlaps with the basis", overlaps.mapv(|cell| cell as f32)),
        ("product with the basis", vectors.block()?),
        ("rotation of the basis", vectors.basis(2 * block)?),
    ])
}

/// The results of the kernels that refit a mode, from a random start without signs.
fn kernels(
    job: &Job,
    projector: &mut dyn Projector,
    mode: usize,
) -> Result<[(&'static str, Array2<f32>); 2]> {
    if job.options.model == Kind::Svd {
        let start = start::random(job.problem, &job.setup, job.options.seed);
        projector.set_factor(1 - mode, start.factors[1 - mode].view())?;
        projector.sparse_pass(mode, Pass::Sums)?;
        let product = projector.sums(mode)?;
        projector.adopt_sums(mode)?;
        projector.sparse_pass(1 - mode, Pass::Sums)?;
        return Ok([("sparse product", product), ("product and back", projector.sums(1 - mode)?)]);
    }
    let mut start = Tucker::random(job, job.options.seed)?;
    start.factors.iter_mut().for_each(|factor| factor.mapv_inplace(f32::abs));
    start.load(projector)?;
    let contraction = projector.contract(mode, start.projection(mode)?.abs().view())?;
    Ok([("Kronecker contraction", contraction.rows), ("core", contraction.core)])
}
