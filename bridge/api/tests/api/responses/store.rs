use pooled_api::Config;
use pooled_protocol::event::Ending;
use serde_json::{Value, json};

use crate::apis::Api::Responses;
use crate::client::{Reply, typed};
use crate::harness::*;
use crate::script::*;

async fn site() -> Site {
    Site::in_memory(Config::default()).await.speaking(Responses)
}

/// The id of a new response.
async fn store(site: &mut Site, fields: Value) -> String {
    site.answered(fields, &hello()).await.json()["id"].as_str().unwrap().into()
}

async fn get(site: &Site, path: &str) -> Reply {
    site.fetch(&format!("GET /v1/responses/{path}"), &[]).await
}

/// Input that costs the store about this much, and the prompt next to nothing.
fn image_of(bytes: usize) -> Value {
    Responses.saying(json!([{"type": "input_image", "image_url": "x".repeat(bytes)}]))
}

#[tokio::test]
async fn a_response_can_be_fetched_until_it_is_deleted() {
    let mut site = site().await;
    let whole = site.answered(json!({}), &hello()).await.json();
    let stream = site.answered(json!({"stream": true}), &hello()).await;
    for response in [&whole, &typed(&stream.body).pop().unwrap()["response"]] {
        let id = response["id"].as_str().unwrap();
        assert_eq!(&get(&site, &format!("{id}?stream=false")).await.json(), response);
        assert_eq!(get(&site, &format!("{id}?stream=true")).await.error("param"), "stream");
        let delete = format!("DELETE /v1/responses/{id}");
        let deleted = json!({"id": id, "object": "response.deleted", "deleted": true});
        assert_eq!(site.fetch(&delete, &[]).await.json(), deleted);
        let items = get(&site, &format!("{id}/input_items")).await;
        for gone in [site.fetch(&delete, &[]).await, get(&site, id).await, items] {
            assert_eq!(gone.summary(), "404 not_found");
        }
    }
    let unstored = store(&mut site, json!({"store": false})).await;
    assert_eq!(get(&site, &unstored).await.status, 404);
    let refusal = site.read(json!({"previous_response_id": unstored})).await.unwrap_err();
    assert_eq!(refusal.summary(), "400 previous_response_not_found");
    assert_eq!(refusal.error("param"), "previous_response_id");
}

#[tokio::test]
async fn a_chain_continues_without_its_instructions_and_tools_and_outlives_its_start() {
    let mut site = site().await;
    let opening = json!({"instructions": "Old.", "tools": [{"name": "f"}]});
    let first = site.answered(opening, &answer(every_kind(), Ending::Calls)).await.json();
    let call_id = first["output"][2]["call_id"].as_str().unwrap();
    let output = json!([{"type": "function_call_output", "call_id": call_id, "output": "Done."}]);
    let second =
        store(&mut site, json!({"previous_response_id": first["id"], "input": output})).await;
    site.fetch(&format!("DELETE /v1/responses/{}", first["id"].as_str().unwrap()), &[]).await;

    let fields = json!({"previous_response_id": second, "instructions": "New.", "input": "So?"});
    let request = site.read(fields).await.unwrap();
    let expected = [
        user("Hi"),
        assistant(Some("Hm?"), "é\n\n😀", &[[call_id, "f", "{\"a\": 1}"]]),
        result(call_id, "Done."),
        assistant(None, "Hello", &[]),
        user("So?"),
    ];
    assert_eq!(request.messages, expected);
    assert_eq!((request.system.as_deref(), request.tools.len()), (Some("New."), 0));
}

#[tokio::test]
async fn a_reference_stands_for_a_stored_item() {
    let mut site = site().await;
    let question = json!([{"id": "msg_q", "role": "user", "content": "Why?"}]);
    let first = site.answered(json!({"input": question}), &hello()).await.json();
    store(&mut site, json!({})).await;
    let input = json!([
        {
            "id": "msg_q",
        }, {"type": "item_reference", "id": first["output"][0]["id"]}, {"id": "msg_q"},
    ]);
    let request = site.read(json!({"input": input})).await.unwrap();
    assert_eq!(request.messages, [user("Why?"), assistant(None, "Hello", &[]), user("Why?")]);
}

#[tokio::test]
async fn input_items_come_in_pages() {
    let mut site = site().await;
    let input = Value::from_iter(
        (0..101).map(|n| json!({"id": n.to_string(), "role": "user", "content": "x"})),
    );
    let id = store(&mut site, json!({"input": input})).await;
    let cases = [
        ("", json!(["100", "81", 20, true])),
        ("limit=100&order=asc", json!(["0", "99", 100, true])),
        ("limit=100&order=asc&after=0", json!(["1", "100", 100, false])),
        ("limit=1&after=2", json!(["1", "1", 1, true])),
        ("after=0", json!([null, null, 0, false])),
    ];
    for (query, expected) in cases {
        let page = get(&site, &format!("{id}/input_items?{query}")).await.json();
        let count = page["data"].as_array().unwrap().len();
        assert_eq!(json!([page["first_id"], page["last_id"], count, page["has_more"]]), expected);
    }
    for query in ["limit=0", "limit=101", "limit=many", "order=up", "after=nothing"] {
        let reply = get(&site, &format!("{id}/input_items?{query}")).await;
        assert!(
            reply.status == 400 && query.starts_with(&(reply.error("param") + "=")),
            "{reply:?}"
        );
    }

    let id = store(&mut site, json!({"input": "Hi"})).await;
    let page = get(&site, &format!("{id}/input_items")).await.json();
    let id = page["first_id"].as_str().unwrap();
    let content = json!([{"type": "input_text", "text": "Hi"}]);
    let item = json!({
        "id": id, "type": "message", "role": "user", "status": "completed", "content": content,
    });
    assert_eq!(
        page,
        json!({"object": "list", "data": [item], "first_id": id, "last_id": id, "has_more": false})
    );
}

#[tokio::test]
async fn past_256_responses_or_64_mb_the_least_recently_used_goes() {
    for (fitting, fields) in [(256, json!({})), (16, image_of((4 << 20) - 2_000))] {
        let (mut site, mut ids) = (site().await, Vec::new());
        for _ in 0..fitting {
            ids.push(store(&mut site, fields.clone()).await);
        }
        assert_eq!(get(&site, &ids[0]).await.status, 200);
        store(&mut site, image_of(40_000)).await;
        for (id, status) in ids.iter().zip([200, 404, 200]) {
            assert_eq!(get(&site, id).await.status, status);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_is_kept_for_an_hour_after_any_use() {
    let mut site = site().await;
    let id = store(&mut site, json!({"input": [{"id": "msg_q", "role": "user", "content": "Hi"}]}))
        .await;
    for fields in [json!({"previous_response_id": id}), json!({"input": [{"id": "msg_q"}]})] {
        wait(3_600).await;
        site.read(fields).await.unwrap();
    }
    for (seconds, status) in [(3_600, 200), (3_600, 200), (3_601, 404)] {
        wait(seconds).await;
        assert_eq!(get(&site, &id).await.status, status);
    }
}

#[tokio::test]
async fn one_request_recalls_at_most_32_mb() {
    let mut site = site().await;
    let mut item =
        json!({"id": "big", "type": "web_search_call", "status": "completed", "query": ""});
    item["query"] = "x".repeat((1 << 20) - item.to_string().len()).into();
    store(
        &mut site,
        json!({"input": ["Hi", item, {"id": "small", "role": "user", "content": ""}]}),
    )
    .await;
    let recalling = |last| {
        json!({
            "input": Value::from_iter(vec![json!({"id": "big"}); 32].into_iter().chain([last])),
        })
    };
    site.read(recalling(json!("Hi"))).await.unwrap();
    assert_eq!(
        site.read(recalling(json!({"id": "small"}))).await.unwrap_err().summary(),
        "413 request_too_large"
    );
}

#[tokio::test]
async fn the_store_needs_the_token() {
    let site = Site::in_memory(Config { token: Some("s3cret".into()), ..Config::default() }).await;
    for target in
        ["GET /v1/responses/r", "DELETE /v1/responses/r", "GET /v1/responses/r/input_items"]
    {
        assert_eq!(site.fetch(target, &[]).await.status, 401);
        assert_eq!(site.fetch(target, &["Authorization: Bearer s3cret"]).await.status, 404);
    }
}
