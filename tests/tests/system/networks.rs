//! Direct links between machines, across bad networks. `./dev network` runs these.

use std::time::Duration;

use pooled_tests::namespace::{BadWire, Machine};
use pooled_tests::{Browser, Home, Lender, MockStun};
use tokio::net::UdpSocket;

use crate::direct::{Room, recording, request};

/// Private addresses that exist only in the tests' own namespaces.
const HOST: &str = "10.61.0.1";
const LENDER: &str = "10.61.0.2";

#[tokio::test]
#[ignore = "needs root: ./dev network"]
async fn a_direct_link_forms_despite_delay_and_loss_and_its_cut_loses_no_token() {
    let (near, far, _wire) = two_machines().await;
    let mut room = Room::open("native", &["--lan"]).await;
    let _lender = lend_from(&far, &near, room.invite(), &[]).await;
    let pool = room.when_linked(&["direct"; 2]).await;
    assert!(pool["devices"][0]["round_trip_ms"].as_u64().unwrap() >= 100, "{pool}");

    let answer = room.api.stream(&request(40)).await.past(3).await;
    far.block_udp();
    assert_eq!(answer.finish().await, room.alone(40).await);
    room.when_linked(&["relayed"; 2]).await;
    // A new deal would have saved the answer too.
    let events = room.pooled.drain();
    assert!(events.iter().all(|event| event["event"] != "lender_lost"), "{events:#?}");

    far.allow_udp();
    room.when_linked(&["direct"; 2]).await;
    room.assert_answers().await;
}

#[tokio::test]
#[ignore = "needs root: ./dev network"]
async fn with_udp_blocked_the_relay_carries_the_ring() {
    let (near, far, _wire) = two_machines().await;
    far.block_udp();
    let room = Room::open("native", &["--lan"]).await;
    let _lender = lend_from(&far, &near, room.invite(), &[]).await;
    room.when_linked(&["relayed"; 2]).await;
    room.assert_answers().await;
    // Longer than an unblocked call takes to open.
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(room.api.when_dealt_to(2).await["devices"][0]["link"], "relayed");
}

#[tokio::test]
#[ignore = "needs root: ./dev network"]
async fn a_browser_that_hides_its_address_links_to_another_machine() {
    let (near, far, _wire) = two_machines().await;
    let (room, browser) =
        (Room::open("browser", &["--lan"]).await, Browser::hiding_its_address().await);
    let host = recording(browser.open(room.pooled.url("host_url")).await).await;
    let _lender = lend_from(&far, &near, room.invite(), &[]).await;
    room.when_linked(&["direct"; 2]).await;
    room.assert_answers().await;
    let offer: String = host.evaluate("calls[0].localDescription.sdp").await;
    assert!(offer.contains(".local ") && !offer.contains(HOST), "{offer}");
}

#[tokio::test]
#[ignore = "needs root: ./dev network"]
async fn two_homes_link_directly_by_way_of_a_stun_server() {
    let internet = Machine::enter_new();
    internet.run("sysctl -qw net.ipv4.ip_forward=1");
    let [(_, near), (_, far)] = &[1, 2].map(|number| home(&internet, number));
    internet.enter();
    let stun = MockStun::on(UdpSocket::bind("10.62.1.1:0").await.unwrap(), |seen| seen);
    let (servers, asking) = (Home::offline(), ["--stun", stun.address.as_str()]);
    let relay = servers.start(&["relay", "--host", "10.62.1.1", "--web-port", "0"]).await;

    near.enter();
    let room = Room::at_relay(relay.url("host_url"), &asking).await;
    let _lender = lend_from(far, near, room.invite(), &asking).await;
    room.when_linked(&["direct"; 2]).await;
    room.assert_answers().await;
}

/// Enters the first.
async fn two_machines() -> (Machine, Machine, BadWire) {
    let (far, near) = (Machine::enter_new(), Machine::enter_new());
    let wire = near.wire_badly(&far).await;
    near.configure("wire", HOST, Some(LENDER));
    far.configure("wire", LENDER, None);
    (near, far, wire)
}

/// A router, and a machine that nothing outside has a route to.
fn home(internet: &Machine, number: u8) -> (Machine, Machine) {
    let (router, machine) = (Machine::enter_new(), Machine::enter_new());
    let [street, outside] = [1, 2].map(|end| format!("10.62.{number}.{end}"));
    let [inside, own] = [1, 2].map(|end| format!("10.63.{number}.{end}"));
    let line = format!("line{number}");
    internet.plug(&line, &router, "wan");
    router.plug("lan", &machine, "eth");
    internet.configure(&line, &street, None);
    router.configure("wan", &outside, Some(&street));
    router.configure("lan", &inside, None);
    router.translate_addresses("wan");
    machine.configure("eth", &own, Some(&inside));
    (router, machine)
}

/// Joins from `far`, and comes back to `near`.
async fn lend_from(far: &Machine, near: &Machine, invite: &str, args: &[&str]) -> Lender {
    far.enter();
    let lender = Lender::join(invite, "Lender", args).await;
    near.enter();
    lender
}
