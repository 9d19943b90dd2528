use futures::StreamExt;
use futures::channel::mpsc::unbounded;
use pooled_protocol::event::Count;
use pooled_protocol::problem::Code;
use pooled_protocol::request::{Message, Request};
use pooled_tests::{Flavour, MockUpstream, assert_mentions};
use pooled_upstream::{Settings, Upstream};

use crate::harness::*;

#[tokio::test]
async fn each_kind_gives_its_model_its_context_and_a_count() {
    for (flavour, name) in KNOWN.into_iter().zip(["llama-server", "vLLM", "SGLang"]) {
        let rig = Rig::new(flavour).await;
        let view = rig.upstream.look().await.unwrap();
        assert_eq!((&*view.id, view.context, &*view.device), ("mock", Some(4_096), name));
        assert_eq!(view.notices, [""; 0]);
        let request = Request { hidden_prefix: Some("Answer in English.".into()), ..hello() };
        let counted = rig.upstream.count(&request).await.unwrap();
        assert_eq!(counted, (Count { prompt: Some(3), hidden: 4 }, Vec::new()));
        let long = Request::new(vec![Message::User("word ".repeat(5_000))]);
        assert_eq!(rig.upstream.count(&long).await.unwrap().0.prompt, Some(5_001));
    }
}

#[tokio::test]
async fn another_kind_has_no_context_an_estimate_and_no_figure_that_it_does_not_report() {
    let rig = Rig::new(Flavour::Plain).await;
    let view = rig.upstream.look().await.unwrap();
    assert_eq!(view.context, None);
    assert_mentions(&view.notices.concat(), &["no context", "estimates"]);
    let long = Request::new(vec![Message::User("x".repeat(3_970))]);
    assert_eq!(rig.upstream.count(&long).await.unwrap().0.prompt, Some(1_000));
    let heard = rig.ask(&hello(), []).await;
    assert_eq!((&*heard.told(), heard.usage()), ("Hello there|", Default::default()));
}

#[tokio::test]
async fn an_address_works_as_people_write_it() {
    let mock = MockUpstream::start(Flavour::Llama).await;
    let bare = mock.origin.trim_start_matches("http://");
    let ends = ["", "/", "/v1", "/v1/ ", "/v1/chat/completions"];
    for address in ends.map(|end| format!("{}{end}", mock.origin)).into_iter().chain([bare.into()])
    {
        assert_eq!(connect(&address).look().await.unwrap().context, Some(4_096), "{address}");
    }
    let elsewhere = connect(&format!("{}/docs", mock.origin)).look().await.unwrap_err();
    assert_eq!(elsewhere.code, Code::BadOption);
    for address in
        [format!("ftp://{bare}"), format!("http://me:secret@{bare}"), format!("{bare}?key=secret")]
    {
        let problem = Upstream::new(Settings { address, ..Settings::default() }).err().unwrap();
        assert!(problem.code == Code::BadOption && !problem.message.contains("secret"));
    }
}

#[tokio::test]
async fn a_key_is_sent_and_never_shown() {
    let mock = MockUpstream::start(Flavour::Vllm).await;
    mock.setup().key = Some("sk-right");
    let look = async |key: &str| {
        let (address, key) = (mock.origin.clone(), Some(key.into()));
        Upstream::new(Settings { address, key, ..Settings::default() })?.look().await
    };
    assert!(look("\u{feff}sk-right\r\n").await.is_ok());
    for key in ["sk-wrong", "sk-wrong and more"] {
        let problem = look(key).await.unwrap_err();
        assert_eq!(problem.code, Code::BadOption);
        assert!(problem.message.contains("key") && !problem.message.contains("sk-"), "{problem}");
    }
}

#[tokio::test]
async fn of_several_models_one_must_be_named() {
    let mock = MockUpstream::start(Flavour::Vllm).await;
    mock.setup().models = vec!["Qwen/Qwen3-8B", "/srv/adapters/poet"];
    let look = async |model: Option<&str>| {
        let (address, model) = (mock.origin.clone(), model.map(Into::into));
        Upstream::new(Settings { address, model, ..Settings::default() })?.look().await
    };
    for model in [None, Some("llama")] {
        let problem = look(model).await.unwrap_err();
        assert_mentions(&problem.message, &["--upstream-model", "Qwen3-8B, poet."]);
    }
    assert_eq!(look(Some("Qwen/Qwen3-8B")).await.unwrap().id, "Qwen3-8B");
    assert_eq!(look(Some("poet")).await.unwrap().id, "poet");
}

#[tokio::test]
async fn a_server_that_goes_is_reported_and_so_is_the_one_that_returns() {
    let rig = Rig::new(Flavour::Llama).await;
    let (reports, mut heard) = unbounded();
    let story = async {
        assert!(matches!(heard.next().await, Some(Ok(_))));
        rig.mock.setup().is_down = true;
        assert_eq!(rig.ask(&hello(), []).await.told(), "!upstream_failed");
        assert!(matches!(heard.next().await, Some(Err(_))));
        rig.mock.setup().models = vec!["next"];
        rig.mock.setup().flavour = Flavour::Sglang;
        rig.mock.setup().is_down = false;
        let view: pooled_protocol::view::ModelView = heard.next().await.unwrap().unwrap();
        assert_eq!((&*view.id, &*view.device), ("next", "SGLang"));
        assert_eq!(rig.body(&hello()).await["model"], "next");
    };
    tokio::select! {
        () = rig.upstream.watch(|model| reports.unbounded_send(model).unwrap()) => unreachable!(),
        () = story => {}
    }
}
