//! Which files a name means. `tests/` downloads them from a mock hub.

use pooled_room::hub::{Wanted, select};

fn chosen(names: &str, wanted: Option<&str>) -> Result<String, String> {
    let files = select(names.split(' ').collect(), |name| name, wanted, "It");
    files.map(|names| names.join(" ")).map_err(|problem| problem.message)
}

const CHECKPOINT: &str = "config.json model.safetensors tokenizer.json tokenizer_config.json";

#[test]
fn a_folder_means_its_one_model() {
    assert_eq!(chosen("README.md a.gguf", None).unwrap(), "a.gguf");
    assert_eq!(chosen("a.gguf b.gguf", Some("b.gguf")).unwrap(), "b.gguf");
    let cluttered = format!("training_args.bin {CHECKPOINT} vocab.json");
    for wanted in [None, Some("model.safetensors")] {
        assert_eq!(chosen(&cluttered, wanted).unwrap(), CHECKPOINT);
    }
}

#[test]
fn a_name_that_means_no_one_model_says_what_there_is() {
    assert!(chosen("a.gguf b.gguf", None).unwrap_err().contains("a.gguf, b.gguf"));
    assert!(chosen("a.gguf", Some("A.gguf")).unwrap_err().contains("It has a.gguf"));
    assert!(chosen("config.json model.safetensors", None).unwrap_err().contains("tokenizer.json"));
    assert!(chosen("README.md", None).unwrap_err().contains("neither"));
}

#[test]
fn any_part_of_a_split_model_means_all_of_them() {
    let parts = "m-00001-of-00002.gguf m-00002-of-00002.gguf";
    assert_eq!(chosen(&format!("mmproj-F16.gguf {parts}"), None).unwrap(), parts);
    let two = format!("{parts} m-00001-of-00003.gguf");
    for part in parts.split(' ') {
        assert_eq!(chosen(&two, Some(part)).unwrap(), parts);
    }
    let several = chosen(&two, None).unwrap_err();
    assert!(
        several.contains("one of m-00001-of-00002.gguf, m-00001-of-00003.gguf to"),
        "{several}"
    );
    for wanted in [None, Some("m-00002-of-00002.gguf")] {
        let lacking = chosen("m-00002-of-00002.gguf", wanted).unwrap_err();
        assert!(lacking.contains("lacks m-00001-of-00002.gguf"), "{lacking}");
    }
    for alone in ["best-1-of-2.gguf", "m-00003-of-00002.gguf"] {
        assert_eq!(chosen(alone, None).unwrap(), alone);
    }
}

#[test]
fn shards_come_with_their_index_unless_there_is_a_whole_file() {
    let index = "model.safetensors.index.json";
    let sharded = format!(
        "config.json {index} part-0-of-1.safetensors part-1-of-1.safetensors tokenizer.json \
         tokenizer_config.json"
    );
    for wanted in [None, Some(index), Some("part-1-of-1.safetensors")] {
        assert_eq!(
            chosen(&format!("consolidated.safetensors {sharded}"), wanted).unwrap(),
            sharded
        );
    }
    let both = format!("{sharded} model.safetensors model-00001-of-00002.safetensors");
    assert_eq!(chosen(&both, None).unwrap(), CHECKPOINT);
}

#[test]
fn a_hub_name_may_reach_into_a_folder() {
    let wanted = Wanted::of(&"hf:o/r/Q8/m.gguf".parse().unwrap()).unwrap();
    assert_eq!(
        (&*wanted.repo, &*wanted.folder, wanted.file.as_deref()),
        ("o/r", "Q8/", Some("m.gguf"))
    );
}
