//! The GPU backend: each operation as dispatches of the kernels in `shaders/`.
//!
//! Nothing uses atomics on floats, and every sum has a fixed order, so runs repeat to the bit.

mod context;
mod entries;
mod kernels;
mod log_book;
mod memory;
mod model;
mod projector;
mod recorder;
#[cfg(test)]
mod tests;
mod tiles;

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, s};

pub use self::context::GpuOptions;
pub(super) use self::context::{Context, adapters};
use self::entries::{Entries, Gather};
use self::kernels::{Kernel, Kernels, Params, Term};
use self::log_book::LogBook;
use self::memory::{Memory, Region};
use self::model::{Columns, ModelBuffers, ROW_ALIGNMENT, Tall};
use self::recorder::Access::{Read, Write};
use self::recorder::Recorder;
use super::{Backend, Edit, Measure, Pass, Rule, Setup, State, headroom, power_of_two};
use crate::Result;
use crate::tensor::Problem;

/// Enough workgroups to fill a large card.
const WORKGROUPS: usize = 1024;

pub(super) struct Gpu {
    recorder: Recorder,
    kernels: Kernels,
    shape: Vec<usize>,
    /// By mode, the rows that this process refits.
    own: Vec<Range<usize>>,
    is_first: bool,
    model: ModelBuffers,
    entries: Entries,
    log: LogBook,
    /// Column sums or Gram matrices of runs of rows, and their total.
    partials: Region,
    totals: Region,
    /// For Tucker, one per mode: the projection, and then the core.
    cores: Vec<Tall>,
}

impl Gpu {
    pub fn new(
        context: &Arc<Context>,
        options: GpuOptions,
        problem: &Problem,
        setup: &Setup,
    ) -> Result<Self> {
        Self::fitted_into(Memory::new(context, options.memory, options.binding), context, problem, setup)
    }

    /// A card does not say how much it can hold. When it runs out, try again with less.
    fn fitted_into(
        mut memory: Memory,
        context: &Arc<Context>,
        problem: &Problem,
        setup: &Setup,
    ) -> Result<Self> {
        let mut first_error = None;
        loop {
            match (Self::allocate(&mut memory, context, problem, setup), memory.refused.take()) {
                (Err(error), Some(refused)) => {
                    first_error.get_or_insert(error);
                    // Some of a large buffer may still fit. The driver needs some room of its own.
                    let held = (memory.used + refused / 2).min(memory.budget);
                    (memory.budget, memory.used) = (held.saturating_sub((held / 8).clamp(1, 256 << 20)), 0);
                    // Dropped buffers are freed at the next poll.
                    context.wait(None)?;
                }
                (result, _) => return result.map_err(|error| first_error.unwrap_or(error)),
            }
        }
    }

    fn allocate(
        memory: &mut Memory,
        context: &Arc<Context>,
        problem: &Problem,
        setup: &Setup,
    ) -> Result<Self> {
        let kernels =
            Kernels { order: problem.order(), setup: setup.clone(), subgroup_size: context.subgroup_size };
        let (mut recorder, shape) = (Recorder::new(context.clone(), kernels.clone())?, problem.shape());
        let model = ModelBuffers::new(memory, &kernels, &shape)?;
        let total_bytes = 16 * total_vecs(&kernels) as u64;
        let longest = shape.iter().copied().max().unwrap_or(0);
        let partials = memory
            .allocate(most_partials(&kernels).min(longest.div_ceil(LEAST_SPAN)) as u64 * total_bytes)?;
        let (totals, log) = (memory.allocate(total_bytes)?, LogBook::new(memory)?);
        let cores = projector::core_buffers(memory, &kernels)?;
        let entries = Entries::new(memory, &mut recorder, problem, model.block_rows)?;
        Ok(Self {
            recorder,
            kernels,
            shape,
            own: problem.own_rows(),
            is_first: problem.is_first(),
            model,
            entries,
            log,
            partials,
            totals,
            cores,
        })
    }

    fn is_kl(&self) -> bool {
        self.kernels.setup.rule == Rule::Kl
    }

    fn params(&self, mode: usize) -> Params {
        let ((l1, l2), smoothing) = (self.kernels.setup.penalties(mode), self.kernels.setup.smoothing);
        Params { mode: mode as u32, l1, l2, smoothing, ..Params::default() }
    }

    /// The bytes that a dense step reads for one row.
    fn row_work(&self) -> u64 {
        self.kernels.row_bytes() * if self.is_kl() { 4 } else { self.kernels.width() as u64 }
    }

    /// A mode's rows in pieces that fit a binding and a submission. The first is the longest.
    fn pieces(&self, mode: usize) -> Vec<Range<usize>> {
        let most = (self.recorder.context.work_limit / self.row_work()) as usize;
        self.model.fresh.pieces(self.shape[mode], most.max(1).next_multiple_of(ROW_ALIGNMENT))
    }

    /// The same for this process's own rows.
    fn own_pieces(&self, mode: usize) -> Vec<Range<usize>> {
        let within =
            |rows: Range<usize>| rows.start.max(self.own[mode].start)..rows.end.min(self.own[mode].end);
        let mut pieces: Vec<_> =
            self.pieces(mode).into_iter().map(within).filter(|rows| !rows.is_empty()).collect();
        pieces.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
        pieces
    }

    fn form_system(&mut self, mode: usize) -> Result<()> {
        let (ModelBuffers { grams, columns, system, .. }, params) = (&self.model, self.params(mode));
        let bindings = [Read(&grams.blocks[0]), Write(&columns.blocks[0]), Write(&system.blocks[0])];
        self.recorder.dispatch(Kernel::System, &bindings, params, total_vecs(&self.kernels).div_ceil(256))
    }

    /// Refits the rows, unless `update` is `None`, and totals their column sums or Gram matrix.
    fn update_and_total(&mut self, mode: usize, update: Option<Params>) -> Result<()> {
        let pieces = if update.is_some() { self.own_pieces(mode) } else { self.pieces(mode) };
        let (kernels, model, row_work) = (&self.kernels, &self.model, self.row_work());
        if pieces.is_empty() {
            self.recorder.clear(&self.totals);
            return Ok(());
        }
        let span = pieces[0].len().div_ceil(most_partials(kernels)).next_multiple_of(16).max(LEAST_SPAN);
        for rows in &pieces {
            let parts = rows.len().div_ceil(span);
            let sizes = |params| Params {
                count: rows.len() as u32,
                span: span as u32,
                add: (*rows != pieces[0]).into(),
                ..params
            };
            let (factor, sums, fresh) =
                (model.factors[mode].rows(rows), model.sums.rows(rows), model.fresh.rows(rows));
            let previous =
                model.previous[mode].as_ref().map_or(model.unused.clone(), |previous| previous.rows(rows));
            self.recorder.expect_work(rows.len() as u64 * row_work)?;
            if let Some(params) = update {
                let mut bindings =
                    vec![Read(&model.columns.blocks[0]), Read(&sums), Write(&previous), Write(&fresh)];
                let (own, workgroups) = match kernels.setup.rule {
                    Rule::Kl => (vec![Write(&self.partials)], parts),
                    rule => {
                        let tiles = rows.len().div_ceil(4 * kernels.tile_side()) * kernels.tiles_across();
                        let teams = rows.len().div_ceil(kernels.team(true).per_workgroup);
                        (
                            vec![Read(&factor), Read(&model.system.blocks[0])],
                            if rule == Rule::Hals { teams } else { tiles },
                        )
                    }
                };
                bindings.extend(own);
                self.recorder.dispatch(
                    Kernel::Update(kernels.setup.rule),
                    &bindings,
                    sizes(params),
                    workgroups,
                )?;
            }
            if kernels.setup.rule != Rule::Kl {
                let bindings = [Read(&fresh), Write(&self.partials)];
                self.recorder.dispatch(
                    Kernel::Gram,
                    &bindings,
                    sizes(Params::default()),
                    parts * gram_tiles(kernels),
                )?;
            }
        }
        let vecs = total_vecs(kernels);
        let params =
            Params { count: pieces[0].len().div_ceil(span) as u32, span: vecs as u32, ..Params::default() };
        self.recorder.dispatch(
            Kernel::Total,
            &[Read(&self.partials), Write(&self.totals)],
            params,
            vecs.div_ceil(8),
        )
    }

    fn rescale(&mut self, mode: usize) -> Result<()> {
        let bindings =
            [Read(&self.totals), Write(&self.model.columns.blocks[0]), Write(&self.model.grams.blocks[0])];
        self.recorder.dispatch(
            Kernel::Rescale,
            &bindings,
            self.params(mode),
            total_vecs(&self.kernels).div_ceil(256),
        )
    }

    /// Moves new rows, times the normalizer, into the factor and its mirror.
    fn store_rows(&mut self, mode: usize, from: &Tall, floor: f32) -> Result<()> {
        let model = &self.model;
        for rows in self.pieces(mode) {
            let mirror = model.mirrors.get(mode).map_or(model.unused.clone(), |mirror| mirror.rows(&rows));
            let (fresh, factor) = (from.rows(&rows), model.factors[mode].rows(&rows));
            let bindings = [Read(&model.columns.blocks[0]), Read(&fresh), Write(&factor), Write(&mirror)];
            let params = Params { count: rows.len() as u32, floor, ..Params::default() };
            self.recorder.dispatch(
                Kernel::Normalize,
                &bindings,
                params,
                (rows.len() * self.kernels.vecs()).div_ceil(256),
            )?;
        }
        Ok(())
    }

    fn measure_rows(&mut self, term: Term, mode: usize) -> Result<()> {
        for rows in if term == Term::Inner { self.own_pieces(mode) } else { self.pieces(mode) } {
            let params = Params { count: (rows.len() * self.kernels.vecs()) as u32, ..self.params(mode) };
            let inputs = [
                &self.model.columns.blocks[0],
                &self.model.factors[mode].rows(&rows),
                &self.model.sums.rows(&rows),
            ];
            self.log.add(&mut self.recorder, term, inputs, params)?;
        }
        Ok(())
    }

    fn unit(&self) -> f32 {
        power_of_two(headroom(self.shape.len()))
    }
}

/// Copies between two buffers far larger than the caches, counting both directions.
pub(super) fn bandwidth(context: &Arc<Context>) -> Result<f64> {
    const COPIES: u64 = 8;
    let mut memory = Memory::new(context, None, None);
    let bytes = memory.binding.min(512 << 20) / 16 * 16;
    let (from, to) = (memory.allocate(bytes)?, memory.allocate(bytes)?);
    let seconds = super::least_seconds(|| {
        let mut encoder = context.device.create_command_encoder(&Default::default());
        (0..COPIES).for_each(|_| encoder.copy_buffer_to_buffer(&from.buffer, 0, &to.buffer, 0, bytes));
        context.guarded(|| context.queue.submit([encoder.finish()]))?;
        context.wait(None)
    })?;
    Ok((2 * COPIES * bytes) as f64 / seconds)
}

/// The fewest rows in a partial sum.
const LEAST_SPAN: usize = 128;

/// The `vec4`s in a pair of column sums, or in a Gram matrix.
fn total_vecs(kernels: &Kernels) -> usize {
    kernels.vecs() * if kernels.setup.rule == Rule::Kl { 2 } else { kernels.width() }
}

fn gram_tiles(kernels: &Kernels) -> usize {
    kernels.tiles_across() * (kernels.tiles_across() + 1) / 2
}

fn most_partials(kernels: &Kernels) -> usize {
    if kernels.setup.rule == Rule::Kl { WORKGROUPS } else { WORKGROUPS / gram_tiles(kernels) }
}

impl Backend for Gpu {
    fn load(&mut self, state: &State) -> Result<()> {
        let (rank, width) = (self.kernels.setup.rank, self.kernels.width());
        let mut columns = Array2::zeros((Columns::SCALES + self.shape.len(), rank));
        columns
            .row_mut(Columns::SHRINK)
            .iter_mut()
            .zip(&self.kernels.setup.shrink)
            .for_each(|(cell, &shrink)| *cell = shrink);
        columns.row_mut(Columns::WEIGHTS).assign(&ndarray::aview1(&state.weights));
        columns.row_mut(Columns::NORMALIZER).fill(self.unit());
        columns.slice_mut(s![Columns::SCALES.., ..]).assign(&state.scales);
        for (mode, factor) in state.factors.iter().enumerate() {
            self.model.fresh.upload(&mut self.recorder, factor.view())?;
            if !self.is_kl() && state.grams.is_empty() {
                self.update_and_total(mode, None)?;
                self.rescale(mode)?;
            }
            self.model.columns.upload(&mut self.recorder, columns.view())?;
            self.store_rows(mode, &self.model.fresh.clone(), f32::MIN)?;
        }
        if !state.grams.is_empty() {
            let mut grams = Array2::zeros((state.grams.len() * width, rank));
            (0..)
                .step_by(width)
                .zip(&state.grams)
                .for_each(|(top, gram)| grams.slice_mut(s![top..top + rank, ..]).assign(gram));
            self.model.grams.upload(&mut self.recorder, grams.view())?;
        }
        for (at, &mode) in self.kernels.setup.free.iter().enumerate() {
            match (&self.model.previous[mode], state.previous.get(at)) {
                (Some(previous), Some(matrix)) => previous.upload(&mut self.recorder, matrix.view())?,
                (Some(previous), None) => previous.blocks.iter().for_each(|block| self.recorder.clear(block)),
                (None, _) => {}
            }
        }
        self.log.forget(&mut self.recorder);
        Ok(())
    }

    fn set_rule(&mut self, rule: Rule, l1: f32, l2: f32) {
        (self.kernels.setup.rule, self.kernels.setup.l1, self.kernels.setup.l2) = (rule, l1, l2);
    }

    fn state(&mut self, resumable: bool) -> Result<State> {
        let (order, rank, width, unit) =
            (self.shape.len(), self.kernels.setup.rank, self.kernels.width(), self.unit());
        let (with_grams, model, recorder) = (resumable && !self.is_kl(), &self.model, &mut self.recorder);
        let columns = model.columns.download(recorder, (Columns::SCALES + order, rank), 1.0)?;
        let factors = model
            .factors
            .iter()
            .zip(&self.shape)
            .map(|(factor, &rows)| factor.download(recorder, (rows, rank), 1.0 / unit));
        let factors = factors.collect::<Result<_>>()?;
        let previous = model
            .previous
            .iter()
            .zip(&self.shape)
            .filter_map(|(previous, &rows)| Some((previous.as_ref().filter(|_| resumable)?, rows)));
        let previous = previous
            .map(|(previous, rows)| previous.download(recorder, (rows, rank), 1.0))
            .collect::<Result<_>>()?;
        let all_grams =
            model.grams.download(recorder, (if with_grams { order * width } else { 0 }, rank), 1.0)?;
        Ok(State {
            factors,
            weights: columns.row(Columns::WEIGHTS).to_vec(),
            scales: columns.slice(s![Columns::SCALES.., ..]).to_owned(),
            grams: all_grams
                .exact_chunks((width, rank))
                .into_iter()
                .map(|gram| gram.slice(s![..rank, ..]).to_owned())
                .collect(),
            previous,
        })
    }

    fn sparse_pass(&mut self, mode: usize, pass: Pass) -> Result<()> {
        self.entries.pass(&mut self.recorder, &self.model, &mut self.log, mode, Gather::Rows(pass))?;
        // The host has a system to invert meanwhile.
        if self.kernels.setup.rule == Rule::LeastSquares { self.recorder.submit() } else { Ok(()) }
    }

    fn sums(&mut self, mode: usize) -> Result<Array2<f32>> {
        self.model.sums.download(&mut self.recorder, (self.shape[mode], self.kernels.setup.rank), 1.0)
    }

    fn system(&mut self, mode: usize) -> Result<Array2<f32>> {
        self.form_system(mode)?;
        self.model.system.download(
            &mut self.recorder,
            (self.kernels.setup.rank, self.kernels.setup.rank),
            1.0,
        )
    }

    fn update_rows(&mut self, mode: usize, momentum: f32, inverse: Option<&Array2<f32>>) -> Result<()> {
        match inverse {
            Some(inverse) => self.model.system.upload(&mut self.recorder, inverse.view())?,
            None if self.is_kl() => {}
            None => self.form_system(mode)?,
        }
        self.update_and_total(mode, Some(Params { momentum, ..self.params(mode) }))
    }

    fn edit_update(&mut self, mode: usize, edit: Edit) -> Result<()> {
        let mut rows = self.model.fresh.download(
            &mut self.recorder,
            (self.shape[mode], self.kernels.setup.rank),
            1.0,
        )?;
        let (pending, mut totals) = (self.recorder.start_download(&self.totals, None)?, Vec::new());
        self.recorder.finish_download(pending, |own| totals.extend(own.iter().copied().map(f64::from)))?;
        edit(rows.as_slice_mut().unwrap_or_default(), &mut totals);
        let totals: Vec<f32> = totals.into_iter().map(|total| total as f32).collect();
        self.recorder.upload(&self.totals, &[bytemuck::cast_slice(&totals)])?;
        self.model.fresh.upload(&mut self.recorder, rows.view())
    }

    fn normalize(&mut self, mode: usize) -> Result<()> {
        self.rescale(mode)?;
        self.store_rows(
            mode,
            &self.model.fresh.clone(),
            (self.kernels.setup.floor() * self.unit()).max(f32::MIN),
        )
    }

    fn measure(&mut self, mode: usize, with_penalty: bool) -> Result<()> {
        let count = if self.is_kl() { self.kernels.vecs() } else { total_vecs(&self.kernels) } as u32;
        let (columns, grams) = (&self.model.columns.blocks[0], &self.model.grams.blocks[0]);
        if self.is_first {
            self.log.add(
                &mut self.recorder,
                Term::Model,
                [columns, grams, grams],
                Params { count, ..Params::default() },
            )?;
        }
        if !self.is_kl() {
            self.measure_rows(Term::Inner, mode)?;
        }
        for mode in self.kernels.setup.free.clone().into_iter().filter(|_| with_penalty) {
            self.measure_rows(Term::Penalty, mode)?;
        }
        self.log.end_record(&mut self.recorder)
    }

    fn measures(&mut self, count: usize) -> Result<&[Measure]> {
        self.log.measures(&mut self.recorder, count)
    }

    fn finish(&mut self) -> Result<()> {
        self.recorder.finish()
    }
}
