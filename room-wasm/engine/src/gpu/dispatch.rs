//! Dispatches: made once, encoded for every step.

use std::collections::HashMap;

use bytemuck::Pod;
use pooled_protocol::problem::Problem;
use wgpu::{Buffer, BufferBindingType};

use super::batch::Batch;
use super::cost::Cost;
use super::device::Submit;
use super::kernel::Kernel;
use super::{Gpu, Span};

/// A kernel with its buffers.
pub struct Dispatch {
    pipeline: wgpu::ComputePipeline,
    bind_group: wgpu::BindGroup,
    grid: Box<Grid>,
    group_work: Option<Box<Work>>,
    /// For benchmarks, which add up the dispatches of one name.
    name: String,
    cost: Option<Box<dyn Fn(Batch) -> Cost + Send + Sync>>,
}

/// How many workgroups a batch takes. None leaves the dispatch out.
type Grid = dyn Fn(Batch) -> [u32; 2] + Send + Sync;

/// A workgroup's multiply-adds, or as many as would take its time.
type Work = dyn Fn(Batch) -> f64 + Send + Sync;

impl Dispatch {
    /// For a kernel that can take long. It must add `first_group` to its workgroup's x.
    pub fn weighing(self, group_work: impl Fn(Batch) -> f64 + Send + Sync + 'static) -> Self {
        Self { group_work: Some(Box::new(group_work)), ..self }
    }

    /// In place of its file's name.
    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    pub fn costing(self, cost: impl Fn(Batch) -> Cost + Send + Sync + 'static) -> Self {
        Self { cost: Some(Box::new(cost)), ..self }
    }

    /// Along x.
    pub fn groups(&self, batch: Batch) -> u32 {
        (self.grid)(batch)[0]
    }

    pub fn work(&self, batch: Batch) -> f64 {
        let [x, y] = (self.grid)(batch).map(f64::from);
        self.group_work.as_ref().map_or(0.0, |group_work| x * y * group_work(batch))
    }
}

#[derive(Clone, Copy)]
pub enum Binding<'a> {
    Uniform(&'a Buffer),
    Read(&'a Buffer),
    Write(&'a Buffer),
}

/// Makes dispatches. Those of the same kernel and constants, as a model's layers have, share a
/// pipeline.
pub struct Compiler<'a> {
    pub gpu: &'a Gpu,
    batch: &'a Buffer,
    pipelines: HashMap<String, (wgpu::ComputePipeline, wgpu::BindGroupLayout)>,
}

impl<'a> Compiler<'a> {
    /// `batch` is binding 0 of every kernel.
    pub fn new(gpu: &'a Gpu, batch: &'a Buffer) -> Self {
        Self { gpu, batch, pipelines: HashMap::new() }
    }

    /// `bindings` are numbered from 1.
    pub fn dispatch(
        &mut self,
        kernel: &Kernel,
        bindings: &[Binding],
        grid: impl Fn(Batch) -> [u32; 2] + Send + Sync + 'static,
    ) -> Dispatch {
        let bindings = [&[Binding::Uniform(self.batch)], bindings].concat();
        let compile = || compile(self.gpu, kernel, &bindings);
        let (pipeline, layout) = self.pipelines.entry(kernel.name()).or_insert_with(compile);
        let entries: Vec<_> = (0..).zip(&bindings).map(|(at, binding)| binding.entry(at)).collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        self.gpu.count(|counters| counters.bind_groups += 1);
        let bind_group = self.gpu.device.create_bind_group(&descriptor);
        let (pipeline, grid) = (pipeline.clone(), Box::new(grid));
        let name = kernel.file.trim_end_matches(".wgsl").into();
        Dispatch { pipeline, bind_group, grid, group_work: None, name, cost: None }
    }
}

fn compile(
    gpu: &Gpu,
    kernel: &Kernel,
    bindings: &[Binding],
) -> (wgpu::ComputePipeline, wgpu::BindGroupLayout) {
    let (device, label) = (&gpu.device, Some(kernel.file));
    gpu.count(|counters| counters.pipelines += 1);
    let entries: Vec<_> = (0..).zip(bindings).map(|(at, binding)| binding.layout(at)).collect();
    let group = device
        .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&group)],
        immediate_size: 0,
    });
    let source = wgpu::ShaderSource::Wgsl(kernel.source().into());
    // A counter in every loop would keep compilers from unrolling any. Bounds are still checked.
    let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..Default::default() };
    // SAFETY: every loop in our kernels ends, whatever its buffers hold.
    let module = unsafe {
        device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, checks)
    };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&layout),
        module: &module,
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: false,
        },
        cache: None,
    });
    (pipeline, group)
}

impl<'a> Binding<'a> {
    fn entry(self, binding: u32) -> wgpu::BindGroupEntry<'a> {
        let (Self::Uniform(buffer) | Self::Read(buffer) | Self::Write(buffer)) = self;
        wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() }
    }

    fn layout(self, binding: u32) -> wgpu::BindGroupLayoutEntry {
        let ty = match self {
            Self::Uniform(_) => BufferBindingType::Uniform,
            Self::Read(_) => BufferBindingType::Storage { read_only: true },
            Self::Write(_) => BufferBindingType::Storage { read_only: false },
        };
        wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        }
    }
}

/// Work that goes to the device in one submit.
pub struct Commands<'a> {
    pub gpu: &'a Gpu,
    encoder: wgpu::CommandEncoder,
}

impl<'a> Commands<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, encoder: gpu.device.create_command_encoder(&Default::default()) }
    }

    /// Encodes one pass, unless a benchmark times each dispatch.
    pub fn run<'d>(
        mut self,
        dispatches: impl IntoIterator<Item = &'d Dispatch>,
        batch: Batch,
    ) -> Self {
        let (mut log, mut pass) = (self.gpu.recorder.lock(), None);
        for dispatch in dispatches {
            let [all, y] = (dispatch.grid)(batch);
            let x = all.min(batch.most_groups);
            if x == 0 || y == 0 {
                continue;
            }
            let alone = log.as_mut().and_then(|log| {
                let cost = dispatch.cost.as_ref().map(|cost| cost(batch));
                let kernel = log.count(&dispatch.name, cost, f64::from(x) / f64::from(all));
                (log.span == Span::Dispatch).then_some(kernel)
            });
            pass.take_if(|_| alone.is_some());
            let pass = pass.get_or_insert_with(|| {
                let timestamp_writes = log.as_mut().and_then(|log| log.time(alone));
                let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
                self.encoder.begin_compute_pass(&descriptor).forget_lifetime()
            });
            self.gpu.count(|counters| counters.dispatches += 1);
            pass.set_pipeline(&dispatch.pipeline);
            pass.set_bind_group(0, &dispatch.bind_group, &[]);
            pass.dispatch_workgroups(x, y, 1);
        }
        self
    }

    /// Writes the first `count` timestamps of the set.
    pub fn resolve(&mut self, set: &wgpu::QuerySet, count: u32, to: &Buffer) {
        self.encoder.resolve_query_set(set, 0..count, to, 0);
    }

    /// Each end is a buffer and an offset into it.
    pub fn copy(&mut self, from: (&Buffer, u64), to: (&Buffer, u64), bytes: u64) {
        self.encoder.copy_buffer_to_buffer(from.0, from.1, to.0, to.1, bytes);
    }

    pub fn submit(self) -> Submit {
        self.gpu.submit(self.encoder)
    }

    /// Submits, waits, and returns the first `count` values of `source`.
    pub async fn read<T: Pod>(
        self,
        source: &Buffer,
        count: usize,
        readback: &Buffer,
    ) -> Result<Vec<T>, Problem> {
        self.read_while(source, count, readback, || ()).await
    }

    /// Runs `meanwhile` between the submit and the wait.
    pub async fn read_while<T: Pod>(
        mut self,
        source: &Buffer,
        count: usize,
        readback: &Buffer,
        meanwhile: impl FnOnce(),
    ) -> Result<Vec<T>, Problem> {
        let gpu = self.gpu;
        self.copy((source, 0), (readback, 0), (count * size_of::<T>()) as u64);
        gpu.read(readback, count, self.submit(), meanwhile).await
    }

    /// Submits and waits. Unlike `on_submitted_work_done`, a read fails when the device is lost.
    pub async fn finish(mut self, readback: &Buffer) -> Result<(), Problem> {
        let gpu = self.gpu;
        self.encoder.clear_buffer(readback, 0, Some(4));
        gpu.read::<u32>(readback, 1, self.submit(), || ()).await.map(drop)
    }
}
