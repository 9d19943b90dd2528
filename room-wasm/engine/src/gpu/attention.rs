//! Attention: rotate and cache, attend over splits of the context, merge the splits.

use std::ops::Range;

use minijinja::value::merge_maps;
use minijinja::{Value, context};
use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::batch::Batch;
use super::dispatch::Binding::{Read, Write};
use super::dispatch::{Binding, Compiler, Dispatch};
use super::kernel::{Kernel, THREADS};
use super::memory::Memory;
use super::variant::Size;
use super::{Gpu, Variant, cost};
use crate::graph::{Attention, Capacity, Graph, Op, Pairs, Rope};

/// Rows times splits that keep a large GPU busy.
const SLOTS: usize = 1024;
/// The same for a few cores of a CPU.
const SOFTWARE_SLOTS: usize = 16;
/// In decode. With more, writing and merging their results would rival reading the cache.
const MOST_SPLITS: usize = 256;
/// The threads of a workgroup of teams.
const TEAM_THREADS: usize = 128;
/// A lane's registers hold a piece of the results of this many.
const TEAM_QUERIES: usize = 8;
/// The positions in `attend_flash.wgsl`'s longest tile.
const FLASH_TILE: usize = 128;
/// A multiply-add of attention takes about as long as this many of a product.
const SLOWNESS: usize = 3;

/// The buffers of all a graph's attentions.
pub struct Attentions {
    /// By the index of the op. One each, unless it would be larger than a binding.
    caches: Vec<Vec<Cache>>,
    /// The angles of the step's rows.
    angles: Vec<(Rope, Buffer)>,
    queries: Buffer,
    split_outs: Buffer,
    split_sums: Buffer,
    slots: usize,
}

struct Cache {
    kv_heads: Range<usize>,
    keys: Buffer,
    values: Buffer,
    /// In each of the two.
    position_bytes: usize,
}

impl Cache {
    fn parts(memory: &mut Memory, op: &Attention, context: usize) -> Result<Vec<Self>, Problem> {
        let (positions, words) = (context.next_multiple_of(8), op.head_size / 2);
        let fitting = memory.largest_binding() / (4 * positions as u64 * words as u64);
        let most = (fitting as usize).max(1);
        let part = |first: usize| {
            let kv_heads = first..op.kv_heads.min(first + most);
            let shape = [positions, kv_heads.len(), words];
            Ok(Self {
                keys: memory.storage("one head's keys", &shape)?,
                values: memory.storage("one head's values", &shape)?,
                position_bytes: 4 * kv_heads.len() * words,
                kv_heads,
            })
        };
        (0..op.kv_heads).step_by(most).map(part).collect()
    }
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
                caches.push(Vec::new());
                continue;
            };
            caches.push(Cache::parts(memory, attention, capacity.context)?);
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

    /// Every buffer of keys or values, with the bytes of a position in it.
    pub fn caches(&self) -> impl Iterator<Item = (&Buffer, usize)> {
        let caches = self.caches.iter().flatten();
        caches
            .flat_map(|cache| [&cache.keys, &cache.values].map(|half| (half, cache.position_bytes)))
    }

    pub fn batch(&self, pos: usize, rows: usize) -> Batch {
        let splits = match rows {
            1 => MOST_SPLITS,
            _ => (pos + rows).div_ceil(FLASH_TILE).min(MOST_SPLITS / 2),
        };
        Batch::new(pos, rows, self.slots.min(rows * splits))
    }

    pub fn write_angles(&self, gpu: &Gpu, pos: usize, rows: usize) {
        for (rope, buffer) in &self.angles {
            gpu.write(buffer, 0, &rope.table(pos..pos + rows));
        }
    }

    /// The graph's op `index`, only as far as the write to its cache.
    pub fn plan_cache_write(
        &self,
        compiler: &mut Compiler,
        (index, op): (usize, &Attention),
        [tensors, vectors]: [&[Buffer]; 2],
    ) -> Vec<Dispatch> {
        let angles = self.angles.iter().find(|(rope, _)| *rope == op.rope);
        let (_, angles) = angles.expect("every rotation has its angles");
        let inputs = [Read(&tensors[op.qkv.0]), Read(angles), Write(&self.queries)];
        let part = |Cache { kv_heads, keys, values, .. }: &Cache| {
            let mut bindings = [&inputs[..], &[Write(keys), Write(values)]].concat();
            bindings.extend(op.qk_norm.iter().flatten().map(|norm| Read(&vectors[norm.weight.0])));
            let pieces = kv_heads.len() * (op.heads / op.kv_heads + 2) * op.head_size / 8;
            let (kernel, groups) = (rope_kernel(op, kv_heads), pieces.div_ceil(THREADS) as u32);
            let rope = compiler.dispatch(&kernel, &bindings, move |step| [groups, step.rows]);
            rope.costing(cost::rope(op, kv_heads.len()))
        };
        self.caches[index].iter().map(part).collect()
    }

    /// For the graph's op `index`.
    pub fn plan(
        &self,
        compiler: &mut Compiler,
        (index, op): (usize, &Attention),
        [tensors, vectors]: [&[Buffer]; 2],
        variant: Variant,
    ) -> Vec<Dispatch> {
        let Self { queries, split_outs, split_sums, .. } = self;
        let (qkv, out) = (Read(&tensors[op.qkv.0]), Write(&tensors[op.out.0]));

        let mut dispatches = self.plan_cache_write(compiler, (index, op), [tensors, vectors]);
        for Cache { kv_heads, keys, values, .. } in &self.caches[index] {
            let inputs = [qkv, Read(queries), Read(keys), Read(values)];
            let bindings = [&inputs[..], &[out, Write(split_outs), Write(split_sums)]].concat();
            dispatches.push(attend(compiler, (op, kv_heads), &bindings, variant));
        }

        let bindings = [qkv, Read(split_outs), Read(split_sums), out];
        let (kernel, groups) = merge_kernel(op, variant);
        let merge = compiler.dispatch(&kernel, &bindings, move |batch| {
            [if batch.splits > 1 { groups } else { 0 }, batch.rows]
        });
        dispatches.push(merge.costing(cost::merge(op)));
        dispatches
    }
}

fn attend(
    compiler: &mut Compiler,
    (op, kv_heads): (&Attention, &Range<usize>),
    bindings: &[Binding],
    variant: Variant,
) -> Dispatch {
    let (kernel, [task_queries, group_tasks]) = attend_kernel(op, kv_heads, variant);
    let (group, down) = ((op.heads / op.kv_heads) as u32, kv_heads.len() as u32);
    let position_work = (SLOWNESS * group_tasks * task_queries * 2 * op.head_size) as f64;
    let dispatch = compiler.dispatch(&kernel, bindings, move |batch| {
        let per_split = (batch.rows * group).div_ceil(task_queries as u32);
        [(per_split * batch.splits).div_ceil(group_tasks as u32), down]
    });
    let cost = cost::attend(op, kv_heads.len(), task_queries * group_tasks);
    dispatch.costing(cost).weighing(move |batch| position_work * f64::from(batch.span))
}

fn shape(op: &Attention, own: &Range<usize>) -> Value {
    context! {
        heads => op.heads,
        kv_heads => op.kv_heads,
        head_size => op.head_size,
        query_stride => op.query_stride(),
        first_kv_head => own.start,
        own_kv_heads => own.len(),
    }
}

pub fn rope_kernel(op: &Attention, kv_heads: &Range<usize>) -> Kernel {
    let norms = op.qk_norm.iter().flatten();
    let epsilons: Vec<String> = norms.map(|norm| format!("{:e}", norm.epsilon)).collect();
    let (pairs, adjacent) = (op.rope.size / 2, op.rope.pairs == Pairs::Adjacent);
    Kernel::new("rope.wgsl", context! { epsilons, pairs, adjacent, ..shape(op, kv_heads) })
}

/// The kernel, with the queries of a task and the tasks of a workgroup.
pub fn attend_kernel(
    op: &Attention,
    kv_heads: &Range<usize>,
    variant: Variant,
) -> (Kernel, [usize; 2]) {
    let group = op.heads / op.kv_heads;
    let teams = TEAM_THREADS / (op.head_size / 8);
    let wanted = group.saturating_mul(variant.size().most_rows());
    let (file, queries, tasks, more) = if !variant.has_barriers() {
        ("attend_solo.wgsl", group.min(256 / op.head_size), 8, context! {})
    } else if variant.is_for_one_row() || wanted <= TEAM_QUERIES {
        let queries = wanted.min(TEAM_QUERIES);
        // With many queries, loading them would take longer than loading one key.
        ("attend_team.wgsl", queries, teams, context! { lane_keys => queries.div_ceil(4) })
    } else {
        // More would not fit workgroup memory.
        let teams = teams.min(8);
        let team_queries = wanted.div_ceil(teams).min(TEAM_QUERIES).next_multiple_of(4);
        ("attend_flash.wgsl", teams * team_queries, 1, context! { team_queries })
    };
    let constants = context! { queries, tasks, ..merge_maps([more, shape(op, kv_heads)]) };
    (Kernel::new(file, constants), [queries, tasks])
}

/// With its workgroups for each row. One row has the most splits, and needs them spread widest.
pub fn merge_kernel(op: &Attention, variant: Variant) -> (Kernel, u32) {
    let quads = op.head_size / 4;
    let (lanes, slices) = match (variant.has_barriers(), variant.size()) {
        (false, _) => (quads, 1),
        (true, Size::One | Size::UpToFour) => (8, 32),
        (true, _) => (quads, 4),
    };
    let constants = context! { lanes, slices, ..shape(op, &(0..op.kv_heads)) };
    (Kernel::new("merge.wgsl", constants), (op.heads * quads / lanes) as u32)
}
