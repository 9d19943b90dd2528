// Reductions for the sampling kernels that give a pick one workgroup. Thread `t` owns the chunks
// `t, t + THREADS, …`. Results are uniform, so they may steer loops that hold barriers.
//
// Each call is inlined with its barriers, and a software adapter's time to compile grows steeply
// with them and with the code between. So calls are few, and no loop has a count that unrolls.
#include "sampling.wgsl"

const THREADS = 256u;

struct Tally {
    best: Entry,
    count: u32,
    mass: f32,
}

// For each pick: the token and its log-probability, then each alternative's.
@group(0) @binding(2) var<storage, read_write> picked: array<u32>;

var<workgroup> tallies: array<Tally, THREADS>;

fn empty_tally() -> Tally {
    return Tally(Entry(LOWEST, NO_TOKEN), 0u, 0.0);
}

// Leaves in a thread's place the sum of every `stride`th tally from there to `end`.
fn gather(thread: u32, end: u32, stride: u32) {
    var whole = empty_tally();
    for (var other = thread; other < end; other += stride) {
        let part = tallies[other];
        whole = Tally(better(whole.best, part.best), whole.count + part.count, whole.mass + part.mass);
    }
    tallies[thread] = whole;
}

fn across_threads(thread: u32, own: Tally) -> Tally {
    tallies[thread] = own;
    workgroupBarrier();
    if thread < 16u {
        gather(thread, THREADS, 16u);
    }
    workgroupBarrier();
    if thread < 1u {
        gather(thread, 16u, 1u);
    }
    return workgroupUniformLoad(&tallies[0]);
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
