//! The HTTP server, and the checks that every request passes in order.

mod access;
mod activity;
mod body;
mod connections;
mod paths;
mod routes;

use std::net::SocketAddr;
use std::time::SystemTime;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, USER_AGENT};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use pooled_protocol::limits::MAX_NAME_CHARS;

use self::access::Caller;
pub use self::connections::serve;
use self::paths::Route;
use crate::Config;
use crate::error::{ApiError, Cause, Vendor};
use crate::metrics::Metrics;
use crate::pipeline::Pipeline;
use crate::responses::Store;
use crate::text::{new_id, printable};

/// What all connections share.
pub struct App {
    config: Config,
    address: SocketAddr,
    pipeline: Pipeline,
    places: connections::Places,
    store: Store,
    metrics: Metrics,
    started: SystemTime,
}

/// One request, with what is known before its body is read.
struct Call<'a> {
    head: Parts,
    id: String,
    route: Route,
    vendor: Vendor,
    connection: &'a activity::Activity,
}

impl App {
    pub fn new(config: Config, address: SocketAddr, pipeline: Pipeline) -> Self {
        let (places, store, metrics) = Default::default();
        Self { config, address, pipeline, places, store, metrics, started: SystemTime::now() }
    }

    /// `has_place` is false on a connection beyond the limit.
    async fn handle(
        &self,
        request: Request,
        connection: &activity::Activity,
        has_place: bool,
    ) -> Response {
        let (head, body) = request.into_parts();
        let route = Route::of(head.uri.path());
        let vendor = route.vendor().unwrap_or_else(|| vendor_of(&head.headers));
        let call = Call { head, id: new_id("req_"), route, vendor, connection };
        let caller = access::check_key(&self.config, &call.head.headers);
        let workspace = caller.as_ref().ok().and_then(Caller::workspace);
        let outcome =
            if has_place { self.answer(&call, caller, body).await } else { Err(crowded()) };
        let mut response = outcome.unwrap_or_else(|error| {
            tracing::info!(request = call.id, cause = ?error.cause, "request failed");
            self.metrics.of(workspace).refuse(error.cause.code());
            error.response(vendor, &call.id)
        });
        let headers = response.headers_mut();
        let id = HeaderValue::from_str(&call.id).expect("an id is ASCII");
        headers.insert("x-request-id", id.clone());
        headers.insert("request-id", id);
        access::add_cors(&self.config, &call.head.headers, headers);
        response
    }

    async fn answer(
        &self,
        call: &Call<'_>,
        caller: Result<Caller, ApiError>,
        body: Body,
    ) -> Result<Response, ApiError> {
        let headers = &call.head.headers;
        access::check_host(self.address, headers)?;
        access::check_origin(&self.config, headers)?;
        if let Some(preflight) = access::preflight(&call.head) {
            return Ok(preflight);
        }
        if !call.route.is_open() {
            caller.clone()?;
        }
        call.route.check_method(&call.head.method)?;
        if let Ok(Caller::Member(member)) = &caller {
            self.places.claim(call.connection, member)?;
        }
        match caller {
            Ok(Caller::Monitor) if !call.route.is_monitored() => {
                let message = "This key only reads `/metrics` and `/health`: use a workspace's.";
                Err(ApiError::new(Cause::Forbidden, message))
            }
            Ok(caller) => self.route(call, &caller, body).await,
            Err(_) => Ok(self.route_without_key(&call.route)),
        }
    }
}

impl Call<'_> {
    /// What the room is told of the program behind a request. A comment in `User-Agent` describes
    /// the user's machine, so it is left out.
    fn client(&self) -> String {
        let agent = self.head.headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok());
        let product = agent.and_then(|agent| agent.split('(').next()).map(str::trim);
        printable(product.filter(|name| !name.is_empty()).unwrap_or("API client"), MAX_NAME_CHARS)
    }
}

fn vendor_of(headers: &HeaderMap) -> Vendor {
    let anthropic_key = headers.contains_key("x-api-key") && !headers.contains_key(AUTHORIZATION);
    if anthropic_key || headers.contains_key("anthropic-version") {
        Vendor::Anthropic
    } else {
        Vendor::OpenAi
    }
}

fn crowded() -> ApiError {
    let limit = connections::MAX_CONNECTIONS;
    let message =
        format!("The bridge has {limit} busy connections: try again, with fewer at once.");
    ApiError::new(Cause::TooManyConnections, message)
}
