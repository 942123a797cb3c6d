//! The GPU backend: each operation as dispatches of the kernels in `shaders/`.
//!
//! Nothing uses atomics on floats, and every sum has a fixed order, so runs repeat to the bit.

mod adapter;
mod budget;
mod context;
mod entries;
mod exchange;
mod factors;
mod inverse;
mod kernels;
mod krylov;
mod loss_readback;
mod matrix;
mod memory;
mod model;
mod pace;
mod probe;
mod products;
mod projector;
mod recorder;
mod sparse;
mod team;
#[cfg(test)]
mod tests;
mod tiles;
mod transfer;
mod tucker;
mod update;

use std::collections::HashSet;
use std::sync::Arc;

use ndarray::{Array2, aview1, s};

pub(super) use self::adapter::{adapters, equal_cards};
pub(super) use self::budget::Capacity;
pub(super) use self::context::Context;
use self::entries::{Entries, Gather, TiledEntries};
use self::factors::Storage;
use self::kernels::{Kernels, Term};
use self::krylov::KrylovBuffers;
use self::loss_readback::LossReadback;
pub(super) use self::matrix::BlockedMatrix;
use self::memory::Memory;
use self::model::{Columns, ModelBuffers};
use self::recorder::Recorder;
use self::tucker::TuckerBuffers;
use self::update::Totals;
use super::{
    Backend, Exchange, Measure, Pass, Regularization, Rule, Setup, State, Task, headroom, power_of_two,
};
use crate::limits::MAX_RANK;
use crate::tensor::Problem;
use crate::{Loss, Result};

/// How a GPU is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuOptions {
    /// The most bytes to keep on the device, in place of what it reports as free. Entries that do
    /// not fit are streamed.
    pub memory: Option<u64>,
    /// The most bytes in one storage binding, if less than the adapter allows.
    pub binding: Option<u64>,
    /// Use only WebGPU's default limits, and no subgroups, as on the plainest adapter.
    pub baseline: bool,
}

/// Overrides for how the sparse pass is cut up, to find out what suits a card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PassShape {
    /// The threads that share a row, as far as the row, the subgroup and the registers allow.
    pub lanes: Option<usize>,
    /// The most entries that one team sums.
    pub segment: Option<usize>,
}

/// An open GPU, and how it is used.
#[derive(Clone, Debug)]
pub(super) struct Card {
    pub context: Arc<Context>,
    pub options: GpuOptions,
    pub shape: PassShape,
}

#[derive(Clone)]
enum TaskBuffers {
    Updates,
    Svd(Box<KrylovBuffers>),
    Tucker(TuckerBuffers),
}

pub(super) struct Gpu {
    recorder: Recorder,
    kernels: Kernels,
    /// By mode, the rows on the device, and how many of the first this process refits.
    held: Vec<usize>,
    own: Vec<usize>,
    is_first: bool,
    model: ModelBuffers,
    entries: Entries,
    losses: LossReadback,
    totals: Totals,
    task: TaskBuffers,
}

impl Card {
    fn kernels(&self, order: usize, setup: &Setup) -> Kernels {
        Kernels::new(order, setup, self.context.subgroup_size(), self.shape.lanes)
    }

    /// Compiles the kernels of a model before its tensor is known. Factors that turn out not to fit
    /// one binding need other sparse passes, which are then compiled beside the layout.
    pub fn compile(&self, order: usize, setup: &Setup) {
        self.context.compiling(self.kernels(order, setup).sources(1), || ());
    }

    pub fn lanes(&self, setup: &Setup) -> usize {
        self.kernels(2, setup).pass_team().lanes
    }

    /// The least rank at which each team of a rule's kernels is used, with a name for it.
    pub fn teams_by_rank(&self, loss: Loss, rule: Rule) -> Vec<(usize, String)> {
        let (mut passes, mut sweeps, mut ranks) = (HashSet::new(), HashSet::new(), Vec::new());
        // Rank 1 would leave most of a row unused.
        for rank in 3..=MAX_RANK {
            let kernels = self.kernels(2, &Setup::plain(loss, rule, 2, rank));
            let (pass, sweep) = (kernels.pass_team(), kernels.teams.hals());
            let is_new_pass = passes.insert(pass);
            if rule == Rule::Hals && sweeps.insert(sweep) {
                ranks.push((rank, format!("sweep by {sweep}")));
            } else if is_new_pass {
                ranks.push((rank, format!("pass by {pass}, {} at a time", pass.batch)));
            }
        }
        ranks
    }
}

impl Gpu {
    pub fn new(card: &Card, problem: &Problem, setup: &Setup) -> Result<Self> {
        let memory =
            Memory::new(&card.context, card.options.memory.unwrap_or(u64::MAX), card.options.binding);
        Self::fitted_into(memory, card, problem, setup)
    }

    /// Another program may have taken memory since the card reported it. Then try again with less.
    fn fitted_into(mut memory: Memory, card: &Card, problem: &Problem, setup: &Setup) -> Result<Self> {
        let (context, kernels) = (&card.context, card.kernels(problem.order(), setup));
        let storage = Storage::choose(&memory, &kernels, &problem.held_rows());
        let mut first_error = None;
        context.compiling(kernels.sources(storage.sources), || {
            loop {
                let result = Self::allocate(&mut memory, card, problem, &kernels, storage);
                match (result, memory.refused.take()) {
                    (Err(error), Some(refused)) => {
                        first_error.get_or_insert(error);
                        // Some of a large buffer may still fit. The driver needs some room of its own.
                        let held = (memory.used + refused / 2).min(memory.budget);
                        (memory.budget, memory.used) =
                            (held.saturating_sub((held / 8).clamp(1, 256 << 20)), 0);
                        // Dropped buffers are freed at the next poll.
                        context.wait(None)?;
                    }
                    (result, _) => return result.map_err(|error| first_error.unwrap_or(error)),
                }
            }
        })
    }

    fn allocate(
        memory: &mut Memory,
        card: &Card,
        problem: &Problem,
        kernels: &Kernels,
        storage: Storage,
    ) -> Result<Self> {
        let (held, own, setup) = (problem.held_rows(), problem.own_rows(), &kernels.setup);
        let model = ModelBuffers::new(memory, kernels, storage, &held, &own)?;
        let summed_rows: &[usize] = if setup.task == Task::Updates { &held } else { &[] };
        let (totals, losses) = (Totals::new(memory, kernels, summed_rows)?, LossReadback::new(memory)?);
        let tiled = TiledEntries::new(memory, kernels, problem, storage.block_rows, card.shape.segment)?;
        // A task's scratch space grows with what is left, of which it must not take the shards' least.
        memory.used += tiled.least_bytes();
        let task = match setup.task {
            Task::Updates => TaskBuffers::Updates,
            Task::Svd { mode, columns } => {
                let along = (mode, held[mode]);
                let buffers = KrylovBuffers::new(memory, kernels, storage.block_rows, along, columns)?;
                TaskBuffers::Svd(Box::new(buffers))
            }
            Task::Tucker { ref ranks } => {
                TaskBuffers::Tucker(TuckerBuffers::new(memory, ranks, &held, &setup.free)?)
            }
        };
        memory.used -= tiled.least_bytes();
        let mut recorder = Recorder::new(card.context.clone(), Some(kernels.clone()), memory)?;
        let entries = tiled.upload(memory, &mut recorder)?;
        let (kernels, is_first) = (kernels.clone(), problem.is_first());
        Ok(Self { recorder, kernels, held, own, is_first, model, entries, losses, totals, task })
    }

    fn unit(&self) -> f32 {
        power_of_two(headroom(self.held.len()))
    }

    /// Reads back H or its inverse, whichever is there.
    fn download_system(&mut self) -> Result<Array2<f32>> {
        let rank = self.kernels.setup.rank;
        self.model.system.download(&mut self.recorder, (rank, rank), 1.0)
    }
}

/// Copies between two buffers far larger than the caches, counting both directions.
pub(super) fn bandwidth(context: &Arc<Context>, budget: u64) -> Result<f64> {
    const COPIES: u64 = 8;
    let mut memory = Memory::new(context, u64::MAX, None);
    let bytes = memory.binding.min(budget / 2).clamp(1 << 20, 256 << 20) / 16 * 16;
    let (from, to) = (memory.allocate(bytes)?, memory.allocate(bytes)?);
    let seconds = super::least_seconds(|| {
        let mut encoder = context.device.create_command_encoder(&Default::default());
        for _ in 0..COPIES {
            encoder.copy_buffer_to_buffer(&from.buffer, 0, &to.buffer, 0, bytes);
        }
        context.guarded(|| context.queue.submit([encoder.finish()]))?;
        context.wait(None)
    })?;
    Ok((2 * COPIES * bytes) as f64 / seconds)
}

impl Backend for Gpu {
    fn load(&mut self, state: &State) -> Result<()> {
        let (rank, width) = (self.kernels.setup.rank, self.kernels.width());
        let mut columns = Array2::zeros((Columns::SCALES + self.held.len(), rank));
        let shrink = &self.kernels.setup.shrink;
        columns.slice_mut(s![Columns::SHRINK, ..shrink.len()]).assign(&aview1(shrink));
        columns.row_mut(Columns::WEIGHTS).assign(&aview1(&state.weights));
        columns.row_mut(Columns::NORMALIZER).fill(self.unit());
        columns.slice_mut(s![Columns::SCALES.., ..]).assign(&state.scales);
        for (mode, factor) in state.factors.iter().enumerate() {
            self.model.fresh.upload(&mut self.recorder, factor.view())?;
            if self.kernels.setup.has_grams() && state.grams.is_empty() {
                self.form_gram(mode)?;
            }
            self.model.columns.upload(&mut self.recorder, columns.view())?;
            self.store_fresh(mode, f32::MIN)?;
        }
        if !state.grams.is_empty() {
            let mut grams = Array2::zeros((state.grams.len() * width, rank));
            for (top, gram) in (0..).step_by(width).zip(&state.grams) {
                grams.slice_mut(s![top..top + rank, ..]).assign(gram);
            }
            self.model.grams.upload(&mut self.recorder, grams.view())?;
        }
        for (at, &mode) in self.kernels.setup.free.iter().enumerate() {
            match (&self.model.previous[mode], state.previous.get(at)) {
                (Some(previous), Some(matrix)) => previous.upload(&mut self.recorder, matrix.view())?,
                (Some(previous), None) => {
                    for block in &previous.blocks {
                        self.recorder.clear(block);
                    }
                }
                (None, _) => {}
            }
        }
        self.losses.forget();
        Ok(())
    }

    fn set_rule(&mut self, rule: Rule, regularization: Regularization) {
        self.kernels.setup.set_rule(rule, regularization);
    }

    fn state(&mut self, resumable: bool) -> Result<State> {
        let (order, rank, width) = (self.held.len(), self.kernels.setup.rank, self.kernels.width());
        let (to_unit, model, recorder) = (1.0 / self.unit(), &self.model, &mut self.recorder);
        let columns = model.columns.download(recorder, (Columns::SCALES + order, rank), 1.0)?;
        let mut state = State {
            factors: Vec::new(),
            weights: columns.row(Columns::WEIGHTS).to_vec(),
            scales: columns.slice(s![Columns::SCALES.., ..]).to_owned(),
            grams: Vec::new(),
            previous: Vec::new(),
        };
        for mode in 0..order {
            state.factors.push(model.factors.full[mode].download(
                recorder,
                (self.held[mode], rank),
                to_unit,
            )?);
            if resumable && let Some(previous) = &model.previous[mode] {
                state.previous.push(previous.download(recorder, (self.own[mode], rank), 1.0)?);
            }
        }
        if resumable && self.kernels.setup.has_grams() {
            let grams = model.grams.download(recorder, (order * width, rank), 1.0)?;
            state.grams = (0..order)
                .map(|mode| grams.slice(s![mode * width..mode * width + rank, ..]).to_owned())
                .collect();
        }
        Ok(state)
    }

    fn sparse_pass(&mut self, mode: usize, pass: Pass) -> Result<()> {
        if self.kernels.finds_loss(pass) {
            self.losses.restart(&mut self.recorder);
        }
        self.pass_rows(mode, 0..self.own[mode], Gather::Rows(pass), &self.model.sums.clone())
    }

    fn sums(&mut self, mode: usize) -> Result<Array2<f32>> {
        self.model.sums.download(&mut self.recorder, (self.own[mode], self.kernels.setup.rank), 1.0)
    }

    fn system(&mut self, mode: usize) -> Result<Array2<f32>> {
        self.form_system(mode)?;
        self.download_system()
    }

    fn inverse(&mut self, mode: usize) -> Result<Array2<f32>> {
        self.prepare_update(mode)?;
        self.download_system()
    }

    fn update_rows(&mut self, mode: usize, momentum: f32, inverse: Option<&Array2<f32>>) -> Result<()> {
        match inverse {
            Some(inverse) => self.model.system.upload(&mut self.recorder, inverse.view())?,
            None => self.prepare_update(mode)?,
        }
        self.update_range(mode, 0..self.own[mode], momentum)?;
        self.total(self.own[mode])
    }

    fn refit_distributed(
        &mut self,
        mode: usize,
        momentum: f32,
        needs_pass: bool,
        exchange: &mut Exchange,
    ) -> Result<()> {
        self.refit_and_exchange(mode, momentum, needs_pass, exchange)
    }

    fn normalize(&mut self, mode: usize) -> Result<()> {
        self.rescale(mode)?;
        self.store_fresh(mode, (self.kernels.setup.floor() * self.unit()).max(f32::MIN))
    }

    fn measure(&mut self, mode: usize, with_penalty: bool) -> Result<()> {
        if self.is_first {
            self.measure_model()?;
        }
        if !self.kernels.setup.pass_evaluates_model() {
            self.measure_rows(Term::Inner, mode)?;
        }
        if with_penalty {
            for mode in self.kernels.setup.free.clone() {
                self.measure_rows(Term::Penalty, mode)?;
            }
        }
        self.losses.end_record(&mut self.recorder)
    }

    fn measures(&mut self, count: usize) -> Result<&[Measure]> {
        self.losses.measures(&mut self.recorder, count)
    }

    fn finish(&mut self) -> Result<()> {
        self.recorder.finish()
    }
}
