use pooled_protocol::options::{ExecutorChoice, ModelName};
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
