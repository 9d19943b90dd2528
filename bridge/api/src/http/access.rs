//! Who may ask: `Host`, `Origin` and the token.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::http::header::*;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::config::{Config, is_loopback};
use crate::error::{ApiError, Cause};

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

/// Whose key a request came with, and so whose stored responses it reaches.
#[derive(Clone, PartialEq, Eq)]
pub enum Caller {
    /// The bridge asks for no key.
    Anyone,
    TokenHolder,
}

pub fn check_key(config: &Config, headers: &HeaderMap) -> Result<Caller, ApiError> {
    let Some(token) = &config.token else { return Ok(Caller::Anyone) };
    let bearers = headers.get_all(AUTHORIZATION).iter().filter_map(|value| {
        let (scheme, key) = value.as_bytes().split_at_checked("Bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then_some(key)
    });
    let mut keys = bearers.chain(headers.get_all("x-api-key").iter().map(HeaderValue::as_bytes));
    if keys.any(|key| key.trim_ascii().ct_eq(token.trim().as_bytes()).into()) {
        return Ok(Caller::TokenHolder);
    }
    let message = "The API key is missing or wrong: \
                   send the bridge's token as `Authorization: Bearer` or `x-api-key`.";
    Err(ApiError::new(Cause::BadKey, message))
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
        let exposed = HeaderValue::from_static("x-request-id, request-id, retry-after");
        response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        response.insert(ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
    }
}
