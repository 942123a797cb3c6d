//! The KL model as a mixture, fitted by collapsed Gibbs sampling.
//!
//! Each count belongs to one component, and is drawn again in turn given all the others. So no
//! count ever supports itself, which is how an optimizer overfits rare tuples. The model is the mean
//! of the second half of the sweeps. A chain is sequential, but an ensemble's run side by side.

use ndarray::Array2;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::job::Job;
use super::{Progress, Watch};
use crate::Result;
use crate::limits::{MAX_ORDER, ensure_memory, free_memory};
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
    /// Each mode's pseudo-counts in all.
    masses: Vec<f64>,
    /// The mean size of a component.
    unit: f64,
}

fn pieces(value: f64) -> usize {
    value.ceil().min(MOST_PIECES) as usize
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
        let masses = problem.shape().into_iter().map(|rows| smoothing * rows as f64).collect();
        Self { problem, rank, priors, masses, unit: summary.total / rank as f64 }
    }

    fn lines(&self) -> usize {
        self.rank.div_ceil(LANES)
    }

    /// A component's weight over its columns' sums, in units that keep it near 1.
    #[inline(always)]
    fn share(&self, size: f64) -> f32 {
        let size = size.max(0.0);
        let sums: f64 = self.masses.iter().map(|mass| (size + mass) / self.unit).product();
        ((size + self.unit.min(1.0)) / self.unit / sums).min(1e10) as f32
    }

    #[inline(always)]
    fn rows(&self, indices: &[&[u32]], entry: usize) -> [usize; MAX_ORDER] {
        let mut rows = [0; MAX_ORDER];
        for ((row, indices), mode) in rows.iter_mut().zip(indices).zip(&self.problem.modes) {
            *row = mode.row(indices[entry]) as usize;
        }
        rows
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

    fn recount(&mut self, indices: &[&[u32]]) {
        let (mixture, mut components) = (self.mixture, self.components.iter());
        self.counts.iter_mut().for_each(|counts| counts.fill([0.0; LANES]));
        self.sizes = vec![0.0; mixture.rank];
        for (entry, &value) in mixture.problem.tensor.values().iter().enumerate() {
            let (rows, piece) = (mixture.rows(indices, entry), value / pieces(value) as f64);
            for component in components.by_ref().take(pieces(value)).map(|&component| usize::from(component))
            {
                self.sizes[component] += piece;
                for (counts, row) in self.counts.iter_mut().zip(rows) {
                    counts[row * mixture.lines()..].as_flattened_mut()[component] += piece as f32;
                }
            }
        }
    }

    fn sweep(&mut self, is_kept: bool) {
        let tensor = self.mixture.problem.tensor;
        let indices: Vec<&[u32]> = (0..tensor.order()).map(|mode| tensor.indices(mode)).collect();
        if self.history.len().is_multiple_of(RECOUNT_EVERY) {
            self.recount(&indices);
        }
        let loss = pulp::Arch::new().dispatch(
            #[inline(always)]
            || self.draw_all(&indices, is_kept),
        );
        self.history.push(loss);
    }

    #[inline(always)]
    fn draw_all(&mut self, indices: &[&[u32]], is_kept: bool) -> f64 {
        let Self { mixture, random, components, counts, kept, sizes, .. } = self;
        let (lines, tensor) = (mixture.lines(), mixture.problem.tensor);
        let mut counts: Vec<&mut [Line]> = counts.iter_mut().map(|counts| &mut **counts).collect();
        let mut kept: Vec<&mut [Line]> = kept.iter_mut().map(|kept| &mut **kept).collect();
        let (mut shares, mut odds) = (vec![[0.0; LANES]; lines], vec![[0.0; LANES]; lines]);
        shares
            .as_flattened_mut()
            .iter_mut()
            .zip(&*sizes)
            .for_each(|(share, &size)| *share = mixture.share(size));
        let (mut components, mut loss) = (&mut components[..], 0.0);
        for (entry, &value) in tensor.values().iter().enumerate() {
            let (rows, piece) = (mixture.rows(indices, entry), value / pieces(value) as f64);
            let mut sum = 0.0;
            for component in components.split_off_mut(..pieces(value)).unwrap_or_default() {
                let mut shift =
                    |counts: &mut [&mut [Line]], shares: &mut [Line], component: usize, piece: f64| {
                        sizes[component] += piece;
                        shares.as_flattened_mut()[component] = mixture.share(sizes[component]);
                        for (counts, row) in counts.iter_mut().zip(rows) {
                            let count = &mut counts[row * lines..].as_flattened_mut()[component];
                            *count = (*count + piece as f32).max(0.0);
                        }
                    };
                shift(&mut counts, &mut shares, usize::from(*component), -piece);
                odds.copy_from_slice(&shares);
                for ((counts, priors), row) in counts.iter().zip(&mixture.priors).zip(rows) {
                    let [prior, scale] = priors[row];
                    for (odds, counts) in odds.iter_mut().zip(&counts[row * lines..]) {
                        *odds = by_lane(*odds, *counts, |odds, count| odds * ((count + prior) * scale));
                    }
                }
                let drawn;
                (drawn, sum) = draw(&odds, random.random());
                *component = drawn.min(mixture.rank - 1) as u16;
                shift(&mut counts, &mut shares, usize::from(*component), piece);
                // Keeping the odds, not the draw, takes the draw's noise out of the mean.
                let times = piece as f32 / sum;
                for (kept, row) in kept.iter_mut().zip(rows).filter(|_| is_kept) {
                    for (kept, odds) in kept[row * lines..].iter_mut().zip(&odds) {
                        *kept = by_lane(*kept, *odds, |kept, odds| kept + odds * times);
                    }
                }
            }
            let scales: f64 = mixture
                .priors
                .iter()
                .zip(rows)
                .map(|(priors, row)| f64::from(priors[row][1]) * mixture.unit)
                .product();
            loss += value * (value * scales / (mixture.unit * f64::from(sum))).ln();
        }
        loss
    }

    fn into_model(self, job: &Job) -> Result<Model> {
        let (rank, sweeps) =
            (self.mixture.rank, (job.options.iterations - job.options.iterations / 2) as f32);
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
            chains.par_iter_mut().for_each(|chain| chain.sweep(done >= options.iterations / 2));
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
