use pooled_api::Config;
use pooled_protocol::event::Event;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn the_hosts_warnings_are_logged_once_and_fail_nothing() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    subscriber.with_writer(log.reopen().unwrap()).init();
    let warning = |text: &str| Event::Warning(format!("Dropped\n\r {text}."));

    let mut site = Site::new(Config::default()).await;
    let (mut running, first) = site.begin(json!({})).await;
    let (mut waiting, second) = site.enqueue(json!({})).await;
    site.tell(second, [warning("`not`"), warning(&"long".repeat(1_000)), counted(9)]);
    site.tell(first, [warning("`not`")].into_iter().chain(hello()));
    site.asked().await;
    site.tell(second, [warning("`not`"), warning("`if`")].into_iter().chain(hello()));
    assert_eq!((running.reply().await.status, waiting.reply().await.status), (200, 200));

    let text = std::fs::read_to_string(log).unwrap();
    let dropped: Vec<_> =
        text.lines().filter_map(|line| Some(line.split_once("Dropped ")?.1)).collect();
    assert_eq!(dropped, ["`not`.", &"long".repeat(123), "`if`."]);
}
