// What the kernels of a mixture of experts share. A row has a slot for each expert that it chose,
// and a last one for the shared expert. A pair is a row and a slot: `row · SLOTS + slot`.

// The shared expert is numbered after these.
const EXPERTS = {{experts}}u;
const SLOTS = {{used + 1}}u;
// In place of an expert or a pair.
const NONE = 0xffffffffu;

// What a pair stands for.
struct Choice {
    expert: u32,
    weight: f32,
}

#if job_pairs is defined
// Pairs that chose the same expert, whose weights are read once for them all.
struct Job {
    expert: u32,
    pairs: array<u32, {{job_pairs}}>,
}
#endif
