//! Who may lend, and when layers are dealt.

use pooled_protocol::event::Event;
use pooled_protocol::frame::ToHost;
use pooled_protocol::invite::DeviceKey;
use pooled_protocol::options::{ModelName, ModelOptions, Split};
use pooled_protocol::pass::Want;
use pooled_protocol::pool::{DeviceId, Lap, PeerFrame};
use pooled_protocol::problem::Code;
use pooled_protocol::view::{DeviceState, LinkKind, ModelState};

use super::world::{HYBRID, LLAMA, World, alone};

fn layer_counts(world: &World) -> Vec<usize> {
    world.view().pool.devices.iter().map(|device| device.layers.len()).collect()
}

fn missing(world: &World) -> u64 {
    let ModelState::Short { problem, .. } = world.view().model else {
        panic!("{:?}", world.view())
    };
    let Code::PledgesShort { missing } = problem.code else { panic!("{problem}") };
    missing
}

#[test]
fn a_ring_answers_as_one_device_does_and_keeps_its_cache() {
    let long = "The quick brown fox. ".repeat(50);
    for (model, host, lenders) in [(&*LLAMA, 0, &[1, 1, 1][..]), (&*HYBRID, 1, &[1, 2])] {
        let mut world = World::running(model, host, lenders);
        assert_eq!(world.ring().len(), lenders.len());
        for question in ["Hi.", &long, &long] {
            assert_eq!(world.answer(question), alone(model, question));
        }
        let Some(Event::Done(usage)) = world.last_event() else { unreachable!() };
        assert!(usage.cached > Some(1_000), "{usage:?}");
    }
}

#[test]
fn a_prompts_passes_follow_each_other_round_the_ring() {
    let mut world = World::running(&LLAMA, 1, &[1, 1]);
    world.net.state.borrow_mut().direct_delay = 200;
    world.net.state.borrow_mut().relay_delay = 200;
    let start = world.net.clock.now();
    world.ask(&"x".repeat(1_900));
    world.run_until(|world| !world.text().is_empty());
    // Ten passes, of which each would take 660 ms alone.
    assert!(world.net.clock.now() - start < 3_300, "{}", world.net.clock.now() - start);
}

#[test]
fn a_lender_is_sent_no_tokens_and_no_picks() {
    let mut world = World::running(&LLAMA, 1, &[1, 1]);
    world.lenders[world.ring()[0]].knobs.tamper.set(Some(|frame| {
        if let PeerFrame::Lap(Lap { pass: Some(pass), .. }) = frame {
            assert!(matches!(pass.want, Want::Nothing | Want::Rows { .. }));
        }
    }));
    assert_eq!(world.answer("Hi."), alone(&LLAMA, "Hi."));
}

#[test]
fn a_model_waits_for_exactly_what_it_says_is_missing() {
    let mut world = World::new(&LLAMA, 1);
    world.wait(1_000);
    let bytes = missing(&world);
    world.ask("Hi.");
    assert_eq!(world.finish().unwrap_err().code.name(), "room_short");
    world.lend_as(DeviceKey::generate(), 3, |lending| lending.pledge.bytes = bytes - 1);
    world.wait(3_000);
    assert!((1..bytes).contains(&missing(&world)));
    (world.lenders[0].leave)();
    world.wait(1_000);
    assert_eq!(missing(&world), bytes);
    world.lend_as(DeviceKey::generate(), 3, |lending| lending.pledge.bytes = bytes);
    world.wait_until_ready();
    assert_eq!(layer_counts(&world), [1, 2]);
}

#[test]
fn a_lender_gets_nothing_until_the_host_approves_and_is_known_when_it_returns() {
    let mut world = World::with(&LLAMA, 1, |hosting, _| hosting.open_lending = false);
    let [denied, approved] = [(); 2].map(|()| world.lend(2));
    world.wait(3_000);
    assert_eq!(
        (world.device(approved).state, world.net.state.borrow().calls_made),
        (DeviceState::Asking, 0)
    );
    world.as_asker(ToHost::Approve { device: world.id(denied), allow: true });
    world.wait(1_000);
    assert_eq!(world.refusal().unwrap().code, Code::Forbidden);

    world.send(ToHost::Approve { device: world.id(denied), allow: false });
    world.wait(3_000);
    assert_eq!(world.net.state.borrow().calls_made, 0);
    world.send(ToHost::Approve { device: world.id(approved), allow: true });
    world.wait_until_ready();
    assert_eq!(world.ring(), [approved]);
    assert!(
        matches!(world.device(denied).state, DeviceState::Out(why) if why.code == Code::Denied)
    );

    (world.lenders[approved].leave)();
    world.wait(1_000);
    assert!(missing(&world) > 0);
    let again = world.lend_as(world.lenders[approved].key.clone(), 2, |_| {});
    world.wait_until_ready();
    assert_eq!(world.ring(), [again]);
}

#[test]
fn a_device_that_is_denied_loses_its_layers_and_its_links() {
    let mut world = World::running(&LLAMA, 1, &[2, 2]);
    let (seated, spare) = (world.ring()[0], 1 - world.ring()[0]);
    world.send(ToHost::Approve { device: world.id(seated), allow: false });
    world.wait(30_000);
    assert_eq!(world.ring(), [spare]);
    let calls = world.net.state.borrow().calls_made;
    world.wait(60_000);
    assert_eq!((world.device(seated).link, world.net.state.borrow().calls_made), (None, calls));
}

#[test]
fn either_side_can_keep_to_the_relay() {
    for host_calls in [true, false] {
        let mut world = World::with(&LLAMA, 1, |hosting, _| hosting.takes_calls = host_calls);
        world.lend_as(DeviceKey::generate(), 2, |lending| lending.takes_calls = !host_calls);
        world.wait_until_ready();
        assert_eq!(world.answer("Hi."), alone(&LLAMA, "Hi."));
        world.wait(2_000);
        assert_eq!(world.device(0).link.unwrap().kind, LinkKind::Relayed);
        assert_eq!(world.net.state.borrow().calls_made, 0);
    }
}

#[test]
fn activations_keep_off_the_relay_unless_it_is_the_faster() {
    for (direct_delay, kind) in [(10, LinkKind::Direct), (100, LinkKind::Relayed)] {
        let mut world = World::new(&LLAMA, 1);
        let mut net = world.net.state.borrow_mut();
        (net.relay_delay, net.direct_delay) = (20, direct_delay);
        drop(net);
        world.lend(2);
        world.wait(15_000);
        let before = world.net.state.borrow().relayed_bytes;
        world.answer(&"x".repeat(1_000));
        let link = world.device(0).link.unwrap();
        assert_eq!((link.kind, link.round_trip), (kind, 2 * direct_delay.min(20)));
        assert_eq!(
            world.net.state.borrow().relayed_bytes - before > 500_000,
            kind == LinkKind::Relayed
        );
    }
}

#[test]
fn a_model_that_fits_the_host_stays_there_until_the_host_deals_again() {
    let mut world = World::running(&LLAMA, 3, &[3, 3]);
    let expected = world.answer("Hi.");
    assert_eq!(layer_counts(&world), [3, 0, 0]);

    world.begin_answer("Hi.");
    world.send(ToHost::Deal(Split::Memory));
    world.wait(100);
    assert_eq!(layer_counts(&world), [3, 0, 0], "a turn is never interrupted");
    assert_eq!(world.finish().as_ref(), Ok(&expected));
    assert_eq!((world.answer("Hi."), layer_counts(&world)), (expected.clone(), vec![1, 1, 1]));
    let pool = world.view().pool;
    assert!(pool.lap.is_some() && pool.devices.iter().all(|device| device.micros.is_some()));

    world.send(ToHost::DealByHand(vec![(world.id(1), 2)]));
    world.wait(100);
    assert_eq!(world.refusal().unwrap().code, Code::BadOption);
    world.send(ToHost::DealByHand(vec![(DeviceId::HOST, 1), (world.id(1), 2)]));
    world.wait(100);
    assert_eq!((world.answer("Hi."), world.ring()), (expected, vec![1]));
}

#[test]
fn a_newcomer_is_dealt_in_after_the_turn_if_it_shortens_the_lap() {
    let mut world = World::new(&LLAMA, 0);
    let mut net = world.net.state.borrow_mut();
    (net.relay_delay, net.direct_delay) = (50, 50);
    drop(net);
    (0..3).for_each(|_| _ = world.lend(1));
    world.wait_until_ready();
    world.begin_answer("Hi.");
    let [small, large] = [1, 3].map(|layers| world.lend(layers));
    world.wait(2_500);
    assert_eq!((world.ring().len(), world.device(large).state), (3, DeviceState::Spare));
    world.finish().unwrap();
    assert_eq!((world.answer("Hi."), world.ring()), (alone(&LLAMA, "Hi."), vec![large]));
    assert_eq!(world.lenders[small].knobs.loads.get(), 0);
}

#[test]
fn the_first_deal_waits_for_the_devices_that_were_asked_for() {
    let mut world =
        World::with(&LLAMA, 3, |_, options| (options.devices, options.split) = (3, Split::Memory));
    world.lend(3);
    world.wait(5_000);
    assert_eq!(missing(&world), 0);
    world.lend(3);
    world.wait_until_ready();
    assert_eq!(layer_counts(&world), [1, 1, 1]);
}

#[test]
fn lenders_follow_the_host_to_another_model() {
    let mut options = ModelOptions::new(ModelName::default());
    let mut world = World::with(&LLAMA, 1, |_, first| options = first.clone());
    world.lend(2);
    world.wait_until_ready();
    world.begin_answer("Hi.");
    world.send(ToHost::StartModel(options));
    assert_eq!(world.finish().unwrap_err().code, Code::NotReady);
    world.wait(100);
    world.wait_until_ready();
    assert_eq!(
        (world.answer("Hi."), world.lenders[0].knobs.loads.get()),
        (alone(&LLAMA, "Hi."), 2)
    );
}

#[test]
fn a_lender_takes_no_more_than_its_pledge_whatever_the_host_says() {
    let mut world = World::new(&LLAMA, 1);
    // To the host it looks larger than it is.
    world.lend_as(DeviceKey::generate(), 1, |lending| lending.pledge.bytes *= 10);
    world.wait(5_000);
    assert_eq!(world.lenders[0].knobs.loads.get(), 0);
    assert!(missing(&world) > 0);
}
