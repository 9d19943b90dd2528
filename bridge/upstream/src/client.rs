//! HTTP to the server: one address, one key, and no sending during a rate limit.

use std::sync::Mutex;
use std::time::Duration;

use pooled_protocol::problem::{Code, Problem};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use crate::fault::Fault;

pub const COMPLETIONS: &str = "v1/chat/completions";

const CONNECTING: Duration = Duration::from_secs(10);
/// For a listing, a count or a probe.
const ASKING: Duration = Duration::from_secs(60);
/// A server may queue a request, and then read a long prompt, without a word.
const SILENCE: Duration = Duration::from_secs(600);
/// Below the 5 s after which all three servers close an idle connection.
const IDLE: Duration = Duration::from_secs(2);

pub struct Client {
    http: reqwest::Client,
    /// Without `/v1`, and with a last slash.
    root: Url,
    held_until: Mutex<Instant>,
}

impl Client {
    pub fn new(address: &str, key: Option<&str>) -> Result<Self, Problem> {
        let headers = key.map(authorization).transpose()?.unwrap_or_default();
        // Prompts and the key go to the address that was given, and nowhere else.
        let http = reqwest::Client::builder().redirect(Policy::none()).no_proxy();
        let http = http.connect_timeout(CONNECTING).read_timeout(SILENCE).pool_idle_timeout(IDLE);
        let http = http.user_agent(concat!("pooled/", env!("CARGO_PKG_VERSION")));
        let http = http.default_headers(headers).build().map_err(Fault::from)?;
        Ok(Self { http, root: root_of(address)?, held_until: Mutex::new(Instant::now()) })
    }

    pub async fn get(&self, path: &str) -> Result<Value, Fault> {
        self.read(self.http.get(self.url(path))).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value, Fault> {
        self.read(self.http.post(self.url(path)).json(body)).await
    }

    /// Dropping the response closes its connection, which is what stops a server.
    pub async fn stream(&self, body: &Value) -> Result<Response, Fault> {
        self.send(self.http.post(self.url(COMPLETIONS)).json(body)).await
    }

    /// Sends nothing for so long.
    pub fn hold(&self, wait: Duration) {
        let mut until = self.held_until.lock().unwrap();
        *until = (*until).max(Instant::now() + wait);
    }

    async fn read(&self, request: RequestBuilder) -> Result<Value, Fault> {
        let bytes = self.send(request.timeout(ASKING)).await?.bytes().await?;
        serde_json::from_slice(&bytes).map_err(|_| Fault::Foreign)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let held = self.held_until.lock().unwrap().saturating_duration_since(Instant::now());
        if !held.is_zero() {
            return Err(Fault::Busy(held));
        }
        let response = request.send().await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let fault = Fault::of_reply(response).await;
        if let Fault::Busy(wait) = fault {
            self.hold(wait);
        }
        Err(fault)
    }

    fn url(&self, path: &str) -> Url {
        self.root.join(path).expect("our paths are plain")
    }
}

fn authorization(key: &str) -> Result<HeaderMap, Problem> {
    let key = key.trim_start_matches('\u{feff}').trim();
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        let message = "The upstream's key must be one word of ASCII: give the key alone.";
        return Err(Problem::new(Code::BadOption, message));
    }
    let mut value = HeaderValue::try_from(format!("Bearer {key}")).expect("it is ASCII");
    value.set_sensitive(true);
    Ok(HeaderMap::from_iter([(AUTHORIZATION, value)]))
}

/// No message repeats the address, which may hold a secret.
fn root_of(address: &str) -> Result<Url, Problem> {
    let refuse = |rule| Problem::new(Code::BadOption, format!("--upstream {rule}."));
    let address = address.trim();
    let scheme = if address.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{address}")).ok();
    let mut url = url
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| refuse("takes an http or https address, such as http://127.0.0.1:8000"))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(refuse(
            "takes no password or query: give a key by POOLED_UPSTREAM_KEY or --upstream-key-file",
        ));
    }
    let ends = ["/v1/chat/completions", "/v1/models", "/v1"];
    let path = url.path().trim_end_matches('/');
    let root = ends.iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path);
    url.set_path(&format!("{root}/"));
    Ok(url)
}
