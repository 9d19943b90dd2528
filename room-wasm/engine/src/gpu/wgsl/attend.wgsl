// What the attention kernels share. A task is `queries` queries of one KV head over one split of
// the context. A KV head's queries are numbered by row, then by head of its group.
#include "heads.wgsl"

// [rows, heads, head_size]
@group(0) @binding(2) var<storage> queries: array<vec4<f32>>;
@group(0) @binding(3) var<storage> keys: array<vec4<u32>>;
@group(0) @binding(4) var<storage> values: array<vec4<u32>>;
// [rows, heads, head_size]
@group(0) @binding(5) var<storage, read_write> out: array<vec4<f32>>;
// [rows, heads, splits, head_size], not yet divided by the softmax's sum
@group(0) @binding(6) var<storage, read_write> split_outs: array<vec4<f32>>;
// [rows, heads, splits] of the softmax's (largest score, sum)
@group(0) @binding(7) var<storage, read_write> split_sums: array<vec2<f32>>;

const QUERIES = {{queries}}u;

struct Task {
    first_query: u32,
    kv_head: u32,
    split: u32,
    // The split's first position.
    start: u32,
}

struct Query {
    // Its index in [rows, heads].
    head: u32,
    // It sees the split's positions before this one.
    end: u32,
    // False for the repeats that fill the last tasks.
    is_real: bool,
}

fn task_at(index: u32, kv_head: u32) -> Task {
    let per_split = (batch.rows * GROUP + QUERIES - 1u) / QUERIES;
    let split = index / per_split;
    return Task(index % per_split * QUERIES, kv_head, split, split * batch.span);
}

fn query_of(task: Task, offset: u32) -> Query {
    let wanted = task.first_query + offset;
    let index = min(wanted, batch.rows * GROUP - 1u);
    let row = index / GROUP;
    return Query(
        row * HEADS + (FIRST_KV_HEAD + task.kv_head) * GROUP + index % GROUP,
        min(task.start + batch.span, batch.pos + row + 1u),
        index == wanted && task.split < batch.splits,
    );
}

// Stores one quad of a query's result: the final one where there is nothing to merge.
fn store(task: Task, query: Query, quad: u32, weighted: vec4<f32>, top: f32, sum: f32) {
    if !query.is_real {
        return;
    }
    if batch.splits == 1u {
        out[query.head * 2u * PIECES + quad] = weighted / sum * gate(query.head, quad);
        return;
    }
    let slot = query.head * batch.splits + task.split;
    split_outs[slot * 2u * PIECES + quad] = weighted;
    if quad == 0u {
        split_sums[slot] = vec2(top, sum);
    }
}
