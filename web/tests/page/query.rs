use pooled_protocol::options::{ExecutorChoice, ModelName, Split};
use pooled_protocol::pass::Wire;
use pooled_protocol::problem::Code;
use pooled_protocol::tab::{BenchSizes, SiteMode};
use pooled_web::query::{Choices, Query};

fn read(url: &str) -> (Query, Vec<String>) {
    let pairs = url.split('&').map(|pair| pair.split_once('=').unwrap());
    Query::from_url(pairs.map(|(key, value)| (key.into(), value.into())))
}

#[test]
fn options_are_read_as_people_write_them() {
    let (query, notices) =
        read("model=SmolLM2-135M&ctx=1&ctx= 5000&executor=GPU&name= Ada &open_door=true&utm=x");
    let Choices { options, name, open_door, run, .. } = query.choices().unwrap();
    assert_eq!(options.model, ModelName::Catalogue("smollm2-135m".into()));
    assert_eq!((options.ctx, options.executor), (Some(5000), ExecutorChoice::Gpu));
    assert_eq!((name.as_deref(), open_door, run), (Some("Ada"), true, false));
    assert!(notices.is_empty());
}

#[test]
fn each_bad_value_is_ignored_with_a_notice_and_a_blank_one_without() {
    let (query, notices) = read("model=hf:a&ctx=lots&open_door=maybe&decode=0&name= &gb=");
    assert_eq!(query.choices(), Ok(Choices::default()));
    assert_eq!(query.get("model"), None);
    let keys: Vec<_> = notices.iter().map(|notice| notice.split('`').nth(1).unwrap()).collect();
    assert_eq!(keys, ["model", "ctx", "open_door", "decode"]);
}

#[test]
fn the_pools_options_are_read_and_a_stun_server_must_be_one() {
    let url = "open_lending=1&split=memory&wire=F32&devices=3&direct=0&stun=stun:a.example:3478";
    let Choices { options, open_lending, direct, .. } = read(url).0.choices().unwrap();
    assert_eq!((options.split, options.wire, options.devices), (Split::Memory, Wire::F32, 3));
    assert_eq!((open_lending, direct.enabled), (true, false));
    assert_eq!(direct.stun.as_deref(), Some("a.example:3478"));
    assert_eq!(read("stun=a.example&stun=:1&stun=a b:1&stun=a:70000&stun=[::1]:1").1.len(), 4);
}

#[test]
fn a_benchmark_is_described_by_its_url() {
    let choices = read("model=synthetic:qwen3-4b&prompt=512&depth=0&run=1").0.choices().unwrap();
    assert_eq!(choices.options.model, ModelName::Path("synthetic:qwen3-4b".into()));
    assert_eq!(choices.sizes, BenchSizes { prompt: 512, ..BenchSizes::default() });
    assert!(choices.run);
}

#[test]
fn a_link_to_a_public_site_starts_no_download() {
    let runs = |url, mode| read(url).0.choices().unwrap().runs_unasked(mode);
    assert!(!runs("model=qwen3-4b&run=1", SiteMode::Public));
    assert!(!runs("model=synthetic:qwen3-4b", SiteMode::Public));
    assert!(runs("model=synthetic:qwen3-4b&run=1", SiteMode::Public));
    assert!(runs("model=qwen3-4b&run=1", SiteMode::TabHosts));
}

#[test]
fn a_mistake_in_a_form_is_refused_until_it_is_cleared() {
    let (mut query, _) = read("ctx=4096");
    query.set("ctx", "4k".into());
    assert_eq!(query.choices().unwrap_err().code, Code::BadOption);
    query.set("ctx", String::new());
    assert_eq!(query.choices().unwrap().options.ctx, None);
}

#[test]
fn a_saved_model_starts_again_and_a_link_alone_starts_nothing_on_a_public_site() {
    let saved = read("model=qwen3-4b&ctx=4096").0.choices().unwrap().options;
    let resumed = |url, saved, mode| {
        read(url).0.resume(saved, mode).map(|options| (options.model.id(), options.ctx))
    };
    let starts = |id: &str, ctx| Some((id.to_owned(), ctx));
    let (public, up) = (SiteMode::Public, SiteMode::TabHosts);
    assert_eq!(resumed("name=Ada", Some(&saved), public), starts("qwen3-4b", Some(4096)));
    assert_eq!(resumed("ctx=2048", Some(&saved), public), starts("qwen3-4b", Some(2048)));
    assert_eq!(resumed("model=qwen3-4b", Some(&saved), public), starts("qwen3-4b", None));
    assert_eq!(resumed("model=qwen3-0.6b", Some(&saved), up), starts("qwen3-0.6b", None));
    assert_eq!(resumed("model=qwen3-0.6b", Some(&saved), public), None);
    assert_eq!(resumed("model=qwen3-0.6b", None, public), None);
    assert_eq!(resumed("name=Ada", None, up), None);
}
