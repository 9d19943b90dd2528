//! The hub's client, set up by the standard `HF_*` variables.

use std::fs;
use std::path::PathBuf;

use futures::{Stream, TryStreamExt};
use pooled_protocol::Millis;
use pooled_protocol::link::Network;
use pooled_room::hub::{DEFAULT_HUB, Http, Reply};
use reqwest::header::{LINK, RANGE, RETRY_AFTER};
use reqwest::redirect::Policy;

use super::TokioNetwork;
use crate::home::variable;

pub struct HubClient {
    client: Result<reqwest::Client, String>,
    token: Option<String>,
}

impl HubClient {
    pub fn new() -> Self {
        let token_path = variable("HF_TOKEN_PATH").map_or(hf_home().join("token"), PathBuf::from);
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(token_path).ok());
        Self { token: token.map(|token| token.trim().into()), ..Self::anonymous() }
    }

    pub fn anonymous() -> Self {
        Self::of(reqwest::Client::builder())
    }

    /// Goes to the address that it is given and nowhere else, as the room's websocket does.
    pub fn for_origin() -> Self {
        Self::of(reqwest::Client::builder().redirect(Policy::none()).no_proxy())
    }

    fn of(builder: reqwest::ClientBuilder) -> Self {
        let agent = concat!("pooled/", env!("CARGO_PKG_VERSION"));
        Self { client: builder.user_agent(agent).build().map_err(root_cause), token: None }
    }
}

impl Http for HubClient {
    async fn get(
        &self,
        url: &str,
        range: Option<&str>,
    ) -> Result<Reply<impl Stream<Item = Result<Vec<u8>, String>>>, String> {
        let mut request = self.client.as_ref()?.get(url);
        if let Some(range) = range {
            request = request.header(RANGE, range);
        }
        // reqwest drops the token on a redirect to another host.
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(root_cause)?;
        let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let asked = url::Url::parse(url).map(|url| url.origin());
        Ok(Reply {
            status: response.status().as_u16(),
            retry_after: header(RETRY_AFTER),
            link: header(LINK),
            is_from_elsewhere: asked != Ok(response.url().origin()),
            body: response.bytes_stream().map_ok(Vec::from).map_err(root_cause),
        })
    }

    async fn sleep(&self, duration: Millis) {
        TokioNetwork.sleep(duration).await;
    }
}

pub fn is_offline() -> bool {
    let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
    variable("HF_HUB_OFFLINE").is_some_and(is_on)
}

pub fn hub_endpoint() -> String {
    variable("HF_ENDPOINT").unwrap_or(DEFAULT_HUB.into())
}

pub fn hub_cache() -> PathBuf {
    variable("HF_HUB_CACHE").map_or(hf_home().join("hub"), PathBuf::from)
}

/// Hugging Face's libraries use `~/.cache` on every system.
fn hf_home() -> PathBuf {
    let home_cache = || dirs::home_dir().unwrap_or_default().join(".cache");
    let cache = || variable("XDG_CACHE_HOME").map_or_else(home_cache, PathBuf::from);
    variable("HF_HOME").map_or_else(|| cache().join("huggingface"), PathBuf::from)
}

fn root_cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error).root_cause().to_string()
}
