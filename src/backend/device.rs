//! Finding and naming devices.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::cpu::{self, Vectors};
use super::gpu::{Capacity, Card, Context, Gpu, GpuOptions, PassShape, adapters, equal_cards};
use super::{Projector, Reference, Rule, Setup};
use crate::tensor::Problem;
use crate::{Error, Loss, Note, Operation, Result, Setting, message};

/// What sort of thing a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DeviceKind {
    /// A graphics card, or one built into the processor.
    Gpu,
    /// A driver that runs shaders on the processor. It is for tests: `Cpu` is far faster.
    SoftwareGpu,
    /// The tuned CPU path.
    Cpu,
    /// The plain `f64` code that checks the others.
    Reference,
}

/// A device that [`Device::named`] can open.
#[derive(Clone, Debug, Serialize)]
pub struct DeviceInfo {
    /// The adapter's name, `cpu` or `reference`.
    pub name: String,
    /// What sort of thing it is.
    pub kind: DeviceKind,
    /// Its driver or instruction set, in words.
    pub details: String,
}

/// This machine's devices. The first is the one that [`Device::auto`] takes for a large job.
pub fn devices() -> Vec<DeviceInfo> {
    let (hardware, software): (Vec<_>, Vec<_>) =
        adapters().into_iter().partition(|info| info.kind == DeviceKind::Gpu);
    hardware
        .into_iter()
        .chain([Device::cpu().info()])
        .chain(software)
        .chain([Device::reference().info()])
        .collect()
}

/// Where a job runs. A GPU is opened once per process, and clones share it.
#[derive(Clone, Debug)]
pub struct Device(pub(super) Choice);

#[derive(Clone, Debug)]
pub(super) enum Choice {
    Auto(Auto),
    Gpu(Card),
    Cpu(Vectors),
    Reference,
}

type Listener = Arc<dyn Fn(&Note) + Send + Sync>;

/// A device that is chosen anew for each job.
#[derive(Clone, Default)]
pub(super) struct Auto {
    pub options: GpuOptions,
    /// This process's number on its machine, if it is one of several.
    pub local_rank: Option<usize>,
    pub on_fallback: Option<Listener>,
}

impl fmt::Debug for Auto {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auto").field("options", &self.options).finish_non_exhaustive()
    }
}

impl Auto {
    /// The first hardware GPU that opens, or for one of several processes the one whose turn it is.
    pub fn open_card(&self) -> Option<Device> {
        let cards = match (self.local_rank, equal_cards()) {
            (Some(rank), equal @ 1..) => rank % equal..rank % equal + 1,
            _ => 0..adapters().iter().filter(|info| info.kind == DeviceKind::Gpu).count(),
        };
        let mut failure = None;
        for adapter in cards {
            match Device::open(adapter, self.options) {
                Ok(card) => return Some(card),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        self.report(&failure?);
        None
    }

    pub fn report(&self, reason: &Error) {
        if let Some(listener) = &self.on_fallback {
            listener(&Note::UsedCpu { reason: reason.clone() });
        }
    }
}

impl Device {
    /// Chooses for each job: a hardware GPU if the job is large enough to repay starting one and its
    /// factors fit, and otherwise the CPU. The choice never depends on timing.
    pub fn auto() -> Self {
        Self(Choice::Auto(Auto::default()))
    }

    /// Has [`Device::auto`] call `listener` with a note whenever it takes the CPU for a job that
    /// a GPU was meant for. Any other device fails instead, and ignores this.
    #[must_use]
    pub fn on_fallback(mut self, listener: impl Fn(&Note) + Send + Sync + 'static) -> Self {
        if let Choice::Auto(auto) = &mut self.0 {
            auto.on_fallback = Some(Arc::new(listener));
        }
        self
    }

    /// The device that [`Device::auto`] takes for a large job that fits it. Any other stays itself.
    #[must_use]
    pub fn for_large_jobs(&self) -> Self {
        match &self.0 {
            Choice::Auto(auto) => auto.open_card().unwrap_or_else(Self::cpu),
            _ => self.clone(),
        }
    }

    /// As [`Device::named`], for one of several processes on a machine: `auto` and `gpu` deal out its
    /// hardware GPUs in turn.
    pub fn named_for_process(name: &str, options: GpuOptions, local_rank: usize) -> Result<Self> {
        match name.trim().to_lowercase().as_str() {
            "auto" => {
                Ok(Self(Choice::Auto(Auto { options, local_rank: Some(local_rank), on_fallback: None })))
            }
            "gpu" if equal_cards() > 0 => Self::open(local_rank % equal_cards(), options),
            _ => Self::named(name, options),
        }
    }

    /// The best adapter, even if that is a software one.
    pub fn gpu() -> Result<Self> {
        Self::named("gpu", GpuOptions::default())
    }

    /// The CPU, with its widest vectors. It uses the current rayon pool.
    pub fn cpu() -> Self {
        Self(Choice::Cpu(Vectors::available().pop().unwrap_or(Vectors::Portable)))
    }

    /// The CPU once for each instruction set that it has, so that all can be checked.
    pub fn cpu_variants() -> Vec<Self> {
        Vectors::available().into_iter().map(|vectors| Self(Choice::Cpu(vectors))).collect()
    }

    /// Plain, single-threaded `f64`.
    pub fn reference() -> Self {
        Self(Choice::Reference)
    }

    /// `auto`, `gpu`, `cpu`, `reference`, part of an adapter's name, or a position in [`devices`]
    /// counted from 0. A device that is missing is an error, never a fallback.
    pub fn named(name: &str, options: GpuOptions) -> Result<Self> {
        let missing = |cause: String| {
            Error::device(cause).with_hint(message![
                Operation::ListDevices,
                " lists what ",
                Setting::Device,
                " can name"
            ])
        };
        match name.trim().to_lowercase().as_str() {
            "auto" => Ok(Self(Choice::Auto(Auto { options, ..Auto::default() }))),
            "cpu" => Ok(Self::cpu()),
            "reference" => Ok(Self::reference()),
            "gpu" if adapters().is_empty() => {
                Err(missing("this machine has no GPU with a Vulkan, Metal or DX12 driver".into()))
            }
            "gpu" => Self::open(0, options),
            wanted => {
                let devices = devices();
                let by_name = || {
                    devices
                        .iter()
                        .position(|info| !wanted.is_empty() && info.name.to_lowercase().contains(wanted))
                };
                // A number past the list may be a card's model, as in 4090.
                let by_number = wanted.parse::<usize>().ok().filter(|&at| at < 100);
                let at = by_number.or_else(by_name).filter(|&at| at < devices.len());
                let at = at.ok_or_else(|| missing(format!("there is no device {name:?}")))?;
                match devices[at].kind {
                    DeviceKind::Gpu => Self::open(at, options),
                    DeviceKind::SoftwareGpu => Self::open(at - 1, options),
                    DeviceKind::Cpu => Ok(Self::cpu()),
                    DeviceKind::Reference => Ok(Self::reference()),
                }
            }
        }
    }

    fn open(adapter: usize, options: GpuOptions) -> Result<Self> {
        let context = Context::shared(adapter, options.baseline)?;
        Ok(Self(Choice::Gpu(Card { context, options, shape: PassShape::default() })))
    }

    /// A GPU with its sparse pass cut up in another way. Any other device stays itself.
    #[must_use]
    pub fn with_pass_shape(mut self, shape: PassShape) -> Self {
        if let Choice::Gpu(card) = &mut self.0 {
            card.shape = shape;
        }
        self
    }

    /// What this device is. For [`Device::auto`], that is the first of [`devices`].
    pub fn info(&self) -> DeviceInfo {
        let (name, kind, details) = match &self.0 {
            Choice::Auto(_) => return devices().swap_remove(0),
            Choice::Gpu(Card { context, .. }) => return context.info.clone(),
            Choice::Cpu(vectors) => {
                let threads = rayon::current_num_threads();
                let plural = if threads == 1 { "" } else { "s" };
                ("cpu", DeviceKind::Cpu, format!("{threads} thread{plural}, {}", vectors.name()))
            }
            Choice::Reference => ("reference", DeviceKind::Reference, "plain f64 on one thread".into()),
        };
        DeviceInfo { name: name.into(), kind, details }
    }

    /// What sort of thing this device is.
    pub fn kind(&self) -> DeviceKind {
        self.info().kind
    }

    /// Whether this is [`Device::auto`]. Unlike [`Device::kind`], asking loads no driver.
    pub fn is_auto(&self) -> bool {
        matches!(self.0, Choice::Auto(_))
    }

    /// What is unusual about this device.
    pub fn notes(&self) -> Vec<Note> {
        let Choice::Gpu(Card { context, options, .. }) = &self.0 else { return Vec::new() };
        let mut notes = Vec::new();
        if context.info.kind == DeviceKind::SoftwareGpu {
            notes.push(Note::SoftwareAdapter { name: context.info.name.clone() });
        }
        if !options.baseline && context.claims_subgroups_in_vain() {
            notes.push(Note::FaultySubgroups { name: context.info.name.clone() });
        }
        notes
    }

    pub(crate) fn is_reference(&self) -> bool {
        matches!(self.0, Choice::Reference)
    }

    pub(crate) fn is_gpu(&self) -> bool {
        matches!(self.0, Choice::Gpu(..))
    }

    pub(crate) fn has_subgroups(&self) -> bool {
        matches!(&self.0, Choice::Gpu(Card { context, .. }) if context.subgroup_size().is_some())
    }

    /// A rank for each way in which a rule's kernels lay threads or vectors over a row, with a name for it.
    pub(crate) fn row_layouts(&self, loss: Loss, rule: Rule) -> Vec<(usize, String)> {
        match &self.0 {
            Choice::Gpu(card) => card.teams_by_rank(loss, rule),
            // The sparse pass has code of its own for several lengths of up to eight cache lines.
            _ => (1..=9).map(|lines| (16 * lines - 3, format!("rows of {} cells", 16 * lines))).collect(),
        }
    }

    /// On a GPU, the threads that share a row in this setup's sparse pass.
    pub(crate) fn lanes(&self, setup: &Setup) -> Option<usize> {
        match &self.0 {
            Choice::Gpu(card) => Some(card.lanes(setup)),
            _ => None,
        }
    }

    /// The same GPU with other options, or `None` if this is no GPU.
    pub(crate) fn with_options(&self, change: impl FnOnce(&mut GpuOptions)) -> Result<Option<Self>> {
        let Choice::Gpu(Card { context, mut options, .. }) = self.0.clone() else { return Ok(None) };
        change(&mut options);
        Self::open(context.position(), options).map(Some)
    }

    /// The host memory that a backend takes for each factor row.
    pub(crate) fn host_bytes_per_row(&self, setup: &Setup) -> u64 {
        match self.0 {
            Choice::Auto(_) | Choice::Gpu(..) => 0,
            Choice::Cpu(_) => cpu::bytes_per_row(setup),
            Choice::Reference => 48 * setup.rank as u64,
        }
    }

    /// The bytes per second that the device moves when it streams through its memory.
    pub fn bandwidth(&self) -> Result<f64> {
        match &self.0 {
            Choice::Auto(_) => self.for_large_jobs().bandwidth(),
            Choice::Gpu(Card { context, .. }) => {
                super::gpu::bandwidth(context, Capacity::of(context).budget(1, 0))
            }
            Choice::Cpu(_) | Choice::Reference => cpu::bandwidth(),
        }
    }

    /// Lays the tensor out on a device that [`Device::place`] has settled on.
    pub(crate) fn backend<'a>(&self, problem: &'a Problem, setup: &Setup) -> Result<Box<dyn Projector + 'a>> {
        match &self.0 {
            Choice::Auto(_) => Err(Error::device("no device was chosen for this job")),
            Choice::Gpu(card) => Ok(Box::new(Gpu::new(card, problem, setup)?)),
            Choice::Cpu(vectors) => vectors.backend(problem, setup),
            Choice::Reference => Ok(Box::new(Reference::new(problem, setup)?)),
        }
    }
}

impl Default for Device {
    fn default() -> Self {
        Self::auto()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceInfo { name, kind, details } = self.info();
        match kind {
            DeviceKind::Gpu => write!(f, "{name}"),
            DeviceKind::SoftwareGpu => write!(f, "{name}, a software adapter"),
            DeviceKind::Cpu | DeviceKind::Reference => write!(f, "{name} ({details})"),
        }
    }
}
