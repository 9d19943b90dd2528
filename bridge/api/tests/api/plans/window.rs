//! Windows, the operator's prompt and the output budget.

use pooled_protocol::event::{Count, Event};
use pooled_protocol::frame::ToHost;
use pooled_protocol::problem::Code;
use serde_json::json;

use super::*;
use crate::apis::APIS;

const WINDOWS: &str =
    "context_tokens = 100\ncontext_tokens_api = 1000\ncontext_tokens_api_monthly = 9000";

impl Team {
    async fn published(&mut self, key: &str) -> Option<u64> {
        let list = self.with(key).get("/v1/models").await;
        let entry = &list["data"][0];
        assert_eq!(entry.get("max_model_len"), entry.get("context_length"));
        assert_eq!(&self.get("/v1/models/any").await, entry);
        assert_eq!(self.get("/api/account/me").await.get("window"), entry.get("context_length"));
        entry.get("context_length").map(|window| window.as_u64().unwrap())
    }

    /// Asks for the models, and counts the operator's prompt when the bridge wants that.
    async fn count_hidden(&mut self, prompt: &str, answers: &[Count]) {
        let mut client = self.connect().await;
        client.send("GET /v1/models", &["x-api-key: ann"], b"").await;
        for &count in answers {
            let ToHost::Count { id, request } = self.frame().await else { panic!("no Count") };
            assert_eq!(request.hidden_prefix.as_deref(), Some(prompt));
            self.tell(id, [Event::Counted(count)]);
        }
        assert_eq!(client.reply().await.status, 200);
    }
}

fn hidden(hidden: u32) -> Count {
    Count { prompt: Some(9), hidden }
}

#[tokio::test(start_paused = true)]
async fn each_key_is_told_its_own_window() {
    let browser = |name, workspace| key(name, workspace) + "surface = 'browser'\n";
    let policy = usual("", WINDOWS) + &browser("lab-web", "lab") + &browser("shop-web", "shop");
    let monthly = "[workspaces.shop]\ninterval = 'monthly'";
    let mut team = Team::new(&policy.replace("[workspaces.shop]", monthly)).await;
    let room = u64::from(CONTEXT - 512);
    for (key, window) in [("ann", 1_000), ("bob", room), ("lab-web", 100), ("shop-web", 100)] {
        assert_eq!(team.published(key).await, Some(window), "{key}");
        assert_eq!(team.read(json!({})).await.unwrap().prompt_ceiling, Some(window as u32));
    }
    team.with("ann");
    let anthropic = team.fetch("GET /v1/models", &["anthropic-version: 1"]).await.json();
    assert_eq!(anthropic["data"][0]["max_input_tokens"], 1_000);
    assert!(team.fetch("GET /", &[]).await.body.contains("model_context_window = 1000\n"));

    team.change(ready(Some(16_384))).await;
    assert_eq!(team.published("bob").await, Some(9_000));
    team.change(ready(None)).await;
    assert_eq!(team.published("bob").await, None);
    assert_eq!(team.read(json!({})).await.unwrap().prompt_ceiling, Some(9_000));
}

#[tokio::test(start_paused = true)]
async fn the_operators_prompt_is_sent_apart_and_narrows_the_window() {
    let mut team = Team::new(&usual("system_prompt = 'Be brief.'", "")).await;
    team.count_hidden("Be brief.", &[hidden(30), hidden(36)]).await;
    assert_eq!(team.published("ann").await, Some(1_500));
    for api in APIS {
        team.api = api;
        let request = team.read(json!({})).await.unwrap();
        let sent = (request.hidden_prefix.as_deref(), request.system, request.prompt_ceiling);
        assert_eq!(sent, (Some("Be brief."), None, Some(1_500)));
        assert!(!team.answered(json!({}), &hello()).await.body.contains("brief"));
    }
    for path in ["/", "/health", "/metrics", "/api/billing/plans", "/api/account/me"] {
        assert!(!team.fetch(&format!("GET {path}"), &[]).await.body.contains("brief"), "{path}");
    }

    team.rewrite(&usual("system_prompt = 'Be very brief.'", ""));
    team.count_hidden("Be very brief.", &[Count::default()]).await;
    assert_eq!(team.published("ann").await, None);
}

#[tokio::test(start_paused = true)]
async fn a_window_that_the_room_is_slow_to_tell_is_left_out() {
    let mut team = Team::new(&usual("system_prompt = 'Be brief.'", "")).await;
    assert_eq!(team.published("ann").await, None);
}

#[tokio::test(start_paused = true)]
async fn a_history_past_the_window_is_a_400_and_counts_for_nothing() {
    for api in APIS {
        let plan = format!("{WINDOWS}\nrequests_per_minute = 1\nrequests_per_week = 1");
        let mut team = Team::on_plan(&plan).await;
        team.api = api;
        let mut replies = vec![team.read(api.saying("x".repeat(8_001))).await.unwrap_err()];
        let overflow = failed(Code::ContextFull { tokens: 1_001, limit: 1_000 });
        replies.push(team.answered(json!({"stream": true}), &[overflow]).await);
        let _running = team.with("bob").begin(json!({})).await;
        let (mut waiting, id) = team.with("ann").enqueue(json!({"stream": true})).await;
        team.tell(id, [counted(1_001)]);
        replies.push(waiting.reply().await);

        for reply in replies {
            let code =
                api.pick(["context_overflow", "context_length_exceeded", "context_overflow"]);
            let words = api.by_vendor(
                "This model's maximum context length is 1000 tokens. \
                 However, your messages resulted in 1001 tokens.",
                "prompt is too long: 1001 tokens > 1000 maximum",
            );
            assert_eq!(
                (reply.status, &*reply.error("code"), &*reply.error("message")),
                (400, code, words)
            );
        }
        assert_eq!(team.used().await, [0, 0]);
        team.enqueue(json!({})).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_choices_share_the_output_budget() {
    let mut team = Team::on_plan("").await;
    let granted = [
        (json!({}), 32_768),
        (json!({"n": 2}), 16_384),
        (json!({"n": 3}), 10_922),
        (json!({"n": 4, "max_tokens": 8_192}), 8_192),
        (json!({"max_tokens": 32_768, "max_completion_tokens": 5}), 5),
    ];
    for (fields, each) in granted {
        assert_eq!(team.read(fields).await.unwrap().max_tokens, each);
    }
    team.refuses([
        (json!({"n": 5}), "n"),
        (json!({"n": 4, "max_tokens": 8_193}), "max_tokens"),
        (json!({"max_tokens": 32_769, "max_completion_tokens": 5}), "max_tokens"),
        (json!({"max_tokens": 5, "max_completion_tokens": 1e30}), "max_completion_tokens"),
    ])
    .await;
    for api in APIS {
        team.api = api;
        assert_eq!(team.read(at_most(32_768)).await.unwrap().max_tokens, 32_768);
        let field = api.pick(["max_tokens", "max_output_tokens", "max_tokens"]);
        team.refuses([(at_most(32_769), field)]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_can_leave_reasoning_out_of_the_limit() {
    for (api, is_outside) in APIS.into_iter().flat_map(|api| [(api, false), (api, true)]) {
        let mut team = Team::on_plan(&format!("reasoning_outside_max_tokens = {is_outside}")).await;
        team.api = api;
        assert_eq!(team.read(at_most(1)).await.unwrap().reasoning_is_extra, is_outside);
        team.answered(at_most(1), &hello()).await;
        assert_eq!(team.used().await, [14, 1], "2 of them are reasoning");
    }
}

#[tokio::test(start_paused = true)]
async fn a_history_past_the_window_is_an_overflow_even_if_it_never_fits_the_minute() {
    for api in APIS {
        let mut team = Team::on_plan("context_tokens_api = 1000\ntokens_per_minute = 2000").await;
        team.api = api;
        let overflow =
            api.pick(["context_overflow", "context_length_exceeded", "context_overflow"]);
        for (prompt, code) in [(1_001, overflow), (1_000, "hosted_workspace_tpm_limit")] {
            let mut client = team.counted_first(api.saying("x".repeat(4_000)), prompt).await;
            assert_eq!(client.reply().await.error("code"), code);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_upstream_counts_the_operators_prompt_anew_after_a_minute() {
    let mut team = Team::new(&usual("system_prompt = 'Be brief.'", "")).await;
    team.change(upstream(1)).await;
    for (tokens, window) in [(136, 1_400), (36, 1_500)] {
        team.count_hidden("Be brief.", &[hidden(tokens); 2]).await;
        wait(59).await;
        assert_eq!(team.published("ann").await, Some(window));
        wait(1).await;
    }
}
