//! The factors and the core of a Tucker model, and the step that refits one factor.

use ndarray::{Array2, ArrayD, Axis};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::Result;
use crate::backend::{Contraction, Projector, Setup};
use crate::dense::{cross, left_singular, product, rotate, whitener};
use crate::model::{fold, unfold};

/// Directions weaker than this, by their squares, are left out of a step. They may come back.
const LEAST_STRENGTH: f64 = 1e-10;
const LEAST_INDEPENDENCE: f64 = 1e-4;

#[derive(Clone)]
pub(crate) struct Decomposition {
    /// With orthonormal columns, or zero ones.
    pub factors: Vec<Array2<f32>>,
    pub core: ArrayD<f64>,
}

impl Decomposition {
    pub fn random(shape: &[usize], setup: &Setup, seed: u64) -> Result<Self> {
        let ranks: Vec<usize> = (0..shape.len()).map(|mode| setup.columns(mode)).collect();
        let (mut random, mut factors) = (Pcg64Mcg::seed_from_u64(seed), Vec::new());
        for (&rows, &rank) in shape.iter().zip(&ranks) {
            let mut factor = Array2::from_shape_simple_fn((rows, rank), || random.random::<f32>() - 0.5);
            // The second time mends what rounding left of the first.
            for _ in 0..2 {
                let (_, whitener) = whitener(&cross(factor.view(), factor.view()), f32::EPSILON.into())?;
                rotate(factor.view_mut(), &whitener);
            }
            factors.push(factor);
        }
        Ok(Self { factors, core: ArrayD::from_shape_simple_fn(ranks, || random.random::<f64>() - 0.5) })
    }

    pub fn load(&self, projector: &mut dyn Projector) -> Result<()> {
        for (mode, factor) in self.factors.iter().enumerate() {
            projector.set_factor(mode, factor.view())?;
        }
        Ok(())
    }

    /// The core's right singular vectors. They make Y·P's columns nearly orthogonal already, which
    /// `f32` needs.
    pub fn projection(&self, mode: usize) -> Result<Array2<f32>> {
        Ok(left_singular(unfold(&self.core, mode).t())?.1.mapv(|cell| cell as f32))
    }

    pub fn refit(&mut self, projector: &mut dyn Projector, mode: usize) -> Result<()> {
        let Contraction { mut rows, core } = projector.contract(mode, self.projection(mode)?.view())?;
        let mut gram = cross(rows.view(), rows.view());
        let least = LEAST_STRENGTH * gram.diag().fold(0.0, |most: f64, &square| most.max(square));
        gram.diag_mut().mapv_inplace(|square| if square > least { square } else { 0.0 });
        let (values, whitener) = whitener(&gram, LEAST_INDEPENDENCE)?;
        let whitener = whitener * values.mapv(|value| f64::from(value > LEAST_INDEPENDENCE));
        rotate(rows.view_mut(), &whitener);
        self.core = fold(product(whitener.t(), core.mapv(f64::from).view()), mode, self.core.shape());
        self.factors[mode] = rows;
        projector.set_factor(mode, self.factors[mode].view())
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
