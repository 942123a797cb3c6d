//! Link prediction: where does a held-out tuple's label stand among all fillers of its slot?

use faer::Accum;
use hashbrown::HashMap;
use ndarray::Array2;
use rayon::prelude::*;
use serde::Serialize;

use crate::dense::{RowMajor, multiply};
use crate::limits::MAX_ORDER;
use crate::{Error, Model, Note, Result, Setting, Tensor};

/// The queries that one matrix product answers.
const BLOCK: usize = 64;

/// How high the right labels were ranked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ranks {
    /// The mean reciprocal rank.
    pub mrr: f64,
    /// The fractions that stand first, among the first 3 and among the first 10.
    pub hits: [f64; 3],
}

impl Ranks {
    /// The ranks that [`Ranks::hits`] counts up to.
    pub const HITS_AT: [usize; 3] = [1, 3, 10];

    fn of(ranks: impl Iterator<Item = f64> + Clone) -> Self {
        let mean =
            |term: &dyn Fn(f64) -> f64| ranks.clone().map(term).sum::<f64>() / ranks.clone().count() as f64;
        Self {
            mrr: mean(&f64::recip),
            hits: Self::HITS_AT.map(|most| mean(&|rank| f64::from(rank <= most as f64))),
        }
    }
}

/// One slot, or all together.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Ranking {
    /// The mode's name, or `None` for the mean over the slots.
    pub mode: Option<String>,
    /// By the model's values.
    pub model: Ranks,
    /// By the labels' frequencies in training.
    pub baseline: Ranks,
}

/// The outcome of [`ranking`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RankingReport {
    /// Each slot, and last their mean.
    pub results: Vec<Ranking>,
    /// The tuples that were ranked.
    pub tuples: usize,
    /// Their fraction of the test's. The others have a label that the model lacks.
    pub coverage: f64,
    /// That no known tuples were given, if none were.
    #[serde(skip)]
    pub notes: Vec<Note>,
}

/// Ranks each test tuple's label in each mode of `predict`, or in all if none is given. Fillers that make
/// another tuple of `test` or of `known` are filtered out, and equal scores get their mean rank.
pub fn ranking(
    model: &Model,
    test: &Tensor,
    known: Option<&Tensor>,
    predict: &[usize],
) -> Result<RankingReport> {
    let all: Vec<usize> = (0..model.order()).collect();
    if let Some(mode) = predict.iter().find(|&&mode| mode >= model.order()) {
        return Err(Error::out_of_range(Setting::Predict, mode, format!("less than {}", model.order())));
    }
    let aligned = model.align(test, &all)?.data.into_whole()?;
    let known = known.map(|known| model.align(known, &all)?.data.into_whole()).transpose()?;
    let (mut filters, mut notes) = (vec![&aligned], Vec::new());
    match &known {
        Some(known) => filters.push(known),
        None => notes.push(Note::OnlyTestFiltered),
    }
    let modes = if predict.is_empty() { &all } else { predict };
    let ranks: Vec<Vec<[f64; 2]>> =
        modes.iter().map(|&mode| rank_slot(model, &aligned, &filters, mode)).collect();
    let summed_up = |mode: Option<String>, ranks: &[[f64; 2]]| {
        let [model, baseline] = [0, 1].map(|side| Ranks::of(ranks.iter().map(move |ranks| ranks[side])));
        Ranking { mode, model, baseline }
    };
    let by_mode = modes
        .iter()
        .zip(&ranks)
        .map(|(&mode, ranks)| summed_up(Some(model.modes()[mode].name().into()), ranks));
    Ok(RankingReport {
        results: by_mode.chain([summed_up(None, &ranks.concat())]).collect(),
        tuples: aligned.nonzeros(),
        coverage: aligned.nonzeros() as f64 / test.nonzeros() as f64,
        notes,
    })
}

type Query = [Option<usize>; MAX_ORDER];

fn query(tensor: &Tensor, entry: usize, open: usize) -> Query {
    std::array::from_fn(|mode| {
        (mode != open && mode < tensor.order()).then(|| tensor.indices(mode)[entry] as usize)
    })
}

/// For each test tuple, its rank by the model and by the baseline.
fn rank_slot(model: &Model, test: &Tensor, filters: &[&Tensor], open: usize) -> Vec<[f64; 2]> {
    let mut fillers: HashMap<Query, Vec<u32>> =
        (0..test.nonzeros()).map(|entry| (query(test, entry, open), Vec::new())).collect();
    for tensor in filters {
        for entry in 0..tensor.nonzeros() {
            if let Some(rows) = fillers.get_mut(&query(tensor, entry, open)) {
                rows.push(tensor.indices(open)[entry]);
            }
        }
    }
    for rows in fillers.values_mut() {
        rows.sort_unstable();
        rows.dedup();
    }
    let (factor, totals) =
        (model.factor(open), model.totals(open).iter().map(|&total| total as f32).collect::<Vec<_>>());
    let block = |first: usize| {
        let entries = first..test.nonzeros().min(first + BLOCK);
        let (mut loadings, mut scores) =
            (Array2::zeros((entries.len(), factor.ncols())), Array2::zeros((entries.len(), factor.nrows())));
        for (mut row, entry) in loadings.rows_mut().into_iter().zip(entries.clone()) {
            let own = model.loadings(&query(test, entry, open)[..model.order()], open);
            let largest = own.iter().fold(f64::MIN_POSITIVE, |most, loading| most.max(loading.abs()));
            for (cell, loading) in row.iter_mut().zip(own) {
                *cell = (loading / largest) as f32;
            }
        }
        multiply(scores.view_mut(), Accum::Replace, loadings.view(), factor.t(), 1.0);
        let ranks = |(entry, scores): (usize, ndarray::ArrayView1<f32>)| {
            let (right, true_ones) = (test.indices(open)[entry], &fillers[&query(test, entry, open)]);
            [scores.cells(), &totals].map(|scores| filtered_rank(scores, right, true_ones))
        };
        entries.zip(scores.rows()).map(ranks).collect::<Vec<_>>()
    };
    (0..test.nonzeros()).into_par_iter().step_by(BLOCK).flat_map_iter(block).collect()
}

/// `true_ones` includes `right`.
fn filtered_rank(scores: &[f32], right: u32, true_ones: &[u32]) -> f64 {
    let own = scores[right as usize];
    let halves = |score: f32| u32::from(score > own) + u32::from(score >= own);
    let ahead = scores.iter().map(|&score| halves(score)).sum::<u32>()
        - true_ones.iter().map(|&row| halves(scores[row as usize])).sum::<u32>();
    1.0 + f64::from(ahead) / 2.0
}
