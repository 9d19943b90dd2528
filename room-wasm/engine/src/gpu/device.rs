//! The device: opening it, submitting to it, reading from it, and what goes wrong on it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytemuck::Pod;
use futures::channel::oneshot;
use pooled_protocol::problem::{Code, Problem};

use super::Variant;
use super::pace::Pace;
use super::profile::Recorder;

/// Names a submit to wait for. `None` stands for the latest.
pub type Submit = Option<wgpu::SubmissionIndex>;

/// An open device. Clones share it.
#[derive(Debug, Clone)]
pub struct Gpu {
    pub(super) device: wgpu::Device,
    queue: wgpu::Queue,
    is_software: bool,
    /// Whether its WGSL has `dot4I8Packed`, as an instruction or emulated.
    has_packed_dots: bool,
    pub(super) forced_variant: Option<Variant>,
    pub(super) pace: Pace,
    /// In a dry run, the largest binding of the adapter that is imitated.
    pub(super) dry_run: Option<u64>,
    counters: Arc<Mutex<Counters>>,
    pub(super) recorder: Recorder,
    /// The first error that no scope caught. Nothing after it can be trusted.
    fault: Arc<OnceLock<Problem>>,
}

/// Totals since the device was opened.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters {
    pub dispatches: u64,
    pub submits: u64,
    pub buffers: u64,
    pub buffer_bytes: u64,
    pub bind_groups: u64,
    pub pipelines: u64,
    pub readback_bytes: u64,
}

impl Counters {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            dispatches: self.dispatches - earlier.dispatches,
            submits: self.submits - earlier.submits,
            buffers: self.buffers - earlier.buffers,
            buffer_bytes: self.buffer_bytes - earlier.buffer_bytes,
            bind_groups: self.bind_groups - earlier.bind_groups,
            pipelines: self.pipelines - earlier.pipelines,
            readback_bytes: self.readback_bytes - earlier.readback_bytes,
        }
    }
}

impl Gpu {
    /// Opens the fastest adapter with all that its limits allow.
    pub async fn open() -> Result<Self, Problem> {
        Self::open_with(wgpu::Adapter::limits).await
    }

    /// Opens it as if it had only these limits.
    pub async fn open_within(limits: wgpu::Limits) -> Result<Self, Problem> {
        Self::open_with(|_| limits).await
    }

    async fn open_with(
        limits: impl FnOnce(&wgpu::Adapter) -> wgpu::Limits,
    ) -> Result<Self, Problem> {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        // A driver would rather page than refuse, and a full device is lost at its next allocation.
        descriptor.memory_budget_thresholds.for_resource_creation = Some(95);
        let instance = wgpu::Instance::new(descriptor);
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let adapter =
            instance.request_adapter(&options).await.map_err(|_| no_gpu("there is no adapter"))?;
        // In the default blocks of 256 MiB, each stack of experts would waste 112.
        let block = 16 << 20;
        let wanted = wgpu::DeviceDescriptor {
            // None is required, and only benchmarks use the first two.
            required_features: adapter.features()
                & (wgpu::Features::TIMESTAMP_QUERY
                    | wgpu::Features::SHADER_F16
                    | wgpu::Features::SUBGROUP),
            required_limits: limits(&adapter),
            memory_hints: wgpu::MemoryHints::Manual {
                suballocated_device_memory_block_size: block..block,
            },
            ..Default::default()
        };
        let (device, queue) = adapter.request_device(&wanted).await.map_err(no_gpu)?;

        let fault = Arc::<OnceLock<Problem>>::default();
        let (on_error, on_loss) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(problem_of(error))));
        device.set_device_lost_callback(move |_, cause| _ = on_loss.set(lost(cause)));
        let is_software = adapter.get_info().device_type == wgpu::DeviceType::Cpu;
        let (counters, pace) = (Arc::default(), Pace::default());
        Ok(Self {
            device,
            queue,
            is_software,
            has_packed_dots: instance
                .wgsl_language_features()
                .contains(wgpu::WgslLanguageFeatures::Packed4x8IntegerDotProduct),
            forced_variant: None,
            pace,
            dry_run: None,
            counters,
            recorder: Recorder::default(),
            fault,
        })
    }

    /// The same device, used as a real GPU is: with its variants, its timing and its large steps.
    pub fn as_if_hardware(&self) -> Self {
        Self { is_software: false, ..self.clone() }
    }

    /// The same device, where executors use this variant for everything and measure no other.
    pub fn with_variant(&self, variant: Variant) -> Self {
        Self { forced_variant: Some(variant), ..self.as_if_hardware() }
    }

    /// The same device, where the timing never picks integers, so that results are as exact on a
    /// real GPU as on a software adapter.
    pub fn in_floats(&self) -> Self {
        Self { has_packed_dots: false, ..self.clone() }
    }

    /// The same device, where a prefill submit has this many multiply-adds whatever its speed.
    pub fn with_submit_work(&self, work: f64) -> Self {
        Self { pace: Pace::Fixed(work), ..self.clone() }
    }

    /// Counts what a model would cost a real GPU with bindings of this size. Steps are planned,
    /// encoded and validated but never run, and large buffers are counted but not allocated.
    pub fn dry_run(&self, largest_binding: u64) -> Self {
        Self { dry_run: Some(largest_binding), pace: self.pace.fixed(), ..self.as_if_hardware() }
    }

    #[cfg(not(target_arch = "wasm32"))]
    pub fn name(&self) -> String {
        self.device.adapter_info().name
    }

    /// Browsers leave most of these empty, and `wgpu` passes on only the description.
    #[cfg(target_arch = "wasm32")]
    pub fn name(&self) -> String {
        let info = self.device.as_webgpu().map(|device| device.adapter_info());
        let parts =
            info.iter().flat_map(|info| [info.vendor(), info.architecture(), info.description()]);
        let known: Vec<String> = parts.filter(|part| !part.is_empty()).collect();
        if known.is_empty() { "WebGPU".into() } else { known.join(" ") }
    }

    /// Whether the adapter is a program on the CPU, such as lavapipe or SwiftShader.
    pub fn is_software(&self) -> bool {
        self.is_software
    }

    pub(super) fn supports(&self, variant: Variant) -> bool {
        match variant {
            Variant::Integers => self.has_packed_dots,
            Variant::Broadcast { .. } => self.device.features().contains(wgpu::Features::SUBGROUP),
            Variant::Matvec { .. } | Variant::Matmul { .. } => true,
        }
    }

    /// The rows of a prefill step. A step cannot be cancelled, so it should be over in seconds.
    pub fn max_rows(&self) -> usize {
        if self.is_software() { 16 } else { 256 }
    }

    pub fn counters(&self) -> Counters {
        self.count(|counters| *counters)
    }

    /// Frees the device now. Whatever still uses it gets [`Code::GpuLost`].
    pub fn close(&self) {
        self.device.destroy();
        _ = self.fault.set(lost("it was closed"));
    }

    /// The seconds from one value of a timestamp to the next.
    pub(super) fn tick(&self) -> f64 {
        f64::from(self.queue.get_timestamp_period()) / 1e9
    }

    pub(super) fn count<T>(&self, change: impl FnOnce(&mut Counters) -> T) -> T {
        change(&mut self.counters.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Runs `work`, which creates things on the device. Those report failure only to error scopes.
    pub(super) async fn scoped<T>(
        &self,
        work: impl FnOnce() -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|f| self.device.push_error_scope(f));
        let result = work();
        // Running out of memory comes first, as it causes validation errors.
        let errors: Vec<_> = scopes.into_iter().rev().map(|scope| scope.pop()).collect();
        let error = futures::future::join_all(errors).await.into_iter().flatten().next();
        self.check()?;
        error.map_or(result, |error| Err(problem_of(error)))
    }

    /// Takes effect with the next submit.
    pub(super) fn write<T: Pod>(&self, buffer: &wgpu::Buffer, offset: usize, values: &[T]) {
        if !values.is_empty() {
            self.queue.write_buffer(buffer, offset as u64, bytemuck::cast_slice(values));
        }
    }

    pub(super) fn submit(&self, encoder: wgpu::CommandEncoder) -> Submit {
        self.count(|counters| counters.submits += 1);
        let commands = encoder.finish();
        self.queue.submit(self.dry_run.is_none().then_some(commands))
    }

    /// Waits for the submit that fills a read-back buffer, and returns its first `count` values. It
    /// does not wait for what `meanwhile` submits.
    pub(super) async fn read<T: Pod>(
        &self,
        readback: &wgpu::Buffer,
        count: usize,
        submit: Submit,
        meanwhile: impl FnOnce(),
    ) -> Result<Vec<T>, Problem> {
        self.check()?;
        let bytes = (count * size_of::<T>()) as u64;
        self.count(|counters| counters.readback_bytes += bytes);
        let (sender, mapped) = oneshot::channel();
        readback.map_async(wgpu::MapMode::Read, ..bytes, |result| _ = sender.send(result));
        let _unmap = Unmap(readback);
        // Only now, since a browser may put a mapping behind all that was submitted before it.
        meanwhile();
        self.poll(submit)?;
        let mapped = mapped.await;
        self.check()?;
        mapped.map_err(lost)?.map_err(lost)?;
        let view = readback.get_mapped_range(..bytes).map_err(lost)?;
        Ok(bytemuck::pod_collect_to_vec(&view))
    }

    /// Blocks natively; a browser polls by itself. `wgpu` panics if the device is lost meanwhile.
    fn poll(&self, submit: Submit) -> Result<(), Problem> {
        if cfg!(target_arch = "wasm32") {
            return Ok(());
        }
        let wait = wgpu::PollType::Wait { submission_index: submit, timeout: None };
        let wait = AssertUnwindSafe(|| self.device.poll(wait));
        catch_unwind(wait).map_err(|_| lost("the driver failed"))?.map_err(lost)?;
        Ok(())
    }

    fn check(&self) -> Result<(), Problem> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }
}

/// Leaves a buffer usable even when a read is dropped half-way.
struct Unmap<'a>(&'a wgpu::Buffer);

impl Drop for Unmap<'_> {
    fn drop(&mut self) {
        self.0.unmap();
    }
}

fn no_gpu(cause: impl ToString) -> Problem {
    let remedy = if cfg!(target_arch = "wasm32") {
        "Use a current Chrome, Edge or Safari with hardware acceleration on, over https or on \
         localhost."
    } else {
        "Install a Vulkan, Metal or Direct3D 12 driver."
    };
    Problem::new(Code::NoGpu, format!("WebGPU is not available: {}. {remedy}", cause.to_string()))
}

fn lost(cause: impl ToString) -> Problem {
    let message = format!(
        "The GPU was lost ({}): load the model again. If it recurs, update the graphics driver \
         or choose a smaller model.",
        cause.to_string()
    );
    Problem::new(Code::GpuLost, message)
}

fn problem_of(error: wgpu::Error) -> Problem {
    match error {
        wgpu::Error::OutOfMemory { .. } => Problem::new(
            Code::OutOfMemory,
            "The GPU is out of memory: close other programs that use it, \
             or choose a smaller model or `ctx`.",
        ),
        other => Problem::new(
            Code::Internal,
            format!("The GPU refused the engine's work, so use the CPU executor for now: {other}"),
        ),
    }
}
