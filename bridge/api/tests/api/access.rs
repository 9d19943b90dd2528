use pooled_api::Config;
use serde_json::json;

use crate::harness::*;

const MODELS: &str = "GET /v1/models";

fn guarded(origins: &[&str]) -> Config {
    let allowed_origins = origins.iter().map(|&origin| origin.into()).collect();
    Config { token: Some("s3cret".into()), allowed_origins, ..Config::default() }
}

#[tokio::test]
async fn on_loopback_the_host_header_must_name_this_machine() {
    let site = Site::new(Config::default()).await;
    let ours = ["127.0.0.1", "127.0.0.1:1", "LocalHost:8080", "[::1]:8080"].map(|h| (h, 200));
    let others = ["site.test", "localhost.site.test", "127.0.0.1.site.test", ""].map(|h| (h, 403));
    for (host, status) in ours.into_iter().chain(others) {
        let reply = site.fetch("GET /health", &[&format!("Host: {host}")]).await;
        assert_eq!(reply.status, status, "{host}");
    }
}

#[tokio::test]
async fn elsewhere_any_host_passes_and_a_token_is_a_must() {
    let site = Site::start(guarded(&[]), Some("0.0.0.0:8080")).await;
    let banner = site.fetch("GET /", &["Host: site.test", "x-api-key: s3cret"]).await.body;
    assert!(banner.contains("http://127.0.0.1:8080/v1") && !banner.contains("s3cret"), "{banner}");
    let open = Site::start(Config::default(), Some("0.0.0.0:8080")).await;
    assert!(open.server.await.unwrap().unwrap_err().to_string().contains("POOLED_TOKEN"));
}

#[test]
fn unsafe_or_useless_settings_are_refused() {
    let check = |config: Config| config.check(([127, 0, 0, 1], 0).into()).is_ok();
    assert!(check(guarded(&["*", "http://localhost:3000/", "app://obsidian.md"])));
    assert!(!check(Config { token: None, ..guarded(&["*"]) }));
    assert!(!check(Config { token: Some(" ".into()), ..Config::default() }));
    for origin in ["localhost:3000", "http://site.test/page", "https://*.site.test", "null"] {
        assert!(!check(guarded(&[origin])), "{origin}");
    }
}

#[tokio::test]
async fn one_right_key_is_enough() {
    let site = Site::new(guarded(&[])).await;
    let cases: [(&[&str], u16); 7] = [
        (&["Authorization: Bearer s3cret"], 200),
        (&["Authorization: bearer  s3cret"], 200),
        (&["Authorization: Bearer other", "x-api-key: s3cret"], 200),
        (&["Authorization: Bearer s3cre"], 401),
        (&["Authorization: Digest s3cret"], 401),
        (&["x-api-key: s3cret2"], 401),
        (&[], 401),
    ];
    for (headers, status) in cases {
        assert_eq!(site.fetch(MODELS, headers).await.status, status, "{headers:?}");
    }
}

#[tokio::test]
async fn only_health_and_status_are_open() {
    let site = Site::new(guarded(&[])).await;
    assert_eq!(site.fetch("GET /health", &[]).await.json(), json!({"ok": true}));
    assert_eq!(site.fetch("GET /api/status", &[]).await.json(), json!({"reachable": true}));
    for target in ["GET /", "POST /v1/responses", "GET /nowhere", "OPTIONS /v1/models"] {
        assert_eq!(site.fetch(target, &[]).await.summary(), "401 invalid_api_key", "{target}");
    }
}

#[tokio::test]
async fn only_allowed_origins_get_in_and_they_get_cors_headers() {
    let site = Site::new(guarded(&["http://page.test/"])).await;
    let asking = ["Origin: http://page.test", "Access-Control-Request-Headers: authorization"];
    let preflight = site.fetch("OPTIONS /v1/chat/completions", &asking).await;
    assert_eq!(preflight.status, 204);
    assert_eq!(preflight.header("access-control-allow-headers"), Some("authorization"));
    let keyless = site.fetch(MODELS, &asking).await;
    assert_eq!(keyless.status, 401);
    for reply in [preflight, keyless] {
        assert_eq!(reply.header("access-control-allow-origin"), Some("http://page.test"));
    }
    for origin in ["Origin: http://page.test:81", "Origin: null"] {
        for target in [MODELS, "OPTIONS /v1/models", "GET /health"] {
            let reply = site.fetch(target, &[origin, "x-api-key: s3cret"]).await;
            assert_eq!((reply.status, reply.header("access-control-allow-origin")), (403, None));
        }
    }
}
