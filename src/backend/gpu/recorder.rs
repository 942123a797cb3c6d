//! Records dispatches and transfers, and submits them in short batches.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, mpsc};

use wgpu::BufferUsages;

use super::context::{Context, Pipeline};
use super::kernels::{Kernel, Kernels, Params};
use super::memory::Region;
use crate::Result;

/// The alignment of a uniform's offset that every adapter accepts.
const PARAMS_STRIDE: usize = 256;
const MOST_DISPATCHES: usize = 1024;
const MOST_WORKGROUPS_ACROSS: usize = 65_535;
/// The host fills one staging buffer while the device copies from another.
const STAGING_BUFFERS: usize = 3;
/// The most bytes in one transfer.
pub const TRANSFER_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub enum Access<'a> {
    Read(&'a Region),
    Write(&'a Region),
}

/// A host-visible buffer that is mapped once its submission has run.
pub struct Pending {
    buffer: wgpu::Buffer,
    submission: Option<wgpu::SubmissionIndex>,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
    /// How many marks must have run by then.
    marks: u32,
}

pub struct Recorder {
    pub context: Arc<Context>,
    pub kernels: Kernels,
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
    /// The device's count of marks, and the host's.
    finished: Region,
    submitted: u32,
    /// Whether the last dispatch was a mark.
    is_marked: bool,
    staging: VecDeque<Pending>,
}

impl Recorder {
    pub fn new(context: Arc<Context>, kernels: Kernels) -> Result<Self> {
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
            context,
            kernels,
            pipelines: HashMap::new(),
            bind_groups: HashMap::new(),
            pass: None,
            encoder: None,
            params: Vec::new(),
            params_buffer,
            work: 0,
            submitted: 0,
            is_marked: false,
            staging: VecDeque::new(),
        })
    }

    /// Makes room for dispatches that read this many bytes, so that no submission runs long.
    pub fn expect_work(&mut self, bytes: u64) -> Result<()> {
        if self.work + bytes > self.context.work_limit {
            self.submit()?;
        }
        self.work += bytes;
        Ok(())
    }

    pub fn dispatch(
        &mut self,
        kernel: Kernel,
        bindings: &[Access],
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
        bindings: &[Access],
        params: Params,
        workgroups: usize,
    ) -> Result<()> {
        if !self.pipelines.contains_key(&kernel) {
            let writes: Vec<bool> =
                bindings.iter().map(|access| matches!(access, Access::Write(_))).collect();
            self.pipelines.insert(kernel, self.context.pipeline(self.kernels.source(kernel), &writes)?);
        }
        let Pipeline { pipeline, layout } = &self.pipelines[&kernel];
        let regions = bindings.iter().map(|&(Access::Read(region) | Access::Write(region))| region.clone());
        let group = self.bind_groups.entry((kernel, regions.collect())).or_insert_with_key(|(_, regions)| {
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

    fn mark(&mut self) -> Result<()> {
        self.submitted = self.submitted.wrapping_add(1);
        self.record(Kernel::Mark, &[Access::Write(&self.finished.clone())], Params::default(), 1)
    }

    pub fn submit(&mut self) -> Result<()> {
        if self.encoder.is_some() {
            self.mark()?;
            self.send()?;
        }
        Ok(())
    }

    fn send(&mut self) -> Result<wgpu::SubmissionIndex> {
        (self.pass, self.work) = (None, 0);
        let (context, encoder, params) =
            (&self.context, self.encoder.take(), std::mem::take(&mut self.params));
        context
            .guarded(|| {
                context.queue.write_buffer(&self.params_buffer, 0, &params);
                context.queue.submit(encoder.map(wgpu::CommandEncoder::finish))
            })?
            .ok_or_else(|| context.failed("it took no more work"))
    }

    fn map_after(
        &self,
        buffer: wgpu::Buffer,
        mode: wgpu::MapMode,
        submission: Option<wgpu::SubmissionIndex>,
    ) -> Pending {
        let (sender, mapped) = mpsc::channel();
        buffer.map_async(mode, .., move |result| drop(sender.send(result)));
        Pending { buffer, submission, mapped, marks: self.submitted }
    }

    fn wait(&self, pending: &Pending) -> Result<()> {
        let context = &self.context;
        loop {
            context.wait(pending.submission.clone())?;
            // Another thread's poll may be the one that runs the callback.
            match pending.mapped.recv_timeout(std::time::Duration::from_millis(1)) {
                Ok(result) => return result.map_err(|error| context.failed(error)),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(error) => return Err(context.failed(error)),
            }
        }
    }

    /// Writes `parts` one after another, once what is recorded so far has run. The host copies
    /// into a staging buffer while the device is still at work.
    pub fn upload(&mut self, to: &Region, parts: &[&[u8]]) -> Result<()> {
        let total: u64 = parts.iter().map(|part| part.len() as u64).sum();
        let mut parts: VecDeque<&[u8]> = parts.iter().copied().collect();
        for offset in (0..total).step_by(TRANSFER_BYTES as usize) {
            let len = TRANSFER_BYTES.min(total - offset);
            let staging = self.staging_buffer(len)?;
            let mut view = staging.get_mapped_range_mut(..len).map_err(|error| self.context.failed(error))?;
            let mut filled = 0;
            while let Some(part) = parts.pop_front() {
                let (now, later) = part.split_at(part.len().min(len as usize - filled));
                view.slice(filled..filled + now.len()).copy_from_slice(now);
                filled += now.len();
                if !later.is_empty() {
                    parts.push_front(later);
                    break;
                }
            }
            drop(view);
            staging.unmap();
            self.copy(&Region { buffer: staging.clone(), bytes: 0..len }, &to.part(offset..offset + len));
            self.mark()?;
            let submission = self.send()?;
            self.staging.push_back(self.map_after(staging, wgpu::MapMode::Write, Some(submission)));
        }
        Ok(())
    }

    /// A mapped buffer of at least `len` bytes: the oldest of the ring, if it is large enough.
    fn staging_buffer(&mut self, len: u64) -> Result<wgpu::Buffer> {
        if self.staging.len() == STAGING_BUFFERS
            && let Some(oldest) = self.staging.pop_front()
        {
            self.wait(&oldest)?;
            if oldest.buffer.size() >= len {
                return Ok(oldest.buffer);
            }
        }
        let buffer =
            buffer(&self.context, len.next_power_of_two(), BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC)?;
        let pending = self.map_after(
            buffer,
            wgpu::MapMode::Write,
            self.staging.front().and_then(|oldest| oldest.submission.clone()),
        );
        self.wait(&pending).map(|()| pending.buffer)
    }

    /// Submits what is recorded, and starts to read `from` back, into `reused` if it is given.
    pub fn start_download(&mut self, from: &Region, reused: Option<wgpu::Buffer>) -> Result<Pending> {
        const MARK_BYTES: u64 = 16;
        let len = MARK_BYTES + from.len();
        let buffer = match reused.filter(|buffer| buffer.size() == len) {
            Some(buffer) => buffer,
            None => buffer(&self.context, len, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?,
        };
        let to = Region { buffer: buffer.clone(), bytes: 0..len };
        self.mark()?;
        self.copy(from, &to);
        self.copy(&self.finished.clone(), &to.part(from.len()..len));
        let submission = self.send()?;
        Ok(self.map_after(buffer, wgpu::MapMode::Read, Some(submission)))
    }

    /// Waits for a download, and checks that every submission before it really ran. Gives the
    /// buffer back for reuse.
    pub fn finish_download(&self, pending: Pending, read: impl FnOnce(&[f32])) -> Result<wgpu::Buffer> {
        self.wait(&pending)?;
        let view = pending.buffer.get_mapped_range(..).map_err(|error| self.context.failed(error))?;
        let words: &[f32] = bytemuck::try_cast_slice(&view).map_err(|error| self.context.failed(error))?;
        let (data, mark) = words.split_at(words.len() - 4);
        if mark[0].to_bits() != pending.marks {
            return Err(self
                .context
                .failed("it dropped some of its work, perhaps at a watchdog's time limit"));
        }
        read(data);
        drop(view);
        pending.buffer.unmap();
        Ok(pending.buffer)
    }

    /// Waits for everything recorded so far.
    pub fn finish(&mut self) -> Result<()> {
        let pending = self.start_download(&self.finished.clone(), None)?;
        self.finish_download(pending, |_| ()).map(drop)
    }

    /// Counts a submission that the device never sees, as when a watchdog drops one.
    #[cfg(test)]
    pub fn lose_a_submission(&mut self) {
        self.submitted += 1;
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // A pass must end before its encoder goes.
        self.pass = None;
    }
}

fn buffer(context: &Context, size: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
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
