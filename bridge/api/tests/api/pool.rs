//! A model that several devices run.

use pooled_api::Config;
use pooled_protocol::event::Event;
use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::*;
use serde_json::json;
use tokio::time::Instant;

use crate::apis::APIS;
use crate::harness::*;

fn with_lender(state: DeviceState) -> LinkEvent {
    let LinkEvent::Frame(ToMember::Room(mut room)) = ready(Some(CONTEXT)) else { unreachable!() };
    let (id, name, role) = (MemberId(4), "Ann".into(), Role::Member);
    room.members.push(MemberView { id, name, role, requests: 0, showcase: None });
    room.pool.devices.push(DeviceView {
        id: DeviceId(2),
        member: MemberId(4),
        adapter: "CPU".into(),
        pledge: Some(900),
        state,
        layers: 10..30,
        memory: 800,
        micros: Some(2_500),
        link: Some(LinkView { kind: LinkKind::Direct, round_trip: 7 }),
    });
    LinkEvent::Frame(ToMember::Room(room))
}

#[tokio::test]
async fn the_status_shows_the_pool_only_to_those_who_may_ask() {
    let mut site = Site::new(Config { token: Some("key".into()), ..Config::default() }).await;
    let (status, key) = ("GET /api/status", ["x-api-key: key"]);
    assert_eq!(site.fetch(status, &key).await.json(), json!({"reachable": true}));
    site.change(with_lender(DeviceState::Running)).await;
    assert_eq!(site.fetch(status, &[]).await.json(), json!({"reachable": true}));
    assert_eq!(
        site.fetch(status, &key).await.json()["pool"]["devices"],
        json!([{
            "device": 2, "name": "Ann", "adapter": "CPU", "pledge": 900, "state": "running",
            "layers": [11, 30], "memory": 800, "ms": 2.5, "link": "direct", "round_trip_ms": 7,
        }])
    );
}

#[tokio::test]
async fn missing_pledges_and_lost_devices_are_worth_another_try() {
    for api in APIS {
        let retry =
            api.by_vendor("503 service_unavailable retry 5", "529 overloaded_error retry 5");
        let mut site = Site::of(api).await;
        for code in [Code::PledgesShort { missing: 1 }, Code::DeviceLost] {
            let reply = site.answered(json!({}), &[ACCEPTED, failed(code)]).await;
            assert_eq!(reply.summary(), retry);
        }
        let problem = Problem::pledges_short("tiny", CONTEXT, 1_500_000_000);
        site.change(room_with(ModelState::Short { id: "tiny".into(), problem })).await;
        let reply = site.read(json!({})).await.unwrap_err();
        assert_eq!(reply.summary(), retry);
        assert!(reply.error("message").contains("waits for lenders. tiny needs 1.50 GB more"));
        let status = site.fetch("GET /api/status", &[]).await.json();
        assert_eq!(
            (&status["reachable"], &status["pool"]["missing"]),
            (&json!(false), &json!(1_500_000_000))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_deal_is_a_pause_for_as_long_as_its_loading_gets_on() {
    let loading = |done| {
        with_lender(DeviceState::Loading(Some(Progress { phase: Phase::Loading, done, total: 9 })))
    };
    for (api, is_stuck) in APIS.into_iter().flat_map(|api| [(api, false), (api, true)]) {
        let mut site = Site::in_memory(Config::default()).await.speaking(api);
        let (mut client, id) = site.begin(json!({"stream": true})).await;
        let reply = tokio::spawn(async move { (client.reply().await, Instant::now()) });
        site.tell(id, [ACCEPTED, Event::Started]);
        let start = Instant::now();
        for done in 0..9 {
            site.events.unbounded_send(loading(if is_stuck { 0 } else { done })).unwrap();
            wait(120).await;
        }
        site.tell(id, hello().into_iter().skip(2));
        let (reply, end) = reply.await.unwrap();
        assert_eq!(api.ends_well(&reply.body), !is_stuck);
        assert_eq!((end - start).as_secs(), if is_stuck { 5 * 60 } else { 9 * 120 });
    }
}
