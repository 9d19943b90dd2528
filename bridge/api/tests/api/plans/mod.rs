//! A bridge under a policy. In these policies a key's secret is its name.

mod crowding;
mod endpoints;
mod file;
mod keys;
mod limits;
mod privacy;
mod property;
mod store;
mod waiting;
mod window;

use std::fs;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, UNIX_EPOCH};

use pooled_api::{Config, Plans};
use pooled_protocol::event::{Ending, Event, Usage};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::time::Instant;

use crate::harness::*;

/// 4 January 2027, 00:00 UTC. Each test begins an hour before.
pub const MONDAY: u64 = 1_799_020_800;

pub struct Team {
    site: Site,
    folder: TempDir,
}

impl Team {
    /// With the policy of [`usual`], asking as `ann`.
    pub async fn on_plan(fields: &str) -> Self {
        Self::new(&usual("", fields)).await
    }

    pub async fn new(policy: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("policy.toml"), policy).unwrap();
        Self::open(folder).await
    }

    pub async fn open(folder: TempDir) -> Self {
        let began = Instant::now();
        let calendar = move || UNIX_EPOCH + Duration::from_secs(MONDAY - 3_600) + began.elapsed();
        let [policy, store] = ["policy.toml", "usage.redb"].map(|name| folder.path().join(name));
        let config = Config {
            plans: Some(Plans::open(&policy, &store, calendar).unwrap()),
            token: Some("old-token".into()),
            allowed_origins: vec!["*".into()],
            ..Config::default()
        };
        let mut team =
            Self { site: Site::start(config, Some("0.0.0.0:8080")).await.joined().await, folder };
        team.with("ann");
        team
    }

    pub fn with(&mut self, key: &str) -> &mut Site {
        self.site.key = Some(key.into());
        &mut self.site
    }

    pub fn rewrite(&self, policy: &str) {
        fs::write(self.folder.path().join("policy.toml"), policy).unwrap();
    }

    /// The tokens and requests of the present key's workspace this week.
    pub async fn used(&self) -> [u64; 2] {
        let account = self.get("/api/account/me").await;
        ["tokens_used", "requests_used"].map(|field| account["week"][field].as_u64().unwrap())
    }
}

impl Deref for Team {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl DerefMut for Team {
    fn deref_mut(&mut self) -> &mut Site {
        &mut self.site
    }
}

/// One plan. `ann` and `amy` are of the workspace `lab`, and `bob` is of `shop`.
pub fn usual(top: &str, plan: &str) -> String {
    let tables = "[workspaces.lab]\nplan = 'team'\n[workspaces.shop]\nplan = 'team'\n";
    let keys = [key("ann", "lab"), key("amy", "lab"), key("bob", "shop")].concat();
    format!("{top}\n[plans.team]\n{plan}\n{tables}{keys}")
}

pub fn key(name: &str, workspace: &str) -> String {
    format!("[keys.{name}]\nworkspace = '{workspace}'\nsha256 = '{}'\n", hash(name))
}

pub fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

/// A whole answer of so many tokens, 9 of them its prompt's.
pub fn costing(tokens: u32) -> Vec<Event> {
    let usage = Usage { prompt: Some(9), generated: Some(tokens - 9), ..Usage::default() };
    vec![ACCEPTED, Event::Started, finished(0, Ending::EndOfTurn), Event::Done(usage)]
}

/// An output limit, in each API's spelling.
pub fn at_most(tokens: u64) -> Value {
    json!({"max_tokens": tokens, "max_output_tokens": tokens})
}
