//! The CPU's sampler against a plain one that sorts, and against the distribution it should have.

use fastrand::Rng;
use futures::executor::block_on;
use pooled_engine::WeightType;
use pooled_engine::cpu::CpuExecutor;
use pooled_engine::graph::*;
use pooled_protocol::pass::{Nudge, Pick, Picked};

/// A head whose logits are `logits`: they are its first column, and its input is all ones.
fn head(logits: &[f32]) -> impl FnMut(&Pick) -> Picked + use<> {
    let graph = Graph {
        tensors: vec![32],
        matrices: vec![MatrixShape {
            rows: logits.len(),
            columns: 32,
            weight_type: WeightType::F32,
        }],
        vectors: vec![32],
        head: Some(Head { norm: Norm { weight: Vector(0), epsilon: 0.0 }, weight: Matrix(0) }),
        ..Graph::default()
    };
    let mut executor = CpuExecutor::new(&graph, Capacity { context: 1, rows: 1 }).unwrap();
    let rows: Vec<f32> =
        logits.iter().flat_map(|&logit| [logit].into_iter().chain([0.0; 31])).collect();
    block_on(executor.write_rows(Matrix(0), 0, bytemuck::cast_slice(&rows))).unwrap();
    executor.write_vector(Vector(0), &[1.0; 32]);
    move |pick| {
        let step = Step::new(0, Input::HeadRows(&[1.0; 32]), Wanted::token(pick));
        match block_on(executor.step(step)) {
            Ok(Output::Tokens(mut picked)) => picked.remove(0),
            other => panic!("{other:?}"),
        }
    }
}

/// The tokens that a pick may draw, the likeliest first, with their probabilities.
fn survivors(logits: &[f32], pick: &Pick) -> Vec<(u32, f64)> {
    let mut logits = logits.to_vec();
    for Nudge { token, bias, repeat, penalty } in &pick.nudges {
        let x = logits[*token as usize] + bias;
        logits[*token as usize] = if x > 0.0 { x / repeat } else { x * repeat } - penalty;
    }
    let allowed = |token: u32| {
        pick.mask.as_ref().is_none_or(|mask| mask[token as usize / 32] >> (token % 32) & 1 == 1)
    };
    let weight = |logit: f32| (f64::from(logit) / f64::from(pick.temperature)).exp();
    let mut tokens: Vec<_> = (0..pick.vocabulary)
        .filter(|&t| allowed(t))
        .map(|t| (t, weight(logits[t as usize])))
        .collect();
    tokens.sort_by(|a, b| b.1.total_cmp(&a.1));
    let total = |tokens: &[(u32, f64)]| tokens.iter().map(|token| token.1).sum::<f64>();

    let kth = tokens.get((pick.top_k as usize).wrapping_sub(1)).map_or(0.0, |token| token.1);
    tokens.retain(|token| token.1 >= kth);
    let mut missing = total(&tokens) * f64::from(pick.top_p);
    let last = tokens
        .iter()
        .find(|token| {
            missing -= token.1;
            missing <= 0.0
        })
        .map_or(0.0, |token| token.1);
    let floor = last.max(tokens[0].1 * f64::from(pick.min_p));
    tokens.retain(|token| token.1 >= floor);
    tokens.iter().map(|&(token, weight)| (token, weight / total(&tokens))).collect()
}

#[test]
fn draws_follow_the_distribution_of_the_surviving_tokens() {
    const DRAWS: usize = 4_000;
    let mut rng = Rng::with_seed(4);
    // In quarters, so that many are equal.
    let logits: Vec<f32> =
        (0..301).map(|_| (rng.f32().powi(6) * 32.0).round() / 4.0 - 2.0).collect();
    let warm = || Pick { temperature: 0.9, ..Pick::greedy(301) };
    let nudges =
        (0..301).step_by(2).map(|token| Nudge { token, bias: 1.0, repeat: 1.5, penalty: 0.25 });
    let picks = [
        warm(),
        Pick { top_k: 5, ..warm() },
        Pick { top_k: 40, top_p: 0.6, temperature: 2.0, ..warm() },
        Pick { top_p: 0.0, ..warm() },
        Pick { top_p: 0.8, top_k: 1_000, ..warm() },
        Pick { min_p: 0.2, vocabulary: 170, ..warm() },
        Pick { mask: Some(vec![0x0101_0300; 10]), top_k: 3, ..warm() },
        Pick { nudges: nudges.collect(), top_k: 12, ..warm() },
    ];
    let mut draw = head(&logits);
    for mut pick in picks {
        let mut counts = vec![0.0; logits.len()];
        for _ in 0..DRAWS {
            pick.random = rng.u64(..);
            counts[draw(&pick).token as usize] += 1.0;
        }
        for (token, probability) in survivors(&logits, &pick) {
            let (count, mean) =
                (std::mem::take(&mut counts[token as usize]), probability * DRAWS as f64);
            assert!(
                (count - mean).abs() < 4.5 * mean.sqrt() + 2.0,
                "{token}: {count}, not {mean}, in {pick:?}"
            );
        }
        assert_eq!(counts.iter().sum::<f64>(), 0.0, "a dropped token was drawn in {pick:?}");
    }
}

#[test]
fn greedy_takes_the_lowest_of_equals_and_logprobs_are_the_models_own() {
    let mut logits = vec![-1.0; 100];
    (logits[70], logits[40], logits[3], logits[99]) = (2.0, 2.0, 1.0, 5.0);
    let normalizer = logits.iter().map(|x: &f32| x.exp()).sum::<f32>().ln();
    let mut draw = head(&logits);
    let picked = draw(&Pick { logprobs: Some(5), ..Pick::greedy(99) });
    let logprobs = picked.logprobs.unwrap();
    assert_eq!(picked.token, 40);
    assert_eq!(logprobs.top.iter().map(|top| top.0).collect::<Vec<_>>(), [99, 40, 70, 3, 0]);
    for (token, logprob) in logprobs.top.into_iter().chain([(40, logprobs.chosen)]) {
        assert!((logprob - (logits[token as usize] - normalizer)).abs() < 1e-5);
    }
    assert_eq!(draw(&Pick { temperature: 1e-38, ..Pick::greedy(100) }).token, 99);
    assert_eq!(draw(&Pick { logprobs: Some(0), ..Pick::greedy(100) }).logprobs.unwrap().top, []);
}
