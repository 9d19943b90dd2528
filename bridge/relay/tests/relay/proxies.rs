use pooled_protocol::problem::Code;
use pooled_protocol::relay::ToRelay;
use pooled_relay::{Network, RelayConfig};

use crate::harness::*;

const PROXY: &str = "10.0.0.1";
const OFFICE: &str = "192.0.2.1";
const HOME: &str = "192.0.2.2";

#[tokio::test(start_paused = true)]
async fn the_caps_count_whom_a_trusted_proxy_names_and_nobody_else_is_believed() {
    // The socket's address, its `X-Forwarded-For` lines, and whether it counts as the office.
    let cases: [(&str, &[&str], bool); 9] = [
        (PROXY, &[OFFICE], true),
        (PROXY, &[HOME], false),
        ("::ffff:10.0.0.1", &["192.0.2.1:4711"], true),
        (PROXY, &["192.0.2.2, 192.0.2.1"], true),
        (PROXY, &[HOME, OFFICE], true),
        (PROXY, &["192.0.2.2,192.0.2.1 , 10.0.0.2"], true),
        (PROXY, &["192.0.2.1, unknown"], false),
        (OFFICE, &[HOME], true),
        (HOME, &[OFFICE], false),
    ];
    for (from, lines, is_the_office) in cases {
        let trusted_proxies = vec![" 10.0.0.0/8".parse().unwrap()];
        let site = Site::new(RelayConfig {
            peers_per_address: 1,
            trusted_proxies,
            ..RelayConfig::default()
        });
        let _host = site.claim(OFFICE, 1).await.unwrap();
        let headers: Vec<_> = lines.iter().map(|line| ("x-forwarded-for", *line)).collect();
        let peer = site.connect_with(from, &site.room(), &headers).await.unwrap();
        let refusal = peer.open(ToRelay::Join).await.err();
        assert_eq!(refusal, is_the_office.then_some(Code::RelayFull), "{from} with {lines:?}");
    }
    assert!("proxy.example".parse::<Network>().unwrap_err().contains("10.0.0.0/8"));
}

#[tokio::test(start_paused = true)]
async fn a_proxy_can_ask_whether_a_room_is_here() {
    let site = Site::new(RelayConfig::default());
    let ask =
        async |room: &str| site.connect_with(PROXY, room, &[("x-pooled-if-hosted", "1")]).await;
    assert_eq!(ask(&site.room()).await.err(), Some(404));
    assert_eq!(ask("no-room").await.err(), Some(404));
    let _host = site.claim(HOME, 1).await.unwrap();
    assert!(ask(&site.room()).await.unwrap().open(ToRelay::Join).await.is_ok());
}
