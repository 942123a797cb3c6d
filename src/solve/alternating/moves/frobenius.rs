//! Moves under the Frobenius loss: new components are models of rank 1 of the residual X − M.
//!
//! They are found by power iteration, as many at a time as the model has, so that the backend's own
//! MTTKRP serves. Each begins at a row that the model explains badly.

use ndarray::{Array1, Array2, Axis, Zip, aview1};
use rand::Rng;
use rand_pcg::Pcg64Mcg;

use super::{Estimate, Proposer, Swaps, ascending};
use crate::Result;
use crate::backend::{Backend, Pass, State};
use crate::dense::{add_product, cross};
use crate::norm::Norm;
use crate::solve::start;

const POWER_ITERATIONS: usize = 3;
/// A difference of sums in `f32` that is below this fraction of them may be all rounding.
const ROUNDING: f64 = 1e-6;

pub(super) struct Replacements {
    candidates: Vec<Array2<f32>>,
    swaps: Vec<Replacement>,
}

struct Replacement {
    removal: Removal,
    candidate: usize,
    weight: f64,
}

/// A component hands over to a partner as much of itself as the partner can take by changing one column.
#[derive(Clone, Copy)]
struct Removal {
    component: usize,
    partner: usize,
    mode: usize,
    /// The product of the two's cosines in the other modes.
    overlap: f64,
    cost: f64,
}

pub(super) fn propose(
    proposer: &Proposer,
    backend: &mut dyn Backend,
    random: &mut Pcg64Mcg,
) -> Result<Replacements> {
    let state = proposer.state;
    let grams: Vec<Array2<f64>> =
        state.factors.iter().map(|factor| cross(factor.view(), factor.view())).collect();
    let systems: Vec<Array2<f64>> = (0..grams.len()).map(|mode| product_without(&grams, mode)).collect();
    let removals = removals(state, &grams, &systems);
    if removals.first().is_none_or(|cheapest| cheapest.cost > proposer.bounds.most_cost) {
        return Ok(Replacements { candidates: Vec::new(), swaps: Vec::new() });
    }
    let seeds = seed_rows(proposer, &systems, random);
    let (candidates, mut weights) = fit_residual(proposer, backend, &seeds, random.random())?;

    // Many candidates find the same thing. Taking one takes its part from the others.
    let ones = Array2::<f64>::ones((weights.len(), weights.len()));
    let overlaps =
        candidates.iter().fold(ones, |product, factor| product * cross(factor.view(), factor.view()));
    let mut swaps = Vec::new();
    for removal in removals {
        let Some(candidate) = (0..weights.len()).max_by(|&a, &b| weights[a].total_cmp(&weights[b])) else {
            break;
        };
        let swap = Replacement { removal, candidate, weight: weights[candidate].max(0.0) };
        if !swap.estimate().is_promising(proposer.bounds) {
            break;
        }
        Zip::from(&mut weights).and(overlaps.row(candidate)).for_each(|weight, overlap| {
            *weight -= swap.weight * overlap.abs() + ROUNDING * *weight;
        });
        swaps.push(swap);
    }
    Ok(Replacements { candidates, swaps })
}

fn product_without(matrices: &[Array2<f64>], mode: usize) -> Array2<f64> {
    let others = matrices.iter().enumerate().filter(|&(other, _)| other != mode);
    others.fold(Array2::ones(matrices[mode].dim()), |product, (_, matrix)| product * matrix)
}

/// All components, in the order in which they can go, each with a partner that is still there.
fn removals(state: &State, grams: &[Array2<f64>], systems: &[Array2<f64>]) -> Vec<Removal> {
    let mut weights: Vec<f64> = state.weights.iter().copied().map(f64::from).collect();
    let cheapest = |component: usize, weights: &[f64], partners: &[usize]| {
        let mut best = Removal { component, partner: component, mode: 0, overlap: 0.0, cost: 0.0 };
        for (mode, system) in systems.iter().enumerate() {
            for &partner in partners.iter().filter(|&&partner| partner != component && weights[partner] > 0.0)
            {
                if system[[component, partner]].abs() > best.overlap.abs() {
                    best = Removal { partner, mode, overlap: system[[component, partner]], ..best };
                }
            }
        }
        let lost = (1.0 - best.overlap.powi(2) - 4.0 * ROUNDING).max(0.0);
        Removal { cost: 0.5 * weights[component].powi(2) * lost, ..best }
    };
    let mut left: Vec<usize> = (0..weights.len()).collect();
    let mut pending: Vec<Removal> =
        left.iter().map(|&component| cheapest(component, &weights, &left)).collect();
    let mut removals = Vec::new();
    while let Some(at) = (0..pending.len()).min_by(|&a, &b| pending[a].cost.total_cmp(&pending[b].cost)) {
        let removal @ Removal { component, partner, mode, overlap, .. } = pending.remove(at);
        left.remove(at);
        let (handed, own) = (overlap * weights[component], weights[partner]);
        let cosine = grams[mode][[component, partner]];
        weights[partner] = (own * own + handed * handed + 2.0 * own * handed * cosine).max(0.0).sqrt();
        for other in &mut pending {
            if other.partner == component || other.component == partner {
                *other = cheapest(other.component, &weights, &left);
            }
        }
        removals.push(removal);
    }
    removals
}

/// As many rows as there are components, by their modes. A row's chance goes with the square of its loss,
/// so that the many rows which hold only noise do not crowd out the few of a missing frame.
fn seed_rows(proposer: &Proposer, systems: &[Array2<f64>], random: &mut Pcg64Mcg) -> Vec<(usize, usize)> {
    let Proposer { problem, state, clues, .. } = proposer;
    let squares = clues
        .row_squares
        .get_or_init(|| (0..problem.order()).map(|mode| problem.row_squares(mode)).collect());
    let weights = aview1(&state.weights).mapv(f64::from);
    let (mut rows, mut delays) = (Vec::new(), Vec::new());
    for (mode, factor) in state.factors.iter().enumerate() {
        let system =
            (&systems[mode] * &weights * weights.view().insert_axis(Axis(1))).mapv(|cell| cell as f32);
        let mut products = Array2::zeros(factor.dim());
        add_product(products.view_mut(), factor.view(), system.view(), 1.0);
        for (row, (cells, products)) in factor.rows().into_iter().zip(products.rows()).enumerate() {
            // Near an optimum, a row's residual is orthogonal to its model.
            let (data, model) = (squares[mode][row], f64::from(cells.dot(&products)));
            let residual =
                ((data - model).abs() - 4.0 * ROUNDING * data).max(0.0) + f64::from(f32::MIN_POSITIVE);
            // The first to come of exponential delays are a sample without replacement.
            delays.push(-(1.0 - random.random::<f64>()).ln() / residual.powi(2));
            rows.push((mode, row));
        }
    }
    ascending(&delays).into_iter().cycle().take(weights.len()).map(|at| rows[at]).collect()
}

/// Unit columns, and each candidate's inner product with the residual, which is its best weight.
fn fit_residual(
    proposer: &Proposer,
    backend: &mut dyn Backend,
    seeds: &[(usize, usize)],
    seed: u64,
) -> Result<(Vec<Array2<f32>>, Array1<f64>)> {
    let Proposer { problem, setup, state: model, .. } = proposer;
    let (order, rank) = (problem.order(), setup.rank);
    // MTTKRP reads no Gram matrix, so the backend is spared working them out.
    let mut candidates =
        State { grams: vec![Array2::eye(rank); order], ..start::random(problem, setup, seed) };
    for (candidate, &(mode, row)) in seeds.iter().enumerate() {
        candidates.factors[mode].column_mut(candidate).fill(0.0);
        candidates.factors[mode][[row, candidate]] = 1.0;
    }
    let overlap =
        |mode: usize, candidates: &State| cross(model.factors[mode].view(), candidates.factors[mode].view());
    let mut overlaps: Vec<Array2<f64>> = (0..order).map(|mode| overlap(mode, &candidates)).collect();
    let model_weights = aview1(&model.weights).mapv(f64::from).insert_axis(Axis(1));
    let mut weights = Array1::zeros(rank);
    for sweep in 0..POWER_ITERATIONS {
        for mode in 0..order {
            backend.load(&candidates)?;
            backend.sparse_pass(mode, Pass::Exact)?;
            let mut columns = backend.sums(mode)?;
            let amounts = product_without(&overlaps, mode) * &model_weights;
            let narrow = amounts.mapv(|cell| cell as f32);
            add_product(columns.view_mut(), model.factors[mode].view(), narrow.view(), -1.0);
            if setup.is_non_negative() {
                columns.mapv_inplace(|cell| cell.max(0.0));
            }
            let lengths = Array1::from(Norm::Length.normalize(&mut columns));
            weights = lengths - ROUNDING * amounts.abs().sum_axis(Axis(0));
            // A candidate keeps to its row until its other columns have been fitted to that.
            for (candidate, &(_, row)) in
                seeds.iter().enumerate().filter(|(_, seed)| sweep == 0 && seed.0 == mode)
            {
                columns.column_mut(candidate).fill(0.0);
                columns[[row, candidate]] = 1.0;
            }
            candidates.factors[mode] = columns;
            overlaps[mode] = overlap(mode, &candidates);
        }
    }
    Ok((candidates.factors, weights))
}

impl Replacement {
    fn estimate(&self) -> Estimate {
        Estimate { gain: 0.5 * self.weight * self.weight, cost: self.removal.cost }
    }
}

impl Swaps for Replacements {
    fn estimates(&self) -> Vec<Estimate> {
        self.swaps.iter().map(Replacement::estimate).collect()
    }

    fn apply(&self, state: &mut State, count: usize) {
        for &Replacement { removal, candidate, weight } in &self.swaps[..count] {
            let Removal { component, partner, mode, .. } = removal;
            if partner != component {
                // Columns may have changed since the estimate, by taking over from others.
                let mut handed = state.weights[component] / state.weights[partner];
                for (_, factor) in state.factors.iter().enumerate().filter(|&(other, _)| other != mode) {
                    let (own, theirs) = (factor.column(component), factor.column(partner));
                    handed *= own.dot(&theirs) / theirs.dot(&theirs).max(f32::MIN_POSITIVE);
                }
                let column = state.factors[mode].column(component).to_owned();
                state.factors[mode].column_mut(partner).scaled_add(handed, &column);
            }
            for (factor, candidates) in state.factors.iter_mut().zip(&self.candidates) {
                factor.column_mut(component).assign(&candidates.column(candidate));
            }
            state.weights[component] = weight as f32;
        }
    }
}
