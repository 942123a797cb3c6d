//! Finding and choosing where a job runs.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::cpu::{self, Vectors};
use super::gpu::{Context, Gpu, GpuOptions, adapters};
use super::{Projector, Reference, Setup};
use crate::tensor::Problem;
use crate::{Error, Result};

/// What sort of thing a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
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

/// This machine's devices. The first is the one that [`Device::auto`] takes.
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
pub struct Device(Choice);

#[derive(Clone, Debug)]
enum Choice {
    Gpu(Arc<Context>, GpuOptions),
    Cpu(Vectors),
    Reference,
}

impl Device {
    /// A hardware GPU, or else the CPU.
    pub fn auto() -> Self {
        Self::auto_with(GpuOptions::default())
    }

    fn auto_with(options: GpuOptions) -> Self {
        let hardware = adapters().iter().filter(|info| info.kind == DeviceKind::Gpu).count();
        (0..hardware).find_map(|adapter| Self::open(adapter, options).ok()).unwrap_or_else(Self::cpu)
    }

    /// As [`Device::named`], for one of several processes on a machine: `auto` and `gpu` deal out its
    /// hardware GPUs in turn.
    pub fn named_for_process(name: &str, options: GpuOptions, local_rank: usize) -> Result<Self> {
        let mut cards: Vec<DeviceInfo> =
            adapters().into_iter().filter(|info| info.kind == DeviceKind::Gpu).collect();
        // A card may be listed once for each graphics interface, and one in the processor would hold the
        // others up. The details begin with both, and adapters that share them stand together.
        let interface = |info: &DeviceInfo| info.details.split(',').next().map(str::to_owned);
        let first = cards.first().and_then(interface);
        cards.truncate(cards.iter().take_while(|info| interface(info) == first).count());
        match name.trim().to_lowercase().as_str() {
            "auto" | "gpu" if !cards.is_empty() => Self::open(local_rank % cards.len(), options),
            _ => Self::named(name, options),
        }
    }

    /// The device for one of several backends that live at once, with that one's part of the budget.
    pub(crate) fn divided(&self, parts: usize) -> Self {
        let Choice::Gpu(context, options) = &self.0 else { return self.clone() };
        let memory = Some(options.memory.unwrap_or(context.memory) / parts as u64);
        Self(Choice::Gpu(context.clone(), GpuOptions { memory, ..*options }))
    }

    /// A process's range of rows must begin at a multiple of this, where a binding can.
    pub(crate) fn row_alignment(&self) -> usize {
        if self.is_gpu() { 16 } else { 1 }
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
        let missing =
            |cause: String| Error::device(cause).with_help("`polyad devices` lists what --device can name");
        match name.trim().to_lowercase().as_str() {
            "auto" => Ok(Self::auto_with(options)),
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
        Ok(Self(Choice::Gpu(Context::shared(adapter, options.baseline)?, options)))
    }

    /// What this device is.
    pub fn info(&self) -> DeviceInfo {
        let (name, kind, details) = match &self.0 {
            Choice::Gpu(context, _) => return context.info.clone(),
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

    pub(crate) fn is_gpu(&self) -> bool {
        matches!(self.0, Choice::Gpu(..))
    }

    /// The host memory that a backend takes for each factor row.
    pub(crate) fn host_bytes_per_row(&self, setup: &Setup) -> u64 {
        match self.0 {
            Choice::Gpu(..) => 0,
            Choice::Cpu(_) => cpu::bytes_per_row(setup),
            Choice::Reference => 48 * setup.rank as u64,
        }
    }

    /// The bytes per second that the device moves when it streams through its memory.
    pub fn bandwidth(&self) -> Result<f64> {
        match &self.0 {
            Choice::Gpu(context, _) => super::gpu::bandwidth(context),
            Choice::Cpu(_) | Choice::Reference => cpu::bandwidth(),
        }
    }

    /// Lays the tensor out on the device.
    pub(crate) fn backend<'a>(&self, problem: &'a Problem, setup: &Setup) -> Result<Box<dyn Projector + 'a>> {
        match &self.0 {
            Choice::Gpu(context, options) => Ok(Box::new(Gpu::new(context, *options, problem, setup)?)),
            Choice::Cpu(vectors) => vectors.backend(problem, setup),
            Choice::Reference => Ok(Box::new(Reference::new(problem, setup))),
        }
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
