//! What all workspaces share beside the model: the host's counts, and the bridge's connections.

use pooled_protocol::frame::{RequestId, ToHost};
use serde_json::json;

use super::*;
use crate::apis::Api;
use crate::client::Client;

impl Team {
    async fn before_an_upstream() -> Self {
        let mut team = Self::new(&(usual("", "") + &key("abe", "lab"))).await;
        team.change(upstream(1)).await;
        team
    }

    async fn counting(&mut self, key: &str, calls: usize) -> Vec<Client> {
        let (key, body) = (format!("x-api-key: {key}"), Api::Messages.body(json!({})));
        let mut clients = Vec::new();
        for _ in 0..calls {
            let mut client = self.connect().await;
            client.send("POST /v1/messages/count_tokens", &[&key], body.as_bytes()).await;
            clients.push(client);
        }
        wait(1).await;
        clients
    }

    /// All that the room has been sent, which must be counts.
    async fn counts(&mut self) -> Vec<RequestId> {
        wait(1).await;
        let id =
            |frame| if let ToHost::Count { id, .. } = frame { id } else { panic!("{frame:?}") };
        std::iter::from_fn(|| self.frames.try_recv().ok()).map(id).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn counts_wait_for_their_key_and_workspace_even_when_their_clients_have_gone() {
    let mut team = Team::before_an_upstream().await;
    drop(team.counting("ann", 20).await);
    let gone = team.counts().await;
    assert_eq!(gone.len(), 2);
    let mut clients = Vec::new();
    for (key, sent) in [("ann", 0), ("amy", 2), ("abe", 0), ("bob", 2)] {
        clients.push(team.counting(key, 3).await);
        assert_eq!(team.counts().await.len(), sent, "{key}");
    }
    team.tell(gone[0], [counted(1)]);
    let [next] = team.counts().await[..] else { panic!("one place is free") };
    team.tell(next, [counted(7)]);
    assert_eq!(clients[0][0].reply().await.json()["input_tokens"], 7);
}

#[tokio::test(start_paused = true)]
async fn a_request_keeps_its_slot_until_its_count_is_back() {
    let mut team = Team::before_an_upstream().await;
    let ((asked, first), (waiting, second)) =
        (team.begin(json!({})).await, team.enqueue(json!({})).await);
    drop((asked, waiting));
    assert!(team.counts().await.is_empty());
    assert_eq!(team.read(json!({})).await.unwrap_err().status, 429);
    team.tell(second, [counted(9)]);
    team.tell(first, [ACCEPTED]);
    assert_eq!(team.frame().await, ToHost::Cancel { id: first });
    assert_eq!(team.used().await, [0, 2]);
    assert_eq!(team.answered(json!({}), &hello()).await.status, 200);
}

#[tokio::test(start_paused = true)]
async fn no_key_or_workspace_holds_all_the_connections() {
    let mut team = Team::before_an_upstream().await;
    let mut busy = Vec::new();
    for (key, most, scope) in [("ann", 26, "key"), ("amy", 8, "workspace")] {
        busy.push(team.counting(key, most - 1).await);
        assert_eq!(team.with(key).fetch("GET /v1/models", &[]).await.status, 200);
        busy.push(team.counting(key, 1).await);
        let reply = team.fetch("GET /v1/models", &[]).await;
        assert_eq!((reply.status, reply.header("x-hosted-limit-scope")), (429, Some(scope)));
    }
    team.counts().await;
    assert_eq!(team.with("bob").answered(json!({}), &hello()).await.status, 200);
}
