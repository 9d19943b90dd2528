//! Buffers, and their end.

use pooled_protocol::problem::{Code, Problem};
use wgpu::{Buffer, BufferUsages};

use super::Gpu;

/// A dry run cuts buffers to this size, which holds any step's input.
const STAND_IN_BYTES: u64 = 128 << 10;
/// WebGPU's least limit on a binding.
const TRIAL_PIECE_BYTES: u64 = 128 << 20;

/// Makes buffers and frees them when dropped, where a browser would wait for its collector.
pub struct Memory {
    gpu: Gpu,
    buffers: Vec<Buffer>,
}

impl Gpu {
    pub fn largest_buffer(&self) -> u64 {
        self.device.limits().max_buffer_size
    }

    /// Whether so many bytes can be allocated. They are freed at once.
    pub async fn can_hold(&self, bytes: u64) -> bool {
        let mut memory = Memory::new(self);
        let piece = memory.largest_binding().min(TRIAL_PIECE_BYTES);
        let allocate = |_| memory.storage("a trial", &[piece as usize / 4]).map(drop);
        self.scoped(|| (0..bytes.div_ceil(piece)).try_for_each(allocate)).await.is_ok()
    }
}

impl Memory {
    pub fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), buffers: Vec::new() }
    }

    /// The most bytes that a kernel can see of one buffer. Its indices are 32 bits.
    pub fn largest_binding(&self) -> u64 {
        let limits = self.gpu.device.limits();
        let own = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        self.gpu.dry_run.unwrap_or(own).min(1 << 31)
    }

    /// Zeroed storage for as many 4-byte words as the product of `shape`.
    pub fn storage(&mut self, what: &str, shape: &[usize]) -> Result<Buffer, Problem> {
        let bytes = shape.iter().fold(4, |bytes: u64, &side| bytes.saturating_mul(side as u64));
        let limit = self.largest_binding();
        if bytes > limit {
            let message = format!(
                "The model needs {bytes} bytes in one piece for {what}, and this GPU binds at most \
                 {limit}: choose a smaller `ctx` or model, or use the CPU executor."
            );
            return Err(Problem::new(Code::OutOfMemory, message));
        }
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
        Ok(self.create(what, bytes, usage))
    }

    pub fn uniform<T>(&mut self, what: &str) -> Buffer {
        self.create(what, size_of::<T>() as u64, BufferUsages::UNIFORM)
    }

    pub fn readback(&mut self, bytes: u64) -> Buffer {
        self.create("read-back", bytes, BufferUsages::MAP_READ)
    }

    pub fn timestamps(&mut self, bytes: u64) -> Buffer {
        self.create("timestamps", bytes, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)
    }

    fn create(&mut self, what: &str, bytes: u64, usage: BufferUsages) -> Buffer {
        let bytes = bytes.max(1).next_multiple_of(16);
        self.gpu.count(|counters| {
            counters.buffers += 1;
            counters.buffer_bytes += bytes;
        });
        let buffer = self.gpu.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some(what),
            size: if self.gpu.dry_run.is_some() { bytes.min(STAND_IN_BYTES) } else { bytes },
            usage: usage | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        self.buffers.push(buffer.clone());
        buffer
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.buffers.iter().for_each(Buffer::destroy);
    }
}
