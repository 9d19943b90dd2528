//! A request's body, read as JSON whatever its `Content-Type` says.

use axum::body::{Body, HttpBody};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_ENCODING;
use futures::StreamExt;
use serde_json::Value;

use crate::error::{ApiError, Cause};
use crate::read::parse_json;

const MAX_BODY_BYTES: usize = 4 << 20;

/// With the characters that it was written in.
pub async fn read_json(headers: &HeaderMap, body: Body) -> Result<(Value, usize), ApiError> {
    let bytes = read(body).await?;
    let encoding = headers.get(CONTENT_ENCODING).map(|name| name.to_str().unwrap_or("unreadable"));
    if let Some(name) = encoding.filter(|name| !name.eq_ignore_ascii_case("identity")) {
        let message =
            format!("`Content-Encoding: {name}` is not read: send the body uncompressed.");
        return Err(ApiError::bad_request(message));
    }
    let json = parse_json(&bytes).map_err(|error| {
        ApiError::bad_request(format!("The body is not JSON ({error}): send one object in UTF-8."))
    })?;
    Ok((json, str::from_utf8(&bytes).map_or(bytes.len(), |text| text.chars().count())))
}

async fn read(body: Body) -> Result<Vec<u8>, ApiError> {
    check_size(body.size_hint().lower())?;
    let mut bytes = Vec::new();
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| {
            ApiError::bad_request(format!("The body broke off ({error}): send it again."))
        })?;
        check_size((bytes.len() + chunk.len()) as u64)?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn check_size(bytes: u64) -> Result<(), ApiError> {
    if bytes <= MAX_BODY_BYTES as u64 {
        return Ok(());
    }
    let message = format!("The body is over the limit of {MAX_BODY_BYTES} bytes: send less.");
    Err(ApiError::new(Cause::TooLarge, message))
}
