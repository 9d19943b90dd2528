// Reductions for the sampling kernels that are one workgroup. Thread `t` owns the chunks
// `t, t + THREADS, …`. Results are uniform, so they may steer loops that hold barriers.
#include "sampling.wgsl"

const THREADS = 256u;

struct Tally {
    best: Entry,
    count: u32,
    mass: f32,
}

struct Picked {
    token: u32,
    logprob: f32,
    alternatives: array<Entry>,
}

@group(0) @binding(2) var<storage, read_write> picked: Picked;

var<workgroup> tallies: array<Tally, THREADS>;
var<workgroup> agreed: Tally;

fn empty_tally() -> Tally {
    return Tally(Entry(LOWEST, NO_TOKEN), 0u, 0.0);
}

fn sixteen_from(first: u32, stride: u32) -> Tally {
    var whole = empty_tally();
    for (var i = 0u; i < 16u; i++) {
        let part = tallies[first + i * stride];
        whole = Tally(better(whole.best, part.best), whole.count + part.count, whole.mass + part.mass);
    }
    return whole;
}

fn across_threads(thread: u32, own: Tally) -> Tally {
    tallies[thread] = own;
    workgroupBarrier();
    if thread < 16u {
        tallies[thread] = sixteen_from(thread, 16u);
    }
    workgroupBarrier();
    if thread == 0u {
        agreed = sixteen_from(0u, 1u);
    }
    return workgroupUniformLoad(&agreed);
}

fn largest(thread: u32, own: f32) -> f32 {
    return across_threads(thread, Tally(Entry(own, 0u), 0u, 0.0)).best.score;
}

// Given each thread's largest logit, a logit that at least `k` tokens reach, and seldom many more.
fn reached_by(thread: u32, own_top: f32, k: u32) -> f32 {
    tallies[thread].mass = own_top;
    workgroupBarrier();
    var reaching = 0u;
    for (var other = 0u; other < THREADS; other++) {
        reaching += u32(tallies[other].mass >= own_top);
    }
    workgroupBarrier();
    return largest(thread, select(LOWEST, own_top, reaching >= k));
}
