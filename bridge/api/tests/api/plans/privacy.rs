//! One workspace learns nothing of another's.

use serde_json::json;

use super::*;
use crate::apis::{APIS, Api};

#[tokio::test(start_paused = true)]
async fn each_workspace_has_its_own_cache() {
    let mut team = Team::on_plan("").await;
    for api in APIS {
        team.api = api;
        for (key, scope) in [("ann", "lab"), ("amy", "lab"), ("bob", "shop")] {
            let fields = json!({"prompt_cache_key": "lab"});
            assert_eq!(team.with(key).read(fields).await.unwrap().cache_scope, scope);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_response_is_its_keys_alone() {
    let mut team = Team::on_plan("").await;
    team.api = Api::Responses;
    let response = team.answered(json!({}), &hello()).await.json();
    let (id, item) = (response["id"].as_str().unwrap(), &response["output"][0]["id"]);
    let path = format!("/v1/responses/{id}");
    let referring = json!({"input": [{"type": "item_reference", "id": item}, {"role": "user", "content": "Hi"}]});
    for (key, is_owner) in [("bob", false), ("amy", false), ("ann", true)] {
        team.with(key);
        for fields in [json!({"previous_response_id": id}), referring.clone()] {
            assert_eq!(team.read(fields).await.is_ok(), is_owner, "{key}");
        }
        for target in
            [format!("GET {path}"), format!("GET {path}/input_items"), format!("DELETE {path}")]
        {
            assert_eq!(team.fetch(&target, &[]).await.status, if is_owner { 200 } else { 404 });
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_key_does_not_crowd_out_anothers_stored_responses() {
    let mut team = Team::on_plan("").await;
    team.api = Api::Responses;
    let mut targets = Vec::new();
    for key in ["ann"].into_iter().chain(["bob"; 256]) {
        let response = team.with(key).answered(json!({}), &hello()).await.json();
        targets.push(format!("GET /v1/responses/{}", response["id"].as_str().unwrap()));
    }
    assert_eq!(team.with("bob").fetch(&targets[1], &[]).await.status, 404);
    assert_eq!(team.with("ann").fetch(&targets[0], &[]).await.status, 200);
}

#[tokio::test(start_paused = true)]
async fn figures_are_a_workspaces_own_but_for_a_key_for_metrics() {
    let monitor = format!("[keys.prom]\nsurface = 'metrics'\nsha256 = '{}'\n", hash("prom"));
    let mut team = Team::new(&(usual("", "key_concurrency = 1") + &monitor)).await;
    let paths = ["/metrics", "/health", "/api/account/me", "/api/billing/plans", "/api/status"];
    let view = async |team: &mut Team, key| {
        let mut bodies = String::new();
        for path in paths {
            bodies += &team.with(key).fetch(&format!("GET {path}"), &[]).await.body;
        }
        bodies
    };
    let before = view(&mut team, "bob").await;
    team.with("ann").answered(Api::Chat.saying("Our secret"), &hello()).await;
    let _open = team.begin(json!({})).await;
    team.read(json!({})).await.unwrap_err();
    team.with("nobody").read(json!({})).await.unwrap_err();
    assert_eq!(view(&mut team, "bob").await, before);

    let lines = [
        "pooled_requests_served_total{workspace=\"lab\"} 1\n",
        "pooled_refusals_total{workspace=\"lab\",code=\"hosted_per_key_concurrency_limit\"} 1\n",
        "\"queue\":1,\"served\":1",
    ];
    for key in ["amy", "prom"] {
        let seen = view(&mut team, key).await;
        assert!(lines.iter().all(|line| seen.contains(line)) && !seen.contains("secret"), "{seen}");
        for others in ["workspace=\"shop\"", "pooled_refusals_total{code=\"invalid_api_key\"} 1"] {
            assert_eq!(seen.contains(others), key == "prom", "{seen}");
        }
    }
    assert_eq!(team.read(json!({})).await.unwrap_err().status, 403);
    assert_eq!(team.fetch("GET /v1/models", &[]).await.status, 403);
}
