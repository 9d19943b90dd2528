use futures::executor::block_on;
use pooled_engine::graph::{
    Capacity, Executor, Head, Input, Norm, Output, Step, Wanted, WeightType,
};
use pooled_protocol::pass::{Nudge, Pick, Picked};
use pooled_protocol::problem::Code;

use crate::twins::{GPU, Net, Twins, random};

const ONES: Input = Input::HeadRows(&[1.0; 32]);

/// Executors whose head makes exactly these logits of a row of ones.
fn with_logits(logits: &[f32]) -> Twins {
    let mut net = Net::default();
    net.tensor(32);
    let mut weights = vec![0.0; 32 * logits.len()];
    weights.iter_mut().step_by(32).zip(logits).for_each(|(weight, logit)| *weight = *logit);
    let weight = net.matrix_of(&weights, 32, WeightType::F32);
    net.graph.head = Some(Head { norm: Norm { epsilon: 0.0, ..net.norm(32) }, weight });
    net.vectors[0].fill(1.0);
    Twins::new(&GPU, &net, Capacity { context: 1, rows: 1 })
}

/// Both must pick the same.
#[track_caller]
fn pick_on_both(twins: &mut Twins, pick: &Pick) -> Picked {
    agree_on_picks(twins.step(0, ONES, Wanted::token(pick)), std::slice::from_ref(pick)).remove(0)
}

/// Returns the GPU's.
#[track_caller]
pub fn agree_on_picks(outputs: [Output; 2], picks: &[Pick]) -> Vec<Picked> {
    let [gpu, cpu] = outputs.map(|output| match output {
        Output::Tokens(picked) if picked.len() == picks.len() => picked,
        _ => panic!("a token was wanted for each pick, not {output:?}"),
    });
    for (index, pick) in picks.iter().enumerate() {
        assert_same(&gpu[index], &cpu[index], pick);
    }
    gpu
}

#[track_caller]
fn assert_same(gpu: &Picked, cpu: &Picked, pick: &Pick) {
    let Pick { temperature, top_k, top_p, min_p, random, .. } = pick;
    let settings = format!("T {temperature}, k {top_k}, p {top_p}, min-p {min_p}, random {random}");
    assert_eq!(gpu.token, cpu.token, "{settings}");
    let [on_gpu, on_cpu] = [gpu, cpu].map(|picked| {
        let lists = picked
            .logprobs
            .iter()
            .map(|all| [&[(picked.token, all.chosen)], &all.top[..]].concat());
        lists.flatten().collect::<Vec<_>>()
    });
    assert_eq!(on_gpu.len(), on_cpu.len());
    for (gpu, cpu) in on_gpu.iter().zip(&on_cpu) {
        assert!(gpu.0 == cpu.0 && (gpu.1 - cpu.1).abs() < 1e-3, "{on_gpu:?} against {on_cpu:?}");
    }
}

fn nudges(vocabulary: u32) -> Vec<Nudge> {
    let nudge =
        |(token, bias): (u32, f32)| Nudge { token, bias: 9.0 * bias, repeat: 1.3, penalty: 0.5 };
    (0..vocabulary).rev().filter(|token| token % 7 < 2).zip(random(5, 900)).map(nudge).collect()
}

/// Each filter alone, at its ends, and together with the others.
fn check_settings(logits: &[f32]) {
    let mut twins = with_logits(logits);
    let vocabulary = logits.len() as u32 - 3;
    let mut rng = fastrand::Rng::with_seed(3);
    let mask: Vec<u32> = logits.chunks(32).map(|_| rng.u32(..) & rng.u32(..)).collect();
    let settings = [
        (0.0, 0, 1.0, 0.0),
        (1.0, 0, 1.0, 0.0),
        (0.2, 0, 0.9, 0.0),
        (1.0, 0, 0.3, 0.0),
        (1.0, 0, 0.0, 0.0),
        (2.0, 1, 1.0, 0.0),
        (0.7, 20, 0.8, 0.0),
        (2.0, 1000, 1.0, 0.0),
        (2.0, u32::MAX, 0.95, 0.0),
        (1.5, 0, 1.0, 0.3),
        (1.0, 0, 1.0, 1.0),
        (1.2, 40, 0.9, 0.1),
    ];
    for (temperature, top_k, top_p, min_p) in settings {
        for round in 0..4 {
            let pick = Pick {
                logprobs: [None, Some(0), Some(20), Some(3)][round],
                nudges: if round % 2 == 1 { nudges(vocabulary) } else { Vec::new() },
                vocabulary,
                mask: (round >= 2).then(|| mask.clone()),
                temperature,
                top_k,
                top_p,
                min_p,
                random: rng.u64(..),
            };
            pick_on_both(&mut twins, &pick);
        }
    }
}

#[test]
fn a_large_vocabulary_with_a_few_likely_tokens() {
    check_settings(
        &random(1, 151_936)
            .iter()
            .map(|x| 3.0 * (1.0 - x.abs()).ln().abs().min(12.0))
            .collect::<Vec<_>>(),
    );
}

#[test]
fn a_flat_vocabulary_that_ends_inside_a_chunk() {
    check_settings(&random(2, 20_011).iter().map(|x| x - 2.0).collect::<Vec<_>>());
}

#[test]
fn many_equal_logits() {
    check_settings(&random(3, 9001).iter().map(|x| (3.0 * x).round()).collect::<Vec<_>>());
}

#[test]
fn fewer_tokens_than_alternatives() {
    check_settings(&random(4, 13));
}

#[test]
fn draws_follow_the_distribution_and_keep_equals() {
    // Top-k keeps five for a k of four. The three largest of those hold 13/15, which top-p keeps.
    let weights = [1.0_f32, 7.0, 0.5, 3.0, 1.0, 3.0, 0.9];
    let mut twins = with_logits(&weights.map(|weight| 2.0 * weight.ln()));
    for (top_p, kept) in [(1.0, [1, 7, 0, 3, 1, 3, 0]), (0.5, [0, 7, 0, 3, 0, 3, 0])] {
        let mut counts = [0.0; 7];
        for random in 0..1500 {
            let pick = Pick { temperature: 2.0, top_k: 4, top_p, random, ..Pick::greedy(7) };
            counts[pick_on_both(&mut twins, &pick).token as usize] += 1.0;
        }
        for (count, weight) in counts.iter().zip(kept) {
            let expected = 1500.0 * f64::from(weight) / f64::from(kept.iter().sum::<i32>());
            assert!((count - expected).abs() <= 4.0 * expected.sqrt(), "{counts:?} for {kept:?}");
        }
    }
}

fn failure(logits: &[f32], want: Wanted) -> Code {
    block_on(with_logits(logits).gpu.step(Step::new(0, ONES, want))).unwrap_err().code
}

#[test]
fn a_logit_that_is_not_finite_is_an_error_even_where_masked() {
    let pick =
        Pick { mask: Some(vec![1, 0]), temperature: 1.0, logprobs: Some(2), ..Pick::greedy(64) };
    for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        let mut logits = random(1, 64);
        logits[50] = bad;
        assert_eq!(failure(&logits, Wanted::token(&pick)), Code::BadNumbers);
        assert_eq!(failure(&logits, Wanted::Logits), Code::BadNumbers);
    }
}

#[test]
fn an_empty_mask_is_an_error() {
    let pick = Pick { mask: Some(vec![0, 0]), temperature: 1.0, ..Pick::greedy(64) };
    assert_eq!(failure(&random(1, 64), Wanted::token(&pick)), Code::BadRequest);
}
