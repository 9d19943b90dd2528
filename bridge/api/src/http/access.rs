//! Who may ask: `Host`, `Origin`, and the token or a policy's key.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::http::header::*;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::config::{Config, is_loopback};
use crate::error::{ApiError, Cause};
use crate::plans::Member;
use crate::policy::{KeyHash, Policy};

const EXPOSED: &str = "x-request-id, request-id, retry-after";
const EXPOSED_WITH_PLANS: &str = "x-request-id, request-id, retry-after, x-should-retry, \
    x-ratelimit-limit, x-ratelimit-remaining, x-ratelimit-reset, \
    x-hosted-limit-scope, x-hosted-limit-value, x-hosted-limit-retry-after-seconds";

/// A website that points its own name at 127.0.0.1 still sends that name. Off loopback the token
/// keeps it out instead.
pub fn check_host(bound: SocketAddr, headers: &HeaderMap) -> Result<(), ApiError> {
    let ours: [IpAddr; 3] = [bound.ip(), Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let is_ours = |name: &str| {
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse().is_ok_and(|ip| ours.contains(&ip))
    };
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !is_loopback(bound) || host.is_some_and(|host| is_ours(host.host())) {
        return Ok(());
    }
    let message = format!("The `Host` header does not name this machine: use http://{bound}.");
    Err(ApiError::new(Cause::Forbidden, message))
}

pub fn check_origin(config: &Config, headers: &HeaderMap) -> Result<(), ApiError> {
    if headers.get(ORIGIN).is_none_or(|origin| config.allows_origin(origin.as_bytes())) {
        return Ok(());
    }
    let message = "Pages of this `Origin` may not use the bridge: name it with `--allow-origin`.";
    Err(ApiError::new(Cause::Forbidden, message))
}

/// Whose key a request came with.
#[derive(Clone)]
pub enum Caller {
    /// Without a policy, all who get in are one.
    Anyone,
    Member(Member),
    /// Holds a policy's key for metrics.
    Monitor,
}

impl Caller {
    pub fn member(&self) -> Option<&Member> {
        if let Self::Member(member) = self { Some(member) } else { None }
    }

    pub fn workspace(&self) -> Option<Arc<str>> {
        self.member().map(|member| member.workspace.name.clone())
    }
}

pub fn check_key(config: &Config, headers: &HeaderMap) -> Result<Caller, ApiError> {
    let bearers = headers.get_all(AUTHORIZATION).iter().filter_map(|value| {
        let (scheme, key) = value.as_bytes().split_at_checked("Bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then_some(key)
    });
    let keys = bearers.chain(headers.get_all("x-api-key").iter().map(HeaderValue::as_bytes));
    let mut keys = keys.map(<[u8]>::trim_ascii);
    let (caller, wanted) = match config {
        Config { plans: Some(plans), .. } => {
            let policy = plans.policy();
            (keys.find_map(|key| holder(&policy, key)), "a key from the bridge's operator")
        }
        Config { token: Some(token), .. } => {
            let is_right = keys.any(|key| key.ct_eq(token.trim().as_bytes()).into());
            (is_right.then_some(Caller::Anyone), "the bridge's token")
        }
        _ => return Ok(Caller::Anyone),
    };
    caller.ok_or_else(|| {
        let message = format!(
            "The API key is missing or wrong: \
             send {wanted} as `Authorization: Bearer` or `x-api-key`."
        );
        ApiError::new(Cause::BadKey, message)
    })
}

fn holder(policy: &Arc<Policy>, secret: &[u8]) -> Option<Caller> {
    let key = policy.keys.get(&KeyHash::of(secret))?;
    Some(key.workspace.clone().map_or(Caller::Monitor, |workspace| {
        Caller::Member(Member { key: key.clone(), workspace, policy: policy.clone() })
    }))
}

/// The answer to a browser that asks first, from an origin already checked. It sends no key.
pub fn preflight(head: &Parts) -> Option<Response> {
    if head.method != Method::OPTIONS || !head.headers.contains_key(ORIGIN) {
        return None;
    }
    let asked = head.headers.get(ACCESS_CONTROL_REQUEST_HEADERS);
    let allowed = AppendHeaders(asked.map(|names| (ACCESS_CONTROL_ALLOW_HEADERS, names.clone())));
    let fixed = [
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD, POST, DELETE"),
        (ACCESS_CONTROL_MAX_AGE, "600"),
        (HeaderName::from_static("access-control-allow-private-network"), "true"),
    ];
    Some((StatusCode::NO_CONTENT, fixed, allowed).into_response())
}

pub fn add_cors(config: &Config, request: &HeaderMap, response: &mut HeaderMap) {
    response.insert(VARY, HeaderValue::from_static("origin"));
    let origin = request.get(ORIGIN).filter(|origin| config.allows_origin(origin.as_bytes()));
    if let Some(origin) = origin {
        response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        let exposed = if config.plans.is_some() { EXPOSED_WITH_PLANS } else { EXPOSED };
        response.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
    }
}
