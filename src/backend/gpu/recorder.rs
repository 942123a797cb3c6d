//! Records dispatches and copies, and submits them in short batches.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use wgpu::BufferUsages;

use super::context::{Context, Pipeline};
use super::kernels::{Kernel, Kernels, Params, general_source};
use super::memory::{Memory, Region};
use super::pace::{LEAST_WORK, Pace};
use super::transfer::Transfers;
use crate::Result;

/// The alignment of a uniform's offset that every adapter accepts.
const PARAMS_STRIDE: usize = 256;
const MOST_DISPATCHES: usize = 1024;
const MOST_WORKGROUPS_ACROSS: usize = 65_535;

pub struct Recorder {
    pub context: Arc<Context>,
    /// `None` for work that needs only the general kernels.
    kernels: Option<Kernels>,
    pipelines: HashMap<Kernel, Pipeline>,
    bind_groups: HashMap<(Kernel, Vec<Region>), wgpu::BindGroup>,
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    /// Those of the dispatches recorded so far.
    params: Vec<u8>,
    params_buffer: wgpu::Buffer,
    params_group: wgpu::BindGroup,
    /// The bytes that the recorded dispatches will read.
    work: u64,
    pub(super) pace: Pace,
    /// The device's count of marks, and the host's.
    pub(super) finished: Region,
    pub(super) marks: u32,
    /// Whether the last dispatch was a mark.
    is_marked: bool,
    pub(super) transfers: Transfers,
}

impl Recorder {
    pub fn new(context: Arc<Context>, kernels: Option<Kernels>, memory: &Memory) -> Result<Self> {
        // Marks may follow the last dispatch that is counted.
        let params_bytes = ((MOST_DISPATCHES + 4) * PARAMS_STRIDE) as u64;
        let params_buffer = buffer(&context, params_bytes, BufferUsages::UNIFORM | BufferUsages::COPY_DST)?;
        let binding = wgpu::BufferBinding {
            buffer: &params_buffer,
            offset: 0,
            size: wgpu::BufferSize::new(size_of::<Params>() as u64),
        };
        Ok(Self {
            params_group: bind_group(&context, &context.params_layout, [binding]),
            finished: Region {
                buffer: buffer(&context, 4, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?,
                bytes: 0..4,
            },
            pace: Pace::starting_at(LEAST_WORK),
            context,
            kernels,
            pipelines: HashMap::new(),
            bind_groups: HashMap::new(),
            pass: None,
            encoder: None,
            params: Vec::new(),
            params_buffer,
            work: 0,
            marks: 0,
            is_marked: false,
            transfers: Transfers::new(memory.transfer_bytes()),
        })
    }

    /// The most bytes that the next dispatch may read. It depends on timing, so where a dispatch
    /// ends must change no bit of a result.
    pub fn work_limit(&self) -> u64 {
        self.pace.limit
    }

    /// Makes room for dispatches that read this many bytes, so that no submission runs long.
    pub fn expect_work(&mut self, bytes: u64) -> Result<()> {
        let (recorded, began) = (self.work, Instant::now());
        if recorded > 0 && recorded + bytes > self.pace.limit {
            self.submit()?;
            if self.pace.wants_to_time(recorded) {
                self.context.wait(None)?;
                self.pace.observe(recorded, began.elapsed());
            }
        }
        self.work += bytes;
        Ok(())
    }

    pub fn dispatch(
        &mut self,
        kernel: Kernel,
        bindings: &[&Region],
        params: Params,
        workgroups: usize,
    ) -> Result<()> {
        if self.params.len() >= MOST_DISPATCHES * PARAMS_STRIDE {
            self.submit()?;
        }
        self.record(kernel, bindings, params, workgroups)
    }

    fn record(
        &mut self,
        kernel: Kernel,
        bindings: &[&Region],
        params: Params,
        workgroups: usize,
    ) -> Result<()> {
        if !self.pipelines.contains_key(&kernel) {
            let source = match &self.kernels {
                Some(kernels) => kernels.source(kernel),
                None => {
                    general_source(kernel).ok_or_else(|| self.context.failed("a kernel needs a model"))?
                }
            };
            self.pipelines.insert(kernel, self.context.pipeline(&source)?);
            #[cfg(test)]
            self.context.dispatched.lock().unwrap().insert(source);
        }
        let Pipeline { pipeline, layout } = &self.pipelines[&kernel];
        let regions = bindings.iter().map(|&region| region.clone()).collect();
        let group = self.bind_groups.entry((kernel, regions)).or_insert_with_key(|(_, regions)| {
            let bindings = regions.iter().map(|region| wgpu::BufferBinding {
                buffer: &region.buffer,
                offset: region.bytes.start,
                size: wgpu::BufferSize::new(region.len()),
            });
            bind_group(&self.context, layout, bindings)
        });
        self.is_marked = kernel == Kernel::Mark;
        let offset = self.params.len();
        self.params.extend(bytemuck::bytes_of(&params));
        self.params.resize(offset + PARAMS_STRIDE, 0);

        let encoder = self
            .encoder
            .get_or_insert_with(|| self.context.device.create_command_encoder(&Default::default()));
        let pass = self
            .pass
            .get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime());
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &self.params_group, &[offset as u32]);
        pass.set_bind_group(1, &*group, &[]);
        let down = workgroups.div_ceil(MOST_WORKGROUPS_ACROSS).max(1);
        pass.dispatch_workgroups(workgroups.div_ceil(down) as u32, down as u32, 1);
        Ok(())
    }

    /// The encoder, outside any compute pass.
    fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        // Each pass is a command buffer of its own, which Metal may abort alone. Should the mark
        // fail to compile, the next submission reports it.
        if self.pass.is_some() && !self.is_marked {
            let _ = self.mark();
        }
        self.pass = None;
        self.encoder.get_or_insert_with(|| self.context.device.create_command_encoder(&Default::default()))
    }

    pub fn clear(&mut self, region: &Region) {
        self.encoder().clear_buffer(&region.buffer, region.bytes.start, Some(region.len()));
    }

    pub fn copy(&mut self, from: &Region, to: &Region) {
        self.encoder().copy_buffer_to_buffer(
            &from.buffer,
            from.bytes.start,
            &to.buffer,
            to.bytes.start,
            from.len(),
        );
    }

    pub(super) fn mark(&mut self) -> Result<()> {
        self.marks = self.marks.wrapping_add(1);
        self.record(Kernel::Mark, &[&self.finished.clone()], Params::default(), 1)
    }

    pub fn submit(&mut self) -> Result<()> {
        if self.encoder.is_some() {
            self.mark()?;
            self.send()?;
        }
        Ok(())
    }

    /// Submits what is recorded, which must hold a mark.
    pub(super) fn send(&mut self) -> Result<wgpu::SubmissionIndex> {
        (self.pass, self.work) = (None, 0);
        let (context, encoder, params) =
            (&self.context, self.encoder.take(), std::mem::take(&mut self.params));
        let submission = context
            .guarded(|| {
                context.queue.write_buffer(&self.params_buffer, 0, &params);
                context.queue.submit(encoder.map(wgpu::CommandEncoder::finish))
            })?
            .ok_or_else(|| context.failed("it took no more work"))?;
        self.transfers.were_sent(&submission);
        Ok(submission)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // A pass must end before its encoder goes.
        self.pass = None;
    }
}

pub(super) fn buffer(context: &Context, size: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
    context.buffer(size, usage).ok_or_else(|| context.failed("it is out of memory"))
}

fn bind_group<'a>(
    context: &Context,
    layout: &wgpu::BindGroupLayout,
    bindings: impl IntoIterator<Item = wgpu::BufferBinding<'a>>,
) -> wgpu::BindGroup {
    let entry =
        |(binding, buffer)| wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(buffer) };
    let entries: Vec<_> = (0..).zip(bindings).map(entry).collect();
    context.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
}
