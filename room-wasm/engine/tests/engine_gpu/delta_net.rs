use futures::executor::block_on;
use pooled_engine::graph::{
    Capacity, DeltaNet, Direction, Executor, Input, Op, StateCopy, Step, Tensor, Vector, Wanted,
};

use crate::twins::{GPU, Net, Twins, assert_close, open, random, values};

const CAPACITY: Capacity = Capacity { context: 512, rows: 67 };
const TOLERANCE: f32 = 2e-5;

/// Its heads' memories last from a token to hundreds.
pub fn layer([key_heads, value_heads]: [usize; 2], head_size: usize, taps: usize) -> Net {
    let mut net = Net::default();
    let mut op = DeltaNet {
        projected: Tensor(0),
        key_heads,
        value_heads,
        head_size,
        taps,
        conv: Vector(0),
        a: net.vector((0..value_heads).map(|head| -2.0 / 3f32.powi(head as i32)).collect()),
        dt_bias: net.vector(random(1, value_heads)),
        norm: net.norm(head_size),
        out: Tensor(1),
    };
    op.conv = net.vector(random(2, op.channels() * taps));
    net.graph.tensors = vec![op.projected_width(), value_heads * head_size];
    (net.graph.output, net.graph.ops) = (op.out, vec![Op::DeltaNet(op)]);
    net
}

fn rows(net: &Net, pos: usize, count: usize) -> Vec<f32> {
    random(pos + count, count * net.graph.tensors[0]).iter().map(|value| 3.0 * value).collect()
}

/// Steps shorter and longer than the convolution, and then a new start.
fn check(net: &Net) {
    let mut twins = Twins::new(&GPU, net, CAPACITY);
    for (pos, count) in [(0, 1), (1, 2), (3, 67), (70, 1), (71, 1), (72, 5), (0, 2), (2, 1)] {
        twins.agree(pos, Input::Rows(&rows(net, pos, count)), Wanted::Rows, TOLERANCE);
    }
}

#[test]
fn three_value_heads_share_each_key_head() {
    check(&layer([2, 6], 128, 4));
}

#[test]
fn odd_counts_small_heads_and_short_convolutions() {
    check(&layer([3, 3], 96, 3));
    check(&layer([1, 5], 32, 2));
}

#[test]
fn gates_far_from_zero_neither_overflow_nor_vanish() {
    let net = layer([1, 5], 32, 2);
    let mut twins = Twins::new(&GPU, &net, CAPACITY);
    let mut x = rows(&net, 0, 20);
    for row in x.chunks_mut(net.graph.tensors[0]) {
        row.iter_mut().rev().take(10).for_each(|gate| *gate *= 60.0);
    }
    twins.agree(0, Input::Rows(&x), Wanted::Rows, TOLERANCE);
}

#[test]
fn a_start_forgets_even_nans() {
    let net = layer([1, 5], 32, 2);
    let mut twins = Twins::new(&GPU, &net, CAPACITY);
    twins.step(0, Input::Rows(&vec![f32::NAN; 3 * net.graph.tensors[0]]), Wanted::Nothing);
    twins.agree(0, Input::Rows(&rows(&net, 0, 3)), Wanted::Rows, TOLERANCE);
}

#[test]
fn checkpoints_are_copied_in_order_within_the_steps_submit() {
    use Direction::{Restore, Save};
    let (net, gpu) = (layer([2, 6], 128, 4), open(wgpu::Limits::defaults()));
    let mut twins = Twins::new(&gpu, &net, CAPACITY);
    block_on(twins.gpu.allocate_checkpoints(2)).unwrap();
    block_on(twins.cpu.allocate_checkpoints(2)).unwrap();
    let mut run = |pos, count, copies: &[(usize, Direction)]| {
        let copies =
            copies.iter().map(|&(checkpoint, direction)| StateCopy { checkpoint, direction });
        let (state_copies, x) = (&copies.collect::<Vec<_>>(), rows(&net, pos, count));
        let step = Step { state_copies, ..Step::new(pos, Input::Rows(&x), Wanted::Rows) };
        let before = gpu.counters();
        let [on_gpu, on_cpu] = twins.run(step).map(values);
        assert_eq!(gpu.counters().since(before).submits, 1);
        assert_close(&on_gpu, &on_cpu, TOLERANCE);
        on_gpu
    };
    run(0, 9, &[]);
    let first = run(9, 4, &[(1, Save)]);
    assert_eq!(run(9, 4, &[(0, Save), (1, Restore)]), first);
    run(13, 1, &[]);
    run(13, 1, &[(1, Restore), (0, Restore)]);
}

#[test]
fn every_count_of_drafts_is_given_back_within_the_next_dispatch() {
    let gpu = open(wgpu::Limits::defaults());
    for net in [layer([2, 6], 128, 4), layer([1, 5], 32, 2)] {
        let (mut twins, mut end) = (Twins::new(&gpu, &net, CAPACITY), 0);
        let of_15 = (0..=15).map(|rejected| (16, 15, rejected));
        let others = [(9, 2, 1), (1, 0, 0), (2, 1, 0), (2, 1, 1), (4, 3, 0), (1, 0, 0), (1, 0, 0)];
        let mut rejected = 0;
        for (count, drafts, then_rejected) in of_15.chain(others) {
            let (pos, before) = (end - rejected, gpu.counters());
            let x = rows(&net, pos, count);
            let step = Step { rejected, drafts, ..Step::new(pos, Input::Rows(&x), Wanted::Rows) };
            let [on_gpu, on_cpu] = twins.run(step).map(values);
            assert_close(&on_gpu, &on_cpu, TOLERANCE);
            let counted = gpu.counters().since(before);
            assert_eq!((counted.dispatches, counted.submits), (1, 1));
            (end, rejected) = (pos + count, then_rejected);
        }
    }
}

#[test]
fn accepted_drafts_leave_the_same_bits_as_plain_rows() {
    let net = layer([2, 6], 128, 4);
    let (x, width) = (rows(&net, 0, 8), net.graph.tensors[0]);
    let mut gpu = net.on_gpu(&GPU, CAPACITY);
    let [plain, drafted] = [(5, 0, 0), (8, 7, 3)].map(|(count, drafts, rejected)| {
        let first = Step::new(0, Input::Rows(&x[..count * width]), Wanted::Nothing);
        block_on(gpu.step(Step { drafts, ..first })).unwrap();
        let second = Step::new(5, Input::Rows(&x), Wanted::Rows);
        values(block_on(gpu.step(Step { rejected, ..second })).unwrap())
    });
    assert_eq!(plain, drafted);
}
