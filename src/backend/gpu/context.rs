//! An open adapter: its limits, its compiled kernels and its failures.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use pollster::block_on;

use super::adapter::{ADAPTERS, claimed_subgroup_size, describe};
use super::budget::ALLOCATOR_BLOCK_BYTES;
use super::kernels::Params;
use super::probe::subgroups_work;
use crate::backend::DeviceInfo;
use crate::{Error, Hint, Result};

/// A compiled kernel, and the layout of its storage bindings.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

#[derive(Debug)]
pub struct Context {
    pub info: DeviceInfo,
    pub(super) adapter: &'static wgpu::Adapter,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) params_layout: wgpu::BindGroupLayout,
    /// Set by the probe, as the device opens.
    subgroup_size: OnceLock<usize>,
    /// The sources of the kernels that have run.
    #[cfg(test)]
    pub(super) dispatched: Mutex<std::collections::HashSet<String>>,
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
        let context = Self::open(adapter, baseline)?;
        open.insert((adapter, baseline), context.clone());
        Ok(context)
    }

    pub(super) fn open(adapter: usize, baseline: bool) -> Result<Arc<Self>> {
        let adapter = ADAPTERS.get(adapter).ok_or_else(|| Error::device("there is no such adapter"))?;
        if !baseline && let Some(size) = claimed_subgroup_size(adapter) {
            let context = Arc::new(Self::request(adapter, wgpu::Features::SUBGROUP, adapter.limits())?);
            if subgroups_work(&context, size) {
                context.subgroup_size.get_or_init(|| size);
                return Ok(context);
            }
        }
        // A failed probe may have lost its device, so the workgroup path gets a new one.
        let limits = if baseline {
            wgpu::Limits::defaults().or_worse_values_from(&adapter.limits())
        } else {
            adapter.limits()
        };
        Self::request(adapter, wgpu::Features::empty(), limits).map(Arc::new)
    }

    fn request(
        adapter: &'static wgpu::Adapter,
        required_features: wgpu::Features,
        required_limits: wgpu::Limits,
    ) -> Result<Self> {
        let info = describe(adapter);
        let descriptor = wgpu::DeviceDescriptor {
            required_features,
            required_limits,
            // A larger buffer then takes exactly its own size, so the budget counts what is really used.
            memory_hints: wgpu::MemoryHints::Manual {
                suballocated_device_memory_block_size: ALLOCATOR_BLOCK_BYTES..ALLOCATOR_BLOCK_BYTES,
            },
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&descriptor)).map_err(|error| {
            Error::device(format!("cannot open {}: {error}", info.name)).with_hint(use_the_cpu())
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
        Ok(Self {
            info,
            adapter,
            params_layout: layout_of(&device, [(0, params)]),
            device,
            queue,
            subgroup_size: OnceLock::new(),
            #[cfg(test)]
            dispatched: Mutex::default(),
            pipelines: Mutex::default(),
            failure,
        })
    }

    /// The threads that a team can count on in a subgroup, if the device has any that work.
    pub fn subgroup_size(&self) -> Option<usize> {
        self.subgroup_size.get().copied()
    }

    /// Whether the device has subgroups that failed the probe.
    pub fn claims_subgroups_in_vain(&self) -> bool {
        self.subgroup_size().is_none() && claimed_subgroup_size(self.adapter).is_some()
    }

    /// Tells this card from the others of its machine, in any process that sees it.
    pub fn identity(&self) -> String {
        let info = self.adapter.get_info();
        // Not every driver gives a bus address. Then like cards differ in their places in the list.
        match info.device_pci_bus_id.as_str() {
            "" => self.position().to_string(),
            address => address.to_owned(),
        }
    }

    /// The position of the adapter in the list.
    pub fn position(&self) -> usize {
        ADAPTERS.iter().position(|adapter| adapter == self.adapter).unwrap_or(0)
    }

    /// The most bytes that one binding can hold. Shaders index it with `u32`s.
    pub(super) fn binding_limit(&self) -> u64 {
        let limits = self.device.limits();
        limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31)
    }

    /// The most storage buffers that a kernel can bind.
    pub(super) fn most_bindings(&self) -> usize {
        self.device.limits().max_storage_buffers_per_shader_stage as usize
    }

    /// Fails if the device ever has.
    pub(super) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(self.failed(cause)))
    }

    pub(super) fn failed(&self, cause: impl std::fmt::Display) -> Error {
        let cause = self.failure.get().cloned().unwrap_or_else(|| cause.to_string());
        Error::device(format!("{} failed: {cause}", self.info.name)).with_hint(use_the_cpu())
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

    /// Compiles kernels side by side, and does `meanwhile` on this thread. A kernel's failure shows
    /// when it is used.
    pub(super) fn compiling<T>(&self, sources: Vec<String>, meanwhile: impl FnOnce() -> T) -> T {
        // Not on rayon's threads, which are busy with the input and may be few.
        std::thread::scope(|scope| {
            for source in sources.into_iter().filter(|source| self.slot(source).get().is_none()) {
                // Without a thread, the kernel is compiled when it is first used.
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || self.pipeline(&source));
            }
            meanwhile()
        })
    }

    /// Compiles a kernel, or finds it compiled.
    pub(super) fn pipeline(&self, source: &str) -> Result<Pipeline> {
        self.guarded(|| self.slot(source).get_or_init(|| self.compile(source)).clone())
    }

    /// Compiling under the lock itself would hold up other threads' kernels.
    fn slot(&self, source: &str) -> Arc<OnceLock<Pipeline>> {
        let mut pipelines = self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        pipelines.entry(source.to_owned()).or_default().clone()
    }

    /// The sources of the kernels that have been compiled.
    #[cfg(test)]
    pub(super) fn compiled(&self) -> std::collections::HashSet<String> {
        let pipelines = self.pipelines.lock().unwrap();
        pipelines.keys().filter(|source| pipelines[*source].get().is_some()).cloned().collect()
    }

    fn compile(&self, source: &str) -> Pipeline {
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let checks =
            wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: every loop of these shaders ends: each counts up to a constant, to a count from
        // the host, or along a row. Bounds checks stay on. Loop bounding keeps a lane's arrays out
        // of registers, which made the sparse pass up to 7 times slower on an H100.
        let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        let layout = layout_of(&self.device, source.lines().filter_map(storage_binding));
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

fn use_the_cpu() -> Hint {
    Hint::use_the_cpu().when("to go on without it")
}

/// The storage binding that a line of WGSL declares. wgpu can derive a layout too, but leaves out
/// the bindings that a kernel's constants keep it from using.
fn storage_binding(line: &str) -> Option<(u32, wgpu::BindingType)> {
    let (number, declaration) = line.strip_prefix("@group(1) @binding(")?.split_once(')')?;
    let storage = wgpu::BindingType::Buffer {
        ty: wgpu::BufferBindingType::Storage { read_only: !declaration.contains("read_write") },
        has_dynamic_offset: false,
        min_binding_size: None,
    };
    Some((number.parse().ok()?, storage))
}

fn layout_of(
    device: &wgpu::Device,
    bindings: impl IntoIterator<Item = (u32, wgpu::BindingType)>,
) -> wgpu::BindGroupLayout {
    let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty,
        count: None,
    };
    let entries: Vec<_> = bindings.into_iter().map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}
