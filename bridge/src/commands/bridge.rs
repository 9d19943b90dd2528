//! The HTTP API and its link to a room, as `up` and `serve` run them.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use anyhow::{Context, Result};
use futures::channel::mpsc::unbounded;
use pooled_api::{Bridge, Config, OpenError, Plans, RoomLink, Status, banner};
use pooled_protocol::agents::ApiAddress;
use pooled_protocol::frame::{Introduction, Kind};
use pooled_protocol::invite::{DeviceKey, Invite, Ticket};
use pooled_protocol::link::{self, MemberEnd};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::keys::misuse;
use crate::cli::{ApiArgs, Misuse};
use crate::console::Console;
use crate::home;
use crate::native::TokioNetwork;
use crate::ports::{bind, local_origin};

/// Bound, and not yet served.
pub struct Api {
    pub origin: String,
    address: SocketAddr,
    listener: TcpListener,
    config: Config,
}

pub struct Membership {
    pub invite: Invite,
    pub key: DeviceKey,
    pub name: String,
}

impl Api {
    pub async fn bind(args: ApiArgs, ticket: &Ticket) -> Result<Self> {
        let keep_alive = env::var("POOLED_KEEPALIVE_MS").ok().map(|ms| ms.trim().parse());
        let keep_alive =
            keep_alive.transpose().context(Misuse("POOLED_KEEPALIVE_MS is no number".into()))?;
        let plans = args.policy.as_deref().map(plans).transpose()?;
        let places = if plans.is_some() { usize::MAX } else { Config::default().max_queue };
        let config = Config {
            room: ticket.room.to_string(),
            token: token(&args)?,
            plans,
            allowed_origins: args.allow_origin,
            max_queue: args.max_queue.unwrap_or(places),
            keep_alive: keep_alive.map_or(Config::default().keep_alive, Duration::from_millis),
        };
        config.check((args.host, args.port).into()).map_err(Misuse)?;
        let listener = bind(args.host, args.port, "--port").await?;
        let address = listener.local_addr()?;
        Ok(Self { origin: local_origin("http", address), address, listener, config })
    }

    pub fn address(&self) -> ApiAddress {
        ApiAddress { origin: self.origin.clone(), needs_token: self.config.needs_key() }
    }

    /// Serves until `until` ends, and ends as it does.
    pub async fn run(
        self,
        Membership { invite, key, name }: Membership,
        console: &Console,
        until: impl AsyncFnOnce(watch::Receiver<Status>) -> Result<()>,
    ) -> Result<()> {
        let ((frames, to_host), (heard, events)) = (unbounded(), unbounded());
        let bridge = Bridge::new(self.config.clone(), RoomLink { frames, events });
        let url = invite.relay_url();
        let end = MemberEnd::new(invite.ticket, key, Introduction::new(name, Kind::Bridge));
        let link = link::run(end, &TokioNetwork, &url, to_host, |e| _ = heard.unbounded_send(e));

        let (stop, stopped) = tokio::sync::oneshot::channel();
        let status = bridge.status();
        let narration =
            narrate(status.clone(), console, |now| banner(now, &self.config, self.address));
        let watching = async {
            let outcome = tokio::select! {
                biased;
                outcome = until(status) => outcome,
                () = narration => Ok(()),
            };
            _ = stop.send(());
            outcome
        };
        let serving = bridge.serve(self.listener, async { _ = stopped.await });
        let (outcome, served, ()) = tokio::join!(watching, serving, link);
        outcome.and(served.context("the API has stopped"))
    }
}

fn plans(policy: &Path) -> Result<Arc<Plans>> {
    let store = home::folder()?.join("usage.redb");
    Plans::open(policy, &store, SystemTime::now).map_err(|error| match error {
        OpenError::Policy(error) => misuse(error).into(),
        OpenError::Store(error) => error.into(),
    })
}

fn token(args: &ApiArgs) -> Result<Option<String>> {
    if args.policy.is_some() {
        if args.token.is_some()
            || args.token_file.is_some()
            || env::var_os("POOLED_TOKEN").is_some()
        {
            tracing::warn!("the token opens nothing: the keys of --policy replace it");
        }
        return Ok(None);
    }
    if args.token.is_some() {
        tracing::warn!("`ps` shows --token to others: prefer --token-file or POOLED_TOKEN");
    }
    let from_file = args.token_file.as_ref().map(|path| {
        fs::read_to_string(path)
            .context(Misuse(format!("--token-file {} cannot be read", path.display())))
    });
    let token = from_file.transpose()?.or(env::var("POOLED_TOKEN").ok()).or(args.token.clone());
    Ok(token.map(|token| token.trim_start_matches('\u{feff}').trim().into()))
}

async fn narrate(
    mut status: watch::Receiver<Status>,
    console: &Console,
    banner: impl Fn(&Status) -> String,
) {
    let (mut before, mut was_admitted) = (Status::default(), false);
    while status.changed().await.is_ok() {
        let now = status.borrow_and_update().clone();
        if let Some(digits) = now.lobby_digits.filter(|_| before.lobby_digits.is_none()) {
            console.lobby(digits);
        }
        // A new deal changes the model's devices, and nothing that an agent is set up with.
        let served = |status: &Status| status.model.as_ref().map(|it| (it.id.clone(), it.context));
        if let Some(model) = now.model.as_ref().filter(|_| served(&now) != served(&before)) {
            console.tell(
                json!({"event": "ready", "model": model.id, "ctx": model.context}),
                &banner(&now),
            );
        }
        // Until a tab opens the room, its absence is no problem.
        let trouble = |status: &Status| status.closed.clone().or(status.problem.clone());
        if was_admitted && trouble(&now) != trouble(&before) {
            trouble(&now).map_or_else(|| console.resumed(), |problem| console.problem(&problem));
        }
        was_admitted |= now.admitted;
        before = now;
    }
}
