use futures::executor::block_on;
use pooled_engine::graph::{
    Attention, Capacity, Direction, Executor, Input, Op, Output, PageCopy, Pairs, Rope, Step,
    Wanted,
};

use crate::twins::{GPU, Net, Twins, assert_close, each_size, open, random, values};

/// The executors may round a cached value to different f16 neighbours.
const TOLERANCE: f32 = 2e-3;

struct Case {
    heads: usize,
    kv_heads: usize,
    head_size: usize,
    rotated: usize,
    pairs: Pairs,
    normed: bool,
    gated: bool,
}

const SMALL: Case = Case {
    heads: 2,
    kv_heads: 1,
    head_size: 32,
    rotated: 32,
    pairs: Pairs::Halves,
    normed: false,
    gated: false,
};

impl Case {
    fn width(&self) -> usize {
        ((1 + usize::from(self.gated)) * self.heads + 2 * self.kv_heads) * self.head_size
    }

    fn net(&self) -> Net {
        let Self { heads, kv_heads, head_size, .. } = *self;
        let mut net = Net::default();
        let (qkv, out) = (net.tensor(self.width()), net.tensor(heads * head_size));
        let qk_norm = self.normed.then(|| [net.norm(head_size), net.norm(head_size)]);
        let rope = Rope { base: 1e5, size: self.rotated, pairs: self.pairs };
        net.graph.ops.push(Op::Attend(Attention {
            qkv,
            gated: self.gated,
            heads,
            kv_heads,
            head_size,
            qk_norm,
            rope,
            out,
        }));
        net.graph.output = out;
        net
    }

    /// Large enough that the softmax is far from even.
    fn rows(&self, pos: usize, rows: usize) -> Vec<f32> {
        random(pos + rows, rows * self.width()).iter().map(|value| 3.0 * value).collect()
    }

    /// Steps of `(position, rows)`.
    fn check(&self, steps: &[(usize, usize)]) {
        let context = steps.iter().map(|(pos, rows)| pos + rows).max().unwrap();
        let rows = steps.iter().map(|&(_, rows)| rows).max().unwrap();
        each_size(&GPU, |gpu| {
            let mut twins = Twins::new(gpu, &self.net(), Capacity { context, rows });
            for &(pos, rows) in steps {
                twins.agree(pos, Input::Rows(&self.rows(pos, rows)), Wanted::Rows, TOLERANCE);
            }
        });
    }
}

/// Across the ends of splits and tiles, and then back into the cache.
const STEPS: &[(usize, usize)] =
    &[(0, 1), (1, 30), (31, 1), (32, 1), (33, 3), (36, 131), (167, 1), (168, 16), (63, 2), (65, 1)];

#[test]
fn groups_of_three_with_adjacent_pairs() {
    Case { heads: 9, kv_heads: 3, head_size: 64, rotated: 64, pairs: Pairs::Adjacent, ..SMALL }
        .check(STEPS);
}

#[test]
fn groups_of_four_with_norms() {
    Case { heads: 8, kv_heads: 2, head_size: 128, rotated: 128, normed: true, ..SMALL }
        .check(STEPS);
}

#[test]
fn a_gated_group_of_eight_with_a_partial_rotation() {
    Case { heads: 8, head_size: 256, rotated: 64, normed: true, gated: true, ..SMALL }.check(STEPS);
}

#[test]
fn groups_of_one_with_a_head_that_is_no_power_of_two() {
    Case { kv_heads: 2, head_size: 96, rotated: 22, ..SMALL }.check(STEPS);
}

#[test]
fn a_head_whose_teams_do_not_fill_a_workgroup() {
    Case { heads: 3, head_size: 224, ..SMALL }.check(&[(0, 130), (130, 3)]);
}

#[test]
fn a_group_larger_than_a_task() {
    Case { heads: 11, rotated: 12, pairs: Pairs::Adjacent, ..SMALL }.check(STEPS);
}

#[test]
fn thousands_of_positions_deep() {
    SMALL.check(&[(0, 1100), (1100, 1000), (2100, 1), (2101, 7), (2047, 1), (2048, 1)]);
}

/// The positions that no step writes hold zeros on both executors.
#[test]
fn at_the_end_of_a_context_of_65536() {
    Case { head_size: 128, rotated: 128, normed: true, ..SMALL }.check(&[
        (0, 3),
        (40_000, 2),
        (65_533, 2),
        (65_535, 1),
    ]);
}

/// Each of its two caches is exactly as large as a binding may be by default.
#[test]
fn qwen3s_cache_of_65536_positions_fits_the_default_limits() {
    let case = Case { heads: 8, kv_heads: 8, head_size: 128, rotated: 128, normed: true, ..SMALL };
    let mut twins = Twins::new(&GPU, &case.net(), Capacity { context: 65_536, rows: 1 });
    twins.agree(65_535, Input::Rows(&case.rows(0, 1)), Wanted::Rows, TOLERANCE);
}

#[test]
fn a_cache_is_cut_between_heads_to_fit_a_binding_and_its_pages_still_move() {
    let case = Case { heads: 6, kv_heads: 3, normed: true, gated: true, ..SMALL };
    let limits =
        wgpu::Limits { max_storage_buffer_binding_size: 140_000, ..wgpu::Limits::defaults() };
    each_size(&open(limits), |gpu| {
        let mut twins = Twins::new(gpu, &case.net(), Capacity { context: 1000, rows: 40 });
        block_on(twins.gpu.allocate_slots(1)).unwrap();
        block_on(twins.cpu.allocate_slots(1)).unwrap();
        let [save, restore] = [Direction::Save, Direction::Restore]
            .map(|direction| [PageCopy { page: 1, slot: 0, direction }]);
        for (pos, rows, copies) in
            [(0, 40, &[][..]), (256, 30, &[]), (256, 9, &save), (286, 1, &restore)]
        {
            let input = Input::Rows(&case.rows(pos, rows));
            let step = Step { copies, ..Step::new(pos, input, Wanted::Rows) };
            let [gpu, cpu] = twins.run(step).map(values);
            assert_close(&gpu, &cpu, TOLERANCE);
        }
    });
}

fn attend(executor: &mut impl Executor, pos: usize, rows: &[f32]) -> Vec<f32> {
    match block_on(executor.step(Step::new(pos, Input::Rows(rows), Wanted::Rows))) {
        Ok(Output::Values(values)) => values,
        other => panic!("{other:?}"),
    }
}

#[test]
fn values_beyond_f16_stay_finite_and_stale_nans_stay_out() {
    each_size(&GPU, |gpu| {
        let mut executor = SMALL.net().on_gpu(gpu, Capacity { context: 40, rows: 40 });
        attend(&mut executor, 0, &vec![f32::NAN; 40 * SMALL.width()]);
        for value in attend(&mut executor, 0, &vec![1e6; 3 * SMALL.width()]) {
            assert!((value - 65_504.0).abs() < 1.0, "{value}");
        }
    });
}
