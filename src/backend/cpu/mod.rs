//! The CPU backend: rayon, and the widest vectors that the machine has.
//!
//! Work is cut by the data alone and joined in a fixed order, so the thread count changes no bit.

mod dense;
mod factor;
mod hals;
mod isa;
mod kronecker;
mod projector;
mod sparse;

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;

use self::dense::{DenseStep, Rows, Update};
use self::factor::Factor;
pub(crate) use self::isa::ln_shifted;
use self::isa::{Isa, LINE};
use self::sparse::{Gathered, SEGMENT_QUADS, SparsePass, Summand};
use super::rows::{read_rows, write_rows};
use super::{
    Backend, DEAD, Exchange, HEAVIEST_PENALTY, Measure, Pass, Precision, Projector, Regularization, Rule,
    Setup, State, headroom, power_of_two,
};
use crate::dense::vectorized;
use crate::norm::Norm;
use crate::pages::Pages;
use crate::tensor::{Layout, Problem, Schedule};
use crate::{Error, Loss, Result};

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub(super) enum Vectors {
    #[cfg(target_arch = "x86_64")]
    Avx512(isa::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(isa::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(isa::Neon),
    Portable,
}

impl Vectors {
    /// Narrowest first.
    pub fn available() -> Vec<Self> {
        let wide = [
            #[cfg(target_arch = "x86_64")]
            isa::Avx2::try_new().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            isa::Avx512::try_new().map(Self::Avx512),
            #[cfg(target_arch = "aarch64")]
            isa::Neon::try_new().map(Self::Neon),
        ];
        std::iter::once(Some(Self::Portable)).chain(wide).flatten().collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "NEON",
            Self::Portable => "128-bit vectors",
        }
    }

    pub fn backend(self, problem: &Problem, setup: &Setup) -> Result<Box<dyn Projector>> {
        Ok(match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(isa) => Box::new(Cpu::new(isa, problem, setup)?),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(isa) => Box::new(Cpu::new(isa, problem, setup)?),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(isa) => Box::new(Cpu::new(isa, problem, setup)?),
            Self::Portable => Box::new(Cpu::new(isa::Portable, problem, setup)?),
        })
    }
}

/// Reads an array far larger than the caches, on all threads.
pub(super) fn bandwidth() -> Result<f64> {
    let mut words = Pages::<u64>::zeroed(1 << 26)?;
    words.par_chunks_mut(1 << 18).for_each(|words| words.fill(1));
    let sum = |words: &[u64]| {
        vectorized(
            #[inline(always)]
            || words.iter().fold(0, |sum, word| sum ^ word),
        )
    };
    let seconds = super::least_seconds(|| {
        std::hint::black_box(words.par_chunks(1 << 18).map(sum).reduce(|| 0, |a, b| a ^ b));
        Ok(())
    })?;
    Ok(size_of_val(&*words) as f64 / seconds)
}

/// The bytes that the backend keeps for each factor row, beside the tensor's layouts.
pub(super) fn bytes_per_row(setup: &Setup) -> u64 {
    let per_cell =
        8 + 4 * usize::from(setup.extrapolates) + 2 * usize::from(setup.precision == Precision::Mixed);
    (setup.rank.next_multiple_of(LINE) * per_cell) as u64
}

struct Cpu<I> {
    isa: I,
    setup: Setup,
    /// The cells in a padded row.
    width: usize,
    headroom: i32,
    /// None for a fixed mode.
    layouts: Vec<Option<(Layout, Schedule)>>,
    /// By mode, how many of the first cells are those of the rows that this process refits.
    own: Vec<usize>,
    is_first: bool,
    factors: Vec<Factor>,
    grams: Vec<Array2<f32>>,
    /// Padded like a row.
    weights: Pages<f32>,
    scales: Array2<f32>,
    sums: Pages<f32>,
    spare: Pages<f32>,
    /// What the last update gave: see [`DenseStep::run`].
    totals: Vec<f64>,
    /// Σ x·ln(x/m) of the last measured pass.
    divergence: f64,
    measures: Vec<Measure>,
}

impl<I: Isa> Cpu<I> {
    fn new(isa: I, problem: &Problem, setup: &Setup) -> Result<Self> {
        let (shape, own, width) =
            (problem.held_rows(), problem.own_rows(), setup.rank.next_multiple_of(LINE));
        let mut layouts: Vec<_> = shape.iter().map(|_| None).collect();
        for &mode in &setup.free {
            let layout = problem.layout(mode)?;
            let schedule = Schedule::new(layout.rows(), SEGMENT_QUADS);
            layouts[mode] = Some((layout, schedule));
        }
        let slots = layouts.iter().flatten().map(|(_, schedule)| schedule.slots as usize).max();
        let longest = setup.free.iter().map(|&mode| own[mode]).max();
        let factor = |(mode, &rows): (usize, &usize)| {
            let extrapolated = setup.extrapolates && setup.free.contains(&mode);
            let previous_rows = if extrapolated { own[mode] } else { 0 };
            Factor::new(rows, width, setup.precision == Precision::Mixed, previous_rows)
        };
        Ok(Self {
            isa,
            setup: setup.clone(),
            width,
            headroom: headroom(shape.len()),
            layouts,
            own: own.iter().map(|rows| rows * width).collect(),
            is_first: problem.is_first(),
            factors: shape.iter().enumerate().map(factor).collect::<Result<_>>()?,
            grams: Vec::new(),
            weights: Pages::zeroed(width)?,
            scales: Array2::default((0, 0)),
            sums: Pages::zeroed(longest.unwrap_or(0) * width)?,
            spare: Pages::zeroed(slots.unwrap_or(0) * width)?,
            totals: Vec::new(),
            divergence: 0.0,
            measures: Vec::new(),
        })
    }

    fn layout_in(layouts: &[Option<(Layout, Schedule)>], mode: usize) -> Result<&(Layout, Schedule)> {
        layouts[mode].as_ref().ok_or_else(|| Error::device("a fixed mode has no layout"))
    }

    fn others(&self, mode: usize) -> impl Iterator<Item = usize> + use<I> {
        (0..self.factors.len()).filter(move |&other| other != mode)
    }

    /// One value per component, padded like a row.
    fn by_column(&self, value: impl Fn(usize) -> f32) -> Vec<f32> {
        (0..self.width).map(|r| if r < self.setup.rank { value(r) } else { 0.0 }).collect()
    }

    /// The part of a component's weight that the other modes hold.
    fn other_scales(&self, mode: usize, r: usize) -> f32 {
        self.others(mode).map(|other| self.scales[[other, r]]).product::<f32>().max(DEAD)
    }

    /// The L1 and L2 penalties of each column, as they bear on B = U∘λ.
    fn penalties(&self, mode: usize) -> (Vec<f32>, Vec<f32>) {
        let on_b = |penalty: f32, power| {
            self.by_column(|r| (penalty / self.other_scales(mode, r).powi(power)).min(HEAVIEST_PENALTY))
        };
        let (l1, l2) = self.setup.penalties(mode);
        (on_b(l1, 1), on_b(l2, 2))
    }

    /// HALS leaves a column alone while its component is zero in another mode.
    fn is_alive(&self, mode: usize, r: usize) -> bool {
        !self.setup.has_grams() || self.others(mode).all(|other| self.grams[other][[r, r]] > 0.0)
    }

    fn unpadded(&self, rows: &[f32], times: f32) -> Array2<f32> {
        let mut matrix = Array2::zeros((rows.len() / self.width, self.setup.rank));
        read_rows(rows, matrix.view_mut(), self.width, times);
        matrix
    }

    fn dense_step(&self, update: Update, momentum: f32) -> DenseStep<I> {
        DenseStep { isa: self.isa, rank: self.setup.rank, width: self.width, update, momentum }
    }

    /// ‖M‖².
    fn squared_norm(&self, weights: &Array1<f64>) -> f64 {
        let mut product = Array2::ones((weights.len(), weights.len()));
        for gram in &self.grams {
            product.zip_mut_with(gram, |product, &cell| *product *= f64::from(cell));
        }
        weights.dot(&product.dot(weights))
    }

    /// ⟨X, M⟩ over the own rows of the mode whose sums the last pass left.
    fn inner_product(&self, mode: usize, weights: &Array1<f64>) -> f64 {
        let by_column =
            self.factors[mode].column_sums(self.isa, &self.sums[..self.own[mode]], |cell, sum| cell * sum);
        weights.iter().zip(by_column).map(|(weight, sum)| weight * sum).sum::<f64>()
            * 2f64.powi(-self.headroom)
    }

    /// The lengths of the columns whose Gram matrix is in `totals`, and that matrix for unit columns.
    fn unit_gram(&self, totals: &[f64]) -> (Vec<f64>, Array2<f32>) {
        let rank = self.setup.rank;
        let lengths: Vec<f64> = (0..rank).map(|r| totals[r * rank + r].sqrt()).collect();
        let inverse: Vec<f64> = lengths.iter().copied().map(inverse_norm).collect();
        let cell =
            |(j, k): (usize, usize)| (totals[j.min(k) * rank + j.max(k)] * (inverse[j] * inverse[k])) as f32;
        (lengths, Array2::from_shape_fn((rank, rank), cell))
    }
}

fn inverse_norm(norm: f64) -> f64 {
    if norm < DEAD.into() { 0.0 } else { 1.0 / norm }
}

impl<I: Isa> Backend for Cpu<I> {
    fn load(&mut self, state: &State) -> Result<()> {
        let (times, no_floors) = (vec![power_of_two(self.headroom); self.width], vec![f32::MIN; self.width]);
        self.grams.clone_from(&state.grams);
        for (mode, matrix) in state.factors.iter().enumerate() {
            write_rows(matrix.view(), &mut self.factors[mode].cells, self.width);
            if self.setup.has_grams() && state.grams.is_empty() {
                let step = self.dense_step(Update::Keep, 0.0);
                let totals =
                    step.run(Rows { factor: &mut self.factors[mode].cells, previous: &mut [], sums: &[] });
                self.grams.push(self.unit_gram(&totals).1);
            }
            self.factors[mode].scale(self.isa, &times, &no_floors);
            self.factors[mode].previous.fill(0.0);
        }
        for (&mode, matrix) in self.setup.free.iter().zip(&state.previous) {
            write_rows(matrix.view(), &mut self.factors[mode].previous, self.width);
        }
        self.weights[..self.setup.rank].copy_from_slice(&state.weights);
        self.scales.clone_from(&state.scales);
        self.measures.clear();
        Ok(())
    }

    fn set_rule(&mut self, rule: Rule, regularization: Regularization) {
        self.setup.set_rule(rule, regularization);
    }

    fn state(&mut self, resumable: bool) -> Result<State> {
        let read = |rows: &[f32], times| self.unpadded(rows, times);
        let extrapolated: &[usize] =
            if resumable && self.setup.extrapolates { &self.setup.free } else { &[] };
        Ok(State {
            factors: self
                .factors
                .iter()
                .map(|factor| read(&factor.cells, power_of_two(-self.headroom)))
                .collect(),
            weights: self.weights[..self.setup.rank].to_vec(),
            scales: self.scales.clone(),
            grams: if resumable { self.grams.clone() } else { Vec::new() },
            previous: extrapolated.iter().map(|&mode| read(&self.factors[mode].previous, 1.0)).collect(),
        })
    }

    fn sparse_pass(&mut self, mode: usize, pass: Pass) -> Result<()> {
        let (layout, schedule) = Self::layout_in(&self.layouts, mode)?;
        let others = self.others(mode).map(|other| &self.factors[other]);
        let gathered = match self.setup.precision {
            Precision::Mixed if pass != Pass::Exact => {
                Gathered::Mirror(others.map(|factor| &*factor.mirror).collect())
            }
            _ => Gathered::Full(others.map(|factor| &*factor.cells).collect()),
        };
        let summand = match self.setup.loss {
            Loss::Kl => Summand::Kl {
                factor: &self.factors[mode].cells,
                weights: &self.weights,
                with_loss: pass != Pass::Sums,
            },
            Loss::Frobenius => Summand::Mttkrp,
        };
        let pass = SparsePass { isa: self.isa, layout, width: self.width, gathered, summand };
        self.divergence = pass.run(schedule, &mut self.sums, &mut self.spare);
        Ok(())
    }

    fn sums(&mut self, mode: usize) -> Result<Array2<f32>> {
        Ok(self.unpadded(&self.sums[..self.own[mode]], 1.0))
    }

    fn system(&mut self, mode: usize) -> Result<Array2<f32>> {
        let ones = Array2::ones((self.setup.rank, self.setup.rank));
        let mut system = self.others(mode).fold(ones, |product, other| product * &self.grams[other]);
        for (cell, l2) in system.diag_mut().iter_mut().zip(self.penalties(mode).1) {
            *cell += l2;
        }
        Ok(system)
    }

    fn update_rows(&mut self, mode: usize, momentum: f32, inverse: Option<&Array2<f32>>) -> Result<()> {
        let (rank, (l1, l2)) = (self.setup.rank, self.penalties(mode));
        let alive: Vec<bool> = (0..rank).map(|r| self.is_alive(mode, r)).collect();
        let scale =
            self.by_column(|r| power_of_two(-self.headroom) * if alive[r] { self.weights[r] } else { 1.0 });
        let update = match self.setup.rule {
            Rule::Multiplicative => match self.setup.loss {
                Loss::Kl => Update::Kl {
                    penalties: self.setup.has_penalties().then_some((l1, l2)),
                    smoothing: self.setup.smoothing,
                },
                Loss::Frobenius => {
                    let system = self.system(mode)? * ndarray::aview1(&scale[..rank]).insert_axis(Axis(1));
                    Update::Multiplicative { system, scale, l1 }
                }
            },
            Rule::Hals => {
                Update::Hals(hals::Sweep::new(&self.system(mode)?, &scale, &l1, &alive, self.width))
            }
            Rule::LeastSquares => match inverse {
                Some(inverse) => Update::LeastSquares { inverse: inverse.clone() },
                None => Update::LeastSquares { inverse: self.inverse(mode)? },
            },
        };
        let step = self.dense_step(update, momentum);
        let Factor { cells, previous, .. } = &mut self.factors[mode];
        let own = self.own[mode];
        self.totals = step.run(Rows { sums: &self.sums[..own], factor: &mut cells[..own], previous });
        Ok(())
    }

    /// The cores that would send one piece are those that would work on the next, so nothing is
    /// gained by interleaving them.
    fn refit_distributed(
        &mut self,
        mode: usize,
        momentum: f32,
        needs_pass: bool,
        exchange: &mut Exchange,
    ) -> Result<()> {
        if needs_pass {
            self.sparse_pass(mode, Pass::Sums)?;
        }
        self.update_rows(mode, momentum, None)?;
        let width = self.width;
        for piece in exchange.pieces() {
            let (before, ghosts) = self.factors[mode].cells.split_at_mut(piece.ghosts.start * width);
            let own = &before[piece.own.start * width..piece.own.end * width];
            exchange.rows(piece, width, own, &mut ghosts[..piece.ghosts.len() * width]);
        }
        exchange.totals(&mut self.totals);
        Ok(())
    }

    fn normalize(&mut self, mode: usize) -> Result<()> {
        let (weights, norms) = match self.setup.norm() {
            Norm::Sum => {
                let (before, after) = self.totals.split_at(self.width);
                let weight =
                    |r| self.setup.shrink.get(r).map_or(before[r], |&shrink| after[r] * f64::from(shrink));
                ((0..self.width).map(weight).collect(), after.to_vec())
            }
            Norm::Length => {
                let (lengths, gram) = self.unit_gram(&self.totals);
                self.grams[mode] = gram;
                (lengths.clone(), lengths)
            }
        };
        for (r, weight) in weights.into_iter().enumerate().take(self.setup.rank) {
            let alive = self.is_alive(mode, r);
            self.weights[r] = if alive && weight >= DEAD.into() { weight as f32 } else { 0.0 };
            if alive && self.setup.has_penalties() {
                self.scales[[mode, r]] = self.weights[r] / self.other_scales(mode, r);
            }
        }
        let unit = power_of_two(self.headroom);
        let times = self.by_column(|r| inverse_norm(norms[r]) as f32 * unit);
        let floors = self.by_column(|_| (self.setup.floor() * unit).max(f32::MIN));
        self.factors[mode].scale(self.isa, &times, &floors);
        Ok(())
    }

    fn measure(&mut self, mode: usize, with_penalty: bool) -> Result<()> {
        let weights: Array1<f64> = self.weights[..self.setup.rank].iter().copied().map(f64::from).collect();
        let once = f64::from(self.is_first);
        let loss = match self.setup.loss {
            Loss::Kl => self.divergence + once * weights.sum(),
            Loss::Frobenius => once * 0.5 * self.squared_norm(&weights) - self.inner_product(mode, &weights),
        };
        let mut penalty = 0.0;
        if with_penalty {
            for &mode in &self.setup.free {
                let scales: Vec<f64> = self.scales.row(mode).iter().copied().map(f64::from).collect();
                let factor = &self.factors[mode];
                penalty +=
                    factor.penalty(self.isa, &self.setup, mode, self.own[mode], &scales, self.headroom);
            }
        }
        self.measures.push(Measure { loss, penalty });
        Ok(())
    }

    fn measures(&mut self, count: usize) -> Result<&[Measure]> {
        Ok(&self.measures[..count])
    }
}
