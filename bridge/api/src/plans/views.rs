//! Plans and accounts, as front ends read them. A window is left out while the room's is unknown.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::Member;
use crate::admission::Used;
use crate::policy::{Amount, Plan, Policy};
use crate::text::without_nulls;

const WINDOWS: [&str; 3] = ["context_tokens", "context_tokens_api", "context_tokens_api_monthly"];

pub fn plans(policy: &Policy, widest: Option<u32>) -> Value {
    let plans = policy.plans.iter().map(|(id, limits)| plan(id, limits, widest));
    json!({"plans": Value::from_iter(plans)})
}

fn plan(id: &str, plan: &Plan, widest: Option<u32>) -> Value {
    let Value::Object(limits) = json!(plan) else { unreachable!("a plan is a struct") };
    let served = limits.into_iter().filter_map(|(name, limit)| match WINDOWS.contains(&&*name) {
        true => Some((name, limit.as_u64()?.min(widest?.into()).into())),
        false => Some((name, limit)),
    });
    [("id".into(), id.into())].into_iter().chain(served).collect()
}

/// What is left of an allowance that has no limit is null.
pub fn account(member: &Member, widest: Option<u32>, (resets_at, used): (u64, Used)) -> Value {
    let (workspace, resets_at) = (&member.workspace, UNIX_EPOCH + Duration::from_secs(resets_at));
    let left = |limit: Option<Amount>, used| limit.map(|limit| limit.0.saturating_sub(used));
    without_nulls(json!({
        "key": member.key.name,
        "workspace": workspace.name,
        "plan": workspace.plan_name,
        "interval": workspace.interval,
        "window": widest.map(|_| member.window(widest)),
        "week": {
            "resets_at": humantime::format_rfc3339_seconds(resets_at).to_string(),
            "tokens_used": used.tokens,
            "tokens_left": left(workspace.plan.tokens_per_week, used.tokens),
            "requests_used": used.requests,
            "requests_left": left(workspace.plan.requests_per_week, used.requests),
        },
    }))
}
