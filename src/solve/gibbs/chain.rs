//! One chain of the sampler.

use ndarray::Array2;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::ChainState;
use crate::dense::{RowMajor, vectorized};
use crate::norm::Norm;
use crate::pages::Pages;
use crate::solve::{Job, Run};
use crate::tensor::{Marginal, Problem, Rows, Tensor};
use crate::{Model, Result, Stop};

/// A larger count moves in this many equal pieces, so that a sweep costs by the entry.
const MOST_PIECES: f64 = 8.0;
/// A label's pseudo-count goes with this power of its frequency.
const PRIOR_POWER: f64 = 0.4;
/// Adding and taking away pieces leaves rounding errors, which a fresh count clears.
const RECOUNT_EVERY: usize = 16;

const LANES: usize = 16;
type Line = [f32; LANES];

/// What the chains have in common.
pub(super) struct Mixture<'a> {
    pub problem: &'a Problem,
    tensor: &'a Tensor,
    pub rank: usize,
    sweeps: usize,
    /// By mode, then by row: the pseudo-count, and what brings the row's counts near 1.
    priors: Vec<Vec<[f32; 2]>>,
    /// One over the mean size of a component, which is the unit of sizes.
    per_unit: f64,
    /// Each mode's pseudo-counts in all, in that unit.
    masses: Vec<f64>,
}

/// Every other sweep of the second half, since neighbours are much alike. The last is one of them.
fn is_kept(done: usize, sweeps: usize) -> bool {
    done >= sweeps / 2 && (sweeps - done) % 2 == 1
}

fn pieces(value: f64) -> usize {
    if value <= 1.0 { 1 } else { value.ceil().min(MOST_PIECES) as usize }
}

impl<'a> Mixture<'a> {
    pub fn new(job: &'a Job, smoothing: f64) -> Result<Self> {
        let (problem, rank, sweeps) = (&job.problem, job.plan.rank, job.plan.run_options.iterations);
        let summary = problem.data.summary();
        let prior = |(rows, marginal): (&Rows, &Marginal)| {
            let totals = || rows.indices.iter().map(|&index| marginal.totals[index as usize]);
            let mean = totals().map(|total| total.powf(PRIOR_POWER)).sum::<f64>() / rows.len() as f64;
            let of_row = |total: f64| {
                let prior = smoothing * total.powf(PRIOR_POWER) / mean;
                [prior as f32, (total / rank as f64 + prior).recip() as f32]
            };
            totals().map(of_row).collect()
        };
        let priors = problem.modes.iter().zip(&summary.marginals).map(prior).collect();
        let per_unit = rank as f64 / summary.total;
        let masses = problem.shape().into_iter().map(|rows| smoothing * rows as f64 * per_unit).collect();
        Ok(Self { problem, tensor: problem.data.whole()?, rank, sweeps, priors, per_unit, masses })
    }

    /// The draws of one sweep.
    pub fn pieces(&self) -> usize {
        self.tensor.values().iter().copied().map(pieces).sum()
    }

    /// One matrix per mode, without the padding of its rows.
    fn unpadded(&self, arrays: &[Pages<Line>]) -> Vec<Array2<f32>> {
        let width = self.lines() * LANES;
        let matrix = |cells: &[f32]| {
            Array2::from_shape_fn((cells.len() / width, self.rank), |(row, r)| cells[row * width + r])
        };
        arrays.iter().map(|lines| matrix(lines.as_flattened())).collect()
    }

    fn pad(&self, matrices: &[Array2<f32>], arrays: &mut [Pages<Line>]) {
        for (matrix, lines) in matrices.iter().zip(arrays) {
            for (row, padded) in
                matrix.cells().chunks_exact(self.rank).zip(lines.chunks_exact_mut(self.lines()))
            {
                padded.as_flattened_mut()[..self.rank].copy_from_slice(row);
            }
        }
    }

    /// The mean of a finished chain's kept sweeps. Its loss is yet to be measured.
    pub fn model(&self, job: &Job, state: ChainState) -> Result<Model> {
        let kept_sweeps = (0..self.sweeps).filter(|&done| is_kept(done, self.sweeps)).count() as f32;
        let mut factors: Vec<Array2<f32>> = state.kept.into_iter().map(|sums| sums / kept_sweeps).collect();
        let weights: Vec<f32> =
            Norm::Sum.of_columns(&factors[0]).iter().map(|size| (size * self.problem.scale) as f32).collect();
        for (factor, priors) in factors.iter_mut().zip(&self.priors) {
            for (mut row, [prior, _]) in factor.rows_mut().into_iter().zip(priors) {
                row += *prior;
            }
            Norm::Sum.normalize(factor);
        }
        let mut training = job.training(Stop::IterationLimit, 0.0, &[]);
        training.history = state.history;
        Model::from_solution(self.problem, factors, &weights, None, training)
    }

    fn lines(&self) -> usize {
        self.rank.div_ceil(LANES)
    }

    /// A component's weight over its columns' sums, in units that keep it near 1.
    #[inline(always)]
    fn weight<const ORDER: usize>(&self, size: f64) -> f32 {
        let (size, mut sums) = (size.max(0.0) * self.per_unit, 1.0);
        for mass in &self.masses[..ORDER] {
            sums *= size + mass;
        }
        ((size + self.per_unit.min(1.0)) / sums).min(1e10) as f32
    }
}

pub(super) struct Chain<'a> {
    mixture: &'a Mixture<'a>,
    random: Pcg64Mcg,
    /// The component of each piece.
    components: Vec<u16>,
    /// By mode: what each component holds of each row, now and summed over the kept sweeps.
    counts: Vec<Pages<Line>>,
    kept: Vec<Pages<Line>>,
    sizes: Vec<f64>,
    /// After each sweep, the loss with each count left out of the model that predicts it.
    history: Vec<f64>,
}

impl<'a> Chain<'a> {
    pub fn new(mixture: &'a Mixture, seed: u64) -> Result<Self> {
        let (mut random, problem) = (Pcg64Mcg::seed_from_u64(seed), mixture.problem);
        let components = (0..mixture.pieces()).map(|_| random.random_range(0..mixture.rank as u16)).collect();
        let zeros = || {
            problem
                .shape()
                .into_iter()
                .map(|rows| Pages::zeroed(rows * mixture.lines()))
                .collect::<Result<_>>()
        };
        Ok(Self {
            mixture,
            random,
            components,
            counts: zeros()?,
            kept: zeros()?,
            sizes: Vec::new(),
            history: Vec::new(),
        })
    }

    /// Takes a new chain to where one with the same seed was paused.
    pub fn restore(&mut self, state: ChainState) {
        // Each draw takes one step of the generator.
        self.random.advance(state.history.len() as u128 * self.components.len() as u128);
        self.mixture.pad(&state.counts, &mut self.counts);
        self.mixture.pad(&state.kept, &mut self.kept);
        (self.components, self.sizes, self.history) = (state.components, state.sizes, state.history);
    }

    fn recount(&mut self) {
        let (Mixture { problem, tensor, rank, .. }, lines, mut components) =
            (self.mixture, self.mixture.lines(), self.components.iter());
        for counts in &mut self.counts {
            counts.fill([0.0; LANES]);
        }
        self.sizes = vec![0.0; *rank];
        for (entry, &value) in tensor.values().iter().enumerate() {
            let piece = value / pieces(value) as f64;
            for component in components.by_ref().take(pieces(value)).map(|&component| usize::from(component))
            {
                self.sizes[component] += piece;
                for (mode, (counts, rows)) in self.counts.iter_mut().zip(&problem.modes).enumerate() {
                    let row = rows.row(tensor.indices(mode)[entry]) as usize;
                    counts[row * lines..].as_flattened_mut()[component] += piece as f32;
                }
            }
        }
    }

    fn sweep(&mut self, is_kept: bool) {
        if self.history.len().is_multiple_of(RECOUNT_EVERY) {
            self.recount();
        }
        let draw_all = [
            Self::draw_all::<2>,
            Self::draw_all::<3>,
            Self::draw_all::<4>,
            Self::draw_all::<5>,
            Self::draw_all::<6>,
            Self::draw_all::<7>,
            Self::draw_all::<8>,
        ];
        let loss = draw_all[self.counts.len() - 2](self, is_kept);
        self.history.push(loss);
    }

    /// By indices, since iterator adapters are not always inlined, which would lose the vectors.
    fn draw_all<const ORDER: usize>(&mut self, is_kept: bool) -> f64 {
        let Self { mixture, random, components, counts, kept, sizes, .. } = self;
        let (lines, tensor, modes) = (mixture.lines(), mixture.tensor, &mixture.problem.modes);
        let counts: [&mut [Line]; ORDER] = by_mode(counts);
        let kept: [&mut [Line]; ORDER] = by_mode(kept);
        let indices: [&[u32]; ORDER] = std::array::from_fn(|mode| tensor.indices(mode));
        let (mut weights, mut odds) = (vec![[0.0; LANES]; lines], vec![[0.0; LANES]; lines]);
        for (weight, &size) in weights.as_flattened_mut().iter_mut().zip(&*sizes) {
            *weight = mixture.weight::<ORDER>(size);
        }
        let (mut components, mut loss) = (&mut components[..], 0.0);
        vectorized(
            #[inline(always)]
            || {
                for (entry, &value) in tensor.values().iter().enumerate() {
                    let (mut starts, mut priors, mut scale) = ([0; ORDER], [[0.0; 2]; ORDER], 1.0);
                    for mode in 0..ORDER {
                        let row = modes[mode].row(indices[mode][entry]) as usize;
                        (starts[mode], priors[mode]) = (row * lines, mixture.priors[mode][row]);
                        scale *= f64::from(priors[mode][1]);
                    }
                    let (piece, mut sum) =
                        (if value <= 1.0 { value } else { value / pieces(value) as f64 }, 0.0);
                    let own_components;
                    (own_components, components) =
                        std::mem::take(&mut components).split_at_mut(pieces(value));
                    for component in own_components {
                        macro_rules! shift {
                            ($piece:expr) => {{
                                let at = usize::from(*component);
                                sizes[at] += $piece;
                                weights.as_flattened_mut()[at] = mixture.weight::<ORDER>(sizes[at]);
                                for mode in 0..ORDER {
                                    let count = &mut counts[mode][starts[mode] + at / LANES][at % LANES];
                                    *count = (*count + $piece as f32).max(0.0);
                                }
                            }};
                        }
                        shift!(-piece);
                        for line in 0..lines {
                            let mut own = weights[line];
                            for mode in 0..ORDER {
                                let [prior, scale] = priors[mode];
                                own = by_lane(own, counts[mode][starts[mode] + line], |odds, count| {
                                    odds * ((count + prior) * scale)
                                });
                            }
                            odds[line] = own;
                        }
                        let drawn;
                        (drawn, sum) = draw(&odds, random.random());
                        *component = drawn.min(mixture.rank - 1) as u16;
                        shift!(piece);
                        // Keeping the odds, not the draw, takes the draw's noise out of the mean.
                        let times = piece as f32 / sum;
                        for mode in 0..if is_kept { ORDER } else { 0 } {
                            for line in 0..lines {
                                let kept = &mut kept[mode][starts[mode] + line];
                                *kept = by_lane(*kept, odds[line], |kept, odds| kept + odds * times);
                            }
                        }
                    }
                    let expected = f64::from(sum) * mixture.per_unit.powi(ORDER as i32 - 1) / scale;
                    loss += value * (value / expected).ln();
                }
            },
        );
        loss
    }
}

impl Run<ChainState> for Chain<'_> {
    fn iterations(&self) -> usize {
        self.history.len()
    }

    fn loss(&self) -> Option<f64> {
        self.history.last().copied()
    }

    /// A chain never comes to rest, so it always runs to the limit.
    fn step(&mut self) -> Result<bool> {
        self.sweep(is_kept(self.history.len(), self.mixture.sweeps));
        Ok(false)
    }

    fn pause(&mut self) -> Result<ChainState> {
        Ok(ChainState {
            kept: self.mixture.unpadded(&self.kept),
            history: self.history.clone(),
            components: self.components.clone(),
            counts: self.mixture.unpadded(&self.counts),
            sizes: self.sizes.clone(),
        })
    }

    fn finish(self: Box<Self>, _: Stop) -> Result<ChainState> {
        let Self { mixture, kept, history, counts, .. } = *self;
        drop(counts);
        Ok(ChainState { kept: mixture.unpadded(&kept), history, ..ChainState::default() })
    }
}

fn by_mode<const ORDER: usize>(arrays: &mut [Pages<Line>]) -> [&mut [Line]; ORDER] {
    let mut arrays = arrays.iter_mut();
    std::array::from_fn(|_| &mut **arrays.next().expect("there is an array for each mode"))
}

#[inline(always)]
fn by_lane(mut a: Line, b: Line, join: impl Fn(f32, f32) -> f32) -> Line {
    for lane in 0..LANES {
        a[lane] = join(a[lane], b[lane]);
    }
    a
}

/// The place at which the running sum of the odds passes this fraction of their sum, and that sum.
/// It picks a lane and then a line, each without a branch.
#[inline(always)]
fn draw(odds: &[Line], fraction: f32) -> (usize, f32) {
    let mut lanes = [0.0; LANES];
    for line in odds {
        lanes = by_lane(lanes, *line, |sum, odds| sum + odds);
    }
    let mut running = [0.0; LANES + 1];
    for lane in 0..LANES {
        running[lane + 1] = running[lane] + lanes[lane];
    }
    let target = fraction * running[LANES];
    let lane = running[1..LANES].iter().filter(|&&sum| sum <= target).count();
    let (mut sum, mut line) = (running[lane], 0);
    for odds in &odds[..odds.len() - 1] {
        sum += odds[lane];
        line += usize::from(sum <= target);
    }
    (line * LANES + lane, running[LANES].max(f32::MIN_POSITIVE))
}
