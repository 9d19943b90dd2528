//! Pages of the caches, kept aside. Keys and values both lie in order of position, so a page is
//! one range of each buffer and needs no kernel.

use pooled_protocol::pass::PAGE;
use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::Gpu;
use super::attention::Attentions;
use super::dispatch::Commands;
use super::memory::Memory;
use crate::graph::{Direction, Graph, PageCopy};

pub struct Slots {
    /// Each buffer of keys or values, with the bytes of a page in it.
    caches: Vec<(Buffer, u64)>,
    slots: Vec<Buffer>,
    _memory: Memory,
}

impl Slots {
    pub fn new(
        gpu: &Gpu,
        graph: &Graph,
        attentions: &Attentions,
        count: usize,
    ) -> Result<Self, Problem> {
        let caches = attentions.caches();
        let caches = caches.map(|(cache, bytes)| (cache.clone(), u64::from(PAGE) * bytes as u64));
        let (mut memory, words) = (Memory::new(gpu), graph.position_bytes() as usize / 4);
        let slots = (0..count).map(|_| memory.storage("a slot", &[PAGE as usize, words]));
        let slots = slots.collect::<Result<_, _>>()?;
        Ok(Self { caches: caches.collect(), slots, _memory: memory })
    }

    pub fn copy(&self, commands: &mut Commands, PageCopy { page, slot, direction }: PageCopy) {
        let mut offset = 0;
        for (cache, page_bytes) in &self.caches {
            let start = page as u64 * page_bytes;
            let (in_cache, in_slot) = ((cache, start), (&self.slots[slot], offset));
            // The context may end inside its last page.
            let bytes = (cache.size() - start).min(*page_bytes);
            match direction {
                Direction::Save => commands.copy(in_cache, in_slot, bytes),
                Direction::Restore => commands.copy(in_slot, in_cache, bytes),
            }
            offset += page_bytes;
        }
    }
}
