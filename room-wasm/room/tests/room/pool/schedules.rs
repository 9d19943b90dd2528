//! A thousand seeded schedules of faults, each of which must end in the whole answer.

use std::ops::Range;

use fastrand::Rng;
use pooled_protocol::Millis;
use pooled_protocol::pool::PeerFrame;

use super::world::{HYBRID, LLAMA, TOKENS, World, alone};

const QUESTION: &str = "Who lends?";

#[test]
fn every_answer_is_whole_in_the_first_five_hundred_schedules() {
    run(0..500);
}

#[test]
fn every_answer_is_whole_in_the_second_five_hundred_schedules() {
    run(500..1_000);
}

fn run(seeds: Range<u64>) {
    let models = [&*LLAMA, &*HYBRID].map(|model| (model, alone(model, QUESTION)));
    let mut paused = 0;
    for seed in seeds.clone() {
        println!("seed {seed}");
        let (rng, (model, expected)) =
            (&mut Rng::with_seed(seed), &models[usize::from(seed % 25 == 0)]);
        let mut world = World::new(model, rng.u32(0..=1));
        let mut net = world.net.state.borrow_mut();
        (net.relay_delay, net.direct_delay, net.udp_is_blocked) =
            (rng.u64(..80), rng.u64(..50), rng.bool());
        drop(net);
        (0..rng.u32(2..=3)).for_each(|_| _ = world.lend(2));
        world.wait_until_ready();
        world.wait(rng.u64(..3_000));
        world.ask(QUESTION);
        let first = rng.usize(..TOKENS - 4);
        world.run_until(|world| world.text().len() >= first);
        let mut relay_has_stopped = false;
        for _ in 0..rng.u32(1..=3) {
            fault(&mut world, rng, &mut relay_has_stopped);
            let gap = rng.choice([0, 50, 1_000, 8_000]).unwrap();
            world.wait(rng.u64(..=gap));
        }
        assert_eq!(world.finish().as_ref(), Ok(expected), "seed {seed}");
        paused += u64::from(world.pause() > 500);
    }
    assert!(paused > (seeds.end - seeds.start) / 2, "only {paused} answers felt their faults");
}

fn fault(world: &mut World, rng: &mut Rng, relay_has_stopped: &mut bool) {
    let (kind, now) = (rng.u8(..8), world.net.clock.now());
    let victim = rng.choice(world.ring()).unwrap_or_else(|| rng.usize(..world.lenders.len()));
    println!("  at {now} ms, fault {kind}, lender {victim}");
    let lender = &mut world.lenders[victim];
    match kind {
        0 => lender.task.kill(),
        1 => (lender.leave)(),
        2 => lender.task.frozen_until = Millis::MAX,
        3 => lender.task.frozen_until = now + rng.u64(..40_000),
        4 => lender.knobs.hangs.set(true),
        5 => lender.knobs.tamper.set(Some(|frame| {
            if let PeerFrame::Lap(lap) = frame {
                lap.seq += 1;
            }
        })),
        // Two outages could add up to more than a link survives.
        6 if !std::mem::replace(relay_has_stopped, true) => {
            return world.net.stop_relay(rng.u64(..12_000));
        }
        _ => return world.net.state.borrow_mut().udp_is_blocked ^= true,
    }
    let late = world.lend(2);
    world.lenders[late].task.frozen_until = now + rng.u64(..20_000);
}
