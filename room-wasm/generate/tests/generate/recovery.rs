//! An answer outlives the devices that it began on.

use fastrand::Rng;
use pooled_protocol::event::Event;
use pooled_protocol::options::Speculate;
use pooled_protocol::problem::Code;

use crate::harness::{Heard, ask};
use crate::speculation::{exchange, harness, letters};
use crate::stages::Stagehand;

fn answer(heard: &Heard) -> Vec<&Event> {
    let is_answer = |event: &&Event| matches!(event, Event::Piece { .. } | Event::Finished { .. });
    heard.events.iter().filter(is_answer).collect()
}

#[test]
fn no_token_is_lost_or_repeated_wherever_a_device_is_lost() {
    let mut losses = 0;
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (slots, checkpoints) = (rng.u32(..4), rng.bool().then_some(3));
        let hand = || Stagehand { slots, checkpoints, ..Stagehand::default() };
        let lost_passes: Vec<_> = (0..3).map(|_| rng.usize(..120)).collect();
        let shaky = Stagehand { lost_passes: lost_passes.clone(), ..hand() };
        let speculate = if rng.bool() { Speculate::Auto } else { Speculate::Off };
        let (mut shaky, mut steady) =
            (harness(speculate, 3, shaky), harness(Speculate::Off, 1, hand()));
        let text = letters(&mut rng, 100);
        let (request, script) = exchange(&mut rng, &text);
        let [with, without] = [&mut shaky, &mut steady].map(|side| side.run(&request, &script));
        assert_eq!(answer(&with), answer(&without), "seed {seed}");
        assert_eq!(with.without_speed().1, without.without_speed().1, "seed {seed}");
        assert!(shaky.hand.borrow().picks == steady.hand.borrow().picks, "seed {seed}");
        losses +=
            lost_passes.iter().filter(|&&pass| pass < shaky.hand.borrow().passes.len()).count();
    }
    assert!(losses > 300, "{losses}");
}

#[test]
fn an_answer_that_waits_for_a_deal_can_be_stopped() {
    let hand = Stagehand { lost_passes: vec![5], stays_broken: true, ..Stagehand::default() };
    let heard = harness(Speculate::Off, 2, hand).run(&ask("Hi"), "A long answer.");
    assert!(!heard.texts(0).is_empty());
    assert!(matches!(heard.events.last(), Some(Event::Failed(why)) if why.code == Code::Stopped));
}
