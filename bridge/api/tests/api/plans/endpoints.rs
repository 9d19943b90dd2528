use pooled_protocol::frame::ToHost;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::Code;
use serde_json::json;

use super::*;

#[tokio::test(start_paused = true)]
async fn plans_show_every_limit_and_no_window_wider_than_the_room() {
    let plan = "priority = 3\ncontext_tokens = 1000\nrequests_per_week = 20";
    let mut team = Team::new(&(usual("", plan) + "[plans.free]")).await;
    let free = json!({
        "id": "free", "priority": 0,
        "context_tokens": 1_536, "context_tokens_api": 1_536, "context_tokens_api_monthly": 1_536,
        "output_tokens": 32_768, "key_concurrency": 2, "tokens_per_minute": 200_000,
        "requests_per_minute": null, "tokens_per_week": null, "requests_per_week": null,
        "reasoning_outside_max_tokens": false,
    });
    let plans = team.get("/api/billing/plans").await["plans"].take();
    assert_eq!(plans[0], free);
    let fields = ["id", "priority", "context_tokens", "requests_per_week"];
    assert_eq!(json!(fields.map(|field| &plans[1][field])), json!(["team", 3, 1_000, 20]));

    team.change(ready(Some(262_144))).await;
    assert_eq!(team.get("/api/billing/plans").await["plans"][0]["context_tokens"], 131_072);
    team.change(LinkEvent::Lost(problem(Code::RoomOver))).await;
    let plans = team.get("/api/billing/plans").await;
    assert!(
        plans["plans"][1]["priority"] == 3 && !plans.to_string().contains("context"),
        "{plans}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_account_shows_its_workspaces_week() {
    let mut team = Team::on_plan("tokens_per_week = 10000").await;
    team.with("amy").answered(json!({}), &hello()).await;
    let account = json!({
        "key": "ann", "workspace": "lab", "plan": "team", "interval": "weekly", "window": 1_536,
        "week": {
            "resets_at": "2027-01-04T00:00:00Z",
            "tokens_used": 14, "tokens_left": 9_986, "requests_used": 1, "requests_left": null,
        },
    });
    assert_eq!(team.with("ann").get("/api/account/me").await, account);
    team.answered(json!({}), &costing(50_000)).await;
    assert_eq!(team.get("/api/account/me").await["week"]["tokens_left"], 0);
}

#[tokio::test(start_paused = true)]
async fn only_the_status_needs_no_key_and_the_token_is_none() {
    let mut team = Team::on_plan("").await;
    for wrong in ["", "old-token", &hash("ann")] {
        team.with(wrong);
        for path in ["/", "/metrics", "/v1/models", "/api/billing/plans", "/api/account/me"] {
            let reply = team.fetch(&format!("GET {path}"), &[]).await;
            assert_eq!(reply.summary(), "401 invalid_api_key", "{path}");
        }
        assert_eq!(team.read(json!({})).await.unwrap_err().status, 401);
        assert_eq!(team.get("/api/status").await, json!({"reachable": true}));
        assert_eq!(team.get("/health").await, json!({"ok": true}));
    }
    let reply =
        team.fetch("GET /api/account/me", &["x-api-key:  bob ", "Origin: http://a.test"]).await;
    assert_eq!(reply.json()["key"], "bob");
    assert!(
        reply.header("access-control-expose-headers").unwrap().contains("x-hosted-limit-scope")
    );
}

#[tokio::test]
async fn without_a_policy_there_is_no_account() {
    let site = Site::new(Config::default()).await;
    for target in ["GET /api/billing/plans", "GET /api/account/me"] {
        let reply = site.fetch(target, &[]).await;
        assert!(reply.status == 404 && reply.error("message").contains("--policy"), "{reply:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_policy_holds_at_once_and_drops_no_request() {
    let mut team = Team::on_plan("").await;
    let (mut open, id) = team.begin(json!({})).await;
    team.rewrite(&(usual("", "key_concurrency = 1") + &key("cyd", "shop")));
    assert_eq!(team.read(json!({})).await.unwrap_err().status, 429);
    for wrong in ["", "[plans.team]\nprioritty = 1"] {
        team.rewrite(wrong);
        wait(2).await;
        assert_eq!(team.with("cyd").get("/api/account/me").await["workspace"], "shop");
    }
    fs::remove_file(team.folder.path().join("policy.toml")).unwrap();
    assert_eq!(team.get("/api/account/me").await["key"], "cyd");

    team.rewrite(
        &usual("", "").replace("[keys.ann]\nworkspace = 'lab'", "[keys.a]\nworkspace = 'shop'"),
    );
    wait(2).await;
    team.tell(id, hello());
    assert_eq!(open.reply().await.status, 200);
    team.with("amy");
    assert_eq!(team.used().await, [14, 1], "the workspace that admitted it pays");
}

#[tokio::test(start_paused = true)]
async fn a_revoked_key_stops_at_once() {
    let mut team = Team::on_plan("").await;
    let (mut running, id) = team.begin(json!({})).await;
    let (mut other, next) = team.with("amy").enqueue(json!({})).await;
    team.tell(next, [counted(9)]);
    let start = Instant::now();
    team.rewrite(&usual("", "").replace(&key("ann", "lab"), ""));
    let reply = running.reply().await;
    assert!(reply.status == 401 && reply.error("message").contains("revoked"), "{reply:?}");
    assert!(start.elapsed() < Duration::from_secs(1));
    assert_eq!(team.frame().await, ToHost::Cancel { id });
    assert_eq!(team.asked().await.0, next);
    team.tell(next, hello());
    assert_eq!(other.reply().await.status, 200);

    team.rewrite(&usual("", "").replace(&key("ann", "lab"), "").replace(&key("amy", "lab"), ""));
    assert_eq!(team.read(json!({})).await.unwrap_err().status, 401);
}
