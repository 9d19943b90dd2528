//! `pooled cache`, on a hub's cache that other tools share.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use pooled_engine::fixtures::{self, Arch};
use pooled_tests::models::{padded, tiny};
use pooled_tests::{Fault, Home, MockHub, assert_mentions};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const REPO: &str = "hf/hub/models--mock--tiny";

/// Each model's name, bytes and missing bytes.
async fn listed(home: &Home) -> Value {
    let exit = home.run(&["cache", "--json-log"]).await;
    exit.result();
    let events = exit.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.map(|event| json!([event["model"], event["bytes"], event["missing"]])).collect()
}

#[tokio::test]
async fn whole_and_partial_models_are_listed_and_removed_by_name() {
    let large = padded(tiny());
    let hub = MockHub::start([("a.gguf", tiny()), ("b.gguf", large.clone())]).await;
    let (home, a, b) = (Home::with_hub(&hub), "hf:mock/tiny/a.gguf", "hf:mock/tiny/b.gguf");
    home.run(&["pull", a]).await.result();
    hub.set(Fault::RefusesFrom(32 << 20));
    home.run(&["pull", b]).await.error(1);
    let both = json!([[a, tiny().len(), 0], [b, 32 << 20, 8 << 20]]);
    assert_eq!(listed(&home).await, both);

    let lock =
        format!("hf/hub/.locks/models--mock--tiny/{}.lock", hex::encode(Sha256::digest(large)));
    let downloading = fs::File::open(home.path().join(lock)).unwrap();
    downloading.lock().unwrap();
    let refusals: [(&[&str], _); 3] = [
        (&[MockHub::MODEL], "several models"),
        (&[a, "qwen3-4b"], "qwen3-4b is not in the cache"),
        (&[b], "Another process is downloading"),
    ];
    for (names, words) in refusals {
        assert_mentions(home.run(&[&["cache", "remove"], names].concat()).await.error(1), &[words]);
        assert_eq!(listed(&home).await, both);
    }
    drop(downloading);

    assert_mentions(home.run(&["cache", "remove", b]).await.result(), &["frees 33.55 MB"]);
    assert_eq!(listed(&home).await, json!([both[0]]));
    home.run(&["cache", "remove", MockHub::MODEL]).await.result();
    assert!(!home.path().join(REPO).exists());
}

#[tokio::test]
async fn a_blob_that_another_snapshot_uses_stays() {
    let hub = MockHub::start(fixtures::safetensors(Arch::Llama, 1)).await;
    let home = Home::with_hub(&hub);
    let snapshot = home.run(&["pull", MockHub::MODEL]).await.result().to_owned();
    let tokenizer = Path::new(&snapshot).join("tokenizer.json");
    let anothers = home.path().join(REPO).join("snapshots/older/tokenizer.json");
    fs::create_dir(anothers.parent().unwrap()).unwrap();
    symlink(fs::read_link(&tokenizer).unwrap(), &anothers).unwrap();
    let content = fs::read(tokenizer).unwrap();

    home.run(&["cache", "remove", MockHub::MODEL]).await.result();
    assert_eq!(listed(&home).await, json!([]));
    assert_eq!(fs::read(anothers).unwrap(), content);
    assert_eq!(fs::read_dir(home.path().join(REPO).join("blobs")).unwrap().count(), 1);
}

#[tokio::test]
async fn weights_of_another_format_keep_their_configuration() {
    let hub = MockHub::start(fixtures::safetensors(Arch::Llama, 1)).await;
    let home = Home::with_hub(&hub);
    let snapshot = Path::new(home.run(&["pull", MockHub::MODEL]).await.result()).to_owned();
    fs::write(snapshot.join("pytorch_model.bin"), "weights").unwrap();

    home.run(&["cache", "remove", MockHub::MODEL]).await.result();
    assert_eq!(listed(&home).await, json!([]));
    let stays = ["config.json", "tokenizer.json", "model.safetensors"];
    assert_eq!(stays.map(|name| snapshot.join(name).exists()), [true, true, false]);
}
