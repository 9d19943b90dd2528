//! Who may ask now, and whose turn it is. It has no clock and no I/O, and knows no API.
//!
//! [`Ledger::admit`] gives a [`Permit`] or a [`Refusal`], and a refusal changes nothing. Each permit
//! goes back to [`Ledger::settle`]. Limits come with each request, so a new policy needs no step.

mod demand;
mod line;
mod refusal;
mod rolling;

use std::collections::HashMap;
use std::sync::Arc;

use pooled_protocol::Millis;

pub use self::demand::Demand;
pub use self::line::{Line, MAX_OVERTAKEN};
pub use self::refusal::{Check, Rate, Refusal};
use self::rolling::{MINUTE, Rolling};
use crate::policy::{Amount, KeyHash, Plan, Workspace};

const WEEK_SECONDS: u64 = 7 * DAY_SECONDS;
const DAY_SECONDS: u64 = 24 * 60 * 60;
/// The advice when it takes another request's end, which nobody can foresee.
const SOON: Millis = 5_000;

#[derive(Default)]
pub struct Ledger {
    keys: HashMap<KeyHash, KeyAccount>,
    workspaces: HashMap<Arc<str>, WorkspaceAccount>,
    open: u64,
}

/// Minutes go by a clock that never steps, and weeks by the calendar's.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub steady: Millis,
    pub unix_seconds: u64,
}

/// One slot, and a reservation of tokens.
#[derive(Debug)]
#[must_use]
pub struct Permit {
    key: KeyHash,
    workspace: Arc<str>,
    granted: Demand,
    admitted: Millis,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Used {
    pub tokens: u64,
    pub requests: u64,
}

/// What the store keeps.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WeekTotal {
    pub workspace: Arc<str>,
    /// The week's end, in Unix seconds.
    pub resets_at: u64,
    pub used: Used,
}

#[derive(Default)]
struct KeyAccount {
    open: u64,
    requests: Rolling,
}

#[derive(Default)]
struct WorkspaceAccount {
    open: u64,
    /// By open requests, of the minute and of the week.
    reserved: u64,
    held: u64,
    /// Dated by their request's end, so that a long answer counts in full too.
    tokens: Rolling,
    /// By the week's end. A calendar that is set back finds its week again.
    weeks: HashMap<u64, Used>,
}

impl Ledger {
    pub fn new(past: impl IntoIterator<Item = WeekTotal>) -> Self {
        let mut ledger = Self::default();
        for WeekTotal { workspace, resets_at, used } in past {
            ledger.workspaces.entry(workspace).or_default().weeks.insert(resets_at, used);
        }
        ledger
    }

    /// What is granted is the demand, cut to what is left of the week.
    pub fn admit(
        &mut self,
        now: Now,
        key: KeyHash,
        workspace: &Workspace,
        demand: Demand,
    ) -> Result<Permit, Refusal> {
        let plan = &workspace.plan;
        let of_key = self.keys.entry(key).or_default();
        let of_workspace = self.workspaces.entry(workspace.name.clone()).or_default();
        of_key.check_rate(now, plan.requests_per_minute)?;
        let granted = of_workspace.check_week(now, plan, demand)?;
        check_slot(Check::KeyConcurrency, of_key.open, plan.key_concurrency.0)?;
        check_slot(Check::WorkspaceConcurrency, of_workspace.open, workspace.concurrency)?;
        check_slot(Check::SharedConcurrency, self.open, workspace.shared_concurrency)?;
        of_workspace.check_minute(now, granted.expected(), plan.tokens_per_minute.0)?;

        of_key.requests.add(now.steady, 1);
        of_key.open += 1;
        of_workspace.open += 1;
        of_workspace.reserved += granted.expected();
        of_workspace.held += granted.most();
        self.open += 1;
        let workspace = workspace.name.clone();
        Ok(Permit { key, workspace, granted, admitted: now.steady })
    }

    /// Whether some of the week's tokens are left, but fewer free than this demand may use.
    pub fn is_week_tight(&self, now: Now, workspace: &Workspace, demand: Demand) -> bool {
        let used = self.week(now, &workspace.name).tokens;
        let held = self.workspaces.get(&workspace.name).map_or(0, |account| account.held);
        let is_tight = |Amount(limit)| used < limit && used + held + demand.most() > limit;
        workspace.plan.tokens_per_week.is_some_and(is_tight)
    }

    /// With no `tokens` the request is not counted at all. Otherwise the week has a new total.
    pub fn settle(&mut self, now: Now, permit: Permit, tokens: Option<u64>) -> Option<WeekTotal> {
        let of_key = self.keys.get_mut(&permit.key).expect("`admit` made it");
        let of_workspace = self.workspaces.get_mut(&permit.workspace).expect("`admit` made it");
        self.open -= 1;
        of_key.open -= 1;
        of_workspace.open -= 1;
        of_workspace.reserved -= permit.granted.expected();
        of_workspace.held -= permit.granted.most();
        let Some(tokens) = tokens else {
            of_key.requests.take_back(permit.admitted);
            return None;
        };
        of_workspace.tokens.add(now.steady, tokens);
        let used = of_workspace.weeks.entry(now.week_end()).or_default();
        *used = Used { tokens: used.tokens + tokens, requests: used.requests + 1 };
        Some(WeekTotal { workspace: permit.workspace, resets_at: now.week_end(), used: *used })
    }

    pub fn rate(&mut self, now: Now, key: KeyHash, limit: Amount) -> Rate {
        self.keys.entry(key).or_default().rate(now, limit)
    }

    pub fn week(&self, now: Now, workspace: &str) -> Used {
        self.workspaces.get(workspace).map(|account| account.week(now)).unwrap_or_default()
    }
}

impl Permit {
    pub fn granted(&self) -> Demand {
        self.granted
    }
}

impl Now {
    /// The next Monday, 00:00 UTC. Unix time began on a Thursday.
    pub fn week_end(self) -> u64 {
        let into_week = (self.unix_seconds + 3 * DAY_SECONDS) % WEEK_SECONDS;
        self.unix_seconds + (WEEK_SECONDS - into_week)
    }
}

impl KeyAccount {
    fn rate(&mut self, now: Now, Amount(limit): Amount) -> Rate {
        let made = self.requests.total(now.steady);
        let next_free = self.requests.time_until(now.steady, made.min(limit).saturating_sub(1));
        let resets_in = next_free.div_ceil(1_000);
        let remaining = limit.saturating_sub(made);
        Rate { limit, remaining, resets_in, resets_at: now.unix_seconds + resets_in }
    }

    fn check_rate(&mut self, now: Now, limit: Option<Amount>) -> Result<(), Refusal> {
        match limit.map(|limit| self.rate(now, limit)) {
            Some(rate @ Rate { remaining: 0, limit, resets_in, .. }) => {
                Err(Refusal::new(Check::RequestsPerMinute(rate), limit, 1_000 * resets_in))
            }
            _ => Ok(()),
        }
    }
}

impl WorkspaceAccount {
    fn week(&self, now: Now) -> Used {
        self.weeks.get(&now.week_end()).copied().unwrap_or_default()
    }

    /// An answer is cut only for tokens that are used. Those that open requests hold may come back,
    /// so it is better to wait for them.
    fn check_week(&self, now: Now, plan: &Plan, demand: Demand) -> Result<Demand, Refusal> {
        let (week, resets_at) = (self.week(now), now.week_end());
        let until_reset = 1_000 * (resets_at - now.unix_seconds);
        let left = plan.tokens_per_week.map_or(u64::MAX, |it| it.0.saturating_sub(week.tokens));
        let granted = demand.within(left);
        let allowances = [
            ("requests", plan.requests_per_week, week.requests, self.open, Some(1)),
            ("tokens", plan.tokens_per_week, week.tokens, self.held, granted.map(Demand::most)),
        ];
        let refusals = allowances.into_iter().filter_map(|(unit, limit, used, held, wanted)| {
            let Amount(limit) = limit?;
            let (check, wait) = match wanted {
                _ if used >= limit => (Check::WeekUsed { unit, resets_at }, until_reset),
                None => (Check::WeekShort { prompt: demand.prompt, left, resets_at }, until_reset),
                Some(wanted) if used + held + wanted <= limit => return None,
                Some(_) => (Check::WeekHeld { unit }, SOON.min(until_reset)),
            };
            Some(Refusal::new(check, limit, wait))
        });
        refusals
            .max_by_key(|refusal| refusal.retry_seconds)
            .map_or(Ok(granted.unwrap_or(demand)), Err)
    }

    fn check_minute(&mut self, now: Now, tokens: u64, limit: u64) -> Result<(), Refusal> {
        if tokens > limit {
            return Err(Refusal::new(Check::NeverFits { tokens }, limit, MINUTE));
        }
        let wait = match (limit - tokens).checked_sub(self.reserved) {
            Some(room) if self.tokens.total(now.steady) <= room => return Ok(()),
            Some(room) => self.tokens.time_until(now.steady, room),
            None => SOON,
        };
        Err(Refusal::new(Check::TokensPerMinute { tokens }, limit, wait))
    }
}

pub(crate) fn check_slot(check: Check, open: u64, limit: u64) -> Result<(), Refusal> {
    if open < limit { Ok(()) } else { Err(Refusal::new(check, limit, SOON)) }
}
