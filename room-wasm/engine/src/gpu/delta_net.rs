//! Gated DeltaNet: one dispatch for a step of any size, and checkpoints of its state.

use minijinja::context;
use pooled_protocol::pass::MAX_DRAFTS;
use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::Gpu;
use super::dispatch::Binding::{Read, Write};
use super::dispatch::{Commands, Compiler, Dispatch};
use super::kernel::Kernel;
use super::memory::Memory;
use crate::graph::{DeltaNet, Direction, Graph, Op, StateCopy};

/// The recurrent state of all a graph's DeltaNets, each with its journal, by the index of the op.
pub struct States(Vec<Option<[Buffer; 2]>>);

impl States {
    pub fn new(memory: &mut Memory, graph: &Graph) -> Result<Self, Problem> {
        let state = |op: &Op| {
            let Op::DeltaNet(op) = op else { return Ok(None) };
            // `Entry` in `delta_net.wgsl`.
            let journal = [MAX_DRAFTS, op.value_heads, 5 * op.head_size + 4];
            let state = memory.storage("a layer's recurrent state", &[state_words(op)])?;
            Ok(Some([state, memory.storage("a layer's journal", &journal)?]))
        };
        graph.ops.iter().map(state).collect::<Result<_, _>>().map(Self)
    }

    /// For the graph's op `index`.
    pub fn plan(
        &self,
        compiler: &mut Compiler,
        (index, op): (usize, &DeltaNet),
        [tensors, vectors]: [&[Buffer]; 2],
    ) -> Dispatch {
        let [state, journal] = self.0[index].as_ref().expect("the op is a DeltaNet");
        let mut bindings = vec![Read(&tensors[op.projected.0])];
        bindings.extend([op.conv, op.a, op.dt_bias, op.norm.weight].map(|v| Read(&vectors[v.0])));
        bindings.extend([state, &tensors[op.out.0], journal].map(Write));
        let heads = op.value_heads as u32;
        compiler
            .dispatch(&kernel(op), &bindings, move |_| [heads, 1])
            .costing(super::cost::delta_net(op))
    }

    /// Without the journals.
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.0.iter().flatten().map(|[state, _]| state)
    }
}

/// A `Head` of `delta_net.wgsl` for each value head.
fn state_words(op: &DeltaNet) -> usize {
    op.value_heads * (op.head_size + 3 * (op.taps - 1)) * op.head_size
}

pub struct Checkpoints {
    /// Each has every DeltaNet's state, and then the draft layer's `h`.
    copies: Vec<Vec<Buffer>>,
    _memory: Memory,
}

impl Checkpoints {
    pub fn new(gpu: &Gpu, graph: &Graph, count: usize) -> Result<Self, Problem> {
        let mut memory = Memory::new(gpu);
        let hidden = graph.draft.map(|draft| graph.tensors[draft.x.0]);
        let copies = (0..count).map(|_| {
            let parts = graph.delta_nets().map(state_words).chain(hidden);
            parts.map(|words| memory.storage("a checkpoint", &[words])).collect()
        });
        Ok(Self { copies: copies.collect::<Result<_, _>>()?, _memory: memory })
    }

    /// Each part of the settled state lies at the start of a `live` buffer.
    pub fn copy<'a>(
        &self,
        commands: &mut Commands,
        live: impl Iterator<Item = &'a Buffer>,
        copy: StateCopy,
    ) {
        for (live, kept) in live.zip(&self.copies[copy.checkpoint]) {
            match copy.direction {
                Direction::Save => commands.copy((live, 0), (kept, 0), kept.size()),
                Direction::Restore => commands.copy((kept, 0), (live, 0), kept.size()),
            }
        }
    }
}

pub fn kernel(op: &DeltaNet) -> Kernel {
    let &DeltaNet { key_heads, value_heads, head_size, taps, norm, .. } = op;
    let epsilon = format!("{:e}", norm.epsilon);
    Kernel::new("delta_net.wgsl", context! { key_heads, value_heads, head_size, taps, epsilon })
}
