//! Gated DeltaNet: one dispatch for a step of any size, and checkpoints of its state.

use minijinja::context;
use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::Gpu;
use super::dispatch::Binding::{Read, Write};
use super::dispatch::{Commands, Compiler, Dispatch};
use super::kernel::Kernel;
use super::memory::Memory;
use crate::graph::{DeltaNet, Direction, Graph, Op, StateCopy};

/// The recurrent state of all a graph's DeltaNets, by the index of the op.
pub struct States(Vec<Option<Buffer>>);

impl States {
    pub fn new(memory: &mut Memory, graph: &Graph) -> Result<Self, Problem> {
        let state = |op: &Op| {
            let Op::DeltaNet(op) = op else { return None };
            // `Head` in `delta_net.wgsl`.
            let shape = [op.value_heads, op.head_size + 3 * (op.taps - 1), op.head_size];
            Some(memory.storage("a layer's recurrent state", &shape))
        };
        graph.ops.iter().map(state).map(Option::transpose).collect::<Result<_, _>>().map(Self)
    }

    /// For the graph's op `index`.
    pub fn plan(
        &self,
        compiler: &mut Compiler,
        (index, op): (usize, &DeltaNet),
        [tensors, vectors]: [&[Buffer]; 2],
    ) -> Dispatch {
        let state = self.0[index].as_ref().expect("the op is a DeltaNet");
        let mut bindings = vec![Read(&tensors[op.projected.0])];
        bindings.extend([op.conv, op.a, op.dt_bias, op.norm.weight].map(|v| Read(&vectors[v.0])));
        bindings.extend([Write(state), Write(&tensors[op.out.0])]);
        let heads = op.value_heads as u32;
        compiler.dispatch(&kernel(op), &bindings, move |_| [heads, 1])
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.0.iter().flatten()
    }
}

pub struct Checkpoints {
    copies: Vec<States>,
    _memory: Memory,
}

impl Checkpoints {
    pub fn new(gpu: &Gpu, graph: &Graph, count: usize) -> Result<Self, Problem> {
        let mut memory = Memory::new(gpu);
        let copies = (0..count).map(|_| States::new(&mut memory, graph));
        Ok(Self { copies: copies.collect::<Result<_, _>>()?, _memory: memory })
    }

    pub fn copy(&self, commands: &mut Commands, live: &States, copy: StateCopy) {
        let kept = &self.copies[copy.checkpoint];
        let (from, to) = match copy.direction {
            Direction::Save => (live, kept),
            Direction::Restore => (kept, live),
        };
        for (from, to) in from.buffers().zip(to.buffers()) {
            commands.copy((from, 0), (to, 0), from.size());
        }
    }
}

pub fn kernel(op: &DeltaNet) -> Kernel {
    let &DeltaNet { key_heads, value_heads, head_size, taps, norm, .. } = op;
    let epsilon = format!("{:e}", norm.epsilon);
    Kernel::new("delta_net.wgsl", context! { key_heads, value_heads, head_size, taps, epsilon })
}
