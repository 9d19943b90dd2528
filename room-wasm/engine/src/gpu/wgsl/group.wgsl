// Sorts a step's pairs into jobs by counting, in one workgroup. Which of its expert's jobs a pair
// lands in depends on timing, and its result does not.
#include "routing.wgsl"

const THREADS = {{team}}u;
const JOB_PAIRS = {{job_pairs}}u;

@group(0) @binding(1) var<storage> choices: array<Choice>;
// As many as pairs. Those left over have no expert.
@group(0) @binding(2) var<storage, read_write> jobs: array<Job>;

var<workgroup> counts: array<atomic<u32>, EXPERTS + 1u>;
var<workgroup> job_counts: array<u32, EXPERTS + 1u>;
// For each expert's next pair: `job · JOB_PAIRS + index`.
var<workgroup> places: array<atomic<u32>, EXPERTS + 1u>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    let pairs = batch.rows * SLOTS;
    for (var expert = thread; expert <= EXPERTS; expert += THREADS) {
        atomicStore(&counts[expert], 0u);
    }
    for (var job = thread; job < pairs; job += THREADS) {
        jobs[job] = Job(NONE, array({% for _ in range(job_pairs) %}NONE, {% endfor %}));
    }
    storageBarrier();
    workgroupBarrier();

    for (var pair = thread; pair < pairs; pair += THREADS) {
        atomicAdd(&counts[choices[pair].expert], 1u);
    }
    workgroupBarrier();

    for (var expert = thread; expert <= EXPERTS; expert += THREADS) {
        job_counts[expert] = (atomicLoad(&counts[expert]) + JOB_PAIRS - 1u) / JOB_PAIRS;
    }
    workgroupBarrier();

    for (var expert = thread; expert <= EXPERTS; expert += THREADS) {
        var first_job = 0u;
        for (var earlier = 0u; earlier < expert; earlier++) {
            first_job += job_counts[earlier];
        }
        atomicStore(&places[expert], first_job * JOB_PAIRS);
    }
    workgroupBarrier();

    for (var pair = thread; pair < pairs; pair += THREADS) {
        let expert = choices[pair].expert;
        let place = atomicAdd(&places[expert], 1u);
        jobs[place / JOB_PAIRS].pairs[place % JOB_PAIRS] = pair;
        if place % JOB_PAIRS == 0u {
            jobs[place / JOB_PAIRS].expert = expert;
        }
    }
}
