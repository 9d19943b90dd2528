//! `pooled pull`, against a mock hub.

use std::fs;

use pooled_engine::fixtures::{self, Arch};
use pooled_tests::models::{letters, padded, tiny, unsupported};
use pooled_tests::{Exit, Fault, Home, MockHub, assert_mentions};
use sha2::{Digest, Sha256};

const MIB: usize = 1 << 20;

async fn pull(home: &Home) -> Exit {
    home.run(&["pull", MockHub::MODEL]).await
}

#[tokio::test]
async fn a_model_is_fetched_once_and_then_needs_no_hub() {
    let hub = MockHub::start([("README.md", vec![1]), ("tiny.gguf", tiny())]).await;
    let home = Home::with_hub(&hub);
    hub.set(Fault::Busy(2));
    let path = pull(&home).await.result().to_owned();
    assert!(fs::read(&path).unwrap() == tiny());
    assert_mentions(&path, &["/hf/hub/models--mock--tiny/snapshots/"]);

    hub.take_served();
    for fault in [Fault::None, Fault::Down] {
        hub.set(fault);
        assert_eq!(pull(&home).await.result(), path);
        assert_eq!(hub.take_served().len(), 0);
    }
}

#[tokio::test]
async fn safetensors_from_a_hub_answer() {
    let hub = MockHub::start(fixtures::safetensors(Arch::Llama, 1)).await;
    let home = Home::with_hub(&hub);
    let pooled = home.up("native", &["--model", MockHub::MODEL]).await;
    assert_eq!(pooled.api().when_reachable().await.text(&letters("Hello", 2)).await, "aa");
}

#[tokio::test]
async fn a_broken_download_resumes() {
    let file = padded(tiny());
    let hub = MockHub::start([("tiny.gguf", file.clone())]).await;
    let home = Home::with_hub(&hub);
    hub.set(Fault::RefusesFrom(32 * MIB));
    assert_mentions(pull(&home).await.error(1), &["403"]);

    hub.set(Fault::None);
    hub.take_served();
    assert!(fs::read(pull(&home).await.result()).unwrap() == file);
    let mut past_the_header = hub.take_served();
    past_the_header.retain(|range| range.end > 8 * MIB);
    assert_eq!(past_the_header, std::slice::from_ref(&(32 * MIB..40 * MIB)));
}

#[tokio::test]
async fn a_line_that_keeps_dropping_costs_no_byte_twice() {
    let file = padded(tiny());
    let hub = MockHub::start([("tiny.gguf", file.clone())]).await;
    // More breaks in one range than it has tries.
    hub.set(Fault::BreaksAfter(3 * MIB / 4));
    assert!(fs::read(pull(&Home::with_hub(&hub)).await.result()).unwrap() == file);
    let past_the_header = hub.take_served().into_iter().filter(|range| range.start >= 16 * MIB);
    assert_eq!(past_the_header.map(|range| range.len()).sum::<usize>(), 24 * MIB);
}

#[tokio::test]
async fn an_expired_redirect_is_asked_for_again() {
    let hub = MockHub::start([("tiny.gguf", tiny())]).await;
    hub.set(Fault::Expires(2));
    assert!(fs::read(pull(&Home::with_hub(&hub)).await.result()).unwrap() == tiny());
}

#[tokio::test]
async fn a_model_is_found_on_a_later_page_of_the_listing() {
    let others = ["a.md", "b.md", "c.md", "d.md"].map(|name| (name, vec![1]));
    let hub = MockHub::start(others.into_iter().chain([("tiny.gguf", tiny())])).await;
    assert!(fs::read(pull(&Home::with_hub(&hub)).await.result()).unwrap() == tiny());
}

#[tokio::test]
async fn a_disk_that_is_too_small_is_found_before_the_download() {
    let hub = MockHub::start([("tiny.gguf", padded(tiny()))]).await;
    hub.set(Fault::Inflates);
    let words = ["needs 1000000000.00 GB", "GB are free", "pooled cache", "HF_HOME"];
    assert_mentions(pull(&Home::with_hub(&hub)).await.error(1), &words);
    assert!(hub.take_served().iter().all(|range| range.end <= 8 * MIB));
}

#[tokio::test]
async fn a_file_with_the_wrong_hash_is_not_kept() {
    let hub = MockHub::start([("tiny.gguf", tiny())]).await;
    let home = Home::with_hub(&hub);
    hub.set(Fault::ChangesLastByte);
    assert_mentions(pull(&home).await.error(1), &["tiny.gguf", "hash", "try again"]);
    hub.set(Fault::None);
    assert!(fs::read(pull(&home).await.result()).unwrap() == tiny());
}

#[tokio::test]
async fn a_damaged_cache_is_repaired() {
    let hub = MockHub::start([("tiny.gguf", tiny())]).await;
    let home = Home::with_hub(&hub);
    let path = pull(&home).await.result().to_owned();
    let mut damaged = tiny();
    *damaged.last_mut().unwrap() ^= 1;
    fs::write(&path, damaged).unwrap();
    assert!(fs::read(pull(&home).await.result()).unwrap() == tiny());

    fs::write(&path, vec![0; tiny().len()]).unwrap();
    let pooled = home.up("native", &["--model", MockHub::MODEL]).await;
    assert_eq!(pooled.api().when_reachable().await.text(&letters("Hello", 2)).await, "aa");
}

#[tokio::test]
async fn a_command_waits_for_anothers_download_and_can_be_interrupted() {
    let hub = MockHub::start([("tiny.gguf", tiny())]).await;
    let home = Home::with_hub(&hub);
    let locks = home.path().join("hf/hub/.locks/models--mock--tiny");
    fs::create_dir_all(&locks).unwrap();
    let lock = fs::File::create(locks.join(hex::encode(Sha256::digest(tiny())) + ".lock")).unwrap();
    lock.lock().unwrap();
    let waiting = async || {
        let mut pooled = home.up("native", &["--model", MockHub::MODEL]).await;
        pooled.event("Another process downloads tiny.gguf: waiting").await;
        pooled
    };
    assert_eq!(waiting().await.signal("TERM").await, Some(0));
    let mut patient = waiting().await;
    drop(lock);
    patient.event("loaded").await;
}

#[tokio::test]
async fn an_unsupported_model_is_refused_from_its_header() {
    let hub = MockHub::start([("tiny.gguf", padded(unsupported()))]).await;
    assert_mentions(pull(&Home::with_hub(&hub)).await.error(1), &["IQ4_NL"]);
    assert!(hub.take_served().iter().all(|range| range.end <= 8 * MIB));
}

#[tokio::test]
async fn a_hub_that_cannot_deliver_is_named_with_a_remedy() {
    let hub = MockHub::start([("a.gguf", padded(tiny())), ("b.gguf", tiny())]).await;
    let home = Home::with_hub(&hub);
    let cases: [(_, _, &[&str]); 5] = [
        (Fault::None, "hf:mock/other", &["404", "check the model's name", "HF_TOKEN"]),
        (Fault::None, "hf:mock/tiny", &["several models", "a.gguf, b.gguf"]),
        (Fault::None, "hf:mock/tiny/c.gguf", &["no file c.gguf", "a.gguf, b.gguf"]),
        (Fault::IgnoresRanges, "hf:mock/tiny/a.gguf", &["sent whole", "proxy"]),
        (Fault::Busy(100), "hf:mock/tiny/b.gguf", &["busy (429", "try again"]),
    ];
    for (fault, model, words) in cases {
        hub.set(fault);
        assert_mentions(home.run(&["pull", model]).await.error(1), words);
    }
    hub.set(Fault::None);
    home.run(&["pull", "hf:mock/tiny/b.gguf"]).await.result();
    assert_mentions(pull(&home).await.error(1), &["several models"]);
    assert_mentions(pull(&Home::offline()).await.error(1), &["unset HF_HUB_OFFLINE"]);
}
