use pooled_protocol::options::*;
use pooled_protocol::problem::Code;

#[test]
fn options_survive_a_url() {
    let options = ModelOptions {
        model: "hf:owner/repo/sub/m.Q4_0.gguf".parse().unwrap(),
        ctx: Some(5_000),
        executor: ExecutorChoice::Gpu,
        quant: Quant::None,
        gb: Some(0.5),
        threads: Some(3),
        speculate: Speculate::Off,
        split: Split::Memory,
        wire: pooled_protocol::pass::Wire::F32,
        devices: 3,
    };
    let mut read = ModelOptions::new(ModelName::default());
    options.pairs().iter().for_each(|(key, value)| read.set(key, value).unwrap());
    assert_eq!(read, options);
}

#[test]
fn a_bad_value_is_named_and_changes_nothing() {
    let bad = [
        ("ctx", "big"),
        ("ctx", "-1"),
        ("gb", "NaN"),
        ("threads", "0"),
        ("threads", "100000"),
        ("speculate", "maybe"),
        ("split", "even"),
        ("wire", "f8"),
        ("devices", "0"),
        ("executor", "tpu"),
        ("quant", "q3"),
        ("model", "hf:owner"),
        ("model", "hf:owner/../x"),
        ("model", "hf:owner/repo?x=1"),
    ];
    for (key, value) in bad {
        let mut options = ModelOptions::new(ModelName::default());
        let problem = options.set(key, value).unwrap_err();
        assert_eq!(problem.code, Code::BadOption);
        assert!(problem.message.contains(key) && problem.message.contains(value));
        assert_eq!(options, ModelOptions::new(ModelName::default()));
    }
}

#[test]
fn a_models_id_hides_the_hosts_folders() {
    let names = [
        (" SmolLM2-135M ", "smollm2-135m"),
        ("/home/me/private/tiny.gguf", "tiny"),
        (r"C:\models\Smol\", "Smol"),
        ("hf:owner/repo", "repo"),
        ("hf:owner/repo/m.gguf", "m"),
        ("big-Q4_0-00002-of-00003.gguf", "big-Q4_0"),
        ("hf:owner/repo/model.safetensors", "repo"),
        ("/cache/models--owner--repo/snapshots/12fd25f7/", "repo"),
    ];
    for (name, id) in names {
        assert_eq!(name.parse::<ModelName>().unwrap().id(), id);
    }
}
