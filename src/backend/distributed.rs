//! One process's backend as a part of all processes'.
//!
//! Each process passes over its own rows' entries and updates those rows. Then each gets the new
//! rows that its entries read, and the sum of all totals. So a row has the same bits wherever it is
//! held. The whole model comes together only when it is read back.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};

use super::{Backend, Measure, Pass, Regularization, Rule, Setup, State};
use crate::dense::{RowMajor, cross};
use crate::pages::parts_mut;
use crate::tensor::{HeldRows, Piece, Problem};
use crate::{Group, Result};

/// What a backend trades with the other processes while it refits one mode.
pub(crate) struct Exchange<'a> {
    group: &'a (dyn Group + 'static),
    held: &'a HeldRows,
    send_buffer: Vec<f32>,
}

impl<'a> Exchange<'a> {
    /// Every process must trade each of these in turn, and then the totals.
    pub fn pieces(&self) -> &'a [Piece] {
        &self.held.pieces
    }

    /// Sends those of a piece's `own` rows that others read, and fills its `ghosts`.
    pub fn rows(&mut self, piece: &Piece, width: usize, own: &[f32], ghosts: &mut [f32]) {
        let cells = |run: &Range<usize>| &own[run.start * width..run.end * width];
        let sent = match &piece.sent[..] {
            [run] => cells(run),
            runs => {
                self.send_buffer.clear();
                for run in runs {
                    self.send_buffer.extend_from_slice(cells(run));
                }
                &self.send_buffer
            }
        };
        self.group.exchange_into(width, (sent, &piece.sent_counts), (ghosts, &piece.received_counts));
    }

    /// Sums the new rows' column sums or Gram matrix over the processes.
    pub fn totals(&self, totals: &mut [f64]) {
        self.group.all_reduce(totals);
    }
}

pub(crate) struct Distributed<'a> {
    own: Box<dyn Backend + 'a>,
    group: &'a (dyn Group + 'static),
    /// One for each mode.
    exchanges: Vec<Exchange<'a>>,
    needs_grams: bool,
    measures: Vec<Measure>,
}

impl<'a> Distributed<'a> {
    /// The backend itself, unless several processes have a partition of the problem each.
    pub fn wrap(own: Box<dyn Backend + 'a>, problem: &'a Problem, setup: &Setup) -> Box<dyn Backend + 'a> {
        let (Some(group), Some(owners)) = (problem.data.processes().group(), problem.owners()) else {
            return own;
        };
        let exchanges =
            owners.modes.iter().map(|held| Exchange { group, held, send_buffer: Vec::new() }).collect();
        Box::new(Self { own, group, exchanges, needs_grams: setup.has_grams(), measures: Vec::new() })
    }

    fn own_rows<'m>(&self, mode: usize, whole: &'m Array2<f32>) -> ArrayView2<'m, f32> {
        let bounds = &self.exchanges[mode].held.bounds;
        whole.slice(s![bounds[self.group.rank()]..bounds[self.group.rank() + 1], ..])
    }

    /// All rows of a mode, from a matrix that begins with this process's own.
    fn whole(&self, mode: usize, held: Array2<f32>) -> Array2<f32> {
        let (HeldRows { bounds, own, .. }, rank) = (self.exchanges[mode].held, held.ncols());
        let (held, _) = held.into_raw_vec_and_offset();
        let mut whole = Array2::zeros((bounds[self.group.size()], rank));
        let lengths = bounds.windows(2).map(|rows| (rows[1] - rows[0]) * rank);
        self.group.gather_into(&held[..own * rank], parts_mut(whole.cells_mut(), lengths));
        whole
    }

    /// A backend would work this out from the rows that it holds, which are not all.
    fn gram(&self, mode: usize, factor: &Array2<f32>) -> Array2<f32> {
        let own = self.own_rows(mode, factor);
        let mut gram = cross(own, own);
        self.group.all_reduce(gram.cells_mut());
        gram.mapv(|cell| cell as f32)
    }
}

impl Backend for Distributed<'_> {
    fn load(&mut self, state: &State) -> Result<()> {
        self.measures.clear();
        let mut part = State {
            factors: Vec::new(),
            weights: state.weights.clone(),
            scales: state.scales.clone(),
            grams: state.grams.clone(),
            previous: Vec::new(),
        };
        for (mode, factor) in state.factors.iter().enumerate() {
            let rows = &self.exchanges[mode].held.rows;
            let mut held = Array2::zeros((rows.len(), factor.ncols()));
            for (mut held, &row) in held.rows_mut().into_iter().zip(rows) {
                held.assign(&factor.row(row as usize));
            }
            part.factors.push(held);
            if self.needs_grams && state.grams.is_empty() {
                part.grams.push(self.gram(mode, factor));
            }
        }
        // Every mode of a fit in several processes is free.
        for (mode, previous) in state.previous.iter().enumerate() {
            part.previous.push(self.own_rows(mode, previous).to_owned());
        }
        self.own.load(&part)
    }

    fn set_rule(&mut self, rule: Rule, regularization: Regularization) {
        self.own.set_rule(rule, regularization);
    }

    fn state(&mut self, resumable: bool) -> Result<State> {
        let part = self.own.state(resumable)?;
        let whole = |matrices: Vec<Array2<f32>>| {
            matrices.into_iter().enumerate().map(|(mode, held)| self.whole(mode, held)).collect()
        };
        Ok(State { factors: whole(part.factors), previous: whole(part.previous), ..part })
    }

    fn sparse_pass(&mut self, mode: usize, pass: Pass) -> Result<()> {
        self.own.sparse_pass(mode, pass)
    }

    fn sums(&mut self, mode: usize) -> Result<Array2<f32>> {
        let sums = self.own.sums(mode)?;
        Ok(self.whole(mode, sums))
    }

    fn system(&mut self, mode: usize) -> Result<Array2<f32>> {
        self.own.system(mode)
    }

    /// Every process has the same H, and so finds the same inverse by itself.
    fn update_rows(&mut self, mode: usize, momentum: f32, _: Option<&Array2<f32>>) -> Result<()> {
        self.own.refit_distributed(mode, momentum, false, &mut self.exchanges[mode])
    }

    fn pass_and_update(&mut self, mode: usize, momentum: f32) -> Result<()> {
        self.own.refit_distributed(mode, momentum, true, &mut self.exchanges[mode])
    }

    fn normalize(&mut self, mode: usize) -> Result<()> {
        self.own.normalize(mode)
    }

    fn measure(&mut self, mode: usize, with_penalty: bool) -> Result<()> {
        self.own.measure(mode, with_penalty)
    }

    fn measures(&mut self, count: usize) -> Result<&[Measure]> {
        let new = self.own.measures(count)?.iter().skip(self.measures.len());
        let mut parts: Vec<[f64; 2]> = new.map(|measure| [measure.loss, measure.penalty]).collect();
        self.group.all_reduce(parts.as_flattened_mut());
        self.measures.extend(parts.into_iter().map(|[loss, penalty]| Measure { loss, penalty }));
        Ok(&self.measures[..count])
    }

    fn finish(&mut self) -> Result<()> {
        self.own.finish()
    }
}
