//! Zeroed memory whose allocation may fail.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use pooled_protocol::problem::{Code, Problem};

/// Natively a mapping of its own: aligned, untouched until used, and open to huge pages.
#[cfg(not(target_arch = "wasm32"))]
type Storage = memmap2::MmapMut;
#[cfg(target_arch = "wasm32")]
type Storage = Vec<super::panels::Line>;

pub struct Buffer<T> {
    storage: Storage,
    len: usize,
    items: std::marker::PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// As many items as the product of `dimensions`.
    pub fn zeroed(dimensions: &[usize]) -> Result<Self, Problem> {
        let bytes = dimensions.iter().try_fold(size_of::<T>(), |bytes, &n| bytes.checked_mul(n));
        let storage = bytes.and_then(allocate).ok_or_else(out_of_memory)?;
        Ok(Self { storage, len: dimensions.iter().product(), items: std::marker::PhantomData })
    }
}

pub fn out_of_memory() -> Problem {
    let message = "This device ran out of memory for the model: \
                   choose a smaller `ctx` or model, or close other programs.";
    Problem::new(Code::OutOfMemory, message)
}

#[cfg(not(target_arch = "wasm32"))]
fn allocate(bytes: usize) -> Option<Storage> {
    let mapping = Storage::map_anon(bytes).ok()?;
    // Only advice: it spares decoding a TLB miss every 4 KiB.
    #[cfg(target_os = "linux")]
    let _ = mapping.advise(memmap2::Advice::HugePage);
    Some(mapping)
}

/// Clears only what has been used before. The allocator would clear it all, and so make the system
/// hand over every page of the caches at once, which takes longer than loading the weights.
#[cfg(target_arch = "wasm32")]
fn allocate(bytes: usize) -> Option<Storage> {
    const LINE: usize = size_of::<super::panels::Line>();
    const WASM_PAGE: usize = 64 << 10;
    let (count, old_end) = (bytes.div_ceil(LINE), core::arch::wasm32::memory_size::<0>());
    let mut lines = Storage::new();
    lines.try_reserve_exact(count).ok()?;
    // Hidden from the compiler, which takes a new allocation to hold nothing.
    let start = std::hint::black_box(lines.as_mut_ptr());
    let used = (old_end * (WASM_PAGE / LINE)).saturating_sub(start.addr() / LINE).min(count);
    // SAFETY: `count` lines are reserved. Those past the old end lie in pages that `memory.grow` has
    // just zeroed, where the allocator has written only before and after its block.
    unsafe {
        start.write_bytes(0, used);
        lines.set_len(count);
    }
    Some(lines)
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.storage);
        bytemuck::cast_slice(&bytes[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.storage);
        bytemuck::cast_slice_mut(&mut bytes[..self.len * size_of::<T>()])
    }
}
