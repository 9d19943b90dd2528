//! Several picks in one step.

use futures::executor::block_on;
use pooled_engine::gpu::{Counters, Gpu};
use pooled_engine::graph::{Capacity, Executor, Head, Input, Step, Wanted, WeightType};
use pooled_protocol::pass::{Nudge, Pick};
use pooled_protocol::problem::Code;

use crate::sampling::agree_on_picks;
use crate::twins::{GPU, Net, Twins, each_variant, open, random};

const TOKENS: u32 = 2003;
const WIDTH: usize = 64;

fn head_alone(gpu: &Gpu) -> Twins {
    let mut net = Net::default();
    net.tensor(WIDTH);
    let weight = net.matrix(TOKENS as usize, WIDTH, WeightType::F32);
    net.graph.head = Some(Head { norm: net.norm(WIDTH), weight });
    Twins::new(gpu, &net, Capacity { context: 32, rows: 21 })
}

/// Neighbours differ in every setting. Each nudges about one token in `sparseness`.
pub fn varied_picks(count: usize, vocabulary: u32, sparseness: u32, seed: usize) -> Vec<Pick> {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    let pick = |index: usize| {
        let nudge = |token| {
            let nudge = Nudge { token, bias: 4.0 * rng.f32() - 1.0, repeat: 1.3, penalty: 0.5 };
            (rng.u32(..sparseness) == 0).then_some(nudge)
        };
        let nudges = (0..vocabulary).rev().filter_map(nudge).collect();
        let mask = (0..vocabulary.div_ceil(32)).map(|_| rng.u32(..)).collect();
        Pick {
            logprobs: [Some(0), Some(2), None, Some(5)][index % 4],
            nudges,
            vocabulary,
            mask: (index % 3 == 1).then_some(mask),
            temperature: [0.6, 0.0, 1.0][index % 3],
            top_k: [0, 20][index % 2],
            top_p: [1.0, 0.5, 0.9, 0.8, 1.0][index % 5],
            min_p: [0.0, 0.0, 0.0, 0.1][index % 4],
            random: rng.u64(..),
        }
    };
    (0..count).map(pick).collect()
}

fn cost(gpu: &Gpu, twins: &mut Twins, input: Input, picks: &[Pick]) -> Counters {
    let before = gpu.counters();
    agree_on_picks(twins.step(0, input, Wanted::Tokens { picks, ahead: false }), picks);
    gpu.counters().since(before)
}

#[test]
fn each_follows_its_own_row_and_settings_in_the_same_four_dispatches() {
    each_variant(&open(wgpu::Limits::defaults()), |gpu| {
        let mut twins = head_alone(gpu);
        for count in [16, 1, 2, 5, 9] {
            let (x, picks) = (random(count, 21 * WIDTH), varied_picks(count, TOKENS, 40, count));
            let entries = picks.iter().map(|pick| 1 + u64::from(pick.logprobs.unwrap_or(0)));
            let readback_bytes = 8 * entries.sum::<u64>();
            let expected =
                Counters { dispatches: 4, submits: 1, readback_bytes, ..Counters::default() };
            for input in [Input::Rows(&x), Input::HeadRows(&x[..count * WIDTH])] {
                assert_eq!(cost(gpu, &mut twins, input, &picks), expected);
            }
        }
    });
}

#[test]
fn all_may_nudge_every_token() {
    let gpu = open(wgpu::Limits::defaults());
    let (x, picks) = (random(1, 16 * WIDTH), varied_picks(16, TOKENS, 1, 1));
    let counted = cost(&gpu, &mut head_alone(&gpu), Input::HeadRows(&x), &picks);
    assert_eq!((counted.submits, counted.buffers), (17, 0));
}

#[test]
fn a_later_picks_failure_fails_the_step_and_leaves_no_trace() {
    let (mut twins, mut x) = (head_alone(&GPU), random(1, 3 * WIDTH));
    let mut picks = varied_picks(3, TOKENS, 40, 1);
    let mut failure = |x: &[f32], picks: &[Pick]| {
        let step = Step::new(0, Input::HeadRows(x), Wanted::Tokens { picks, ahead: false });
        block_on(twins.gpu.step(step)).unwrap_err().code
    };
    picks[2].mask = Some(vec![0; 63]);
    assert_eq!(failure(&x, &picks), Code::BadRequest);
    x[WIDTH] = f32::NAN;
    assert_eq!(failure(&x, &picks[..2]), Code::BadNumbers);
    cost(&GPU, &mut twins, Input::HeadRows(&x[..WIDTH]), &picks[..1]);
}
