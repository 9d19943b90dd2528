use pooled_api::Config;
use pooled_protocol::frame::ToHost;
use serde_json::json;

use crate::apis::Api::Chat;
use crate::harness::*;

#[tokio::test]
async fn models_come_in_each_vendors_shape() {
    let site = Site::new(Config::default()).await;
    let list = site.fetch("GET /v1/models", &[]).await.json();
    let entry = json!({
        "id": "pooled/tiny", "object": "model",
        "created": list["data"][0]["created"].as_u64().unwrap(),
        "owned_by": "pooled", "max_model_len": CONTEXT, "context_length": CONTEXT,
    });
    assert_eq!(list, json!({"object": "list", "data": [entry]}));
    let both_keys = ["x-api-key: k", "Authorization: Bearer k"];
    assert_eq!(site.fetch("GET /v1/models/any/thing", &both_keys).await.json(), entry);

    for header in ["x-api-key: k", "anthropic-version: any"] {
        let list = site.fetch("GET /v1/models", &[header]).await.json();
        let created = list["data"][0]["created_at"].as_str().unwrap();
        humantime::parse_rfc3339(created).unwrap();
        let entry = json!({
            "type": "model", "id": "pooled/tiny", "display_name": "tiny", "created_at": created,
            "max_input_tokens": CONTEXT, "max_tokens": CONTEXT,
            "max_model_len": CONTEXT, "context_length": CONTEXT,
        });
        let id = "pooled/tiny";
        assert_eq!(
            list,
            json!({"data": [entry], "has_more": false, "first_id": id, "last_id": id})
        );
    }
}

#[tokio::test]
async fn health_counts_open_and_served_requests() {
    let mut site = Site::new(Config::default()).await;
    site.answered(json!({}), &hello()).await;
    let _open = (site.begin(json!({})).await, site.enqueue(json!({})).await);
    let expected = json!({
        "ok": true, "room": "the-room", "connected": true, "ready": true,
        "model": "pooled/tiny", "ctx": CONTEXT, "queue": 2, "served": 1,
    });
    assert_eq!(site.fetch("GET /health", &[]).await.json(), expected);
}

#[tokio::test]
async fn paths_are_read_as_people_type_them() {
    let mut site = Site::new(Config::default()).await;
    let body = Chat.body(json!({}));
    for path in ["/chat/completions", "/v1/v1/chat/completions/", "/v1//chat/completions?beta=1"] {
        let target = format!("POST {path}");
        site.read_raw(&target, &["Content-Type: text/plain"], body.as_bytes()).await.unwrap();
    }
    let mut client = site.connect().await;
    client.send("HEAD /models", &[], b"").await;
    assert_eq!(client.head().await.header("content-type"), Some("application/json"));
    client.send("GET /", &[], b"").await;
    assert!(client.reply().await.body.contains("pooled/tiny, context of 2048 tokens"));
}

#[tokio::test]
async fn what_is_not_served_says_so() {
    let site = Site::new(Config::default()).await;
    for path in ["completions", "embeddings", "responses/compact", "nowhere"] {
        let reply = site.fetch(&format!("POST /v1/{path}"), &[]).await;
        assert_eq!(reply.summary(), "404 not_found");
        assert!(reply.error("message").contains("not served"));
    }
    let wrong = [
        ("GET /v1/chat/completions", "POST"),
        ("GET /v1/responses/input_tokens", "POST"),
        ("POST /v1/responses/resp_1", "GET, HEAD, DELETE"),
        ("PUT /health", "GET, HEAD"),
    ];
    for (target, allow) in wrong {
        let reply = site.fetch(target, &[]).await;
        assert_eq!(reply.summary(), "405 method_not_allowed");
        assert_eq!(reply.header("allow"), Some(allow));
    }
    let reply = site.fetch("POST /v1/messages/batches", &[]).await;
    let id = reply.header("request-id").unwrap();
    let error = json!({"type": "not_found_error", "message": reply.error("message")});
    assert_eq!(reply.json(), json!({"type": "error", "error": error, "request_id": id}));
    assert_eq!(reply.header("x-request-id"), Some(id));
    assert_ne!(site.fetch("GET /", &[]).await.header("request-id").unwrap(), id);
}

#[tokio::test]
async fn the_room_learns_the_program_and_not_the_user() {
    let mut site = Site::new(Config::default()).await;
    let mut client = site.connect().await;
    let body = Chat.body(json!({"user": "ada", "metadata": {"name": "ada"}}));
    client
        .send(Chat.target(), &["User-Agent: agent/1.2 (Linux; ada-laptop)"], body.as_bytes())
        .await;
    let frame = site.frame().await;
    assert!(matches!(&frame, ToHost::Ask { client, .. } if client == "agent/1.2"));
    assert!(!format!("{frame:?}").contains("ada"));
}
