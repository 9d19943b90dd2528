//! The tables of a policy file, with their defaults.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserializer, Unexpected, Visitor};
use serde::{Deserialize, Serialize};

use super::KeyHash;

const WIDEST_WINDOW: Amount = Amount(131_072);

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct FileFields {
    pub system_prompt: String,
    pub shared_concurrency: Option<Amount>,
    pub plans: BTreeMap<String, Plan>,
    pub workspaces: BTreeMap<String, WorkspaceFields>,
    pub keys: BTreeMap<String, KeyFields>,
}

/// A limit that is `None` does not apply.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a plan, such as [plans.team]")]
pub struct Plan {
    pub priority: i64,
    pub context_tokens: Amount,
    pub context_tokens_api: Amount,
    pub context_tokens_api_monthly: Amount,
    pub output_tokens: Amount,
    pub key_concurrency: Amount,
    pub tokens_per_minute: Amount,
    pub requests_per_minute: Option<Amount>,
    pub tokens_per_week: Option<Amount>,
    pub requests_per_week: Option<Amount>,
    pub reasoning_outside_max_tokens: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a workspace, such as [workspaces.lab]")]
pub struct WorkspaceFields {
    pub plan: String,
    #[serde(default)]
    pub interval: Interval,
    pub concurrency: Option<Amount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a key, such as [keys.laptop]")]
pub struct KeyFields {
    pub workspace: Option<String>,
    #[serde(default)]
    pub surface: Surface,
    #[serde(deserialize_with = "hash")]
    pub sha256: KeyHash,
}

/// 1 or more. To some people 0 means none and to others no limit, so it is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Amount(pub u64);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", rename_all = "lowercase")]
pub enum Interval {
    #[default]
    Weekly,
    Monthly,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Surface {
    #[default]
    Api,
    Browser,
    /// Reads every workspace's metrics, and cannot use the model.
    Metrics,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            priority: 0,
            context_tokens: WIDEST_WINDOW,
            context_tokens_api: WIDEST_WINDOW,
            context_tokens_api_monthly: WIDEST_WINDOW,
            output_tokens: Amount(32_768),
            key_concurrency: Amount(2),
            tokens_per_minute: Amount(200_000),
            requests_per_minute: None,
            tokens_per_week: None,
            requests_per_week: None,
            reasoning_outside_max_tokens: false,
        }
    }
}

impl Amount {
    pub fn tokens(self) -> u32 {
        self.0.try_into().unwrap_or(u32::MAX)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Positive;
        impl Visitor<'_> for Positive {
            type Value = Amount;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(
                    "a whole number of 1 or more without quotes, or no line for the default",
                )
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Amount, E> {
                match number {
                    1.. => Ok(Amount(number as u64)),
                    _ => Err(E::invalid_value(Unexpected::Signed(number), &self)),
                }
            }
        }
        deserializer.deserialize_i64(Positive)
    }
}

impl TryFrom<String> for Interval {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        one_of(&word, &[("weekly", Self::Weekly), ("monthly", Self::Monthly)])
    }
}

impl TryFrom<String> for Surface {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        one_of(&word, &[Self::Api, Self::Browser, Self::Metrics].map(|it| (it.name(), it)))
    }
}

impl Surface {
    pub fn name(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::Browser => "browser",
            Self::Metrics => "metrics",
        }
    }
}

fn one_of<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
    found.map(|&(_, choice)| choice).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|&(name, _)| name)).join(" or ");
        format!("unknown value {word:?}, expected {names}")
    })
}

/// The error quotes nothing, since the likeliest mistake is to paste the key itself.
fn hash<'de, D: Deserializer<'de>>(deserializer: D) -> Result<KeyHash, D::Error> {
    let mut hash = [0; 32];
    let cause = "`sha256` must be the 64 hex digits of a key's hash: `pooled keys add` writes them";
    hex::decode_to_slice(String::deserialize(deserializer)?.trim(), &mut hash)
        .map_err(|_| de::Error::custom(cause))?;
    Ok(KeyHash(hash))
}
