use pooled_relay::RelayConfig;

use crate::harness::*;

const OFFICE: &str = "192.0.2.1";
const MONITOR: &str = "198.51.100.7";

#[tokio::test(start_paused = true)]
async fn metrics_count_rooms_traffic_and_refusals_and_name_nobody() {
    let site = Site::new(RelayConfig { bytes_per_second: 10_000, ..RelayConfig::default() });
    assert!(site.join(OFFICE).await.is_err());
    let (mut host, [_deaf]) = site.party().await;
    let mut member = site.join(OFFICE).await.unwrap();
    member.send(0, &[0; 10_000]).await;
    host.hear().await;
    let has = async |lines: &[&str]| {
        settle().await;
        let text = site.metrics(LOOPBACK, &[]).await;
        for line in lines {
            assert!(text.contains(&format!("\npooled_relay_{line}\n")), "{line} is not in {text}");
        }
        assert!(!text.contains(&site.room()) && !text.contains(OFFICE));
    };
    has(&[
        "rooms 1",
        "sockets 3",
        r#"seats_total{role="host"} 1"#,
        r#"seats_total{role="member"} 2"#,
        r#"refusals_total{code="no_room"} 1"#,
        "messages_total 1",
        "received_bytes_total 10004",
        "slowed_total 1",
        "overrun_total 0",
    ])
    .await;
    for _ in 0..400 {
        host.send(1, &[0; 16_000]).await;
    }
    drop(host);
    has(&["overrun_total 1", "rooms 0"]).await;
}

#[tokio::test(start_paused = true)]
async fn metrics_are_for_this_machine_and_those_named() {
    let [trusted_proxies, metrics_from] = ["10.0.0.1", MONITOR].map(|ip| vec![ip.parse().unwrap()]);
    let site = Site::new(RelayConfig { trusted_proxies, metrics_from, ..RelayConfig::default() });
    let cases: [(&str, Headers, &str); 8] = [
        (LOOPBACK, &[], "200"),
        (MONITOR, &[], "200"),
        ("10.0.0.1", &[("x-forwarded-for", MONITOR)], "200"),
        (OFFICE, &[], "403"),
        (OFFICE, &[("x-forwarded-for", MONITOR)], "403"),
        ("10.0.0.1", &[("x-forwarded-for", LOOPBACK)], "403"),
        (LOOPBACK, &[("x-forwarded-for", OFFICE)], "403"),
        (LOOPBACK, &[("forwarded", "for=192.0.2.1")], "403"),
    ];
    for (from, headers, status) in cases {
        let reply = site.metrics(from, headers).await;
        assert_eq!(reply.split(' ').nth(1), Some(status), "{from} with {headers:?}");
    }
}
