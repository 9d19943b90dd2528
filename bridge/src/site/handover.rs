//! Hands the host's link to a browser that is being started. Its command line stays visible to
//! every user of the machine, so that carries an address which works only once.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::get;

const USED: &str = "This address has been used. Open the link that `pooled up` printed; \
                    if it was not you who used it, restart `pooled up`.";

/// The address's path, and what serves it.
pub fn once(host_url: String) -> (String, Router) {
    let path = format!("/open/{}", hex::encode(pooled_protocol::random::<16>()));
    let unused = Arc::new(Mutex::new(Some(host_url)));
    let redirect = async move || {
        let url = unused.lock().expect("taking does not panic").take();
        url.map(|url| Redirect::to(&url)).ok_or((StatusCode::GONE, USED))
    };
    let router = Router::new().route(&path, get(redirect));
    (path, router)
}
