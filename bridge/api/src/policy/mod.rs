//! The operator's keys, workspaces and plans, as the policy file gives them.

mod edit;
mod fields;
mod read;
mod secrets;
mod text;

use std::collections::BTreeMap;
use std::sync::Arc;

use icu_normalizer::ComposingNormalizerBorrowed;
use sha2::{Digest, Sha256};

pub use self::edit::{Added, NewKey, add_key, revoke_key};
pub use self::fields::{Amount, Interval, Plan, Surface};
use self::secrets::without_secrets;

#[derive(Debug, PartialEq)]
pub struct Policy {
    pub system_prompt: Option<Arc<str>>,
    pub plans: BTreeMap<String, Plan>,
    pub workspaces: BTreeMap<String, Arc<Workspace>>,
    pub keys: BTreeMap<KeyHash, Arc<Key>>,
}

/// With every limit that holds for it.
#[derive(Debug, PartialEq)]
pub struct Workspace {
    pub name: Arc<str>,
    pub plan_name: String,
    pub plan: Plan,
    pub interval: Interval,
    pub concurrency: u64,
    pub shared_concurrency: u64,
}

#[derive(Debug, PartialEq)]
pub struct Key {
    pub name: String,
    pub hash: KeyHash,
    pub surface: Surface,
    /// Only a key for metrics has none.
    pub workspace: Option<Arc<Workspace>>,
}

/// A key's identity, which a new name does not change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyHash([u8; 32]);

/// What is wrong with a policy file, or with a change to it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{cause}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct Mistake {
    pub line: Option<usize>,
    pub cause: String,
}

impl Policy {
    pub fn parse(bytes: &[u8]) -> Result<Self, Mistake> {
        read::policy(&text::Text::decode(bytes)?.toml)
    }

    pub fn key_named(&self, name: &str) -> Option<&Arc<Key>> {
        let name = plain_name(name);
        self.keys.values().find(|key| key.name == name)
    }
}

impl Workspace {
    /// The plan's window for a key of this surface.
    pub fn window(&self, surface: Surface) -> u32 {
        let window = match (surface, self.interval) {
            (Surface::Browser, _) => self.plan.context_tokens,
            (_, Interval::Weekly) => self.plan.context_tokens_api,
            (_, Interval::Monthly) => self.plan.context_tokens_api_monthly,
        };
        window.tokens()
    }
}

impl KeyHash {
    /// Keys are long and random, so a fast hash is enough, and its timing tells nothing of them.
    pub fn of(secret: &[u8]) -> Self {
        Self(Sha256::digest(secret).into())
    }
}

/// One spelling for names that look the same: macOS may write an accent apart from its letter.
fn plain_name(written: &str) -> String {
    ComposingNormalizerBorrowed::new_nfc().normalize(written.trim()).into()
}

impl Mistake {
    fn new(cause: impl Into<String>) -> Self {
        Self { line: None, cause: without_secrets(&cause.into()) }
    }

    /// `at` is a byte of `text`.
    fn at(text: &[u8], at: usize, cause: impl Into<String>) -> Self {
        let breaks = text.iter().take(at).filter(|&&byte| byte == b'\n').count();
        Self { line: Some(breaks + 1), ..Self::new(cause) }
    }
}
