use std::rc::Rc;

use futures::{FutureExt, StreamExt};
use pooled_engine::Source;
use pooled_protocol::pool::{DeviceId, PeerFrame};
use pooled_protocol::problem::Code;
use pooled_protocol::weights::{Ask, Chunk, Manifest, Pin, WEIGHT_PIECE_BYTES, WeightsFrame, Wish};
use pooled_room::mesh::{Mesh, Output};

use super::rig::{CHUNK, HOST, Rig, SIZE};

fn pin(manifest: &mut Manifest) -> &mut Pin {
    manifest.provenance.pin.as_mut().unwrap()
}

#[test]
fn a_name_that_is_not_plain_reaches_neither_the_hub_nor_the_model_cache() {
    let changes: [fn(&mut Manifest); 10] = [
        |m| pin(m).repo = "../api".into(),
        |m| pin(m).repo = "mock/tiny/resolve".into(),
        |m| pin(m).repo = "@elsewhere/tiny".into(),
        |m| pin(m).commit = "main".into(),
        |m| pin(m).commit = "../".repeat(13) + "a",
        |m| pin(m).folder = "../".into(),
        |m| pin(m).folder = "/etc/".into(),
        |m| pin(m).folder = "q8".into(),
        |m| m.files[0].0 = "../tiny.gguf".into(),
        |m| m.files[0].0 = "tiny.gguf?x=%2f".into(),
    ];
    for change in changes {
        let mut rig = Rig::with(b"weights".into(), change);
        let lender =
            rig.lender(|stock| (stock.origin, stock.kept) = (None, Some("weights".into())));
        assert_eq!(rig.load(&lender, 0..7), [0, 0, 7], "{:?}", rig.manifest);
        assert!(rig.hub.asked.take().is_empty());
    }
}

#[test]
fn a_manifest_past_a_limit_is_refused_at_once() {
    let check = |cause: &str, change: fn(&mut Manifest)| {
        let mut rig = Rig::with(b"weights".into(), change);
        let lender = rig.lender(|_| {});
        let problem = rig.borrow(&lender).err().unwrap();
        assert!(problem.message.contains(cause) && rig.clock.now() == 0, "{problem}");
    };
    check("terabyte", |m| m.files[0].1 = u64::MAX);
    check("1024 files", |m| m.files = vec![("a".into(), 1); 1_025]);
    check("name", |m| m.files[0].0 = "a".repeat(2_000));
}

#[test]
fn headers_cannot_fill_a_lenders_memory() {
    let mut rig = Rig::with(b"weights".into(), |manifest| manifest.files[0].1 = 1 << 39);
    let lender = rig.lender(|_| {});
    let files = rig.borrow(&lender).unwrap();
    let problem = rig.run(async move { files.read(0, 0..1 << 39).await }).unwrap_err();
    assert_eq!((problem.code, rig.served()), (Code::ModelUnsupported, [0; 3]));
}

#[test]
fn a_model_that_the_host_has_closed_fails_without_a_wait() {
    let mut rig = Rig::new();
    let lender = rig.lender(|_| {});
    rig.manifest.id ^= 1;
    assert_eq!(rig.try_load(&lender, 0..SIZE).unwrap_err().code, Code::ModelMissing);
    assert!(rig.clock.now() < 1_000);
}

#[test]
fn the_host_refuses_what_is_not_in_its_model_and_ignores_a_flood() {
    let mut rig = Rig::with(b"weights".into(), |_| {});
    let ((mut answers, send), own) = (rig.plug(DeviceId(9), Rc::default()), rig.manifest.id);
    let ask = |manifest, file, index| {
        WeightsFrame::Ask(Ask {
            request: 1,
            manifest,
            chunk: Chunk { file, index },
            wish: Wish::Bytes,
        })
    };
    let mut heard = || std::iter::from_fn(|| answers.next().now_or_never()?).collect::<Vec<_>>();
    for frame in [ask(!own, 0, 0), ask(own, 1, 0), ask(own, 0, 1), ask(own, 0, u32::MAX)] {
        send(HOST, frame);
    }
    rig.wait(100);
    assert_eq!(heard(), vec![(HOST, WeightsFrame::Lacks { request: 1 }); 4]);

    (0..10_000).for_each(|_| rig.wires.deliver(DeviceId(9), HOST, ask(own, 0, 0)));
    rig.wait(100);
    assert_eq!(heard().len(), 32);
}

#[test]
fn a_link_holds_only_so_many_weights_for_a_device_that_takes_none() {
    let lender = DeviceId(1);
    let mut ends = [(Mesh::new(HOST, false), HOST), (Mesh::new(lender, false), lender)];
    for _ in 0..(64 << 20) / WEIGHT_PIECE_BYTES {
        let piece = WeightsFrame::Piece { request: 1, bytes: vec![0; WEIGHT_PIECE_BYTES].into() };
        ends[0].0.send(0, lender, PeerFrame::Weights(piece));
    }
    let mut delivered = 0;
    for now in 0..1_000 {
        let [(from, id), (to, _)] = &mut ends;
        for output in from.advance(now) {
            match output {
                Output::Tunnel(_, bytes) => to.tunnelled(now, *id, &bytes),
                _ => delivered += WEIGHT_PIECE_BYTES,
            }
        }
        ends.reverse();
    }
    assert!((16 << 20..=32 << 20).contains(&delivered), "{delivered}");
}

#[test]
fn a_lender_can_neither_answer_for_the_host_nor_hold_up_a_load() {
    let mut rig = Rig::new();
    let mut lender = rig.lender(|stock| (stock.origin, stock.hub) = (None, None));
    let (other, _its_inbox) = (DeviceId(9), rig.plug(DeviceId(9), Rc::default()));
    // It answers every request with a wrong hash at once, and goes on chattering for an hour.
    for (delay, request) in (0..720).flat_map(|step| (0..20).map(move |n| (step * 5_000, n))) {
        let (wires, to) = (rig.wires.clone(), lender.id);
        let request = if delay == 0 { request } else { u64::MAX };
        let frame = WeightsFrame::Hash { request, hash: [0; 32] };
        rig.clock.after(delay, move || wires.deliver(other, to, frame));
    }
    lender.holders = vec![other];
    lender.borrower.set_direct(vec![other]);
    assert_eq!(rig.load(&lender, 0..CHUNK), [0, 0, CHUNK]);
    assert!((15_000..17_000).contains(&rig.clock.now()), "{}", rig.clock.now());
}
