//! Gives a job its device, and its part of that device's memory.

use super::device::{Auto, Choice, Device};
use super::gpu::{Capacity, Context};
use super::{Setup, Task};
use crate::group::Processes;
use crate::{Error, ErrorKind, Group, Hint, Result};

/// Starting a GPU and compiling its kernels takes about a second, in which two cores do this much.
const WORK_WORTH_A_GPU: f64 = 1.5e10;

/// What a job asks of one process's device.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// In cells that a sparse pass gathers. It follows from the job alone, never from the machine's
    /// speed or its threads, so the same job always takes the same device.
    pub work: f64,
    /// What the job keeps in the host's memory while it runs on a GPU.
    pub host_bytes: u64,
}

impl Demand {
    /// The work of `iterations` at the most, for a tensor with this many entries and rows in all.
    pub fn work(setup: &Setup, order: usize, entries: f64, rows: f64, iterations: usize) -> f64 {
        // The CPU pads a row to 16 cells. The other constants are ratios of its measured times, and
        // the iterations that such runs usually take.
        let width = setup.rank.max(16) as f64;
        match &setup.task {
            Task::Updates => {
                let per_cell = if setup.has_grams() { 3.0 + width / 5.0 } else { 3.0 };
                let iteration = (entries * setup.free.len() as f64 + rows * per_cell) * width;
                iteration * iterations.min(200) as f64
            }
            Task::Svd { columns, .. } => {
                let columns = (*columns as f64).max(width);
                (2.0 * entries + rows * columns / 8.0) * columns * iterations.min(2) as f64
            }
            Task::Tucker { ranks } => {
                let cells: f64 = ranks.iter().map(|&rank| rank as f64).product();
                let iteration =
                    entries * order as f64 * (cells / setup.rank as f64).max(width) + rows * cells / 4.0;
                iteration * iterations.min(50) as f64
            }
        }
    }
}

impl Device {
    /// Has `build` put a job on this device. For `auto` that is a GPU if the job is large and fits it,
    /// and otherwise the CPU. The processes of a group decide together. Gives the device that it took.
    pub(crate) fn place<T>(
        &self,
        demand: Demand,
        processes: &Processes,
        mut build: impl FnMut(&Device) -> Result<T>,
    ) -> Result<(T, Device)> {
        let mut build_on = |device: Device| Ok((build(&device)?, device));
        let Choice::Auto(auto) = &self.0 else {
            let is_gpu = self.is_gpu();
            let (some_have, some_lack) = (processes.any(is_gpu), processes.any(!is_gpu));
            if some_have && some_lack {
                return Err(
                    Error::device("only some of the processes have a GPU").with_hint(Hint::use_the_cpu())
                );
            }
            return build_on(self.with_budget(demand, processes));
        };
        if demand.work < WORK_WORTH_A_GPU {
            return build_on(Device::cpu());
        }

        let card = auto.open_card();
        let (some_have, some_lack) = (processes.any(card.is_some()), processes.any(card.is_none()));
        let (Some(card), false) = (card, some_lack) else {
            if some_have {
                auto.report(&Error::device("only some of the processes have a GPU"));
            }
            return build_on(Device::cpu());
        };
        let built = build_on(card.with_budget(demand, processes));
        let refusal = built.as_ref().err().filter(|error| error.kind() == ErrorKind::OutOfMemory);
        if !processes.any(refusal.is_some()) {
            return built;
        }
        auto.report(refusal.unwrap_or(&Error::out_of_memory("the factors do not fit another process's GPU")));
        drop(built);
        build_on(Device::cpu())
    }

    /// Settles how much of a GPU's memory the job may take.
    fn with_budget(&self, demand: Demand, processes: &Processes) -> Self {
        let Choice::Gpu(mut card) = self.0.clone() else { return self.clone() };
        // All ask the card before they meet, so none has allocated yet.
        let capacity = Capacity::of(&card.context);
        let sharers = processes.group().map_or(1, |group| sharers(&card.context, group));
        card.options.memory.get_or_insert(capacity.budget(sharers, demand.host_bytes));
        Self(Choice::Gpu(card))
    }

    /// The device for one of several backends that live at once, with a fraction of a settled budget.
    pub(crate) fn with_part_of_budget(&self, fraction: f64) -> Self {
        let Choice::Gpu(mut card) = self.0.clone() else { return self.clone() };
        card.options.memory = card.options.memory.map(|bytes| (bytes as f64 * fraction) as u64);
        Self(Choice::Gpu(card))
    }

    /// Opens the GPU that a job of at least this much work will take, and compiles its kernels. Says
    /// whether the choice is made, so that more work would change nothing.
    pub(crate) fn warm_up(&self, work: f64, order: usize, setup: &Setup) -> bool {
        match &self.0 {
            Choice::Auto(_) if work < WORK_WORTH_A_GPU => return false,
            // The job itself reports a card that does not open.
            Choice::Auto(auto) => {
                if let Some(card) = (Auto { on_fallback: None, ..auto.clone() }).open_card() {
                    card.warm_up(work, order, setup);
                }
            }
            Choice::Gpu(card) => card.compile(order, setup),
            Choice::Cpu(_) | Choice::Reference => {}
        }
        true
    }
}

/// The processes that use this one's card, itself included.
fn sharers(context: &Context, group: &(dyn Group + 'static)) -> usize {
    let own = format!("{} {}", group.machine(), context.identity());
    group.gather(own.as_bytes()).iter().filter(|theirs| *theirs == own.as_bytes()).count()
}
