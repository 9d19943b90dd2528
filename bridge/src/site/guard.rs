//! Keeps other sites' pages away from a port on someone's own machine.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

pub async fn own_pages_only(request: Request, next: Next) -> Response {
    match check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => (StatusCode::FORBIDDEN, refusal).into_response(),
    }
}

fn check(request: &Request) -> Result<(), &'static str> {
    let header = |name| request.headers().get(name).map(|value| value.as_bytes());
    // HTTP/2 names the host in the URI.
    let host =
        header(HOST).and_then(|host| host.try_into().ok()).or(request.uri().authority().cloned());
    let host = host
        .filter(cannot_be_rebound)
        .ok_or("This room is served only under localhost, an IP address or a .local name.")?;
    let is_own =
        |origin| Uri::try_from(origin).is_ok_and(|origin| origin.authority() == Some(&host));
    header(ORIGIN).is_none_or(is_own).then_some(()).ok_or("Only this room's own page may connect.")
}

/// A public name can be pointed at this machine by whoever owns it.
fn cannot_be_rebound(authority: &Authority) -> bool {
    let host = authority.host().to_ascii_lowercase();
    let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    is_address || host == "localhost" || host.ends_with(".local")
}
