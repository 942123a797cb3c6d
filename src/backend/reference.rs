//! The formulas in plain `f64` on one thread. It shares no kernel and no layout with the fast
//! backends, because it is here to catch their mistakes.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip};

use super::krylov::HostKrylov;
use super::least_squares::pseudo_inverse;
use super::{
    Backend, Contraction, DEAD, HEAVIEST_PENALTY, Krylov, LONGEST_STRIDE, Measure, Pass, Projector,
    Regularization, Rule, Setup, State,
};
use crate::norm::Norm;
use crate::tensor::{Problem, Tensor};
use crate::{Loss, Result};

pub(crate) struct Reference<'a> {
    problem: &'a Problem,
    tensor: &'a Tensor,
    setup: Setup,
    /// A sparse pass does only the rows that this divides.
    stride: usize,
    factors: Vec<Array2<f64>>,
    previous: Vec<Array2<f64>>,
    weights: Array1<f64>,
    scales: Array2<f64>,
    sums: Array2<f64>,
    /// The norms that [`Backend::normalize`] will make the weights.
    new_weights: Array1<f64>,
    measures: Vec<Measure>,
}

impl<'a> Reference<'a> {
    pub fn new(problem: &'a Problem, setup: &Setup) -> Result<Self> {
        Ok(Self {
            problem,
            tensor: problem.data.whole()?,
            setup: setup.clone(),
            stride: 1,
            factors: problem.shape().into_iter().map(|rows| Array2::zeros((rows, setup.rank))).collect(),
            previous: Vec::new(),
            weights: Array1::ones(setup.rank),
            scales: Array2::default((0, 0)),
            sums: Array2::default((0, 0)),
            new_weights: Array1::default(0),
            measures: Vec::new(),
        })
    }

    /// For a spot check of a large tensor.
    pub fn only_every(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// Calls `visit` with each entry's row in `mode`, its value, and the product of its other rows.
    fn for_each_entry(&self, mode: usize, mut visit: impl FnMut(usize, f64, &Array1<f64>)) {
        let (Problem { scale, modes, .. }, tensor) = (self.problem, self.tensor);
        let mut product = Array1::zeros(self.setup.rank);
        for (entry, value) in tensor.values().iter().enumerate() {
            let row = |mode: usize| modes[mode].row(tensor.indices(mode)[entry]) as usize;
            if row(mode) % self.stride != 0 {
                continue;
            }
            product.fill(1.0);
            for other in self.others(mode) {
                product *= &self.factors[other].row(row(other));
            }
            visit(row(mode), value * scale, &product);
        }
    }

    /// MTTKRP of the absolute values: the size of the terms, by which rounding errors go.
    pub fn magnitudes(&self, mode: usize) -> Array2<f32> {
        let mut sums = Array2::zeros(self.factors[mode].dim());
        self.for_each_entry(mode, |row, x, product| sums.row_mut(row).scaled_add(x.abs(), &product.abs()));
        narrow(&sums)
    }

    fn others(&self, mode: usize) -> impl Iterator<Item = usize> {
        (0..self.factors.len()).filter(move |&other| other != mode)
    }

    fn gram_product(&self, modes: impl Iterator<Item = usize>) -> Array2<f64> {
        let ones = Array2::ones((self.setup.rank, self.setup.rank));
        modes.fold(ones, |product, mode| product * self.factors[mode].t().dot(&self.factors[mode]))
    }

    /// The part of each weight that the other modes hold.
    fn other_scales(&self, mode: usize) -> Array1<f64> {
        let product = self
            .others(mode)
            .fold(Array1::ones(self.setup.rank), |product, other| product * self.scales.row(other));
        product.mapv(|scale: f64| scale.max(DEAD.into()))
    }

    /// The L1 and L2 penalties of each column, as they bear on B = U∘λ.
    fn penalties(&self, mode: usize) -> (Array1<f64>, Array1<f64>) {
        let others = self.other_scales(mode);
        let on_b = |penalty: f32, power| {
            others.mapv(|scale| (f64::from(penalty) / scale.powi(power)).min(HEAVIEST_PENALTY.into()))
        };
        let (l1, l2) = self.setup.penalties(mode);
        (on_b(l1, 1), on_b(l2, 2))
    }

    fn penalized_system(&self, mode: usize) -> Array2<f64> {
        self.gram_product(self.others(mode)) + Array2::from_diag(&self.penalties(mode).1)
    }

    fn norms(&self, rows: &Array2<f64>) -> Array1<f64> {
        let norms = match self.setup.norm() {
            Norm::Sum => rows.sum_axis(Axis(0)),
            Norm::Length => rows.pow2().sum_axis(Axis(0)).sqrt(),
        };
        norms.mapv(|norm| if norm < DEAD.into() { 0.0 } else { norm })
    }

    /// The rule's new B, and which of its components are alive in all other modes.
    fn refit(&self, mode: usize, inverse: Option<&Array2<f32>>) -> (Array2<f64>, Array1<bool>) {
        let (m, (l1, l2)) = (&self.sums, self.penalties(mode));
        let mut b = &self.factors[mode] * &self.weights;
        let alive = match self.setup.loss {
            Loss::Kl => Array1::from_elem(self.setup.rank, true),
            Loss::Frobenius => self.gram_product(self.others(mode)).diag().mapv(|length| length > 0.0),
        };
        match self.setup.rule {
            Rule::Multiplicative => {
                b = match self.setup.loss {
                    // The positive root of l2·b² + (1 + l1)·b = m.
                    Loss::Kl => 2.0 * m / (((1.0 + &l1).pow2() + 4.0 * &l2 * m).sqrt() + (1.0 + &l1)),
                    Loss::Frobenius => {
                        &b * m
                            / (b.dot(&self.penalized_system(mode)) + l1)
                                .mapv(|sum| sum.max(f64::MIN_POSITIVE))
                    }
                }
            }
            Rule::LeastSquares => {
                let own = || pseudo_inverse(&narrow(&self.penalized_system(mode)));
                b = m.dot(&inverse.cloned().unwrap_or_else(own).mapv(f64::from))
            }
            Rule::Hals => {
                let h = self.penalized_system(mode);
                for r in 0..self.setup.rank {
                    // A column that is zero elsewhere stays as it is here, so it can come back.
                    let column = if alive[r] {
                        (&b.column(r) + (&m.column(r) - l1[r] - b.dot(&h.column(r))) / h[[r, r]])
                            .mapv(|cell| cell.max(0.0))
                    } else {
                        self.factors[mode].column(r).to_owned()
                    };
                    b.column_mut(r).assign(&column);
                }
            }
        }
        (b, alive)
    }

    /// A refitted cell, moved on in the direction that it came from.
    fn extrapolated(&self, new: f64, old: f64, momentum: f64) -> f64 {
        match self.setup.loss {
            Loss::Kl => {
                let change = (new - old).abs() / new.min(old).max(f64::MIN_POSITIVE);
                let stride = 1.0 + momentum * change.min(LONGEST_STRIDE.into());
                if new > old { new * stride } else { new / stride }
            }
            Loss::Frobenius if self.setup.is_non_negative() => (new + momentum * (new - old)).max(0.0),
            Loss::Frobenius => new,
        }
    }

    fn penalty(&self, mode: usize) -> f64 {
        let ((l1, l2), smoothing) = (self.setup.penalties(mode), self.setup.smoothing);
        let cells = &self.factors[mode] * &self.scales.row(mode);
        let prior = if smoothing > 0.0 { f64::from(smoothing) * self.factors[mode].ln().sum() } else { 0.0 };
        f64::from(l1) * cells.abs().sum() + 0.5 * f64::from(l2) * cells.pow2().sum() - prior
    }
}

fn narrow(matrix: &Array2<f64>) -> Array2<f32> {
    matrix.mapv(|cell| cell as f32)
}

impl Backend for Reference<'_> {
    fn load(&mut self, state: &State) -> Result<()> {
        self.factors = state.factors.iter().map(|factor| factor.mapv(f64::from)).collect();
        self.previous = self.factors.iter().map(|factor| Array2::zeros(factor.dim())).collect();
        for (&mode, previous) in self.setup.free.iter().zip(&state.previous) {
            self.previous[mode] = previous.mapv(f64::from);
        }
        self.weights = state.weights.iter().copied().map(f64::from).collect();
        self.scales = state.scales.mapv(f64::from);
        self.measures.clear();
        Ok(())
    }

    fn set_rule(&mut self, rule: Rule, regularization: Regularization) {
        self.setup.set_rule(rule, regularization);
    }

    fn state(&mut self, resumable: bool) -> Result<State> {
        let extrapolated: &[usize] =
            if resumable && self.setup.extrapolates { &self.setup.free } else { &[] };
        Ok(State {
            factors: self.factors.iter().map(narrow).collect(),
            weights: self.weights.iter().map(|&weight| weight as f32).collect(),
            scales: narrow(&self.scales),
            grams: Vec::new(),
            previous: extrapolated.iter().map(|&mode| narrow(&self.previous[mode])).collect(),
        })
    }

    fn sparse_pass(&mut self, mode: usize, _: Pass) -> Result<()> {
        let own = &self.factors[mode] * &self.weights;
        let mut sums = Array2::zeros(own.dim());
        match self.setup.loss {
            Loss::Kl => {
                self.for_each_entry(mode, |row, x, product| {
                    let model = own.row(row).dot(product).max(f64::MIN_POSITIVE.sqrt());
                    sums.row_mut(row).scaled_add(x / model, product);
                });
                sums *= &own;
            }
            Loss::Frobenius => {
                self.for_each_entry(mode, |row, x, product| sums.row_mut(row).scaled_add(x, product))
            }
        }
        self.sums = sums;
        Ok(())
    }

    fn sums(&mut self, _: usize) -> Result<Array2<f32>> {
        Ok(narrow(&self.sums))
    }

    fn system(&mut self, mode: usize) -> Result<Array2<f32>> {
        Ok(narrow(&self.penalized_system(mode)))
    }

    fn update_rows(&mut self, mode: usize, momentum: f32, inverse: Option<&Array2<f32>>) -> Result<()> {
        let (refitted, alive) = self.refit(mode, inverse);
        let smoothed = &refitted + f64::from(self.setup.smoothing);
        self.factors[mode] = Zip::from(&smoothed)
            .and(&self.previous[mode])
            .map_collect(|&new, &old| self.extrapolated(new, old, momentum.into()));
        let mut norms = match self.setup.loss {
            // Smoothing and momentum change the shape of a column but not its weight.
            Loss::Kl if self.setup.shrink.is_empty() => self.norms(&refitted),
            Loss::Kl | Loss::Frobenius => self.norms(&self.factors[mode]),
        };
        for (norm, &shrink) in norms.iter_mut().zip(&self.setup.shrink) {
            *norm *= f64::from(shrink);
        }
        self.new_weights =
            Zip::from(&norms).and(&alive).map_collect(|&norm, &alive| if alive { norm } else { 0.0 });
        if self.setup.has_penalties() {
            let scales = &self.new_weights / self.other_scales(mode);
            Zip::from(self.scales.row_mut(mode))
                .and(&scales)
                .and(&alive)
                .for_each(|scale, &new, &alive| *scale = if alive { new } else { *scale });
        }
        self.previous[mode] = smoothed;
        Ok(())
    }

    fn normalize(&mut self, mode: usize) -> Result<()> {
        let inverse_norms =
            self.norms(&self.factors[mode]).mapv(|norm| if norm > 0.0 { 1.0 / norm } else { 0.0 });
        let floor = f64::from(self.setup.floor());
        self.factors[mode] = (&self.factors[mode] * inverse_norms).mapv(|cell| cell.max(floor));
        self.weights = self.new_weights.clone();
        Ok(())
    }

    /// Starts from the entries again, where the fast backends reuse their sums.
    fn measure(&mut self, mode: usize, with_penalty: bool) -> Result<()> {
        let own = &self.factors[mode] * &self.weights;
        let mut loss = match self.setup.loss {
            Loss::Kl => self
                .factors
                .iter()
                .fold(self.weights.clone(), |mass, factor| mass * factor.sum_axis(Axis(0)))
                .sum(),
            Loss::Frobenius => {
                0.5 * self.weights.dot(&self.gram_product(0..self.factors.len()).dot(&self.weights))
            }
        };
        self.for_each_entry(mode, |row, x, product| {
            let model = own.row(row).dot(product);
            loss += match self.setup.loss {
                Loss::Kl => x * (x / model.max(f64::MIN_POSITIVE.sqrt())).ln(),
                Loss::Frobenius => -x * model,
            };
        });
        let penalty =
            if with_penalty { self.setup.free.iter().map(|&mode| self.penalty(mode)).sum() } else { 0.0 };
        self.measures.push(Measure { loss, penalty });
        Ok(())
    }

    fn measures(&mut self, count: usize) -> Result<&[Measure]> {
        Ok(&self.measures[..count])
    }
}

impl Projector for Reference<'_> {
    fn set_factor(&mut self, mode: usize, factor: ArrayView2<f32>) -> Result<()> {
        let cell = |cell| factor.get(cell).copied().map_or(0.0, f64::from);
        self.factors[mode] = Array2::from_shape_fn(self.factors[mode].dim(), cell);
        Ok(())
    }

    fn factor(&mut self, mode: usize) -> Result<Array2<f32>> {
        Ok(narrow(&self.factors[mode]))
    }

    fn krylov(&mut self, mode: usize, columns: usize) -> Result<Box<dyn Krylov<'_> + '_>> {
        let block = self.factors[mode].dim();
        Ok(Box::new(HostKrylov::new(self, mode, block, columns)))
    }

    fn adopt_sums(&mut self, mode: usize) -> Result<()> {
        self.factors[mode] = self.sums.clone();
        Ok(())
    }

    fn contract(&mut self, mode: usize, projection: ArrayView2<f32>) -> Result<Contraction> {
        let (Problem { scale, modes, .. }, tensor) = (self.problem, self.tensor);
        let row = |mode: usize, entry: usize| modes[mode].row(tensor.indices(mode)[entry]) as usize;
        let mut unfolding = Array2::zeros((modes[mode].len(), projection.nrows()));
        for (entry, value) in tensor.values().iter().enumerate() {
            let mut kronecker = Array2::from_elem((1, 1), value * scale);
            for other in self.others(mode) {
                let at = row(other, entry);
                let cells = self.factors[other].slice(ndarray::s![at..=at, ..self.setup.columns(other)]);
                kronecker = ndarray::linalg::kron(&kronecker, &cells);
            }
            unfolding.row_mut(row(mode, entry)).scaled_add(1.0, &kronecker.row(0));
        }
        let rows = unfolding.dot(&projection.mapv(f64::from));
        Ok(Contraction { rows: narrow(&rows), core: narrow(&rows.t().dot(&unfolding)) })
    }
}
