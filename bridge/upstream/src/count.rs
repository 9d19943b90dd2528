//! A conversation's size in tokens.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::client::Client;
use crate::fault::Fault;
use crate::figure;
use crate::listing::Kind;

/// A request is counted when it comes and again at its turn. This is more than can wait.
const REMEMBERED: usize = 256;
const BYTES_PER_TOKEN: usize = 4;

pub struct Counter {
    kind: Kind,
    /// By the conversation's hash, the newest first.
    recent: Mutex<VecDeque<([u8; 32], u32)>>,
}

impl Counter {
    pub fn of(kind: Kind) -> Option<Self> {
        (kind != Kind::Other).then(|| Self { kind, recent: Mutex::default() })
    }

    pub async fn count(&self, client: &Client, conversation: &Value) -> Result<u32, Fault> {
        let hash = Sha256::digest(conversation.to_string()).into();
        let known = self.recent.lock().unwrap().iter().find(|(its, _)| *its == hash).copied();
        if let Some((_, tokens)) = known {
            return Ok(tokens);
        }
        let tokens = self.ask(client, conversation).await?.ok_or(Fault::Foreign)?;
        let mut recent = self.recent.lock().unwrap();
        recent.push_front((hash, tokens));
        recent.truncate(REMEMBERED);
        Ok(tokens)
    }

    async fn ask(&self, client: &Client, conversation: &Value) -> Result<Option<u32>, Fault> {
        if self.kind != Kind::Llama {
            return Ok(figure(&client.post("tokenize", conversation).await?["count"]));
        }
        let rendered = client.post("apply-template", conversation).await?;
        let Some(prompt) = rendered["prompt"].as_str() else { return Ok(None) };
        let text = json!({"model": conversation["model"], "content": prompt, "add_special": true});
        let reply = client.post("tokenize", &text).await?;
        Ok(reply["tokens"].as_array().map(|tokens| tokens.len() as u32))
    }
}

/// The JSON around each message stands in for the template's own tokens.
pub fn estimate(conversation: &Value) -> u32 {
    let parts = ["messages", "tools"].into_iter().filter_map(|key| conversation.get(key));
    parts.map(|part| part.to_string().len()).sum::<usize>().div_ceil(BYTES_PER_TOKEN) as u32
}
