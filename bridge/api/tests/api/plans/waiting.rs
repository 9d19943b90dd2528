//! Plan order, ageing, and the one resend.

use std::collections::HashMap;

use pooled_api::admission::MAX_OVERTAKEN;
use pooled_protocol::frame::{RequestId, ToHost, ToMember};
use pooled_protocol::limits::MAX_WAITING;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::Code;
use pooled_protocol::view::{MemberId, TurnId, TurnState, TurnView};
use serde_json::json;

use super::*;
use crate::apis::APIS;
use crate::client::Client;

/// The keys `low`, `mid` and `high`, each with a plan of its own.
async fn ranked() -> Team {
    let tiers = [("low", -1), ("mid", 0), ("high", 10)].map(|(name, priority)| {
        let plan = format!("[plans.{name}]\npriority = {priority}\nkey_concurrency = 8\n");
        format!("{plan}[workspaces.{name}]\nplan = '{name}'\nconcurrency = 8\n") + &key(name, name)
    });
    Team::new(&tiers.concat()).await
}

impl Team {
    async fn waiter(&mut self, key: &str) -> (Client, RequestId) {
        let (client, id) = self.with(key).enqueue(json!({})).await;
        self.tell(id, [counted(9)]);
        (client, id)
    }

    /// Answers `running`, and returns the next to be asked.
    async fn after(&mut self, running: RequestId) -> RequestId {
        self.tell(running, hello());
        self.asked().await.0
    }

    fn show_queue(&self, waiting: usize) {
        let LinkEvent::Frame(ToMember::Room(mut room)) = ready(Some(CONTEXT)) else { panic!() };
        let (id, asker, state) = (TurnId(1), MemberId(7), TurnState::Waiting);
        room.turns = vec![TurnView { id, asker, client: None, excerpt: None, state }; waiting];
        self.events.unbounded_send(LinkEvent::Frame(ToMember::Room(room))).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn higher_plans_go_first_and_equals_in_order() {
    let mut team = ranked().await;
    let (_first, mut running) = team.with("low").begin(json!({})).await;
    let mut waiting = HashMap::new();
    for name in ["low 1", "mid 1", "high 1", "low 2", "high 2", "mid 2"] {
        let (client, id) = team.waiter(&name[..name.len() - 2]).await;
        waiting.insert(id, (name, client));
    }
    for name in ["high 1", "high 2", "mid 1", "mid 2", "low 1", "low 2"] {
        running = team.after(running).await;
        assert_eq!(waiting[&running].0, name);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_is_overtaken_only_so_often() {
    let mut team = ranked().await;
    let (first, mut running) = team.with("high").begin(json!({})).await;
    let ((_patient, low), mut clients) = (team.waiter("low").await, vec![first]);
    for overtaken in 0..=MAX_OVERTAKEN {
        let (client, high) = team.waiter("high").await;
        clients.push(client);
        running = team.after(running).await;
        assert_eq!(running, if overtaken < MAX_OVERTAKEN { high } else { low });
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_room_holds_the_request_until_a_place_is_free_and_not_at_the_front() {
    for api in APIS {
        let mut team = ranked().await;
        team.api = api;
        let (mut client, mid) = team.with("mid").begin(json!({"stream": true})).await;
        let [(_low, low), (_high, high)] = [team.waiter("low").await, team.waiter("high").await];
        team.tell(mid, [failed(Code::QueueFull)]);
        assert!(matches!(team.frame().await, ToHost::Count { .. }));
        team.tell(mid, [counted(9)]);
        team.show_queue(MAX_WAITING);
        wait(30).await;
        assert!(team.frames.try_recv().is_err());

        team.show_queue(MAX_WAITING - 1);
        assert_eq!(team.asked().await.0, high);
        assert_eq!(team.after(high).await, mid);
        assert_eq!(team.after(mid).await, low);
        assert!(api.ends_well(&client.reply().await.body));
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_second_refusal_reaches_the_caller() {
    for api in APIS {
        let mut team = Team::on_plan("").await;
        team.api = api;
        let (mut client, id) = team.begin(json!({})).await;
        team.tell(id, [failed(Code::QueueFull)]);
        team.frame().await;
        team.tell(id, [counted(9)]);
        let start = Instant::now();
        assert_eq!((team.asked().await.0, start.elapsed().as_secs()), (id, 60));
        team.tell(id, [failed(Code::QueueFull)]);
        let summary =
            api.by_vendor("429 rate_limit_exceeded retry 5", "429 rate_limit_error retry 5");
        assert_eq!(client.reply().await.summary(), summary);
        assert_eq!(team.used().await, [0, 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn after_an_upstreams_reset_requests_go_in_plan_order() {
    let mut team = ranked().await;
    team.change(upstream(1)).await;
    let (_low, low) = team.with("low").begin(json!({})).await;
    team.tell(low, [ACCEPTED, Event::Started, failed(Code::UpstreamBusy { wait: 600_000 })]);
    let [(_mid, mid), (_high, high)] = [team.waiter("mid").await, team.waiter("high").await];
    let start = Instant::now();
    assert_eq!((team.asked().await.0, start.elapsed().as_secs()), (high, 600));
    assert_eq!([team.after(high).await, team.after(mid).await], [mid, low]);
    team.tell(low, hello());
    team.with("low");
    assert_eq!(team.used().await, [14, 1]);
}
