//! Terminals and tabs that lend to a room.

use std::ops::{Deref, DerefMut};

use crate::{Browser, Home, Pooled, Tab};

/// With these a host takes every lender unasked, and gives each a share.
pub const SHARE_WITH_ALL: [&str; 4] = ["--open-door", "--open-lending", "--split", "memory"];

/// It has a home, and so a key, of its own.
pub struct Lender {
    pub pooled: Pooled,
    pub home: Home,
}

impl Lender {
    /// On one thread of the CPU.
    pub async fn join(invite: &str, name: &str, args: &[&str]) -> Self {
        let on_cpu = ["--name", name, "--executor", "cpu", "--threads", "1"];
        Self::at(Home::offline(), invite, &[&on_cpu, args].concat()).await
    }

    /// Returns once it has pledged, which is before it is in the room.
    pub async fn at(home: Home, invite: &str, args: &[&str]) -> Self {
        Self {
            pooled: home.start_until("pledged", &[&["join", invite], args].concat()).await,
            home,
        }
    }

    /// Waits for its next `state` event with this state.
    pub async fn when(&mut self, state: &str) -> serde_json::Value {
        loop {
            let event = self.event("state").await;
            if event["state"] == state {
                return event;
            }
        }
    }
}

impl Browser {
    /// A tab that pledges a gigabyte, on one thread if it has no GPU.
    pub async fn lend(&self, invite: &str, options: &str) -> Tab {
        self.open(&invite.replace('#', &format!("?gb=1&threads=1&{options}#"))).await
    }
}

impl Deref for Lender {
    type Target = Pooled;

    fn deref(&self) -> &Pooled {
        &self.pooled
    }
}

impl DerefMut for Lender {
    fn deref_mut(&mut self) -> &mut Pooled {
        &mut self.pooled
    }
}
