//! Each kind of loss, with the spec's limits in simulated time.

use pooled_protocol::Millis;
use pooled_protocol::frame::ToHost;
use pooled_protocol::pass::{Rows, Values};
use pooled_protocol::pool::{Culprit, Lap, PeerFrame};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{DeviceState, LinkKind, ModelState};

use super::world::{HYBRID, LLAMA, World, alone};

const QUESTION: &str = "Go on.";

/// The host has one layer, two lenders one each, and a third is a spare.
fn in_mid_answer(has_udp: bool) -> World {
    let mut world = World::new(&LLAMA, 1);
    world.net.state.borrow_mut().udp_is_blocked = !has_udp;
    (0..3).for_each(|_| _ = world.lend(1));
    world.wait_until_ready();
    world.wait(2_000);
    world.begin_answer(QUESTION);
    world
}

#[track_caller]
fn assert_whole(world: &mut World, pause: std::ops::Range<Millis>) {
    assert_eq!(world.finish(), Ok(alone(&LLAMA, QUESTION)));
    assert!(pause.contains(&world.pause()), "a pause of {} ms", world.pause());
}

#[test]
fn a_lender_that_leaves_or_is_killed_is_replaced_at_once_and_the_others_keep_their_layers() {
    for (has_udp, says_goodbye, seat) in [(true, true, 0), (true, false, 1), (false, false, 0)] {
        let mut world = in_mid_answer(has_udp);
        let ring = world.ring();
        let lender = &mut world.lenders[ring[seat]];
        if says_goodbye {
            (lender.leave)()
        } else {
            lender.task.kill()
        }
        assert_whole(&mut world, 0..2_000);
        assert_eq!(world.lenders[ring[1 - seat]].knobs.loads.get(), 1);
    }
}

#[test]
fn a_silent_lender_is_stalled_then_lost_and_a_spare_when_it_wakes() {
    let mut world = in_mid_answer(true);
    let sleeper = world.ring()[0];
    world.lenders[sleeper].task.frozen_until = world.net.clock.now() + 9_000;
    world.wait(3_600);
    assert_eq!(world.device(sleeper).state, DeviceState::Stalled);
    assert_whole(&mut world, 4_000..6_500);
    assert_eq!(world.device(sleeper).state, DeviceState::Lost);
    world.wait(5_000);
    assert_eq!(world.device(sleeper).state, DeviceState::Spare);
}

#[test]
fn a_short_silence_only_holds_the_answer() {
    let mut world = in_mid_answer(true);
    let ring = world.ring();
    world.lenders[ring[1]].task.frozen_until = world.net.clock.now() + 4_000;
    assert_whole(&mut world, 3_500..4_500);
    assert_eq!(world.ring(), ring);
}

#[test]
fn a_host_that_wakes_does_not_blame_its_lenders() {
    let mut world = in_mid_answer(true);
    let ring = world.ring();
    world.freeze_host(8_000);
    assert_whole(&mut world, 8_000..8_500);
    assert_eq!(world.ring(), ring);
    assert!(world.lenders.iter().all(|lender| lender.knobs.deals.get() <= 1));
}

#[test]
fn a_lender_that_is_heard_but_computes_nothing_is_put_out() {
    for seat in 0..2 {
        let mut world = in_mid_answer(true);
        let hung = world.ring()[seat];
        world.lenders[hung].knobs.hangs.set(true);
        assert_whole(&mut world, 10_000..12_000);
        assert!(
            matches!(world.device(hung).state, DeviceState::Out(why) if why.code == Code::DeviceLost)
        );
    }
}

#[test]
fn a_relay_restart_costs_no_deal() {
    for has_udp in [true, false] {
        let mut world = in_mid_answer(has_udp);
        let ring = world.ring();
        world.net.stop_relay(20_000);
        world.wait(10_000);
        // Only the asker needs the relay where the links are direct.
        assert_eq!(world.view().turns.is_empty(), has_udp);
        assert_whole(&mut world, 20_000..24_000);
        assert_eq!(world.ring(), ring);
        assert!(ring.iter().all(|&lender| world.lenders[lender].knobs.loads.get() == 1));
    }
}

#[test]
fn a_dead_channel_falls_back_to_the_relay_and_a_new_one_is_tried() {
    let mut world = in_mid_answer(true);
    let kinds = |world: &World| {
        Vec::from_iter(world.view().pool.devices.iter().map(|d| d.link.unwrap().kind))
    };
    let ring = world.ring();
    assert_eq!(kinds(&world), [LinkKind::Direct; 4]);
    world.net.state.borrow_mut().udp_is_blocked = true;
    assert_whole(&mut world, 1_000..3_000);
    world.wait(2_000);
    assert_eq!((kinds(&world), world.ring()), (vec![LinkKind::Relayed; 4], ring));
    world.net.state.borrow_mut().udp_is_blocked = false;
    world.wait(30_000);
    assert_eq!(kinds(&world), [LinkKind::Direct; 4]);
}

fn values(frame: &mut PeerFrame) -> Option<&mut Vec<u8>> {
    let PeerFrame::Lap(Lap { pass: Some(pass), .. }) = frame else { return None };
    let Rows::Activations { values: Values::F32(bytes), .. } = &mut pass.rows else { return None };
    Some(bytes)
}

#[test]
fn bad_data_puts_its_sender_out_and_never_reaches_the_answer() {
    let faults: [fn(&mut PeerFrame); 7] = [
        |frame| values(frame).into_iter().for_each(|bytes| bytes.fill(0x7e)),
        |frame| values(frame).into_iter().for_each(|bytes| bytes[..4].fill(0xff)),
        |frame| values(frame).into_iter().for_each(|bytes| bytes.truncate(12)),
        |frame| {
            if let PeerFrame::Lap(lap) = frame {
                lap.pass = None
            }
        },
        |frame| {
            if let PeerFrame::Lap(lap) = frame {
                lap.seq += 2
            }
        },
        |frame| {
            if let PeerFrame::Lap(Lap { pass: Some(pass), .. }) = frame {
                pass.pos = u32::MAX
            }
        },
        |frame| {
            if let PeerFrame::Lap(Lap { pass: Some(pass), .. }) = frame {
                pass.rows = Rows::Tokens(vec![1])
            }
        },
    ];
    for (fault, seat) in faults.into_iter().flat_map(|fault| [(fault, 0), (fault, 1)]) {
        let mut world = in_mid_answer(true);
        let culprit = world.ring()[seat];
        world.lenders[culprit].knobs.tamper.set(Some(fault));
        assert_whole(&mut world, 0..1_000);
        assert!(matches!(world.device(culprit).state, DeviceState::Out(_)));

        // Joining again does not help it, though lending is open.
        let again = world.lend_as(world.lenders[culprit].key.clone(), 1, |_| {});
        world.wait(3_000);
        assert!(matches!(world.device(again).state, DeviceState::Out(_)));
    }
}

#[test]
fn a_turn_waits_a_minute_for_pledges_and_the_room_resumes_by_itself() {
    let mut world = World::running(&HYBRID, 2, &[2]);
    world.begin_answer(QUESTION);
    world.lenders[0].task.kill();
    world.wait(50_000);
    assert_eq!(
        world.view().pool.missing,
        HYBRID.needs.missing(HYBRID.pledge(pooled_protocol::pool::DeviceId::HOST, 2), [])
    );
    world.lend(2);
    assert_eq!(world.finish(), Ok(alone(&HYBRID, QUESTION)));

    world.begin_answer(QUESTION);
    world.lenders[1].task.kill();
    let start = world.net.clock.now();
    assert_eq!(world.finish().unwrap_err().code.name(), "room_short");
    assert!((60_000..62_000).contains(&(world.net.clock.now() - start)));
    assert!(matches!(world.view().model, ModelState::Short { .. }));
    world.lend(2);
    world.wait_until_ready();
    assert_eq!(world.answer(QUESTION), alone(&HYBRID, QUESTION));
}

#[test]
fn a_turn_that_waits_for_pledges_can_be_cancelled() {
    let mut world = World::running(&LLAMA, 1, &[2]);
    world.begin_answer(QUESTION);
    world.lenders[0].task.kill();
    world.wait(5_000);
    world.cancel();
    world.wait(1_000);
    world.lend(2);
    world.wait_until_ready();
    assert_eq!(world.answer("Another."), alone(&LLAMA, "Another."));
}

#[test]
fn a_turn_survives_three_losses_and_not_four() {
    for losses in [3, 4] {
        let mut world = World::running(&LLAMA, 1, &[2; 5]);
        world.ask(QUESTION);
        for _ in 0..losses {
            let written = world.text().len();
            world.run_until(|world| world.text().len() > written + 1);
            (world.lenders[world.ring()[0]].leave)();
        }
        let expected =
            if losses == 3 { Ok(alone(&LLAMA, QUESTION)) } else { Err(Code::DeviceLost) };
        assert_eq!(world.finish().map_err(|problem| problem.code), expected);
    }
}

#[test]
fn a_device_that_fails_to_load_gets_half_and_then_nothing() {
    let mut world = World::new(&LLAMA, 0);
    let failing = world.lend(3);
    world.lenders[failing].knobs.tamper.set(Some(|frame| {
        if let PeerFrame::Loaded { epoch, .. } = *frame {
            let problem = Problem::new(Code::OutOfMemory, "No \u{1b}memory.");
            *frame = PeerFrame::Fault { epoch, culprit: Culprit::Itself, problem };
        }
    }));
    world.wait(5_000);
    let [one, two] = [1, 2].map(|layers| LLAMA.pledge(world.id(failing), layers));
    assert!((one..two).contains(&world.device(failing).pledge.unwrap()));
    world.lend(2);
    world.wait(5_000);
    assert!(
        matches!(world.device(failing).state, DeviceState::Out(why) if why.message == "No memory.")
    );

    world.lenders[failing].knobs.tamper.set(None);
    world.send(ToHost::Approve { device: world.id(failing), allow: true });
    world.wait_until_ready();
    assert_eq!(world.answer(QUESTION), alone(&LLAMA, QUESTION));
}

#[test]
fn two_lenders_that_fall_silent_together_cost_one_wait() {
    let mut world = World::running(&LLAMA, 1, &[1; 4]);
    world.begin_answer(QUESTION);
    let ring = world.ring();
    for (lender, delay) in ring.iter().zip([600, 0]) {
        world.lenders[*lender].task.frozen_until = Millis::MAX;
        world.wait(delay);
    }
    assert_whole(&mut world, 4_000..7_000);
    assert_eq!(world.device(ring[1]).pledge, Some(LLAMA.pledge(world.id(ring[1]), 1)));
}

/// It begins to load, and never says that it has finished.
fn stuck_in_loading(world: &mut World) -> usize {
    let stuck = world.lend(2);
    world.lenders[stuck].knobs.tamper.set(Some(|frame| {
        if let PeerFrame::Loaded { epoch, .. } = *frame {
            *frame = PeerFrame::Status { epoch, laps_done: 0, to_next: None };
        }
    }));
    world.wait(3_000);
    assert!(matches!(world.device(stuck).state, DeviceState::Loading(Some(_))));
    stuck
}

#[test]
fn a_lender_whose_load_gets_no_further_is_put_out() {
    let mut world = World::new(&LLAMA, 1);
    let stuck = stuck_in_loading(&mut world);
    let sound = world.lend(2);
    world.wait_until_ready();
    assert_eq!(world.ring(), [sound]);
    assert!(matches!(world.device(stuck).state, DeviceState::Out(_)));
}

#[test]
fn only_a_death_while_loading_halves_a_pledge_and_a_new_pledge_starts_afresh() {
    for (dies, layers, runs) in [(false, 2, true), (true, 2, false), (true, 3, true)] {
        let mut world = World::new(&LLAMA, 1);
        let first = stuck_in_loading(&mut world);
        let lender = &mut world.lenders[first];
        if dies {
            lender.task.kill()
        } else {
            (lender.leave)()
        }
        world.wait(45_000);
        world.lend_as(world.lenders[first].key.clone(), layers, |_| {});
        world.wait(3_000);
        assert_eq!(matches!(world.view().model, ModelState::Ready(_)), runs);
    }
}

#[test]
fn a_lender_whose_heartbeats_wait_behind_its_laps_is_not_lost() {
    let mut world = World::new(&LLAMA, 1);
    world.net.state.borrow_mut().udp_is_blocked = true;
    (0..2).for_each(|_| _ = world.lend(1));
    world.wait_until_ready();
    let question = "x".repeat(900);
    world.net.state.borrow_mut().uplink_rate = Some(50);
    assert_eq!(world.answer(&question), alone(&LLAMA, &question));
    assert!(world.lenders.iter().all(|lender| lender.knobs.deals.get() == 1));
}
