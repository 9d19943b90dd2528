//! What can go wrong with a server. Its own words never become a [`Problem`]: they may quote a
//! prompt, the hidden prefix, the key or an address, and members read problems.

use std::error::Error;
use std::time::Duration;

use pooled_protocol::problem::{Code, Problem};
use reqwest::Response;
use serde_json::Value;

use crate::overflow::Overflow;
use crate::reset;

/// An error that echoes its request can be as long as that.
const MAX_ERROR_BYTES: usize = 64 * 1024;

/// A word in a refusal, and what it points at. The first match counts.
const TOPICS: [(&str, &str); 15] = [
    ("logit_bias", "`logit_bias`"),
    ("logprobs", "`logprobs`"),
    ("min_p", "`min_p`"),
    ("top_k", "`top_k`"),
    ("top_p", "`top_p`"),
    ("temperature", "`temperature`"),
    ("penalty", "a penalty"),
    ("max_tokens", "the token limit"),
    ("schema", "a schema"),
    ("grammar", "a schema"),
    ("response_format", "the output format"),
    ("reasoning", "reasoning"),
    ("tool", "the tools"),
    ("alternate", "the order of the messages"),
    ("template", "the chat template"),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Unreachable(&'static str),
    /// It answers, but not as an OpenAI-compatible server.
    Foreign,
    Redirect,
    Key,
    NotFound,
    Busy(Duration),
    Overflow(Overflow),
    Refused(Option<&'static str>),
    /// `llama-server` shares one cache among its slots.
    CacheFull,
    Loading,
    Failed(u16),
    /// The stream ended before the answer did.
    BrokeOff,
    /// It ended an answer that lacks this.
    Ignored(&'static str),
}

impl Fault {
    pub async fn of_reply(mut response: Response) -> Self {
        let (status, wait) = (response.status().as_u16(), reset::wait(response.headers()));
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(bytes)) = response.chunk().await
        {
            body.extend(bytes);
        }
        let as_text = |_| String::from_utf8_lossy(&body).into();
        Self::of(status, wait, &serde_json::from_slice(&body).unwrap_or_else(as_text))
    }

    /// For an error that comes as an event, after a 200.
    pub fn in_stream(event: &Value) -> Self {
        let status = event["error"]["code"].as_u64().or(event["code"].as_u64());
        let status = status.filter(|status| (400..600).contains(status)).unwrap_or(500);
        Self::of(status as u16, reset::UNKNOWN, event)
    }

    fn of(status: u16, wait: Duration, body: &Value) -> Self {
        // SGLang's errors are flat.
        let error = body.get("error").unwrap_or(body);
        let message = error["message"].as_str().or(error.as_str()).unwrap_or_default();
        let message = message.to_lowercase();
        match status {
            300..400 => Self::Redirect,
            401 | 403 => Self::Key,
            404 | 405 => Self::NotFound,
            429 => Self::Busy(wait),
            400..500 => Overflow::read(error, &message).map_or_else(
                || Self::Refused(topic(error["param"].as_str(), &message)),
                Self::Overflow,
            ),
            503 => Self::Loading,
            _ if message.starts_with("context size has been exceeded") => Self::CacheFull,
            _ => Self::Failed(status),
        }
    }

    /// Whether the server has understood the request, and will never serve it.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Refused(_) | Self::NotFound | Self::Foreign | Self::Failed(500 | 501))
    }
}

fn topic(param: Option<&str>, message: &str) -> Option<&'static str> {
    let find = |text: &str| TOPICS.iter().find(|(word, _)| text.contains(word));
    param.and_then(find).or_else(|| find(message)).map(|(_, topic)| *topic)
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let causes: String = causes.map(ToString::to_string).collect();
        Self::Unreachable(match () {
            () if error.is_timeout() => "it does not answer in time",
            () if causes.contains("certificate") => {
                "its certificate is not trusted; SSL_CERT_FILE can name one that is"
            }
            () if causes.contains("dns error") => "its name is not known",
            () if error.is_connect() => "no connection can be made",
            () => "the connection broke",
        })
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        let (code, rest) = match fault {
            Fault::Unreachable(why) => (
                Code::UpstreamFailed,
                format!("cannot be reached ({why}): the host should check that it runs."),
            ),
            Fault::Foreign | Fault::NotFound => (
                Code::UpstreamFailed,
                "does not answer as an OpenAI-compatible one: check --upstream.".into(),
            ),
            Fault::Redirect => (
                Code::UpstreamFailed,
                "redirects, and no redirect is followed: give --upstream its final address.".into(),
            ),
            Fault::Key => (
                Code::UpstreamFailed,
                "wants another key: set POOLED_UPSTREAM_KEY or --upstream-key-file.".into(),
            ),
            Fault::Busy(wait) => {
                let wait = wait.as_micros().div_ceil(1_000) as u64;
                let seconds = wait.div_ceil(1_000);
                (Code::UpstreamBusy { wait }, format!("is rate limited: ask again in {seconds} s."))
            }
            Fault::Overflow(_) => {
                (Code::BadRequest, "finds the request too long: shorten it.".into())
            }
            Fault::Refused(topic) => {
                let over = topic.map(|topic| format!(" over {topic}")).unwrap_or_default();
                (Code::BadRequest, format!("refused the request{over}. Its own log says more."))
            }
            Fault::CacheFull => (
                Code::UpstreamFailed,
                "has no context left beside its other answers: ask again, or lower --parallel."
                    .into(),
            ),
            Fault::Loading => {
                (Code::UpstreamFailed, "is loading its model or overloaded: wait for it.".into())
            }
            Fault::Failed(status) => {
                (Code::UpstreamFailed, format!("failed with {status}. Its own log has the cause."))
            }
            Fault::BrokeOff => (Code::UpstreamFailed, "broke off its answer: ask again.".into()),
            Fault::Ignored(what) => (
                Code::UpstreamFailed,
                format!("ended its answer without {what}: it may be unable to enforce that."),
            ),
        };
        Self::new(code, format!("The upstream server {rest}"))
    }
}
