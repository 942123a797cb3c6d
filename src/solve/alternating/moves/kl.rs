//! Moves under KL, where the model is a mixture: two components merge, and a third splits in two.
//!
//! The counts of a sample are dealt out to the components that explain them. Expectation maximization
//! then fits two components to each one's share, which shows what splitting it would gain.

use ndarray::{Array1, Array2, ArrayView1, Axis};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::{Estimate, Proposer, Swaps, ascending};
use crate::Loss;
use crate::backend::State;
use crate::dense::{RowMajor, cross};
use crate::tensor::{Sample, x_ln_x};

/// The sample's size bounds the cost of a move, however large the tensor is.
const LEAST_SAMPLE: usize = 1 << 19;
const SAMPLE_PER_COMPONENT: usize = 1 << 12;
const SPLIT_ITERATIONS: usize = 10;
/// The neighbours of a component for which the cost of merging is worked out.
const PARTNERS: usize = 2;

pub(super) struct SplitsAndMerges {
    swaps: Vec<(Split, Merge)>,
    smoothing: f64,
}

struct Split {
    component: usize,
    /// By mode, the rows that the sample has, each with the fraction of it that goes to the new component.
    fractions: Vec<Vec<(u32, f32)>>,
    /// The same of the weight, and so of all other rows.
    fraction: f32,
    gain: f64,
}

#[derive(Clone, Copy)]
struct Merge {
    component: usize,
    partner: usize,
    cost: f64,
}

pub(super) fn propose(proposer: &Proposer, random: &mut Pcg64Mcg) -> SplitsAndMerges {
    let Proposer { problem, setup, clues, state, bounds } = proposer;
    let (rank, smoothing) = (setup.rank, f64::from(setup.smoothing));
    let mut merges = merges(state, smoothing);
    merges.retain(|merge| merge.cost <= bounds.most_cost);
    let mut swaps = Vec::new();
    if merges.is_empty() {
        return SplitsAndMerges { swaps, smoothing };
    }
    let sample = clues.sample.get_or_init(|| problem.sample(LEAST_SAMPLE.max(SAMPLE_PER_COMPONENT * rank)));
    let (shares, shape, seed) =
        (deal(sample, state, random.random()), problem.shape(), random.random::<u64>());
    // One seed may miss the way to split a component, and a small sample has time for more.
    let attempts = (LEAST_SAMPLE / 4 / sample.len().max(1)).clamp(1, 4);
    let split = |(component, pieces): (usize, &Vec<Piece>)| {
        let mut random = Pcg64Mcg::seed_from_u64(seed.wrapping_add(component as u64));
        let share = Share::new(sample, pieces, &shape, smoothing)?;
        (0..attempts).map(|_| share.split(component, &mut random)).max_by(|a, b| a.gain.total_cmp(&b.gain))
    };
    let mut splits: Vec<Split> = shares.par_iter().enumerate().with_max_len(1).filter_map(split).collect();
    splits.sort_by(|a, b| b.gain.total_cmp(&a.gain));

    // The estimates hold while no component takes part in two changes. A partner hardly changes by
    // taking in a dead one.
    let mut is_taken = vec![false; rank];
    for split in splits {
        let is_open = |r: usize| !is_taken[r] && r != split.component;
        let is_slight = |merge: &Merge| state.weights[merge.component] <= 1e-3 * state.weights[merge.partner];
        let found = merges
            .iter()
            .find(|merge| is_open(merge.component) && (is_open(merge.partner) || is_slight(merge)));
        if let Some(&merge) = found
            && !is_taken[split.component]
            && (Estimate { gain: split.gain, cost: merge.cost }).is_promising(*bounds)
        {
            is_taken[merge.partner] |= !is_slight(&merge);
            (is_taken[split.component], is_taken[merge.component]) = (true, true);
            swaps.push((split, merge));
        }
    }
    SplitsAndMerges { swaps, smoothing }
}

/// The counts behind a smoothed unit column.
fn counts(column: ArrayView1<f32>, weight: f32, smoothing: f64) -> Array1<f64> {
    let total = f64::from(weight) + smoothing * column.len() as f64;
    let counts = column.mapv(|cell| (f64::from(cell) * total - smoothing).max(0.0));
    // Momentum leaves a column slightly off its counts.
    let sum = counts.sum();
    if sum > 0.0 { counts * (f64::from(weight) / sum) } else { column.mapv(|cell| f64::from(cell * weight)) }
}

/// The log-likelihood of a column's counts under their own smoothed distribution, with its prior, which is
/// taken to be 0 for a flat column. Of its `rows`, those that are not listed have no count.
fn likelihood(counts: impl Iterator<Item = f64>, rows: usize, smoothing: f64) -> f64 {
    let (mut total, mut sum, prior) = (0.0, 0.0, smoothing * rows as f64);
    let empty = x_ln_x(smoothing);
    for count in counts.filter(|&count| count > 0.0) {
        total += count;
        sum += x_ln_x(count + smoothing) - empty;
    }
    sum - x_ln_x(total + prior) + x_ln_x(prior)
}

/// Each component with its nearest partners, the cheapest first.
///
/// Merging loses what each mode's columns tell about which of the two a count belongs to. Had they told
/// it in one mode only, nothing would be lost. So the cost is at most the sum over all modes but one.
fn merges(state: &State, smoothing: f64) -> Vec<Merge> {
    let rank = state.weights.len();
    let (mut sums, mut largest) = (Array2::<f64>::zeros((rank, rank)), Array2::<f64>::zeros((rank, rank)));
    for factor in &state.factors {
        let roots = factor.sqrt();
        let distances = 1.0 - cross(roots.view(), roots.view());
        largest.zip_mut_with(&distances, |largest, &distance| *largest = largest.max(distance));
        sums += &distances;
    }
    let distances = sums - largest;
    let mut merges = Vec::new();
    for component in 0..rank {
        let weight = f64::from(state.weights[component]).max(f64::MIN_POSITIVE);
        // Only a heavier one is a partner, so that each pair comes up once.
        let is_heavier = |other: usize| (state.weights[other], component) > (state.weights[component], other);
        let entropy = |other: usize| {
            let other = f64::from(state.weights[other]);
            x_ln_x(weight + other) - x_ln_x(weight) - x_ln_x(other)
        };
        let rough: Vec<f64> = (0..rank).map(|other| distances[[component, other]] * entropy(other)).collect();
        let partners = ascending(&rough).into_iter().filter(|&other| is_heavier(other)).take(PARTNERS);
        merges.extend(partners.map(|partner| Merge { component, partner, cost: 0.0 }));
    }
    let mut largest = vec![0.0_f64; merges.len()];
    for factor in &state.factors {
        let own = |(column, &weight)| {
            let counts = counts(column, weight, smoothing);
            (likelihood(counts.iter().copied(), counts.len(), smoothing), counts)
        };
        let columns = transposed(factor);
        let columns: Vec<_> = columns.axis_iter(Axis(0)).zip(&state.weights).collect();
        let columns: Vec<(f64, Array1<f64>)> = columns.into_par_iter().map(own).collect();
        merges.par_iter_mut().zip(&mut largest).for_each(|(merge, largest)| {
            let (own, theirs) = (&columns[merge.component], &columns[merge.partner]);
            let both = own.1.cells().iter().zip(theirs.1.cells()).map(|(own, theirs)| own + theirs);
            let loss = own.0 + theirs.0 - likelihood(both, factor.nrows(), smoothing);
            merge.cost += loss;
            *largest = largest.max(loss);
        });
    }
    for (merge, largest) in merges.iter_mut().zip(largest) {
        merge.cost -= largest;
    }
    merges.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    merges
}

/// A block of rows at a time, since a column of a large factor touches every cache line.
fn transposed(factor: &Array2<f32>) -> Array2<f32> {
    const BLOCK_ROWS: usize = 64;
    let mut columns = Array2::zeros((factor.ncols(), factor.nrows()));
    for (mut to, from) in
        columns.axis_chunks_iter_mut(Axis(1), BLOCK_ROWS).zip(factor.axis_chunks_iter(Axis(0), BLOCK_ROWS))
    {
        to.assign(&from.t());
    }
    columns
}

/// The part of an entry's value that one component was dealt.
struct Piece {
    entry: u32,
    value: f32,
    /// Its part of the entry's loss, if the model falls short there.
    loss: f32,
}

/// Deals each entry out at random, by what each component contributes to the model there. One that is heavy
/// enough to change a component's shape by that chance is divided among them.
fn deal(sample: &Sample, state: &State, seed: u64) -> Vec<Vec<Piece>> {
    const TASK_ENTRIES: usize = 1 << 12;
    /// A component gets no piece that is less than this fraction of its weight.
    const LEAST_PIECE: f32 = 1e-5;
    let (rank, heavy) = (state.weights.len(), 0.01 * state.median_weight());
    let task = |task: usize| {
        let mut random = Pcg64Mcg::seed_from_u64(seed.wrapping_add(task as u64));
        let (mut dealt, mut parts) = (Vec::new(), Array1::<f64>::zeros(rank));
        for entry in task * TASK_ENTRIES..sample.len().min((task + 1) * TASK_ENTRIES) {
            for (part, &weight) in parts.cells_mut().iter_mut().zip(&state.weights) {
                *part = weight.into();
            }
            for (factor, &row) in state.factors.iter().zip(sample.rows(entry)) {
                for (part, &cell) in parts.cells_mut().iter_mut().zip(&factor.cells()[row as usize * rank..])
                {
                    *part *= f64::from(cell);
                }
            }
            let (value, model) = (sample.value(entry), parts.sum().max(f64::MIN_POSITIVE));
            let loss = Loss::Kl.formula().at_cell(value.into(), model.min(value.into())) as f32;
            if value > heavy {
                for (component, part) in parts.iter().enumerate() {
                    let (value, loss) = (value * (part / model) as f32, loss * (part / model) as f32);
                    if value > LEAST_PIECE * state.weights[component] {
                        dealt.push((component, Piece { entry: entry as u32, value, loss }));
                    }
                }
                continue;
            }
            let mut left = model * random.random::<f64>();
            let reaches = |part: &f64| {
                left -= part;
                left < 0.0
            };
            let component = parts.cells().iter().position(reaches).unwrap_or(0);
            dealt.push((component, Piece { entry: entry as u32, value, loss }));
        }
        dealt
    };
    let dealt: Vec<_> = (0..sample.len().div_ceil(TASK_ENTRIES)).into_par_iter().map(task).collect();
    let mut shares: Vec<Vec<Piece>> = (0..rank).map(|_| Vec::new()).collect();
    for (component, piece) in dealt.into_iter().flatten() {
        shares[component].push(piece);
    }
    shares
}

/// The counts that one component was dealt. The rows that they have, in all modes, are numbered as slots.
struct Share<'a> {
    pieces: &'a [Piece],
    /// Each piece's slot in each mode.
    slots: Vec<u32>,
    /// Each slot's row, and its count.
    rows: Vec<u32>,
    counts: Vec<f64>,
    /// Each mode's first slot, and last the number of slots.
    starts: Vec<usize>,
    total: f64,
    shape: &'a [usize],
    smoothing: f64,
}

impl<'a> Share<'a> {
    /// `None` if there is nothing to split.
    fn new(sample: &Sample, pieces: &'a [Piece], shape: &'a [usize], smoothing: f64) -> Option<Self> {
        if pieces.len() < 2 {
            return None;
        }
        let (mut slots, mut rows, mut counts) = (vec![0; pieces.len() * shape.len()], Vec::new(), Vec::new());
        let mut starts = vec![0];
        for mode in 0..shape.len() {
            let mut slot_of = hashbrown::HashMap::new();
            for (at, piece) in pieces.iter().enumerate() {
                let row = sample.rows(piece.entry as usize)[mode];
                let slot = *slot_of.entry(row).or_insert_with(|| {
                    rows.push(row);
                    counts.push(0.0);
                    rows.len() - 1
                });
                counts[slot] += f64::from(piece.value);
                slots[at * shape.len() + mode] = slot as u32;
            }
            starts.push(rows.len());
        }
        let total = pieces.iter().map(|piece| f64::from(piece.value)).sum();
        Some(Self { pieces, slots, rows, counts, starts, total, shape, smoothing })
    }

    fn slots_by_piece(&self) -> impl Iterator<Item = &[u32]> {
        self.slots.chunks_exact(self.shape.len())
    }

    fn slots_by_mode(&self) -> impl Iterator<Item = (std::ops::Range<usize>, usize)> {
        self.starts.windows(2).map(|slots| slots[0]..slots[1]).zip(self.shape.iter().copied())
    }

    /// The new component begins with a piece that is badly explained, and with all that share a row with
    /// it. A row that has most of the counts tells nothing, and a far heavier piece would take it over.
    fn seeded(&self, random: &mut Pcg64Mcg) -> Vec<f64> {
        let mut left =
            random.random::<f64>() * self.pieces.iter().map(|piece| f64::from(piece.loss)).sum::<f64>();
        let reaches = |piece: &Piece| {
            left -= f64::from(piece.loss);
            left < 0.0
        };
        let seed = self.pieces.iter().position(reaches).unwrap_or(0);
        let own = &self.slots[seed * self.shape.len()..][..self.shape.len()];
        let is_telling = |slot: u32| self.counts[slot as usize] < 0.5 * self.total;
        let heaviest = 100.0 * self.pieces[seed].value;
        let is_near = |(slots, piece): (&[u32], &Piece)| {
            slots == own
                || piece.value <= heaviest && slots.iter().zip(own).any(|(a, b)| a == b && is_telling(*a))
        };
        self.slots_by_piece().zip(self.pieces).map(is_near).map(f64::from).collect()
    }

    /// The new component's counts in each slot and in all, if it has these fractions of the pieces.
    fn new_counts(&self, fractions: &[f64]) -> (Vec<f64>, f64) {
        let (mut counts, mut total) = (vec![0.0; self.counts.len()], 0.0);
        for ((slots, piece), fraction) in self.slots_by_piece().zip(self.pieces).zip(fractions) {
            let count = f64::from(piece.value) * fraction;
            total += count;
            for &slot in slots {
                counts[slot as usize] += count;
            }
        }
        (counts, total)
    }

    fn split(&self, component: usize, random: &mut Pcg64Mcg) -> Split {
        let mut fractions = self.seeded(random);
        // Each half leans toward the whole at first, or a row that it lacks could never join it.
        let mut lean = 0.3;
        for iteration in 0..SPLIT_ITERATIONS {
            // Smoothing would flatten the new half while it is still small.
            let smoothing = if 2 * iteration < SPLIT_ITERATIONS { 0.0 } else { self.smoothing };
            let (new, new_total) = self.new_counts(&fractions);
            let old_total = (self.total - new_total).max(0.0);
            let mut ratios = Vec::with_capacity(new.len());
            for (slots, rows) in self.slots_by_mode() {
                let prior = smoothing * rows as f64 + f64::MIN_POSITIVE;
                for slot in slots {
                    let whole = lean * (self.counts[slot] + smoothing) / (self.total + prior);
                    let cell =
                        |count: f64, total: f64| (1.0 - lean) * (count + smoothing) / (total + prior) + whole;
                    let old = (self.counts[slot] - new[slot]).clamp(0.0, old_total);
                    ratios.push(cell(old, old_total) / cell(new[slot], new_total));
                }
            }
            let prior_odds = old_total / new_total.max(f64::MIN_POSITIVE.sqrt());
            for (slots, fraction) in self.slots_by_piece().zip(&mut fractions) {
                *fraction =
                    1.0 / (1.0 + slots.iter().fold(prior_odds, |odds, &slot| odds * ratios[slot as usize]));
            }
            lean /= 2.0;
        }

        // The lower bound on the log-likelihood that expectation maximization raises.
        let (new, new_total) = self.new_counts(&fractions);
        let entropy = |part: f64, whole: f64| x_ln_x(whole) - x_ln_x(part) - x_ln_x(whole - part);
        let doubt = self
            .pieces
            .iter()
            .zip(&fractions)
            .map(|(piece, &part)| f64::from(piece.value) * entropy(part, 1.0));
        let mut gain = doubt.sum::<f64>() - entropy(new_total, self.total);
        let mut fractions = Vec::new();
        for (slots, rows) in self.slots_by_mode() {
            let of =
                |count: &dyn Fn(usize) -> f64| likelihood(slots.clone().map(count), rows, self.smoothing);
            gain += of(&|slot| new[slot]) + of(&|slot| self.counts[slot] - new[slot])
                - of(&|slot| self.counts[slot]);
            fractions
                .push(slots.map(|slot| (self.rows[slot], (new[slot] / self.counts[slot]) as f32)).collect());
        }
        Split { component, fractions, fraction: (new_total / self.total) as f32, gain }
    }
}

impl Swaps for SplitsAndMerges {
    fn estimates(&self) -> Vec<Estimate> {
        self.swaps.iter().map(|(split, merge)| Estimate { gain: split.gain, cost: merge.cost }).collect()
    }

    fn apply(&self, state: &mut State, count: usize) {
        for (split, merge) in &self.swaps[..count] {
            let State { factors, weights, .. } = &mut *state;
            let mut new_weights = [0.0; 3];
            for (factor, fractions) in factors.iter_mut().zip(&split.fractions) {
                let counts = |r: usize| counts(factor.column(r), weights[r], self.smoothing);
                let (whole, merged) =
                    (counts(split.component), counts(merge.component) + counts(merge.partner));
                let mut new = &whole * f64::from(split.fraction);
                for &(row, fraction) in fractions {
                    new[row as usize] = whole[row as usize] * f64::from(fraction);
                }
                // The split comes last, since a dead component may have merged into the one that splits.
                let changes =
                    [(merge.partner, merged), (split.component, whole - &new), (merge.component, new)];
                for ((r, counts), weight) in changes.into_iter().zip(&mut new_weights) {
                    *weight = counts.sum();
                    let total = (*weight + self.smoothing * counts.len() as f64).max(f64::MIN_POSITIVE);
                    factor.column_mut(r).zip_mut_with(&counts, |cell, count| {
                        *cell = ((count + self.smoothing) / total) as f32
                    });
                }
            }
            for (r, weight) in [merge.partner, split.component, merge.component].into_iter().zip(new_weights)
            {
                weights[r] = weight as f32;
            }
        }
    }
}
