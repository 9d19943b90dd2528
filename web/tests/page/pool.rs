use std::ops::Range;

use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::pool::{DeviceId, Needs, Pledge};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::{Appraisal, FromWorker, Pledged};
use pooled_protocol::view::*;
use pooled_web::fit::{self, Fit};
use pooled_web::loan::LoanState;
use pooled_web::pool;

const MB: u64 = 1_000_000;

fn device(id: u32, state: DeviceState, layers: Range<u32>) -> DeviceView {
    DeviceView {
        id: DeviceId(id),
        member: MemberId(id),
        adapter: "CPU".into(),
        pledge: Some(100 * MB),
        state,
        memory: layers.len() as u64 * 5 * MB,
        micros: Some(layers.len() as u32 * 1_000),
        layers,
        link: Some(LinkView { kind: LinkKind::Direct, round_trip: 2 }),
    }
}

/// Host, Ada and Bo run 30 layers, and Cy is a spare.
pub fn room() -> RoomView {
    let member = |(id, name): (u32, &str)| MemberView {
        id: MemberId(id),
        name: name.into(),
        role: Role::Member,
        requests: 0,
        showcase: None,
    };
    let running = |id, layers| device(id, DeviceState::Running, layers);
    let spare = device(3, DeviceState::Spare, 0..0);
    let devices = vec![running(0, 0..10), running(1, 10..29), running(2, 29..30), spare];
    let (id, device, notices) = Default::default();
    RoomView {
        model: ModelState::Ready(ModelView { id, context: None, device, notices }),
        members: (0..).zip(["Host", "Ada", "Bo", "Cy"]).map(member).collect(),
        pool: PoolView { devices, layers: 30, ..PoolView::default() },
        ..RoomView::default()
    }
}

#[test]
fn a_row_counts_layers_from_one_and_names_the_next_device() {
    let mut room = room();
    room.pool.devices[0].pledge = None;
    room.pool.devices[2].link = Some(LinkView { kind: LinkKind::Relayed, round_trip: 0 });
    let line = |id| {
        let row = pool::row(&room, DeviceId(id)).unwrap();
        [row.name, row.state.1.into(), row.work, row.memory.unwrap(), row.link.unwrap()].join(" | ")
    };
    let expected = [
        "Host | Running | Layers 1–10 · CPU | 50 MB | Direct to Ada, 2 ms round trip",
        "Ada | Running | Layers 11–29 · CPU | 95 MB of 100 MB | Direct to Bo, 2 ms round trip",
        "Bo | Running | Layer 30 · CPU | 5.0 MB of 100 MB | Relayed to the host, <1 ms round trip",
        "Cy | Spare | CPU | 100 MB pledged | Direct to the host, 2 ms round trip",
    ];
    assert_eq!([0, 1, 2, 3].map(line), expected);
}

#[test]
fn a_device_that_is_out_is_named_with_its_reason_and_pledges_nothing() {
    let (mut room, reason) = (room(), Problem::new(Code::BadNumbers, "It sent NaN."));
    room.pool.devices[3].state = DeviceState::Out(reason.clone());
    let row = pool::row(&room, DeviceId(3)).unwrap();
    assert_eq!((&*row.name, row.state.0, row.seat, row.reason), ("Cy", "out", None, Some(reason)));
    assert_eq!(fit::pledges(&room.pool), [100 * MB; 2]);
}

#[test]
fn a_tokens_time_is_shared_out_with_the_slowest_marked() {
    let mut room = room();
    assert_eq!(pool::time_shares(&room), []);
    for (network_micros, slowest, total) in [(4_000, "Ada", "37 ms"), (90_000, "Network", "123 ms")]
    {
        room.pool.lap = Some(LapView { head_micros: 3_000, network_micros });
        let shares = pool::time_shares(&room);
        let names: Vec<_> = shares.iter().map(|share| &share.name).collect();
        assert_eq!(names, ["Host", "Ada", "Bo", "Output head", "Network"]);
        let marked = shares.iter().filter(|share| share.is_slowest).map(|share| &share.name);
        assert_eq!(marked.collect::<Vec<_>>(), [slowest]);
        assert_eq!(pool::token_time(&shares), total);
    }
}

#[test]
fn a_pause_says_what_the_answer_waits_for() {
    let mut room = room();
    assert_eq!(pool::pause(&room), None);

    let loaded = |done, total| Progress { phase: Phase::Loading, done, total };
    for (at, progress) in [(0, Some(loaded(1, 10))), (1, Some(loaded(2, 20))), (2, None)] {
        room.pool.devices[at].state = DeviceState::Loading(progress);
    }
    let pause = pool::pause(&room).unwrap();
    assert_eq!((&*pause.title, pause.progress), ("Dealing the layers again", Some(loaded(3, 30))));

    room.pool.devices[2].state = DeviceState::Stalled;
    assert_eq!(pool::pause(&room).unwrap().title, "Waiting for Bo, who is silent");
    room.pool.missing = 40 * MB + 1;
    assert_eq!(pool::pause(&room).unwrap().title, "Waiting for a lender: 41 MB is missing");
    room.model = ModelState::Absent;
    assert_eq!(pool::pause(&room), None);
}

#[test]
fn counts_by_hand_must_add_up() {
    let counts = |texts: [&str; 3]| {
        let typed: Vec<_> = (0..).map(DeviceId).zip(texts.map(String::from)).collect();
        pool::counts(&typed, 30).map(|counts| counts.iter().map(|count| count.1).collect())
    };
    assert_eq!(counts([" 12", "", "18 "]), Ok(vec![12, 0, 18]));
    assert_eq!(counts(["12", "0", "17"]), Err("1 layer left to deal.".into()));
    assert_eq!(counts(["12", "2", "18"]), Err("2 layers too many.".into()));
    for bad in ["-1", "1.5", "31", "4294967295"] {
        assert_eq!(counts([bad, "1", "1"]), Err(format!("\"{bad}\" is no number from 0 to 30.")));
    }
}

#[test]
fn the_pickers_verdict_follows_the_pledges_in_whole_layers() {
    let needs = Needs { host: 30, lender: 5, layers: vec![10; 8], read_per_layer: 0 };
    let pooled = |allowed| Appraisal { allowed, pooled: Some(needs.clone()), ..Default::default() };
    let cases: [(_, &[u64], _); 6] = [
        (Appraisal::default(), &[], Fit::Unknown),
        (Appraisal { allowed: Some(200), ..Default::default() }, &[], Fit::Alone),
        (pooled(Some(55)), &[], Fit::Missing(65)),
        (pooled(Some(55)), &[34, 34], Fit::Missing(25)),
        (pooled(Some(55)), &[35, 35], Fit::Pooled),
        (pooled(Some(29)), &[900], Fit::BeyondHost(30)),
    ];
    for (appraisal, pledges, expected) in cases {
        assert_eq!(Fit::of(&appraisal, pledges), expected);
    }
}

#[test]
fn a_loan_follows_its_device_and_ends_with_its_first_failure() {
    let (mut pool, mut loan) = (room().pool, LoanState::Opening);
    let pledge = Pledge { bytes: MB, adapter: "CPU".into(), is_slow: true };
    loan.hear(Ok(FromWorker::Pledged(Pledged { pledge, most: MB, notices: Vec::new() })));
    assert_eq!(loan.status(&pool).unwrap(), "Reaching the room");
    loan.hear(Ok(FromWorker::Link(LinkEvent::Frame(ToMember::Lending(DeviceId(1))))));
    assert_eq!(loan.status(&pool).unwrap(), "Running layers 11–29");
    pool.devices[1].state = DeviceState::Asking;
    assert_eq!(loan.status(&pool).unwrap(), "Waiting for the host's approval");

    // On the next link the same number may be another member's.
    loan.hear(Ok(FromWorker::Link(LinkEvent::Lost(Problem::new(Code::RoomOver, "")))));
    assert_eq!(loan.status(&pool).unwrap(), "Reaching the room");

    let lost = Problem::new(Code::GpuLost, "");
    loan.hear(Ok(FromWorker::Link(LinkEvent::Ended(lost.clone()))));
    loan.hear(Err(Problem::new(Code::Internal, "")));
    assert_eq!((loan.is_on(), loan.status(&pool), loan), (false, None, LoanState::Ended(lost)));
}
