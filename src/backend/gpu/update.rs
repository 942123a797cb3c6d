//! The dense steps of refitting a mode: its system, its new rows, their totals and their norms.

use std::ops::Range;

use super::Gpu;
use super::inverse::invert;
use super::kernels::{Kernel, Kernels, Params, Term, Update};
use super::matrix::{aligned_rows, cut};
use super::memory::{Memory, Region};
use super::pace::LEAST_WORK;
use super::products::row_work;
use crate::Result;

/// Enough workgroups to fill a large card.
const WORKGROUPS: usize = 1024;
/// The fewest rows in a partial sum.
const LEAST_SPAN: usize = 128;

#[derive(Clone)]
pub struct Totals {
    /// Column sums or Gram matrices of runs of rows.
    partials: Region,
    /// Their total.
    pub total: Region,
}

impl Totals {
    pub fn new(memory: &mut Memory, kernels: &Kernels, held: &[usize]) -> Result<Self> {
        let (bytes, longest) = (16 * total_vecs(kernels) as u64, held.iter().copied().max().unwrap_or(0));
        let partials = memory.allocate(parts(kernels, longest) as u64 * bytes)?;
        Ok(Self { partials, total: memory.allocate(bytes)? })
    }
}

/// The `vec4`s in a pair of column sums, or in a Gram matrix.
fn total_vecs(kernels: &Kernels) -> usize {
    kernels.vecs() * if kernels.setup.has_grams() { kernels.width() } else { 2 }
}

fn gram_tiles(kernels: &Kernels) -> usize {
    kernels.tiles_across() * (kernels.tiles_across() + 1) / 2
}

/// The number of partial sums for a total over this many rows.
fn parts(kernels: &Kernels, rows: usize) -> usize {
    let most = if kernels.setup.has_grams() { WORKGROUPS / gram_tiles(kernels) } else { WORKGROUPS };
    rows.div_ceil(LEAST_SPAN).clamp(1, most)
}

impl Gpu {
    fn params(&self, mode: usize) -> Params {
        let ((l1, l2), smoothing) = (self.kernels.setup.penalties(mode), self.kernels.setup.smoothing);
        Params { mode: mode as u32, l1, l2, smoothing, ..Params::default() }
    }

    /// Cuts rows into pieces that fit a binding, and read no more than `limit` at `row_work` each.
    fn pieces(&self, rows: Range<usize>, row_work: u64, limit: u64) -> Vec<Range<usize>> {
        cut(rows, &[self.model.fresh.block_rows, aligned_rows(limit, row_work)])
    }

    /// Pieces for a step that sums over rows. They decide the order of its terms, so they are the
    /// same however fast the device has turned out to be.
    fn summed_pieces(&self, rows: Range<usize>, row_work: u64) -> Vec<Range<usize>> {
        self.pieces(rows, row_work, LEAST_WORK)
    }

    /// The work of a step that reads and writes each row a few times.
    fn streaming_work(&self) -> u64 {
        4 * self.kernels.row_bytes()
    }

    /// Leaves H in the first rows of `system`.
    pub(super) fn form_system(&mut self, mode: usize) -> Result<()> {
        let bindings =
            [&self.model.grams, &self.model.columns, &self.model.system].map(|matrix| &matrix.blocks[0]);
        let (params, workgroups) = (self.params(mode), total_vecs(&self.kernels).div_ceil(256));
        self.recorder.dispatch(Kernel::System, &bindings, params, workgroups)
    }

    /// Leaves in `system` the matrix that the rule needs, if it needs one.
    pub(super) fn prepare_update(&mut self, mode: usize) -> Result<()> {
        match self.kernels.update(self.kernels.setup.rule) {
            Update::Kl => Ok(()),
            Update::Multiplicative | Update::Hals => self.form_system(mode),
            Update::LeastSquares => {
                self.form_system(mode)?;
                invert(&mut self.recorder, &self.kernels, &self.model.system.blocks[0])
            }
        }
    }

    /// Refits some of a mode's own rows into `fresh`, and adds them to the partial sums. The ranges
    /// of one update must come in order.
    pub(super) fn update_range(&mut self, mode: usize, rows: Range<usize>, momentum: f32) -> Result<()> {
        let (kernels, update) = (&self.kernels, self.kernels.update(self.kernels.setup.rule));
        let work = match update {
            Update::Kl => self.streaming_work(),
            // At worst, HALS reads a row of H for every cell, where a product shares it among a tile.
            Update::Hals => kernels.row_bytes() * kernels.width() as u64,
            Update::Multiplicative | Update::LeastSquares => row_work(kernels.vecs(), kernels.vecs()),
        };
        let has_grams = kernels.setup.has_grams();
        // An update without a Gram matrix sums its columns as it goes.
        let pieces = if has_grams {
            self.pieces(rows.clone(), work, self.recorder.work_limit())
        } else {
            self.summed_pieces(rows.clone(), work)
        };
        let (model, parts) = (&self.model, parts(kernels, self.own[mode]));
        for rows in pieces {
            let (sums, fresh) = (model.sums.rows(&rows), model.fresh.rows(&rows));
            let factor = model.factors.full[mode].rows(&rows);
            let previous = model.previous[mode].as_ref().map_or(model.unused.clone(), |own| own.rows(&rows));
            let mut bindings = vec![&model.columns.blocks[0], &sums, &previous, &fresh];
            if has_grams {
                bindings.extend([&factor, &model.system.blocks[0]]);
            } else {
                bindings.push(&self.totals.partials);
            }
            let workgroups = match update {
                Update::Kl => parts,
                Update::Hals => rows.len().div_ceil(kernels.teams.hals().per_workgroup),
                Update::Multiplicative | Update::LeastSquares => {
                    rows.len().div_ceil(4 * kernels.tile_side()) * kernels.tiles_across()
                }
            };
            let params = Params { momentum, ..summing(self.params(mode), &rows, parts) };
            self.recorder.expect_work(rows.len() as u64 * work)?;
            self.recorder.dispatch(Kernel::Update(update), &bindings, params, workgroups)?;
        }
        if has_grams { self.add_to_gram(rows, parts) } else { Ok(()) }
    }

    fn add_to_gram(&mut self, rows: Range<usize>, parts: usize) -> Result<()> {
        let work = row_work(self.kernels.vecs(), self.kernels.vecs().div_ceil(2));
        for rows in self.summed_pieces(rows, work) {
            let bindings = [&self.model.fresh.rows(&rows), &self.totals.partials];
            let params = summing(Params::default(), &rows, parts);
            self.recorder.expect_work(rows.len() as u64 * work)?;
            self.recorder.dispatch(Kernel::Gram, &bindings, params, parts * gram_tiles(&self.kernels))?;
        }
        Ok(())
    }

    /// Adds up the partial sums over this many rows.
    pub(super) fn total(&mut self, rows: usize) -> Result<()> {
        let Totals { partials, total } = &self.totals;
        if rows == 0 {
            self.recorder.clear(total);
            return Ok(());
        }
        let vecs = total_vecs(&self.kernels);
        let params =
            Params { parts: parts(&self.kernels, rows) as u32, span: vecs as u32, ..Params::default() };
        self.recorder.dispatch(Kernel::Total, &[partials, total], params, vecs.div_ceil(8))
    }

    /// Works out the Gram matrix of a factor that is in `fresh`.
    pub(super) fn form_gram(&mut self, mode: usize) -> Result<()> {
        self.add_to_gram(0..self.held[mode], parts(&self.kernels, self.held[mode]))?;
        self.total(self.held[mode])?;
        self.rescale(mode)
    }

    pub(super) fn rescale(&mut self, mode: usize) -> Result<()> {
        let bindings = [&self.totals.total, &self.model.columns.blocks[0], &self.model.grams.blocks[0]];
        let (params, workgroups) = (self.params(mode), total_vecs(&self.kernels).div_ceil(256));
        self.recorder.dispatch(Kernel::Rescale, &bindings, params, workgroups)
    }

    /// Moves the rows in `fresh`, times the normalizer, into the factor and its mirror.
    pub(super) fn store_fresh(&mut self, mode: usize, floor: f32) -> Result<()> {
        let (model, work) = (&self.model, self.streaming_work());
        for rows in self.pieces(0..self.held[mode], work, self.recorder.work_limit()) {
            let mirror = model.factors.mirrors.get(mode).map_or(model.unused.clone(), |own| own.rows(&rows));
            let (fresh, factor) = (model.fresh.rows(&rows), model.factors.full[mode].rows(&rows));
            let bindings = [&model.columns.blocks[0], &fresh, &factor, &mirror];
            let params = Params { count: rows.len() as u32, floor, ..Params::default() };
            self.recorder.expect_work(rows.len() as u64 * work)?;
            let workgroups = (rows.len() * self.kernels.vecs()).div_ceil(256);
            self.recorder.dispatch(Kernel::Normalize, &bindings, params, workgroups)?;
        }
        Ok(())
    }

    /// Adds a term of the objective that needs only the weights and the Gram matrices.
    pub(super) fn measure_model(&mut self) -> Result<()> {
        let count =
            if self.kernels.setup.has_grams() { total_vecs(&self.kernels) } else { self.kernels.vecs() };
        let (columns, grams) = (&self.model.columns.blocks[0], &self.model.grams.blocks[0]);
        let params = Params { count: count as u32, ..Params::default() };
        self.losses.add(&mut self.recorder, Term::Model, [columns, grams, grams], params)
    }

    /// Adds a term of the objective that is a sum over a mode's own rows.
    pub(super) fn measure_rows(&mut self, term: Term, mode: usize) -> Result<()> {
        let (model, work) = (&self.model, 2 * self.kernels.row_bytes());
        for rows in self.summed_pieces(0..self.own[mode], work) {
            let params = Params { count: (rows.len() * self.kernels.vecs()) as u32, ..self.params(mode) };
            let (factor, sums) = (model.factors.full[mode].rows(&rows), model.sums.rows(&rows));
            self.recorder.expect_work(rows.len() as u64 * work)?;
            self.losses.add(&mut self.recorder, term, [&model.columns.blocks[0], &factor, &sums], params)?;
        }
        Ok(())
    }
}

/// For a kernel that deals a piece of rows out to partial sums. The first piece begins them.
fn summing(params: Params, rows: &Range<usize>, parts: usize) -> Params {
    let span = rows.len().div_ceil(parts).next_multiple_of(16);
    Params { count: rows.len() as u32, span: span as u32, add: (rows.start > 0).into(), ..params }
}
