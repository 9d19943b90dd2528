//! A GGUF model in several files, from a mock hub and from a disk.

use pooled_engine::WeightType;
use pooled_engine::fixtures::{Arch, Gguf};
use pooled_tests::models::letters;
use pooled_tests::{Home, MockHub, assert_mentions};

fn parts(stem: &str) -> Vec<(String, Vec<u8>)> {
    Gguf::new(Arch::Llama, WeightType::Q6_K, 1).split(stem, &[0, 12])
}

#[tokio::test]
async fn any_part_brings_the_whole_model_and_a_lost_one_is_named() {
    let hub = MockHub::start([parts("a"), parts("b")].concat()).await;
    let home = Home::with_hub(&hub);
    let name = format!("{}/b-00002-of-00003.gguf", MockHub::MODEL);
    let first = home.run(&["pull", &name]).await.result().to_owned();
    assert!(first.ends_with("b-00001-of-00003.gguf"), "{first}");

    let last = first.replace("00001-of", "00003-of");
    let pooled = home.up("native", &["--model", &last]).await;
    assert_eq!(pooled.api().when_reachable().await.text(&letters("Hello", 2)).await, "aa");

    std::fs::remove_file(&last).unwrap();
    let exit = home.run(&["bench", "--model", &first]).await;
    assert_mentions(exit.error(1), &["lacks b-00003-of-00003.gguf"]);
}
