//! The factors and the core of a Tucker model, and the step that refits one factor.

use ndarray::{Array1, Array2, ArrayD, Axis, s};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::start::leading_vectors;
use crate::Result;
use crate::backend::{Contraction, Projector, Setup};
use crate::dense::{add_product, cross, eigen, left_singular, product, rotate, whitener};
use crate::model::{fold, unfold};
use crate::tensor::Problem;

/// A step drops the directions that its columns hardly have: see [`whitener`].
const LEAST_INDEPENDENCE: f64 = 1e-4;

#[derive(Clone)]
pub(crate) struct Decomposition {
    /// With orthonormal columns.
    pub factors: Vec<Array2<f32>>,
    pub core: ArrayD<f64>,
}

impl Decomposition {
    pub fn random(shape: &[usize], setup: &Setup, seed: u64) -> Result<Self> {
        let ranks: Vec<usize> = (0..shape.len()).map(|mode| setup.columns(mode)).collect();
        let (mut random, mut factors) = (Pcg64Mcg::seed_from_u64(seed), Vec::new());
        for (&rows, &rank) in shape.iter().zip(&ranks) {
            let mut factor = Array2::zeros((rows, rank));
            complete(&mut factor, 0, &mut random)?;
            factors.push(factor);
        }
        Ok(Self { factors, core: ArrayD::from_shape_simple_fn(ranks, || random.random::<f64>() - 0.5) })
    }

    /// The start of a run, which it loads. The first factor is the first to be refitted, so it needs none.
    pub fn start(problem: &Problem, setup: &Setup, projector: &mut dyn Projector, seed: u64) -> Result<Self> {
        /// The steps that bring the first factor near the best for the others, and give the core.
        const FIRST_STEPS: usize = 2;
        let mut start = Self::random(&problem.shape(), setup, seed)?;
        for (mode, factor) in start.factors.iter_mut().enumerate().skip(1) {
            let leading = leading_vectors(problem, mode, factor.ncols(), seed)?;
            factor.slice_mut(s![.., ..leading.ncols()]).assign(&leading);
            complete(factor, leading.ncols(), &mut Pcg64Mcg::seed_from_u64(seed))?;
        }
        start.load(projector)?;
        for _ in 0..FIRST_STEPS {
            start.refit(projector, 0)?;
        }
        Ok(start)
    }

    pub fn load(&self, projector: &mut dyn Projector) -> Result<()> {
        for (mode, factor) in self.factors.iter().enumerate() {
            projector.set_factor(mode, factor.view())?;
        }
        Ok(())
    }

    /// The core's singular values, and its right singular vectors P. These make Y·P's columns nearly orthogonal already, which
    /// `f32` needs.
    pub fn projection(&self, mode: usize) -> Result<(Array1<f64>, Array2<f32>)> {
        let (values, vectors) = left_singular(unfold(&self.core, mode).t())?;
        Ok((values, vectors.mapv(|cell| cell as f32)))
    }

    /// Gives the singular values of the core's unfolding, as they were before.
    pub fn refit(&mut self, projector: &mut dyn Projector, mode: usize) -> Result<Array1<f64>> {
        let (values, projection) = self.projection(mode)?;
        // A heavy direction can drown the others in all columns of Y·P. The next P then gives it a column of
        // its own, and they come to light.
        let (mut before, mut kept) = (0, self.step(projector, mode, &projection)?);
        while before < kept && kept < values.len() {
            (before, kept) = (kept, self.step(projector, mode, &self.projection(mode)?.1)?);
        }
        // With a column of zeros, the other modes would lose a direction too, and it would never come back.
        complete(&mut self.factors[mode], kept, &mut Pcg64Mcg::seed_from_u64(mode as u64))?;
        projector.set_factor(mode, self.factors[mode].view())?;
        Ok(values)
    }

    /// One step of subspace iteration. It gives the number of columns that it has filled.
    fn step(
        &mut self,
        projector: &mut dyn Projector,
        mode: usize,
        projection: &Array2<f32>,
    ) -> Result<usize> {
        let Contraction { mut rows, core } = projector.contract(mode, projection.view())?;
        let (values, whitener) = whitener(&cross(rows.view(), rows.view()), LEAST_INDEPENDENCE)?;
        let kept = values.iter().take_while(|&&value| value > LEAST_INDEPENDENCE).count();
        let mut transform = Array2::zeros(whitener.dim());
        let (whitener, core) = (whitener.slice(s![.., ..kept]), core.mapv(f64::from));
        if kept > 0 {
            // The core's slices are made to fall in size. If a heavy direction were spread over all columns,
            // so would its rounding errors be.
            let whitened = product(whitener.t(), core.view());
            let (_, rotation) = eigen(product(whitened.view(), whitened.t()).view())?;
            transform.slice_mut(s![.., ..kept]).assign(&product(whitener, rotation.view()));
        }
        rotate(rows.view_mut(), &transform);
        self.core = fold(product(transform.t(), core.view()), mode, self.core.shape());
        self.factors[mode] = rows;
        Ok(kept)
    }

    /// Turns each factor so that the core's slices are orthogonal and fall in size, and so that the
    /// columns' sums are positive.
    pub fn make_unique(&mut self) -> Result<()> {
        for (mode, factor) in self.factors.iter_mut().enumerate() {
            let unfolding = unfold(&self.core, mode);
            let (_, rotation) = left_singular(unfolding.view())?;
            let sums = factor.fold_axis(Axis(0), 0.0, |sum, &cell| sum + f64::from(cell));
            let rotation = &rotation * sums.dot(&rotation).mapv(|sum| if sum < 0.0 { -1.0 } else { 1.0 });
            rotate(factor.view_mut(), &rotation);
            self.core = fold(product(rotation.t(), unfolding.view()), mode, self.core.shape());
        }
        Ok(())
    }
}

/// Fills the columns after the first `kept` with random ones, so that all are orthonormal.
fn complete(factor: &mut Array2<f32>, kept: usize, random: &mut Pcg64Mcg) -> Result<()> {
    let (old, mut new) = factor.view_mut().split_at(Axis(1), kept);
    if new.is_empty() {
        return Ok(());
    }
    new.map_inplace(|cell| *cell = random.random::<f32>() - 0.5);
    // The second time mends what rounding left of the first.
    for _ in 0..2 {
        if kept > 0 {
            let overlaps = cross(old.view(), new.view()).mapv(|cell| cell as f32);
            add_product(new.view_mut(), old.view(), overlaps.view(), -1.0);
        }
        let (_, whitener) = whitener(&cross(new.view(), new.view()), f32::EPSILON.into())?;
        rotate(new.view_mut(), &whitener);
    }
    Ok(())
}
