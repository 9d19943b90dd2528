//! The routes of a stored response.

use std::sync::Arc;

use serde_json::{Value, json};

use super::store::{Item, Shelf, Stored};
use crate::error::{ApiError, Cause};
use crate::read::Field;

pub(super) const NOT_STORED: &str =
    "is not stored here: it was deleted, has expired, or was made with `store: false`";

pub fn get(shelf: &Shelf, id: &str, query: &Field) -> Result<Vec<u8>, ApiError> {
    if query.get("stream").flag()? == Some(true) {
        return Err(query.get("stream").error("cannot replay a stored response: leave it out"));
    }
    Ok(find(shelf, id)?.reply.clone())
}

pub fn delete(shelf: &Shelf, id: &str) -> Result<Value, ApiError> {
    shelf.delete(id).ok_or_else(not_found)?;
    Ok(json!({"id": id, "object": "response.deleted", "deleted": true}))
}

pub fn input_items(shelf: &Shelf, id: &str, query: &Field) -> Result<Value, ApiError> {
    let (order, after) = (query.get("order"), query.get("after"));
    let limit = query.get("limit").integer(1, 100)?.unwrap_or(20) as usize;
    let response = find(shelf, id)?;
    let items: Vec<&Item> = match order.text()? {
        None | Some("desc") => response.input.iter().rev().collect(),
        Some("asc") => response.input.iter().collect(),
        Some(_) => return Err(order.expected("asc or desc")),
    };
    let rest = match after.text()? {
        None => &items[..],
        Some(id) => {
            // The last match, so that paging ends even where a client repeated an id.
            let at = items.iter().rposition(|item| *item.id == *id);
            &items[at.ok_or_else(|| after.expected("the id of one of these items"))? + 1..]
        }
    };
    let page = &rest[..limit.min(rest.len())];
    Ok(json!({
        "object": "list",
        "data": page.iter().map(|item| item.value()).collect::<Value>(),
        "first_id": page.first().map(|item| &*item.id),
        "last_id": page.last().map(|item| &*item.id),
        "has_more": rest.len() > limit,
    }))
}

fn find(shelf: &Shelf, id: &str) -> Result<Arc<Stored>, ApiError> {
    shelf.get(id).ok_or_else(not_found)
}

fn not_found() -> ApiError {
    ApiError::new(Cause::NotFound, format!("This response {NOT_STORED}."))
}
