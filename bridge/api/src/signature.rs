//! Reasoning as Anthropic's `signature` and OpenAI's `encrypted_content`. It is only encoded: a
//! client that never shows the reasoning still sends it back, and nothing is stored.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

const PREFIX: &str = "pooled1.";

pub fn sign(reasoning: &str) -> String {
    PREFIX.to_owned() + &URL_SAFE_NO_PAD.encode(reasoning)
}

/// None for another server's value.
pub fn restore(signature: &str) -> Option<String> {
    let encoded = signature.strip_prefix(PREFIX)?.trim_end_matches('=');
    String::from_utf8(URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
}
