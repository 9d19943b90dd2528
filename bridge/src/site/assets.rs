//! The embedded page.

use std::io::Read;

use axum::Router;
use axum::extract::Path;
use axum::http::header::*;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use flate2::read::GzDecoder;
use pooled_protocol::tab::{Site, SiteMode};
use tower_http::set_header::SetResponseHeaderLayer;

struct Asset {
    name: &'static str,
    etag: &'static str,
    gzip: &'static [u8],
}

const ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// The page around a preview of Code mode. It carries the policy that keeps its app off the network.
const WRAPPER: &str = "preview.html";
/// What a page cannot ask for itself: an opaque origin however it is opened, and no foreign parent.
const WRAPPER_POLICY: &str = "sandbox allow-scripts allow-forms; frame-ancestors 'self'";

pub fn router(site: &Site) -> Router {
    let page = get(async |headers: HeaderMap| serve("index.html", &headers));
    let asset = get(async |Path(name): Path<String>, headers: HeaderMap| serve(&name, &headers));
    let pages = ["/", "/room", "/room/", "/join", "/join/", "/bench"];
    let router = pages.iter().fold(Router::new(), |router, path| router.route(path, page.clone()));
    let policy = HeaderValue::try_from(content_policy(site)).expect("an origin is ASCII");
    // Only a page that is isolated from other origins may share memory between its Workers.
    let header = |name, value| {
        SetResponseHeaderLayer::overriding(
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        )
    };
    let wrapper = get(async |headers: HeaderMap| {
        // The last two cover what no content policy does: preconnects, look-ups and WebRTC.
        let confinement = [
            ("content-security-policy", WRAPPER_POLICY),
            ("connection-allowlist", "()"),
            ("x-dns-prefetch-control", "off"),
        ];
        (confinement, serve(WRAPPER, &headers))
    });
    router
        .route("/assets/{name}", asset)
        .layer(SetResponseHeaderLayer::overriding(CONTENT_SECURITY_POLICY, policy))
        .route(&format!("/assets/{WRAPPER}"), wrapper)
        .layer(header("cross-origin-opener-policy", "same-origin"))
        .layer(header("cross-origin-embedder-policy", "require-corp"))
}

fn content_policy(site: &Site) -> String {
    // A hub sends large files from other hosts, which cannot be known beforehand.
    let hub = url::Url::parse(&site.hub).ok().filter(|_| site.mode == SiteMode::Public);
    let hub = hub.map(|hub| format!(" https: {}", hub.origin().ascii_serialization()));
    format!(
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; \
         img-src 'self'; worker-src 'self'; frame-src 'self'; connect-src 'self'{}; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        hub.unwrap_or_default()
    )
}

fn serve(name: &str, request: &HeaderMap) -> Response {
    let Some(asset) = ASSETS.iter().find(|asset| asset.name == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let headers = [
        (
            CONTENT_TYPE,
            mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream"),
        ),
        (ETAG, asset.etag),
        // Page and Workers must be of one build, so each is checked at every use.
        (CACHE_CONTROL, "no-cache"),
        (VARY, "accept-encoding"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
    ];
    let lists = |header, word| {
        request
            .get(header)
            .and_then(|value| value.to_str().ok())
            .is_some_and(|list| list.contains(word))
    };
    if lists(IF_NONE_MATCH, asset.etag) {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else if lists(ACCEPT_ENCODING, "gzip") {
        (headers, [(CONTENT_ENCODING, "gzip")], asset.gzip).into_response()
    } else {
        let mut plain = Vec::new();
        GzDecoder::new(asset.gzip).read_to_end(&mut plain).expect("the build wrote valid gzip");
        (headers, plain).into_response()
    }
}
