//! A limit that a request has met, in words and in headers.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use pooled_protocol::Millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Refusal {
    pub check: Check,
    pub limit: u64,
    pub retry_seconds: u64,
}

/// In the order of checking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    RequestsPerMinute(Rate),
    WeekUsed {
        unit: &'static str,
        resets_at: u64,
    },
    /// What is left leaves this prompt no answer.
    WeekShort {
        prompt: u64,
        left: u64,
        resets_at: u64,
    },
    /// Open requests have reserved what is left.
    WeekHeld {
        unit: &'static str,
    },
    KeyConcurrency,
    WorkspaceConcurrency,
    SharedConcurrency,
    TokensPerMinute {
        tokens: u64,
    },
    NeverFits {
        tokens: u64,
    },
}

/// Where a key stands with its requests a minute.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    pub limit: u64,
    pub remaining: u64,
    /// The seconds until `remaining` grows.
    pub resets_in: u64,
    pub resets_at: u64,
}

impl Refusal {
    pub(super) fn new(check: Check, limit: u64, wait: Millis) -> Self {
        Self { check, limit, retry_seconds: wait.div_ceil(1_000).max(1) }
    }

    pub fn code(&self) -> &'static str {
        self.code_and_scope().0
    }

    pub fn headers(&self) -> Vec<(&'static str, String)> {
        let retry = self.retry_seconds.to_string();
        let mut headers = vec![("retry-after", retry.clone())];
        if let Some(scope) = self.code_and_scope().1 {
            headers.extend([
                ("x-hosted-limit-scope", scope.into()),
                ("x-hosted-limit-value", self.limit.to_string()),
                ("x-hosted-limit-retry-after-seconds", retry),
            ]);
        }
        match self.check {
            Check::RequestsPerMinute(rate) => headers.extend(rate.headers()),
            // Both vendors' SDKs would otherwise try again by themselves, to no end.
            Check::WeekUsed { .. } | Check::WeekShort { .. } | Check::NeverFits { .. } => {
                headers.push(("x-should-retry", "false".into()));
            }
            _ => {}
        }
        headers
    }

    fn code_and_scope(&self) -> (&'static str, Option<&'static str>) {
        match self.check {
            Check::RequestsPerMinute(_) => ("rate_limit_exceeded", None),
            Check::WeekUsed { .. } | Check::WeekShort { .. } | Check::WeekHeld { .. } => {
                ("insufficient_quota", Some("week"))
            }
            Check::KeyConcurrency => ("hosted_per_key_concurrency_limit", Some("key")),
            Check::WorkspaceConcurrency => {
                ("hosted_workspace_concurrency_limit", Some("workspace"))
            }
            Check::SharedConcurrency => ("hosted_shared_model_concurrency_limit", Some("model")),
            Check::TokensPerMinute { .. } | Check::NeverFits { .. } => {
                ("hosted_workspace_tpm_limit", Some("workspace_tpm"))
            }
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { limit, retry_seconds, .. } = self;
        let at_once = |who| format!("{who} has its limit of {limit} open requests: let one end.");
        let date = |at| humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(at));
        f.write_str(&match self.check {
            Check::RequestsPerMinute(_) => format!(
                "This key is at its limit of {limit} requests a minute: wait {retry_seconds} s."
            ),
            Check::WeekUsed { unit, resets_at } => format!(
                "This workspace has used its {limit} {unit} for the week: \
                 wait until {}, or ask the operator for more.",
                date(resets_at)
            ),
            Check::WeekShort { prompt, left, resets_at } => format!(
                "This workspace has {left} of its {limit} tokens left for the week, too few for a \
                 prompt of {prompt} and an answer: send less, or wait until {}.",
                date(resets_at)
            ),
            Check::WeekHeld { unit } => format!(
                "Open requests hold what is left of this workspace's {limit} {unit} for the week: \
                 wait for them to end."
            ),
            Check::KeyConcurrency => at_once("This key"),
            Check::WorkspaceConcurrency => at_once("This workspace"),
            Check::SharedConcurrency => at_once("The model, which all workspaces share,"),
            Check::TokensPerMinute { tokens } => format!(
                "This request reserves {tokens} tokens, and fewer are left of this workspace's \
                 {limit} a minute: wait {retry_seconds} s, or lower its output limit."
            ),
            Check::NeverFits { tokens } => format!(
                "This request reserves {tokens} tokens and this workspace has {limit} a minute, \
                 so it can never fit: lower its output limit or its size."
            ),
        })
    }
}

impl Rate {
    pub fn headers(&self) -> [(&'static str, String); 3] {
        [
            ("x-ratelimit-limit", self.limit.to_string()),
            ("x-ratelimit-remaining", self.remaining.to_string()),
            ("x-ratelimit-reset", self.resets_at.to_string()),
        ]
    }
}
