//! A policy in force: its file, its ledger and the store of weekly usage, with the real clocks.

mod file;
mod store;
mod terms;
pub(crate) mod views;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tokio::sync::watch;
use tokio::time::Instant;

use self::file::PolicyFile;
pub use self::file::{PolicyError, read_policy};
use self::store::Store;
pub use self::store::StoreError;
pub(crate) use self::terms::{Member, Output, widest_window};
use crate::admission::{Demand, Ledger, Now, Permit, Rate, Refusal, Used};
use crate::policy::Policy;
use crate::text::unix_seconds;

pub struct Plans {
    file: PolicyFile,
    ledger: Mutex<Ledger>,
    store: Store,
    began: Instant,
    calendar: Box<dyn Fn() -> SystemTime + Send + Sync>,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// An admitted request's permit, which is settled when this is dropped.
pub(crate) struct Pass {
    plans: Arc<Plans>,
    pub member: Member,
    pub granted: Demand,
    permit: Option<Permit>,
    /// What it will be charged. With `None` it is not counted at all.
    pub tokens: Option<u64>,
}

impl Plans {
    /// Follows the policy file from now on, in a task of its own. `calendar` tells the weeks.
    pub fn open(
        policy: &Path,
        store: &Path,
        calendar: impl Fn() -> SystemTime + Send + Sync + 'static,
    ) -> Result<Arc<Self>, OpenError> {
        let file = PolicyFile::open(policy)?;
        let (store, past) = Store::open(store)?;
        let (ledger, calendar) = (Mutex::new(Ledger::new(past)), Box::new(calendar));
        let plans = Arc::new(Self { file, ledger, store, began: Instant::now(), calendar });
        let followed = Arc::downgrade(&plans);
        tokio::spawn(async move {
            while followed.upgrade().map(|plans| plans.file.reread()).is_some() {
                tokio::time::sleep(file::REREAD_EVERY).await;
            }
        });
        Ok(plans)
    }

    /// As the file has it at this moment, so that a key works and stops without delay.
    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.file.reread_if_touched();
        self.file.policy.borrow().clone()
    }

    pub(crate) fn changes(&self) -> watch::Receiver<Arc<Policy>> {
        self.file.policy.subscribe()
    }

    pub(crate) fn admit(
        self: &Arc<Self>,
        member: &Member,
        demand: Demand,
    ) -> Result<Pass, Refusal> {
        let (key, workspace) = (member.key.hash, &member.workspace);
        let permit = self.with_ledger(|ledger, now| ledger.admit(now, key, workspace, demand))?;
        let (plans, member, granted) = (self.clone(), member.clone(), permit.granted());
        Ok(Pass { plans, member, granted, permit: Some(permit), tokens: None })
    }

    pub(crate) fn is_week_tight(&self, member: &Member, demand: Demand) -> bool {
        let workspace = &member.workspace;
        workspace.plan.tokens_per_week.is_some()
            && self.with_ledger(|ledger, now| ledger.is_week_tight(now, workspace, demand))
    }

    /// The week's end, and its usage. That is on disk by then, so no crash takes back a figure.
    pub(crate) async fn week(self: &Arc<Self>, workspace: &str) -> (u64, Used) {
        let week = self.with_ledger(|ledger, now| (now.week_end(), ledger.week(now, workspace)));
        self.saved().await;
        week
    }

    /// Returns once the store has tried to write all that is settled.
    pub(crate) async fn saved(self: &Arc<Self>) {
        let plans = self.clone();
        let _ = tokio::task::spawn_blocking(move || plans.store.flush()).await;
    }

    /// The clock is read under the lock, so that the ledger never sees it go back.
    fn with_ledger<T>(&self, step: impl FnOnce(&mut Ledger, Now) -> T) -> T {
        let mut ledger = self.ledger.lock().unwrap();
        let steady = self.began.elapsed().as_millis() as u64;
        step(&mut ledger, Now { steady, unix_seconds: unix_seconds((self.calendar)()) })
    }
}

impl Pass {
    pub fn rate(&self) -> Option<Rate> {
        let limit = self.member.workspace.plan.requests_per_minute?;
        Some(self.plans.with_ledger(|ledger, now| ledger.rate(now, self.member.key.hash, limit)))
    }

    pub fn is_revoked(&self) -> bool {
        !self.plans.file.policy.borrow().keys.contains_key(&self.member.key.hash)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let Some(permit) = self.permit.take() else { return };
        // Totals reach the store under the lock, and so in their order.
        self.plans.with_ledger(|ledger, now| {
            if let Some(total) = ledger.settle(now, permit, self.tokens) {
                self.plans.store.put(total);
            }
        });
    }
}
