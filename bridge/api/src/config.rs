//! The operator's choices.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::Plans;

#[derive(Clone)]
pub struct Config {
    /// The room's id as text, never the invite's secret.
    pub room: String,
    pub token: Option<String>,
    /// Their keys replace the token.
    pub plans: Option<Arc<Plans>>,
    /// Exact origins, or `*`.
    pub allowed_origins: Vec<String>,
    /// Requests that may wait behind those in the room.
    pub max_queue: usize,
    /// The longest silence in a stream.
    pub keep_alive: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            room: String::new(),
            token: None,
            plans: None,
            allowed_origins: Vec::new(),
            max_queue: 8,
            keep_alive: Duration::from_secs(10),
        }
    }
}

impl Config {
    /// Refuses settings that cannot work, or that would open the model to strangers.
    pub fn check(&self, bind: SocketAddr) -> Result<(), String> {
        if let Some(origin) = self.allowed_origins.iter().find(|origin| !is_origin(origin)) {
            return Err(format!(
                "`--allow-origin {origin}` is no origin: \
                 give a scheme and host with no path, such as http://localhost:3000."
            ));
        }
        if self.keep_alive.is_zero() {
            return Err("The keep-alive interval is 0: use 1 ms or more.".into());
        }
        let remedy = "set a token with `--token-file` or POOLED_TOKEN, or give `--policy`";
        match &self.token {
            _ if self.plans.is_some() => Ok(()),
            Some(token) if token.trim().is_empty() => Err(format!("The token is empty: {remedy}.")),
            None if !is_loopback(bind) => {
                Err(format!("Other machines can reach {}: {remedy}, or bind 127.0.0.1.", bind.ip()))
            }
            None if self.allowed_origins.iter().any(|origin| origin == "*") => {
                Err(format!("`--allow-origin '*'` lets every website in: {remedy}."))
            }
            _ => Ok(()),
        }
    }

    pub fn needs_key(&self) -> bool {
        self.token.is_some() || self.plans.is_some()
    }

    /// An origin copied from the address bar ends in a slash.
    pub(crate) fn allows_origin(&self, origin: &[u8]) -> bool {
        let mut allowed = self.allowed_origins.iter().map(|origin| origin.trim_end_matches('/'));
        allowed.any(|allowed| allowed == "*" || allowed.as_bytes().eq_ignore_ascii_case(origin))
    }
}

pub(crate) fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

fn is_origin(text: &str) -> bool {
    let host = text.trim_end_matches('/').split_once("://").map(|(_, host)| host);
    text == "*" || host.is_some_and(|host| !host.contains(['/', '*', '?', '#', ' ']))
}
