//! The options that say where a command runs.

use std::sync::Once;

use anyhow::Result;
use bytesize::ByteSize;
use polyad::{Device, GpuOptions};

use super::console::Console;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Where to run")]
pub struct DeviceArgs {
    /// auto (a GPU for large jobs), gpu, cpu, reference, or a name or number from `polyad devices`
    #[arg(long, default_value = "auto")]
    device: String,
    #[command(flatten)]
    pub gpu: GpuArgs,
}

#[derive(Clone, clap::Args)]
pub struct GpuArgs {
    /// The most to keep on the GPU, such as 2GiB. Entries that do not fit are streamed [default: what
    /// the card reports as free, less a reserve]
    #[arg(long, value_name = "BYTES")]
    gpu_memory: Option<ByteSize>,
    /// Use only WebGPU's default limits and no subgroups, if a driver fails `polyad verify` with more
    #[arg(long)]
    gpu_baseline: bool,
}

impl GpuArgs {
    pub fn options(&self) -> GpuOptions {
        GpuOptions {
            memory: self.gpu_memory.map(|size| size.0),
            baseline: self.gpu_baseline,
            ..GpuOptions::default()
        }
    }
}

impl DeviceArgs {
    /// Without a word to the user. With a `local_rank`, for that one of a machine's processes.
    pub fn named(&self, local_rank: Option<usize>) -> polyad::Result<Device> {
        match local_rank {
            Some(rank) => Device::named_for_process(&self.device, self.gpu.options(), rank),
            None => Device::named(&self.device, self.gpu.options()),
        }
    }

    pub fn open(&self, console: &Console) -> Result<Device> {
        Ok(with_notes(self.named(None)?, console))
    }

    pub fn open_for_large_jobs(&self, console: &Console) -> Result<Device> {
        let device = self.open(console)?;
        Ok(if device.is_auto() { with_notes(device.for_large_jobs(), console) } else { device })
    }
}

/// Tells the user what is unusual about a device, and later if `auto` has to do without its GPU.
pub fn with_notes(device: Device, console: &Console) -> Device {
    console.notes(&device.notes());
    // A command may run many fits.
    let (console, once) = (console.clone(), Once::new());
    device.on_fallback(move |note| once.call_once(|| console.notes([note])))
}
