//! The KL model as a mixture, fitted by collapsed Gibbs sampling.
//!
//! Each count belongs to one component, and is drawn again in turn given all the others. So no
//! count ever supports itself, which is how an optimizer overfits rare tuples. The model is the mean
//! over the second half of the sweeps. A chain is sequential, but an ensemble's run side by side.

use ndarray::Array2;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::job::Job;
use super::{Progress, Watch};
use crate::Result;
use crate::dense::vectorized;
use crate::limits::{ensure_memory, free_memory};
use crate::model::{Model, Norm, Stop};
use crate::pages::Pages;
use crate::tensor::{Marginal, Problem, Rows};

/// A larger count moves in this many equal pieces, so that a sweep costs by the entry.
const MOST_PIECES: f64 = 8.0;
/// A label's pseudo-count goes with this power of its frequency.
const PRIOR_POWER: f64 = 0.4;
/// Adding and taking away pieces leaves rounding errors, which a fresh count clears.
const RECOUNT_EVERY: usize = 16;

const LANES: usize = 16;
type Line = [f32; LANES];

/// What the chains share.
struct Mixture<'a> {
    problem: &'a Problem<'a>,
    rank: usize,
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
    fn new(job: &Job<'a>) -> Self {
        let (problem, rank, smoothing) = (job.problem, job.options.rank, job.options.smoothing);
        let summary = problem.tensor.summary();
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
        Self { problem, rank, priors, per_unit, masses }
    }

    fn lines(&self) -> usize {
        self.rank.div_ceil(LANES)
    }

    /// A component's weight over its columns' sums, in units that keep it near 1.
    #[inline(always)]
    fn share<const ORDER: usize>(&self, size: f64) -> f32 {
        let (size, mut sums) = (size.max(0.0) * self.per_unit, 1.0);
        for mass in &self.masses[..ORDER] {
            sums *= size + mass;
        }
        ((size + self.per_unit.min(1.0)) / sums).min(1e10) as f32
    }
}

struct Chain<'a> {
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
    fn new(mixture: &'a Mixture, seed: u64) -> Result<Self> {
        let (mut random, problem) = (Pcg64Mcg::seed_from_u64(seed), mixture.problem);
        let count = problem.tensor.values().iter().copied().map(pieces).sum();
        let components = (0..count).map(|_| random.random_range(0..mixture.rank as u16)).collect();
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

    fn recount(&mut self) {
        let (Mixture { problem, rank, .. }, lines, mut components) =
            (self.mixture, self.mixture.lines(), self.components.iter());
        self.counts.iter_mut().for_each(|counts| counts.fill([0.0; LANES]));
        self.sizes = vec![0.0; *rank];
        for (entry, &value) in problem.tensor.values().iter().enumerate() {
            let piece = value / pieces(value) as f64;
            for component in components.by_ref().take(pieces(value)).map(|&component| usize::from(component))
            {
                self.sizes[component] += piece;
                for (mode, (counts, rows)) in self.counts.iter_mut().zip(&problem.modes).enumerate() {
                    let row = rows.row(problem.tensor.indices(mode)[entry]) as usize;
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
        let (lines, Problem { tensor, modes, .. }) = (mixture.lines(), mixture.problem);
        let [counts, kept] = [counts, kept].map(|arrays| {
            let mut arrays = arrays.iter_mut();
            std::array::from_fn::<&mut [Line], ORDER, _>(|_| {
                arrays.next().map(|array| &mut **array).unwrap_or_default()
            })
        });
        let indices: [&[u32]; ORDER] = std::array::from_fn(|mode| tensor.indices(mode));
        let (mut shares, mut odds) = (vec![[0.0; LANES]; lines], vec![[0.0; LANES]; lines]);
        shares
            .as_flattened_mut()
            .iter_mut()
            .zip(&*sizes)
            .for_each(|(share, &size)| *share = mixture.share::<ORDER>(size));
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
                    for component in components.split_off_mut(..pieces(value)).unwrap_or_default() {
                        macro_rules! shift {
                            ($piece:expr) => {{
                                let at = usize::from(*component);
                                sizes[at] += $piece;
                                shares.as_flattened_mut()[at] = mixture.share::<ORDER>(sizes[at]);
                                for mode in 0..ORDER {
                                    let count = &mut counts[mode][starts[mode] + at / LANES][at % LANES];
                                    *count = (*count + $piece as f32).max(0.0);
                                }
                            }};
                        }
                        shift!(-piece);
                        for line in 0..lines {
                            let mut own = shares[line];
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

    fn into_model(self, job: &Job) -> Result<Model> {
        let (rank, sweeps) = (
            self.mixture.rank,
            (0..job.options.iterations).filter(|&done| is_kept(done, job.options.iterations)).count() as f32,
        );
        let mean = |kept: &Pages<Line>| {
            let (cells, width) = (kept.as_flattened(), self.mixture.lines() * LANES);
            Array2::from_shape_fn((cells.len() / width, rank), |(row, r)| cells[row * width + r] / sweeps)
        };
        let mut factors: Vec<Array2<f32>> = self.kept.iter().map(mean).collect();
        let weights: Vec<f32> =
            Norm::Sum.of_columns(&factors[0]).iter().map(|size| (size * job.problem.scale) as f32).collect();
        for (factor, priors) in factors.iter_mut().zip(&self.mixture.priors) {
            factor.rows_mut().into_iter().zip(priors).for_each(|(mut row, [prior, _])| row += *prior);
            Norm::Sum.normalize(factor);
        }
        let mut training = job.training(Stop::IterationLimit, 0.0, &[]);
        training.history = self.history;
        Model::from_solution(job.problem, factors, &weights, None, training)
    }
}

#[inline(always)]
fn by_lane(mut a: Line, b: Line, join: impl Fn(f32, f32) -> f32) -> Line {
    for lane in 0..LANES {
        a[lane] = join(a[lane], b[lane]);
    }
    a
}

/// The place at which the running sum of the odds passes this share of their sum, and that sum.
/// It picks a lane and then a line, each without a branch.
#[inline(always)]
fn draw(odds: &[Line], share: f32) -> (usize, f32) {
    let mut lanes = [0.0; LANES];
    for line in odds {
        lanes = by_lane(lanes, *line, |sum, odds| sum + odds);
    }
    let mut running = [0.0; LANES + 1];
    for lane in 0..LANES {
        running[lane + 1] = running[lane] + lanes[lane];
    }
    let target = share * running[LANES];
    let lane = running[1..LANES].iter().filter(|&&sum| sum <= target).count();
    let (mut sum, mut line) = (running[lane], 0);
    for odds in &odds[..odds.len() - 1] {
        sum += odds[lane];
        line += usize::from(sum <= target);
    }
    (line * LANES + lane, running[LANES].max(f32::MIN_POSITIVE))
}

/// One model for each run. Their losses are yet to be measured.
pub(super) fn sample(job: &Job, watch: &mut impl Watch) -> Result<Vec<Model>> {
    let (mixture, options, threads) = (Mixture::new(job), job.options, rayon::current_num_threads());
    let per_chain =
        12 * options.rank * job.problem.shape().iter().sum::<usize>() + 2 * job.problem.tensor.nonzeros();
    ensure_memory(per_chain as u64, || "a chain of the sampler".into())?;
    let at_once = threads.min((free_memory() / 2 / per_chain as u64) as usize).max(1);
    let mut models = Vec::new();
    for first in (0..options.runs()).step_by(at_once) {
        let chain = |run: usize| Chain::new(&mixture, options.seed.wrapping_add(run as u64));
        let mut chains = (first..options.runs()).take(at_once).map(chain).collect::<Result<Vec<_>>>()?;
        for done in 0..options.iterations {
            chains.par_iter_mut().for_each(|chain| chain.sweep(is_kept(done, options.iterations)));
            watch(Progress {
                restart: first,
                iteration: done + 1,
                limit: options.iterations,
                loss: chains[0].history.last().copied(),
            })?;
        }
        models.extend(chains.into_par_iter().map(|chain| chain.into_model(job)).collect::<Result<Vec<_>>>()?);
    }
    Ok(models)
}
