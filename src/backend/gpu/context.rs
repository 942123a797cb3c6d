//! An open adapter: its limits, its compiled kernels and its failures.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use pollster::block_on;

use super::kernels::Params;
use crate::backend::{DeviceInfo, DeviceKind};
use crate::limits::machine_memory;
use crate::{Error, Result};

/// How a GPU is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuOptions {
    /// The most bytes to keep on the device. Entries that do not fit are streamed.
    pub memory: Option<u64>,
    /// The most bytes in one storage binding, if less than the adapter allows.
    pub binding: Option<u64>,
    /// Use only WebGPU's default limits, and no subgroups, as on the plainest adapter.
    pub baseline: bool,
}

static ADAPTERS: LazyLock<Vec<wgpu::Adapter>> = LazyLock::new(|| {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    // A driver that overcommits would page, which is far slower than streaming.
    descriptor.memory_budget_thresholds.for_resource_creation = Some(95);
    let descriptor = descriptor.with_env();
    let backends = descriptor.backends;
    let mut adapters = block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        wgpu::DeviceType::DiscreteGpu => 0,
        wgpu::DeviceType::IntegratedGpu => 1,
        wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
        wgpu::DeviceType::Cpu => 3,
    });
    adapters
});

/// The adapters of this machine, the most promising first.
pub fn adapters() -> Vec<DeviceInfo> {
    ADAPTERS.iter().map(describe).collect()
}

fn describe(adapter: &wgpu::Adapter) -> DeviceInfo {
    let info = adapter.get_info();
    let is_software = info.device_type == wgpu::DeviceType::Cpu;
    let subgroups =
        subgroup_size(adapter).map_or("no subgroups".into(), |size| format!("subgroups of {size}"));
    let binding = bytesize::ByteSize(adapter.limits().max_storage_buffer_binding_size);
    let built_in = if info.device_type == wgpu::DeviceType::IntegratedGpu { " (integrated)" } else { "" };
    let driver = [info.driver, info.driver_info].join(" ");
    DeviceInfo {
        name: info.name,
        kind: if is_software { DeviceKind::SoftwareGpu } else { DeviceKind::Gpu },
        details: format!(
            "{:?}{built_in}, {}, {subgroups}, bindings of {binding}",
            info.backend,
            driver.trim()
        ),
    }
}

/// The fewest threads that a subgroup can have.
fn subgroup_size(adapter: &wgpu::Adapter) -> Option<u32> {
    let info = adapter.get_info();
    // Metal reports the range of all cards that it ever ran on.
    let is_apple_silicon = info.backend == wgpu::Backend::Metal && info.name.starts_with("Apple");
    let size = if is_apple_silicon { 32 } else { info.subgroup_min_size };
    adapter.features().contains(wgpu::Features::SUBGROUP).then_some(size)
}

/// A compiled kernel, and the layout of its storage bindings.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

#[derive(Debug)]
pub struct Context {
    pub info: DeviceInfo,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) params_layout: wgpu::BindGroupLayout,
    pub(super) subgroup_size: Option<u32>,
    /// About how many bytes a submission may read, to end well before a desktop's watchdog.
    pub(super) work_limit: u64,
    /// The budget where none is given.
    pub memory: u64,
    pipelines: Mutex<HashMap<String, Arc<OnceLock<Pipeline>>>>,
    failure: Arc<OnceLock<String>>,
}

impl Context {
    /// Opens an adapter, or shares the device that this process has open on it.
    pub fn shared(adapter: usize, baseline: bool) -> Result<Arc<Self>> {
        type Open = HashMap<(usize, bool), Arc<Context>>;
        static OPEN: LazyLock<Mutex<Open>> = LazyLock::new(Mutex::default);
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(context) = open.get(&(adapter, baseline)).filter(|context| context.check().is_ok()) {
            return Ok(context.clone());
        }
        let context = Arc::new(Self::open(adapter, baseline)?);
        open.insert((adapter, baseline), context.clone());
        Ok(context)
    }

    pub(super) fn open(adapter: usize, baseline: bool) -> Result<Self> {
        let adapter = ADAPTERS.get(adapter).ok_or_else(|| Error::device("there is no such adapter"))?;
        let (info, subgroup_size) = (describe(adapter), subgroup_size(adapter).filter(|_| !baseline));
        let descriptor = wgpu::DeviceDescriptor {
            required_features: subgroup_size.map_or(wgpu::Features::empty(), |_| wgpu::Features::SUBGROUP),
            required_limits: if baseline {
                wgpu::Limits::defaults().or_worse_values_from(&adapter.limits())
            } else {
                adapter.limits()
            },
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&descriptor)).map_err(|error| {
            Error::device(format!("cannot open {}: {error}", info.name)).with_help(USE_THE_CPU)
        })?;

        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| drop(on_error.set(error.to_string()))));
        device.set_device_lost_callback(move |_, message| {
            drop(on_loss.set(format!("the device was lost. {message}")))
        });

        let params = wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Uniform,
            has_dynamic_offset: true,
            min_binding_size: wgpu::BufferSize::new(size_of::<Params>() as u64),
        };
        let is_discrete = adapter.get_info().device_type == wgpu::DeviceType::DiscreteGpu;
        let is_integrated = adapter.get_info().device_type == wgpu::DeviceType::IntegratedGpu;
        Ok(Self {
            info,
            params_layout: layout_of(&device, [params]),
            device,
            queue,
            subgroup_size,
            work_limit: if is_discrete { 1 << 35 } else { 1 << 32 },
            // These share the host's memory, and page where other drivers refuse a buffer.
            memory: if is_integrated || adapter.get_info().backend == wgpu::Backend::Metal {
                machine_memory() / 2
            } else {
                u64::MAX
            },
            pipelines: Mutex::default(),
            failure,
        })
    }

    /// The most bytes that one binding can hold. Shaders index it with `u32`s.
    pub(super) fn binding_limit(&self) -> u64 {
        let limits = self.device.limits();
        limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31)
    }

    /// Fails if the device ever has.
    pub(super) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(self.failed(cause)))
    }

    pub(super) fn failed(&self, cause: impl std::fmt::Display) -> Error {
        let cause = self.failure.get().cloned().unwrap_or_else(|| cause.to_string());
        Error::device(format!("{} failed: {cause}", self.info.name)).with_help(USE_THE_CPU)
    }

    /// Runs a call that wgpu ends with a panic when the device is gone.
    pub(super) fn guarded<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        self.check()?;
        let result = catch_unwind(AssertUnwindSafe(call)).map_err(|_| self.failed("the driver gave up"))?;
        self.check().map(|()| result)
    }

    /// Waits for a submission, or for all.
    pub(super) fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let status =
            self.guarded(|| self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None }))?;
        status.map(drop).map_err(|error| self.failed(error))
    }

    /// `None` if the device is out of memory.
    pub(super) fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> Option<wgpu::Buffer> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let buffer = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        });
        block_on(scope.pop()).is_none().then_some(buffer)
    }

    /// Compiles a kernel, or finds it compiled. `writes` says which of its bindings it writes.
    pub(super) fn pipeline(&self, source: String, writes: &[bool]) -> Result<Pipeline> {
        let most = self.device.limits().max_storage_buffers_per_shader_stage;
        if writes.len() > most as usize {
            let cause = format!(
                "factors this large need {} storage buffers at once, but {} has {most}",
                writes.len(),
                self.info.name
            );
            return Err(Error::too_large(cause).with_help("lower --rank, or pass --device cpu"));
        }
        // Compiling under the lock would hold up other threads' kernels.
        let slot = self
            .pipelines
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(source.clone())
            .or_default()
            .clone();
        let pipeline = slot.get_or_init(|| self.compile(&source, writes)).clone();
        self.check().map(|()| pipeline)
    }

    fn compile(&self, source: &str, writes: &[bool]) -> Pipeline {
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let checks =
            wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: every loop of these shaders ends: each counts up to a constant, to a count from
        // the host, or along a row. Bounds checks stay on. Loop bounding keeps a lane's arrays out
        // of registers, which made the sparse pass up to 7 times slower on an H100.
        let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        let storage = |&writes: &bool| wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only: !writes },
            has_dynamic_offset: false,
            min_binding_size: None,
        };
        let layout = layout_of(&self.device, writes.iter().map(storage));
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label: None,
                bind_group_layouts: &[Some(&self.params_layout), Some(&layout)],
                immediate_size: 0,
            })),
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Pipeline { pipeline, layout }
    }
}

const USE_THE_CPU: &str = "pass --device cpu to go on without it";

fn layout_of(
    device: &wgpu::Device,
    types: impl IntoIterator<Item = wgpu::BindingType>,
) -> wgpu::BindGroupLayout {
    let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty,
        count: None,
    };
    let entries: Vec<_> = (0..).zip(types).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}
