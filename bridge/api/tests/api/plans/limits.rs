//! Each check of admission, and what a request is charged.

use pooled_protocol::event::{Count, Ending, Event, Usage};
use pooled_protocol::frame::ToHost;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::Code;
use serde_json::json;

use super::*;
use crate::apis::{APIS, Api};
use crate::client::Reply;

/// Its code, its wait, and its scope and limit if it has them. The shape must be its API's.
fn refusal(api: Api, reply: &Reply) -> String {
    let kind = api.by_vendor("rate_limit_exceeded", "rate_limit_error");
    assert_eq!((reply.status, &*reply.error("type")), (429, kind), "{reply:?}");
    assert_eq!(reply.json()["type"] == "error", api == Api::Messages);
    let retry = reply.header("retry-after").unwrap();
    let hosted = |name| reply.header(&format!("x-hosted-limit-{name}"));
    assert_eq!(hosted("retry-after-seconds"), hosted("scope").and(Some(retry)));
    let words = [Some(retry), hosted("scope"), hosted("value")].into_iter().flatten();
    format!("{} {}", reply.error("code"), Vec::from_iter(words).join(" "))
}

impl Team {
    async fn refused(&mut self, key: &str, fields: Value) -> String {
        let reply = self.with(key).read(fields).await.expect_err("it is refused");
        refusal(self.api, &reply)
    }

    async fn spend(&mut self, key: &str, fields: Value, tokens: u32) {
        assert_eq!(self.with(key).answered(fields, &costing(tokens)).await.status, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_a_minute_are_counted_for_each_key() {
    for api in APIS {
        let mut team = Team::on_plan("requests_per_minute = 2").await;
        team.api = api;
        let rate = |reply: &Reply| {
            let figure = |name| reply.header(&format!("x-ratelimit-{name}")).unwrap().parse();
            ["limit", "remaining", "reset"].map(|name| figure(name).unwrap())
        };
        let reset = MONDAY - 3_600 + 60;
        assert_eq!(rate(&team.answered(json!({}), &hello()).await), [2, 1, reset]);
        wait(20).await;
        assert_eq!(rate(&team.answered(json!({"stream": true}), &hello()).await), [2, 0, reset]);
        let third = team.read(json!({})).await.unwrap_err();
        assert_eq!(
            (&*refusal(api, &third), rate(&third)),
            ("rate_limit_exceeded 40", [2, 0, reset])
        );
        team.spend("amy", json!({}), 10).await;
        wait(39).await;
        assert_eq!(team.refused("ann", json!({})).await, "rate_limit_exceeded 1");
        wait(1).await;
        team.spend("ann", json!({}), 10).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_weeks_allowance_is_the_workspaces_and_comes_back_on_monday() {
    let allowances = [("tokens_per_week = 4000", 4_000), ("requests_per_week = 2", 2)];
    for (api, (field, limit)) in APIS.into_iter().zip(allowances.into_iter().cycle()) {
        let mut team = Team::on_plan(field).await;
        team.api = api;
        team.spend("ann", json!({}), 99).await;
        let (mut last, id) = team.with("amy").begin(json!({})).await;
        let held = match limit {
            2 => team.with("ann").read(json!({})).await.unwrap_err(),
            _ => team.with("ann").counted_first(json!({}), 9).await.reply().await,
        };
        assert_eq!(refusal(api, &held), format!("insufficient_quota 5 week {limit}"));
        team.tell(id, costing(3_901));
        last.reply().await;
        let reply = team.read(json!({})).await.unwrap_err();
        assert_eq!(refusal(api, &reply), format!("insufficient_quota 3600 week {limit}"));
        assert!(reply.error("message").contains("2027-01-04T00:00:00Z"), "{reply:?}");
        assert_eq!(reply.header("x-should-retry"), Some("false"));
        team.spend("bob", json!({}), 10).await;
        wait(3_599).await;
        assert_eq!(
            team.refused("ann", json!({})).await,
            format!("insufficient_quota 1 week {limit}")
        );
        wait(1).await;
        team.spend("ann", json!({}), 10).await;
        assert_eq!(team.used().await, [10, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_at_once_are_limited_for_a_key_a_workspace_and_the_model() {
    for api in APIS {
        let policy = usual("shared_concurrency = 4", "")
            .replace("[workspaces.lab]", "[workspaces.lab]\nconcurrency = 3")
            .replace("[workspaces.shop]", "[workspaces.shop]\nconcurrency = 3");
        let mut team = Team::new(&policy).await;
        team.api = api;
        let (mut first, id) = team.begin(json!({})).await;
        let mut open = vec![team.enqueue(json!({})).await];
        assert_eq!(
            team.refused("ann", json!({})).await,
            "hosted_per_key_concurrency_limit 5 key 2"
        );
        open.push(team.with("amy").enqueue(json!({})).await);
        let workspace = "hosted_workspace_concurrency_limit 5 workspace 3";
        assert_eq!(team.refused("amy", json!({})).await, workspace);
        open.push(team.with("bob").enqueue(json!({})).await);
        let model = "hosted_shared_model_concurrency_limit 5 model 4";
        assert_eq!(team.refused("bob", json!({})).await, model);
        team.tell(id, hello());
        first.reply().await;
        team.enqueue(json!({})).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_workspace_gets_a_quarter_of_the_shared_slots_but_one_or_two() {
    for (top, slots) in [("= 3", 1), ("= 7", 1), ("= 8", 2), ("= 64", 2)] {
        let policy = usual(&format!("shared_concurrency {top}"), "key_concurrency = 9");
        let mut team = Team::new(&policy).await;
        let mut open = vec![team.begin(json!({})).await];
        for _ in 1..slots {
            open.push(team.enqueue(json!({})).await);
        }
        let refusal = format!("hosted_workspace_concurrency_limit 5 workspace {slots}");
        assert_eq!(team.refused("ann", json!({})).await, refusal);
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_check_that_fails_is_the_one_named() {
    let mut team = Team::on_plan("").await;
    let _open = team.begin(json!({})).await;
    let checks = [
        ("requests_per_minute = 1", "rate_limit_exceeded"),
        ("requests_per_week = 1", "insufficient_quota"),
        ("key_concurrency = 1", "hosted_per_key_concurrency_limit"),
        ("# concurrency = 1", "hosted_workspace_concurrency_limit"),
        ("# shared", "hosted_shared_model_concurrency_limit"),
        ("tokens_per_minute = 1", "hosted_workspace_tpm_limit"),
    ];
    for first in 0..checks.len() {
        let plan = String::from_iter(checks[first..].iter().map(|(field, _)| format!("{field}\n")));
        let limit = |mark| if plan.contains(mark) { 1 } else { 9 };
        let workspace = format!("[workspaces.lab]\nconcurrency = {}", limit("# concurrency"));
        let top = format!("shared_concurrency = {}", limit("# shared"));
        team.rewrite(&usual(&top, &plan).replace("[workspaces.lab]", &workspace));
        assert_eq!(team.read(json!({})).await.unwrap_err().error("code"), checks[first].1);
    }
}

#[tokio::test(start_paused = true)]
async fn tokens_are_reserved_and_then_replaced_by_the_counts() {
    for api in APIS {
        let mut team = Team::on_plan("tokens_per_minute = 1000").await;
        team.api = api;
        let reserving = |tokens| {
            let mut fields = at_most(100);
            fields["note"] = "é".repeat(200).into();
            let estimate = api.body(fields.clone()).chars().count() as u64 / 4;
            fields[api.pick(["max_tokens", "max_output_tokens", "max_tokens"])] =
                json!(tokens - estimate);
            fields
        };
        let never = team.read(reserving(1_001)).await.unwrap_err();
        assert_eq!(refusal(api, &never), "hosted_workspace_tpm_limit 60 workspace_tpm 1000");
        let message = never.error("message");
        assert!(
            message.contains("1001")
                && message.ends_with("never fit: lower its output limit or its size.")
        );

        let (mut client, id) = team.begin(reserving(700)).await;
        wait(100).await;
        let held = "hosted_workspace_tpm_limit 5 workspace_tpm 1000";
        assert_eq!(team.refused("amy", reserving(301)).await, held);
        team.tell(id, costing(400));
        client.reply().await;
        wait(15).await;
        let spent = "hosted_workspace_tpm_limit 45 workspace_tpm 1000";
        assert_eq!(team.refused("amy", reserving(601)).await, spent);
        team.spend("bob", reserving(1_000), 10).await;
        team.spend("amy", reserving(600), 10).await;
        wait(45).await;
        team.spend("amy", reserving(990), 10).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_reservation_is_the_larger_limit_for_every_choice() {
    let mut team = Team::on_plan("tokens_per_minute = 10").await;
    let cases = [
        (json!({"n": 3, "max_tokens": 500, "max_completion_tokens": 7}), 1_500),
        (json!({"n": 2}), 32_768),
    ];
    for (fields, output) in cases {
        let tokens = output + Api::Chat.body(fields.clone()).len() / 4;
        let message = team.read(fields).await.unwrap_err().error("message");
        assert!(message.contains(&format!("reserves {tokens} tokens")), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn every_ending_frees_the_slot_and_charges_what_was_done() {
    let (started, said) = ([ACCEPTED, Event::Started], text(0, "Twelve chars"));
    let uncounted = vec![
        Event::Accepted(Count::default()),
        said.clone(),
        finished(0, Ending::EndOfTurn),
        Event::Done(Usage::default()),
    ];
    for (api, stream) in APIS.into_iter().flat_map(|api| [(api, false), (api, true)]) {
        let mut team = Team::on_plan("key_concurrency = 1\ntokens_per_minute = 40000").await;
        team.api = api;
        let fields = json!({"stream": stream});
        let estimate = api.body(fields.clone()).len() as u64 / 4;
        let endings = [
            ("answered", hello().to_vec(), [14, 1]),
            ("answered", uncounted.clone(), [estimate + 3, 1]),
            ("answered", vec![failed(Code::BadRequest)], [0, 0]),
            ("answered", [&started[..], &[failed(Code::Internal)]].concat(), [0, 0]),
            ("answered", [&started[..], &[said.clone(), failed(Code::Stopped)]].concat(), [12, 1]),
            ("silent", vec![], [0, 0]),
            ("silent", started.to_vec(), [9, 1]),
            ("left", vec![ACCEPTED], [0, 1]),
            ("left", started.to_vec(), [9, 1]),
            ("left", [&started[..], &[said.clone(), said.clone()]].concat(), [15, 1]),
            ("lost", started.to_vec(), [0, 0]),
        ];
        for (ending, events, charge) in endings {
            let before = team.used().await;
            let (mut client, id) = team.begin(fields.clone()).await;
            team.tell(id, events.clone());
            match ending {
                "left" => wait(1).await,
                "lost" => {
                    team.change(LinkEvent::Lost(problem(Code::RoomOver))).await;
                    team.site = team.site.joined().await;
                }
                _ => drop(client.reply().await),
            }
            drop(client);
            if let "left" | "silent" = ending {
                assert_eq!(team.frame().await, ToHost::Cancel { id });
            }
            let after = team.used().await;
            assert_eq!([after[0] - before[0], after[1] - before[1]], charge, "{ending} {events:?}");
        }
        team.spend("ann", json!({}), 10).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_weeks_last_answer_is_cut_to_what_its_prompt_leaves() {
    for api in APIS {
        let plan = "tokens_per_week = 100\nreasoning_outside_max_tokens = true";
        let mut team = Team::on_plan(plan).await;
        team.api = api;
        let short = team.counted_first(json!({}), 100).await.reply().await;
        assert_eq!(refusal(api, &short), "insufficient_quota 3600 week 100");
        assert_eq!(short.header("x-should-retry"), Some("false"));
        assert_eq!(team.counted_first(json!({}), 1_537).await.reply().await.status, 400);

        let client = team.counted_first(json!({}), 9).await;
        let (id, request) = team.asked().await;
        assert_eq!((request.max_tokens, request.reasoning_is_extra), (91, false));
        team.tell(id, [ACCEPTED, Event::Started, text(0, &"long".repeat(200))]);
        wait(1).await;
        drop(client);
        assert_eq!(team.frame().await, ToHost::Cancel { id });
        assert_eq!(team.used().await, [100, 1], "nor does an estimate pass the allowance");
    }
}
