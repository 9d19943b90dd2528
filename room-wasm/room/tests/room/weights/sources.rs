use pooled_engine::fixtures::{self, Arch};
use pooled_engine::{Device, LoadedStage, Model, StagePlan, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::problem::Code;

use super::rig::{CHUNK, COMMIT, FILE, HOST, Lender, Rig, SIZE};
use super::stock::{Disk, Manner};

fn relayed(rig: &mut Rig) -> Lender {
    rig.lender(|stock| (stock.origin, stock.hub) = (None, None))
}

#[test]
fn each_chunk_comes_from_the_first_source_that_is_there() {
    // Whether there is an origin, a direct link and a hub; and who then serves.
    for (has_origin, is_direct, has_hub, served) in [
        (true, true, true, [SIZE, 0, 0]),
        (false, true, true, [0, 0, SIZE]),
        (false, false, true, [0, SIZE, 0]),
        (false, false, false, [0, 0, SIZE]),
    ] {
        let mut rig = Rig::new();
        let lender = rig.lender(|stock| {
            stock.origin.take_if(|_| !has_origin);
            stock.hub.take_if(|_| !has_hub);
        });
        lender.borrower.set_direct(is_direct.then_some(HOST).into_iter().collect());
        assert_eq!(rig.load(&lender, 0..SIZE), served);
    }
}

#[test]
fn urls_are_the_lenders_own_servers_and_the_pinned_commit() {
    let mut rig = Rig::new();
    let lender = rig.lender(|_| {});
    rig.origin.manner.set(Manner::Refuses);
    assert_eq!(rig.load(&lender, 0..10), [0, CHUNK, 0]);
    assert_eq!(rig.origin.asked.take(), [format!("http://origin/weights/{}/0", "ab".repeat(16))]);
    assert_eq!(
        rig.hub.asked.take(),
        [format!("http://hub/mock/tiny/resolve/{COMMIT}/q8/tiny.gguf")]
    );
}

#[test]
fn a_direct_link_that_is_about_to_open_spares_the_hub() {
    let mut rig = Rig::new();
    let lender = rig.lender(|stock| stock.origin = None);
    let borrower = lender.borrower.clone();
    rig.clock.after(1_500, move || borrower.set_direct(vec![HOST]));
    assert_eq!(rig.load(&lender, 0..SIZE), [0, 0, SIZE]);
}

#[test]
fn another_lender_gives_what_it_has_and_the_hub_the_rest() {
    let mut rig = Rig::new();
    let holder = rig.lender(|stock| stock.disk = Some(Disk::new(u64::MAX)));
    rig.load(&holder, CHUNK..3 * CHUNK);
    let mut lender = rig.lender(|stock| stock.origin = None);
    lender.holders = vec![holder.id];
    assert_eq!(rig.load(&lender, 0..SIZE), [0, SIZE, 0], "through the relay it is not asked");

    lender.borrower.set_direct(vec![holder.id]);
    assert_eq!(rig.load(&lender, 0..SIZE), [0, CHUNK + 1_000, 0]);
    assert_eq!(holder.link.served.take(), 2 * CHUNK);

    holder.link.manner.set(Manner::Garbles);
    assert_eq!(rig.load(&lender, 0..SIZE), [0, SIZE, 0]);
}

#[test]
fn a_source_with_wrong_bytes_is_skipped_for_the_rest_of_the_load() {
    let mut rig = Rig::new();
    let lender = rig.lender(|_| {});
    rig.origin.manner.set(Manner::Garbles);
    rig.hub.manner.set(Manner::Garbles);
    let [origin, hub, host] = rig.load(&lender, 0..SIZE);
    assert!(origin <= 2 * CHUNK && hub <= 2 * CHUNK && host == SIZE, "{origin} {hub} {host}");

    rig.host.manner.set(Manner::Garbles);
    assert_eq!(rig.try_load(&lender, 0..10).unwrap_err().code, Code::HashMismatch);
    rig.origin.manner.set(Manner::Sound);
    rig.served();
    assert_eq!(rig.load(&lender, 0..SIZE), [SIZE, 0, 0]);
}

#[test]
fn a_silent_source_costs_15_seconds_once_and_a_slow_one_is_kept() {
    for is_origin in [true, false] {
        let mut rig = Rig::new();
        let lender = rig.lender(|stock| _ = stock.origin.take_if(|_| !is_origin));
        lender.borrower.set_direct(vec![HOST]);
        let first = if is_origin { rig.origin.clone() } else { rig.host.clone() };
        first.manner.set(Manner::Silent);
        assert_eq!(rig.load(&lender, 0..SIZE), if is_origin { [0, 0, SIZE] } else { [0, SIZE, 0] });
        assert!((15_000..17_000).contains(&rig.clock.now()), "{}", rig.clock.now());

        first.manner.set(Manner::Crawls);
        assert_eq!(rig.load(&lender, 0..SIZE), if is_origin { [SIZE, 0, 0] } else { [0, 0, SIZE] });
    }
}

#[test]
fn the_last_source_is_waited_for_and_then_named() {
    let mut rig = Rig::new();
    let (lender, host) = (relayed(&mut rig), rig.host.clone());
    host.manner.set(Manner::Silent);
    assert_eq!(rig.try_load(&lender, 0..SIZE).unwrap_err().code, Code::LinkBroken);

    rig.clock.after(35_000, move || host.manner.set(Manner::Sound));
    assert_eq!(rig.load(&lender, 0..SIZE), [0, 0, SIZE]);
}

#[test]
fn reads_run_ahead_by_8_mib_and_no_more() {
    let mut rig = Rig::new();
    let lender = relayed(&mut rig);
    rig.load(&lender, 0..3 * CHUNK);
    assert_eq!(rig.wires.in_flight.get(), (0, 8 << 20));
}

#[test]
fn the_host_hashes_only_what_is_asked_for_and_only_once() {
    let mut rig = Rig::new();
    for read in [2 * CHUNK, 0] {
        let lender = rig.lender(|_| {});
        assert_eq!(rig.load(&lender, CHUNK - 1..CHUNK + 1), [2 * CHUNK, 0, 0]);
        assert_eq!(rig.host_read.take(), read);
    }
}

#[test]
fn a_stage_fetches_the_header_and_its_own_layer_alone() {
    let file = fixtures::gguf(Arch::Qwen35Moe, WeightType::F32, 1);
    let size = file.len();
    let mut rig = Rig::with(file, |_| {});
    let lender = rig.lender(|_| {});
    let files = rig.borrow(&lender).unwrap();
    let layer = rig.run(async move {
        let model = Model::open(&files, Quant::None).await.unwrap();
        let plan = StagePlan { layers: 1..2, ends: false, ..StagePlan::whole(&model, 256) };
        let (device, mut bytes) = (Device::Cpu.with_threads(Some(1)), 0);
        LoadedStage::load(&model, &files, &plan, &device, |_, all| bytes = all).await.unwrap();
        bytes as usize
    });
    // The header's chunk, and the two that the layer shares with its neighbours.
    let (most, [served, ..]) = (layer + 3 * CHUNK, rig.served());
    assert!(layer < served && served <= most && most < size / 2, "{layer} {served} {size}");
}

#[test]
fn a_whole_model_on_the_device_is_used_but_not_trusted() {
    let mut rig = Rig::new();
    let mut kept = FILE.clone();
    kept[CHUNK] ^= 1;
    let disk = Disk::new(u64::MAX);
    let lender = rig.lender(|stock| (stock.kept, stock.disk) = (Some(kept), Some(disk.clone())));
    assert_eq!(rig.load(&lender, 0..SIZE), [CHUNK, 0, 0]);
    assert_eq!(disk.bytes(), CHUNK + 32, "nothing is stored twice");
}

#[test]
fn where_the_host_streams_lenders_read_the_hub_and_cache_only_its_bytes() {
    let mut rig = Rig::with(FILE.clone(), |manifest| manifest.provenance.is_streamed = true);
    let disk = Disk::new(u64::MAX);
    let lender = rig.lender(|stock| stock.disk = Some(disk.clone()));
    lender.borrower.set_direct(vec![HOST]);
    rig.hub.manner.set(Manner::Refuses);
    assert_eq!((rig.load(&lender, 0..SIZE), disk.bytes()), ([0, 0, SIZE], 0));

    rig.hub.manner.set(Manner::Sound);
    rig.host_read.take();
    assert_eq!((rig.load(&lender, 0..SIZE), rig.host_read.take()), ([0, SIZE, 0], 0));
    assert_eq!(rig.load(&lender, 0..SIZE), [0; 3]);
}
