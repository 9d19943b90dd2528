//! Attention: rotate and cache, attend over splits of the context, merge the splits.

use minijinja::{Value, context};
use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::batch::Batch;
use super::dispatch::Binding::{Read, Write};
use super::dispatch::{Compiler, Dispatch};
use super::kernel::{Kernel, THREADS};
use super::memory::Memory;
use super::{Gpu, Variant};
use crate::graph::{Attention, Capacity, Graph, Op, Pairs, Rope};

/// Rows times splits that keep a large GPU busy.
const SLOTS: usize = 256;
/// The same for a few cores of a CPU.
const SOFTWARE_SLOTS: usize = 16;

/// The buffers of all a graph's attentions.
pub struct Attentions {
    /// Keys and values, by the index of the op.
    caches: Vec<Option<[Buffer; 2]>>,
    /// The angles of the step's rows.
    angles: Vec<(Rope, Buffer)>,
    queries: Buffer,
    split_outs: Buffer,
    split_sums: Buffer,
    slots: usize,
}

impl Attentions {
    pub fn new(
        gpu: &Gpu,
        memory: &mut Memory,
        graph: &Graph,
        capacity: Capacity,
    ) -> Result<Self, Problem> {
        let (mut caches, mut angles) = (Vec::new(), Vec::new());
        let (mut heads, mut width) = (1, 1);
        for op in &graph.ops {
            let Op::Attend(attention @ Attention { rope, .. }) = op else {
                caches.push(None);
                continue;
            };
            let shape =
                [capacity.context.next_multiple_of(8), attention.kv_heads, attention.head_size / 2];
            let keys = memory.storage("a layer's keys", &shape)?;
            caches.push(Some([keys, memory.storage("a layer's values", &shape)?]));
            if !angles.iter().any(|(known, _)| known == rope) {
                angles.push((*rope, memory.storage("angles", &[capacity.rows, rope.size])?));
            }
            heads = heads.max(attention.heads);
            width = width.max(attention.heads * attention.head_size);
        }
        let slots = if gpu.is_software() { SOFTWARE_SLOTS } else { SLOTS };
        let slots = slots.min(memory.largest_binding() as usize / (4 * width));
        Ok(Self {
            caches,
            angles,
            queries: memory.storage("queries", &[capacity.rows, width])?,
            split_outs: memory.storage("attention's splits", &[slots, width])?,
            split_sums: memory.storage("attention's sums", &[slots, heads, 2])?,
            slots,
        })
    }

    /// The keys and values of each attention, in order.
    pub fn caches(&self) -> impl Iterator<Item = &[Buffer; 2]> {
        self.caches.iter().flatten()
    }

    pub fn batch(&self, pos: usize, rows: usize) -> Batch {
        Batch::new(pos, rows, self.slots)
    }

    pub fn write_angles(&self, gpu: &Gpu, pos: usize, rows: usize) {
        for (rope, buffer) in &self.angles {
            gpu.write(buffer, 0, &rope.table(pos..pos + rows));
        }
    }

    /// For the graph's op `index`.
    pub fn plan(
        &self,
        compiler: &mut Compiler,
        (index, op): (usize, &Attention),
        [tensors, vectors]: [&[Buffer]; 2],
        variant: Variant,
    ) -> Vec<Dispatch> {
        let [keys, values] = self.caches[index].as_ref().expect("the op is an attention");
        let angles = self.angles.iter().find(|(rope, _)| *rope == op.rope);
        let (_, angles) = angles.expect("every rotation has its angles");
        let Self { queries, split_outs, split_sums, .. } = self;
        let (qkv, out) = (&tensors[op.qkv.0], &tensors[op.out.0]);
        let (heads, kv_heads) = (op.heads as u32, op.kv_heads as u32);

        let mut bindings =
            vec![Read(qkv), Read(angles), Write(queries), Write(keys), Write(values)];
        bindings.extend(op.qk_norm.iter().flatten().map(|norm| Read(&vectors[norm.weight.0])));
        let groups = ((op.heads + 2 * op.kv_heads) * op.head_size / 8).div_ceil(THREADS) as u32;
        let rope =
            compiler.dispatch(&rope_kernel(op), &bindings, move |batch| [groups, batch.rows]);

        let bindings = [
            Read(queries),
            Read(keys),
            Read(values),
            Write(out),
            Write(split_outs),
            Write(split_sums),
        ];
        let (kernel, [task_queries, group_tasks]) = attend_kernel(op, variant);
        let attend = compiler.dispatch(&kernel, &bindings, move |batch| {
            let per_split = (batch.rows * (heads / kv_heads)).div_ceil(task_queries as u32);
            [(per_split * batch.splits).div_ceil(group_tasks as u32), kv_heads]
        });

        let bindings = [Read(split_outs), Read(split_sums), Write(out)];
        let merge = compiler.dispatch(&merge_kernel(op, variant), &bindings, move |batch| {
            [if batch.splits > 1 { heads } else { 0 }, batch.rows]
        });
        vec![rope, attend, merge]
    }
}

fn shape(op: &Attention) -> Value {
    context! { heads => op.heads, kv_heads => op.kv_heads, head_size => op.head_size }
}

pub fn rope_kernel(op: &Attention) -> Kernel {
    let norms = op.qk_norm.iter().flatten();
    let epsilons: Vec<String> = norms.map(|norm| format!("{:e}", norm.epsilon)).collect();
    let (pairs, adjacent) = (op.rope.size / 2, op.rope.pairs == Pairs::Adjacent);
    Kernel::new("rope.wgsl", context! { epsilons, pairs, adjacent, ..shape(op) })
}

/// The kernel, with the queries of a task and the tasks of a workgroup.
pub fn attend_kernel(op: &Attention, variant: Variant) -> (Kernel, [usize; 2]) {
    let group = op.heads / op.kv_heads;
    let team_tasks = 128 / (op.head_size / 8);
    // Queries are bounded by registers, and a team's also by 16 KiB of workgroup memory.
    let (file, queries, tasks, lane_keys) = match (variant.has_barriers(), variant.is_for_one_row())
    {
        (true, true) => ("attend_team.wgsl", group.min(8), team_tasks, 1),
        (true, false) => ("attend_team.wgsl", 4, team_tasks, 4),
        (false, _) => ("attend_solo.wgsl", group.min(256 / op.head_size), 8, 1),
    };
    (Kernel::new(file, context! { queries, tasks, lane_keys, ..shape(op) }), [queries, tasks])
}

pub fn merge_kernel(op: &Attention, variant: Variant) -> Kernel {
    let slices = if variant.has_barriers() { (1024 / op.head_size).min(8) } else { 1 };
    Kernel::new("merge.wgsl", context! { slices, ..shape(op) })
}
